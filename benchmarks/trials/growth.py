"""Memory, and how costs grow. Each trial has a new interpreter, and counts memory from `import torch`."""

import os
from importlib import import_module
from pathlib import Path
from time import perf_counter

from benchmarks.harness.measuring import (
    anonymous_mb,
    anonymous_readings,
    disk_mb,
    empty_cache,
    epoch_rate,
    peak_mb,
    resident_mb,
    timed,
)

BASELINE_MB, ANONYMOUS_BASELINE_MB = resident_mb(), anonymous_mb()
tables = import_module("benchmarks.trials.tables")  # after the baseline, so that importing rowfeed counts
first_pass = import_module("benchmarks.trials.first_pass")
windows = import_module("benchmarks.trials.windows")


def _evict(path):
    """Drop the file from the page cache, where the platform can."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def scan_and_epoch(path, cold=False):
    """The first open, the second, and one shuffled epoch."""
    with empty_cache():
        scan, rows = timed(lambda: len(tables.opened(path)))
        index = disk_mb(Path(os.environ["ROWFEED_CACHE"]))
        again, data = timed(lambda: tables.opened(path))
        opening = peak_mb() - BASELINE_MB
        if cold:
            _evict(path)
        speed = epoch_rate(lambda: tables.Loader(data, 1024, shuffle=True))
    figures = {
        "data MB": disk_mb(path),
        "scan s": scan,
        "index MB": index,
        "index bytes/row": 1e6 * index / rows,
    }
    figures |= {"open again s": again, "opening peak MB": opening, "peak MB": peak_mb() - BASELINE_MB}
    if path.is_dir():
        return {"files": len(list(path.iterdir())), **figures}
    return {"rows/s": speed, "MB/s": speed * figures["data MB"] / rows, **figures}


def under_pressure(path, cold=False):
    """`scan_and_epoch`, with a measure of memory that holds when the page cache is full.

    To cache a huge file the kernel evicts the libraries' pages, so the resident size would hide growth.
    """
    with anonymous_readings() as readings:
        figures = scan_and_epoch(path, cold)
    del figures["opening peak MB"], figures["peak MB"]
    return {**figures, "anonymous MB": max(readings) - ANONYMOUS_BASELINE_MB}


def disk(path, cold=True):
    """Sequential reads of 1 MiB, for ten seconds at most, from outside the page cache."""
    if cold:
        _evict(path)
    buffer, began = bytearray(1 << 20), perf_counter()
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer) and perf_counter() - began < 10:
            pass
        return {"MB/s": file.tell() / 1e6 / (perf_counter() - began)}


def first_pass_memory(path, streaming=False):
    with empty_cache():
        data = first_pass.opened(path, streaming=True) if streaming else first_pass.training_part(path)
        for _ in range(2):
            epoch_rate(lambda: tables.Loader(data, 1024, shuffle=True))
    return {"peak MB": peak_mb() - BASELINE_MB}


def windows_memory(path):
    with empty_cache():
        epoch_rate(lambda: tables.Loader(windows.opened(path), 1024, shuffle=True))
    return {"peak MB": peak_mb() - BASELINE_MB}


def in_place(path):
    """Opening a new file and one shuffled epoch. The row index of a text file takes three bytes a row."""
    with empty_cache():
        data = tables.opened(path)
        epoch_rate(lambda: tables.Loader(data, 1024, shuffle=True))
        written = disk_mb(Path(os.environ["ROWFEED_CACHE"])) - (path.suffix == ".gz") * 3 * len(data) / 1e6
    return {"peak MB": peak_mb() - BASELINE_MB, "cache / file": written / disk_mb(path)}
