"""Lines of JSON. The core reads those that are as expected, and leaves the others to Python's `json`."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from rowfeed import _core
from rowfeed.arrays import Indices, forced_portable
from rowfeed.errors import quoted
from rowfeed.formats.arrow.leaves import Leaf, misfit
from rowfeed.formats.json.shape import DEEPEST, MOST_INNER_KEYS, MOST_KEYS, Shape
from rowfeed.storage.file import Bytes

_LARGEST_SPELLED_WHOLE = 1e18


class JsonLeaf(NamedTuple):
    leaf: Leaf
    as_floats: bool  # whether any of its numbers is a float, which makes floats of all


class ParsedLine(NamedTuple):
    """A line that is not an object gives an empty one, and a `problem`."""

    value: dict[str, Any]
    problem: str = ""


class JsonLines(NamedTuple):
    """Line `i` starts at `starts[i]`, and ends at its line end, no later than `limits[i]`."""

    text: Bytes
    starts: Indices
    limits: Indices

    def parsed(self, lines: Sequence[int] | slice = slice(None)) -> list[ParsedLine]:
        spans = zip(self.starts[lines].tolist(), self.limits[lines].tolist(), strict=True)
        return [_parsed(self.text.data[start:limit].tobytes().splitlines()[0]) for start, limit in spans]

    def shape(self) -> Shape:
        found, odd = _core.json_shape(*self, MOST_KEYS + 1, MOST_INNER_KEYS + 1, DEEPEST, forced_portable())
        if all(line.problem for line in self.parsed(odd.tolist())):
            return Shape.from_json(found)
        # All of them, since keys are in the order in which they first appear.
        return Shape.of_values([line.value for line in self.parsed() if not line.problem])

    def native_rows(self, leaves: Mapping[int, JsonLeaf], width: int) -> _core.Rows:
        """Each of `leaves` is by its first column. The other columns are empty."""
        parts = [(at, leaf.keys, leaf.shape, leaf.place, floats) for at, (leaf, floats) in leaves.items()]
        return _core.json_rows(*self, width, parts, partial(self.spelled, leaves), forced_portable())

    def spelled(self, leaves: Mapping[int, JsonLeaf], lines: list[int]) -> list[tuple[list[str], str]]:
        """The cells of some lines, read in Python, each with its problem."""
        return [
            ([cell for leaf in leaves.values() for cell in _cells(value, *leaf)], problem)
            for value, problem in self.parsed(lines)
        ]


def _parsed(raw: bytes) -> ParsedLine:
    # Files that were joined have a byte order mark at each seam.
    line = str(raw, "utf-8", "replace").removeprefix("\ufeff").strip()
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        found = quoted(line[error.pos :], 30) if error.pos < len(line) else "the end of the line"
        reason = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}: {found}."
        return ParsedLine({}, f"this is not valid JSON. {reason}")
    except (RecursionError, ValueError):
        return ParsedLine({}, "this JSON is nested too deeply, or has a number that is too long.")
    if isinstance(value, dict):
        return ParsedLine(value)
    return ParsedLine({}, f"expected a JSON object, found {quoted(line)}.")


def _cells(value: Any, leaf: Leaf, as_floats: bool) -> list[str]:
    for key in leaf.keys:
        value = value.get(key) if isinstance(value, dict) else value
    if leaf.place is not None and isinstance(value, list):
        value = value[leaf.place] if leaf.place < len(value) else None
    return _flattened(value, leaf.shape, as_floats)


def _flattened(value: Any, shape: tuple[int, ...], as_floats: bool) -> list[str]:
    """A value of the wrong form fills each cell that it displaces."""
    if not shape or not isinstance(value, list):
        return [_spelled(value, as_floats).encode(errors="replace").decode()] * prod(shape)
    if len(value) == shape[0]:
        return [cell for element in value for cell in _flattened(element, shape[1:], as_floats)]
    return [misfit(len(value), shape[0]) if value else ""] * prod(shape)


def _spelled(value: Any, as_floats: bool) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value or value in ([], {}):
        return ""
    if as_floats and type(value) is int:
        value = float(str(value))
    if not isinstance(value, float):
        return json.dumps(value, ensure_ascii=False)
    # As the core spells a stored number.
    if value.is_integer() and abs(value) < _LARGEST_SPELLED_WHOLE:
        return str(int(value))
    return next(text for digits in (15, 16, 17) if float(text := f"{value:.{digits}g}") == value)
