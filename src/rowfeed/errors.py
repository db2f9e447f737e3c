"""How rowfeed tells a user that something is wrong."""

import sys
import warnings
from collections.abc import Collection, Iterable
from functools import partial
from importlib import import_module
from itertools import islice
from numbers import Integral
from types import FrameType
from typing import Any


class DataError(ValueError):
    """Bad input. `path`, `line` (1-based, as an editor counts) and `column` say where, if known.

    Formats that have no lines give `row`, counted from 0 within the file.
    """

    def __init__(
        self,
        problem: str,
        *,
        path: str | None = None,
        line: int | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        self.problem, self.path, self.line, self.row, self.column = problem, path, line, row, column
        where = place(path, line, row, column)
        super().__init__(_printable_lines(f"{where}: {problem}" if where else problem))

    def __reduce__(self) -> tuple[Any, ...]:
        located = partial(type(self), path=self.path, line=self.line, row=self.row, column=self.column)
        return located, (self.problem,), self.__dict__


class DataWarning(UserWarning):
    """Something about the data that a user should know, but that does not stop the work."""


def place(path: str | None, line: int | None, row: int | None, column: str | None) -> str:
    """A position as messages spell it: `train.csv, line 7, column "age"`."""
    parts = [
        path and printable(path),
        line is not None and f"line {line}",
        row is not None and f"row {row}",
        column is not None and f"column {quoted(column)}",
    ]
    return ", ".join(part for part in parts if part)


def warn(message: str) -> None:
    """Give a `DataWarning` that points at the user's own line."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("rowfeed."):
        level, frame = level + 1, frame.f_back
    warnings.warn(_printable_lines(message), DataWarning, stacklevel=level)


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a file's content cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _printable_lines(message: str) -> str:
    """For whatever part of a message was not escaped where it was written."""
    return "\n".join(map(printable, message.split("\n")))


def quoted(value: object, limit: int | None = 60) -> str:
    """A user's value for a message: text is escaped, shortened and put in quotes."""
    if not isinstance(value, str):
        return printable(str(value))
    return f'"{printable(value[:limit])}{"..." if value[:limit] != value else ""}"'


def listed(values: Collection[object], limit: int = 12) -> str:
    """The first of a user's values for a message, with a count of the rest."""
    shown = ", ".join(quoted(value) for value in islice(values, limit))
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """`1 row`, `2,000 rows`, `3 classes`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def check_choice(option: str, value: object, allowed: Iterable[object]) -> None:
    """Refuse a value of `option` that is not one of `allowed`."""
    choices = list(allowed)
    if value not in choices:
        raise ValueError(f"{option}= must be one of {listed(choices)}, not {quoted(value)}.")


def check_format(what: str, found: object, known: int, path: str | None = None) -> None:
    """Refuse something that was stored in a format version that this release does not read."""
    if found not in range(1, known + 1):
        read = f"{'up to ' * (known > 1)}format {known}"
        raise DataError(
            f"this {what} has format {quoted(found)}, and this rowfeed reads {read}. Upgrade rowfeed.",
            path=path,
        )


def import_extra(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}, which is not installed. Run: pip install "rowfeed[{extra}]"',
            name=error.name,
        ) from None


class WrongKind(TypeError, ValueError):
    """An option's value. Callers catch the one from a loader's options, and the other from a reader's."""


def whole_number(option: str, value: object, least: int | None = 1) -> int:
    """`value` as a plain `int`, which JSON can hold, or an error that names `option`."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise WrongKind(f"{option}= must be a whole number, not {quoted(value)}.")
    if least is not None and int(value) < least:
        raise ValueError(f"{option}= must be {least} or more, not {value}.")
    return int(value)


def check_counts(**counts: int | None) -> None:
    """Refuse each option that is given, and is not a whole number from 1."""
    for option, count in counts.items():
        if count is not None:
            whole_number(option, count)
