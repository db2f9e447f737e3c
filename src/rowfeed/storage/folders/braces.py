"""Names that are written out by braces, as in a shell: `train-{0000..0099}.tar` and `{train,val}.csv`."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from math import prod

from rowfeed.errors import printable
from rowfeed.storage.remote.urls import redacted

MOST_NAMES = 1_000_000
_MOST_DEPTH = 16
_RANGE = re.compile(r"(\d{1,40})\.\.(\d{1,40})(?:\.\.0*([1-9]\d{0,40}))?|([a-z]\.\.[a-z]|[A-Z]\.\.[A-Z])")


def has_braces(path: str) -> bool:
    """Those with neither a range nor a comma in them are plain characters."""
    return "{" in path and next(_groups(path), None) is not None


def brace_expansions(pattern: str) -> list[str]:
    """In order, with the last braces changing fastest. A leading zero gives all numbers one width."""
    if _count(pattern, 0) > MOST_NAMES:
        raise ValueError(
            f"{printable(redacted(pattern))}: the braces stand for more than {MOST_NAMES:,} names. "
            "Narrow their ranges."
        )
    return _expansions(pattern)


def _groups(text: str) -> Iterator[tuple[int, int, Sequence[str] | re.Match[str]]]:
    """The outermost braces that mean something: their start, their end, and their choices or range."""
    found: list[tuple[int, int, Sequence[str] | re.Match[str]]] = []
    opened: list[list[int]] = []  # where each open brace and its commas are
    for mark in re.finditer("[{,}]", text):
        if mark[0] == "{":
            opened.append([mark.start()])
        elif opened:
            opened[-1].append(mark.start())
        if mark[0] == "}" and opened:
            cuts = opened.pop()
            choices = [text[cuts[at] + 1 : cuts[at + 1]] for at in range(len(cuts) - 1)]
            if meant := choices if choices[1:] else _RANGE.fullmatch(choices[0]):
                found = [*(group for group in found if group[0] < cuts[0]), (cuts[0], mark.end(), meant)]
    return iter(found)


def _count(text: str, depth: int) -> int:
    if depth > _MOST_DEPTH:
        return MOST_NAMES + 1
    return prod(
        _length(_steps(meant))
        if isinstance(meant, re.Match)
        else sum(_count(one, depth + 1) for one in meant)
        for _, _, meant in _groups(text)
    )


def _expansions(text: str) -> list[str]:
    names, done = [""], 0
    for start, end, meant in _groups(text):
        choices = _spelled(meant) if isinstance(meant, re.Match) else [*chain(*map(_expansions, meant))]
        names, done = [name + text[done:start] + choice for name in names for choice in choices], end
    return [name + text[done:] for name in names]


def _steps(found: re.Match[str]) -> range:
    first, last = map(ord, found[4].split("..")) if found[4] else (int(found[1]), int(found[2]))
    way = 1 if first <= last else -1
    return range(first, last + way, way * int(found[3] or 1))


def _length(steps: range) -> int:
    """`len` fails past 2^63."""
    return (steps[-1] - steps[0]) // steps.step + 1


def _spelled(found: re.Match[str]) -> list[str]:
    if found[4]:
        return [*map(chr, _steps(found))]
    ends = found[1], found[2]
    width = max(map(len, ends)) if any(len(end) > 1 and end[0] == "0" for end in ends) else 0
    return [str(number).zfill(width) for number in _steps(found)]
