"""When a sequence's items are numbers, and how they are spelled."""

import pyarrow as pa
import pytest

import rowfeed as rf
from tests.schema.listed import FORMATS, all_lists, lists_in, named, saved

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

LISTS = [[1.5, 2.5], [3.5], [4, -0.25]]


def german(write, cells):
    """A file whose other column shows its decimal comma."""
    return write("h;v\n" + "".join(f'"{cell}";{row},5\n' for row, cell in enumerate(cells)))


@pytest.mark.long
@pytest.mark.parametrize("decimal", [None, ",", {"h": ","}], ids=str)
@pytest.mark.parametrize(
    "cells",
    [
        ["1,5 2,5", "3,5", "4 -0,25"],
        ["1,5|2,5", "3,5", "4|-0,25"],
        ["1,5; 2,5", "3,5", "4; -0,25"],
        ["[1,5; 2,5]", "[3.5]", "[4; -0,25]"],
        ["[1.5, 2.5]", "[3.5]", "[4,-0.25]"],
    ],
    ids=lambda cells: cells[0],
)
def test_items_follow_the_decimal_comma(write, tmp_path, cells, decimal):
    path = german(write, cells)
    data = rf.read_csv(path, sequences="h", decimal=decimal)
    stored = rf.Schema.from_json(data.schema.to_json())
    plain = saved(tmp_path, "csv", {"h": ["1.5,2.5", "3.5", "4,-0.25"], "v": [0.5, 1.5, 2.5]})
    stored_lists = saved(tmp_path, "parquet", {"h": LISTS, "v": [0.5, 1.5, 2.5]})
    for streaming in (False, True):
        ways = [rf.read_csv(path, sequences="h", decimal=decimal, streaming=streaming)]
        ways += [rf.read(other, like=stored, streaming=streaming) for other in (plain, stored_lists)]
        for like in (stored, rf.read(plain, sequences="h")):
            ways.append(rf.read_csv(path, like=like, decimal=decimal, streaming=streaming))
        assert [all_lists(rf.Loader(way, 2)) for way in ways] == [LISTS] * len(ways)
    for values in (LISTS, cells):
        assert lists_in(stored.encode([{"h": value, "v": 1} for value in values])) == LISTS
    assert lists_in(stored.encode([{"h": 1.5, "v": 1}, {"h": [1, 5], "v": 1}])) == [[1.5], [1, 5]]


@pytest.mark.parametrize("form", FORMATS)
def test_a_column_has_the_marks_that_it_is_given(tmp_path, form):
    path = saved(tmp_path, form, {"h": ["1,5 2", "3,5"], "g": ["1,200|3", "4,000"], "v": [0.5, 1.5]})
    x = rf.read(path, sequences=["h", "g"], decimal={"h": ","}, thousands={"g": ","})[:]
    assert (lists_in(x), lists_in(x, "g")) == ([[1.5, 2], [3.5]], [[1200, 3], [4000]])
    trained = rf.read(saved(tmp_path, form, {"h": LISTS}, "train"), sequences="h")
    singles = saved(tmp_path, form, {"h": ["1,5", "3,5"], "v": [1, 2]}, "test")
    assert lists_in(rf.read(singles, like=trained, decimal={"h": ","})[:]) == [[1.5], [3.5]]


def test_lists_that_are_not_in_the_spelling_of_their_file(write):
    def read(cells, **options):
        return rf.read_csv(german(write, cells), sequences="h", **options)

    assert named(read(["1,2,3", "1,2"])) == [["1", "2", "3"], ["1", "2"]]
    assert named(read(["a,b", "c"])) == named(read(["a, b", "c"])) == [["a", "b"], ["c"]]
    assert named(read(["1,2", "3"], categorical="h")) == [["1", "2"], ["3"]]
    assert lists_in(read(["0.5 1.5", "2"])[:]) == [[0.5, 1.5], [2]]
    assert named(read(["1 2"] * 2000 + ["1,2,3"]))[-1] == ["1", "2", "3"]
    assert lists_in(read(["1 2"] * 2000 + ["1,5 2"])[1999:]) == [[1, 2], [1.5, 2]]
    assert lists_in(read(["1 2", "3"]).schema.encode([{"h": "1,3", "v": 0}])) == [[1, 3]]


