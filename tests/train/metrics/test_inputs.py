"""Soft labels and raw outputs reach the metrics that are defined on them."""

import pytest
import torch
import torchmetrics as tm
from pytest import approx
from torch import nn
from torchmetrics import classification as of_classes
from torchmetrics import image, wrappers

import rowfeed as rf
from tests.train.metrics.by_hand import BatchMean, by_hand
from tests.training import batched

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
BINARY, BY_CLASS = nn.BCEWithLogitsLoss(), nn.CrossEntropyLoss()


def drawn(*shape):
    """Logits, and labels from 0 to 1 that follow them."""
    draw = torch.Generator().manual_seed(0)
    logits, noise = torch.randn(2, 40, *shape, generator=draw)
    return logits, (logits + noise).sigmoid()


def check(metrics, loss, output, y, given_by_hand):
    found = rf.evaluate(nn.Identity(), batched(output, y, size=8), loss=loss, metrics=metrics)
    expected = by_hand(metrics, [given_by_hand])
    assert {name: found[name] for name in expected} == approx(expected, rel=1e-4)
    return found


def test_an_autoencoders_pictures_are_not_rounded():
    logits, y = drawn(1, 8, 8)
    metrics = {
        "psnr": image.PeakSignalNoiseRatio(1.0),
        "ssim": image.StructuralSimilarityIndexMeasure(kernel_size=3, sigma=0.4, data_range=1.0),
        "root": tm.MeanSquaredError() ** 0.5,
        "own": BatchMean(),
    }
    check(metrics, nn.BCELoss(), logits.sigmoid(), y, (logits.sigmoid(), y))
    check(metrics, BINARY, logits, y, (logits.sigmoid(), y))


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_each_metric_has_its_own_form_of_soft_answers(shape):
    logits, y = drawn(*shape)
    metrics = {
        "brier": tm.MeanSquaredError(),
        "mae": tm.MeanAbsoluteError(),
        "sure": wrappers.BinaryTargetTransformer(of_classes.BinaryAccuracy(), threshold=0.8),
        "area": wrappers.LambdaInputTransformer(
            of_classes.BinaryAUROC(), transform_target=lambda y: (y > 0.8).long()
        ),
    }
    check(metrics, BINARY, logits, y, (logits.sigmoid(), y))
    check(metrics, BINARY, logits, y.round(), (logits.sigmoid(), y.round()))
    check({"recall": of_classes.BinaryRecall()}, BINARY, logits, y, (logits.sigmoid(), y.round()))


def test_shares_become_class_numbers_only_for_metrics_of_classes():
    logits, y = drawn(3)
    y /= y.sum(1, keepdim=True)
    rarest = wrappers.LambdaInputTransformer(of_classes.MulticlassRecall(3), None, lambda y: y.argmin(1))
    check({"kl": tm.KLDivergence(), "rarest": rarest}, BY_CLASS, logits, y, (logits.softmax(1), y))
    check({"recall": of_classes.MulticlassRecall(3)}, BY_CLASS, logits, y, (logits, y.argmax(1)))


@pytest.mark.parametrize("shape", [(), (3,)])
def test_ignored_answers_count_in_no_figure(shape):
    logits, y = drawn(*shape)
    y.view(-1)[::4] = y[:8] = -100
    sure = wrappers.BinaryTargetTransformer(of_classes.BinaryAccuracy(), threshold=0.8)
    check(
        {"brier": tm.MeanSquaredError(), "sure": sure},
        BINARY,
        logits,
        y,
        (logits.sigmoid()[y >= 0], y[y >= 0]),
    )


def test_a_metric_of_whole_rows_leaves_out_rows_but_no_single_labels():
    logits, y = drawn(3)
    y[:10] = -100
    metrics = {"each": tm.MeanSquaredError(num_outputs=3)}
    check(metrics, BINARY, logits, y, (logits.sigmoid()[10:], y[10:]))
    y[20, 0] = -100
    with pytest.raises(ValueError, match="MeanSquaredError takes whole rows"):
        check(metrics, BINARY, logits, y, None)


def test_ignored_one_hot_rows_count_in_no_figure():
    logits, shares = drawn(3)
    y = shares.argmax(1)
    y[:10] = -100
    kept = logits[10:].softmax(1)
    found = check({"recall": of_classes.MulticlassRecall(3)}, BINARY, logits, y, (kept, y[10:]))
    assert found["accuracy"] == approx((kept.argmax(1) == y[10:]).float().mean().item())
    check({"brier": tm.MeanSquaredError()}, BINARY, logits, y, (kept, nn.functional.one_hot(y[10:])))


class Yes(of_classes.BinaryRecall):
    def update(self, preds, target):
        super().update(preds, target)


class Likelihood(tm.MeanMetric):
    def update(self, preds, target):
        super().update(preds[torch.arange(len(target)), target])


def test_a_users_metric_of_classes_gets_class_numbers():
    logits, y = drawn()
    whole = y.round().long()
    check({"yes": Yes()}, BINARY, logits, y, (logits.sigmoid(), whole))
    both = torch.stack([-logits, logits], 1).sigmoid()
    check({"own": Likelihood()}, BINARY, logits, y.round(), (both, whole))
    check({"own": Likelihood()}, BY_CLASS, both.log(), torch.stack([1 - y, y], 1), (both, whole))


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_a_transform_of_answers_gets_the_raw_outputs(shape):
    logits, y = drawn(*shape)
    squashed = wrappers.LambdaInputTransformer(of_classes.BinaryAccuracy(), torch.sigmoid)
    signs = wrappers.LambdaInputTransformer(of_classes.BinaryF1Score(), lambda logits: (logits > 0).long())
    metrics = {"squashed": squashed, "signs": 1 - signs, "inner": wrappers.LambdaInputTransformer(signs)}
    check(metrics, BINARY, logits, y.round(), (logits, y.round().long()))


class Cooled(wrappers.MetricInputTransformer):
    def transform_pred(self, pred):
        return (pred / 3).softmax(1)


def test_a_transform_of_classes_gets_the_raw_outputs():
    logits, shares = drawn(3)
    last = wrappers.LambdaInputTransformer(
        of_classes.BinaryAUROC(), lambda logits: logits.softmax(1)[:, 2], lambda y: (y == 2).long()
    )
    metrics = {"last": last, "cooled": Cooled(of_classes.MulticlassCalibrationError(3))}
    check(metrics, BY_CLASS, logits, shares.argmax(1), (logits, shares.argmax(1)))
