"""Lines of JSON. The core reads those that are as expected, and leaves the others to Python's `json`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, NamedTuple

from rowfeed import _core
from rowfeed.arrays import Indices, forced_portable
from rowfeed.errors import counted, quoted
from rowfeed.formats.arrow.leaves import Leaf, misfit
from rowfeed.formats.json.shape import (
    DEEPEST,
    MOST_INNER_KEYS,
    MOST_KEYS,
    MOST_KEYS_IN_ALL,
    Shape,
    TooManyKeys,
)
from rowfeed.formats.lines.format import Syntax
from rowfeed.schema.values import Spelling
from rowfeed.storage.file import Bytes

NEVER_CLOSED = b"\x04"  # the row that stands for the lost end of an array
_LARGEST_SPELLED_WHOLE = 1e18
_LONGEST_CUT_TOKEN = len("-Infinit")
_MOST_VALUES = 1_000_000  # in a row for Python's `json`, which takes up to 100 bytes for each
_LONGEST_COPIED = 256  # characters of a value that fills the cells of a list


@dataclass(frozen=True)
class JsonSyntax(Syntax):
    shows_cut_rows = True


class JsonLeaf(NamedTuple):
    leaf: Leaf
    as_floats: bool  # by release 0.1's rules, one float among its numbers makes floats of all
    na_values: tuple[str, ...] | None  # the numbers that may stand for a whole list or object; None for any


class ParsedLine(NamedTuple):
    """A line that is not an object gives an empty one, and a `problem`."""

    value: dict[str, Any]
    problem: str = ""
    invalid_at: int | None = None  # the byte at which it stops being JSON, unless it is only cut short


class JsonLines(NamedTuple):
    """Line `i` starts at `starts[i]`, and ends at its line end, no later than `limits[i]`."""

    text: Bytes
    starts: Indices
    limits: Indices

    def parsed(self, lines: Sequence[int] | slice = slice(None)) -> list[ParsedLine]:
        return list(map(_parsed_within_limit, self._raw(lines)))

    def objects(self) -> list[dict[str, Any]]:
        """Of any size. A bad line gives an empty one."""
        return [_parsed(raw).value for raw in self._raw(slice(None))]

    def _raw(self, lines: Sequence[int] | slice) -> Iterator[bytes]:
        spans = zip(self.starts[lines].tolist(), self.limits[lines].tolist(), strict=True)
        return (self.text.data[start:limit].tobytes().splitlines()[0] for start, limit in spans)

    def shape(self, only: Sequence[str] = (), deepest: int = DEEPEST) -> Shape:
        """Where `only` has keys, the others are passed over. What lies `deepest` counts as text."""
        limits = MOST_KEYS + 1, MOST_INNER_KEYS + 1, MOST_KEYS_IN_ALL, deepest
        found, odd = _core.json_shape(*self, *limits, only, forced_portable())
        if found is None:
            raise TooManyKeys.in_all()
        if all(line.problem for line in self.parsed(odd.tolist())):
            shape = Shape.from_json(found)
        else:
            # All of them, since keys are in the order in which they first appear.
            shape = Shape.of_objects(
                [line.value for line in self.parsed() if not line.problem], only, deepest
            )
        shape.check_width()
        return shape

    def native_rows(self, leaves: Mapping[int, JsonLeaf], width: int) -> _core.Rows:
        """Each of `leaves` is by its first column. The other columns are empty."""
        parts = [
            (at, leaf.keys, leaf.shape, leaf.place, floats, leaf.stored == "list")
            for at, (leaf, floats, _) in leaves.items()
        ]
        return _core.json_rows(*self, width, parts, partial(self.spelled, leaves), forced_portable())

    def spelled(self, leaves: Mapping[int, JsonLeaf], lines: list[int]) -> list[tuple[list[str], str]]:
        """The cells of some lines, read in Python, each with its problem."""
        return [
            ([cell for leaf in leaves.values() for cell in _cells(value, leaf)], problem)
            for value, problem, _ in self.parsed(lines)
        ]


def _parsed_within_limit(raw: bytes) -> ParsedLine:
    if len(raw) <= _MOST_VALUES or raw.count(b",") <= _MOST_VALUES:
        return _parsed(raw)
    if (start := _parsed(raw[:_MOST_VALUES])).invalid_at is not None:
        return start
    return ParsedLine({}, f"this row is broken or unlike the others, and has over {_MOST_VALUES:,} values.")


def _parsed(raw: bytes) -> ParsedLine:
    if raw.strip() == NEVER_CLOSED:
        return ParsedLine({}, "the file is cut short: it ends here, and its array is not closed.")
    # Files that were joined have a byte order mark at each seam.
    line = str(raw, "utf-8", "replace").removeprefix("\ufeff").strip()
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        rest = line[error.pos :]
        found = quoted(" ".join(rest[:300].split()), 30) if rest else "the end of the line"
        reason = f"{error.msg.removesuffix(' at')} at character {error.pos + 1} of the row: {found}."
        is_last_token = len(rest) <= _LONGEST_CUT_TOKEN and "}" not in rest
        if line.startswith("{") and (is_last_token or error.msg.startswith("Unterminated")):
            return ParsedLine({}, f"this row is cut short, so it is not valid JSON. {reason}")
        offset = len(raw) - len(raw.lstrip()) + len(line[: error.pos].encode())
        return ParsedLine({}, f"this is not valid JSON. {reason}", offset)
    except (RecursionError, ValueError):
        return ParsedLine({}, "this JSON is nested too deeply, or has a number that is too long.")
    if isinstance(value, dict):
        return ParsedLine(value)
    return ParsedLine({}, f"expected a JSON object, found {quoted(' '.join(line[:300].split()))}.")


def _cells(value: Any, wanted: JsonLeaf) -> list[str]:
    leaf = wanted.leaf
    for key in leaf.keys:
        if not isinstance(value, dict):
            return [_displacing(value, "an object", wanted)] * leaf.size
        value = value.get(key)
    if leaf.place is not None and isinstance(value, list):
        value = value[leaf.place] if leaf.place < len(value) else None
    elif leaf.place:
        return [_displacing(value, "a list", wanted)]
    return _flattened(value, leaf.shape, wanted)


def _flattened(value: Any, shape: tuple[int, ...], wanted: JsonLeaf) -> list[str]:
    size = prod(shape)
    if value == [] and wanted.leaf.stored == "text":  # a label's list that is read whole has no tags
        return ["[]"]
    if not shape or (size == 1 and not isinstance(value, list)):
        return [_spelled(value, wanted.as_floats).encode(errors="replace").decode()]
    if not isinstance(value, list):
        return [_displacing(value, f"a list of {counted(shape[0], 'value')}", wanted)] * size
    if len(value) == shape[0]:
        return [cell for element in value for cell in _flattened(element, shape[1:], wanted)]
    return [misfit(len(value), shape[0]) if value else ""] * size


def _displacing(value: Any, expected: str, wanted: JsonLeaf) -> str:
    """What fills each cell of a list or object that is something else. No number passes for them all."""
    text = _spelled(value, wanted.as_floats)[:_LONGEST_COPIED].encode(errors="replace").decode()
    number, gaps = Spelling().number(text.strip()), wanted.na_values
    if number is None or gaps is None or number in map(Spelling().number, gaps):
        return text
    return f"{text} in place of {expected}"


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
