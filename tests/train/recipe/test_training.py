"""`models.train`: its sizes, its best weights, and `fit`'s checkpoints, streams and ranks."""

import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import rowfeed as rf
from tests.torchrun import torchrun
from tests.train.recipe import ranks_script
from tests.train.recipe.tables import rentals, trained
from tests.train.resuming import AtStep, Crash

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


@pytest.fixture
def path(tmp_path):
    rentals(1200).to_csv(tmp_path / "rentals.csv", index=False)
    return tmp_path / "rentals.csv"


def test_it_stops_early_and_keeps_the_best_weights():
    noise = np.random.default_rng(0).normal(size=(1300, 9))
    columns = dict(zip("abcdefghy", noise.T, strict=True))
    model, history, _, val = trained(columns, epochs=40, patience=3)
    best = int(np.argmin(history["val_loss"])) + 1
    assert (history.report.epoch, len(history["epoch"])) == (best, best + 3)
    assert rf.evaluate(model, val)["loss"] == pytest.approx(min(history["val_loss"]))
    assert not model.training


def test_the_seed_decides_all_and_the_callers_random_state_is_kept():
    before = torch.get_rng_state()
    first, again, other = (
        trained(rentals(200), "count", epochs=2, seed=seed)[1]["loss"] for seed in (0, 0, 1)
    )
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("validates", [True, False])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_resumed_run_is_the_unbroken_one(path, tmp_path, streaming, validates):
    def run(**options):
        train, val = rf.read_csv(path, label="count", streaming=streaming).split(0.9, 0.1)
        return rf.models.train(train, val if validates else None, epochs=3, verbose=False, **options)

    expected, whole = run()
    with pytest.raises(Crash):
        run(checkpoint=tmp_path / "run", checkpoint_every=4, callbacks=[AtStep(27)])
    for _ in ("the rest", "nothing"):
        model, history = run(checkpoint=tmp_path / "run")
        torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)
        assert history.report == whole.report
    torch.testing.assert_close(rf.load(tmp_path / "run")[0].state_dict(), expected.state_dict())


def test_a_short_stream_is_sized_as_its_file_is(path):
    indexed, streamed = (
        rf.models.train(rf.read_csv(path, label="count", streaming=on), epochs=1, verbose=False)[0]
        for on in (False, True)
    )
    assert streamed.arguments == indexed.arguments
    assert torch.equal(streamed.familiarity, indexed.familiarity)


def test_the_survey_holds_no_more_of_a_long_file_and_counts_categories_that_it_missed(monkeypatch):
    from rowfeed.train.recipe import survey

    monkeypatch.setattr(survey, "_KEPT_ROWS", 512)
    monkeypatch.setattr(survey, "_COUNTED_ROWS", 1024)
    user = np.arange(40_000) // 100
    data = rf.from_frame({"user": [f"u{k}" for k in user], "y": user / 7}, label="y")
    found = survey.survey(data, dict, 0, data.schema.cardinalities)
    assert (len(found.y), found.rows) == (512, 40_000)
    assert found.counts[1:].min() > 90


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda data: rf.Loader(data, 32, shuffle=True),
        lambda data: DataLoader(data, 32, shuffle=True),
        lambda data: data.map(lambda batch: ({"own": 1000 * batch[0]}, batch[1])),
        lambda data: TensorDataset(*data[:]),
    ],
    ids=["Loader", "DataLoader", "map", "own"],
)
def test_any_data_that_the_plain_model_takes_gets_an_ensemble(wrapped):
    x = np.random.default_rng(0).normal(size=(600, 2))
    parts = rf.from_frame({"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] * x[:, 1] > 0}, label="y").split(0.8, 0.2)
    model, history = rf.models.train(*map(wrapped, parts), epochs=12, verbose=False)
    assert type(model).__name__ == "Ensemble"
    assert history.report.figures["accuracy"] > 0.85 > history.report.baseline["accuracy"]


def test_sample_weights_count():
    columns = {"x": np.arange(800) % 7, "y": np.arange(800) % 2 * 10.5, "w": 1 + np.arange(800) % 2 * 3}
    model, _, _, val = trained(columns, reading={"sample_weight": "w", "task": "regression"})
    assert rf.predict(model, val).mean().item() == pytest.approx(8.4, abs=0.7)


def test_balance_evens_the_classes():
    columns = {"x": np.arange(1000) % 7, "y": np.arange(1000) % 20 == 0}
    for balance, share in ((False, 0.05), (True, 0.5)):
        model, _, _, val = trained(columns, epochs=1, balance=balance)
        assert rf.predict(model, val, probabilities=True)[:, 1].mean().item() == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 2}, "needs validation data"),
        ({"epochs": 0}, "epochs="),
        ({"balance": True}, "Give it to the Loader"),
        ({"batch_size": 7}, "batch_size= has no effect"),
    ],
)
def test_an_option_without_effect_is_refused(path, options, message):
    with pytest.raises(ValueError, match=message):
        rf.models.train(rf.Loader(rf.read_csv(path, label="count"), 32), verbose=False, **options)


def test_ranks_resume_and_end_with_one_model_and_one_report(path):
    done = torchrun(2, ranks_script.__file__, path, forked=True)
    first, second = (json.loads(path.with_name(f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert first["unbroken"] == first["resumed"]
    assert first["resumed"]["report"]["figures"]["r2"] > 0.8
    assert done.stdout.count("mattered most") == 1
