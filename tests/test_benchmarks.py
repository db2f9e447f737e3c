import inspect
import math
import mmap
import sys
import time

import numpy as np
import pytest

pytest.importorskip("resource")

from benchmarks.harness import measuring, report
from benchmarks.workloads.every import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_trial_fits_its_function(name):
    for trial in WORKLOADS[name].trials.values():
        if not trial.is_peer:
            inspect.signature(trial.imported()).bind(*filter(None, [trial.file]), **trial.options)


def test_targets_are_judged_on_medians_against_the_fastest_peer():
    rates = {"rowfeed": [1, 30, 31], "polars": [10], "duckdb": [15], "pyarrow": [5]}
    runs = {name: [{"rows/s": rate} for rate in rounds] for name, rounds in rates.items()}
    verdicts = report.judged(WORKLOADS["criteo"], runs)
    assert [(verdict["value"], verdict["met"]) for verdict in verdicts] == [(3, True), (2, False)]
    del runs["duckdb"]
    assert report.judged(WORKLOADS["criteo"], runs)[1]["met"] is None


def test_a_whole_epoch_counts_its_start_and_one_that_is_cut_off_does_not(monkeypatch):
    def batches():
        return [(None, np.zeros(10))] * 3

    for seconds, expected in ((math.inf, 30 / 13), (1, 20 / 2)):
        monkeypatch.setattr(measuring, "perf_counter", iter([0, 10, 11, 12, 13]).__next__)
        assert measuring.epoch_rate(batches, seconds) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped files apart")
def test_anonymous_memory_counts_a_passing_allocation_and_no_mapped_file(tmp_path):
    size, path = 200_000_000, tmp_path / "mapped"
    with path.open("wb") as file:
        file.truncate(size)

    def growth(hold):
        with measuring.anonymous_readings() as readings, hold() as pages:
            pages.find(b"absent")
            seen = len(readings)
            while len(readings) < seen + 2:
                time.sleep(0.01)
        return max(readings) - readings[0]

    def allocated():
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        np.frombuffer(pages, np.uint8).fill(1)
        return pages

    with path.open("rb") as file:
        assert growth(lambda: mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)) < 50
    assert growth(allocated) > 150
