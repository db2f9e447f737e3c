import json
import pickle
import random
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.formats.arrow.frame import FrameTable
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening import open_table

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

FORMATS = ["csv", "jsonl", "parquet", "arrow"]


def saved(folder, form, columns, name="a"):
    """In a CSV file, lists are as Python prints them."""
    path, rows = folder / f"{name}.{form}", list(zip(*columns.values(), strict=True))
    if form == "csv":
        lines = [columns, *(["" if cell is None else str(cell) for cell in row] for row in rows)]
        quoted = (",".join('"' + cell.replace('"', '""') + '"' for cell in line) for line in lines)
        path.write_text("\n".join(quoted) + "\n", "utf-8")
    elif form == "jsonl":
        path.write_text("".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows))
    elif form == "parquet":
        pq.write_table(pa.table(columns), path, row_group_size=97)
    else:
        feather.write_feather(pa.table(columns), path, chunksize=97)
    return path


def lists_in(x, name="h"):
    """Each row's items, once the padding has been checked."""
    values, mask = x[name], x[f"{name}_mask"]
    assert mask.dtype == torch.bool and mask.shape == values.shape
    assert (mask == (torch.arange(mask.shape[1]) < mask.sum(1, keepdim=True))).all()
    assert not values[~mask].any()
    return [row[real].tolist() for row, real in zip(values, mask, strict=True)]


def all_lists(batches, name="h"):
    return [
        row for batch in batches for row in lists_in(batch[0] if type(batch) is not dict else batch, name)
    ]


def named(data, name="h"):
    """Each row's ids as the texts that they stand for, with None for code 0."""
    (sequence,) = (one for one in data.schema.sequences if one.name == name)
    values = [None, *sequence.ids.values]
    return [[values[code] for code in row] for row in all_lists(rf.Loader(data, 64), name)]


def histories(count, seed=0, ids=40, longest=30):
    draw = random.Random(seed)
    return [[draw.randrange(ids) * 1001 for _ in range(draw.randrange(longest))] for _ in range(count)]


def same(x):
    return x


@pytest.mark.parametrize("form", FORMATS)
def test_every_way_gives_the_same_batches(tmp_path, form):
    lists = histories(600)
    lists[5], items = None, [row % 50 * 1001 for row in range(600)]
    amounts = [[item / 4 for item in row or ()] for row in lists]
    columns = {"item": items, "h": lists, "r": amounts, "y": [row % 2 for row in range(600)]}
    path = saved(tmp_path, form, columns)
    options = {"label": "y", "sequences": {"h": "item", "r": None}, "max_length": {"h": 20}}
    data, stream = (rf.read(path, streaming=streaming, **options) for streaming in (False, True))
    stored = rf.Schema.from_json(data.schema.to_json())
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    ways = {
        "indexed": rf.Loader(data, 64),
        "streamed": rf.Loader(stream, 64),
        "cached": rf.Loader(data.cache(), 64),
        "pickled": rf.Loader(pickle.loads(pickle.dumps(data)), 64),
        "in a worker": rf.Loader(data.with_transform(same), 64, num_workers=1),
        "mixed": rf.Loader(rf.mix([stream]), 64),
        "stock": DataLoader(data, 64),
        "stock, row by row": DataLoader(data + data.subset([]), 64),
        "stock, streamed": DataLoader(stream, 64),
        "like": rf.Loader(rf.read(path, like=stored), 64),
        "like, streamed": rf.Loader(rf.read(path, like=stored, streaming=True), 64),
        "records": [stored.encode(records[start : start + 64]) for start in range(0, 600, 64)],
    }
    code = {int(text): place + 1 for place, text in enumerate(sorted({*map(str, items)}))}
    for way, batches in ways.items():
        xs = [batch if type(batch) is dict else batch[0] for batch in batches]
        assert all_lists(xs) == [[code[item] for item in (row or [])[-20:]] for row in lists], way
        assert all_lists(xs, "r") == amounts, way
        assert torch.cat([x["categorical"] for x in xs])[:, 0].tolist() == [code[item] for item in items], way
        assert (xs[0]["h"].dtype, xs[0]["r"].dtype) == (torch.int64, torch.float32)
    facts = [(one.name, one.cardinality, one.shares) for one in stored.sequences]
    assert facts == [("h", 51, "item"), ("r", 0, None)] and 'sequences=["h", "r"]' in repr(stored)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("streaming", [False, True])
