"""Where a column's values come from: the file, a joined table or an expression."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rowfeed.schema.ops.cells import StoredType
from rowfeed.schema.ops.expressions.expression import Kind, Operand, Program, Read
from rowfeed.schema.ops.lookup import Lookup
from rowfeed.schema.ops.typed import STORED_AS, TypedColumn

KINDS: dict[StoredType | None, Kind] = {"number": "number", "date": "time", "text": "text"}


@dataclass(frozen=True, eq=False)
class FileValue:
    """`column` is None until it has been judged."""

    name: str
    position: int
    column: TypedColumn | None
    is_float32: bool = False

    @property
    def operand(self) -> Operand:
        if (column := self.column) is None:
            return Operand(None)
        may_be_codes = column.type == "integer" and not column.amount
        return Operand(KINDS[STORED_AS[column.type]], column.is_written, may_be_codes, self.is_float32)


@dataclass(frozen=True, eq=False)
class Match:
    """The row of a joined table that each row's keys find."""

    lookup: Lookup
    keys: Sequence["Value"]


@dataclass(frozen=True, eq=False)
class JoinedValue:
    name: str
    match: Match

    @property
    def operand(self) -> Operand:
        return Operand(KINDS.get(self.match.lookup.columns[self.name].stored, "text"))


@dataclass(frozen=True, eq=False)
class DerivedValue:
    """`name` is None for the condition of `where=`."""

    name: str | None
    text: str
    program: Program
    operands: Mapping[Read, "Value"]

    @property
    def operand(self) -> Operand:
        return Operand(self.program.kind)


Value: TypeAlias = FileValue | JoinedValue | DerivedValue
Step: TypeAlias = Value | Match


def uses(step: Step) -> Iterator[tuple[Step, bool]]:
    """What a step is made from, each with whether it is wanted as text."""
    match step:
        case Match():
            yield from zip(step.keys, (key.as_text for key in step.lookup.on), strict=True)
        case JoinedValue():
            yield step.match, False
        case DerivedValue():
            yield from ((value, read.as_text) for read, value in step.operands.items())


def with_all_they_use(steps: Iterable[Step]) -> list[Step]:
    """Each step once, after those that it is made from."""
    done: dict[Step, None] = {}
    waiting = list(steps)[::-1]
    while waiting:
        if lacking := [used for used, _ in uses(waiting[-1]) if used not in done]:
            waiting += lacking
        else:
            done[waiting.pop()] = None
    return list(done)
