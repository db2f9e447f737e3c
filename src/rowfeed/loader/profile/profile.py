"""`profile`: find out what makes a training loop slow."""

import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rowfeed.batch.seeding import random_state_kept
from rowfeed.checking import checked
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.loader.profile.copies import LoaderCopies, copies_of
from rowfeed.loader.profile.costs import KINDS, Costs, costs
from rowfeed.loader.profile.report import Profile, explained
from rowfeed.stages import Timing, recording, stage
from rowfeed.storage.atomic import replacing

_REAL_GAIN = 1.1  # less than this between two trials is noise
_MOST_WORKERS = 32

StepFunction = Callable[[Any], object]


class _Trial(NamedTuple):
    rows: int
    rows_per_second: float


@checked
def profile(
    loader: Any,
    step: StepFunction | None = None,
    *,
    seconds: float = 1.0,
    trace: str | os.PathLike[str] | None = None,
    verbose: bool = True,
) -> Profile:
    """Time each stage of loading, name the bottleneck, try worker counts, and print the setting to use.

    >>> rf.profile(loader, lambda batch: model(batch[0]).sum().backward())

    Args:
        loader: A `Loader` or a stock `DataLoader`. Copies of it are run, so its position does not move.
        step: Called with each batch. It really runs, so a step that trains does change the model.
        seconds: The length of each of about five runs, unless the epoch ends sooner.
        trace: A file for the stages' timeline, which Perfetto and chrome://tracing open.
        verbose: Whether to print the report.
    """
    if not seconds > 0:
        raise ValueError(f"seconds= must be above 0, not {seconds}.")
    subject = copies_of(loader)
    with random_state_kept():
        with recording() as timings:
            rows, rate = _run(subject.marked(), step, seconds)
        trials = _trials(subject, step, seconds) if subject.repeatable else {subject.count: rate}
    if trace is not None:
        _save_trace(Path(trace), timings)
    if len(steps := [timing for timing in timings if timing.stage == "step"]) > 1:
        timings.remove(steps[0])  # in which the model warms up
    spent = costs(timings, threading.current_thread().name, rows)
    found = _conclude(subject, spent, trials)
    if verbose:
        print(found)
    return found


def _run(loader: Iterable[Any], step: StepFunction | None, seconds: float, warm_up: int = 1) -> _Trial:
    """Go through an epoch, or for `seconds` after the first `warm_up` batches."""
    rows = warm_rows = 0
    begun = warm = time.perf_counter()
    for number, batch in enumerate(loader, 1):
        count = count_rows(batch)
        if step:
            with stage("step", count):
                _finish(step, batch)
        rows += count
        if number <= warm_up:
            warm, warm_rows = time.perf_counter(), rows
        elif (elapsed := time.perf_counter() - warm) > seconds:
            return _Trial(rows, (rows - warm_rows) / elapsed)
    if not rows:
        raise ValueError("the loader gave no batch, so there is nothing to profile.")
    # A short epoch may be read ahead almost whole, and it pays for its start every time.
    return _Trial(rows, rows / (time.perf_counter() - begun))


def _finish(step: StepFunction, batch: Any) -> None:
    step(batch)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()


def _trials(subject: LoaderCopies, step: StepFunction | None, seconds: float) -> dict[int, float]:
    """Rates by count: the present one, the least, and then doubling for as long as that gains."""
    rates: dict[int, float] = {}

    def rate(count: int) -> float:
        if count not in rates:
            warm_up = max(1, count) if subject.option == "num_workers" else 1
            rates[count] = _run(subject.with_count(count), step, seconds, warm_up).rows_per_second
        return rates[count]

    with warnings.catch_warnings(action="ignore"):
        rate(subject.count)
        count, best = 2, rate(0 if subject.option == "num_workers" else 1)
        while count <= _MOST_WORKERS and rate(count) > best * _REAL_GAIN:
            count, best = count * 2, rates[count]
    return dict(sorted(rates.items()))


def _conclude(subject: LoaderCopies, spent: Costs, trials: dict[int, float]) -> Profile:
    stages = {kind: spent.inline[kind] + spent.background[kind] for kind in KINDS}
    # The verdict is on the loader as it stands, whose workers share what was timed here on one thread.
    workers = max(1, subject.count) if subject.option == "num_workers" else 1
    loading = {k: spent.inline[k] / workers + spent.background[k] for k in KINDS if k != "step"}
    inline = (sum(spent.inline.values()) - stages["step"]) / workers
    keeps_up = stages["step"] > max(inline, sum(spent.background.values()))
    bottleneck = "step" if keeps_up else max(loading, key=lambda kind: loading[kind])
    work = loading | {"step": stages["step"]}
    verdict, advice = explained(
        bottleneck,
        work[bottleneck] / sum(work.values()),
        own_dataset=subject.own_dataset,
        tokenizes=subject.tokenizes,
    )
    near_best = [count for count, rate in trials.items() if rate * _REAL_GAIN >= max(trials.values())]
    # Where loading is next to nothing, differences between trials are the step's own noise.
    stays = subject.count in near_best or work["step"] * _REAL_GAIN > sum(work.values())
    setting = {subject.option: subject.count if stays else near_best[0]}
    measured = {kind: cost for kind, cost in stages.items() if cost}
    return Profile(bottleneck, verdict, advice, setting, trials[subject.count], measured, trials)


def _save_trace(path: Path, timings: Sequence[Timing]) -> None:
    origin = min(timing.start for timing in timings)
    threads = {name: number for number, name in enumerate(sorted({timing.thread for timing in timings}))}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "thread_name", "pid": 0, "tid": number, "args": {"name": name}}
        for name, number in threads.items()
    ]
    for name, thread, start, stop, *_ in timings:
        span = {"ts": (start - origin) * 1e6, "dur": (stop - start) * 1e6}
        events.append({"ph": "X", "name": f"rowfeed.{name}", "pid": 0, "tid": threads[thread], **span})
    with replacing(path) as temporary:
        temporary.write_text(json.dumps({"traceEvents": events}), encoding="utf-8")
