"""Any torchmetrics object gives torchmetrics' own figure, or is refused by the first batch."""

import cProfile
import io

import pytest
import torch
import torchmetrics as tm
from pytest import approx
from torch import nn
from torchmetrics import classification as of_classes
from torchmetrics import retrieval, segmentation, text, wrappers

import rowfeed as rf
from rowfeed.train.metrics.metrics import Metrics, named_metrics
from tests.torchrun import torchrun
from tests.train.metrics.by_hand import CASES, BatchMean, Undeclared, by_hand, case
from tests.train.resuming import AtStep, Crash
from tests.training import batched, network, tensors, untimed, weights


def fed(metrics, task, batches, states=(), training=False):
    running = Metrics(named_metrics(metrics), training)
    running.load([stored(state) for state in states])
    for output, y in batches:
        running.update(task, output, y, False)
    return running


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def evaluated(metrics, output, y, **options):
    figures = rf.evaluate(nn.Identity(), batched(output, y, size=8), metrics=metrics, **options)
    return {name: value for name, value in figures.items() if name not in ("loss", "accuracy")}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_figures_are_those_of_a_plain_loop_on_any_ranks_and_after_a_resume(name):
    task, output, y, metrics, prepare = case(name)
    batches = batched(output, y, size=7)
    expected = approx(by_hand(metrics, batches, prepare), rel=1e-4, abs=1e-6)

    def state(batches, *states):
        return fed(metrics, task, batches, states).state_dict()

    assert fed(metrics, task, batches).figures() == expected
    assert fed(metrics, task, batches[2:], [state(batches[:2])]).figures() == expected
    ranks = [state([]), state(batches[:1]), state(batches[1:3]), state([]), state(batches[3:])]
    assert fed(metrics, task, [], ranks).figures() == expected
    if name not in ("tokens", "pixels"):  # whose figures for each row would come in another order
        on_fewer_ranks = state(batches[3:], *ranks[:3])
        assert fed(metrics, task, [], [on_fewer_ranks]).figures() == expected


@pytest.mark.parametrize(
    "name", ["amounts", "columns", "binary", "labels", "classes", "tokens", "perplexity"]
)
def test_evaluate_gives_them(name):
    _, output, y, metrics, prepare = case(name)
    expected = by_hand(metrics, batched(output, y, size=8), prepare)
    found = evaluated(metrics, output, y)
    assert {name: found[name] for name in expected} == approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.long
def test_two_ranks_give_them():
    assert torchrun(2, "tests/train/metrics/ranks_script.py", forked=True).stdout.count("agreed") == 2


def test_batches_are_joined_only_for_metrics_that_cannot_tell():
    def joins(*metrics):
        return Metrics(named_metrics(metrics), False).takes_joined_batches

    assert joins("f1", 1 - of_classes.BinaryAccuracy(), tm.R2Score())
    assert not joins("f1", 1 - BatchMean())
    assert not joins(tm.image.StructuralSimilarityIndexMeasure())
    assert not joins(wrappers.BootStrapper(tm.R2Score()))


def test_each_epoch_starts_afresh_and_a_resume_changes_nothing(tmp_path):
    batches = batched(*tensors(40, classes=3), size=8)
    used = 1 - of_classes.MulticlassAccuracy(3, average="micro")
    used.update(torch.zeros(9).long(), torch.ones(9).long())
    metrics = {"error": used, "area": 1 - of_classes.MulticlassAUROC(3)}

    def run(*callbacks, **options):
        options |= {"epochs": 3, "metrics": metrics, "callbacks": callbacks, "verbose": False}
        return untimed(rf.fit(network(3), batches, batches, **options))

    history = run()
    for part in ("", "val_"):
        assert history[f"{part}error"] == approx([1 - share for share in history[f"{part}accuracy"]])
    assert "val_area" in history and "area" not in history
    with pytest.raises(Crash):
        run(AtStep(8), checkpoint=tmp_path, checkpoint_every=1)
    assert run(checkpoint=tmp_path) == history
    assert used.compute() == 1


def test_a_state_of_the_first_release_goes_on_and_what_it_lacks_is_named():
    _, output, y, _, _ = case("amounts")
    first, rest = batched(output, y, size=20)
    (plain := tm.MeanSquaredError()).update(*first)
    old = {"form": ("regression", 20), "states": {"plain": plain.metric_state, "composed": {}}}
    metrics = {"plain": tm.MeanSquaredError(), "composed": 1 * tm.MeanSquaredError()}
    with pytest.warns(rf.DataWarning, match="composed.*remaining batches only"):
        figures = fed(metrics, "regression", [rest], [old]).figures()
    errors = (output - y).square()
    assert figures == approx({"plain": errors.mean().item(), "composed": errors[20:].mean().item()})


