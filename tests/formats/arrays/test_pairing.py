"""Which file of labels goes with which file of features."""

import numpy as np
import pytest

import rowfeed as rf
from tests.advice import warnings_of
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.fixture
def shards(tmp_path, monkeypatch):
    """Saves each name's numbers, and gives the files in that order. A row's right label is its feature."""
    monkeypatch.chdir(tmp_path)

    def save(numbers):
        for name, own in numbers.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            np.save(name, np.reshape(own, (-1, 1)) + 0.5)
        return [f"{name}.npy" for name in numbers]

    return save


def are_matched(data):
    x, y = data[:]
    return x.ravel().tolist() == y.tolist()


@pytest.mark.parametrize(
    ("x", "y", "keys"),
    [
        ("x{}", "{}_y", [1, 10]),
        ("images/part{:03}", "labels/{}", [1, 2, 10]),
        ("{}_x", "y_{}", ["a", "a_b", "c"]),
    ],
)
def test_files_are_matched_by_name(shards, x, y, keys):
    features, _ = (shards({form.format(key): [n, n] for n, key in enumerate(keys)}) for form in (x, y))
    x, y = (form.replace(":03", "").format("*") + ".npy" for form in (x, y))
    assert are_matched(rf.read_npy(x, label=y))
    assert are_matched(rf.read_npy(features[::-1], label=y))
    assert not are_matched(quietly(rf.read_npy, x, label=y, compat="0.1"))


@pytest.mark.parametrize(
    ("x", "y", "naming"),
    [
        ({"x1": 1, "x2": 2, "x10": 3}, {"y": [1, 2, 3]}, "x10.npy is read before"),
        ({"x": [1, 2, 3]}, {"y1": 1, "y2": 2, "y10": 3}, "y10.npy is read before"),
        ({"xb": 1, "xa": 2}, {"y1": 1, "y2": 2}, "names do not say"),
    ],
)
def test_a_doubtful_order_stays_and_is_named(shards, x, y, naming):
    features, labels = shards(x), shards(y)
    data, (message,) = warnings_of(rf.read_npy, "x*.npy", label="y*.npy")
    assert naming in message and "Pass both as lists" in message
    assert not are_matched(data)
    assert are_matched(rf.read_npy(features, label=labels))


def test_many_files_in_plain_order_share_one_file_of_labels(shards):
    shards({"x01": 1, "x02": 2, "x10": 3, "y": [1, 2, 3]})
    assert are_matched(rf.read_npy("x*.npy", label="y.npy"))


def test_names_that_match_only_in_part_are_refused(shards):
    features, labels = shards({"x0": 0, "x1": 1}), shards({"y1": 0, "y2": 1})
    with pytest.raises(rf.DataError, match=r"(?s)x0\.npy.*Pass both as lists"):
        rf.read_npy("x*.npy", label="y*.npy")
    assert are_matched(rf.read_npy(features, label=labels))
    assert are_matched(quietly(rf.read_npy, "x*.npy", label="y*.npy", compat="0.1"))


def test_lists_are_followed_and_crossed_names_are_named(shards):
    features, labels = shards({"x1": 1, "x10": 10}), shards({"10_y": 10, "1_y": 1})
    data, (message,) = warnings_of(rf.read_npy, features, label=labels)
    assert "as a glob" in message and not are_matched(data)
    assert are_matched(rf.read_npy(features, label="*_y.npy"))
