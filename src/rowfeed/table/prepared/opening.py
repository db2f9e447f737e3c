"""Opening a table with all that a user may ask of it: ops, and features or raw rows."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeAlias, cast

import numpy as np
import xxhash

from rowfeed.errors import DataError, counted, place, printable, quoted, warn
from rowfeed.order.views import RowView
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.infer.options import Column, ColumnChoices, date_formats, na_values_of, named_columns
from rowfeed.schema.ops.ops import Ops, OpsRequest
from rowfeed.schema.ops.typed import TypedColumn
from rowfeed.schema.ops.values import DerivedValue, FileValue, with_all_they_use
from rowfeed.schema.schema import Schema
from rowfeed.schema.values import ISO_DATES
from rowfeed.storage.path_list import FileRoot
from rowfeed.table.bad_rows import OnError
from rowfeed.table.chats import ChatRequest, open_chats, tokenized
from rowfeed.table.opening import open_table
from rowfeed.table.prepared.table import NamesWithAdded, PreparedTable
from rowfeed.table.raw import open_raw
from rowfeed.table.source import TableSource
from rowfeed.table.table import Table, TableFiles
from rowfeed.table.typed_columns import as_text, guessed_columns, judged_columns

_MOST_EMPTY_TRIED = 4

Possible: TypeAlias = Callable[[Table, Ops], RowView | None]
"""The rows of a table that may meet the condition. None leaves it unapplied."""


def all_rows(table: Table, ops: Ops) -> RowView:
    return table.kept


@dataclass(frozen=True)
class TableRequest:
    """What a reader's options say of a table, in any format. `typed` has columns that are judged already."""

    choices: ColumnChoices
    like: Schema | None
    on_error: OnError
    ops: OpsRequest = field(default_factory=OpsRequest)
    raw: bool = False
    typed: Mapping[str, TypedColumn] = field(default_factory=dict)
    finish: Callable[[Any], Any] | None = None  # makes of the rows what `like=` was, such as windows
    chats: ChatRequest | None = None  # which are read from `raw` columns
    root: FileRoot | None = None  # that the paths of pictures and clips start from

    @property
    def na_values(self) -> tuple[str, ...]:
        return na_values_of(self.choices, self.like.na_values if self.like else ())

    @property
    def choices_with_gaps(self) -> ColumnChoices:
        """With the `na_values` of `like=` too."""
        return self.choices | {"na_values": self.na_values}


def open_source(files: TableFiles, request: TableRequest, possible: Possible = all_rows) -> TableSource:
    if request.ops:
        files = table = prepared(files, request, possible)
        if table.ops.condition and not len(table.kept):
            raise keeps_nothing(table.name, table.ops.condition.text)
        warn_of_unmatched(table)
    source = opened(files, request)
    return tokenized(source, request.on_error) if request.chats else source


def keeps_nothing(name: str, condition: str) -> DataError:
    return DataError(
        f"where={quoted(condition, None)} keeps no row. Text is compared exactly, case included, and a "
        "comparison with a gap is never true.",
        path=name,
    )


def opened(files: TableFiles, request: TableRequest) -> TableSource:
    """The schema of a prepared table repeats its joins and derived columns."""
    if request.chats:
        source = open_chats(files, request.chats, request.on_error)
    elif request.raw:
        source = open_raw(files, request.choices, request.like, request.on_error)
    else:
        source = open_table(files, request.choices, request.like, request.on_error, request.root)
    if not isinstance(files, PreparedTable):
        return source
    ops, decoder = files.ops, source.decoder
    columns = request.like.columns if request.like else tuple(files.inner.columns)
    schema = replace(decoder.schema, columns=columns, preparation=ops.preparation(decoder.columns))
    added = [
        source.fingerprint,
        ops.condition and ops.condition.text,
        schema.preparation.stored(for_digest=True),
    ]
    fingerprint = xxhash.xxh3_64_hexdigest(ascii(added).encode())
    return replace(source, decoder=Decoder(schema, decoder.positions, decoder.root), fingerprint=fingerprint)


def able_to_repeat(source: TableSource, names: Collection[str]) -> TableSource:
    """With a schema that can make these columns too, though they are no features."""
    if not isinstance(table := source.table, PreparedTable):
        return source
    decoder, positions = source.decoder, table.column_names.positions
    preparation = table.ops.preparation([*decoder.columns, *(positions[name] for name in names)])
    return replace(
        source,
        decoder=Decoder(replace(decoder.schema, preparation=preparation), decoder.positions, decoder.root),
    )


