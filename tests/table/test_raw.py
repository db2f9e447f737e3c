"""`raw=True`."""

import json
import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.table.events import columns

pytestmark = pytest.mark.filterwarnings("error::rowfeed.errors.DataWarning")
both_ways = pytest.mark.parametrize("streaming", [False, True])
ODD_ROWS = [
    {"id": 1, "tree": {"a": [1, {"b": None}]}, "mixed": 1, "flag": True, "digits": "12", "list": [1, 2]},
    {"id": 2, "tree": {"c": "\u0000"}, "mixed": "one", "flag": False, "digits": "13", "list": [3, 4]},
    {"id": 3, "tree": None, "mixed": [1.5], "flag": True, "digits": "14", "list": [5, 6]},
]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def by_column(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


@both_ways
def test_a_text_files_numbers_are_int64_or_float64(write, streaming):
    text = "i,gaps,f,t,code,day,flag\n9007199254740993,1,inf,a,007,2024-03-01,true\n"
    text += "2,NA,0.1,,010,2024-03-02,false\n"
    (batch,) = rf.Loader(rf.read_csv(write(text), raw=True, streaming=streaming))
    assert (batch["i"].dtype, batch["gaps"].dtype, batch["f"].dtype) == (torch.int64, *[torch.float64] * 2)
    assert batch["i"].tolist() == [9007199254740993, 2]
    assert batch["f"].tolist() == [math.inf, 0.1]
    assert batch["gaps"].isnan().tolist() == [False, True]
    texts = {
        "t": ["a", ""],
        "code": ["007", "010"],
        "day": ["2024-03-01", "2024-03-02"],
        "flag": ["true", "false"],
    }
    assert {name: batch[name] for name in texts} == texts


@both_ways
def test_json_comes_whole(write, streaming):
    data = rf.read(write(as_lines(ODD_ROWS), "a.jsonl"), raw=True, streaming=streaming)
    (batch,) = rf.Loader(data)
    assert batch.pop("id").tolist() == [1, 2, 3]
    assert batch == {name: values for name, values in by_column(ODD_ROWS).items() if name != "id"}
    (stock,) = DataLoader(data, batch_size=3)
    assert stock.pop("id").tolist() == [1, 2, 3]
    assert stock == batch


def test_keys_that_are_data_are_no_obstacle(write):
    rows = [{"n": row, "counts": {f"word{row}": 1}, "tags": {"x": {f"{row}": [row]}}} for row in range(6000)]
    assert columns(rf.read(write(as_lines(rows), "a.jsonl"), raw=True)) == by_column(rows)


def test_a_stream_keeps_what_its_sample_lacked(write):
    rows = [{"n": row, "note": "x" * 100} for row in range(40_000)] + [{"n": 0.5, "late": [1]}]
    *_, last = rf.Loader(rf.read(write(as_lines(rows), "a.jsonl"), raw=True, streaming=True), 1000)
    assert (last["n"].tolist(), last["late"], last["note"]) == ([0.5], [[1]], [None])


@pytest.mark.parametrize("way", ["indexed", "streamed", "cached", "frame"])
def test_parquet_keeps_its_types(tmp_path, way):
    objects = {
        "at": [datetime(2024, 3, 1, 1, 2, 3, 4, UTC), None],
        "day": [date(2024, 3, 1), date(1, 1, 1)],
        "span": [timedelta(1, 2, 3), None],
        "money": [Decimal("1.10"), Decimal("2.00")],
        "bytes": [b"\xff\x00", b""],
        "turns": [[{"role": "user", "text": " hi "}], []],
        "user": [{"age": 3, "scores": [0.5]}, None],
        "flag": [True, None],
        "ids": [2**60 + 1, None],
    }
    table = pa.table(
        {"half": pa.array([0.1, None], pa.float32()), "small": pa.array([1, 2], pa.int8()), **objects}
    )
    pq.write_table(table, path := tmp_path / "a.parquet")
    data = (
        rf.from_frame(table, raw=True)
        if way == "frame"
        else rf.read(path, raw=True, streaming=way == "streamed")
    )
    (batch,) = rf.Loader(data.cache() if way == "cached" else data)
    assert (batch.pop("half").dtype, batch.pop("small").dtype) == (torch.float32, torch.int8)
    assert batch == objects


@both_ways
def test_features_drop_and_expressions_reach_inside(write, streaming):
    rows = [{"y": row, "user": {"age": 10 * row, "name": "n"}, "w": "x"} for row in range(3)]
    path, options = write(as_lines(rows), "a.jsonl"), {"raw": True, "streaming": streaming}
    assert columns(rf.read(path, features=["user.age", "y"], **options)) == {
        "user.age": [0, 10, 20],
        "y": [0, 1, 2],
    }
    assert columns(rf.read(path, features="w", **options)) == {"w": ["x"] * 3}
    assert columns(rf.read(path, drop="w", where="user.age > 10", **options)) == {
        "y": [2],
        "user": [rows[2]["user"]],
    }


def test_a_sample_is_a_dict_and_map_makes_it_trainable(write):
    data = rf.read_csv(write("a,t\n" + "".join(f"{row},{'x' * row}\n" for row in range(40))), raw=True)
    assert data[3] == {"a": 3, "t": "xxx"}
    pairs = data.map(lambda batch: (torch.tensor([[len(t) / 40] for t in batch["t"]]), batch["a"] / 40))
    history = rf.fit(torch.nn.Linear(1, 1), pairs, loss=torch.nn.MSELoss(), epochs=3, verbose=False)
    assert len(history["loss"]) == 3


def test_like_and_a_saved_schema_stay_raw(write):
    data = rf.read_csv(path := write("a,t,u\n1,x,y\n"), raw=True, drop="u")
    assert columns(rf.read_csv(path, like=rf.Schema.from_json(data.schema.to_json()))) == {
        "a": [1],
        "t": ["x"],
    }


def test_like_keeps_the_types(write):
    train = rf.read_csv(write("a,t\n1.5,x\n"), raw=True)
    sample = rf.read_csv(write("a,t\n1,2\n", "val.csv"), like=train)[0]
    assert (sample["a"].dtype, sample["t"]) == (torch.float64, "2")


def test_lines_of_text(write):
    assert columns(rf.read_text(write("one\n22\n", "a.txt"), raw=True)) == {"text": ["one", "22"]}


def test_bad_rows_are_still_found(write):
    path = write("a,b\n" + "1,2\n" * 30 + "3\n")
    with pytest.raises(rf.DataError, match="line 32"):
        rf.read_csv(path, raw=True)
    with pytest.warns(rf.DataWarning, match="Skipped 1"):
        assert len(rf.read_csv(path, raw=True, on_error="skip")) == 30


@pytest.mark.parametrize(
    "option", [{"label": "a"}, {"label": 0}, {"standardize": True}, {"text": "a"}, {"pack": 4}]
)
def test_options_that_encode_are_refused(write, option):
    with pytest.raises(ValueError, match=f"{min(option)}= cannot go with raw=True"):
        rf.read_csv(write("a,b\n1,2\n"), raw=True, **option)
