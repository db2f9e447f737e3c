"""Whether a label's numbers are classes, and which of them are one class."""

from functools import partial

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from tests.advice import advised, warnings_of
from tests.schema.labelled import batch_labels, format_of, labelled, saved
from tests.tables import plain, quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
CLASSIFIED = {"label": "y", "task": "classification"}


@pytest.fixture
def table(tmp_path):
    return partial(labelled, tmp_path)


@pytest.mark.parametrize(
    ("suffix", "first"), [("csv", 1234567890123456000), ("jsonl", 10**25), ("parquet", -(2**62))]
)
def test_long_ids_are_classes_of_their_own(table, suffix, first):
    y = [1, 0, 3, 2] * 2
    path = table(suffix, [first + number for number in y])
    data = rf.read(path, **CLASSIFIED)
    assert (data.schema.classes, format_of(data)) == ([first + number for number in range(4)], 1)
    assert batch_labels(data) == batch_labels(rf.read(path, streaming=True, **CLASSIFIED)) == y
    assert batch_labels(rf.read(table("csv", [first + 3, first + 1]), like=saved(data))) == [3, 1]
    with pytest.raises(rf.DataError, match=f'"{first + 4}" is not one of the known classes'):
        rf.read(table("csv", [first, first + 4]), like=data)
    assert len(quietly(rf.read, path, compat="0.1", **CLASSIFIED).schema.classes) == 1


