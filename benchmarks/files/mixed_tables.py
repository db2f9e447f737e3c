"""Tables of numbers, categories and times, each written as CSV, JSON Lines and Parquet."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

PUBLIC_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
FORMATS = {"csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet"}
_REPEATED_BYTES = 100_000_000
_CATEGORY_SIZES = {"device": 5, "country": 40, "city": 900, "item": 20_000}
_ADULT = "age job weight school years marriage work family race sex gain loss hours country label"


class Columns(NamedTuple):
    """What a peer is told of a table. Every other column is a number, and one is named `label`."""

    categories: list[str]
    times: list[str]


COLUMNS = {
    "mixed": Columns([*_CATEGORY_SIZES], ["time"]),
    "adult": Columns(["job", "school", "marriage", "work", "family", "race", "sex", "country"], []),
    "criteo": Columns([f"C{column}" for column in range(1, 27)], []),
}


def _mixed(scale):
    import polars as pl

    random, count = np.random.default_rng(0), max(64, int(600_000 * scale))
    columns = {"label": random.integers(0, 2, count)}
    columns |= {f"x{column}": random.standard_normal(count) for column in range(8)}
    columns |= {f"n{column}": random.integers(0, 10 ** (column + 2), count) for column in range(4)}
    for name, size in _CATEGORY_SIZES.items():
        columns[name] = pl.Series([f"{name[0]}{n}" for n in range(size)]).gather(
            random.integers(0, size, count)
        )
    seconds = 1_700_000_000 + random.integers(0, 365 * 86_400, count)
    return pl.DataFrame(columns | {"time": (1000 * seconds).astype("datetime64[ms]")})


def _adult(scale):
    import polars as pl

    text = (PUBLIC_DATA / "adult" / "adult-train.csv").read_bytes().strip().replace(b", ", b",")
    frame = pl.read_csv(text, has_header=False, new_columns=_ADULT.split())
    return _repeated(frame.with_columns((pl.col("label") == ">50K").cast(pl.Int64)), scale)


def _criteo(scale):
    import polars as pl

    frame = pl.read_csv(PUBLIC_DATA / "criteo" / "train.tiny.csv", infer_schema_length=None)
    return _repeated(frame.drop("Id").rename({"Label": "label"}), scale)


def _repeated(frame, scale):
    import polars as pl

    return pl.concat([frame] * max(1, round(_REPEATED_BYTES * scale / len(frame.write_csv()))), rechunk=True)


def write_table(table, suffix, inputs, path):
    """Parquet is as pyarrow writes it by default."""
    import pyarrow.parquet as pq

    frame = {"mixed": _mixed, "adult": _adult, "criteo": _criteo}[table](inputs.scale)
    if suffix == "csv":
        frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    elif suffix == "jsonl":
        frame.write_ndjson(path)
    else:
        pq.write_table(frame.to_arrow(), path)
