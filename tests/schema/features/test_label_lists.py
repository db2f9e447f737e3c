"""Several labels in one cell."""

import csv
import json
import pickle
from functools import partial

import pytest
import torch
from PIL import Image

import rowfeed as rf
from tests.advice import advised, warnings_of
from tests.schema.labelled import batch_labels, format_of, labelled, saved
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
MULTI = {"label": "y", "task": "multilabel"}
SUFFIXES = ["csv", "jsonl", "parquet"]
Y = [[1, 0, 0], [1, 0, 1], [0, 1, 0]]
NUMBERS, WORDS = [[0], [0, 2], [1]], [["a"], ["c, d", "a"], ["b"]]
MOSTLY_ONE = [[0], [1], [2]] * 10 + [[0, 2]]


@pytest.fixture
def table(tmp_path):
    return partial(labelled, tmp_path)


@pytest.mark.parametrize(
    ("cells", "outputs"),
    [
        (["[1, 0, 0]", "[1, 0, 1]", "[0, 1, 0]"], "012"),
        (["[1. 0. 0.]", "[1. 0. 1.]", "[0. 1. 0.]"], "012"),
        (["(True, False, False)", "(True, False, True)", "(False, True, False)"], "012"),
        (["1 0 0", "1 0 1", "0 1 0"], "012"),
        (["0", "0 2", "1"], "012"),
        (["{a}", "{c,a}", "{b}"], "abc"),
        (["a", "c a", "b"], "abc"),
        (["a z", "c|a z", "b"], ["a z", "b", "c"]),
        (["a", "a; c", "b"], "abc"),
    ],
)
def test_a_cell_of_text_holds_values_or_tags(table, cells, outputs):
    data = pickle.loads(pickle.dumps(rf.read(table("csv", cells * 2), **MULTI)))
    assert batch_labels(data) == data.labels.tolist() == Y * 2
    assert data.schema.target.outputs == tuple(f"y[{name}]" for name in outputs)


@pytest.mark.parametrize("lists", [Y, NUMBERS, WORDS])
@pytest.mark.parametrize("suffix", [*SUFFIXES, "arrow"])
def test_lists_mean_the_same_in_every_format(table, suffix, lists):
    data = rf.read(path := table(suffix, lists * 2), **MULTI)
    assert batch_labels(data) == batch_labels(rf.read(path, streaming=True, **MULTI)) == Y * 2
    for other in SUFFIXES:
        alike = rf.read(table(other, lists[1:2]), like=saved(data))
        assert (batch_labels(alike), alike.schema.difference(data.schema)) == (Y[1:2], None)
    assert batch_labels(rf.read(table("jsonl", lists), like=data, streaming=True)) == Y


@pytest.mark.parametrize("lists", [Y, [[1], [0]], [[0.5, 0], [1, 0.25]]])
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_stored_lists_of_one_length_keep_their_schema(table, suffix, lists):
    data = rf.read(path := table(suffix, lists * 2), **MULTI)
    assert (batch_labels(data), format_of(data)) == (lists * 2, 1)
    assert data.schema.to_json() == rf.read(path, compat="0.1", **MULTI).schema.to_json()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_list_has_no_tags(table, suffix):
    path = table(suffix, [[1], [], [0, 1]])
    for data in (rf.read(path, **MULTI), rf.read(path, like=rf.read(table("csv", [[1], [0, 1]]), **MULTI))):
        assert batch_labels(data) == [[0, 1], [0, 0], [1, 1]]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_null_is_a_missing_label(table, suffix):
    path = table(suffix, [[1], [], None, [0, 1]])
    with pytest.raises(rf.DataError, match="label is missing") as caught:
        rf.read(path, **MULTI)
    data = quietly(rf.read, path, max_bad_fraction=0.5, **MULTI, **advised(caught.value)[0])
    assert batch_labels(data) == [[0, 1], [0, 0], [1, 1]]


def test_a_blank_among_tags_without_brackets_has_none(table):
    assert batch_labels(rf.read(table("csv", ["a|b", "", "b"]), **MULTI)) == [[1, 1], [0, 0], [0, 1]]


def test_names_with_spaces_are_not_split(table):
    genres = ["Film Noir", "Drama", "Science Fiction"]
    path = table("csv", genres * 2)
    with pytest.raises(rf.DataError, match='task="classification"'):
        rf.read(path, **MULTI)
    assert rf.read(path, label="y", task="classification").schema.classes == sorted(genres)
    assert batch_labels(rf.read(path, classes=genres, **MULTI))[:3] == torch.eye(3).tolist()


@pytest.mark.parametrize(
    ("lists", "stray"), [(MOSTLY_ONE[:-1], [0, 2]), ([[1], [0]] * 15, [1, 0, 1]), ([[7], [9]] * 15, [7, 9])]
)
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_longer_list_among_single_classes_is_a_bad_row(table, suffix, lists, stray):
    path, options = table(suffix, [*lists, stray]), {"label": "y", "task": "classification"}
    with pytest.raises(rf.DataError, match=f"the label is a list of {len(stray)} values") as caught:
        rf.read(path, **options)
    data, classes = (
        quietly(rf.read, path, **options, **advised(caught.value)[1]),
        sorted({y for (y,) in lists}),
    )
    assert (data.schema.classes, batch_labels(data)) == (classes, [classes.index(y) for (y,) in lists])
    assert len(quietly(rf.read, path, compat="0.1", **options).schema.classes) == len(classes) + 1


