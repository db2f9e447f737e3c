"""Other ways to feed a table. Each is told the column types, and those that stream shuffle within a chunk."""

import os
from array import array

import numpy as np
import pandas as pd  # Arrow and DuckDB would otherwise import it on first use, while the clock runs.
import polars as pl
import pyarrow as pa
import torch

from benchmarks.files.inputs import CRITEO_CATEGORIES
from benchmarks.files.mixed_tables import COLUMNS
from benchmarks.harness.measuring import rate, with_workers
from benchmarks.trials.preparing import items_for

BUCKETS = 1 << 18
CHUNK_VALUES = 2_000_000


def column_types(path):
    """The separator, and the Arrow type that each column is quickest to parse as."""
    sep = "\t" if path.suffix == ".tsv" else ","
    with path.open() as file:
        names = file.readline().rstrip("\n").replace('"', "").split(sep)
    number = pa.int32() if sep == "\t" else pa.uint8() if path.name == "wide.csv" else pa.float32()
    return sep, pa.schema({name: pa.string() if name in CRITEO_CATEGORIES else number for name in names})


def tensors(batch):
    """An Arrow record batch of numbers as `[x, y]`, with the category codes between them if it has any."""
    codes = [name for name in batch.schema.names if name in CRITEO_CATEGORIES]
    groups = [batch.drop_columns(["label", *codes]), *([batch.select(codes)] if codes else [])]
    x, *categories = (torch.from_numpy(group.to_tensor(row_major=True).to_numpy()) for group in groups)
    return [x.float(), *categories, torch.from_numpy(batch["label"].to_numpy().astype(np.int64))]


def batches_of(chunks, batch_size, shuffle=True):
    for parts in chunks:
        if shuffle:
            order = torch.randperm(len(parts[0]))
            parts = [part.index_select(0, order) for part in parts]
        for *x, y in zip(*(part.split(batch_size) for part in parts), strict=True):
            yield x, y


def _polars_encoded(frame):
    hashed = (pl.col(CRITEO_CATEGORIES).hash() % BUCKETS).cast(pl.Int64)
    return frame.with_columns(pl.col(pl.Int32).fill_null(0).cast(pl.Float32), hashed)


def _polars_tensors(frame, categories=CRITEO_CATEGORIES):
    codes = [name for name in frame.columns if name in categories]
    groups = [frame.drop("label", *codes), *([frame.select(codes)] if codes else [])]
    x, *categories = (torch.from_numpy(group.to_numpy(order="c")) for group in groups)
    return [x.float(), *categories, torch.from_numpy(frame["label"].to_numpy().astype(np.int64))]


def polars(path, batch_size=1024):
    sep, types = column_types(path)

    def start():
        frame = pl.scan_csv(path, separator=sep, schema=pl.from_arrow(types.empty_table()).schema)
        frame = _polars_encoded(frame) if pa.string() in types.types else frame
        chunks = frame.collect_batches(chunk_size=CHUNK_VALUES // len(types), maintain_order=False)
        return batches_of(map(_polars_tensors, chunks), batch_size)

    return rate(start)


def polars_mixed(path, chunk_rows=120_000, prepared=False):
    """One of the mixed tables, in any format, with categories hashed and times as days.

    If `prepared`, it runs the query of `preparing.py`, with the joined table in memory already.
    """
    table, form, *_ = path.name.split(".")
    categories, times = COLUMNS[table]
    scan = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}[form]
    kinds = {"label": pl.Int64} | dict.fromkeys([*categories, *times], pl.String)
    types = {name: kinds.get(name, pl.Float32) for name in scan(path).collect_schema()}
    numbers = [name for name in types if name not in kinds]
    if prepared:
        items = pl.read_csv(items_for(path), schema_overrides={"price": pl.Float32, "rating": pl.Float32})
        numbers, categories = [*numbers, "price", "rating", "rate", "hour"], [*categories, "brand"]

    def start():
        frame = scan(path) if path.suffix == ".parquet" else scan(path, schema=types)
        frame = frame.filter(pl.col("x0") > 0) if prepared else frame
        if path.suffix != ".parquet":
            # Far quicker than a Datetime in the schema.
            frame = frame.with_columns(
                pl.col(times).str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="ms", cache=False)
            )
        if prepared:
            frame = frame.join(items.lazy(), on="item", how="left", maintain_order="none")
            frame = frame.with_columns(rate=pl.col("n0") / (pl.col("n1") + 1), hour=pl.col("time").dt.hour())
        frame = frame.select(
            pl.col(numbers).cast(pl.Float32).fill_null(0),
            (pl.col(times).to_physical() / 86_400_000).cast(pl.Float32),
            (pl.col(categories).hash() % BUCKETS).cast(pl.Int64),
            "label",
        )
        chunks = frame.collect_batches(chunk_size=chunk_rows, maintain_order=False)
        return batches_of((_polars_tensors(chunk, categories) for chunk in chunks), 1024)

    return rate(start)


