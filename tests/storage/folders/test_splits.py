import json
import re

import numpy as np
import pytest
from PIL import Image

import rowfeed as rf


def written(write, names):
    for number, name in enumerate(names):
        write(f"x\n{number}.5\n", f"d/{name}")


def numbers(data):
    return [int(x) for x in data.column("x")]


@pytest.mark.parametrize(
    ("training", "others", "splits"),
    [
        (["train.csv"], ["test.csv"], '"test", "train"'),
        (
            ["data/train-00000-of-00002.csv", "data/train-00001-of-00002.csv"],
            ["data/dev-0.csv"],
            '"dev", "tr',
        ),
        (["train/0.csv", "train/more/1.csv"], ["validation/0.csv", "all.csv"], '"train", "validation"'),
        (["a/X_Train.csv", "b/X_Train.csv"], ["a/X_Val.csv"], '"train", "val"'),
        (["a_train_1.csv", "b_train_2.csv"], ["a_testSet.csv"], '"test", "train"'),
        (["test_run_train.csv"], ["test_run_test.csv"], '"test", "train"'),
        (["a/train.csv", "train2017.csv"], ["val2017.csv"], '"train", "val"'),
    ],
)
def test_splits_are_named_with_a_call_that_reads_one(write, at, training, others, splits):
    written(write, training + others)
    with pytest.warns(rf.DataWarning, match=f"holds the splits {splits}") as caught:
        assert len(rf.read(at("d/"))) == len(training + others)
    (warning,) = caught
    advised = json.loads(re.search(r"rf\.read\((.*)\), and", str(warning.message))[1])
    assert numbers(rf.read(advised)) == list(range(len(training)))


@pytest.mark.parametrize("streaming", [False, True])
def test_a_glob_is_named_and_a_list_is_not(write, at, streaming):
    written(write, ["train.csv", "test.csv"])
    with pytest.warns(rf.DataWarning, match="pass them as a list"):
        rf.read_csv(at("d/*.csv"), streaming=streaming)
    (batch,) = rf.Loader(rf.read_csv([at("d/tr*.csv"), at("d/test.csv")], streaming=streaming))
    assert batch.tolist() == [[0.5], [1.5]]


@pytest.mark.parametrize(
    "names",
    [
        ["train-0.csv", "train-1.csv", "extra.csv"],
        ["latest.csv", "devices.csv", "values.csv", "trains.csv", "CONTEST.csv", "TESTED.csv", "train.csv"],
        ["train_test/a.csv", "train_test/b.csv"],
        ["a_train_val.csv", "b_train_val.csv"],
        ["train.csv", "test.md"],
    ],
)
def test_one_split_is_no_mix(write, tmp_path, names):
    written(write, names)
    assert len(rf.read_csv(tmp_path / "d")) == sum(name.endswith(".csv") for name in names)


def test_arrays_and_images(tmp_path):
    for split in ("seg_train", "seg_test"):
        (tmp_path / split / "cat").mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(tmp_path / split / "cat" / "0.png")
        np.save(tmp_path / f"{split}.npy", np.eye(2))
    for read, path in [(rf.read_npy, ""), (rf.read_images, ""), (rf.read_images, "*/*/*.png")]:
        with pytest.warns(rf.DataWarning, match="splits"):
            read(tmp_path / path)