def test_a_count_in_a_plain_attribute_is_kept_in_one_process():
    _, output, y, _, _ = case("amounts")
    assert evaluated([Undeclared()], output, y)["undeclared"] == approx(output.sum().item())
    states = [fed([Undeclared()], "regression", [batch]).state_dict() for batch in batched(output, y)]
    with pytest.warns(rf.DataWarning, match="undeclared.*total.*add_state"):
        fed([Undeclared()], "regression", [], states).figures()


@pytest.mark.parametrize("groups", [True, False, [["f1", "recall"]]])
def test_a_collection_stands_for_its_members(groups):
    _, output, y, _, _ = case("classes")
    members = {"f1": of_classes.MulticlassF1Score(3), "recall": of_classes.MulticlassRecall(3)}
    collection = tm.MetricCollection(members, prefix="a_", postfix="_z", compute_groups=groups)
    collection.update(output, y)
    expected = {name: value.item() for name, value in collection.compute().items()}
    assert evaluated(collection, output, y) == approx(expected)
    assert evaluated([collection, "f1"], output, y) == approx(expected | {"f1": expected["a_f1_z"]})
    assert evaluated({"all": collection}, output, y) == approx({f"all_{k}": v for k, v in expected.items()})
    wrapped = {"all": wrappers.LambdaInputTransformer(collection)}
    assert evaluated(wrapped, output, y) == approx({f"all_{k}": v for k, v in expected.items()})


def test_bootstrapping_leaves_the_models_random_numbers_alone():
    batches = batched(*tensors(400, classes=2), size=50)
    metrics = {"drawn": wrappers.BootStrapper(of_classes.BinaryAccuracy(), 20)}
    history = rf.fit(model := network(2, dropout=0.5), batches, metrics=metrics, verbose=False)
    rf.fit(plain := network(2, dropout=0.5), batches, verbose=False)
    assert torch.equal(weights(model), weights(plain))
    assert history["drawn_mean"] == approx(history["accuracy"], abs=0.02)
    assert history["drawn_std"] == approx([0.025], abs=0.01)


def test_fit_says_that_extremes_are_of_one_epoch():
    metrics = {"error": wrappers.MinMaxMetric(tm.MeanAbsoluteError())}
    with pytest.warns(rf.DataWarning, match="error.*afresh in each epoch"):
        history = rf.fit(network(), batched(*tensors()), epochs=2, metrics=metrics, verbose=False)
    assert history["error_max"] == history["error_raw"] == approx(history["mae"])


def test_labels_that_do_not_count_need_no_ignore_index():
    task, output, y, metrics, prepare = case("tokens")
    expected = by_hand({"match": metrics["match"], "rows": metrics["rows"]}, [(output, y)], prepare)
    expected["perplexity"] = nn.functional.cross_entropy(output, y).exp().item()
    plain = {
        "match": of_classes.MulticlassExactMatch(3),
        "rows": of_classes.MulticlassAccuracy(3, multidim_average="samplewise"),
        "perplexity": text.Perplexity(),
    }
    assert fed(plain, task, [(output, y)]).figures() == approx(expected)
    del plain["rows"]
    padding = output, torch.full_like(y, -100)
    assert fed(plain, task, [padding, (output, y)]).figures() == approx({k: expected[k] for k in plain})
    assert fed([*plain.values(), "auc"], task, [padding]).figures() == {}
    flat = output.mT.flatten(0, 1), y.flatten()
    assert fed([text.Perplexity()], task, [flat]).figures()["perplexity"] == approx(expected["perplexity"])


def test_one_wrong_token_spoils_a_rows_match():
    y = torch.arange(24).view(4, 6) % 3
    output = nn.functional.one_hot(y).float().mT
    y[:, 0] = 1
    figures = fed([of_classes.MulticlassExactMatch(3), "recall"], "classification", [(output, y)]).figures()
    assert figures == approx({"multiclass_exact_match": 0, "recall": 8 / 9})


def test_a_metrics_own_ignore_index_holds_for_several_labels():
    _, output, y, _, _ = case("labels")
    y[::2, 0] = -1
    metrics = {"accuracy": of_classes.MultilabelAccuracy(3, ignore_index=-1)}
    expected = by_hand(metrics, [(output, y)], torch.sigmoid)
    assert fed(metrics, "multilabel", [(output, y)]).figures() == approx(expected)


