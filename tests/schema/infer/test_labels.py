import numpy as np
import pytest

import rowfeed as rf
from tests.tables import lines, plain, quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.fixture
def labelled(write):
    return lambda labels: write(lines("x,y", ((n % 5 + 0.5, label) for n, label in enumerate(labels))))


@pytest.mark.parametrize(
    ("labels", "options", "classes", "y"),
    [
        (["b", "a"], {}, ["a", "b"], [1, 0]),
        ([2, 0, 1], {}, [0, 1, 2], [2, 0, 1]),
        (["1.0", "0.0"], {}, [0, 1], [1, 0]),
        (["1.000e+00", "0.000e+00"], {}, [0, 1], [1, 0]),
        ([0.5, 1], {}, None, [0.5, 1]),
        ([0, 1], {"task": "regression"}, None, [0, 1]),
        (range(101), {"task": "regression"}, None, list(range(101))),
        ([10, 9, -1], {"task": "classification"}, [-1, 9, 10], [2, 1, 0]),
        (["1", "3+"], {"task": "classification"}, ["1", "3+"], [0, 1]),
        (["b", "a"], {"classes": ["b", "c", "a"]}, ["b", "c", "a"], [0, 2]),
        ([1, 0], {"classes": ["no", "yes"]}, ["no", "yes"], [1, 0]),
        ([5, 3], {"classes": [5, 4, 3]}, [5, 4, 3], [0, 2]),
        (["a.", "a", "b"], {"label_map": {"a.": "a"}}, ["a", "b"], [0, 0, 1]),
        (["-1.0", "1"], {"label_map": {-1: 0}}, [0, 1], [0, 1]),
        ([0, 1], {"label_map": {0: "no", 1: "yes"}}, ["no", "yes"], [0, 1]),
        (["lo", "hi"], {"label_map": {"lo": 0.5, "hi": 2}}, None, [0.5, 2]),
    ],
)
def test_the_task_and_classes_follow_from_the_labels(labelled, labels, options, classes, y):
    data = rf.read_csv(labelled([*labels] * 3), label="y", **options)
    assert (data.schema.classes, data.schema.task) == (classes, "classification" if classes else "regression")
    assert data.labels.dtype == (np.int64 if classes else np.float32)
    assert data.labels.tolist() == data[:][1].tolist() == y * 3


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 2, 3] * 3, "task="),
        ([*range(101)] * 3, "read as a regression target.*task="),
        (["a", "b"] * 3 + ["c"], r'only one row: "c" \(.*line 8\)'),
        (["yes", "Yes", "no"] * 3, "differ only by case"),
        (["a", "b", "?"] * 3, "marks a missing label"),
    ],
)
def test_doubtful_labels_get_a_warning(labelled, labels, message):
    with pytest.warns(rf.DataWarning, match=message):
        rf.read_csv(labelled(labels), label="y")


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([f"text {n}" for n in range(30)], {}, "30 distinct values in 30 rows"),
        ([0, 1] * 30 + ["x"], {}, 'line 62.*"x" is not one of'),
        ([0, 1] * 30 + ["NA"], {}, "line 62.*label is missing"),
        (["a", "b", ""], {}, "line 4.*label is missing"),
        (["a", "b", "?"], {"na_values": "?"}, "line 4.*label is missing"),
        (["a", "b"], {"task": "regression"}, "expected a number"),
        (["a", "z"], {"classes": ["a", "b"]}, '"z" is not one of the known classes: "a", "b"'),
        ([0, 1, 2], {"task": "multilabel"}, "line 4.*from 0 to 1"),
    ],
)
def test_bad_labels_are_refused(labelled, labels, options, message):
    with pytest.raises(rf.DataError, match=message):
        rf.read_csv(labelled(labels), label="y", **options)


def test_a_skipped_row_has_no_say_in_the_task(write):
    path = write(lines("x,y", [*((n % 3, n % 2) for n in range(60)), ("oops", 7)]))
    assert quietly(rf.read_csv, path, label="y", on_error="skip").schema.classes == [0, 1]


def test_several_labels_and_a_weight(write):
    path = write("x,a,b,w\n1.5,0,1,2\n2.5,1,1,0.5\n")
    data = rf.read_csv(path, label=["b", "a"], task="multilabel", sample_weight="w")
    assert plain(data[:]) == [[[1.5], [2.5]], [[1, 0], [1, 1]], [2, 0.5]]
    assert rf.read_csv(path, label=["a", "b"]).schema.task == "regression"
    with pytest.raises(rf.DataError, match=r"line 3.*cannot be negative"):
        rf.read_csv(write("x,y,w\n1,0.5,1\n2,1.5,-1\n"), label="y", sample_weight="w")


def test_a_map_may_name_the_blank_label(write):
    path = write("x,y\n" + "1.5,spam\n2.5,\n3.5, \n4.5,ham\n" * 2)
    data = rf.read_csv(path, label="y", label_map={"": "ham"}, classes=["ham", "spam"])
    assert data.labels.tolist() == [1, 0, 0, 0] * 2
