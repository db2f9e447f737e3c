"""An expression as it was typed, before any table is known, and how a mistake in it is shown."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from unicodedata import combining, east_asian_width

from rowfeed.errors import DataError, printable

_CONTEXT = 45  # characters shown on each side of a mistake


class Node(NamedTuple):
    """`op` is "column", "literal", an operator, or a function's name. It was typed from `start` to `end`.

    `value` is a column's name, a literal's value, or the type of a cast.
    """

    op: str
    start: int
    end: int
    args: tuple["Node", ...] = ()
    value: Any = None

    def walk(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting.extend(reversed(node.args))


class Interval(NamedTuple):
    months: int
    micros: int


class Misuse(Exception):
    """A mistake that is found by code that does not know its place."""


class Script(NamedTuple):
    """The text of an expression, and the option that it was given to."""

    text: str
    option: str

    def of(self, node: Node) -> str:
        """The text of `node`, for a message."""
        text = " ".join(self.text[node.start : node.end].split())
        return printable(text if len(text) <= 60 else text[:57] + "...")

    def mistake(self, node: Node, problem: str) -> DataError:
        def shown(start: int, end: int) -> str:
            return printable("".join(" " if char.isspace() else char for char in self.text[start:end]))

        first, end = max(node.start - _CONTEXT, 0), min(node.end, node.start + _CONTEXT)
        before, marked = "..." * (first > 0) + shown(first, node.start), shown(node.start, end)
        after = shown(end, end + _CONTEXT) + "..." * (end + _CONTEXT < len(self.text))
        return DataError(
            f"{self.option}, character {node.start + 1}: {problem}\n"
            f"    {before}{marked}{after}\n    {' ' * _width(before)}{'^' * max(_width(marked), 1)}"
        )


def _width(text: str) -> int:
    return sum(2 if east_asian_width(char) in "WF" else not combining(char) for char in text)
