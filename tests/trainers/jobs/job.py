"""`-m ... TRAINER FOLDER` runs each of a trainer's cases, unbroken and resumed, and writes down their steps.

A trainer's module has `CASES`, and `train(case, folder, saves, resume)`. That returns the steps, and fills
`saves` with each checkpoint's path, under the number of steps before it.
"""

import importlib
import json
import os
import sys
import warnings
from pathlib import Path

from tests.trainers.jobs.cases import EPOCHS


def results(trainer, folder):
    module, found = importlib.import_module(f"tests.trainers.jobs.by_{trainer}"), {}
    for number, case in enumerate(module.CASES):
        own = Path(folder, str(number))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            saves = {}
            steps = module.train(case, own, saves, None)
            resumed = {done: module.train(case, own, {}, saves[done]) for done in chosen(case, saves, steps)}
        found[str(case)] = {"steps": steps, "resumed": resumed, "said": [str(w.message) for w in caught]}
    return found


def chosen(case, saves, steps):
    """Within the first epoch, round its end, and within the later ones. Workers are slow to start."""
    first = sum(epoch == 0 for epoch, _ in steps)
    wanted = (2, first - 1, first, first + 2, 2 * first, 2 * first + 2)
    wanted = (2 * first - 1, 2 * first + 2) if case.workers else wanted
    return [done for done in sorted(saves) if done in wanted or len(saves) <= EPOCHS]


def write_inputs(trainer, folder):
    for number, case in enumerate(importlib.import_module(f"tests.trainers.jobs.by_{trainer}").CASES):
        Path(folder, str(number)).mkdir()
        case.write(Path(folder, str(number)))


if __name__ == "__main__":
    trainer, folder = sys.argv[1:]
    Path(folder, f"{os.environ.get('RANK', 0)}.json").write_text(json.dumps(results(trainer, folder)))
