"""Tables that keep files of earlier versions in their folder: Delta Lake, Iceberg and Hudi."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from rowfeed.errors import DataError, printable, warn
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.folders.delta import AS_THEY_ARE, LOG, DeltaTable, is_log
from rowfeed.storage.remote.store import READERS
from rowfeed.storage.remote.urls import is_http, is_url, redacted

_ICEBERG_METADATA = ".metadata.json"


@dataclass(frozen=True)
class LakeTables:
    """`children` gives the names in a folder, or raises. `opened` gives the files at some paths."""

    children: Callable[[str], list[str]]
    opened: Callable[[list[str]], list[File]]

    def current(self, top: str, names: list[str], *, whole: bool) -> list[str]:
        """`names` without those that a table has removed. They lie under `top`: all its files, if `whole`."""
        if not any(name.endswith((".parquet", _ICEBERG_METADATA)) for name in names):
            return names
        places = {name: _place(name) for name in names}
        top = _place(top).removesuffix("/")
        roots = _possible_roots(top, {place.rpartition("/")[0] for place in places.values()})
        listings = overlapped(partial(self._in_root, top), roots, READERS if is_url(top) else 0)
        for root, children in zip(roots, listings, strict=True):
            if LOG in children and is_log(log := self.children(f"{root}/{LOG}/")):
                places = self._in_delta_table(root, log, places, top if whole else None)
            elif kind := self._other_kind(root, children):
                warn(
                    f"{printable(redacted(root))} is {kind} table, whose metadata rowfeed does not read. All "
                    "its files are read, so rows that were deleted or replaced may come back. For its "
                    f"current rows, export it as Parquet. {AS_THEY_ARE}"
                )
        return list(places)

    def _in_root(self, top: str, root: str) -> list[str]:
        """A user may be allowed to list a partition, and not the folders above it."""
        try:
            return self.children(f"{root}/")
        except OSError as error:
            if isinstance(error, ConnectionError) or (is_url(top) and len(root) >= len(top)):
                raise
            return []

    def _in_delta_table(
        self, root: str, log: list[str], places: dict[str, str], top: str | None
    ) -> dict[str, str]:
        def opened(names: Sequence[str]) -> list[File]:
            return self.opened([f"{root}/{LOG}/{name}" for name in names])

        def within(place: str) -> str:
            path = place.removeprefix(f"{root}/")
            return unquote(path) if is_http(root) else path

        table = DeltaTable(redacted(root), log, opened)
        inside = {name: within(place) for name, place in places.items() if place.startswith(f"{root}/")}
        chosen = {path for path in inside.values() if path in table.files}
        table.check_readable(sorted(chosen))
        if top is not None:
            part = within(f"{top}/") if top.startswith(root) else ""
            if absent := [path for path in table.files if path.startswith(part) and path not in chosen]:
                raise table.lacking(absent[0])
        removed = {name for name, path in inside.items() if path not in chosen and name.endswith(".parquet")}
        kept = {name: place for name, place in places.items() if name not in removed}
        if removed and not any(name.endswith(".parquet") for name in kept):
            raise DataError(
                f"this Delta table has removed all of these files. {AS_THEY_ARE}", path=redacted(root)
            )
        return kept

    def _other_kind(self, root: str, children: list[str]) -> str | None:
        if ".hoodie" in children:
            return "a Hudi"
        metadata = []
        with suppress(FileNotFoundError, NotADirectoryError):  # it may be a file
            metadata = self.children(f"{root}/metadata/") if "metadata" in children else []
        return "an Iceberg" if any(name.endswith(_ICEBERG_METADATA) for name in metadata) else None


def _place(name: str) -> str:
    return name if is_url(name) else os.path.abspath(name).replace(os.sep, "/")


def _possible_roots(top: str, folders: set[str]) -> list[str]:
    """The folders from `top` down, and above it where it is a partition or Iceberg's `data`."""
    roots = set()
    for folder in folders:
        while folder not in roots:
            roots.add(folder)
            above, _, name = folder.rpartition("/")
            is_outermost = len(folder) <= len(top) and not (_is_partition(name) or name == "data")
            if is_outermost or above.endswith("/"):
                break
            folder = above
    return sorted(root for root in roots if root == top or not _is_partition(root.rpartition("/")[2]))


def _is_partition(name: str) -> bool:
    return "=" in unquote(name)
