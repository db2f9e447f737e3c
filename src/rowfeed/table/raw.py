"""`raw=True`: opening a table to hand its rows on as they are stored."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rowfeed.errors import DataError, listed
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.infer.options import ColumnChoices, na_values_of
from rowfeed.schema.infer.roles import Role
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.records import value_at
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, ColumnSummary
from rowfeed.schema.values import EXACT_WHOLE
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening.steps import Opening, spelling_choices
from rowfeed.table.source import TableSource
from rowfeed.table.table import HEAD_ROWS, Table, TableFiles
from rowfeed.table.typed_columns import shows_fractions

_ALLOWED = ("features", "drop", "categorical", "sequences", "na_values", "dates", "decimal", "thousands")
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
    na_values = na_values_of(choices, like.na_values if like else ())
    with Opening(files, on_error) as opening:
        columns = files.column_names
        whole = _whole_columns(files)
        features = known.names if known else choices.get("features")
        dropped = columns.resolve("drop", choices.get("drop"))
        chosen = whole if features is None else columns.resolve("features", features)
        if not (names := tuple(name for name in chosen if name not in dropped)):
            raise DataError(f"no column is left of {listed(whole)}.")
        as_text = columns.resolve("categorical", choices.get("categorical"))
        candidates = (name for name in names if _may_be_numbers(files.columns[name]) and name not in as_text)
        requests = {name: ColumnRequest(columns.positions[name]) for name in candidates}
        opening.checked(Decoder(Schema(na_values=na_values), {}), requests)
        numbers = _number_types(opening.table, [*requests], opening) if requests else {}
        if known:
            numbers = {name: dtype for name, dtype in known.numbers if name in numbers}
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


def _may_be_numbers(kind: ColumnType) -> bool:
    return kind.stored in (None, "number") and kind.dtype not in ("object", "bytes") and not kind.unusable


def _number_types(table: Table, names: Sequence[str], opening: Opening) -> dict[str, str]:
    untyped = [name for name in names if not table.columns[name].dtype]
    positions = [table.column_names.positions[name] for name in untyped]
    records = table.records(next(opening.good.runs(HEAD_ROWS)), positions) if untyped else []
    types = {}
    for name in names:
        facts = opening.facts[name]
        dtype = table.columns[name].dtype or _written_type([value_at(one, name) for one in records], facts)
        if dtype and not facts.words.cells and (held := _holding(dtype, facts)):
            types[name] = held
    return types


def _written_type(values: Sequence[object], facts: ColumnSummary) -> str | None:
    """The first `values` tell numbers from what only reads as such: true and false, or codes such as 007."""
    cells = [str(value).strip() for value in values]
    if not (facts.numbers or facts.infinite.cells) or any(map(_NO_NUMBER.fullmatch, cells)):
        return None
    is_whole = all(map(_WHOLE.fullmatch, cells)) and not (shows_fractions(facts) or facts.infinite.cells)
    return "int64" if is_whole else "float64"


def _holding(dtype: str, facts: ColumnSummary) -> str | None:
    """Whole numbers with gaps become floats, and none is ever rounded: then the column is a list."""
    if dtype.startswith("float"):
        return dtype
    largest = facts.magnitude
    if facts.gaps:
        return "float64" if largest < EXACT_WHOLE else None
    return dtype if largest < 2.0**63 and not facts.infinite.cells else None
