import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import rowfeed as rf
from tests.train.resuming import AtStep
from tests.train.series import SIZES, day, sales_windows, write_sales
from tests.training import weights


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    return write_sales(tmp_path_factory.mktemp("sales") / "sales.csv")


def parts(path, *arguments, **options):
    return sales_windows(path, *arguments, **options).split(by="day", at=day(160))


def fitted(train, epochs=6, **options):
    torch.manual_seed(0)
    model = rf.models.default(train)
    rf.fit(model, train, epochs=epochs, learning_rate=0.003, verbose=False, **options)
    return model


class Given(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, x):
        return self.outputs


@pytest.mark.long
@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"one_hot": True, "known": ["promo", "shop"]}]
)
def test_each_series_is_forecast_better_than_by_its_last_value(sales, options):
    train, val = parts(sales, **options)
    y, shops = torch.from_numpy(val.labels), val.column("shop")
    last = torch.tensor([float(window["past"][-1]["sales"]) for window in val.records(slice(None))])[:, None]
    torch.testing.assert_close(
        rf.predict(rf.models.default(train), val), last.expand_as(y), atol=0.01, rtol=0
    )
    forecasts = rf.predict(fitted(train), val)
    for own in (shops == shop for shop in SIZES):
        assert (forecasts - y)[own].abs().mean() < 0.5 * (last - y)[own].abs().mean()


def test_a_flat_past_leaves_room_for_what_is_known(write):
    promos = np.random.default_rng(0).random(900) < 0.03
    path = write("promo,sales\n" + "".join(f"{promo:d},{50 * promo}\n" for promo in promos))
    windows = rf.read_csv(path, label="sales", task="regression").windows(past=5, future=2, known="promo")
    assert rf.evaluate(fitted(windows), windows)["r2"] > 0.8


def test_several_labels_each_count_alike_in_r2(sales):
    train, val = parts(sales, ["sales", "returns"])
    model, y = fitted(train, 2), torch.from_numpy(val.labels).double()
    errors = rf.predict(model, val) - y
    assert errors.shape == (len(val), 3, 2)
    r2 = 1 - errors.square().mean((0, 1)) / y.var((0, 1), correction=0)
    figures = rf.evaluate(model, val, batch_size=17)
    assert figures["r2"] == pytest.approx(r2.mean().item(), abs=1e-4)
    assert figures["loss"] == pytest.approx(errors.square().mean().item(), rel=1e-4)
    assert figures["mae"] == pytest.approx(errors.abs().mean().item(), rel=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("future", [1, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_classes_are_learnt_and_scored_step_by_step(sales, future, class_weight):
    train, val = parts(sales, "mood", future=future)
    model, y = fitted(train, 10, class_weight=class_weight), torch.from_numpy(val.labels)
    logits, figures = rf.predict(model, val), rf.evaluate(model, val, metrics=["f1"], batch_size=17)
    assert logits.shape == (len(val), future, 3)
    assert figures["accuracy"] == pytest.approx((logits.argmax(2) == y).double().mean().item())
    assert figures["loss"] == pytest.approx(functional.cross_entropy(logits.mT, y).item(), rel=1e-4)
    assert figures["f1"] > 0.9
    torch.testing.assert_close(rf.predict(model, val, probabilities=True), logits.softmax(2))


def test_one_logit_for_each_step_is_a_yes_or_a_no(sales):
    windows = sales_windows(sales, "open").subset(slice(40))
    logits, y = torch.randn(40, 3), torch.from_numpy(windows.labels)
    figures = rf.evaluate(Given(logits), windows, metrics=["recall"])
    assert figures["accuracy"] == pytest.approx(((logits > 0) == y).double().mean().item())
    assert figures["recall"] == pytest.approx((logits > 0)[y == 1].double().mean().item())
    torch.testing.assert_close(
        rf.predict(Given(logits), windows, probabilities=True)[..., 1], logits.sigmoid()
    )


def test_several_answers_of_yes_and_no_are_learnt(sales):
    train, val = parts(sales, ["busy", "open"], task="multilabel")
    assert rf.evaluate(fitted(train, 10), val, metrics=["auc"])["auc"] > 0.95


def test_weights_count_by_window(sales):
    windows = sales_windows(sales, sample_weight="returns")
    model, (_, y, w) = rf.models.default(windows), windows[:]
    losses = (rf.predict(model, windows) - y).square().mean(1)
    assert rf.evaluate(model, windows)["loss"] == pytest.approx(
        ((losses * w).sum() / w.sum()).item(), rel=1e-4
    )


def test_a_map_that_leaves_the_history_alone_still_starts_from_the_last_value(sales):
    train, val = parts(sales, standardize=True)
    mapped = train.map(lambda batch: (batch[0] | {"known": batch[0]["known"] * 1e4}, batch[1]))
    with pytest.warns(rf.DataWarning, match="none runs on this data"):
        forecasts = rf.predict(rf.models.default(mapped), val)
    torch.testing.assert_close(forecasts, rf.predict(rf.models.default(train), val))


def test_a_map_may_change_the_labels_scale(sales):
    train, val = (part.map(lambda batch: (batch[0], batch[1].log())) for part in parts(sales))
    assert rf.evaluate(fitted(train), val)["r2"] > 0.95


@pytest.mark.long
@pytest.mark.parametrize("label", ["sales", "mood"])
def test_it_trains_in_mixed_precision(sales, label):
    train, val = parts(sales, label)
    figures = rf.evaluate(fitted(train, mixed_precision="bfloat16"), val, mixed_precision="bfloat16")
    assert figures.get("r2", figures.get("accuracy")) > 0.9


def test_a_run_is_resumed_to_the_bit_and_its_model_is_loaded(sales, tmp_path):
    train, val = parts(sales, standardize=True)
    expected = fitted(train, 2)

    def fail():
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="is gone"):
        fitted(train, 2, checkpoint=tmp_path, checkpoint_every=2, callbacks=[AtStep(5, fail)])
    assert torch.equal(weights(fitted(train, 2, checkpoint=tmp_path)), weights(expected))
    model, schema = rf.load(tmp_path)
    again = rf.read_csv(sales, like=schema).split(by="day", at=day(160))[1]
    assert torch.equal(rf.predict(model, again), rf.predict(expected, val))
