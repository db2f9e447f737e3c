"""Any column as whole numbers, floats, times or text, judged as a feature would be."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError, quoted
from rowfeed.order.views import RowView
from rowfeed.schema.faults import Fault, row_message
from rowfeed.schema.infer.options import ColumnChoices, ColumnOptions, column_options
from rowfeed.schema.infer.roles import looks_like_dates, role_of
from rowfeed.schema.infer.spellings import looks_spelled
from rowfeed.schema.naming import as_list
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.ops.typed import TypedColumn, TypedReader, ValueType
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.schema.values import ISO_DATES, conventions, is_iso_date
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening.steps import Opening
from rowfeed.table.source import TableSource
from rowfeed.table.table import Table, TableFiles

_MOST_INTEGER = 2.0**63
_CHECKED_FOR_TOTALS = 8  # columns


def judged_columns(
    files: TableFiles, names: Collection[str], choices: ColumnChoices, *, skips: bool = True
) -> tuple[Table, dict[str, TypedColumn]]:
    """The files as a table, and how these columns are read. `choices` may say how they are spelled."""
    options = _options(files, names, choices)
    judged = _settled_by_storage(files, names, options) if isinstance(files, Table) else {}
    if isinstance(files, Table) and len(judged) == len(names):
        return files, judged
    unsettled = [name for name in names if name not in judged]
    # The scan knows a last row of totals by the sums of the first numbers.
    beside = [] if isinstance(files, Table) else _first_numbers(files, unsettled)
    with Opening(files, OnError(skips, 1)) as opening:
        opening.scan_for(replace(options, candidates=[*unsettled, *beside]))
    for name in unsettled:
        column = _judged(files, name, opening.facts[name], options, opening.doubts.get(name, ""))
        is_named = (_means_one_of(files, one, [name]) for one in as_list(choices.get("categorical")))
        judged[name] = as_text(column) if column.has_words and any(is_named) else column
    return files if isinstance(files, Table) else opening.table, judged


def guessed_columns(
    files: TableFiles, names: Collection[str], choices: ColumnChoices
) -> dict[str, TypedColumn]:
    """Those of which the first rows leave no doubt."""
    options, positions, guessed = _options(files, names, choices), files.column_names.positions, {}
    for name in names:
        stored = files.columns[name].stored
        cells = (
            [] if stored in ("number", "date") else _first_cells(files, positions[name], options.na_values)
        )
        numbers = [files.spelling.number(cell) for cell in cells]
        if stored == "date" or name in options.dates:
            guessed[name] = TypedColumn(name, "time", ISO_DATES, is_written=True)
        elif stored == "number" or (
            not stored and None not in numbers and any(one and one % 1 for one in numbers)
        ):
            guessed[name] = TypedColumn(name, "float", is_written=True)
        elif len({*cells}) > 1 and {*numbers} == {None} and not any(map(_may_be_spelled, cells)):
            guessed[name] = TypedColumn(name, "text", is_written=True)
    return guessed


def _may_be_spelled(word: str) -> bool:
    return looks_spelled(word) or is_iso_date(word)


def columns_of(source: TableSource, option: str, names: Sequence[str]) -> list[TypedColumn]:
    """The columns that `option` names, which need not be features."""
    table, schema = source.table, source.decoder.schema
    found = [str(table.column_names.resolve_one(option, name)) for name in names]
    formats = {source.decoder.positions[one.name]: one.date_format for one in schema.numbers}
    dates: dict[Any, str] = {
        table.column_names.names[at]: spelled for at, spelled in formats.items() if spelled
    }
    choices = source.spelled_by | {"na_values": schema.na_values}
    choices["dates"] = {**(choices.get("dates") or {}), **dates}
    judged = judged_columns(table, dict.fromkeys(found), choices)[1]
    return [judged[name] for name in found]


def as_text(column: TypedColumn) -> TypedColumn:
    return replace(column, type="text", date_format="", amount=None)


def typed_reader(table: Table, columns: Sequence[TypedColumn], na_values: Sequence[str]) -> TypedReader:
    wanted = [(column, table.column_names.positions[column.name], False) for column in columns]
    return TypedReader(wanted, list(table.columns.values()), na_values, table.spelling)


def typed_runs(
    table: Table,
    columns: Sequence[TypedColumn],
    rows: RowView,
    na_values: Sequence[str],
    bad: list[DataError] | None = None,
) -> Iterator[tuple[Indices, list[pa.Array]]]:
    """Runs of ascending `rows`, each with an array for each column.

    A cell of another type is an error, or a gap if there is a list for the first `bad` one of each run.
    """
    reader = typed_reader(table, columns, na_values)

    def read(run: Indices) -> list[tuple[Indices, list[pa.Array]]]:
        parts = []
        for own, cells in table.numbered_cells(run, reader.positions):
            arrays, faults = reader(cells)
            for fault in (*cells.faults, *faults)[:1]:
                if bad is None:
                    raise _error(table, own, fault, cells)
                bad.append(_error(table, own, fault, cells))
            parts.append((own, arrays))
        return parts

    for parts in table.map_runs(read, rows, reader.positions):
        yield from parts


def _error(table: Table, rows: Indices, fault: Fault, cells: Cells) -> DataError:
    message = fault.message or row_message(fault, cells.field_count)
    advice = message.other_advice
    return message._replace(advice=advice and f"{advice}.").error(*table.locations(rows[[fault.row]])[0])


def _options(files: TableFiles, names: Collection[str], choices: ColumnChoices) -> ColumnOptions:
    """What `choices` say of columns that these files lack is about those that are added later."""
    columns, own = files.column_names, ColumnChoices(na_values=choices.get("na_values"))
    for name in names:
        columns.check_usable(name)
        if columns.types[name].stored == "object":
            raise DataError(
                "it holds lists or objects. Name one of their values.", path=files.name, column=name
            )
    for option in ("dates", "decimal", "thousands"):
        given = choices.get(option)
        if isinstance(given, dict):
            given = {key: value for key, value in given.items() if _means_one_of(files, key, names)}
        own[option] = given  # type: ignore[typeddict-item]
    return replace(column_options(own, columns), named=set(names), categorical=set())


def _means_one_of(files: TableFiles, key: object, names: Collection[str]) -> bool:
    try:
        return not {*files.column_names.resolve("column", key)}.isdisjoint(names)
    except DataError:
        return False


def _settled_by_storage(
    table: Table, names: Collection[str], options: ColumnOptions
) -> dict[str, TypedColumn]:
    """Those that need no pass. Stored numbers come in their own type."""
    settled, positions = {}, table.column_names.positions
    for name in names:
        stored = table.columns[name].stored
        if stored == "date":
            settled[name] = TypedColumn(name, "time", ISO_DATES)
        elif stored == "list":
            settled[name] = TypedColumn(name, "text", is_written=True)
        elif (
            stored == "number"
            and table.stores_numbers
            and name not in options.dates
            and table.columns[name].dtype != "uint64"
        ):
            settled[name] = TypedColumn(name, "integer")
        elif stored in ("text", "name") and name not in options.dates and not options.marks.names(name):
            head = table.head([positions[name]]).native
            words = [
                *filter(None, head.texts(positions[name], conventions(options.na_values, table.spelling)))
            ]
            if words and not any(map(_may_be_spelled, words[:5])):
                settled[name] = TypedColumn(name, "text", is_written=True)
    return settled


def _first_numbers(files: TableFiles, taken: Collection[str]) -> list[str]:
    names = [name for name, kind in files.columns.items() if kind.stored is None and not kind.unusable]
    names, positions = names[: 4 * _CHECKED_FOR_TOTALS], files.column_names.positions
    head, known = files.head([positions[name] for name in names]).native, conventions((), files.spelling)
    numbers = [name for name in names if head.numbers(positions[name], known) is not None]
    return [name for name in numbers[:_CHECKED_FOR_TOTALS] if name not in taken]


def _judged(
    files: TableFiles, name: str, facts: ColumnSummary, options: ColumnOptions, doubt: str
) -> TypedColumn:
    role = role_of(name, facts, options, files.spelling).kind
    is_written = files.columns[name].stored != "number"
    if role == "date":
        return TypedColumn(name, "time", facts.request.date_format, is_written=is_written)
    is_long_id = not facts.shows_fractions and facts.numbers and facts.magnitude >= _MOST_INTEGER
    if role != "numeric" or (is_long_id and _starts_with_digits(files, name)):
        if looks_like_dates(facts) and not doubt:
            doubt = f"Column {quoted(name)} looks like dates, and is read as text. Pass its format in dates=."
        return TypedColumn(name, "text", is_written=True, doubt=doubt if looks_like_dates(facts) else "")
    kind: ValueType = "integer" if _is_whole(files, facts) else "float"
    column = TypedColumn(name, kind, amount=facts.request.amount, is_written=is_written)
    return replace(
        column,
        has_words=bool(facts.words.cells),
        is_empty=is_written and not facts.numbers and not facts.words.cells,
    )


def _first_cells(files: TableFiles, position: int, na_values: Sequence[str] = ()) -> list[str]:
    """Without gaps."""
    cells = files.head([position]).native.texts(position, conventions(na_values, files.spelling))
    return [cell for cell in cells if cell and not _core.is_marker(cell)]


def _starts_with_digits(files: TableFiles, name: str) -> bool:
    return all(
        cell.removeprefix("-").isdecimal() for cell in _first_cells(files, files.column_names.positions[name])
    )


def shows_fractions(facts: ColumnSummary) -> bool:
    """A sum of large numbers is too coarse to show any."""
    is_coarse = facts.magnitude * facts.numbers > 1e11
    return bool(facts.fractions or (facts.low % 1 or facts.high % 1 if is_coarse else facts.shows_fractions))


def _is_whole(files: TableFiles, facts: ColumnSummary) -> bool:
    """1.0 is meant as a float."""
    mark = (facts.request.amount or files.spelling).decimal
    return not (
        shows_fractions(facts) or any(mark in cell for cell in _first_cells(files, facts.request.position))
    )
