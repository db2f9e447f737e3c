"""The fields of samples' JSON members, as columns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Ragged
from rowfeed.formats.json.columns import JsonChoices, JsonColumns
from rowfeed.formats.json.lines import JsonLines
from rowfeed.formats.json.shape import MOST_INNER_KEYS, Shape
from rowfeed.schema.naming import loosely

_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


def json_lines(members: Mapping[str, Sequence[bytes]], count: int) -> JsonLines:
    """A line for each sample: an object with each member, whatever it holds, under its column's name."""
    cells = [
        [b'"%b":%b' % (key, content.translate(_ONE_LINE) or b"null") for content in contents]
        for key, contents in zip(map(_escaped, members), members.values(), strict=True)
    ]
    lines = Ragged.of_bytes(
        [b"{%b}\n" % b",".join(row) for row in zip(*cells, strict=True)] or [b"{}\n"] * count
    )
    return JsonLines(np.array(lines.values), lines.starts, lines.starts + lines.lengths)


def _escaped(name: str) -> bytes:
    return "".join(char if char.isalnum() else f"\\u{min(ord(char), 0xFFFD):04x}" for char in name).encode()


class JsonFields:
    """A field has its own name, unless that is `taken` or is in two members: then it is `json.<field>`.

    It has that name too where the options say so. `shape` is that of `json_lines`.
    """

    def __init__(
        self, shape: Shape, taken: Collection[str], asked: Collection[str], choices: JsonChoices
    ) -> None:
        objects = {
            member: inner
            for member, inner in shape.fields.items()
            if inner.form is dict and 0 < len(inner.fields) <= MOST_INNER_KEYS
        }
        counts = Counter(
            [*taken, *shape.fields, *(key for inner in objects.values() for key in inner.fields)]
        )
        named, shown = {*map(loosely, asked)}, Shape(objects=max(1, shape.objects))
        self._member_of: dict[str, str] = {}  # by the fields that have their own names

        def is_named(path: str) -> bool:
            path = loosely(path)
            return any(name == path or name.startswith((f"{path}.", f"{path}[")) for name in named)

        for member, inner in shape.fields.items():
            if member not in objects:
                shown.fields[member] = inner
                continue
            within = {}
            for key, field in inner.fields.items():
                if counts[key] > 1 or member in named or is_named(f"{member}.{key}"):
                    within[key] = field
                if counts[key] == 1 and (key not in within or is_named(key)):
                    shown.fields[key], self._member_of[key] = field, member
            if within:
                shown.fields[member] = replace(inner, fields=within)
        self._columns = JsonColumns(shown, choices) if shown.fields else None
        self._whole = [member for member in shape.fields if member in shown.fields]
        self.types = self._columns.types if self._columns else {}
        self.digest = [self._columns and self._columns.digest, self._member_of]

    def members(self, columns: Collection[int]) -> set[str]:
        """Those that hold these columns, which count from the first field."""
        leaves = self._columns.holding(columns).values() if self._columns else ()
        return {self._member_of.get(leaf.keys[0], leaf.keys[0]) for leaf in leaves}

    def own_name(self, name: str) -> str | None:
        """That of `json.<field>`."""
        for member in dict.fromkeys(self._member_of.values()):
            if name.startswith(f"{member}.") and (own := name[len(member) + 1 :]) in self.types:
                return own
        return None

    def native_rows(self, lines: JsonLines, columns: Collection[int], first: int) -> _core.Rows:
        """With the fields from the position `first` on."""
        leaves = {}
        for at, wanted in self._columns.wanted(columns).items() if self._columns else ():
            keys = wanted.leaf.keys
            keys = (self._member_of[keys[0]], *keys) if keys[0] in self._member_of else keys
            leaves[first + at] = wanted._replace(leaf=replace(wanted.leaf, keys=keys))
        return lines.native_rows(leaves, first + len(self.types))

    def record(self, members: Mapping[str, Any]) -> dict[str, Any]:
        """From one of the objects of `json_lines`."""
        own = (pair for value in members.values() if isinstance(value, dict) for pair in value.items())
        return dict(own) | {member: members[member] for member in self._whole if member in members}
