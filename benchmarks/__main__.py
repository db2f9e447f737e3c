"""Runs rowfeed and its peers in turn, each in a process of its own, and prints medians and ratios."""

import argparse
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

from benchmarks.files.inputs import Inputs, remove
from benchmarks.harness import plots, report
from benchmarks.workloads.every import OPT_IN, WORKLOADS

ROOT = Path(__file__).resolve().parents[1]


def in_process(function, *arguments, fresh=False):
    """Unless `fresh`, the process is forked from one that has done nothing but import torch."""
    context = multiprocessing.get_context("spawn" if fresh else "forkserver")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def run_workload(workload, inputs, repeats):
    """Each trial's figures from each round, and the trials that failed."""
    runs, failed = {}, []
    for _ in range(1 if workload.once else repeats):
        for name, trial in workload.trials.items():
            if name in failed:
                continue
            try:
                paths = [in_process(inputs.path, trial.file)] if trial.file else []
                figures = in_process(trial.run, *paths, fresh=workload.fresh)
            except Exception as error:
                failed.append(name)
                missing = isinstance(error, ModuleNotFoundError)
                hint = f"{name}: {error}. `make bench` installs the peers."
                print(hint if missing else traceback.format_exc(), file=sys.stderr)
            else:
                runs.setdefault(name, []).append(figures)
    return runs, failed


def parse_arguments():
    names = "\n".join(f"  {name:15}{workload.title}" for name, workload in WORKLOADS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"workloads:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", help=f"by default, all but {', '.join(OPT_IN)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the data")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "bench", help="for 33 GB of data")
    parser.add_argument("--plots", type=Path, help="the plots' folder; at full scale, docs/ by default")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no such workload: {', '.join(unknown)}. Choose from {', '.join(WORKLOADS)}.")
    return options


def main():
    options = parse_arguments()
    inputs = Inputs(options.folder.resolve() / f"scale-{options.scale:g}", options.scale)
    inputs.folder.mkdir(parents=True, exist_ok=True)
    os.environ["ROWFEED_CACHE"] = str(inputs.folder / "cache")
    multiprocessing.set_forkserver_preload(["torch", "torch._dynamo"])
    results, failures = report.Results(inputs.folder / "results.json"), []
    print(report.machine())
    for name in options.workloads or [name for name in WORKLOADS if name not in OPT_IN]:
        began = perf_counter()
        try:
            runs, failed = run_workload(WORKLOADS[name], inputs, options.repeats)
        finally:
            for huge in inputs.folder.glob("*huge.csv"):
                remove(huge)
        results.add(name, runs)
        report.print_workload(name, runs, perf_counter() - began)
        failures += [f"{name}: {trial}" for trial in failed]
    pictures = options.plots or (ROOT / "docs" if options.scale == 1 else inputs.folder)
    for path in [results.path, *plots.draw(results.runs, pictures)]:
        print(f"Saved {path}")
    if failures:
        sys.exit(f"Not measured, for the reasons above: {'; '.join(failures)}.")


if __name__ == "__main__":
    main()
