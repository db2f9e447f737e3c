"""Names for the stages of loading, which `rowfeed.profile` times and `torch.profiler` shows."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple


class Timing(NamedTuple):
    """One run of a stage, in seconds of `time.perf_counter`. `rows` is 0 where they were not counted."""

    stage: str
    thread: str
    start: float
    stop: float
    cpu_seconds: float
    rows: int


_recordings: dict[int, list[Timing]] = {}


@contextmanager
def stage(name: str, rows: int = 0) -> Iterator[None]:
    """Mark the enclosed work as one run of a stage. It costs microseconds, so mark runs of rows, not rows."""
    # Storage must not import torch, and no profiler can be running unless something else has.
    profiler = sys.modules.get("torch.autograd.profiler")
    # Even unheard, a mark hands the GIL over twice, and a training loop on another thread pays for that.
    is_heard = getattr(profiler, "_is_profiler_enabled", True)
    mark = getattr(profiler, "record_function", nullcontext) if is_heard else nullcontext
    start, cpu_start = time.perf_counter(), time.thread_time()
    try:
        with mark(f"rowfeed.{name}"):
            yield
    finally:
        for timings in list(_recordings.values()):
            thread, cpu_seconds = threading.current_thread().name, time.thread_time() - cpu_start
            timings.append(Timing(name, thread, start, time.perf_counter(), cpu_seconds, rows))


@contextmanager
def recording() -> Iterator[list[Timing]]:
    """A list that gains every stage that ends meanwhile, on any thread of this process."""
    timings: list[Timing] = []
    _recordings[id(timings)] = timings
    try:
        yield timings
    finally:
        del _recordings[id(timings)]
