"""The log of a Delta Lake table, which says which of the files in its folder hold its rows."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from itertools import chain
from typing import Any, TypeAlias
from urllib.parse import unquote

from rowfeed.errors import DataError, counted, listed, printable, quoted, warn
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.remote.urls import is_url

LOG = "_delta_log"
Action: TypeAlias = tuple[str, Any]
Opener: TypeAlias = Callable[[Sequence[str]], list[File]]
"""From names within the log's folder to their files."""

AS_THEY_ARE = "To read the Parquet files as they are, pass them as a list."
_COMMIT = re.compile(r"([0-9]{20})\.json")
_CHECKPOINT = re.compile(r"([0-9]{20})\.checkpoint(?:\.[0-9]{10}\.([0-9]{10})|\.[\w-]+)?\.(?:parquet|json)")
# A checkpoint also has each file's statistics, which are most of its size.
_CHECKPOINT_COLUMNS = ["add.path", "add.deletionVector", "sidecar.path", "metaData", "protocol"]
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}


def is_log(names: Iterable[str]) -> bool:
    return any(_COMMIT.fullmatch(name) or _CHECKPOINT.fullmatch(name) for name in names)


class DeltaTable:
    """The latest version. `files` has the paths within the table's folder, each with its deleted rows."""

    def __init__(self, name: str, log_names: Sequence[str], opened: Opener) -> None:
        self._name, self._opened = name, opened
        self.files: dict[str, int] = {}
        self._features: set[str] = set()
        self._renamed: list[str] = []
        self._partitions: list[str] = []
        log = opened(self._needed(log_names))
        for file, actions in zip(log, overlapped(self._actions, log, log[0].concurrency), strict=True):
            try:
                for kind, action in actions:
                    self._apply(kind, action)
            except (AttributeError, KeyError, TypeError, ValueError):
                raise _damaged(file) from None

    def check_readable(self, chosen: Sequence[str]) -> None:
        """Name whatever makes the rows of these files differ from the table's."""
        if elsewhere := [path for path in self.files if is_url(path) or path.startswith(("/", "file:"))]:
            raise self._error(f"names {counted(len(elsewhere), 'file')} by an absolute path, as a clone does")
        if deleted := sum(self.files[path] for path in chosen):
            raise self._error(
                f"hides {counted(deleted, 'deleted row')} with deletion vectors, which rowfeed does not read",
                "Rewrite it without them: REORG TABLE ... APPLY (PURGE).",
            )
        doubts = []
        if self._renamed:
            doubts.append(f"column mapping, so the files have other names for {listed(self._renamed, 4)}")
        if lost := [key for key in self._partitions if not all(f"{key}=" in unquote(p) for p in chosen)]:
            doubts.append(f"partitions that no folder names, so {listed(lost, 4)} will be missing")
        if unknown := sorted(self._features - _KNOWN_FEATURES):
            doubts.append(f"features that rowfeed does not know, {listed(unknown)}")
        if doubts:
            warn(
                f"{printable(self._name)}: this Delta table uses {'; and '.join(doubts)}. Its current files "
                f"are read as plain Parquet. For the table's own columns, export it. {AS_THEY_ARE}"
            )

    def lacking(self, path: str) -> DataError:
        return self._error(f"lists {quoted(path, 200)}, which is not there", "Copy the whole table again.")

    def _needed(self, names: Sequence[str]) -> list[str]:
        """The last whole checkpoint, and the commits after it."""
        commits = {int(found[1]): found[0] for found in map(_COMMIT.fullmatch, names) if found}
        parts = defaultdict(list)
        for found in filter(None, map(_CHECKPOINT.fullmatch, sorted(names))):
            parts[int(found[1]), int(found[2] or 1)].append(found[0])
        whole = {version: own[:count] for (version, count), own in parts.items() if len(own) >= count}
        start = max(whole, default=-1)
        later = range(start + 1, max(0, start, *commits) + 1)
        if (gap := next((version for version in later if version not in commits), None)) is not None:
            raise self._error(f"lacks version {gap} in its log", "Copy the whole table again.")
        return [*whole.get(start, ()), *(commits[version] for version in later)]

    def _actions(self, file: File) -> Iterable[Action]:
        actions = _stored_actions(file)
        sidecars = (action for kind, action in actions if kind == "sidecar")
        # One commit may remove a file and add it again, with another deletion vector.
        return chain(sorted(actions, key=lambda action: action[0] != "remove"), self._beside(sidecars))

    def _beside(self, sidecars: Iterable[Any]) -> Iterator[Action]:
        for sidecar in sidecars:
            name = unquote(sidecar["path"]).rpartition("/")[2]
            yield from _stored_actions(*self._opened([f"_sidecars/{name}"]))

    def _apply(self, kind: str, action: Any) -> None:
        if kind == "add":
            vector = action.get("deletionVector")
            self.files[unquote(action["path"])] = int(vector.get("cardinality", 1)) if vector else 0
        elif kind == "remove":
            self.files.pop(unquote(action["path"]), None)
        elif kind == "protocol":
            self._features = set(action.get("readerFeatures") or ())
        elif kind == "metaData":
            self._partitions = list(action.get("partitionColumns") or ())
            self._renamed = _renamed_columns(action)

    def _error(self, problem: str, remedy: str = "Export it as Parquet.") -> DataError:
        return DataError(f"this Delta table {problem}. {remedy} {AS_THEY_ARE}", path=self._name)


def _renamed_columns(metadata: Any) -> list[str]:
    if dict(metadata.get("configuration") or ()).get("delta.columnMapping.mode", "none") == "none":
        return []
    fields = json.loads(metadata.get("schemaString") or "{}").get("fields") or [{"name": "its columns"}]
    stored = ((field["name"], field.get("metadata", {})) for field in fields)
    return [name for name, facts in stored if facts.get("delta.columnMapping.physicalName") != name]


def _stored_actions(file: File) -> list[Action]:
    with file.open() as stream:
        try:
            if ".json" in file.name.rpartition(LOG)[2]:
                rows = (json.loads(line) for line in stream if line.strip())
            else:
                checkpoint = import_module("pyarrow.parquet").ParquetFile(stream)
                batches = checkpoint.iter_batches(columns=_CHECKPOINT_COLUMNS, use_threads=False)
                rows = (row for batch in batches for row in batch.to_pylist())
            return [(kind, _slim(action)) for row in rows for kind, action in row.items() if action]
        except DataError:
            raise
        except (AttributeError, RecursionError, ValueError):
            raise _damaged(file) from None


def _slim(action: dict[str, Any]) -> dict[str, Any]:
    action.pop("stats", None)
    return action


def _damaged(file: File) -> DataError:
    return DataError(f"this part of a Delta table's log is damaged. {AS_THEY_ARE}", path=file.name)