def test_an_ignored_answer_is_no_row():
    _, output, y, _, _ = case("binary")
    y[::2] = -100
    metrics = {"specificity": of_classes.BinarySpecificity(ignore_index=-100)}
    expected = by_hand(metrics, [(output, y)], torch.sigmoid)
    assert fed(["specificity"], "classification", [(output, y)]).figures() == approx(expected)


class Rows(tm.SumMetric):
    def update(self, preds, target):
        super().update(len(target))


@pytest.mark.filterwarnings("error")
def test_a_users_metric_says_whether_tokens_are_its_rows():
    task, output, y, _, _ = case("tokens")
    with pytest.warns(rf.DataWarning, match="takes_sequences = False in Rows"):
        assert fed([Rows()], task, [(output, y)]).figures() == {"rows": (y >= 0).sum()}
    for whole, rows in [(False, (y >= 0).sum()), (True, len(y))]:
        told = type("Rows", (Rows,), {"takes_sequences": whole})
        assert fed([told()], task, [(output, y)]).figures() == {"rows": rows}


class Worded(Rows):
    def compute(self):
        return {"verdict": "good"}


class MeanOutput(tm.MeanMetric):
    def update(self, preds, target):
        super().update(preds)


def recall(**options):
    return of_classes.MulticlassRecall(3, **options)


@pytest.mark.parametrize(
    ("refused", "message", "mended"),
    [
        (tm.MeanMetric(), "MeanMetric takes other things.*subclass", MeanOutput()),
        (1 - tm.SumMetric(), "SumMetric takes other things", 1 - Rows()),
        (retrieval.RetrievalMAP(), "RetrievalMAP takes other things", None),
        (text.WordErrorRate(), "WordErrorRate takes other things", None),
        (1 - segmentation.MeanIoU(3), "MulticlassJaccardIndex", 1 - of_classes.MulticlassJaccardIndex(3)),
        (wrappers.Running(recall()), "without Running", recall()),
        (wrappers.MultitaskWrapper({"a": recall()}), "takes dicts", recall()),
        (of_classes.MulticlassROC(3), "thresholds=", of_classes.MulticlassROC(3, thresholds=3)),
        (1 - of_classes.BinaryRecall(validate_args=False), "two classes.*gives 3", 1 - recall()),
        (of_classes.MulticlassRecall(4), r"mine.*shape \[8, 3\]", recall()),
        (recall(multidim_average="samplewise"), r"mine.*shape \[8\]", recall()),
        (wrappers.ClasswiseWrapper(recall()), "mine.*parts", wrappers.ClasswiseWrapper(recall(average=None))),
        (Worded(), "mine_verdict.*gives a str", Rows()),
    ],
    ids=range(13),
)
def test_what_can_give_no_figure_is_refused_by_the_first_batch(refused, message, mended):
    _, output, y, _, _ = case("classes")
    model, calls = nn.Identity(), []
    model.register_forward_hook(lambda *_: calls.append(1))
    with pytest.raises((TypeError, ValueError), match=message):
        rf.evaluate(model, batched(output, y, size=8), metrics={"mine": refused})
    assert len(calls) <= 1
    if mended is not None:
        assert evaluated({"mine": mended}, output, y)


def test_a_first_batch_too_small_for_a_figure_is_no_fault():
    _, output, y, _, _ = case("amounts")
    batches = batched(output, y, size=1)
    metrics = {"r2": 1 - tm.R2Score(), "pearson": 1 - tm.PearsonCorrCoef()}
    assert fed(metrics, "regression", batches).figures() == approx(by_hand(metrics, batches))


def test_two_figures_of_one_name_are_refused():
    _, output, y, _, _ = case("classes")
    with pytest.raises(ValueError, match=r"Two metrics give .a_0"):
        evaluated({"a": recall(average=None), "a_0": recall()}, output, y)


class Listed(tm.Metric):
    def __init__(self):
        super().__init__()
        self.outputs, self.pairs, self.by_sign = [], [], {"rows": [[], []]}

    def update(self, preds, target):
        self.outputs.extend(preds.numpy())
        self.pairs += torch.stack([preds, target], 1).tolist()
        self.by_sign["rows"][0] += preds[preds < 0].tolist()

    def compute(self):
        return len(self.outputs), len(self.pairs), len(self.by_sign["rows"][0])


def test_plain_lists_are_not_walked_item_by_item():
    def calls(rows):
        batches = batched(*[torch.linspace(-1, 1, rows)] * 2, size=rows // 4)
        with cProfile.Profile() as profile:
            figures = fed([Listed()], "regression", batches).figures()
        assert list(figures.values()) == [rows, rows, rows // 2]
        return sum(entry.callcount for entry in profile.getstats() if "metrics" in str(entry.code))

    assert calls(4000) == calls(40)
