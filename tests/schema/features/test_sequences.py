import pickle
from math import nan

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.schema.listed import FORMATS, all_lists, histories, lists_in, named, same, saved

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.mark.long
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


@pytest.mark.long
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
