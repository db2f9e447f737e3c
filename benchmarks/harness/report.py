"""Medians and targets, on the terminal and as JSON."""

import json
import platform
from importlib.metadata import distributions
from statistics import median

import psutil

from benchmarks.workloads.every import WORKLOADS
from rowfeed.threads import usable_cores

PACKAGES = {
    "rowfeed",
    "torch",
    "polars",
    "duckdb",
    "pyarrow",
    "pandas",
    "datasets",
    "litdata",
    "mosaicml-streaming",
    "ray",
    "webdataset",
    "tokenizers",
    "trl",
}


def machine():
    versions = sorted(
        {f"{found.name} {found.version}" for found in distributions() if found.name in PACKAGES}
    )
    hardware = f"{usable_cores()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    return f"{platform.platform()}, {hardware}, Python {platform.python_version()}\n{', '.join(versions)}"


def medians(runs):
    return {
        name: {
            key: median(run[key] for run in rounds)
            for key, value in rounds[0].items()
            if not isinstance(value, list)
        }
        for name, rounds in runs.items()
    }


def judged(workload, runs):
    """Each target's title, bounds and value, and whether it is met. A missing trial gives None."""
    verdicts = []
    for target in workload.targets:
        try:
            value = target.value(medians(runs))
        except KeyError:
            value = None
        met = None
        if value is not None and (target.least or target.most):
            met = bool(value >= target.least if target.least else value <= target.most)
        verdicts.append(
            {"title": target.title, "value": value, "least": target.least, "most": target.most, "met": met}
        )
    return verdicts


class Results:
    """A JSON file with the latest run of each workload, so that they can be run one by one."""

    def __init__(self, path):
        self.path = path
        self._stored = json.loads(path.read_text()) if path.exists() else {}

    @property
    def runs(self):
        return {name: result["runs"] for name, result in self._stored.items()}

    def add(self, name, runs):
        targets = judged(WORKLOADS[name], runs)
        self._stored[name] = {
            "machine": machine(),
            "medians": medians(runs),
            "targets": targets,
            "runs": runs,
        }
        self.path.write_text(json.dumps(self._stored, indent=1))


def print_workload(name, runs, seconds):
    print(f"\n{name}: {WORKLOADS[name].title} ({seconds:.0f} s)")
    for trial, figures in medians(runs).items():
        shown = ", ".join(f"{key} {_number(value)}" for key, value in figures.items())
        leading = [next(iter(run.values())) for run in runs[trial]]
        spread = f"  (from {_number(min(leading))} to {_number(max(leading))})" if len(leading) > 1 else ""
        print(f"  {trial:34}{shown}{spread}")
    for verdict in judged(WORKLOADS[name], runs):
        mark = {True: "met", False: "SHORT", None: ""}[verdict["met"]]
        value = "not measured" if verdict["value"] is None else _number(verdict["value"])
        bounds = "".join(f" (at {side} {verdict[side]:g})" for side in ("least", "most") if verdict[side])
        print(f"  {mark:>6}  {verdict['title']} = {value}{bounds}", flush=True)


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
