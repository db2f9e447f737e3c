"""`raw=True`: opening a table to hand its rows on as they are stored."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rowfeed.errors import DataError, listed
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.infer.options import ColumnChoices, na_values_of
from rowfeed.schema.infer.roles import Role
from rowfeed.schema.records import value_at
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, ColumnSummary
from rowfeed.schema.values import EXACT_WHOLE
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening import Opening, spelling_choices
from rowfeed.table.source import TableSource
from rowfeed.table.table import HEAD_ROWS, Table, TableFiles
from rowfeed.table.typed_columns import shows_fractions

_ALLOWED = ("features", "drop", "categorical", "na_values", "dates", "decimal", "thousands")
_NO_NUMBER = re.compile(r"true|false|0\d+", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?\d+|\D*")


def open_raw(
    files: TableFiles, choices: ColumnChoices, like: Schema | None, on_error: OnError
) -> TableSource:
    if others := [
        name
        for name, value in choices.items()
        if name not in _ALLOWED and value is not None and value is not False
    ]:
        raise ValueError(
            f"{others[0]}= cannot go with raw=True, which gives each column as it is stored. Choose columns "
            "with features=, and make x and y of them in map()."
        )
    known = like and like.feature(Raw)
    if like and not known:
        raise ValueError("raw=True contradicts like=, which reads the file as the training data was read.")
    na_values = tuple(sorted({*na_values_of(choices), *(like.na_values if like else ())}))
    with Opening(files, on_error) as opening:
        columns = files.column_names
        whole = _whole_columns(files)
        features = known.names if known else choices.get("features")
        dropped = columns.resolve("drop", choices.get("drop"))
        chosen = whole if features is None else columns.resolve("features", features)
        if not (names := tuple(name for name in chosen if name not in dropped)):
            raise DataError(f"no column is left of {listed(whole)}.")
        as_text = columns.resolve("categorical", choices.get("categorical"))
        candidates = [n for n in names if files.columns[n].stored in (None, "number") and n not in as_text]
        requests = {
            n: ColumnRequest(columns.positions[n]) for n in candidates if not files.columns[n].unusable
        }
        opening.checked(Decoder(Schema(na_values=na_values), {}), requests)
        numbers = _number_types(opening.table, [*requests], opening) if requests else {}
        raw = Raw(
            names,
            tuple(numbers.items()),
            None if features is not None else tuple(name for name in whole if name in dropped),
            na_values,
        )
        schema = Schema(features=[raw], na_values=na_values, columns=columns.names)
        roles = {name: Role("raw" if name in names else "left out") for name in whole}
        source = opening.source(Decoder(schema, columns.positions), roles)
    return replace(source, spelled_by=spelling_choices(choices))


def _whole_columns(files: TableFiles) -> list[str]:
    """Those that are no part of another's lists and objects."""
    outer = [name for name, kind in files.columns.items() if kind.stored == "object"]
    inner = tuple(name + mark for name in outer for mark in ".[")
    return [name for name in files.columns if name in outer or not name.startswith(inner)]


def _number_types(table: Table, names: Sequence[str], opening: Opening) -> dict[str, str]:
    """The first rows tell numbers from what only reads as such: true and false, or codes such as 007."""
    positions = [table.column_names.positions[name] for name in names]
    records = table.records(next(opening.good.runs(HEAD_ROWS)), positions)
    types = {}
    for name, position in zip(names, positions, strict=True):
        values = [value for record in records if (value := value_at(record, name)) not in (None, "")]
        if dtype := _number_type(opening.facts[name], values, table, position):
            types[name] = dtype
    return types


def _number_type(facts: ColumnSummary, values: Sequence[object], table: Table, position: int) -> str | None:
    cells = [value.strip() for value in values if isinstance(value, str)]
    if (
        facts.words.cells
        or not (facts.numbers or facts.infinite.cells)
        or any(map(_NO_NUMBER.fullmatch, cells))
    ):
        return None
    if any(type(value) not in (int, float, str) for value in values):
        return None
    stored = getattr(table.columns[table.column_names.names[position]], "dtype", "")
    is_written_whole = all(type(value) is int or _WHOLE.fullmatch(str(value).strip()) for value in values)
    is_whole = (
        stored.startswith(("int", "uint")) if stored else is_written_whole and not shows_fractions(facts)
    )
    if not is_whole:
        return stored or "float64"
    largest = max(-facts.low, facts.high)
    if facts.gaps:
        return "float64" if largest < EXACT_WHOLE else None
    return (stored or "int64") if largest < 2.0**63 else None