def test_ranks_and_a_resume_give_each_row_its_own_list(tmp_path, form, streaming):
    lists = [[row + 0.5] * (row % 7) for row in range(500)]
    path = saved(tmp_path, form, {"h": lists, "y": list(range(500))})
    data = rf.read(path, label="y", task="regression", sequences="h", streaming=streaming)
    seen = []
    for rank, ranks in [(0, 1)] if streaming else [(0, 2), (1, 2)]:
        first, second = (rf.Loader(data, 25, shuffle=True, seed=1, rank=rank, world_size=ranks) for _ in "ab")
        batches = [batch for _, batch in zip(range(3), first, strict=False)]
        second.load_state_dict(first.state_dict())
        first.close()
        for x, y in [*batches, *second]:
            assert lists_in(x) == [lists[int(row)] for row in y]
            seen += y.tolist()
    assert sorted(seen) == list(range(500)) != seen


@pytest.mark.parametrize(
    "cells",
    [
        ["[1, 22, 3]", "[22]", "[]"],
        ["[1 22  3]", "[ 22]", ""],
        ["[1.0, 22.0, 3.]", "[22.0]", "nan"],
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
    choices = {"sequences": "user.h"}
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


def test_a_few_rows_of_a_wide_table(tmp_path):
    columns = {f"c{number}": [0.5, 1.5] * 100 for number in range(2100)}
    path = saved(tmp_path, "parquet", {"h": [["a"], ["b", "a"]] * 50 + [None] * 100, **columns})
    assert lists_in(rf.read(path, sequences="h")[[1, 96, 199]]) == [[2, 1], [1], []]


@pytest.mark.parametrize("form", FORMATS)
def test_numbers_are_filled_and_standardized_from_the_items_that_are_kept(tmp_path, form):
    path = saved(tmp_path, form, {"h": [[100, 1, 3], [None, 5], [7]]})
    options = {"sequences": "h", "numeric": "h", "max_length": 2}
    with pytest.warns(rf.DataWarning, match="filled 1 missing value"):
        assert lists_in(rf.read(path, **options)[:]) == [[1, 3], [4, 5], [7]]
    scaled = lists_in(rf.read(path, **options, standardize=True, missing="zero", na_values=[7])[:])
    expected = (np.array([1, 3, 0, 5, 0]) - 3) / np.std([1, 3, 5])
    assert [item for row in scaled for item in row] == pytest.approx(expected.tolist())
    assert lists_in(rf.read(path, **options, missing="nan")[:])[1] == pytest.approx([nan, 5], nan_ok=True)
    with pytest.raises(rf.DataError, match="the value is missing"):
        rf.read(path, **options, missing="error")


@pytest.mark.parametrize("form", FORMATS)
def test_all_rows_decide_between_ids_and_numbers(tmp_path, form):
    path = saved(tmp_path, form, {"h": [[1.0, 2.0]] * 999 + [[2.5]]})
    assert all_lists([rf.read(path, sequences="h")[998:]]) == [[1, 2], [2.5]]
    assert named(rf.read(path, sequences="h", categorical="h"))[-1] == ["2.5"]


@pytest.mark.parametrize("form", FORMATS)
def test_rare_ids_and_hashed_ones(tmp_path, form):
    path = saved(tmp_path, form, {"item": [1, 2, 3], "h": [[1, 4, 4], [2, 5], [3, 3]]})
    assert named(rf.read(path, sequences="h", min_count=2)) == [[None, "4", "4"], [None, None], ["3", "3"]]
    assert named(rf.read(path, sequences={"h": "item"}, min_count=2))[1] == ["2", None]
    for most in (2, 4):  # the column alone has too many, or only both together
        data = rf.read(path, sequences={"h": "item"}, max_categories=most, features=[])
        assert data.schema.cardinalities == [data.schema.sequences[0].cardinality] == [most + 1]
        assert data[:]["h"][:, 0].tolist() == data[:]["categorical"][:, 0].tolist()


def test_sequences_share_with_each_other(tmp_path):
    path = saved(tmp_path, "jsonl", {"h": [["b"], ["c"]], "bought": [["a", "c"], []]})
    x = rf.read(path, sequences={"h": None, "bought": "h"})[:]
    assert (lists_in(x), lists_in(x, "bought")) == ([[2], [3]], [[1, 3], []])


@pytest.mark.parametrize(("form", "count"), [*((form, 200) for form in FORMATS), ("csv", 60_000)])
def test_nothing_leaks_from_a_held_out_part(tmp_path, form, count):
    """A large split subtracts the held-out part's counts and moments."""
    lists = [[row % 5] * 20 + [count + row] * (row % (count // 200) == 0) for row in range(count)]
    amounts = [[row + 0.5] * (1 + row % 20) for row in range(count)]
    path = saved(tmp_path, form, {"item": [7] * count, "h": lists, "r": amounts, "y": list(range(count))})
    options = {"label": "y", "task": "regression", "standardize": True}
    train, val = rf.read(path, sequences={"h": "item", "r": None}, **options).split(0.9, 0.1)
    rows = train[:][1].long().tolist()
    ids, numbers = train.schema.sequences
    assert {*ids.ids.values} == {"7", *(str(item) for row in rows for item in lists[row])}
    assert ids.ids.values == train.schema.categories[0].values and val.schema == train.schema
    kept = np.concatenate([amounts[row] for row in rows])
    assert (numbers.number.mean, numbers.number.std) == pytest.approx((kept.mean(), kept.std()))
    assert {row[20] for row in lists_in(val[:][0]) if row[20:]} == {0}


def test_lengths(tmp_path):
    path = saved(tmp_path, "parquet", {"h": [[1, 2, 3], []], "g": [[1], []], "t": ["a b c", "a"]})
    options = {"sequences": ["h", "g"], "text": "t"}
    data = rf.read(path, **options, max_length=2, pad_to={"g": 4})
    assert named(data) == [["2", "3"], []] and data[:]["input_ids"].tolist() == [[2, 3], [2, 0]]
    assert data[:]["g"].shape == (2, 4) and data[1:]["h"].tolist() == [[0]]
    assert named(rf.read(path, **options, pad_to=1)) == [["3"], []]
    assert named(rf.read(path, like=data, max_length={"h": 3})) == [[None, "2", "3"], []]
    for more in (options, {"like": data}):
        with pytest.raises(ValueError, match='max_length= names "hh", which is no text or sequence'):
            rf.read(path, **more, max_length={"hh": 2})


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


def test_names_that_a_batch_uses_too(tmp_path):
    columns = {"y": [[0.5], [1.5, 2.5]], "w": [[3.5], []], "numeric": [[1], [2, 3]], "y_mask": [[1], []]}
    path = saved(tmp_path, "parquet", {**columns, "label": [5.5, 6.5], "weight": [1, 2]})
    options = {"sequences": ["y", "w"], "features": []}
    x, y, w = rf.read(path, **options, label="label", sample_weight="weight", task="regression")[:]
    assert (lists_in(x, "y"), lists_in(x, "w")) == (columns["y"], columns["w"])
    assert (y.tolist(), w.tolist()) == ([5.5, 6.5], [1, 2])
    assert lists_in(next(iter(rf.Loader(rf.read(path, **options), 2))), "y") == columns["y"]
    for names, key in ((["numeric"], "numeric"), (["y", "y_mask"], "y_mask")):
        with pytest.raises(ValueError, match=rf'would both be x\["{key}"\]'):
            rf.read(path, sequences=names)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"sequences": {"h": "item"}, "label": "item"}, '"item" cannot be in label='),
        ({"sequences": {"h": "item"}, "numeric": "h"}, '"h" cannot be in numeric='),
        ({"sequences": {"h": "h"}}, "has none of its own"),
        ({"sequences": "h", "text": "h"}, "in both text= and sequences="),
        ({"sequences": {"h": "iten"}}, 'Did you mean "item"'),
    ],
)
def test_options_that_cannot_hold(tmp_path, options, problem):
    with pytest.raises(ValueError, match=problem):
        rf.read(saved(tmp_path, "csv", {"item": [1, 2], "h": [[1], [2]]}), **options)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("item", [int, "w{}".format])
def test_lists_that_are_left_out_name_the_option(tmp_path, form, item):
    lists = [[item(row)] * (1 + row % 3) for row in range(200)]
    with pytest.warns(rf.DataWarning, match=r'left out "h".*Pass sequences=\["h"\]'):
        rf.read(saved(tmp_path, form, {"v": [0.5, 1.5] * 100, "h": lists}))


def test_a_mix_needs_one_vocabulary(tmp_path):
    first = rf.read(saved(tmp_path, "parquet", {"h": [["a"], ["a", "b"]]}), sequences="h")
    other = saved(tmp_path, "jsonl", {"h": ["b|b|b", "c"]})
    with pytest.raises(rf.DataError, match='the categories of "h"'):
        rf.mix([first, rf.read(other, sequences="h")])
    for second in (rf.read(other, like=first), rf.read(other, like=first, transform=same)):
        assert sorted(all_lists(rf.Loader(rf.mix([first, second]), 4))) == [[0], [1], [1, 2], [2, 2, 2]]


def test_buckets_go_by_all_lengths_together(tmp_path):
    path = saved(tmp_path, "parquet", {"t": ["a"] * 4000, "h": histories(4000, longest=60)})
    batches = list(rf.Loader(rf.read(path, text="t", sequences="h"), 32, shuffle=True, bucket=True))
    assert sum(x["h_mask"].sum() for x in batches) > 0.9 * sum(x["h_mask"].numel() for x in batches)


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
