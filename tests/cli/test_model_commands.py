import json
import sys

import numpy as np
import pytest

import rowfeed as rf
from tests.command_line import run
from tests.torchrun import torchrun
from tests.training import read_rows, untimed, write_shop

SOLD = ("--label", "sold", "--drop", "id,price")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model's folder whose training file is gone, and what the command printed."""
    folder = tmp_path_factory.mktemp("saved")
    outcome = run("train", write_shop(folder / "a.csv", 400), *SOLD, "--out", folder / "run", "--json")
    (folder / "a.csv").unlink()
    return folder / "run", outcome


@pytest.mark.long
def test_train_leaves_its_files_and_prints_the_kept_epoch(saved):
    folder, outcome = saved
    names = ["history.json", "history.png", "model.safetensors", "schema.json"]
    assert sorted(path.name for path in folder.iterdir()) == names
    history = json.loads((folder / "history.json").read_text())
    report = outcome.json["report"]
    kept = {name: values[report["epoch"] - 1] for name, values in history.items()}
    assert outcome.json == kept | {"epoch": len(history["epoch"]), "report": report}
    assert kept["val_loss"] == min(history["val_loss"]) == pytest.approx(report["figures"]["loss"])
    assert list(report["importance"]) == ["size", "colour"]
    assert "guessing the commonest class" in outcome.err
    assert outcome.json["val_accuracy"] > 0.9
    assert "Training on 360 rows" in outcome.err
    assert rf.load(folder)[1].standardize


def test_evaluate_and_predict_need_only_the_folder(saved, tmp_path):
    other, out = write_shop(tmp_path / "b.csv", 50, seed=1), tmp_path / "p.csv"
    figures = run("evaluate", saved[0], other, "--metrics", "auc,f1", "--json").json
    assert list(figures) == ["loss", "accuracy", "auc", "f1"]
    assert run("evaluate", saved[0], other).out.split()[::2] == ["loss", "accuracy"]
    assert run("predict", saved[0], other, "--out", out, "--keep", "id,size", "--json").json["rows"] == 50
    pairs = list(zip(read_rows(out), read_rows(other), strict=True))
    assert all(row["id"] == given["id"] for row, given in pairs)
    assert sum(row["sold"] == given["sold"] for row, given in pairs) / 50 == figures["accuracy"] > 0.9


def test_predict_ignores_what_the_label_column_holds(saved, write):
    path = write("size,colour,sold\n30,red,?\n70,red,maybe\n")
    assert run("predict", saved[0], path, "--out", path.with_name("p.csv")).code == 0
    assert [row["sold"] for row in read_rows(path.with_name("p.csv"))] == ["no", "yes"]


def test_one_seed_gives_one_result_and_a_checkpoint_is_resumed(tmp_path):
    command = ("train", write_shop(tmp_path / "a.csv"), *SOLD, "--epochs", 2, "--json")
    expected = untimed(run(*command).json)
    assert untimed(run(*command, "--seed", 1).json) != expected
    assert untimed(run(*command, "--checkpoint", tmp_path / "run").json) == expected
    again = run(*command, "--checkpoint", tmp_path / "run")
    assert "Resuming after epoch 2" in again.err
    assert untimed(again.json) == expected


@pytest.mark.long
def test_cache_keeps_the_decoded_rows(tmp_path):
    assert run("train", write_shop(tmp_path / "a.csv"), *SOLD, "--cache", "--json").json["val_accuracy"] > 0.8
    assert "decoded" in run("cache", "--json").out


def test_a_stream_trains_for_a_number_of_steps(tmp_path):
    path = write_shop(tmp_path / "a.csv")
    flags = ("--streaming", "--val", path, "--steps-per-epoch", 30, "--epochs", 2, "--json")
    assert run("train", path, *SOLD, *flags).json["val_accuracy"] > 0.9


def test_validation_arrays_never_get_the_training_labels(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 2))
    for name, array in {"x": x, "y": x[:, 0] > 0, "other": x[:, 0] <= 0}.items():
        np.save(tmp_path / name, array)
    command = (
        "train",
        tmp_path / "x.npy",
        "--label",
        tmp_path / "y.npy",
        "--val",
        tmp_path / "x.npy",
        "--json",
    )
    assert "--val-label" in run(*command).err
    assert run(*command, "--val-label", tmp_path / "other.npy").json["val_accuracy"] < 0.1


def test_mistakes_get_a_message_and_no_traceback(saved, tmp_path, write):
    path, bare = write_shop(tmp_path / "a.csv"), write("size,colour\n30,red\n")
    for command, message in [
        (("train", path), "--label"),
        (("train", path, "--label", "sould"), '"sold"'),
        (("train", path, *SOLD, "--device", "gpu"), '"cuda", "mps" or "cpu"'),
        (("evaluate", tmp_path, path), "no saved model"),
        (("evaluate", saved[0], bare), 'no label "sold"'),
    ]:
        outcome = run(*command)
        assert (outcome.code, outcome.out) == (1, "")
        assert message in outcome.err


@pytest.mark.long
def test_train_under_torchrun_prints_one_object(tmp_path):
    command = ("train", write_shop(tmp_path / "a.csv", 400), *SOLD, "--out", tmp_path / "run", "--json")
    done = torchrun(
        2, "--no-python", sys.executable, "-c", "from rowfeed.cli.main import main; main()", *command
    )
    assert json.loads(done.stdout)["val_accuracy"] > 0.9
    assert rf.load(tmp_path / "run")[1].classes == ["no", "yes"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "figure", "low", "high"),
    [
        ("wine/winequality-white.csv --label quality --task regression --epochs 30", "val_rmse", 0, 0.78),
        ("california/housing.csv --label median_house_value", "val_r2", 0.72, 1),
        ("adult/adult-train.csv --label -1 --epochs 3", "val_accuracy", 0.84, 1),
        ("thucnews/dev.txt --val thucnews/test.txt", "val_accuracy", 0.80, 1),
        ("ants-bees/train --val ants-bees/val --epochs 1", "val_loss", 0, 2),
        ("hdf5/train_catvnoncat.h5 --features train_set_x --label train_set_y --epochs 2", "loss", 0, 0.7),
    ],
)
def test_real_files_are_learnt(arguments, figure, low, high, real_data, monkeypatch):
    monkeypatch.chdir(real_data)
    assert low < run("train", *arguments.split(), "--json").json[figure] <= high


def test_a_global_batch_reaches_the_loader(tmp_path):
    command = ("train", write_shop(tmp_path / "a.csv", 60), *SOLD, "--epochs", 1, "--global-batch-size", 12)
    assert "in batches of 12" in run(*command, "--lanes", 4).out
    assert "must divide" in run(*command, "--lanes", 5).err


def test_a_pipe_that_ends_early_says_so_and_how_to_validate(tmp_path, monkeypatch):
    with open(write_shop(tmp_path / "a.csv", 60)) as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        outcome = run("train", "-", *SOLD, "--streaming", "--batch-size", 20, "--steps-per-epoch", 2)
    assert "ended after 3 steps" in outcome.err
    assert "--val FILE or --hold-out SHARE" in outcome.out
