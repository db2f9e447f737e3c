"""The ways in which a sequence's lists are stored or written."""

import json
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rowfeed as rf
from rowfeed.formats.arrow.frame import FrameTable
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening import open_table
from tests.schema.listed import FORMATS, lists_in, named, saved

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.mark.parametrize(
    "cells",
    [
        ["[1, 22, 3]", "[22]", "[]"],
        ["[1 22  3]", "[ 22]", ""],
        ["[1, 22, 3,]", "[22]", "nan"],
        ["['1', '22', '3']", '["22"]', "None"],
        ["(1, 22, 3)", "(22,)", "()"],
        ["{1,22,3}", "{22}", "{}"],
        ["[np.int64(1), np.int64(22), np.int64(3)]", "[np.str_('22')]", "[ ]"],
        ["1 22\n 3", "22", " "],
        ["1|22|3|", " 22 ", "NULL"],
        ["1,22,3", "22", ""],
        ["1; 22; 3", "22", ""],
    ],
)
@pytest.mark.parametrize("form", FORMATS)
def test_lists_as_people_write_them(tmp_path, form, cells):
    data = rf.read(saved(tmp_path, form, {"h": cells, "v": [0.5, 1.5, 2.5]}), sequences="h")
    assert named(data) == [["1", "22", "3"], ["22"], []]
    assert data[:]["numeric"].flatten().tolist() == [0.5, 1.5, 2.5]
    assert lists_in(data.schema.encode([{"h": [3, 1], "v": 0}, {"h": cells[0], "v": 0}])) == [
        [3, 1],
        [1, 2, 3],
    ]


@pytest.mark.parametrize(
    ("cells", "items"),
    [
        (["Film Noir|Drama", "Film Noir"], [["Film Noir", "Drama"], ["Film Noir"]]),
        (["Crime|Drama", "Film Noir"], [["Crime", "Drama"], ["Film Noir"]]),
        (["Paris, TX|Rome", "Paris, TX"], [["Paris, TX", "Rome"], ["Paris, TX"]]),
        (["[New York, Rome]", "[New York]"], [["New York", "Rome"], ["New York"]]),
        (["a b", "['a' 'b,c']"], [["a", "b"], ["a", "b,c"]]),
        (["(a)|(b)", "a||b"], [["(a)", "(b)"], ["a", None, "b"]]),
        (["['null', null]", "[NA]"], [["null", None], ["NA"]]),
    ],
)
def test_a_mark_within_an_item_parts_none(tmp_path, cells, items):
    assert named(rf.read_csv(saved(tmp_path, "csv", {"h": cells, "v": [1, 2]}), sequences="h")) == items


def test_a_mark_that_late_rows_show_to_lie_within_items_is_named(tmp_path):
    path = saved(tmp_path, "parquet", {"h": ["Film Noir"] * 400 + ["Film Noir|Drama"]})
    with pytest.warns(rf.DataWarning, match='" " lies within the item "Film Noir"'):
        assert named(rf.read(path, sequences="h"))[-2:] == [["Film Noir"], ["Film Noir", "Drama"]]


WORDS = st.text(st.sampled_from("ab'\"\\,|[]: \t\x07é\u200b😀\U000e0001"), max_size=4).map("k{}k".format)


@pytest.mark.long
@settings(max_examples=15)
@given(st.lists(st.lists(WORDS, max_size=4), min_size=8, max_size=20))
def test_any_words_survive_every_format(tmp_path_factory, lists):
    folder = tmp_path_factory.mktemp("words")
    columns = {"h": lists, "v": [0.5] * len(lists)}
    for form in FORMATS:
        data = rf.read(saved(folder, form, columns), sequences="h")
        assert named(data) == lists
        assert lists_in(data.schema.encode([{"h": row, "v": 0} for row in lists])) == lists_in(data[:])


