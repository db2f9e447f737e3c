"""From the text of a flag to the value of a reader's option."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import rowfeed

# The "=" of "<=50K" belongs to the label.
_PAIR_SEPARATOR = re.compile(r"(?<![<>!])=")
_JOIN = re.compile(r"(?P<keys>[^=]+)=(?P<path>.+?)(?:,prefix=(?P<prefix>[^/]*))?", re.DOTALL)


def items(values: list[str]) -> list[str]:
    """Repeats or commas. An item that holds a comma goes in double quotes, as in a CSV file."""
    return [item for row in csv.reader(values, skipinitialspace=True) for item in row or [""]]


def names(values: list[str]) -> list[str]:
    """As `items`, but a comma before a space is part of a name, as in `price, net`."""
    return [name for one in values for name in (items([one]) if '"' in one else re.split(",(?! )", one))]


def one_or_several(values: list[str]) -> str | list[str]:
    given = names(values)
    return given[0] if len(given) == 1 else given


def list_or_file(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 and Path(values[0]).is_file() else one_or_several(values)


def missing_markers(values: list[str]) -> list[str]:
    for value in values:
        if re.fullmatch(r"[+-]?\d+,\d+", value):
            raise ValueError(
                f"{value} could be two values or one with a decimal comma. "
                f"Repeat the flag for two, or write '\"{value}\"' for one."
            )
    return items(values)


def numbers(values: list[str]) -> list[float]:
    return [float(item) for item in items(values)]


def picture_size(value: str) -> int | tuple[int, ...]:
    """`224`, or height and width as `224,320` or `224x320`."""
    sides = tuple(int(side) for side in re.split("[x,]", value))
    return sides[0] if len(sides) == 1 else sides


def character(value: str) -> str:
    """A tab is hard to type, so `tab` and `\\t` stand for it."""
    return "\t" if value in ("tab", r"\t") else value


def or_none(value: str) -> str | None:
    return None if value.lower() in ("none", "") else value


def or_false(value: str) -> str | bool:
    return or_none(value) or False


def token(value: str) -> int | str:
    """Digits are an id."""
    return int(value) if re.fullmatch(r"-?\d+", value) else value


def pairs(values: list[str]) -> dict[str, object]:
    """`KEY=VALUE`, repeated, or a JSON object."""
    mapping: dict[str, object] = {}
    for value in values:
        if value.startswith("{"):
            mapping |= json.loads(value)
        elif len(pair := _PAIR_SEPARATOR.split(value, maxsplit=1)) == 2:
            mapping[pair[0]] = pair[1]
        else:
            raise ValueError("write KEY=VALUE, or a JSON object.")
    return mapping


def marks(values: list[str]) -> object:
    """One mark for all columns, or `COLUMN=MARK` for each of some."""
    return values[-1] if all(len(value) <= 1 for value in values) else pairs(values)


def settings(values: list[str]) -> dict[str, object]:
    """As `pairs`, with true and false as themselves: the text "false" would count as true."""
    switches = {"true": True, "false": False}
    return {key: switches.get(str(value).lower(), value) for key, value in pairs(values).items()}


def conditions(values: list[str]) -> str:
    """A row must meet them all."""
    return values[0] if len(values) == 1 else " and ".join(f"({value})" for value in values)


def expressions(values: list[str]) -> dict[str, object]:
    """`NAME=EXPRESSION`, repeated, or a JSON object. Commas belong to the expression."""
    derived: dict[str, object] = {}
    for value in values:
        if not re.match(r"\{|[^=]*[^=<>!]=", value):
            raise ValueError("write NAME=EXPRESSION, such as 'rate=clicks / views'.")
        for name, expression in pairs([value]).items():
            if name.strip() in derived:
                raise ValueError(f"{name.strip()} is derived twice. Give each expression a name of its own.")
            derived[name.strip()] = expression.strip() if isinstance(expression, str) else expression
    return derived


def joins(values: list[str]) -> list[Any]:
    """`KEY[:ITS_KEY],...=PATH[,prefix=TEXT]`, or the arguments of a `Join` as a JSON object."""
    return [rowfeed.Join(**_join_arguments(value)) for value in values]


def _join_arguments(value: str) -> dict[str, Any]:
    if value.startswith("{"):
        arguments: dict[str, Any] = json.loads(value)
        if not arguments.keys() >= {"source", "on"}:
            raise ValueError('a JSON object needs "source" and "on", and may have the rest of rf.Join.')
        return arguments
    if not (found := _JOIN.fullmatch(value)):
        raise ValueError("write KEY=PATH, such as item_id=items.csv, or a JSON object.")
    keys = [key.partition(":") for key in names([found["keys"]])]
    on, right_on = [ours for ours, _, _ in keys], [theirs or ours for ours, _, theirs in keys]
    return {"source": found["path"], "on": on, "right_on": right_on, "prefix": found["prefix"] or ""}


def sequences(values: list[str]) -> list[str] | dict[str, str | None]:
    """Each `NAME`, or `NAME=COLUMN` to share that column's vocabulary."""
    given = {name: column or None for name, column in _assignments(values)}
    return given if any(given.values()) else list(given)


def texts(values: list[str]) -> str | list[str] | dict[str, str]:
    """One column, a pair, or `KEY=COLUMN` for each of several."""
    given = _assignments(values)
    if not any(column for _, column in given):
        return one_or_several(values)
    return {key: column or key for key, column in given}


def lengths(values: list[str]) -> int | dict[str, int]:
    """One length for all, or `COLUMN=N` for each of some."""
    given = [item.rpartition("=") for item in names(values)]
    if len({bool(name) for name, _, _ in given}) > 1 or not all(n.lstrip("-").isdecimal() for *_, n in given):
        raise ValueError("write one whole number, or COLUMN=N for each column.")
    by_column = {name: int(length) for name, _, length in given}
    return by_column.get("", by_column)


def _assignments(values: list[str]) -> list[tuple[str, str]]:
    return [(name, value) for name, _, value in (item.partition("=") for item in names(values))]
