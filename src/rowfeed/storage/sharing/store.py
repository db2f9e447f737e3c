"""The key-value store that the ranks of a job have in common, used without ever waiting on it."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib import import_module
from typing import Any

from rowfeed.recent import per_process

_PART_BYTES = 4 << 20  # torch's server refuses a value of over 8 MiB
_ABSENT = b"\0absent"
_AGENT_VARIABLES = {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
_CONNECT_TIMEOUT, _REPLY_TIMEOUT = timedelta(seconds=5), timedelta(minutes=5)
_SHORTEST_PAUSE_SECONDS, _POLLS_A_SECOND = 0.001, 10_000  # the second is for all ranks together


class StoreLost(Exception):
    """The store has gone, as when the rank that hosts it has ended. The work goes on without it."""


@dataclass(frozen=True)
class JobStore:
    """Keys under one prefix. It is safe on threads."""

    _store: Any
    rank: int
    world_size: int
    _prefix: str = "rowfeed/"

    def within(self, name: object) -> "JobStore":
        return replace(self, _prefix=f"{self._prefix}{name}/")

    @property
    def pause_seconds(self) -> float:
        return max(_SHORTEST_PAUSE_SECONDS, self.world_size / _POLLS_A_SECOND)

    def pause(self) -> None:
        time.sleep(self.pause_seconds)

    def add(self, key: str, amount: int) -> int:
        return int(self._call("add", key, amount))

    def get(self, key: str) -> bytes:
        """Empty if the key is not there."""
        # torch's own `get` would wait for it.
        found = self.swap(key, _ABSENT, _ABSENT)
        return b"" if found == _ABSENT else found

    def set(self, key: str, value: bytes) -> None:
        self._call("set", key, value)

    def swap(self, key: str, expected: bytes, value: bytes) -> bytes:
        """Set `value` if the key has `expected`, which is empty for none. Returns what it has then."""
        return bytes(self._call("compare_set", key, expected, value))

    def delete(self, key: str) -> None:
        self._call("delete_key", key)

    def send(self, key: str, message: bytes) -> None:
        """Leave a message of any size, for one rank to `take`."""
        starts = range(0, len(message), _PART_BYTES)
        for start in starts:
            self.set(f"{key}/{start}", message[start : start + _PART_BYTES])
        self.set(key, b"%d" % len(message))

    def take(self, key: str) -> bytes | None:
        """The message, which leaves the store, or None if it is not all there."""
        if not (size := self.get(key)):
            return None
        message = b"".join(self._taken_part(f"{key}/{at}") for at in range(0, int(size), _PART_BYTES))
        self.delete(key)
        return message if len(message) == int(size) else None

    def withdraw(self, key: str) -> None:
        """Remove a message, unless it has been taken."""
        for start in range(0, int(self.get(key) or 0), _PART_BYTES):
            self.delete(f"{key}/{start}")
        self.delete(key)

    def _taken_part(self, key: str) -> bytes:
        part = self.get(key)
        self.delete(key)
        return part

    def _call(self, method: str, key: str, *arguments: object) -> Any:
        try:
            return getattr(self._store, method)(self._prefix + key, *arguments)
        except RuntimeError as error:
            raise StoreLost from error


def job_store() -> JobStore | None:
    """That of the process group or, before there is one, of torchrun's agent. None without other ranks."""
    loading = sys.modules.get("torch.utils.data")
    if os.environ.get("ROWFEED_SHARED_SCAN") == "0" or (loading and loading.get_worker_info()):
        return None
    distributed, variables = sys.modules.get("torch.distributed"), os.environ
    if distributed and distributed.is_available() and distributed.is_initialized():
        rank, world_size = distributed.get_rank(), distributed.get_world_size()
        store = distributed.distributed_c10d._get_default_store()
        while isinstance(store, distributed.PrefixStore):
            store = store.underlying_store
        if world_size > 1 and isinstance(store, distributed.TCPStore):
            store = _connection(store.host, store.port)
    elif variables.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and variables.keys() >= _AGENT_VARIABLES:
        rank, world_size = int(variables["RANK"]), int(variables["WORLD_SIZE"])
        address = variables["MASTER_ADDR"], int(variables["MASTER_PORT"])
        store = _connection(*address) if world_size > 1 else None
    else:
        return None
    if store is None or world_size == 1:
        return None
    # The agent's store outlives the ranks that it restarts.
    return JobStore(store, rank, world_size).within(variables.get("TORCHELASTIC_RESTART_COUNT", 0))


@per_process
def _connection(host: str, port: int) -> Any:
    """One of this process's own: the group's has the group's timeout, and a forked child would share it."""
    with suppress(RuntimeError):
        connect = import_module("torch.distributed").TCPStore
        store = connect(host, port, is_master=False, timeout=_CONNECT_TIMEOUT, wait_for_workers=False)
        store.set_timeout(_REPLY_TIMEOUT)
        return store
    return None