def duckdb(path, batch_size=1024):
    import duckdb

    sep, types = column_types(path)
    spelling = {pa.float32(): "FLOAT", pa.uint8(): "UTINYINT", pa.int32(): "INTEGER", pa.string(): "VARCHAR"}
    encoded = {pa.int32(): "coalesce({0}, 0)::FLOAT", pa.string(): f"(hash({{0}}) % {BUCKETS})::BIGINT"}
    selected = ", ".join(
        f"{encoded.get(field.type, '{0}').format(field.name)} AS {field.name}" for field in types
    )
    columns = {field.name: spelling[field.type] for field in types}
    options = f"sep='{sep}', header=true, auto_detect=false, columns={columns}"
    query = f"SELECT {selected} FROM read_csv('{path}', {options})"

    def start():
        connection = duckdb.connect(config={"preserve_insertion_order": False})
        connection.execute("SET enable_progress_bar = false")
        rows = connection.sql(query)
        return batches_of(map(tensors, rows.to_arrow_reader(CHUNK_VALUES // len(types))), batch_size)

    return rate(start)


def pyarrow(path, batch_size=1024):
    from pyarrow import csv

    sep, types = column_types(path)
    options = (
        csv.ReadOptions(block_size=8 << 20),
        csv.ParseOptions(delimiter=sep),
        csv.ConvertOptions(column_types=types),
    )

    def hashed(batch):
        # Arrow has no kernel that hashes strings.
        return _polars_tensors(_polars_encoded(pl.from_arrow(batch)))

    encode = hashed if pa.string() in types.types else tensors
    return rate(lambda: batches_of(map(encode, csv.open_csv(path, *options)), batch_size))


def pandas(path):
    def chunks():
        for frame in pd.read_csv(path, dtype=np.float32, na_filter=False, chunksize=65536):
            y = frame.pop("label").to_numpy(np.int64)
            yield torch.from_numpy(np.ascontiguousarray(frame)), torch.from_numpy(y)

    return rate(lambda: batches_of(chunks(), 1024))


def pyarrow_parquet(path):
    import pyarrow.parquet as pq

    def start():
        file = pq.ParquetFile(path, pre_buffer=False, memory_map=True)  # far quicker than its defaults
        return batches_of(map(tensors, file.iter_batches(65536)), 1024, shuffle=False)

    return rate(start)


def in_memory(path):
    """The whole file as `[x, y]`."""
    return _polars_tensors(
        pl.read_csv(path, schema=pl.from_arrow(column_types(path)[1].empty_table()).schema)
    )


def index_select(path):
    x, y = in_memory(path)
    return rate(
        lambda: (
            (x.index_select(0, rows), y.index_select(0, rows)) for rows in torch.randperm(len(y)).split(1024)
        )
    )


class OffsetList(torch.utils.data.Dataset):
    def __init__(self, path):
        self.file, self.offsets = os.open(path, os.O_RDONLY), array("q")
        with path.open("rb") as lines:
            end = 0
            for line in lines:
                end += len(line)
                self.offsets.append(end)

    def __len__(self):
        return len(self.offsets) - 1

    def __getitem__(self, row):
        start = self.offsets[row]
        *x, y = os.pread(self.file, self.offsets[row + 1] - start, start).split(b",")
        return torch.tensor(list(map(float, x))), int(y)


def offset_list(path):
    data = OffsetList(path)
    return rate(lambda: with_workers(data, 1024, shuffle=True))
