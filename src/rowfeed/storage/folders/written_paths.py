"""Paths as people write them in a table: on Windows, in either of Unicode's forms, or as ids."""

import os
import posixpath
import re
import unicodedata
from contextlib import suppress
from threading import Lock
from typing import TypeAlias

from rowfeed.recent import Recent, per_process
from rowfeed.storage.folders.hidden import is_hidden
from rowfeed.storage.folders.sorted_names import SortedNames, key_of
from rowfeed.storage.remote.store import Store
from rowfeed.storage.remote.urls import is_http, is_in_archive, is_url, redacted

Suffixes: TypeAlias = tuple[str, ...]

_REMEMBERED_BYTES, _LEAST_BYTES = 64 << 20, 512


def tidied(path: str) -> str:
    """With slashes for backslashes, and no "." or "..". A URL stays as it is."""
    return path if is_url(path) or not path else posixpath.normpath(path.replace("\\", "/"))


def spellings(path: str) -> list[str]:
    """All that `path` may stand for. macOS keeps an accent apart from its letter, and others do not."""
    tidy = tidied(path)
    forms = () if tidy.isascii() else [unicodedata.normalize(form, tidy) for form in ("NFC", "NFD")]
    return [*dict.fromkeys([tidy, path, *forms])]


def is_id(path: str, suffixes: Suffixes) -> bool:
    """Whether a suffix may have been left out. A link on the web is complete, even if it is dead."""
    if not (path and suffixes) or is_http(path) or is_in_archive(path):
        return False
    return not redacted(path).lower().endswith(suffixes)


def split_glob(path: str) -> tuple[str, str]:
    """The folder above the first "*", and the pattern from there on, which is empty without one."""
    if not (found := re.search(r"[^/\\]*\*.*", path.partition("::")[0])):
        return path, ""
    return path[: found.start()] + path[found.end() :] or ".", tidied(found[0])


def files_with_stem(
    token: bytes, store: Store | None, folder: str, stem: str, suffixes: Suffixes
) -> list[str]:
    """`stem` if a file has that name, or else those with a suffix. A `token` lists a folder once."""
    lock, recent = _remembered()
    with lock:
        if (names := recent.get((token, folder))) is None:
            names = SortedNames(
                sorted(key_of(name) for name in _files_in(store, folder) if not is_hidden(name))
            )
            recent.put((token, folder), names, names.nbytes + _LEAST_BYTES)
    if names.find(stem) is not None:
        return [stem]
    found = (names[index] for index in names.starting(f"{stem}."))
    return [name for name in found if name[len(stem) :].lower() in suffixes]


def _files_in(store: Store | None, folder: str) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        if store:
            return store.listings([folder], typed=False)[0]
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if not entry.is_dir()]
    return []


@per_process
def _remembered() -> tuple[Lock, Recent[SortedNames]]:
    return Lock(), Recent(_REMEMBERED_BYTES)
