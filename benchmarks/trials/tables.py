"""rowfeed over tables."""

import math

from benchmarks.files.inputs import CRITEO_CATEGORIES
from benchmarks.harness.measuring import empty_cache, first_rate, rate, started, timed, with_workers
from rowfeed import Loader, read_csv, read_parquet


def opened(path):
    if path.suffix == ".parquet":
        return read_parquet(path, label="label")
    if path.suffix == ".tsv":
        return read_csv(path, label="label", categorical=CRITEO_CATEGORIES)
    return read_csv(path, label="label")


def epoch(path, batch_size=1024, shuffle=True):
    """Opening a file that has been scanned before, and one whole epoch."""
    opened(path)
    return rate(lambda: Loader(opened(path), batch_size, shuffle=shuffle), math.inf)


def first_epoch(path):
    return first_rate(lambda: Loader(opened(path), 1024, shuffle=True))


def cached_epoch(path):
    with empty_cache():
        data = opened(path)
        seconds, _ = timed(data.cache)
        return {**rate(lambda: Loader(opened(path).cache(), 1024, shuffle=True)), "conversion s": seconds}


def stock_loader(path):
    data = opened(path)
    return rate(lambda: with_workers(data, 1024, shuffle=True))


def opening(path):
    opened(path)
    seconds, data = timed(lambda: opened(path))
    first, _ = timed(lambda: started(Loader(data, 1024, shuffle=True)))
    return {"open ms": 1e3 * seconds, "first batch ms": 1e3 * first}


def resuming(path):
    loader = Loader(opened(path), 1024, shuffle=True)
    for _ in zip(range(int(0.9 * len(loader))), loader, strict=False):
        pass
    state = loader.state_dict()
    loader.close()

    def first_batch():
        resumed = Loader(opened(path), 1024, shuffle=True)
        resumed.load_state_dict(state)
        return started(resumed)

    return {"first batch ms": 1e3 * timed(first_batch)[0]}
