"""`Preparation`: the joins and derived columns that a schema repeats on new data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rowfeed.errors import quoted
from rowfeed.schema.amounts import Amount
from rowfeed.schema.naming import loosely
from rowfeed.schema.ops.expressions.expression import Expression
from rowfeed.schema.ops.lookup import Lookup
from rowfeed.schema.ops.typed import TypedColumn


@dataclass(frozen=True)
class Preparation:
    """`inputs` are the file's own columns that the others read. `derived` has names and their expressions."""

    inputs: tuple[TypedColumn, ...] = ()
    lookups: tuple[Lookup, ...] = ()
    derived: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.lookups or self.derived)

    @property
    def added(self) -> list[str]:
        return [*(name for lookup in self.lookups for name in lookup.columns), *dict(self.derived)]

    def traits(self, used: list[str]) -> dict[str, Any]:
        """A joined table may have been brought up to date, so its values are no part of them."""
        traits, needed = dict[str, Any](), {*map(loosely, used)}
        for name, text in reversed(self.derived):
            if loosely(name) in needed:
                traits[f"the expression for {quoted(name, None)}"] = text
                needed |= {*map(loosely, Expression(text, name).written_names())}
        for lookup in self.lookups:
            for name in (name for name in lookup.columns if loosely(name) in needed):
                traits[f"the join of {quoted(name, None)}"] = tuple(loosely(key.name) for key in lookup.on)
        return traits

    def stored(self, *, for_digest: bool = False) -> dict[str, Any]:
        """JSON. A digest depends on a join's values, and not on where they lie or how they are packed."""
        inputs = [[one.name, one.type, one.date_format, one.amount, one.is_written] for one in self.inputs]
        joins = [lookup.digest if for_digest else lookup.stored for lookup in self.lookups]
        return {"inputs": inputs, "joins": joins, "derived": self.derived}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        inputs = (
            TypedColumn(name, kind, date_format, amount and Amount(*amount), is_written)
            for name, kind, date_format, amount, is_written in stored["inputs"]
        )
        derived = ((str(name), str(text)) for name, text in stored["derived"])
        return cls(tuple(inputs), tuple(map(Lookup.restored, stored["joins"])), tuple(derived))
