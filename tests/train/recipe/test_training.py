"""`models.train`: its sizes, its best weights, and `fit`'s checkpoints, streams and ranks."""

import json
import lzma

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler, TensorDataset

import rowfeed as rf
from tests.released.resuming import started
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


@pytest.mark.long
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


@pytest.mark.long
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


@pytest.mark.parametrize(
    "part",
    [
        Subset,
        lambda data, rows: DataLoader(Subset(data, rows), 32),
        lambda data, rows: DataLoader(data, 32, sampler=SubsetRandomSampler(rows)),
        lambda data, rows: Subset(TensorDataset(*data[:]), rows),
    ],
    ids=["Subset", "in a DataLoader", "sampler", "own"],
)
def test_rows_that_torch_holds_out_are_only_validated_on(part, capsys):
    x = np.arange(600) + 0.5
    data = rf.from_frame({"x": x, "y": np.where(x < 500, 1.5, 100)}, label="y", task="regression")
    model, history = rf.models.train(part(data, range(500)), part(data, range(500, 600)), epochs=1)
    assert model.numbers.center.item() == 250
    assert history.report.baseline["rmse"] == pytest.approx(98.5)
    assert history.report.figures["loss"] == pytest.approx(history["val_loss"][0])
    assert "Training on 500 rows in" in capsys.readouterr().out


@pytest.mark.parametrize("batches", [list, iter])
def test_whole_batches_can_be_validated_on(path, batches):
    train, val = rf.read_csv(path, label="count").split(0.9, 0.1)
    history = rf.models.train(train, batches(list(rf.Loader(val, 32))), epochs=1, verbose=False)[1]
    assert history.report.figures["r2"] == pytest.approx(history["val_r2"][0])
    assert "validation data" in str(history.report)


@pytest.mark.parametrize(
    "change",
    [
        lambda batch: {**batch[0], "labels": batch[1]},
        lambda batch: ({name: part.numpy() for name, part in batch[0].items()}, batch[1].numpy()),
        lambda batch: ({name: part.numpy() for name, part in batch[0].items()}, batch[1]),
    ],
    ids=["dict", "arrays", "array inputs"],
)
@pytest.mark.filterwarnings("ignore:models.default cannot tell")
def test_batches_in_any_form_that_fit_takes_are_trained_on(path, change):
    data = rf.read_csv(path, label="count").map(change)
    assert rf.models.train(data, data, epochs=2, verbose=False)[1].report.figures["r2"] > 0


def test_the_report_is_of_this_calls_data_and_metrics(path, tmp_path):
    train, first, second = rf.read_csv(path, label="count").split(0.8, 0.1, 0.1)
    for val, metrics in ((None, []), (first, ["mse"]), (second, [])):
        model, history = rf.models.train(train, val, epochs=1, metrics=metrics, checkpoint=tmp_path / "run")
    assert history.report.figures == rf.evaluate(model, second)


def test_a_users_callbacks_decide_the_stop_the_weights_and_the_rate():
    stopping = rf.callbacks.EarlyStopping("val_mae", mode="max", patience=12)
    slowing = rf.callbacks.ReduceLROnPlateau(patience=1, min_delta=1e9, factor=0.5)
    model, history, _, val = trained(rentals(300), "count", epochs=30, callbacks=[stopping, slowing])
    assert (history.report.epoch, len(history["epoch"])) == (1, 13)
    assert rf.evaluate(model, val)["mae"] == pytest.approx(history["val_mae"][0])
    assert history["learning_rate"][12] == pytest.approx(history["learning_rate"][0] / 2**11)


def test_the_rate_follows_the_epochs_whatever_the_steps_were_before_a_resume(path, tmp_path):
    """Another count of ranks changes an epoch's steps in the same way."""
    data, options = rf.read_csv(path, label="count"), {"learning_rate": 0.01, "checkpoint": tmp_path / "run"}
    rf.models.train(data, epochs=3, steps_per_epoch=10, **options)
    history = rf.models.train(data, epochs=6, steps_per_epoch=2, **options)[1]
    assert history["learning_rate"] == pytest.approx([0.01] * 5 + [0.005])


def test_patience_beside_an_early_stopping_is_refused():
    with pytest.raises(ValueError, match="both say when to stop"):
        trained(rentals(100), "count", patience=2, callbacks=[rf.callbacks.EarlyStopping()])


@pytest.mark.parametrize(("size", "rows"), [(8, 16), (None, 32)])
def test_validation_steps_limit_the_history_and_the_report_alike(size, rows):
    model, history, _, val = trained(rentals(500), "count", epochs=1, batch_size=size, validation_steps=2)
    first = rf.evaluate(model, val.subset(slice(rows)))["loss"]
    assert [history["val_loss"][0], history.report.figures["loss"]] == pytest.approx([first] * 2, rel=1e-5)


@pytest.mark.long
def test_mixed_precision_rounds_otherwise_and_learns_as_much():
    full, half = (trained(rentals(500), "count", mixed_precision=kind)[1]["loss"] for kind in (False, True))
    assert half != full
    assert half[-1] == pytest.approx(full[-1], rel=0.1)


def test_max_tokens_sizes_the_batches(write):
    class Steps(rf.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            self.count = batch + 1

    data = rf.read_text(write("very good\ta\nvery bad\tb\n" * 100, "a.txt"), label=-1)
    rf.models.train(data, epochs=1, max_tokens=100, callbacks=[steps := Steps()], verbose=False)
    assert steps.count == len(rf.Loader(data, max_tokens=100, shuffle=True)) < 200 / 16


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


@pytest.mark.long
def test_ranks_resume_and_end_with_one_model_and_one_report(path):
    done = torchrun(2, ranks_script.__file__, path, forked=True)
    first, second = (json.loads(path.with_name(f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert first["unbroken"] == first["resumed"]
    assert first["resumed"]["report"]["figures"]["r2"] > 0.8
    assert done.stdout.count("mattered most") == 1


def test_a_global_batch_sizes_the_steps(capsys):
    sizes = []

    class Steps(rf.callbacks.Callback):
        def on_train_begin(self, logs):
            sizes.append(self.params["steps"])

    trained(rentals(150), "count", epochs=1, global_batch_size=24, lanes=3, callbacks=[Steps()], verbose=2)
    assert sizes == [5]
    assert "120 rows in batches of 24" in capsys.readouterr().out
    with pytest.raises(ValueError, match="not both"):
        trained(rentals(150), "count", global_batch_size=24, batch_size=8)


def test_a_checkpoint_of_plain_fit_is_refused(path, tmp_path):
    data = rf.read_csv(path, label="count").subset(slice(64))
    rf.fit(rf.models.default(data), data, checkpoint=tmp_path / "run", verbose=False)
    with pytest.raises(rf.DataError, match="of a call of fit"):
        rf.models.train(data, checkpoint=tmp_path / "run", verbose=False)


def test_a_run_of_release_0_1_is_still_known_at_its_second_resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started.write_tables()
    packed = started.RUNS / "more_epochs" / "checkpoint.pt.xz"
    (tmp_path / "checkpoint.pt").write_bytes(lzma.decompress(packed.read_bytes()))
    for epochs in (11, 12):
        printed = started.train(f"short.csv --label kind --epochs {epochs}", tmp_path).json
        assert (printed["epoch"], "report" in printed) == (epochs, False)