@pytest.mark.parametrize("decimal", [None, {"h": ","}], ids=str)
@pytest.mark.parametrize("cell", ["[0.125, 1.875]", "0,125 1,875"])
@pytest.mark.parametrize("first", ["1 1", "1,0 1,0"])
def test_late_items_count_in_the_statistics(write, first, cell, decimal):
    data = rf.read_csv(german(write, [first] * 1999 + [cell]), sequences="h", decimal=decimal)
    number = data.schema.sequences[0].number
    assert (number.mean, number.std) == pytest.approx((1, 0.875 / 2000**0.5))
    assert lists_in(data[1999:]) == [[0.125, 1.875]]


def test_commas_that_could_be_either_are_named(write):
    path = german(write, ["1,5", "2"])
    with pytest.warns(rf.DataWarning, match=r'"1,5" are read as decimal marks. Pass decimal=\{"h": "."\}'):
        assert lists_in(rf.read_csv(path, sequences="h")[:]) == [[1.5], [2]]
    assert named(rf.read_csv(path, sequences="h", decimal={"h": "."})) == [["1", "5"], ["2"]]
    assert lists_in(rf.read_csv(path, sequences="h", decimal={"h": ","})[:]) == [[1.5], [2]]
    with pytest.warns(rf.DataWarning, match="as they do between brackets"):
        rf.read_csv(german(write, ["[1,5, 2,5]", "[2]"]), sequences="h")
    with pytest.raises(rf.DataError, match=r'Pass thousands=\{"h": "."\} if it is 1200.5'):
        rf.read_csv(german(write, ["1.200,5 3", "2"]), sequences="h", decimal=",")
    trained, path = rf.read_csv(write("h;v\n0.5 1;1\n2;2\n"), sequences="h"), write("h;v\n1,5 2,5;1\n2;2\n")
    with pytest.warns(rf.DataWarning, match=r'"1,5 2,5" part its items. Pass decimal=\{"h": ","\}'):
        rf.read_csv(path, sequences="h")
    with pytest.raises(rf.DataError, match=r'Pass decimal=\{"h": ","\} if its numbers have decimal commas'):
        rf.read_csv(path, like=trained)


@pytest.mark.parametrize("form", [*FORMATS, "frame"])
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("lists", [[[12.0, 30.0], [5.0]], [[12.0], [5.0]]], ids=["uneven", "even"])
def test_whole_floats_are_numbers_unless_called_ids(tmp_path, form, streaming, lists):
    columns = {"h": lists * 20, "item": [5, 12] * 20}

    def read(**options):
        if form == "frame":
            return rf.from_frame(pa.table(columns), **options)
        return rf.read(saved(tmp_path, form, columns), streaming=streaming, **options)

    assert all_lists(rf.Loader(read(sequences="h"), 8)) == lists * 20
    ids = [[f"{item:g}" for item in row] for row in lists] * 20
    assert named(read(sequences="h", categorical="h")) == named(read(sequences={"h": "item"})) == ids


def test_what_shows_that_whole_numbers_are_floats(tmp_path, write):
    late = saved(tmp_path, "csv", {"h": [[1, 2]] * 2000 + [[3.0]]})
    assert lists_in(rf.read(late, sequences="h")[1999:]) == [[1, 2], [3]]
    many = saved(tmp_path, "csv", {"h": [[float(item) for item in range(12_000)]] * 2}, "many")
    assert lists_in(rf.read(many, sequences="h")[:1]) == [[*range(12_000)]]
    assert lists_in(rf.read_csv(german(write, ["12,0 30,0", "5"]), sequences="h")[:]) == [[12, 30], [5]]
    versions = saved(tmp_path, "csv", {"h": ["1 2 v1.0", "1 2"]}, "versions")
    assert named(rf.read(versions, sequences="h"))[0] == ["1", "2", "v1.0"]


def test_one_item_or_two_beside_a_schema_that_was_made_with_dots(write):
    train = rf.read_csv(write("h,v\n1.5 2.5,1.5\n3.5,2.5\n", "train.csv"), sequences="h")
    path = german(write, ["1,5", "2,5"])
    with pytest.warns(rf.DataWarning, match='"1,5" is read as two items'):
        rf.read_csv(path, like=train)
    assert rf.read_csv(path, like=train, decimal={"h": ","})[:]["h"].tolist() == [[1.5], [2.5]]