def prepared(files: TableFiles, request: TableRequest, possible: Possible) -> PreparedTable:
    table, ops = bound(files, request)
    for match in ops.matches:
        match.lookup.check_keys()
    names = NamesWithAdded(ops.columns, files.column_names)
    if request.like:
        used = {names.find(name) for name in request.ops.used or ()}
    else:
        features = request.choices.get("features")
        others = _named(request, drop=None)
        used = {*names.resolve("features", others), *(ops.columns if features is None else ())}
        used -= {*names.resolve("drop", request.choices.get("drop"))}
    checked = [
        at
        for at, value in ops.added.items()
        if value.name in used and not ops.columns[str(value.name)].unusable
    ]
    return PreparedTable(table, ops, files.column_names, checked, possible(table, ops))


def bound(files: TableFiles, request: TableRequest) -> tuple[Table, Ops]:
    """Mistakes are looked for first, in what the columns' names and first rows show."""
    own, choices, known = files.column_names, request.choices_with_gaps, known_columns(files, request)

    def ops_for(typed: Mapping[str, TypedColumn]) -> Ops:
        return Ops(request.ops, own, {**typed, **known}, request.na_values, files.spelling)

    unknown = [value.name for value in ops_for({}).inputs if value.name not in known]
    draft = ops_for(guessed_columns(files, unknown, choices))
    if request.like is None:
        names = NamesWithAdded(draft.columns, own)
        for option, given in choices.items() if not request.raw else ():
            names.resolve(option, named_columns(cast(ColumnChoices, {option: given})))
    table, typed = judged_columns(files, unknown, choices, skips=request.on_error.skips)
    if not len(table):
        raise DataError("there are no rows of data.", path=files.name)
    ops = _with_any_type_for_empty(ops_for, typed)
    _warn_of_doubts(ops)
    return table, ops


def _with_any_type_for_empty(
    ops_for: Callable[[Mapping[str, TypedColumn]], Ops], typed: Mapping[str, TypedColumn]
) -> Ops:
    """A column that has only gaps is whatever the expressions take it for."""
    empty = [column for column in typed.values() if column.is_empty][:_MOST_EMPTY_TRIED]
    ways = ([one, as_text(one), replace(one, type="time", date_format=ISO_DATES)] for one in empty)
    for columns in product(*ways):
        with suppress(DataError):
            return ops_for({**typed, **{column.name: column for column in columns}})
    return ops_for(typed)


def _named(request: TableRequest, **changes: Any) -> list[Column]:
    """A joined table is told of all sequences, though only some are its own."""
    return named_columns(
        cast(ColumnChoices, {**request.choices, **changes, **({"sequences": None} if request.raw else {})})
    )


def known_columns(files: TableFiles, request: TableRequest) -> dict[str, TypedColumn]:
    """Those of `like=` are read as in training, though `dates=` may give another format."""
    known, own = dict(request.typed), files.column_names
    for column in request.like.preparation.inputs if request.like else ():
        if (name := own.find(column.name)) is None:
            continue
        given = {key: one for key, one in (request.choices.get("dates") or {}).items() if own.find(str(key))}
        spelled = date_formats({"dates": given}, own).get(name) if column.type == "time" else None
        known[name] = replace(column, name=name, date_format=spelled or column.date_format)
    return known


def _warn_of_doubts(ops: Ops) -> None:
    """Dates that are read as text would be compared letter by letter."""
    for step in with_all_they_use(filter(None, (*ops.added.values(), ops.condition))):
        if isinstance(step, DerivedValue) and "strptime" not in step.text.lower():
            for value in step.operands.values():
                if isinstance(value, FileValue) and value.column and value.column.doubt:
                    warn(f"{quoted(step.text)} takes {quoted(value.name)} as text. {value.column.doubt}")


def warn_of_unmatched(table: PreparedTable) -> None:
    for match, (count, rows, first) in zip(table.ops.matches, table.unmatched, strict=True):
        if count:
            (where,) = table.locations(np.array([first]))
            report = unmatched_report(table.name, match.lookup.name, count, rows)
            warn(f"{report} The first: {place(*where, None)}.")


def unmatched_report(name: str, other: str, count: int, rows: int) -> str:
    return (
        f"{printable(name)}: {count:,} of {counted(rows, 'row')} found no match in {printable(other)}, so "
        "the joined columns are gaps there."
    )