@pytest.mark.parametrize(
    ("suffix", "lists", "task", "last"),
    [
        ("jsonl", MOSTLY_ONE, "classification", [1, 0, 1]),
        ("parquet", MOSTLY_ONE, None, [1, 0, 1]),
        ("jsonl", NUMBERS, None, [0, 1, 0]),
        ("jsonl", WORDS, "classification", [0, 1, 0]),
        ("parquet", WORDS, None, [0, 1, 0]),
        ("csv", Y, "regression", [0, 1, 0]),
    ],
)
def test_an_error_about_lists_names_the_task_that_reads_them(table, suffix, lists, task, last):
    with pytest.raises(rf.DataError) as caught:
        rf.read(path := table(suffix, lists), label="y", task=task)
    assert batch_labels(rf.read(path, label="y", **advised(caught.value)[0]))[-1] == last


def test_lists_that_are_read_as_classes_are_named(table):
    data, (message,) = warnings_of(rf.read, path := table("csv", Y * 2), label="y")
    as_lists, as_classes = advised(message, naming="holds lists")
    assert batch_labels(rf.read(path, label="y", **as_lists)) == Y * 2
    assert rf.read(path, label="y", **as_classes).schema == data.schema


@pytest.mark.parametrize(
    ("lists", "last"),
    [
        ([[0, 1], [2, 1]], [0, 1, 1]),
        ([[0], [2]], [0, 0, 1]),
        ([[1], []], [0, 0, 0]),
        ([[0, 1]] * 30 + [[1]], [0, 1, 0]),
    ],
)
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_tags_in_lists_of_one_length_need_classes(table, suffix, lists, last):
    with pytest.raises(rf.DataError, match="Pass classes= if"):
        rf.read(path := table(suffix, lists), **MULTI)
    assert batch_labels(rf.read(path, classes=[0, 1, 2], **MULTI))[-1] == last


@pytest.mark.parametrize(
    ("known", "bad", "message"),
    [
        (WORDS, ["a", "z"], 'tag "z" is not one of'),
        (Y, [1, 0], "expected 3 labels"),
        (Y, [1, 0, 2], "from 0 to 1"),
    ],
)
def test_a_list_that_does_not_fit_is_a_bad_row(table, known, bad, message):
    train, path = rf.read(table("csv", known), **MULTI), table("csv", [*known, bad])
    with pytest.raises(rf.DataError, match=f"line 5.*{message}") as caught:
        rf.read(path, like=train)
    assert (
        batch_labels(quietly(rf.read, path, like=train, max_bad_fraction=0.5, **advised(caught.value)[-1]))
        == Y
    )


def test_the_first_release_refuses_or_skips_lists_of_tags(table):
    with pytest.raises(rf.DataError, match="expected a number"):
        rf.read(table("csv", Y), compat="0.1", **MULTI)
    path = table("jsonl", [[0], [1]] * 15 + [[0, 1]])
    assert batch_labels(quietly(rf.read, path, compat="0.1", on_error="skip", **MULTI)) == [[0], [1]] * 15


@pytest.mark.parametrize("lists", [NUMBERS, WORDS])
@pytest.mark.parametrize("given", ["labels", "dict", "jsonl", "csv"])
def test_images_have_tags(tmp_path, given, lists):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")

    def read(lists, **options):
        rows, path = [{"file": "a.png", "y": y} for y in lists], tmp_path / f"{len(lists)}.{given}"
        if given == "labels":
            path, options = ["a.png"] * len(lists), options | {"labels": lists}
        elif given == "dict":
            path = {"file": ["a.png"] * len(lists), "y": lists}
        elif given == "jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        else:
            path.write_text("file,y\n" + "".join(f'a.png,"{y}"\n' for y in lists))
        return rf.read_images(path, root=tmp_path, size=4, **options)

    data = read(lists, task="multilabel")
    assert batch_labels(data) == Y
    assert batch_labels(read(lists[1:2], like=saved(data))) == Y[1:2]
    if given != "csv":
        with pytest.raises(rf.DataError, match='Pass task="multilabel"'):
            read(lists)


def test_a_model_learns_tags_and_predicts_them_by_name(write, tmp_path):
    tags = ["hot|dry", "hot", "wet", "hot|wet"]
    path = write("x,y\n" + "".join(f"k{row % 4},{tags[row % 4]}\n" for row in range(64)))
    data = rf.read(path, **MULTI)
    torch.manual_seed(0)
    rf.fit(
        model := rf.models.default(data), data, epochs=15, batch_size=16, learning_rate=0.02, verbose=False
    )
    rf.predict(model, rf.read(write("x\nk0\nk2\n", "new.csv"), like=data), out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        assert [*csv.reader(file)] == [["y[dry]", "y[hot]", "y[wet]"], [*"110"], [*"001"]]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_classes_name_the_numbers_in_lists(table, suffix):
    names = ["ant", "bee", "cow", "dog"]
    data = rf.read(table(suffix, [[0, 2], [1]]), label="y", task="multilabel", classes=names)
    assert (batch_labels(data), saved(data).tags) == ([[1, 0, 1, 0], [0, 1, 0, 0]], names)


def test_a_few_fractions_make_lists_values_and_not_tags(table):
    lists = [[0.75, 0.25], [0, 1], [1, 0]]
    data = rf.read(table("csv", lists), label="y", task="multilabel")
    assert (batch_labels(data), data.schema.tags) == (lists, None)
