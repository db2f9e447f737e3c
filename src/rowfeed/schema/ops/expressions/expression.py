"""An SQL expression: parsed once, compiled against a table's columns, and run on Arrow arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.expressions import advice
from rowfeed.schema.ops.expressions.binding import Binder, Operand
from rowfeed.schema.ops.expressions.parsing import parse
from rowfeed.schema.ops.expressions.pruning import Bounds, span_of
from rowfeed.schema.ops.expressions.syntax import Misuse, Script
from rowfeed.schema.ops.expressions.terms import KINDS, Kind, Read, evaluate
from rowfeed.schema.ops.expressions.texts import as_column
from rowfeed.schema.ops.expressions.values import WHOLE, Failure, spread

__all__ = ["Bounds", "Expression", "Kind", "Operand", "Outcome", "Program", "Read"]


class Outcome(NamedTuple):
    """`values` are int64 (truths too), float64, string or timestamp[us], and null in the rows that failed.

    Text is trimmed, and null where it is empty, so that another expression can take it as a column.
    """

    values: pa.Array
    failures: list[tuple[int, Any]]  # each row, in order, with its reason


class Expression:
    """`option` names it in messages. Every mistake is a `DataError` that shows its place."""

    def __init__(self, text: str, option: str) -> None:
        self.text, self.option, self.script = text, option, Script(text, option)
        self.root = parse(self.script)
        self._columns = [node for node in self.root.walk() if node.op == "column"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.text, self.option)

    def written_names(self) -> list[str]:
        """The columns as they were typed."""
        return list(dict.fromkeys(node.value for node in self._columns))

    def names(self, columns: ColumnNames) -> list[str]:
        """The table's own names for the columns."""
        return list(dict.fromkeys(self._found(columns).values()))

    def compile(
        self, columns: ColumnNames, operands: Mapping[str, Operand], *, condition: bool = False
    ) -> "Program":
        """`operands` are by the table's names. A `condition` gives 1, 0 or null."""
        names = self._found(columns)
        return Program(self, names, {name: operands[name] for name in names.values()}, condition)

    def _found(self, columns: ColumnNames) -> dict[str, str]:
        names = {}
        for node in self._columns:
            if (name := columns.find(node.value)) is None:
                raise self.script.mistake(node, advice.for_column(self.script, node, columns))
            names[node.value] = name
        return names


class Program:
    """A compiled expression. It keeps no state, so threads may share it."""

    def __init__(
        self, expression: Expression, names: dict[str, str], operands: dict[str, Operand], condition: bool
    ) -> None:
        self._recipe, self._script = (expression, names, operands, condition), expression.script
        binder = Binder(self._script, names, operands)
        term = binder.bind(expression.root)
        self._term = binder.convert(term, "truth") if condition else term
        self.kind: Kind | None = "number" if term.type == "null" else KINDS[self._term.type]
        self.reads = list(dict.fromkeys(term.read for term in self._term.walk() if term.read))

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._recipe

    def run(
        self, arrays: Mapping[Read, pa.Array], count: int, bad: Mapping[Read, Mapping[int, Any]] | None = None
    ) -> Outcome:
        """`arrays` has `count` values for each of `reads`. `bad` has a reason for each that failed."""
        if not count:
            blank = {read: pa.nulls(1, arrays[read].type) for read in self.reads}
            return Outcome(self.run(blank, 1).values[:0], [])
        earlier = {
            read: Failure(np.isin(np.arange(count), [*rows]), rows.__getitem__)
            for read, rows in (bad or {}).items()
        }
        values, failures = evaluate(self._term, arrays, count, self._script, earlier)
        try:
            values = spread(values, count)
        except Misuse as misuse:
            raise self._script.mistake(self._term.node, str(misuse)) from None
        reasons: dict[int, Any] = {}
        for rows, reason in failures:
            reasons |= {row: reason(row) for row in np.flatnonzero(rows).tolist() if row not in reasons}
        if self._term.type == "truth":
            values = values.cast(WHOLE)
        return Outcome(as_column(values) if self.kind == "text" else values, sorted(reasons.items()))

    def may_match(self, bounds: Mapping[str, Bounds]) -> bool:
        """False only if no row within `bounds` can make the condition true, or fail."""
        kinds = {name: operand.kind for name, operand in self._recipe[2].items()}
        span = span_of(self._term, bounds, kinds, self._script)
        return span.may_be_true or span.may_fail
