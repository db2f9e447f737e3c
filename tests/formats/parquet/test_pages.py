"""Rows from the middle of a row group, against a plain read by pyarrow."""

import itertools
import pickle
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rowfeed as rf
from rowfeed.formats.arrow import row_groups
from rowfeed.formats.arrow.columns import array_at
from rowfeed.formats.arrow.schemas import leaf_fields
from rowfeed.formats.parquet import excerpts
from rowfeed.formats.parquet.format import ParquetFormat
from rowfeed.storage.files import local_file
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
COUNT = 1200
# `TABLE` as Spark 4.3 wrote it, with `parquet.page.row.count.limit` 90 and each `parquet.writer.version`.
SPARK_FILES = sorted(Path(__file__).parent.glob("spark-v*.parquet"))


def sorted_table():
    random = np.random.default_rng(0)

    def with_gaps(value_of, kind=None):
        gaps = (random.random(COUNT) < 0.1) | (np.arange(COUNT) // 200 == 3)
        return pa.array([None if gap else value_of(row) for row, gap in enumerate(gaps)], kind)

    return pa.table(
        {
            "row": np.arange(COUNT),
            "real": with_gaps(lambda row: row / 7, pa.float32()),
            "small": with_gaps(lambda row: row % 11 - 5, pa.int16()),
            "flag": with_gaps(lambda row: row % 3 == 0),
            "kind": with_gaps(lambda row: f"k{row // 100}"),
            "coded": with_gaps(lambda row: "ab"[row % 2]).dictionary_encode(),
            "name": with_gaps(lambda row: f"名{row * 7919 % 1000}"),
            "time": with_gaps(lambda row: row * 10**9, pa.timestamp("us", "UTC")),
            "price": with_gaps(lambda row: Decimal(row) / 4, pa.decimal128(20, 2)),
            "pair": with_gaps(lambda row: [row, None if row % 5 else 0.5] if row % 9 else []),
            "grid": with_gaps(lambda row: [[row, 1, 2], [3, 4, -row]]),
            "tags": with_gaps(lambda row: ["t"] * (row % 40)),
            "user": with_gaps(lambda row: {"age": row % 90 or None, "at": {"x": row, "v": [row, 2]}}),
        }
    )


TABLE = sorted_table()
ENCODINGS = [
    {},
    {"dictionary_pagesize_limit": 300},
    {"use_dictionary": False},
    {"use_dictionary": False, "use_byte_stream_split": ["real"], "use_deprecated_int96_timestamps": True},
    {
        "use_dictionary": False,
        "column_encoding": {
            "row": "DELTA_BINARY_PACKED",
            "name": "DELTA_BYTE_ARRAY",
            "kind": "DELTA_LENGTH_BYTE_ARRAY",
        },
    },
]


def by_pyarrow(path, draw):
    pq.write_table(
        TABLE,
        path,
        row_group_size=draw(st.sampled_from([700, COUNT])),
        compression=draw(st.sampled_from(["none", "snappy", "gzip", "brotli", "zstd", "lz4"])),
        data_page_size=draw(st.sampled_from([1, 300, 1 << 20])),
        write_batch_size=draw(st.sampled_from([7, 100])),
        data_page_version=draw(st.sampled_from(["1.0", "2.0"])),
        write_page_index=draw(st.booleans()),
        write_page_checksum=draw(st.booleans()),
        store_schema=draw(st.booleans()),
        **draw(st.sampled_from(ENCODINGS)),
    )


def by_polars(path, draw):
    pl.from_arrow(TABLE).write_parquet(
        path,
        compression=draw(st.sampled_from(["uncompressed", "snappy", "gzip", "brotli", "zstd", "lz4"])),
        data_page_size=draw(st.sampled_from([None, 300])),
    )


def by_duckdb(path, draw):
    codec = draw(st.sampled_from(["uncompressed", "snappy", "gzip", "brotli", "zstd", "lz4_raw"]))
    options = f"compression {codec}, parquet_version {draw(st.sampled_from(['v1', 'v2']))}"
    with duckdb.connect() as database:
        database.register("given", TABLE)
        database.execute(f"copy given to '{path}' (format parquet, {options})")


def by_spark(path, draw):
    path.write_bytes(draw(st.sampled_from(SPARK_FILES)).read_bytes())


writers = st.sampled_from([by_pyarrow, by_pyarrow, by_pyarrow, by_polars, by_duckdb, by_spark])


@pytest.fixture(scope="module", autouse=True)
def small_slabs():
    """So that these groups are long ones, and an excerpt has only some of the columns."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_groups, "MOST_SLAB_ROWS", 50)
        patch.setattr(excerpts, "_EXCERPT_BYTES", 2000)
        patch.setattr(excerpts, "_BYTES_A_COLUMN", 1)
        yield


def assert_entered(path, edges, coded=False, chosen=lambda leaves: leaves):
    """`edges` of runs of rows are given as shares of the last group."""
    form, file, plain = (
        ParquetFormat(),
        local_file(path),
        pq.ParquetFile(path, coerce_int96_timestamp_unit="us"),
    )
    group = plain.num_row_groups - 1
    leaves = chosen([keys for keys, _ in leaf_fields(plain.schema_arrow)])
    (whole,) = plain.read_row_group(group).combine_chunks().to_batches()
    rows = sorted({int(edge * len(whole)) for edge in edges})
    runs = list(itertools.pairwise(rows))[::2]
    pages = form.pages(file, form.footer(file), group, tuple(map(".".join, leaves)), caches=False)
    for (start, stop), batch in zip(runs, pages.read(runs, coded), strict=True):
        for keys in leaves:
            ours, theirs = array_at(batch, keys), array_at(whole, keys)[start:stop]
            assert repr(ours.to_pylist()) == repr(theirs.to_pylist()), keys  # NaN differs from itself
    return pages


@pytest.mark.long
@given(writers, st.sets(st.integers(0, 300), min_size=2, max_size=12), st.booleans(), st.data())
def test_any_runs_of_any_columns(tmp_path_factory, writer, edges, coded, data):
    def some(leaves):
        return data.draw(st.just(leaves) | st.lists(st.sampled_from(leaves), min_size=1, unique=True))

    writer(path := tmp_path_factory.mktemp("pages") / "a.parquet", data.draw)
    assert_entered(path, [edge / 300 for edge in edges], coded, some)


@pytest.mark.long
@settings(max_examples=10)
@given(writers, st.lists(st.integers(0, COUNT - 1), min_size=1, max_size=20), st.data())
def test_rows_at_random_and_a_shuffled_epoch_decode_as_a_plain_read_does(
    tmp_path_factory, writer, rows, data
):
    folder = tmp_path_factory.mktemp("pages")
    writer(folder / "a.parquet", data.draw)
    table = pq.read_table(folder / "a.parquet", coerce_int96_timestamp_unit="us")
    pq.write_table(table, folder / "plain.parquet", row_group_size=200)
    paged = rf.read_parquet(folder / "a.parquet", label="row", task="regression", drop=["tags"])
    x, y = next(iter(rf.Loader(rf.read_parquet(folder / "plain.parquet", like=paged), COUNT)))
    for own_x, own_y in [paged[rows], *rf.Loader(paged, 400, shuffle=True, window=100_000)]:
        torch.testing.assert_close(
            own_x, {key: part[own_y.long()] for key, part in x.items()}, rtol=0, atol=0
        )
    assert paged[rows][1].tolist() == y[rows].tolist() == rows


def test_real_files_of_other_writers(real_data):
    paths = sorted((real_data / "parquet").glob("*.parquet"))
    entered = {path.stem: assert_entered(path, [0, 0.1, 0.5, 0.51, 0.7, 1]) for path in paths}
    assert entered["alltypes_tiny_pages"].entry_rows < 100


def test_spark_files_are_entered_by_the_page():
    assert [assert_entered(path, [0.4, 0.5]).entry_rows <= 100 for path in SPARK_FILES] == [True, True]


def test_a_remote_group_is_entered_by_range(tmp_path):

    pq.write_table(TABLE, tmp_path / "a.parquet", data_page_size=1, write_batch_size=100)
    with FaultyServer(tmp_path) as server:
        near, far = (
            rf.read_parquet(at, features=["row", "kind", "grid"])
            for at in (tmp_path / "a.parquet", server.url("a.parquet"))
        )
        loaders = [
            rf.Loader(data, 400, shuffle=True, window=20_000)
            for data in (near, pickle.loads(pickle.dumps(far)))
        ]
        torch.testing.assert_close(*map(list, loaders))
    assert far.plan(shuffle=True, window=20_000).divides_blocks


def test_a_damaged_page_is_an_error_and_not_a_wrong_row(tmp_path):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(TABLE.select(["row"]), path, write_page_checksum=True, data_page_size=1, **options)
    path.write_bytes(path.read_bytes().replace((1100).to_bytes(8, "little"), bytes(8)))
    with pytest.raises(rf.DataError, match="row group 0 is damaged"):
        pages = ParquetFormat().pages(local_file(path), pq.read_metadata(path), 0, ("row",), caches=False)
        pages.read([(1090, 1110)], coded=False)