@pytest.mark.parametrize(
    "kind",
    [
        *(
            pa.list_(item)
            for item in (pa.uint8(), pa.int32(), pa.uint64(), pa.float32(), pa.decimal128(20, 0))
        ),
        pa.large_list(pa.int64()),
        pa.list_(pa.int64(), 2),
        pa.list_(pa.string()),
        pa.large_list(pa.large_string()),
        pa.list_(pa.dictionary(pa.int8(), pa.string())),
    ],
    ids=str,
)
def test_kinds_of_stored_lists(tmp_path, kind):
    lists = [[7, 8], [9, None], None, [8, 8]] * 100
    texts = [row and [item and str(item) for item in row] for row in lists]
    column = pa.array(texts if "string" in str(kind) else lists, kind)
    table = pa.table({"user": pa.StructArray.from_arrays([column], ["h"])}).slice(1)
    choices = {"sequences": "user.h"} | ({"categorical": "user.h"} if "float" in str(kind) else {})
    frame = FrameTable(table, "frame", RequestedColumns.of(choices, None))
    feather.write_feather(table, tmp_path / "a.arrow", chunksize=7)
    datasets = [rf.Dataset(open_table(frame, choices, None, OnError(False, 0)))]
    datasets.append(rf.read(tmp_path / "a.arrow", **choices))
    if not pa.types.is_fixed_size_list(kind):  # Parquet's may not be null
        pq.write_table(table, tmp_path / "a.parquet")
        datasets.append(rf.read(tmp_path / "a.parquet", **choices))
    for data in datasets:
        assert named(data, "user.h") == [row or [] for row in texts[1:]]
        assert lists_in(data[[2, 0, 2, 398]], "user.h") == [[2, 2], [3, 0], [2, 2], [2, 2]]


@pytest.mark.long
def test_a_few_rows_of_a_wide_table(tmp_path):
    columns = {f"c{number}": [0.5, 1.5] * 100 for number in range(2100)}
    path = saved(tmp_path, "parquet", {"h": [["a"], ["b", "a"]] * 50 + [None] * 100, **columns})
    assert lists_in(rf.read(path, sequences="h")[[1, 96, 199]]) == [[2, 1], [1], []]


@pytest.mark.parametrize("form", FORMATS)
def test_a_huge_list_needs_max_length(tmp_path, form):
    path = saved(tmp_path, form, {"v": [1, 2], "h": [[1], [2] * 69_999 + [3]]})
    with pytest.raises(rf.DataError, match=r"(?s)has 70,000 items.*limit is 65,536.*max_length="):
        rf.read(path, sequences="h")
    assert named(rf.read(path, sequences="h", max_length=2)) == [["1"], ["2", "3"]]


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("[0.5, high]", 'expected a number, found "high"'),
        ("[0.5, 1e99]", "too large for float32"),
        ("[0.5, 1", "expected a list such as"),
        ("['0.5, 1]", "expected a list such as"),
        ("array([0.5, 1])", "expected a list such as"),
        ('{"a": 1}', "expected a list such as"),
        ("[[0.5], [1]]", "holds lists or objects"),
        ("[0.5 ... 1.5]", "in place of most of its items"),
    ],
)
def test_bad_lists_are_bad_rows(tmp_path, cell, problem):
    cells = ["[0.5, 1.5]"] * 700
    good = rf.read(saved(tmp_path, "csv", {"v": range(700), "h": cells}, "good"), sequences="h")
    cells[333] = cells[600] = cell
    path = saved(tmp_path, "csv", {"v": range(700), "h": cells})
    for options in ({"sequences": "h"}, {"like": good}):
        with pytest.raises(rf.DataError, match=f'line 335, column "h": .*{problem}'):
            rf.read(path, **options)
        with pytest.warns(rf.DataWarning, match="Skipped 2 bad rows"):
            assert lists_in(rf.read(path, **options, on_error="skip")[:]) == [[0.5, 1.5]] * 698
    with pytest.raises(rf.DataError, match=problem):
        list(rf.Loader(rf.read(path, like=good, streaming=True), 64))
    with pytest.raises(rf.DataError, match=problem):
        good.schema.encode([{"v": 1, "h": cell}])


