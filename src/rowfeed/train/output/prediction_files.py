"""Predictions as CSV or Parquet, written a piece at a time and renamed when whole."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from rowfeed.data.dataset import Dataset
from rowfeed.errors import DataError, quoted
from rowfeed.formats.media.kinds import kind_of_file
from rowfeed.storage.atomic import replacing
from rowfeed.storage.files import expanded
from rowfeed.storage.remote.urls import is_url
from rowfeed.train.output.decoding import Columns

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*_SEPARATORS, ".parquet")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r" *[+-]([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)? *")


def check_destination(path: Path, data: object) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"out= must end in .csv, .tsv or .parquet, not {quoted(path.name)}.")
    source = data.origin.table if isinstance(data, Dataset) else getattr(data, "source", None)
    # Not a file's `path`, which may be that of a copy in the cache.
    inputs = (file.location for file in getattr(source, "files", ()))
    for what, places in (("the input", inputs), ("a joined table", _joined_files(source))):
        if path.exists() and any(os.path.exists(place) and path.samefile(place) for place in places):
            raise ValueError(f"out= is {path}, which is {what}. Choose another file.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _joined_files(source: object) -> Iterator[str]:
    """Where a saved schema holds a table's values, only its name is left to go by."""
    ops = getattr(getattr(source, "decoder", source), "ops", None)
    for lookup in (match.lookup for match in getattr(ops, "matches", ())):
        for name in (lookup.name, *(lookup.source["path"] if lookup.source else ())):
            with suppress(OSError, ValueError):
                yield from () if is_url(name) else expanded(name, None)


def write_tables(path: Path, tables: Iterable[Columns], escape_formulas: bool) -> None:
    with replacing(path) as draft:
        if separator := _SEPARATORS.get(path.suffix.lower()):
            _write_csv(draft, tables, separator, escape_formulas)
        else:
            _write_parquet(draft, tables)


def _write_csv(path: Path, tables: Iterable[Columns], separator: str, escape: bool) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator)
        for number, columns in enumerate(tables):
            if number == 0:
                _refuse_files(columns)
                writer.writerow(_cells(list(columns), escape))
            writer.writerows(zip(*(_cells(column, escape) for column in columns.values()), strict=True))


def _refuse_files(columns: Columns) -> None:
    for name, column in columns.items():
        first = next(filter(None, column), None) if isinstance(column, list) else None
        content = first.get("bytes") if isinstance(first, dict) else first
        if isinstance(content, bytes) and not content.isascii() and kind_of_file(content, ""):
            other = quoted(f"{name}.path") if isinstance(first, dict) else "a column that names them"
            raise ValueError(
                f"keep= names {quoted(name)}, which holds whole files, and CSV cannot. Keep {other}, or "
                "write Parquet."
            )


def _cells(column: Any, escape: bool) -> list[Any]:
    if not isinstance(column, list):
        # Arrow spells a float32 in its own few digits, which a Python float would not.
        cells: list[Any] = (column.cast(pa.string()) if column.type == pa.float32() else column).to_pylist()
        if not pa.types.is_string(column.type):
            return cells
        column = cells
    return [_cell(value, escape) for value in column]


def _cell(value: object, escape: bool) -> object:
    if isinstance(value, str):
        return f"'{value}" if escape and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    if isinstance(value, bytes):
        return _cell(value.decode(errors="backslashreplace"), escape)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _write_parquet(path: Path, tables: Iterable[Columns]) -> None:
    """A kept column's type is known only at the end (it may start with nulls), so pieces wait on disk."""
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        schema, pieces = pa.schema([]), []
        try:
            for number, columns in enumerate(tables):
                table = pa.table(columns)
                schema = pa.unify_schemas([schema, table.schema], promote_options="permissive")
                pieces.append(Path(folder, f"{number}.arrow"))
                with pa.ipc.new_file(str(pieces[-1]), table.schema) as piece:
                    piece.write_table(table)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise DataError(
                f"a keep= column mixes types, which Parquet cannot hold ({error}). Write CSV."
            ) from None
        with parquet.ParquetWriter(path, schema) as writer:
            for waiting in pieces:
                with pa.OSFile(str(waiting)) as file:
                    writer.write_table(pa.ipc.open_file(file).read_all().cast(schema))
