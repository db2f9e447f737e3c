"""Which files are known to be mixed already, and so keep whole row groups."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
COUNT = 40_000
ROWS = np.arange(COUNT)
SHUFFLED = np.random.default_rng(0).permutation(COUNT)

# Each is a function of the row's place in a sorted file.
COLUMNS = {
    "two classes": lambda rows: rows * 2 // COUNT,
    "names": lambda rows: np.array([*"abcdefghij"])[rows * 10 // COUNT],
    "a rare class at the end": lambda rows: rows > 0.98 * COUNT,
    "runs of a user": lambda rows: np.char.add("u", (rows // 2000 * 7 % 20).astype(str)),
    "time": lambda rows: (rows * 60 + 17 * 10**8).astype("datetime64[s]"),
    "a drift under noise": lambda rows: np.random.default_rng(1).normal(rows / COUNT),
    "gaps in a late part": lambda rows: pa.array(np.random.default_rng(1).random(COUNT), mask=rows > 30_000),
    "a place in a list": lambda rows: [[1.0, row] for row in rows.tolist()],
}


def is_mixed(folder, columns, groups, **options):
    noise = np.random.default_rng(2).lognormal(0, 2, COUNT)
    pq.write_table(
        pa.table({"noise": noise, "same": ROWS * 0.0 + 0.1, **columns}), folder / "a.parquet", groups
    )
    data = rf.read_parquet(folder / "a.parquet", **options)
    return (data.source._table if options.get("streaming") else data.source).layout.is_mixed


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("groups", [None, 3000])
@pytest.mark.parametrize("name", COLUMNS)
def test_any_column_in_use_shows_an_order(tmp_path, name, groups, streaming):
    assert not is_mixed(tmp_path, {"v": COLUMNS[name](ROWS)}, groups, streaming=streaming)
    assert is_mixed(tmp_path, {"v": COLUMNS[name](SHUFFLED)}, groups, streaming=streaming)


def test_a_label_that_alternates_is_mixed_and_a_dropped_column_does_not_count(tmp_path):
    assert is_mixed(tmp_path, {"y": ROWS % 2, "id": ROWS}, None, label="y", drop=["id"])
