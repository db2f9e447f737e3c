"""A small click log and its items, in every table format."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather

import rowfeed as rf

KINDS = ["csv", "csv.gz", "jsonl", "parquet", "arrow", "frame"]
KINDS += [f"{kind}, streamed" for kind in KINDS[:-1]]
every_kind = pytest.mark.parametrize("kind", KINDS)
QUIET = pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")


def events(count=600):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "row": np.arange(count) + 0.5,
            "clicks": random.integers(0, 9, count),
            "views": random.integers(0, 12, count),
            "item": random.integers(0, 24, count),
            "country": random.choice(["US", "DE", "Türkiye"], count),
            "at": pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(count) * 25, unit="min"),
            "y": random.integers(0, 2, count),
        }
    )


def items():
    """Four of the log's items are not here."""
    return pd.DataFrame({"item": np.arange(20), "price": np.arange(20) * 1.25, "brand": [*"abcd"] * 5})


def saved(frame, folder, kind, name="events"):
    """What `opened` takes."""
    suffix = kind.removesuffix(", streamed")
    path = folder / f"{name}.{suffix}"
    if suffix == "frame":
        return frame
    if suffix.startswith("csv"):
        frame.to_csv(path, index=False)
    elif suffix == "jsonl":
        frame.to_json(
            path, orient="records", lines=True, date_format="iso", date_unit="us", double_precision=15
        )
    elif suffix == "parquet":
        frame.to_parquet(path, row_group_size=50, index=False)
    else:
        feather.write_feather(pa.Table.from_pandas(frame, preserve_index=False), path, chunksize=50)
    return path


def opened(source, kind, **options):
    if kind == "frame":
        return rf.from_frame(source, **options)
    return rf.read(source, streaming=kind.endswith("streamed"), **options)


def columns(data, **options):
    """All of raw data as lists by column, with None for NaN."""
    found = {}
    for batch in rf.Loader(data, 97, **options):
        for name, values in batch.items():
            values = values if isinstance(values, list) else values.tolist()
            found.setdefault(name, []).extend(None if value != value else value for value in values)
    return found


def numbers(data, **options):
    """All of `x["numeric"]`."""
    batches = (batch[0] if isinstance(batch, tuple) else batch for batch in rf.Loader(data, 97, **options))
    return np.concatenate([x["numeric"] if isinstance(x, dict) else x for x in batches])
