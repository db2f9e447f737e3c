"""A draw's epochs on each rank: simulated in this process, or in the ranks of its process group."""

import json
import os
import pickle
import shutil
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from typing import NamedTuple
from unittest.mock import patch

from torch import distributed
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.advice import warnings_of
from tests.seams import building
from tests.seams.observing import rows_in

ENDLESS_STEPS = 12


class Refused(Exception):
    pass


class Run(NamedTuple):
    """One rank's: the rows of each step, and the state after it."""

    steps: list
    warned: list
    states: tuple = ()
    length: int | None = None


@contextmanager
def a_call():
    """Only within this may rowfeed refuse."""
    try:
        yield
    except Exception as error:
        raise Refused(str(error)) from error


def on_ranks(draw, work):
    """Each rank's `work(rank)`."""
    if not distributed.is_initialized():
        return [work(rank) for rank in range(draw.ranks)]
    distributed.all_gather_object(results := [None] * draw.ranks, work(distributed.get_rank()))
    return results


def unbroken(draw, data, rank):
    with a_call():
        batches, holder = building.loader_of(draw, data, rank)
        length = _length_of(holder)

    def saved():
        return pickle.dumps(holder) if draw.resume == "a pickle" else json.dumps(holder.state_dict())

    both, warned = warnings_of(lambda: [(rows, saved()) for rows in _steps(draw, batches, data.schema)])
    return Run([rows for rows, _ in both], warned, [state for _, state in both], length)


def resumed(draw, data, rank, state, done):
    state = pickle.loads(state).state_dict() if draw.resume == "a pickle" else json.loads(state)
    with a_call():
        batches, holder = building.loader_of(draw, data, rank, draw.workers)
        holder.load_state_dict(state)
    holder.set_epoch(0)
    return Run(*warnings_of(lambda: list(_steps(draw, batches, data.schema, done))))


def in_a_stock_loader(draw, data, rank):
    options = {"batch_size": draw.batch, "num_workers": draw.workers}
    if isinstance(data, rf.Stream):
        loader = DataLoader(data.shuffle() if draw.shuffle else data, **options)
    else:
        loader = DataLoader(data, sampler=range(rank, len(data), draw.ranks), **options)
    with patch.dict(os.environ, RANK=str(rank), WORLD_SIZE=str(draw.ranks)):
        return Run(list(_steps(draw, loader, data.schema)), [])


def reopened(draw, folder, data):
    if draw.reopened == "afresh" or draw.resume in ("other columns", "other cache"):
        return building.built(draw, folder)
    saved = pickle.dumps(data)
    if draw.reopened == "from a pickle, with no cache":
        shutil.rmtree(os.environ["ROWFEED_CACHE"], ignore_errors=True)
        os.environ["ROWFEED_CACHE"] = str(folder / "another cache")
    return pickle.loads(saved)


def _steps(draw, batches, schema, done=0):
    batches = islice(batches, ENDLESS_STEPS - done if draw.mix == "repeated" else None)
    # A loader's ranks are settled only as an epoch starts.
    with a_call() if done and draw.resume == "other ranks" else nullcontext():
        first = [*islice(batches, 1)]
    option, size = building.size_of(draw)
    for batch in chain(first, batches):
        rows, x = rows_in(draw, batch, schema), batch[0] if isinstance(batch, tuple | list) else batch
        held = x["input_ids"].numel() if option == "max_tokens" else len(rows)
        assert held <= size // (draw.ranks if option == "global_batch_size" else 1), f"{option} is exceeded"
        yield rows


def _length_of(loader):
    try:
        return len(loader)
    except TypeError as error:
        assert "has no len()" in str(error)
        return None
