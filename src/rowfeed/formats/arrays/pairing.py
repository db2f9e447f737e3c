"""Which file of labels goes with which file of features."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import TypeAlias

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, listed, printable, warn
from rowfeed.storage.file import File

_Key: TypeAlias = tuple[str | int, ...]
_AS_LISTS = "Pass both as lists of files, in the order in which they belong together."


def paired(files: list[File], labels: list[File], files_listed: bool, labels_listed: bool) -> list[File]:
    """`labels` in the order of `files`. Those that are `listed` were named one by one."""
    if len(files) != len(labels) or len(files) == 1:
        if not files_listed:
            _doubt_order(files)
        if not labels_listed:
            _doubt_order(labels)
        return labels
    are_listed, readings = files_listed and labels_listed, list(zip(_keys(files), _keys(labels), strict=True))
    for ours, theirs in readings:
        if len(set(ours)) == len(ours) and set(ours) == set(theirs):
            by_key = dict(zip(theirs, labels, strict=True))
            if ours != theirs and are_listed:
                at = next(at for at, key in enumerate(ours) if key != theirs[at])
                warn(
                    f"{printable(files[at].name)} gets the labels of {printable(labels[at].name)}, as the "
                    f"lists say, though its name goes with {printable(by_key[ours[at]].name)}. Pass label= "
                    "as a glob to match them by name, or rename the files if the lists are right."
                )
            return labels if are_listed or old_rules() else [by_key[key] for key in ours]
    if are_listed:
        return labels
    for ours, theirs in readings if not old_rules() else ():
        if len(set(ours)) == len(ours) and set(ours) & set(theirs):
            lone = next(file for file, key in zip(files, ours, strict=True) if key not in theirs)
            raise DataError(
                f"none of the files of labels, {listed(_names(labels), 4)}, goes with this one by name, "
                f"though some go with others.\n{_AS_LISTS}",
                path=lone.name,
            )
    warn(
        f"The names do not say which labels go with which features, so {listed(_names(files), 3)} get the "
        f"labels of {listed(_names(labels), 3)}, in this order. {_AS_LISTS}"
    )
    return labels


def _doubt_order(files: list[File]) -> None:
    """Rows that meet their labels end to end depend on the order, and a pattern's is that of text."""
    numbered = sorted(files, key=lambda file: [(isinstance(part, str), part) for part in _parts(file.name)])
    for file, expected in zip(files, numbered, strict=True):
        if file is not expected:
            warn(
                f"{printable(file.name)} is read before {printable(expected.name)}, since names are sorted "
                f"as text, and rows meet their labels in that order. {_AS_LISTS}"
            )
            return


def _keys(files: Sequence[File]) -> list[list[_Key]]:
    """Two readings of what tells these files apart: all that differs in their paths, and its numbers."""
    parts = [_parts(file.name) for file in files]
    start = _shared(parts)
    end = _shared([own[start:][::-1] for own in parts])
    keys = [own[start : len(own) - end] for own in parts]
    return [keys, [tuple(part for part in key if isinstance(part, int)) for key in keys]]


def _parts(path: str) -> _Key:
    """Its numbers and single letters."""
    return tuple(int(part) if part.isdecimal() else part for part in re.findall(r"\d+|[^\W_]", path.lower()))


def _names(files: Sequence[File]) -> list[str]:
    return [os.path.basename(file.name) for file in files]


def _shared(keys: list[_Key]) -> int:
    """How many parts they all start with."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*keys, strict=False))))
