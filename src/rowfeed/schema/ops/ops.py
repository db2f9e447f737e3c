"""`Ops`: joins, derived columns and a condition, set to the columns of one table."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from rowfeed import __version__, _core
from rowfeed.errors import DataError, listed, printable, quoted
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.ops.evaluation import Evaluated, Evaluation
from rowfeed.schema.ops.expressions.expression import Expression
from rowfeed.schema.ops.lookup import Lookup
from rowfeed.schema.ops.preparation import Preparation
from rowfeed.schema.ops.typed import TypedColumn, native_column, typed_rows
from rowfeed.schema.ops.values import (
    KINDS,
    DerivedValue,
    FileValue,
    JoinedValue,
    Match,
    Step,
    Value,
    with_all_they_use,
)
from rowfeed.schema.values import Spelling

_STORED_AS = {kind: stored for stored, kind in KINDS.items()}


class JoinRequest(NamedTuple):
    """`lookup` is given the keys `on`, as far as they are known."""

    on: Sequence[str]
    lookup: Callable[[Sequence[Value | None]], Lookup]

    @property
    def columns(self) -> Collection[str]:
        return self.lookup([None] * len(self.on)).columns


class OpsRequest(NamedTuple):
    """What a user asks for, and what a schema repeats.

    A schema has `used` columns. Then a joined column takes the place of the file's own, and a column that
    cannot be made is left out unless it is `required`.
    """

    joins: Sequence[JoinRequest] = ()
    derived: Mapping[str, Expression] = {}
    where: Expression | None = None
    used: Collection[str] | None = None
    required: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self.joins or self.derived or self.where)

    def after(self, earlier: Preparation, used: Collection[str], required: Collection[str]) -> "OpsRequest":
        """With what a schema has. A join given again replaces the saved one on its keys and columns."""
        saved = dict(earlier.derived)
        for name, expression in self.derived.items():
            if name in used and saved.get(name) != expression.text:
                was = f"as {quoted(saved[name], None)}" if name in saved else "from the file"
                raise ValueError(f"derive= contradicts like=, which has {quoted(name)} {was}. Leave it out.")
        joins, given = [], list(self.joins)
        for lookup in earlier.lookups:
            keys = [key.name for key in lookup.on]
            alike = (join for join in given if _are_same(join.on, keys))
            again = next((join for join in alike if not lookup.columns.keys().isdisjoint(join.columns)), None)
            given = [join for join in given if join is not again]
            joins.append(again or JoinRequest(keys, lambda _, lookup=lookup: lookup))  # type: ignore[misc]
        derived = {name: derived_expression(name, text) for name, text in saved.items()}
        return OpsRequest([*joins, *given], {**derived, **self.derived}, self.where, used, required)

    @property
    def names(self) -> list[str]:
        """Every column that it mentions, as that was typed."""
        expressions = filter(None, (*self.derived.values(), self.where))
        keys = (key for join in self.joins for key in join.on)
        return [*keys, *(name for expression in expressions for name in expression.written_names())]


def derived_expression(name: str, text: str) -> Expression:
    return Expression(text, f"derive={{{quoted(name)}: ...}}")


class Ops:
    """It pickles, and is safe on threads. `typed` says how the file's columns are read, as far as is known.

    `columns` has the file's, then the joined and then the derived. One that is derived under a name that is
    there already takes that column's place.
    """

    def __init__(
        self,
        request: OpsRequest,
        own: ColumnNames,
        typed: Mapping[str, TypedColumn],
        na_values: Sequence[str],
        spelling: Spelling,
    ) -> None:
        self._own_types, self._na_values, self._spelling = list(own.types.values()), na_values, spelling
        binding = _Binding(request, own, typed)
        self.condition, self.matches, self._derived = binding.condition, binding.matches, binding.derived
        joined = [name for match in self.matches for name in match.lookup.columns]
        self.columns = {name: binding.types[name] for name in (*own.names, *joined, *binding.types)}
        positions = {name: position for position, name in enumerate(self.columns)}
        self.added = {positions[name]: value for name, value in binding.added.items()}
        self._joined_places = [[positions[name] for name in match.lookup.columns] for match in self.matches]
        self._derived_places = [at for at, value in self.added.items() if isinstance(value, DerivedValue)]
        self._evaluations: dict[tuple[Step, ...], Evaluation] = {}

    @property
    def inputs(self) -> list[FileValue]:
        steps = with_all_they_use(filter(None, (*self.matches, *self._derived, self.condition)))
        return [step for step in steps if isinstance(step, FileValue)]

    def evaluation(self, columns: Iterable[int], *, filters: bool = False) -> Evaluation:
        """Of those of `columns` that are added, and of the condition if it `filters`."""
        wanted = [self.added[position] for position in columns if position in self.added]
        steps = (*wanted, *([self.condition] if filters and self.condition else []))
        if steps not in self._evaluations:
            evaluation = Evaluation(steps, self._own_types, self._na_values, self._spelling)
            joined = [step for step in evaluation.steps if isinstance(step, JoinedValue)]
            for match in self.matches:  # in one pass over each table
                match.lookup.arrays([value.name for value in joined if value.match is match])
            self._evaluations[steps] = evaluation
        return self._evaluations[steps]

    def needs(self, columns: Collection[int], *, filters: bool = False) -> list[int]:
        """The file's own columns that `columns` are, or are made from."""
        own = (position for position in columns if position not in self.added)
        return sorted({*own, *self.evaluation(columns, filters=filters).positions})

    def beside(self, cells: Cells, columns: Collection[int], found: Evaluated) -> Cells:
        """`cells` with those of `columns` that are added. The other added columns are empty."""
        native, count = cells.native, len(cells.native)
        if not (wanted := {at: self.added[at] for at in columns if at in self.added}):
            return cells._replace(faults=[*found.faults, *cells.faults])
        for match, places in zip(self.matches, self._joined_places, strict=True):
            values = map(wanted.get, places)
            names = [value.name if isinstance(value, JoinedValue) else None for value in values]
            rows = (
                match.lookup.rows(names, found.matches[match])
                if any(names)
                else typed_rows([None] * len(names), count)
            )
            native = _core.beside(native, rows, places)
        if any(at in wanted for at in self._derived_places):
            made = [
                native_column(found.array(wanted[at])) if at in wanted else None
                for at in self._derived_places
            ]
            native = _core.beside(native, typed_rows(made, count), self._derived_places)

        def records() -> list[dict[str, Any]]:
            assert cells.records
            return self.with_added(cells.records(), wanted, found)

        loaders = {at: loader for at, loader in cells.loaders.items() if at not in wanted}
        faults = [*found.faults, *cells.faults]
        return cells._replace(native=native, faults=faults, loaders=loaders, picked=None, records=records)

    def with_added(
        self, records: Sequence[Mapping[str, Any]], columns: Iterable[int], found: Evaluated
    ) -> list[dict[str, Any]]:
        values = [self.added[position] for position in columns if position in self.added]
        if not values:
            return [*map(dict, records)]
        added = pa.record_batch([found.array(value) for value in values], [value.name for value in values])
        return [{**record, **more} for record, more in zip(records, added.to_pylist(), strict=True)]

    def key(self, columns: Collection[int]) -> Any:
        """JSON that differs wherever these columns, or the rows that are kept, could."""
        numbers: dict[Step, int] = {}
        described: list[Any] = [__version__, self._na_values, [at for at in columns if at in self.added]]
        for number, step in enumerate(self.evaluation(columns, filters=True).steps):
            numbers[step] = number
            match step:
                case FileValue():
                    described.append([step.position, repr(step.column)])
                case Match():
                    described.append([step.lookup.digest_of(()), [numbers[key] for key in step.keys]])
                case JoinedValue():
                    described.append([step.match.lookup.digest_of([step.name]), numbers[step.match]])
                case DerivedValue():
                    described.append([step.name, step.text, [numbers[one] for one in step.operands.values()]])
        return described

    def preparation(self, columns: Collection[int]) -> Preparation:
        """What a schema that uses `columns` keeps: also what a `where=` that is given again may need."""
        wanted = (self.added[position] for position in columns if position in self.added)
        steps = with_all_they_use(filter(None, (*wanted, *self._derived, self.condition)))
        joined = [step for step in steps if isinstance(step, JoinedValue)]
        lookups = []
        for match in self.matches:
            names = [value.name for value in joined if value.match is match]
            lookups += [match.lookup.only(names)] if names else []
            match.lookup.release_all_but(names)
        self._evaluations = {}
        inputs = tuple(step.column for step in steps if isinstance(step, FileValue) and step.column)
        derived = tuple((str(value.name), value.text) for value in self._derived)
        return Preparation(inputs, tuple(lookups), derived) if lookups or derived else Preparation()


