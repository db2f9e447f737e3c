"""A zip or a tar in the place of a folder."""

import heapq
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from typing import Literal

from rowfeed.storage.files import Options, walk
from rowfeed.storage.folders.hidden import is_hidden, is_hidden_folder
from rowfeed.storage.folders.local_listing import by_level
from rowfeed.storage.remote.opening import store_of
from rowfeed.storage.remote.stores.archive import ArchiveStore
from rowfeed.storage.remote.urls import is_url, joined_url, links_of, redacted
from rowfeed.storage.unpacking import plain_suffix

_SUFFIX = re.compile(r"\.(?:(zip)|tar(?:\.(?:gz|bz2|xz|zst|lz4))?|tgz|tbz2|txz)$", re.IGNORECASE)
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
# What describes a data set, or was left by a file manager. A name without a suffix is one too, as LICENSE is.
_NOTES = (
    *("", ".md", ".txt", ".rst", ".pdf", ".html", ".htm", ".rtf", ".doc", ".docx", ".bib", ".cff", ".url"),
    *(".json", ".yaml", ".yml", ".xml", ".ini", ".db", ".log", ".md5", ".sha256", ".sh", ".py", ".ipynb"),
)


def archive_kind(path: str) -> Literal["zip", "tar"] | None:
    """By the suffix of a path, a glob or a URL. A folder that is named like an archive is none."""
    match = _SUFFIX.search(_own_path(path))
    if not match or os.path.isdir(path):
        return None
    return "zip" if match[1] else "tar"


def as_folder(path: str, storage_options: Options = None, classes: Collection[str] | None = None) -> str:
    """The URL of what an archive holds, past any folders that only wrap it: "zip://data::data.zip".

    A lone folder of files may be a wrapper or the only class. `classes` settles that, where they are known.
    Otherwise it is a wrapper if it holds a table, or is named as the archive is.
    """
    stem = _SUFFIX.sub("", os.path.basename(_own_path(path)))
    return unwrapped(_top_of(path), storage_options, classes, stem)


def as_folders(
    paths: Sequence[str], storage_options: Options = None, classes: Collection[str] | None = None
) -> list[str]:
    """`as_folder` for archives that each hold a part of one folder. Each may hold a single class."""
    if len(paths) == 1:
        return [as_folder(paths[0], storage_options, classes)]
    return [unwrapped(_top_of(path), storage_options, classes, None) for path in paths]


def walk_together(folders: Sequence[str], storage_options: Options = None) -> Iterator[tuple[str, str]]:
    """Each file's name and its folder, in the order of one folder that has them all."""
    walks = [zip(walk(folder, storage_options), repeat(folder)) for folder in folders]
    return heapq.merge(*walks, key=lambda found: by_level(found[0]))


def children(folder: str, storage_options: Options = None) -> tuple[list[str], list[str]]:
    """The subfolders, empty ones too, and the files of a folder in an archive, less the hidden ones."""
    names = sorted(store_of(folder, storage_options).listings([folder])[0])
    folders = [name[:-1] for name in names if name.endswith("/") and not is_hidden(name[:-1])]
    return folders, [name for name in names if not (name.endswith("/") or is_hidden(name))]


def guessed_name(folder: str, storage_options: Options = None) -> str:
    """A name in this folder's archive that is not UTF-8, and whose encoding was not given. Or nothing."""
    store = store_of(folder, storage_options)
    return store.guessed_name if isinstance(store, ArchiveStore) else ""


def check_table(url: str, storage_options: Options = None) -> None:
    """Raise `DataError` for a table in an archive that is damaged, or too large to read without a copy."""
    if isinstance(store := store_of(url, storage_options), ArchiveStore):
        store.check(url)


def unwrapped(folder: str, options: Options, classes: Collection[str] | None, stem: str | None) -> str:
    """`as_folder`, from a folder within an archive on. `stem` is the name that a wrapper would repeat."""
    known = {_plain(str(name)) for name in classes or ()}
    folders, files = _data_in(folder, options)
    while len(folders) == 1 and not files and _plain(name := folders[0]) not in known:
        folders, files = _data_in(inner := joined_url(folder, name), options)
        has_table = any(plain_suffix(file) in _TABLES for file in files)
        if not (folders or has_table or classes is not None or _plain(name) == _plain(stem or "")):
            break
        folder = inner
    return folder


def _top_of(path: str) -> str:
    """One without a suffix was known by its start."""
    return f"{archive_kind(path) or 'zip'}://::{path}"


def _data_in(folder: str, options: Options) -> tuple[list[str], list[str]]:
    folders, files = children(folder, options)
    return (
        [name for name in folders if not is_hidden_folder(name)],
        [name for name in files if os.path.splitext(name)[1].lower() not in _NOTES],
    )


def _own_path(path: str) -> str:
    return links_of(redacted(path))[1] if is_url(path) else path


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()
