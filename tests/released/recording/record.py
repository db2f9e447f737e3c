"""Writes the fixtures: `python -m tests.released.recording.record`, with release 0.1.0 installed.

They say what that release did. Recording them again with a later build would make the tests prove nothing.
"""

import os
import sys
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import rowfeed as rf
from tests.released import observing
from tests.released.cases import KINDS, LABEL_SPELLINGS
from tests.released.corrected import NAMES, stopped_run, write_corrected
from tests.released.inputs import write_inputs
from tests.released.interface.flags import COMMANDS, flags_of
from tests.released.interface.signatures import public_signatures
from tests.released.recorded import FIXTURES, store
from tests.released.recording.frozen_inputs import freeze_inputs
from tests.released.recording.record_models import record_models
from tests.released.recording.record_runs import record_runs
from tests.released.snapshots import snapshot


def case_facts(case):
    data = case.open()
    batches, states = observing.run(case, case.loader(data))
    return {
        "schema": data.schema.to_json(),
        "fingerprint": data.fingerprint if isinstance(data, rf.Dataset) else None,
        "states": observing.kept_states(states),
        "batches": batches,
        "first_rows": snapshot(observing.first_rows(data)) if case.takes_like else None,
        "looked_up": observing.looked_up(case, data) if case.column else None,
    }


def spelling_facts(case):
    data = case.open()
    return {"schema": data.schema.to_json(), "y": snapshot(observing.first_rows(data)[1])}


def record_corrected():
    write_corrected()
    runs = {name: stopped_run(name, streaming=False) for name in NAMES}
    store("corrected", runs | {f"{name}, streamed": stopped_run(name, streaming=True) for name in NAMES})


def main():
    if FIXTURES.exists():
        sys.exit(f"{FIXTURES} exists. To record it again with the release, delete it first.")
    warnings.simplefilter("ignore", rf.DataWarning)
    torch.set_num_threads(1)
    freeze_inputs(FIXTURES / "inputs")
    with TemporaryDirectory() as scratch, chdir(write_inputs(Path(scratch, "inputs"))):
        os.environ["ROWFEED_CACHE"] = str(Path(scratch, "cache"))
        for kind, cases in KINDS.items():
            store(kind, {name: case_facts(case) for name, case in cases.items()})
        store("label_spellings", {name: spelling_facts(case) for name, case in LABEL_SPELLINGS.items()})
        record_corrected()
        record_models()
        record_runs()
        store("signatures", public_signatures())
        store("flags", {command: flags_of(command) for command in COMMANDS})


if __name__ == "__main__":
    main()
