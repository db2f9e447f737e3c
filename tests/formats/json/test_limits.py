"""Objects whose keys are data, and values that are very wide, deep or long."""

import json
import tracemalloc

import pytest
import torch

import rowfeed as rf
from rowfeed.compat import rules_of

ODD = {
    "a new key a row": (3300, lambda n: {f"k{n}": 1}, "under 0.2% of the rows"),
    "new inner keys": (3300, lambda n: {f"o{n % 4}": {f"k{n}": 1}}, "under 0.2% of the rows"),
    "one long list": (3300, lambda n: {} if n else {"e": [1] * 3300}, "under 0.2% of the rows"),
    "too many at the top": (30, lambda n: {f"k{n}_{i}": 1 for i in range(700)}, "20,000 different keys"),
    "too many in all": (60, lambda n: {f"o{n}": {f"k{i}": 1 for i in range(900)}}, "50,000 different keys"),
    "lines for python": (
        60,
        lambda n: {f"o{n}": {f"k{i}": 1e999 for i in range(900)}},
        "50,000 different keys",
    ),
    "too many places": (2, lambda n: {f"e{n}": [1] * 60_000}, "100,000 columns"),
}


pytestmark = pytest.mark.filterwarnings("ignore:2 classes have only one row")


def saved(write, count, odd):
    rows = ({**odd(n), "u": {"x": n + 0.5}, "y": n % 2} for n in range(count))
    return write("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")


def inputs(data):
    return torch.cat([x for x, _ in rf.Loader(data, 4096)]).flatten().tolist()


@pytest.mark.long
@pytest.mark.parametrize(("count", "odd", "limit"), ODD.values(), ids=ODD)
def test_past_a_limit_the_columns_must_be_named(write, count, odd, limit):
    path, expected = saved(write, count, odd), [n + 0.5 for n in range(count)]
    with pytest.raises(rf.DataError, match=f"(?s){limit}.*Pass features="):
        rf.read(path, label="y")
    train = rf.read(path, features="u.x", label="y")
    assert inputs(train) == inputs(rf.read(path, like=train)) == expected
    assert inputs(rf.read(path, features="u", label="y", streaming=True)) == expected


def test_a_late_key_can_be_named_past_the_limit(write):
    count, odd, _ = ODD["too many at the top"]
    data = rf.read(saved(write, count, odd), features="k29_699", label="y", missing="zero")
    assert inputs(data) == [0] * 29 + [1]


def test_naming_an_object_of_too_many_keys_does_not_help(write):
    path = saved(write, 60, lambda n: {"o": {f"o{n}": {f"k{i}": 1 for i in range(900)}}})
    with pytest.raises(rf.DataError, match="even under the keys that are named"):
        rf.read(path, features="o")


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
def test_rare_keys_may_be_dropped_or_read_by_the_old_rules(write):
    path = saved(write, 4100, lambda n: {} if n else {"e": [1] * 2500})
    assert len(inputs(rf.read(path, drop="e", label="y"))) == 4100
    with rules_of("0.1"):
        assert len(rf.read(path, label="y").schema.columns) == 2502


def test_a_long_text_in_place_of_a_long_list_is_not_copied_whole(write):
    path = saved(write, 30, lambda n: {"e": [n, 1] * 250 if n else "x" * 1_000_000})
    tracemalloc.start()
    try:
        with pytest.raises(rf.DataError, match=r"line 1, .*expected a number"):
            rf.read(path, label="y")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_huge_row_of_the_wrong_form_is_a_bad_row(write):
    path = saved(write, 30, lambda n: {"e": n + 0.5 if n else [0] * 1_100_000})
    with pytest.raises(rf.DataError, match=r"line 1: .*over 1,000,000 values"):
        rf.read(path, label="y")
    with pytest.warns(rf.DataWarning, match="Skipped 1 bad row"):
        assert inputs(rf.read(path, features="e", label="y", on_error="skip"))[:2] == [1.5, 2.5]
    assert len(rf.read(path, features="u", label="y").records([0])[0]["e"]) == 1_100_000
