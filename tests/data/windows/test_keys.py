"""A series is told by its cell as the file has it, and forecasts name it so."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet

import rowfeed as rf
from tests.data.windows.sales import opened, sales
from tests.training import read_rows

OPTIONS = {"past": 5, "future": 1, "series": "store", "time": "day"}


@pytest.mark.parametrize("ids", [["01", "1", "001"], ["1.1", "1.10", "-2"], ["007", "8", str(2**63 + 1)]])
@pytest.mark.parametrize("name", ["sales.csv", "sales.jsonl", "sales.parquet"])
def test_ids_that_spell_numbers_stay_as_they_are_written(tmp_path, ids, name):
    frame = sales(3, 10)
    frame["store"] = [ids[int(store[1])] for store in frame.store]
    windows = opened(frame, tmp_path / name, features="price").windows(**OPTIONS)
    assert windows.column("store").tolist() == [one for one in ids for _ in range(5)]
    model, new = rf.models.default(windows), opened(frame[:10], tmp_path / f"new-{name}", like=windows)
    for data, wanted in ((windows, ids), (new, ids[:1])):
        rows = read_rows(rf.predict(model, data.forecast(), out=tmp_path / "p.csv"))
        assert [row["store"] for row in rows] == wanted


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2**63 + 1, 2**63 + 2, 3], pa.uint64()),
        pa.array([7, -8, 9], pa.int16()),
        pa.array([0.1, 0.7, 2], pa.float32()),
        pa.array([date(2020, 1, day) for day in (1, 2, 3)]),
        pa.array([datetime(2020, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 3)]),
        pa.array([Decimal("1.10"), Decimal("2.25"), Decimal("3.00")]),
        pa.array([True, False]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_stored_ids_keep_their_type(tmp_path, ids):
    frame = sales(len(ids), 10)
    table = pa.table(frame.drop(columns="store")).append_column(
        "store", ids.take(frame.index.to_numpy() // 10)
    )
    parquet.write_table(table, tmp_path / "sales.parquet")
    windows = rf.read(tmp_path / "sales.parquet", label="sales", features="price").windows(**OPTIONS)
    out = rf.predict(rf.models.default(windows), windows.forecast(), out=tmp_path / "p.parquet")
    assert parquet.read_table(out)["store"].combine_chunks() == ids