@pytest.mark.parametrize(
    ("labels", "predicted"),
    [([2**60, 2**60 + 1], int), ([10**25, 10**25 + 1], str), (["01", "10"], str)],
)
def test_predictions_name_classes_of_any_spelling(table, tmp_path, labels, predicted):
    data = rf.read(table("csv", labels * 4), **CLASSIFIED)
    rf.fit(model := rf.models.default(data), data, verbose=False)
    rf.predict(model, data, out=tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet")["y"].to_pylist()
    assert len(found) == 8 and {*found} <= {*map(predicted, labels)}


@pytest.mark.parametrize(
    ("suffix", "values"),
    [
        ("csv", [number for number in range(25) if number != 9]),
        ("jsonl", range(1, 151)),
        ("parquet", range(100, 4100, 100)),
    ],
)
def test_whole_numbers_that_may_be_classes_are_named(table, suffix, values):
    path = table(suffix, [*values] * 3)
    data, (message,) = warnings_of(rf.read, path, label="y")
    as_classes, as_amounts = advised(message, naming='"y"')
    assert batch_labels(data) == batch_labels(rf.read(path, label="y", **as_amounts)) == [*values] * 3
    classified = rf.read(path, label="y", **as_classes)
    assert (classified.schema.classes, batch_labels(classified)) == ([*values], [*range(len(values))] * 3)


def test_counts_that_are_read_as_classes_are_named(table):
    counts = [0] * 40 + [*range(15)] * 2
    data, (message,) = warnings_of(rf.read, path := table("csv", counts), label="y")
    as_amounts, as_classes = advised(message, naming="15 classes")
    assert rf.read(path, label="y", **as_classes).schema == data.schema
    amounts = rf.read(path, label="y", **as_amounts)
    assert (amounts.schema.task, batch_labels(amounts)) == ("regression", counts)


def test_whole_prices_get_no_warning(table):
    assert rf.read(table("csv", [*range(1000, 9000, 37)]), label="y").schema.task == "regression"


@pytest.mark.parametrize(
    ("names", "y"),
    [
        ([f"c{n}" for n in range(101)], [*range(101)] * 2),
        (["z", "m", "a"], [2, 0] * 2),
        (["5", "1"], [0, 1] * 2),
    ],
)
def test_parquet_has_the_classes_that_its_metadata_names(table, names, y):
    path = table("parquet", y, names)
    data = rf.read(path, label="y")
    assert (data.schema.classes, format_of(data)) == (names, 1)
    assert batch_labels(data) == batch_labels(rf.read(path, label="y", streaming=True)) == y
    reversed_names = table("parquet", [len(names) - 1 - number for number in y], names[::-1])
    assert batch_labels(rf.read(reversed_names, like=saved(data))) == y
    assert quietly(rf.read, path, label="y", compat="0.1").schema == (
        quietly(rf.read, table("parquet", y), label="y").schema
    )


@pytest.mark.parametrize("names", [["bad", "fair", "good"], ["1", "2", "3"], ["0", "1", "2"]])
def test_a_schema_of_the_first_release_goes_by_the_stored_numbers(table, names):
    path = table("parquet", [2, 0, 1] * 2, names)
    assert batch_labels(rf.read(path, like=saved(rf.read(path, label="y", compat="0.1")))) == [2, 0, 1] * 2


@pytest.mark.parametrize(
    "options", [{}, {"categorical": "y"}, CLASSIFIED, {"label": "y", "task": "regression"}]
)
def test_a_schema_of_the_first_release_keeps_minus_one(table, options):
    old = rf.read(path := table("parquet", [0, 1, -1] * 2, ["a", "b"]), compat="0.1", **options)
    assert plain(rf.read(path, like=saved(old))[:]) == plain(old[:])


def test_names_that_are_other_stored_numbers_are_named(table):
    train, path = (
        rf.read(table("csv", [0, 1, 2] * 2), label="y"),
        table("parquet", [0, 1, 2], ["0", "2", "1"]),
    )
    data, (message,) = warnings_of(rf.read, path, like=train)
    by_name, by_number = advised(message, naming='"y"')
    assert batch_labels(data) == batch_labels(rf.read(path, like=train, **by_number)) == [0, 1, 2]
    assert batch_labels(rf.read(path, like=train, **by_name)) == [0, 2, 1]


@pytest.mark.parametrize(
    ("suffix", "count", "dtype"), [("npy", 101, "i8"), ("npy", 256, "u1"), ("h5", 1000, ">i2")]
)
def test_integers_from_0_beside_arrays_are_classes_however_many(tmp_path, suffix, count, dtype):
    y, path = (np.arange(2 * count) % count).astype(dtype), tmp_path / f"x.{suffix}"
    if suffix == "npy":
        np.save(path, np.ones((len(y), 2)))
        np.save(label := tmp_path / "y.npy", y)
    else:
        with h5py.File(path, "w") as file:
            file["x"], file[label := "y"] = np.ones((len(y), 2)), y
    data = rf.read(path, label=label)
    assert (data.schema.classes, batch_labels(data)) == ([*range(count)], y.tolist())
    assert quietly(rf.read, path, label=label, compat="0.1").schema.task == "regression"


@pytest.mark.parametrize(
    ("suffix", "codes"),
    [
        ("parquet", ["007", "3.1", "3.10", "7"]),
        ("parquet", ["00501", "10001"]),
        ("arrow", ["1.1", "1.10", "1.2"]),
    ],
)
def test_codes_that_are_stored_as_text_keep_their_spelling(table, suffix, codes):
    path, y = table(suffix, codes * 3), [*range(len(codes))] * 3
    data = rf.read(path, label="y")
    assert (data.schema.classes, format_of(data)) == (codes, 1)
    assert batch_labels(data) == batch_labels(rf.read(path, label="y", streaming=True)) == y
    assert batch_labels(rf.read(table("csv", codes * 3), like=saved(data))) == y
    old = quietly(rf.read, path, label="y", compat="0.1")
    assert batch_labels(old) == pytest.approx([*map(float, codes)] * 3)


@pytest.mark.parametrize("texts", [["1.5", "2.25"], ["9.90", *(f"{n}.9" for n in range(120))]])
def test_other_numbers_that_are_stored_as_text_are_named(table, texts):
    path = table("parquet", texts * 3)
    data, (message,) = warnings_of(rf.read, path, label="y")
    as_classes, as_amounts = advised(message, naming="stored as text")
    assert batch_labels(data) == pytest.approx([*map(float, texts)] * 3)
    assert rf.read(path, label="y", **as_amounts).schema == data.schema
    assert len(rf.read(path, label="y", **as_classes).schema.classes) == len(texts)


def test_two_spellings_of_one_class_in_csv_are_named(table):
    path = table("csv", ["3.1", "3.10", "4"] * 2)
    data, (message,) = warnings_of(rf.read, path, **CLASSIFIED)
    assert '"3.1", "3.10"' in message and "classes=" in message and "label_map=" in message
    assert batch_labels(data) == [0, 0, 1] * 2
    assert batch_labels(rf.read(path, label_map={"3.10": "3.1"}, **CLASSIFIED)) == [0, 0, 1] * 2
    assert batch_labels(rf.read(path, classes=["3.1", "3.10", "4"], **CLASSIFIED)) == [0, 1, 2] * 2


@pytest.mark.parametrize("options", [{}, {"on_error": "skip"}, {"streaming": True}])
@pytest.mark.parametrize(
    ("known", "task", "suffix", "stand_ins"),
    [
        ([0, 1], None, "csv", [-1]),
        ([0, 1], None, "csv", ["-1", "-1.0", ""]),
        (["cat", "dog"], None, "parquet", ["unknown"]),
        ([0.5, 2], None, "csv", ["hidden"]),
        ([[0, 1, 1], [1, 0, 0]], "multilabel", "jsonl", [[-1, -1, -1]]),
    ],
)
def test_a_test_file_with_a_stand_in_for_every_label_names_drop(
    table, known, task, suffix, stand_ins, options
):
    train, path = rf.read(table("csv", known * 2), label="y", task=task), table(suffix, (stand_ins * 4)[:4])
    with pytest.raises(rf.DataError) as caught:
        rf.read(path, like=train, **options)
    (advice,) = advised(caught.value, naming="drop=")
    (x,) = rf.Loader(rf.read(path, like=train, **options, **advice), 10, shuffle=False)
    assert x.tolist() == [[0.5], [1.5], [2.5], [3.5]]


def test_one_unknown_label_for_every_row_can_be_renamed(table):
    train, path = rf.read(table("csv", [0, 1] * 2), label="y"), table("csv", [-1] * 3)
    with pytest.raises(rf.DataError, match="label_map="):
        rf.read(path, like=train)
    assert batch_labels(rf.read(path, like=train, label_map={-1: 0})) == [0] * 3


def test_arrays_with_a_stand_in_for_every_label_are_read_without_it(tmp_path):
    for name, y in {"train": [0, 1] * 2, "test": [-1] * 4}.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["x"], file["y"] = np.arange(4.0)[:, None], y
    train = rf.read(tmp_path / "train.h5", features="x", label="y")
    with pytest.raises(rf.DataError, match=r"like=train\.schema\.without_label\(\) and no label="):
        rf.read(tmp_path / "test.h5", like=train)
    assert rf.read(tmp_path / "test.h5", like=train.schema.without_label())[:].tolist() == [
        [0],
        [1],
        [2],
        [3],
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_codes_that_would_merge_as_amounts_are_named(tmp_path, suffix):
    path = labelled(tmp_path, suffix, (codes := ["3.1", "3.10", "7"]) * 4)
    _, (warning,) = warnings_of(rf.read, path, label="y")
    assert batch_labels(rf.read(path, label="y", classes=codes)) == [0, 1, 2] * 4
    amounts = rf.read(path, label="y", **advised(warning, "classes=")[0])
    assert batch_labels(amounts) == pytest.approx([3.1, 3.1, 7] * 4)
