"""`where=` leaves the files and row groups that cannot match unread."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from tests.table.events import QUIET, events, numbers, saved

pytestmark = QUIET
both_ways = pytest.mark.parametrize("streaming", [False, True])


def with_damaged_groups(path, kept):
    content, footer = bytearray(path.read_bytes()), pq.read_metadata(path)
    for group in {*range(footer.num_row_groups)} - {*kept}:
        for chunk in map(footer.row_group(group).column, range(footer.num_columns)):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            content[start : start + chunk.total_compressed_size] = b"\xff" * chunk.total_compressed_size
    path.write_bytes(content)
    return path


@both_ways
@pytest.mark.parametrize(
    "where",
    [
        "row between 120 and 170 and country <> 'x'",
        "at >= '2024-03-03 02:00' and not at > '2024-03-03 22:30'",
    ],
)
def test_row_groups(tmp_path, where, streaming):
    path = with_damaged_groups(saved(events(), tmp_path, "parquet"), [2, 3])
    data = rf.read_parquet(path, label="y", where=where, streaming=streaming)
    assert sorted(numbers(data, shuffle=True)[:, 0]) == [row + 0.5 for row in range(120, 170)]


@both_ways
@pytest.mark.parametrize(
    "where",
    [
        "day >= '2024-03-02' and a > 0",
        "month(day) = 3 and k in (2, 3)",
        "k > 1",
        "k in ('2', '3') and day is not null",
    ],
)
def test_partitions(tmp_path, write, where, streaming):
    write(b"not Parquet", "day=2024-03-01/k=1/a.parquet")
    for k in (2, 3):
        pq.write_table(pa.table({"a": [k + 0.5]}), write(b"", f"day=2024-03-0{k}/k={k}/a.parquet"))
    data = rf.read_parquet(tmp_path, where=where, features=["a", "k"], streaming=streaming)
    assert numbers(data).tolist() == [[2.5, 2], [3.5, 3]]


def test_a_column_that_the_files_hold_is_not_judged_by_their_folders(tmp_path, write):
    for day in (1, 2):
        table = pa.table({"a": [day + 0.5], "day": [date(2024, 3, day + 1)]})
        pq.write_table(table, write(b"", f"day=2024-03-0{day}/a.parquet"))
    assert numbers(rf.read_parquet(tmp_path, where="day = '2024-03-02'", features="a")).tolist() == [[1.5]]


def test_a_column_that_is_derived_anew_is_not_judged_by_its_statistics(tmp_path):
    data = rf.read_parquet(saved(events(), tmp_path, "parquet"), derive={"row": "-row"}, where="row < -598")
    assert len(data) == 2


def test_a_bad_row_keeps_its_number(tmp_path):
    frame = events().assign(y=lambda frame: frame.y.where(frame.index != 333))
    with pytest.raises(rf.DataError, match="row 333"):
        rf.read_parquet(saved(frame, tmp_path, "parquet"), label="y", where="row > 300")


def test_a_key_that_is_derived_anew_is_not_judged_by_its_folders(tmp_path, write):
    for key in ("US", "DE"):
        pq.write_table(pa.table({"a": [0.5]}), write(b"", f"c={key}/a.parquet"))
    assert len(rf.read_parquet(tmp_path, derive={"c": "lower(c)"}, where="C = 'us'")) == 1
