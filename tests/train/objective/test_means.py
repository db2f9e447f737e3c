"""What a loss is a mean of: in an update, and in an epoch's figure."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.functional import cross_entropy

import rowfeed as rf
from tests.training import assert_alike, batched, network, tensors

approx = pytest.approx
pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
SGD = {"optimizer": torch.optim.SGD, "learning_rate": 0.1, "verbose": False}
WEIGHTS = torch.tensor([1.0, 9.0, 3.0])


def partly_ignored(rows=64):
    x, y = tensors(rows, classes=3)
    return x, y.where(torch.arange(rows) % 16 >= torch.arange(rows) // 8, -100)


def assert_one_step(batches, expected, *, outputs=3, is_sum=False, **options):
    model, plain = network(outputs), network(outputs)
    (loss := expected(plain)).backward()
    torch.optim.SGD(plain.parameters(), 0.1).step()
    history = rf.fit(model, batches, gradient_accumulation_steps=16, **SGD, **options)
    assert_alike(model, plain, 1e-5)
    rows = sum(len(batch[1]) for batch in batches)
    assert history["loss"] == approx([loss.item() / (rows if is_sum else 1)], rel=1e-5)


@pytest.mark.parametrize("size", [4, 7, 64])
@pytest.mark.parametrize(
    ("loss", "is_sum"),
    [
        (nn.CrossEntropyLoss(), False),
        (nn.CrossEntropyLoss(WEIGHTS, label_smoothing=0.1), False),
        (partial(cross_entropy, weight=WEIGHTS), False),
        (lambda output, y: 2 * cross_entropy(output, y, WEIGHTS), False),
        (lambda output, y: cross_entropy(output, y, reduction="none").square().mean(), False),
        (lambda output, y: cross_entropy(output, y, reduction="none")[y >= 0].mean(), False),
        (lambda output, y: cross_entropy(output, y, reduction="sum") / (y >= 0).sum(), False),
        (lambda output, y: cross_entropy(output, y, reduction="sum") / len(y), False),
        (lambda output, y: cross_entropy(output, y, reduction="sum") / int((y >= 0).sum()), False),
        (lambda output, y: cross_entropy(output[y > 0], y[y > 0]), False),
        (lambda output, y: cross_entropy(output / 3, y, reduction="sum") / 2, True),
        (
            lambda output, y: -(output.log_softmax(1)[torch.arange(len(y)), y.clamp_min(0)] * (y >= 0)).sum(),
            True,
        ),
        (nn.CrossEntropyLoss(reduction="sum"), True),
        (partial(cross_entropy, reduction="sum"), True),
        (lambda output, y: cross_entropy(output, y, reduction="sum"), True),
        (lambda output, y: 0.5 * cross_entropy(output, y, reduction="none").sum(), True),
    ],
)
def test_accumulated_batches_are_one_batch(loss, is_sum, size):
    x, y = partly_ignored()
    assert_one_step(batched(x, y, size=size), lambda model: loss(model(x), y), is_sum=is_sum, loss=loss)


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, y: (output - y).square().sum() / len(y),
        lambda output, y: ((output - y).square() / len(y)).sum(),
        lambda output, y: (output - y).square().sum() * (16 / len(y)),
        lambda output, y: ((output - y)[:, None] * torch.arange(7)).abs().mean(0).sum(),
        lambda output, y: (output - y).square().mean() * torch.ones(1),
        lambda output, y: ((output - y).square().mean() * torch.ones(1)).sum(),
        lambda output, y: (output - y)[y > 0].square().mean(),
        lambda output, y: ((output - y).square() * y.abs()).sum() / y.abs().sum(),
        lambda output, y: 1 / len(y) * (output - y).square().sum(),
        lambda output, y: torch.stack([(output - y).abs().mean(), (output - y).square().mean()]).sum(),
        lambda output, y: sum([(output - y).abs().mean(), (output - y).square().mean()]),
    ],
)
def test_a_sum_that_is_divided_or_is_of_means_is_a_mean(loss):
    x, y = tensors(64)
    assert_one_step(batched(x, y, size=7), lambda model: loss(model(x)[:, 0], y), outputs=1, loss=loss)


def test_class_weights_are_divided_by_over_the_whole_update():
    x, y = partly_ignored()
    expected = lambda model: cross_entropy(model(x), y, WEIGHTS)  # noqa: E731
    assert_one_step(batched(x, y, size=4), expected, class_weight=WEIGHTS)


def test_amounts_of_several_widths_count_one_by_one():
    torch.manual_seed(0)
    batches = [(torch.randn(3, width, 4), torch.randn(3, width)) for width in (2, 9)]
    x, y = (torch.cat([batch[part].flatten(0, 1) for batch in batches]) for part in (0, 1))
    assert_one_step(batches, lambda model: functional.mse_loss(model(x)[:, 0], y), outputs=1)


@pytest.mark.parametrize("outputs", [1, 2])
def test_binary_cross_entropy_leaves_out_ignored_labels(outputs):
    x, y = partly_ignored()
    y, kept = y.clamp_max(1), y >= 0
    answers = functional.one_hot(y[kept], 2)[:, -outputs:].float()
    loss = nn.BCEWithLogitsLoss()
    assert_one_step(batched(x, y, size=4), lambda m: loss(m(x[kept]), answers), outputs=outputs, loss=loss)
    figures = (rf.evaluate(network(outputs), [one], loss=loss) for one in [(x, y), (x[kept], y[kept])])
    assert next(figures) == approx(next(figures))


@pytest.mark.parametrize(
    "loss",
    [None, nn.CrossEntropyLoss(WEIGHTS), nn.CrossEntropyLoss(reduction="sum"), nn.NLLLoss(ignore_index=1)],
)
@pytest.mark.parametrize("shape", [(64,), (8, 8)])
def test_sample_weights_of_1_change_nothing(loss, shape):
    x, y = partly_ignored()
    y = y.clamp_min(0) if isinstance(loss, nn.NLLLoss) else y
    x, y, model = x.reshape(*shape, 4), y.reshape(shape), network(3)
    figures = rf.evaluate(model, batched(x, y, torch.ones(len(y)), size=3), loss=loss)
    assert figures == approx(rf.evaluate(model, [(x, y)], loss=loss))


def test_sample_weights_of_1_leave_a_batch_mean_as_it_is():
    x, _ = tensors()
    model, y, loss = nn.LogSoftmax(1), x.flip(1).softmax(1), nn.KLDivLoss(reduction="batchmean")
    figures = rf.evaluate(model, batched(x, y, torch.ones(100)), loss=loss)
    assert figures == approx({"loss": loss(model(x), y).item()})


def test_sample_weights_weigh_each_counted_token():
    x, y = partly_ignored()
    w = torch.arange(8.0)
    each = w.repeat_interleave(8) * (y >= 0)

    def expected(model):
        return (cross_entropy(model(x), y, reduction="none") * each).sum() / each.sum()

    assert_one_step(batched(x.reshape(8, 8, 4), y.reshape(8, 8), w, size=3), expected)


@pytest.mark.parametrize("size", [100, 600])
def test_ignored_rows_do_not_count_in_the_epochs_loss(size):
    model, (x, y) = network(3), tensors(600, classes=3)
    y[230:500] = -100
    figures = rf.evaluate(model, batched(x, y, size=size))
    assert figures["loss"] == approx(cross_entropy(model(x), y).item())


@pytest.mark.parametrize("shape", [(96,), (48, 2)])
@pytest.mark.parametrize("loss", [None, lambda output, y: cross_entropy(output.movedim(-1, 1), y)])
@pytest.mark.parametrize("place", [0, 2])
def test_a_batch_in_which_no_label_counts_is_skipped(shape, loss, place):
    x, y = tensors(96, classes=3)
    batches = batched(x.reshape(*shape, 4), y.reshape(shape))
    with_empty = [*batches[:place], (batches[0][0], torch.full_like(batches[0][1], -100)), *batches[place:]]
    models = network(3), network(3)
    options = {"loss": loss, "epochs": 3, "optimizer": torch.optim.AdamW, "verbose": False}
    first, second = (
        rf.fit(one, own, own, **options) for one, own in zip(models, (batches, with_empty), strict=True)
    )
    assert_alike(*models)
    assert second["val_loss"] == approx(first["val_loss"]) and second["loss"] == approx(first["loss"])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_labels_are_not_rounded_to_a_half_type(dtype):
    y = torch.linspace(1997, 2003, 50)
    figures = rf.evaluate(nn.Identity(), batched(torch.full((50,), 2000, dtype=dtype), y))
    mse = (y - 2000).square().mean().item()
    assert (figures["loss"], figures["rmse"]) == approx((mse, mse**0.5))


def test_ignored_answers_count_in_no_figure():
    x, _ = tensors()
    y = (x.flip(1) + x > 0).long()
    y[:40, 0], y[60:, 3] = -100, -100
    figures = rf.evaluate(nn.Identity(), batched(x, y), metrics=["auc", "f1"])
    kept = [(scores[own >= 0], own[own >= 0]) for scores, own in zip(x.T, y.T, strict=True)]
    each = [rf.evaluate(nn.Identity(), [one], metrics=["auc", "f1"]) for one in kept]
    assert figures["auc"] == approx(sum(one["auc"] for one in each) / 4)
    assert figures["f1"] == approx(sum(one["f1"] for one in each) / 4)
    assert figures["accuracy"] == approx(((x > 0) == y).sum().item() / 320)


def padded_tokens():
    x, y = tensors(64, classes=3)
    return x.reshape(8, 8, 4), y.reshape(8, 8).where(torch.arange(8) <= torch.arange(8)[:, None], 0)


def masked_by_hand(output, y):
    mask = y != 0
    return (cross_entropy(output.transpose(1, 2), y, reduction="none") * mask).sum() / mask.sum()


def shifted(output, y):
    return cross_entropy(output[:, :-1].transpose(1, 2), y[:, 1:], ignore_index=0)


@pytest.mark.parametrize("loss", [masked_by_hand, shifted])
def test_a_loss_that_counts_its_tokens_itself_is_weighed_by_that_count(loss):
    x, y = padded_tokens()
    assert_one_step(batched(x, y, size=3), lambda model: loss(model(x), y), loss=loss)


def test_padding_that_a_loss_masks_by_hand_counts_in_no_figure():
    batches = batched(*padded_tokens(), size=3)
    expected = rf.evaluate(network(3), batches, loss=nn.CrossEntropyLoss(ignore_index=0))
    assert rf.evaluate(network(3), batches, loss=masked_by_hand) == approx(expected)


def test_a_step_over_tokens_is_named_and_the_advice_works():
    x, y = partly_ignored()
    batches, expected = batched(x, y, size=7), lambda model: cross_entropy(model(x), y)

    def whole(model, batch):
        output = model(batch[0])
        return cross_entropy(output, batch[1]), output, batch[1]

    def counting(model, batch):
        return {"loss": whole(model, batch)[0], "mean_of": (batch[1] >= 0).sum()}

    with pytest.warns(rf.DataWarning, match='"mean_of": count'):
        rf.fit(network(3), batches[2:4], step=lambda *given: whole(*given)[0], gradient_accumulation_steps=2)
    for step in (whole, counting):
        assert_one_step(batches, expected, step=step)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_weights_of_1_change_nothing_in_a_scaled_loss(reduction):
    class Scaled(nn.CrossEntropyLoss):
        def forward(self, output, y):
            return 1.5 * super().forward(output, y)

    (x, y), loss = partly_ignored(), Scaled(WEIGHTS, reduction=reduction)
    expected = lambda model: 1.5 * cross_entropy(model(x), y, WEIGHTS)  # noqa: E731
    assert_one_step(batched(x, y, torch.ones(64), size=7), expected, loss=loss)