class _Binding:
    """Each join and then each expression sees the columns that there are so far."""

    def __init__(self, request: OpsRequest, own: ColumnNames, typed: Mapping[str, TypedColumn]) -> None:
        self._request, self._own, self._typed, self._names = request, own, typed, own
        self._files: dict[str, FileValue] = {}
        self._lacking: dict[str, DataError] = {}
        self.types, self.added = dict(own.types), dict[str, Value]()
        self.matches, self.derived = list[Match](), list[DerivedValue]()
        waiting = dict(request.derived)
        for join in request.joins:
            # A key may be derived, as a day is from a time.
            while waiting and any(key in waiting and not self._names.find(key) for key in join.on):
                self._derive(name := next(iter(waiting)), waiting.pop(name))
            self._join(join)
        for name, expression in waiting.items():
            self._derive(name, expression)
        for name in self._lacking.keys() & {*request.required}:
            raise self._lacking[name]
        self.condition = self._compiled(None, request.where) if request.where else None

    def _join(self, join: JoinRequest) -> None:
        try:
            keys = [self._value(str(self._names.resolve_one("join", key))) for key in join.on]
        except DataError as error:
            self._leave_out(join.columns, error)
            return
        lookup = join.lookup(keys)
        is_repeated = self._request.used is not None
        if both := [name for name in lookup.columns if name in (self.added if is_repeated else self.types)]:
            raise DataError(
                f"{listed(both)} {'is a column' if len(both) == 1 else 'are columns'} of both this table and "
                f'{printable(lookup.name)}.\nPass join=rf.Join(..., prefix="other_") to tell them apart, or '
                "give that Join drop= or features=.",
                path=self._own.path,
            )
        self.matches.append(match := Match(lookup, keys))
        self._add({name: (JoinedValue(name, match), kind) for name, kind in lookup.columns.items()})

    def _derive(self, name: str, expression: Expression) -> None:
        try:
            if not self._lacking.keys().isdisjoint(expression.written_names()):
                raise next(self._lacking[one] for one in expression.written_names() if one in self._lacking)
            expression.names(self._names)
        except DataError as error:
            self._leave_out([name], error)
            return
        self.derived.append(value := self._compiled(name, expression))
        self._add({name: (value, ColumnType(_STORED_AS[value.program.kind or "number"]))})

    def _leave_out(self, names: Iterable[str], error: DataError) -> None:
        """New data may lack what its label, or a column that is not in use, was made from."""
        if self._request.used is None:
            raise error
        self._lacking |= dict.fromkeys(names, error)

    def _compiled(self, name: str | None, expression: Expression) -> DerivedValue:
        values = {used: self._value(used) for used in expression.names(self._names)}
        operands = {used: value.operand for used, value in values.items()}
        program = expression.compile(self._names, operands, condition=name is None)
        return DerivedValue(
            name, expression.text, program, {read: values[read.name] for read in program.reads}
        )

    def _value(self, name: str) -> Value:
        self._names.check_usable(name)
        if name in self.added:
            return self.added[name]
        return self._files.setdefault(
            name,
            FileValue(
                name,
                self._own.positions[name],
                self._typed.get(name),
                self._own.types[name].dtype == "float32",
            ),
        )

    def _add(self, columns: Mapping[str, tuple[Value, ColumnType]]) -> None:
        for name, (value, kind) in columns.items():
            self.added[name], self.types[name] = value, kind
        self._names = ColumnNames(dict(self.types), self._own.path)


def _are_same(given: Sequence[str], saved: Sequence[str]) -> bool:
    return [name.casefold() for name in given] == [name.casefold() for name in saved]