@pytest.mark.parametrize("form", FORMATS[1:])
@pytest.mark.parametrize("row", [[[1], [2]], [{"id": 1}]])
def test_lists_of_lists_or_objects_are_refused(tmp_path, form, row):
    with pytest.raises(rf.DataError, match="holds lists or objects"):
        rf.read(saved(tmp_path, form, {"v": [1, 2], "h": [row, row]}), sequences="h")


def test_records_take_any_kind_of_list(tmp_path):
    schema = rf.read(saved(tmp_path, "parquet", {"h": [[3, 7], [9]]}), sequences="h").schema
    kinds = [[3, 7], (3, "7"), np.array([3, 7]), torch.tensor([3.0, 7.0]), "3 7", range(3, 8, 4)]
    others = [9, None, nan, [None, 5]]
    expected = [[1, 2]] * len(kinds) + [[3], [], [], [0, 0]]
    assert lists_in(schema.encode([{"h": value} for value in (*kinds, *others)])) == expected


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 10**8), min_size=1, max_size=600))
def test_stored_whole_numbers_are_the_ids_that_their_digits_spell(numbers):
    numbers = [*numbers, *(10**power + step for power in range(10) for step in (-1, 0))]
    frame = pa.table({"h": [numbers, numbers[::-1]]})
    for choices in ({"sequences": "h"}, {"sequences": "h", "max_categories": 7}):
        table = FrameTable(frame, "frame", RequestedColumns.of(choices, None))
        data = rf.Dataset(open_table(table, choices, None, OnError(False, 0)))
        assert lists_in(data[:1]) == lists_in(data.schema.encode([{"h": [*map(str, numbers)]}]))
        (ids,) = (sequence.ids for sequence in data.schema.sequences)
        assert ids.buckets or ids.values == tuple(sorted({*map(str, numbers)}))


def test_a_window_is_sized_by_decoded_items_though_parquet_packs_them_into_bits(tmp_path):
    pq.write_table(pa.table({"h": [[0, 1] * 500] * 300}), tmp_path / "a.parquet")
    (field,) = rf.read(tmp_path / "a.parquet", sequences="h").fields.values()
    assert field.shape[0] == pytest.approx(1000, abs=5)


@pytest.mark.parametrize("form", FORMATS[1:])
@pytest.mark.parametrize("lists", [[[1, None], None, [], [*range(600)]], [['a"\\\n\x1fé', None], None, []]])
def test_to_all_but_its_sequence_a_stored_list_is_its_json(tmp_path, form, lists):
    data = rf.read(saved(tmp_path, form, {"h": lists}), sequences="h")
    assert [json.loads(cell or "null") for cell in data.column("h")] == lists


def test_one_object_of_lists_is_a_row_if_they_are_sequences(write):
    assert named(rf.read_jsonl(write('{"h": [1, 2], "g": [3, 4]}\n'), sequences=["h", "g"])) == [["1", "2"]]


def test_cells_that_nothing_parts_are_doubted(write):
    with pytest.warns(rf.DataWarning, match='have one item each, such as "a>b"'):
        rf.read_csv(write("v,h\n" + "1,a>b\n2,b>c\n" * 5), sequences="h")


@pytest.mark.parametrize("form", FORMATS)
def test_lists_beside_derived_columns_and_from_them(tmp_path, form):
    path = saved(tmp_path, form, {"v": [1, 2, 3], "t": ["a", "b", "c"], "h": [[1], [2, 3], None]})
    options = {"derive": {"g": "t || '|z'"}, "where": "v > 1 and h is not null", "sequences": ["h", "g"]}
    data = rf.read(path, **options, features=[])
    assert (named(data), named(data, "g")) == ([["2", "3"]], [["b", "z"]])
