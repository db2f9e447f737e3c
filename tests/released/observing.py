"""What the recorder and the tests take from a case."""

import json
from itertools import islice

import rowfeed as rf
from tests.released.snapshots import snapshot

# An endless mix is cut here, which is after its shorter part has started again.
_MOST_BATCHES = 12
_ROWS_IN_FILE_ORDER = 17  # these reach past the bad rows, and into the last of several files
_MIDDLE_STEP = 2


def run(case, loader, first_step=0):
    """The rest of an epoch and the start of the next, with the state before each batch of the first."""
    batches, states = [], [_stored_state(loader)]
    with loader:
        for batch in islice(loader, _MOST_BATCHES - first_step):
            batches.append(snapshot(batch, digest=case.is_big))
            states.append(_stored_state(loader))
        if first_step + len(batches) < _MOST_BATCHES:
            batches.append(snapshot(next(iter(loader)), digest=case.is_big))
    return batches, states


def kept_states(states):
    """By step: the start, the middle and, to reach a later window, the last that has a batch to come."""
    steps = sorted({0, min(_MIDDLE_STEP, len(states) - 2), len(states) - 2})
    return {str(step): states[step] for step in steps}


def first_rows(data):
    with rf.Loader.for_evaluation(data, _ROWS_IN_FILE_ORDER) as loader:
        return next(iter(loader))


def looked_up(case, data):
    column = data.column(case.column)
    return snapshot({"labels": data.labels, "records": data.records([3, 0, -1]), "column": column})


def _stored_state(loader):
    return json.loads(json.dumps(loader.state_dict()))
