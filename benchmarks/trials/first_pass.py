"""rowfeed over a table that it has not met before, and over streams and mixes of it."""

import math

from benchmarks.harness.measuring import first_rate, rate
from rowfeed import Loader, mix, read_csv, read_jsonl, read_parquet

READERS = {"csv": read_csv, "jsonl": read_jsonl, "parquet": read_parquet}


def opened(path, **options):
    return READERS[str(path).removesuffix(".gz").rpartition(".")[2]](
        path, label="label", standardize=True, **options
    )


def training_part(path):
    return opened(path).split(0.9, 0.1)[0]


def _shuffled(data):
    return Loader(data, 1024, shuffle=True)


def first_epoch(path):
    return first_rate(lambda: _shuffled(training_part(path)))


def later_epoch(path):
    loader = _shuffled(training_part(path))
    return rate(lambda: loader, math.inf)


def streamed_epoch(path):
    return rate(lambda: _shuffled(opened(path, streaming=True)), math.inf)


def open_epoch(path, streaming=False, parts=1):
    """An epoch of all the rows, once they are open. With `parts`, of a mix of so many copies."""
    data = opened(path, streaming=streaming)
    loader = _shuffled(mix([data] * parts) if parts > 1 else data)
    return rate(lambda: loader, math.inf)
