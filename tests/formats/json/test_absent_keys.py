"""With `like=`, whether a row can be read does not depend on the other rows of its file."""

import json
from contextlib import nullcontext

import pytest
import torch

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")

OPTIONAL = ["referrer", "user", "scores", "history", "item", "views"]


def event(n):
    own = {"price": n / 4, "referrer": "ab"[n % 2], "user": {"age": n + 0.5}, "scores": [n, 2.5]}
    return own | {"history": ["a", "b"][: 1 + n % 2], "item": f"i{n % 2}", "views": n % 5 + 1, "y": n % 2}


@pytest.fixture
def read(write):
    def read_rows(rows, **options):
        return rf.read_jsonl(write("".join(json.dumps(row) + "\n" for row in rows), "a.jsonl"), **options)

    return read_rows


@pytest.fixture
def schema(read):
    join, derive = {"item": {"item": ["i0", "i1"], "cost": [1.5, 2.5]}}, {"rate": "price / views"}
    options = {"join": join, "derive": derive, "sequences": ["history"], "drop": ["item", "views"]}
    return read(map(event, range(40)), label="y", standardize=True, **options).schema


@pytest.mark.long
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("as_null", [False, True])
@pytest.mark.parametrize("key", OPTIONAL)
def test_a_key_that_no_row_has_is_a_gap(read, schema, key, as_null, streaming):
    lacking = [{name: value for name, value in event(n).items() if name != key} for n in range(3)]
    lacking = [row | {key: None} for row in lacking] if as_null else lacking
    expected = read([*lacking, event(3)], like=schema)[:3]
    with nullcontext() if as_null else pytest.warns(rf.DataWarning, match=f"no row was seen with .{key}"):
        (found,) = rf.Loader(read(lacking, like=schema, streaming=streaming), 3)
    torch.testing.assert_close(found, expected)


def test_a_renamed_key_and_a_foreign_file_are_refused(read, schema):
    renamed = {"referer" if name == "referrer" else name: value for name, value in event(1).items()}
    with pytest.raises(rf.DataError, match='Did you mean "referer"'):
        read([renamed], like=schema)
    with pytest.raises(rf.DataError, match="there is no column"):
        read([{"title": "x", "y": 1}], like=schema)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_column_of_the_folders_is_not_taken_for_absent(write, read, tmp_path, streaming):
    like = read([{"a": n + 0.5, "b": 1.5, "year": 2020.5 + n} for n in range(4)])
    write('{"a": 1.5}\n', "parts/year=2024/0.jsonl")
    with pytest.warns(rf.DataWarning, match='no row was seen with "b", which'):
        (x,) = rf.Loader(rf.read_jsonl(tmp_path / "parts", like=like, streaming=streaming))
    assert x.tolist() == [[1.5, 1.5, 2024]]
