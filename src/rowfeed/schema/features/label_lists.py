"""Several labels in one cell: `[1, 0, 0]`, or tags such as `[0, 2]`, `["a", "b"]` and `a|b`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Seeds
from rowfeed.compat import old_rules
from rowfeed.errors import counted, listed, quoted
from rowfeed.schema.faults import Fault, FaultMessage, cell_message
from rowfeed.schema.features.feature import Positions
from rowfeed.schema.features.target import Label, Target
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.values import Spelling, conventions, tidy

_BRACKETS = ("[]", "()", "{}")
_ITEM = r"""'([^']*)'|"([^"]*)"|([^%s'"\s][^%s]*)"""
_BY_COMMAS, _BY_SPACES = re.compile(_ITEM % (",", ",")), re.compile(_ITEM % (",", r",\s"))
# Which of a label's stored lists are taken whole, as text. The others give a column for each place.
WholeLists: TypeAlias = Literal["none", "uneven", "all"]


def whole_lists(options: Mapping[str, Any], known: Target | None) -> WholeLists:
    """`known` is the target of `like=`."""
    if known:
        return "all" if isinstance(known, LabelLists) else "none"
    if old_rules() or options.get("task") != "multilabel":
        return "none"
    return "uneven" if options.get("classes") is None else "all"


def is_bracketed(cell: str) -> bool:
    return cell[:1] + cell[-1:] in _BRACKETS


def items_of(cell: str, separator: str) -> list[str]:
    """Between brackets they are as JSON, Python or NumPy writes them. Else any `separator` parts them."""
    if not is_bracketed(cell):
        return [item for item in map(tidy, cell.split(separator) if separator else [cell]) if item]
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(cell), list):
            return [tidy(item if isinstance(item, str) else json.dumps(item)) for item in items]
    pattern = _BY_COMMAS if "," in cell else _BY_SPACES
    return [tidy("".join(groups)) for groups in pattern.findall(cell[1:-1])]


def tag_of(item: str) -> Label:
    """A whole number is one tag however it is written."""
    return int(found[1]) if (found := re.fullmatch(r"(0|-?[1-9]\d{0,99})(\.0*)?", item)) else item


@dataclass(frozen=True)
class LabelLists(Target, kind="label_lists"):
    """`y` has `width` columns. A cell names some of `tags`, or without those it gives every value."""

    width: int = 0
    tags: tuple[Label, ...] = ()
    separator: str = ""  # of lists without brackets
    are_numbered: bool = False  # whether cells give each tag's place in `tags`, and not its name
    gaps: tuple[str, ...] = ()  # the `na_values`

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"{self.names[0]}[{key}]" for key in self.tags or range(self.width))

    @property
    def is_looked_up(self) -> bool:
        return True

    def knows(self, cell: str, spelling: Spelling) -> bool:
        return self._fill(cell, np.empty(self.width)) is None

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        return {"y": Field(np.dtype(np.float32), (self.width,))}

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        pass

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        position, y, faults = positions[self.names[0]], out["y"], []
        rows_of: dict[str, list[int]] = {}
        for row, cell in enumerate(cells.native.texts(position, conventions((), Spelling()))):
            rows_of.setdefault(cell, []).append(row)
        for cell, rows in rows_of.items():
            y[rows[0]] = 0
            if problem := self._fill(cell, y[rows[0]]):
                faults += [Fault(row, position, *problem) for row in rows]
            y[rows[1:]] = y[rows[0]]
        return faults

    def message(self, fault: Fault, column: str) -> FaultMessage:
        message = cell_message(fault, column)
        if fault.problem == "unknown_tag":
            reason = f"the tag {quoted(fault.text)} is not one of the known ones: {listed(self.tags)}."
            return message._replace(reason=reason)
        return message

    def traits(self) -> dict[str, Any]:
        return super().traits() | {"the number of labels": self.width, "the classes": self.tags}

    @cached_property
    def _places(self) -> dict[Label, int]:
        by_number: dict[Label, int] = {place: place for place in range(self.width * self.are_numbered)}
        return by_number | {tag_of(str(tag)): place for place, tag in enumerate(self.tags)}

    def _fill(self, cell: str, y: Any) -> tuple[str, str] | None:
        """Returns any problem, and its text."""
        is_gap = cell in self.gaps or (_core.is_marker(cell) and cell not in self._places)
        if is_gap or not (cell or (self.tags and self.separator)):  # no brackets show an empty list
            return "no_label", cell
        items = items_of(cell, self.separator)
        if not self.tags and len(items) != self.width:
            return "misfit", f"expected {counted(self.width, 'label')}, found {len(items):,}: {quoted(cell)}."
        for place, item in enumerate(items):
            if not self.tags:
                if (value := Spelling().number(item)) is None or not 0 <= value <= 1:
                    return "not_binary", item
                y[place] = value
            elif (known := self._places.get(tag_of(item))) is None:
                return "unknown_tag", item
            else:
                y[known] = 1
        return None
