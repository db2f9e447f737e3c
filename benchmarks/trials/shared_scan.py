"""The first open of new files by ranks that each have one core, and the parts of it that stay serial."""

import multiprocessing
import os
import socket
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

from torch import distributed

from benchmarks.harness.measuring import disk_mb, empty_cache, timed
from benchmarks.trials import tables
from rowfeed import read_jsonl
from rowfeed.storage.sharing import Pieces
from rowfeed.storage.sharing.copying import BLOCK_BYTES
from rowfeed.storage.sharing.store import job_store

_STORE_REQUESTS, _STORE_MESSAGES, _MESSAGE_BYTES = 20_000, 200, BLOCK_BYTES


def first_open(path, ranks, folder_each=False, alone=False):
    """The whole call of the reader, until the last rank has its data set. Ranks `alone` each scan all."""
    with empty_cache(), patch.dict(os.environ, ROWFEED_SHARED_SCAN=str(int(not alone))):
        return {"open s": max(_in_job(ranks, _timed_open, path, folder_each))}


def serial_parts(path):
    """One rank takes every result as if another had sent it. The time to make those is `divided`."""
    figures = {"divided s": 0, "sent MB": 0}

    def received(work):
        for item in chain.from_iterable(work.pieces()):
            seconds, message = timed(lambda item=item: work.pack(work.function(item)))
            figures["divided s"] += seconds
            figures["sent MB"] += len(message) / 1e6
            yield work.unpack(message)

    _pin(0)
    with empty_cache(), patch.object(Pieces, "results", received):
        whole, again = (timed(lambda: _opened(path))[0] for _ in range(2))
        index = disk_mb(Path(os.environ["ROWFEED_CACHE"]))
    return {
        "files": len(list(path.iterdir())) if path.is_dir() else 1,
        "data MB": disk_mb(path),
        "index MB": index,
        **figures,
        "merging s": whole - figures["divided s"] - again,
        "open again s": again,
    }


def store_rates():
    """From one rank over loopback, each request waiting for the last. So a store can do no less."""
    return _in_job(2, _use_store)[1]


def _opened(path):
    return read_jsonl(path, label="label") if path.suffix == ".jsonl" else tables.opened(path)


def _timed_open(rank, path, folder_each):
    os.environ["ROWFEED_CACHE"] += f"/{rank}" * folder_each
    distributed.barrier()
    return timed(lambda: _opened(path))[0]


def _use_store(rank):
    if rank == 0:  # which hosts it
        return None
    store, message, began = job_store(), bytes(_MESSAGE_BYTES), perf_counter()
    for _ in range(_STORE_REQUESTS):
        store.add("counter", 1)
    counted = perf_counter()
    for _ in range(_STORE_MESSAGES):
        store.send("message", message)
        store.take("message")
    return {
        "requests/s": _STORE_REQUESTS / (counted - began),
        "MB/s, in and out again": _STORE_MESSAGES * _MESSAGE_BYTES / 1e6 / (perf_counter() - counted),
    }


def _in_job(ranks, function, *arguments):
    """What `function(rank, *arguments)` gives on each rank of a process group."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    with ProcessPoolExecutor(ranks, multiprocessing.get_context("fork")) as pool:
        jobs = [pool.submit(_as_rank, rank, ranks, address, function, arguments) for rank in range(ranks)]
        return [job.result() for job in jobs]


def _as_rank(rank, ranks, address, function, arguments):
    _pin(rank)
    distributed.init_process_group("gloo", address, rank=rank, world_size=ranks)
    try:
        return function(rank, *arguments)
    finally:
        distributed.barrier()
        distributed.destroy_process_group()


def _pin(rank):
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
