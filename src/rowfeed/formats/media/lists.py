"""Which files there are and what each is labelled: from a glob or a list."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rowfeed.errors import DataError, counted, quoted
from rowfeed.formats.media.kinds import MediaKind
from rowfeed.schema.features.media.one_file import SKIP
from rowfeed.storage.files import Options, spelled
from rowfeed.storage.local import not_found
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.failures import missing
from rowfeed.storage.remote.urls import is_url
from rowfeed.table.media.labels import UNEVEN_LABELS, LabelColumn, is_gap
from rowfeed.table.table import Table


class FileList(NamedTuple):
    """`listing` is the table that names the files, and `faults` say what is wrong with any of the rows."""

    kind: MediaKind
    name: str
    paths: PathList
    labels: Mapping[str, LabelColumn] = {}
    listing: Table | None = None
    faults: Mapping[int, str] = {}
    masks: PathList | None = None


def from_paths(kind: MediaKind, given: Iterable[Any], root: str, storage_options: Options) -> FileList:
    paths = PathList(root, map(spelled, given), storage_options)
    if not len(paths):
        raise DataError(f"the list of {kind.noun}s is empty.")
    more = f" and {counted(len(paths) - 1, f'more {kind.noun}')}" if len(paths) > 1 else ""
    return FileList(kind, paths.name(0) + more, paths)


def check_all_exist(files: FileList) -> None:
    if (row := files.paths.first_missing()) is None:
        return
    name = files.paths.name(row)
    if os.path.isdir(name):
        raise DataError(
            f"this is a folder. Pass one folder by itself, or a list of {files.kind.option} files.", path=name
        )
    error = missing(name) if is_url(name) else not_found(name)
    if len(files.paths) > 1:
        error.args = (f"{error} If the paths start from another folder, pass it as root=. Pass {SKIP}",)
    raise error


def with_labels(files: FileList, labels: ArrayLike, skips: bool) -> FileList:
    noun = files.kind.noun
    try:
        values = np.asarray(labels)
    except ValueError:
        raise DataError(UNEVEN_LABELS) from None
    if not values.ndim:
        raise TypeError(f"labels= takes one label for each {noun}. To name a table's column, pass label=.")
    if len(values) != len(files.paths):
        raise DataError(f"there are {counted(len(files.paths), noun)} and {counted(len(values), 'label')}.")
    may_have_gaps = values.dtype.kind in "OU" and values.ndim == 1
    for row, value in enumerate(np.asarray(labels, object) if may_have_gaps else ()):
        if is_gap(value) and not skips:
            raise DataError(f"its label is missing ({quoted(value)}).", path=files.paths.name(row))
    return files._replace(labels={"label": LabelColumn.of(labels)})
