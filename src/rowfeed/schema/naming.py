"""Finding the columns that a user, or a schema, names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from rowfeed.errors import DataError, counted, listed, quoted
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.values import tidy


def loosely(name: str) -> str:
    """A name without its case and padding."""
    return " ".join(tidy(name).casefold().split())


def near_twins(values: Iterable[str]) -> list[list[str]]:
    """Groups of values that differ only by case, width or a final dot."""
    groups = defaultdict(list)
    for value in values:
        groups[loosely(unicodedata.normalize("NFKC", value)).rstrip(".")].append(value)
    # Single letters in both cases are the classes of a handwriting set.
    return [group for key, group in groups.items() if len(group) > 1 and len(key) > 1]


def folder_classes(names: Iterable[str]) -> tuple[str, ...]:
    """The classes that these folders are, in one order whichever form of Unicode their names have."""
    return tuple(dict.fromkeys(map(tidy, sorted(names, key=partial(unicodedata.normalize, "NFC")))))


def numbered_names(count: int) -> tuple[str, ...]:
    """The names of the columns of a file that has no header."""
    return tuple(map(str, range(count)))


def as_list(given: Any) -> list[Any]:
    """An option that takes one value or several."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def classes_given(given: Any) -> tuple[Any, ...]:
    """`classes=`, which lists them, or is the path of a file with one a line."""
    if isinstance(given, str | PathLike):
        given = [line for line in Path(given).expanduser().read_text("utf-8-sig").split("\n") if line.strip()]
    plain = (label.item() if hasattr(label, "item") else label for label in as_list(given))
    classes = tuple(tidy(label) if isinstance(label, str) else label for label in plain)
    if len(set(classes)) < len(classes):
        raise ValueError(f"classes= names a class twice: {listed(classes)}.")
    return classes


class ColumnNames:
    """A table's columns, in order."""

    def __init__(self, types: Mapping[str, ColumnType], path: str) -> None:
        self.types, self.names, self.path = types, tuple(types), path
        self.positions = {name: position for position, name in enumerate(types)}
        self._alike = defaultdict(list)
        for name in types:
            self._alike[loosely(str(name))].append(name)  # the keys of a user's samples may be numbers

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its case or padding where that leaves no doubt."""
        position = self.positions.get(name)
        alike = self._alike.get(loosely(name), []) if position is None else [self.names[position]]
        if len(alike) > 1 or (alike and self.types[alike[0]].repeated):
            raise DataError(
                f"several columns are named {quoted(name)}. Choose one by position, or pass names=.",
                path=self.path,
            )
        return alike[0] if alike else None

    def resolve(self, option: str, given: Any) -> list[str]:
        """The columns that an option means. The name of a list or an object stands for all that it holds."""
        return list(dict.fromkeys(name for column in as_list(given) for name in self._meant(option, column)))

    def resolve_one(self, option: str, given: Any) -> str | None:
        names = self.resolve(option, given)
        if len(names) > 1:
            raise ValueError(f"{option}= takes one column, not {listed(names)}.")
        return names[0] if names else None

    def check_usable(self, name: str) -> None:
        if reason := self.types[name].unusable:
            raise DataError(f"it cannot be used, as {reason}.", column=name)

    def missing(self, name: str, needed_by: str) -> DataError:
        near = get_close_matches(name, self.names, 1)
        hint = f" Did you mean {quoted(near[0])}?" if near else ""
        if self.names == numbered_names(len(self.names)):
            hint = " The file was read as having no header: give a position, or pass names= or header=True."
        if len(self.names) == 1:
            hint += " If the file has several columns, pass sep=."
        return DataError(
            f"there is no column {quoted(name)}, which {needed_by} names. The columns are "
            f"{listed(self.names, 20)}.{hint}",
            path=self.path,
            column=name,
        )

    def _meant(self, option: str, column: Any) -> list[str]:
        count = len(self.names)
        if isinstance(column, str):
            if (name := self.find(column)) is not None:
                return [name]
            if inner := [name for name in self.names if name.startswith((f"{column}[", f"{column}."))]:
                return inner
            if not re.fullmatch(r"-?\d+", column):
                raise self.missing(column, f"{option}=")
        elif not isinstance(column, Integral) or isinstance(column, bool):
            raise TypeError(f"{option}= takes names or positions of columns, not {quoted(column)}.")
        if not -count <= int(column) < count:
            raise DataError(
                f"{option}={column} is out of range: there are {counted(count, 'column')}, counted from 0.",
                path=self.path,
            )
        return [self.names[int(column)]]
