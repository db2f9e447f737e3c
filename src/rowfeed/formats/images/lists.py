"""Which images there are and what each is labelled: from a folder, a glob, a list or a table."""

import os
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, counted, listed, printable, warn
from rowfeed.schema.features.media.image import SUFFIXES
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.values import tidy
from rowfeed.storage.files import Options, expanded, is_folder, joined, spelled, walk
from rowfeed.storage.folders.hidden import is_hidden, is_hidden_folder
from rowfeed.storage.folders.splits import splits_among
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.urls import is_url, own_name, redacted
from rowfeed.table.media import LabelColumn
from rowfeed.table.table import Table

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".7z", ".rar")


class ImageList(NamedTuple):
    """`listing` is the table that names the images, and `faults` say what is wrong with any of its rows."""

    name: str
    paths: PathList
    labels: Mapping[str, LabelColumn] = {}
    listing: Table | None = None
    faults: Mapping[int, str] = {}


def is_image(name: str) -> bool:
    return own_name(name).lower().endswith(SUFFIXES)


def from_folder(folder: str, storage_options: Options, keep_empty: bool) -> ImageList:
    """Each subfolder is a class. With `keep_empty`, one that has no images still takes a class number."""
    shown = redacted(folder)
    numbers: dict[str, int] = {}
    codes, loose = array("i"), 0

    def in_classes() -> Iterator[str]:
        nonlocal loose
        for name in filter(is_image, walk(folder, storage_options)):
            subfolder, inside, _ = name.partition("/")
            loose += not inside
            if inside:
                codes.append(numbers.setdefault(subfolder, len(numbers)))
                yield name

    paths = PathList(folder, in_classes(), storage_options)
    if not numbers:
        if not loose:
            raise FileNotFoundError(
                f"{printable(shown)}: no file in the folder ends in {listed(SUFFIXES, 6)}."
            )
        everything = filter(is_image, walk(folder, storage_options))
        return ImageList(shown, PathList(folder, everything, storage_options))
    if loose:
        warn(f"{printable(shown)}: {counted(loose, 'image')} outside the class folders will be left out.")
    if 2 * len(splits_among([*numbers])) > len(numbers):
        warn(
            f"{printable(shown)}: the subfolders {listed(numbers)} are read as the classes. If they are "
            "splits, read each by itself, and pass like= to all but the first."
        )
    unread = sorted(set(_subfolders(folder)) - set(numbers))
    if hidden := [name for name in unread if is_hidden_folder(name)]:
        warn(
            f'{printable(shown)}: left out {listed(hidden)}, as a folder that starts with "_" is not data. '
            "If it is a class, rename it."
        )
    empty = [name for name in unread if name not in hidden] if keep_empty else []
    if empty:
        warn(f"{printable(shown)}: there are no images in {listed(empty)}, but each folder is a class.")
    in_order = sorted([*numbers, *empty], key=partial(unicodedata.normalize, "NFC"))
    kind = ColumnType("name", tuple(dict.fromkeys(map(tidy, in_order))))
    return ImageList(shown, paths, {"label": LabelColumn(np.frombuffer(codes, np.intc), [*numbers], kind)})


def from_pattern(pattern: str, storage_options: Options) -> ImageList:
    """One image, or those that a glob matches, with no labels."""
    if own_name(redacted(pattern)).lower().endswith(_ARCHIVES):
        raise DataError("this is an archive. Extract it, and pass the folder.", path=redacted(pattern))
    names = expanded(pattern, SUFFIXES, storage_options)
    images = names if names == [pattern] else list(filter(is_image, names))
    return ImageList(redacted(pattern), PathList("", images, storage_options))


def from_paths(given: Iterable[Any], root: str, storage_options: Options) -> ImageList:
    paths = PathList(root, map(spelled, given), storage_options)
    if not len(paths):
        raise DataError("the list of images is empty.")
    more = f" and {counted(len(paths) - 1, 'more image')}" if len(paths) > 1 else ""
    return ImageList(paths.name(0) + more, paths)


def with_suffixes(names: Iterable[str], root: str, storage_options: Options) -> Iterator[str]:
    """Lists often give an image's id, which is its name less the suffix. The first such name decides."""

    @cache
    def by_stem(folder: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in walk(folder, storage_options) if is_folder(folder, storage_options) else ():
            if is_image(name) and "/" not in name:
                found.setdefault(name.rpartition(".")[0], []).append(name)
        return found

    are_ids = False if old_rules() else None
    for name in names:
        if name and are_ids is not False and not is_image(redacted(name)):
            are_ids = are_ids or next(PathList(root, [name], storage_options).contents([0])) is None
            folder, stem = os.path.split(name)
            files = by_stem(joined(root, folder) or ".").get(stem, []) if are_ids else []
            if files[1:]:
                raise DataError(
                    f"this could mean {listed(files)}. Give the suffix in the list.",
                    path=redacted(joined(root, name)),
                )
            name += files[0].removeprefix(stem) if files else ""
        yield name


def _subfolders(folder: str) -> list[str]:
    if is_url(folder):
        return []
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if entry.is_dir() and not is_hidden(entry.name)]
