"""Each trainer on one rank and on two, with the rows that its model saw over three epochs and resumes."""

import importlib
import json
import re
import subprocess
import sys

import pytest

import rowfeed as rf
from tests.sources import rows_of
from tests.torchrun import ROOT, torchrun
from tests.trainers.jobs.cases import BATCH, EPOCHS
from tests.trainers.jobs.job import write_inputs

pytestmark = [pytest.mark.trainers, pytest.mark.timeout(900)]


def faults(case, runs):
    """`runs` has each rank's record of one case."""
    if len({len(run["steps"]) for run in runs}) > 1:
        yield "the ranks took unequal steps"
    epochs = [
        [row for run in runs for epoch, rows in run["steps"] if epoch == wanted for row in rows]
        for wanted in range(EPOCHS)
    ]
    said = " ".join(runs[0]["said"])
    for rows in epochs:
        left = case.rows - len(rows)
        if len(set(rows)) < len(rows):
            yield f"{len(rows) - len(set(rows))} rows came twice"
        elif left and not re.search(rf"\b{left} rows? (cannot go round|of this epoch)", said):
            yield f"{left} rows were lost with no warning"
        elif left >= (BATCH if case.data == "stream loader" else len(runs)):
            yield f"{left} rows were left out"
    if len({tuple(rows) for rows in epochs}) < EPOCHS:
        yield "two epochs had one order"
    for run in runs:
        unbroken = [rows for _, rows in run["steps"]]
        if len(run["resumed"]) < 2:
            yield "it was hardly resumed"
        for done, steps in run["resumed"].items():
            if [rows for _, rows in steps] != unbroken[int(done) :]:
                yield f"after step {done} of {len(unbroken)}, {len(steps)} other steps followed"


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("trainer", ["transformers", "accelerate", "lightning", "fabric", "keras"])
def test_each_row_comes_once_an_epoch_and_a_resume_is_exact(trainer, ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    write_inputs(trainer, tmp_path)
    job = ["-m", "tests.trainers.jobs.job", trainer, tmp_path]
    if ranks == 1:
        subprocess.run([sys.executable, *job], cwd=ROOT, check=True)
    else:
        torchrun(ranks, *job)
    records = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(ranks)]
    cases = importlib.import_module(f"tests.trainers.jobs.by_{trainer}").CASES
    found = [f"{case}: {fault}" for case in cases for fault in faults(case, [r[str(case)] for r in records])]
    assert not found, "\n".join(dict.fromkeys(found))
    for number, case in enumerate(cases):
        for rank, record in enumerate(records if case.data == "loader" else ()):
            data = case.opened(tmp_path / str(number))
            plain = rf.Loader(data, BATCH, shuffle=True, block_size=8, rank=rank, world_size=ranks)
            seen = [row for _, rows in record[str(case)]["steps"] for row in rows]
            assert seen == [row for _ in range(EPOCHS) for row in rows_of(plain)], case
