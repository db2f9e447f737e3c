import inspect
import math
from importlib import import_module

import numpy as np
import pytest

pytest.importorskip("resource")

from benchmarks import measuring, report
from benchmarks.workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_trial_fits_its_function(name):
    for trial in WORKLOADS[name].trials.values():
        module, function = trial.function.split(".")
        if not module.endswith("peers"):
            signature = inspect.signature(getattr(import_module(f"benchmarks.{module}"), function))
            signature.bind(*filter(None, [trial.file]), **trial.options)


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
