"""The clocks and gauges that every trial shares. A trial returns a dict of figures."""

import math
import multiprocessing
import os
import resource
import sys
import threading
from contextlib import contextmanager
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil
import torch

SECONDS = 3.0


def rate(start, seconds=SECONDS):
    """The median of `epoch_rate`, over as many epochs as begin within a second and a half."""
    began, rates = perf_counter(), []
    while perf_counter() - began < 1.5:
        rates.append(epoch_rate(start, seconds))
    return {"rows/s": median(rates)}


def epoch_rate(start, seconds=math.inf):
    """Rows a second of the `(x, y)` batches that `start()` gives.

    A whole epoch is timed from the call, so opening and the first batch count. One that outlasts `seconds`
    is cut off and timed from its first batch, since its start-up would otherwise weigh too much.
    """
    began = perf_counter()
    batches = iter(start())
    first_rows, rows = len(next(batches)[1]), 0
    first = perf_counter()
    for _, y in batches:
        rows += y.shape[0]
        if (now := perf_counter()) - first > seconds:
            return rows / (now - first)
    return (first_rows + rows) / (perf_counter() - began)


def timed(function):
    """The seconds that a call takes, and its result."""
    began = perf_counter()
    result = function()
    return perf_counter() - began, result


def started(batches):
    """An iterator that has given its first batch. While it is kept, no clock sees it shut down."""
    iterator = iter(batches)
    next(iterator)
    return iterator


def resident_mb():
    return psutil.Process().memory_info().rss / 1e6


def peak_mb():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def anonymous_mb():
    """Resident memory less the pages of mapped files, where the platform counts those apart."""
    memory = psutil.Process().memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 1e6


@contextmanager
def anonymous_readings():
    """A list that gains an `anonymous_mb` every 10 ms, since the kernel keeps no peak of it."""
    readings, done = [anonymous_mb()], threading.Event()

    def read():
        while not done.wait(0.01):
            readings.append(anonymous_mb())

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield readings
    finally:
        done.set()
        reader.join()


def disk_mb(path):
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


@contextmanager
def empty_cache():
    """Makes rowfeed meet every file for the first time."""
    usual = os.environ["ROWFEED_CACHE"]
    with TemporaryDirectory(dir=os.path.dirname(usual)) as folder:
        os.environ["ROWFEED_CACHE"] = folder
        try:
            yield
        finally:
            os.environ["ROWFEED_CACHE"] = usual


def with_workers(dataset, batch_size, loader=torch.utils.data.DataLoader, **options):
    """A stock loader with two forked workers, the quickest kind to start."""
    context = multiprocessing.get_context("fork")
    return loader(dataset, batch_size=batch_size, num_workers=2, multiprocessing_context=context, **options)


def first_rate(make):
    """The rate of one whole epoch from an empty cache, with all that `make` does to open the data."""

    def batches():
        with empty_cache():
            yield from make()

    return rate(batches, math.inf)
