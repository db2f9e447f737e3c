"""Tables of files as bytes, as each writer stores them."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import rowfeed as rf

FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def picture(seed, side=12):
    pixels = np.random.default_rng(seed).integers(0, 256, (side, side + seed % 5, 3), np.uint8)
    Image.fromarray(pixels).save(stored := io.BytesIO(), "PNG", compress_level=0)
    return stored.getvalue()


def as_files(contents):
    return pa.array([{"bytes": one, "path": f"{row}.png"} for row, one in enumerate(contents)], FILE)


def parquet(**options):
    def write(table, folder):
        pq.write_table(table, folder / "a.parquet", **{"row_group_size": 17, **options})
        return folder / "a.parquet"

    return write


def arrow(new, compression=None):
    def write(table, folder):
        with new(
            folder / "a.arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
        ) as out:
            out.write_table(table, 17)
        return folder / "a.arrow"

    return write


def by_polars(method, name):
    def write(table, folder):
        getattr(pytest.importorskip("polars").from_arrow(table), method)(folder / name)
        return folder / name

    return write


def by_duckdb(table, folder):
    pytest.importorskip("duckdb").from_arrow(table).write_parquet(str(folder / "a.parquet"))
    return folder / "a.parquet"


PAGES = {"use_dictionary": False, "data_page_size": 2000, "write_batch_size": 3}
WRITERS = {
    "pyarrow": parquet(),
    "one group": parquet(row_group_size=None, compression="none"),
    "plain pages": parquet(compression="none", write_page_index=True, **PAGES),
    "version 1": parquet(data_page_version="1.0", **PAGES),
    "version 2": parquet(data_page_version="2.0", write_page_checksum=True, **PAGES),
    "dictionary given up": parquet(dictionary_pagesize_limit=2000, write_batch_size=3),
    **{codec: parquet(compression=codec, **PAGES) for codec in ("zstd", "gzip", "lz4", "brotli")},
    "polars": by_polars("write_parquet", "a.parquet"),
    "duckdb": by_duckdb,
    "arrow file": arrow(pa.ipc.new_file),
    "arrow stream": arrow(pa.ipc.new_stream),
    "arrow lz4": arrow(pa.ipc.new_file, "lz4"),
    "arrow zstd stream": arrow(pa.ipc.new_stream, "zstd"),
    "arrow views": by_polars("write_ipc", "a.arrow"),
    "frame": lambda table, _: table,
}


def read(place, **options):
    if isinstance(place, pa.Table):
        return rf.from_frame(place, **options)
    return (rf.read_arrow if str(place).endswith(".arrow") else rf.read_parquet)(place, **options)
