"""From the text of a flag to the value of a reader's option."""

import csv
import json
import re
from pathlib import Path

# The "=" of "<=50K" belongs to the label.
_PAIR_SEPARATOR = re.compile(r"(?<![<>!])=")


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
