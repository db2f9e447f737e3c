"""A table that lists images, in any format: a column of paths, and columns of labels."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import nan
from typing import Any

import numpy as np
import pyarrow as pa

from rowfeed import _core
from rowfeed.compat import old_rules
from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.formats.arrow.frame import FrameTable
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.formats.arrow.table import GroupedTable
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import ALIGNED, find_syntax, sample_rows
from rowfeed.formats.csv.format import detect_csv
from rowfeed.formats.json.columns import JsonChoices
from rowfeed.formats.json.format import detect_jsonl
from rowfeed.formats.lines.format import MAX_ROW_BYTES, Head, LineFormat, Syntax, read_head
from rowfeed.formats.lines.table import IndexedLines, LineFiles, readable_files
from rowfeed.formats.media.kinds import IMAGES, MediaKind
from rowfeed.formats.media.lists import FileList
from rowfeed.formats.parquet.format import ParquetFormat
from rowfeed.order.views import AllRows, usable_rows
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.label_lists import WholeLists
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.records import value_at
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.schema.values import Spelling, tidy
from rowfeed.storage.files import Options, find_files
from rowfeed.storage.path_list import FileRoot, PathList
from rowfeed.storage.remote.urls import is_url, redacted
from rowfeed.storage.unpacking import plain_suffix
from rowfeed.table.bad_rows import Checker
from rowfeed.table.media.labels import LabelColumn, lists_as_text
from rowfeed.table.table import Table

_BYTES_AT_ONCE = 64 << 10  # as stored; their Python objects then stay in the processor's cache
_LONGEST_NAME = 200
PLACES = re.compile(r"(\[\d+\])+$")
PANDAS_INDEX = ("Unnamed: 0", "", "__index_level_0__")


def open_listing(given: Any, encoding: str | None, skips: bool, root: FileRoot, features: Any) -> Table:
    """`given` is a path, a data frame or a dict of columns."""
    if not isinstance(given, str | os.PathLike):
        return FrameTable(pa.table(given), "the table")
    files = find_files(given, None, root.storage_options)
    if (suffix := plain_suffix(files[0].name)) == ".parquet":
        return GroupedTable(ParquetFormat(), files, RequestedColumns())
    json_lines = partial(detect_jsonl, choices=JsonChoices(by_old_rules=old_rules()))
    try:
        detect = json_lines if suffix == ".jsonl" else partial(_csv, root=root, features=features)
        lines = LineFiles(readable_files(files, encoding), detect, read_head, MAX_ROW_BYTES)
    except DataError as error:
        raise DataError(
            f"this table cannot be read: {error.problem}", path=error.path, line=error.line
        ) from None
    return lines.scan(SummaryRequest({}, (), lines.spelling), skips)[0]


def listed_images(
    table: Table,
    *,
    root: str,
    features: Any,
    label: Any,
    has_masks: bool,
    like: Schema | None,
    lists: WholeLists,
    are_classes: bool,
    storage_options: Options,
) -> FileList:
    """`features` is the column of paths. Without `label`, it is that of `like`, or the only other column."""
    if not len(table):
        raise DataError("there are no images.", path=table.name)
    usable = usable_rows(len(table), table.broken)
    first = table.records(usable.locate(np.zeros(1, np.int64)))[0] if len(usable) else {}
    whole = _whole_columns(table, first)
    path_column, *extra = whole.resolve("features", features) or [_path_column(whole, first)]
    if extra:
        raise ValueError(f"features= names the one column of paths, not {quoted(features)}.")
    named = [] if has_masks else whole.resolve("label", label) or _implied_labels(whole, path_column, like)
    labels: dict[str, list[Any]] = {name: [] for name in named}
    explained = Checker(table, Decoder(Schema(), {}), skips=True).explain(table.broken)
    faults = {row: message.reason for row, (_, message) in zip(table.broken.tolist(), explained, strict=True)}

    def paths() -> Iterator[str]:
        names = table.column_names
        wanted = [names.positions[name] for name in names.resolve("label", [path_column, *labels])]
        for rows in AllRows(len(table)).runs(max(256, int(_BYTES_AT_ONCE / table.layout.stored_row_bytes))):
            records = table.records(rows, wanted)
            for name, cells in labels.items():  # a call for each cell would slow a wide list
                cells += [record[name] if name in record else value_at(record, name) for record in records]
            for row, record in enumerate(records, int(rows[0])):
                if not (path := "" if (cell := value_at(record, path_column)) is None else str(cell).strip()):
                    faults.setdefault(row, f"the path in {quoted(path_column)} is missing.")
                yield path

    found = PathList(
        root, FileRoot(root, storage_options).with_suffixes(paths(), IMAGES.suffixes), storage_options
    )
    is_typed = not isinstance(table, IndexedLines) or plain_suffix(table.files[0].name) == ".jsonl"
    parsed = partial(_parsed, spelling=table.spelling, like=like, are_classes=are_classes)
    column_of = LabelColumn.of if is_typed else parsed
    lists = lists if len(labels) == 1 else "none"
    columns = {name: column_of(lists_as_text(cells, lists)) for name, cells in labels.items()}
    if len(columns) > 1 and any(column.width > 1 for column in columns.values()):
        columns = {next(iter(columns)): LabelColumn(np.column_stack([c.values for c in columns.values()]))}
    return FileList(IMAGES, table.name, found, columns, table, faults)


def _csv(head: Head, root: FileRoot, features: Any) -> LineFormat:
    return detect_csv(head, list_layout(head, IMAGES, root, features))


def list_layout(
    head: Head, kind: MediaKind, root: FileRoot, features: Any, sep: str | None = None
) -> CsvChoices:
    """A list is all text, so it is the name of a file that tells a row from a header."""
    start = head.after_lines(0, Syntax(lines=False))
    rows = sample_rows(head, start, find_syntax(head, start, sep, None))
    has_ids = not old_rules() and (features is not None or all(len(row.cells) == 1 for row in rows))

    def is_file(cell: str) -> bool:
        if (is_named := kind.has(redacted(cell.strip()))) or not has_ids or is_url(cell):
            return is_named
        with suppress(OSError, ValueError):
            return 0 < len(cell) < _LONGEST_NAME and next(root.contents([cell], kind.suffixes)) is not None
        return False

    spaced = [len(row.cells) == 1 and " " in row.cells[0] for row in rows]
    if not sep and any(spaced[:1]) and (all(spaced) or is_file(rows[0].cells[0].split()[0])):
        sep, rows = ALIGNED, sample_rows(head, start, find_syntax(head, start, ALIGNED, None))
    if rows and any(map(is_file, rows[0].cells)):
        names = tuple(f"f{number}" for number in range(len(rows[0].cells)))
        return CsvChoices(sep, header=False, names=names)
    return CsvChoices(sep, header=True)


def _parsed(cells: list[str], spelling: Spelling, like: Schema | None, are_classes: bool) -> LabelColumn:
    """Numbers are held as such, unless their spelling matters, as in 01 or a long id. Words are classes."""
    texts = {cell: tidy(cell) for cell in set(cells)}
    numbers = {cell: spelling.number(text) if text else nan for cell, text in texts.items()}
    words = [texts[cell] for cell, number in numbers.items() if number is None]
    by_text = like and like.target and like.target.classes and not like.target.class_values
    by_spelling = r"0\d" if old_rules() else r"0\d|-?\d{16,}$"
    # Codes such as 1.1 and 1.10 are one number, and only their text can show that.
    are_merged = are_classes and not old_rules() and len({*numbers.values()}) < len({*texts.values()})
    if words or by_text or are_merged or any(re.match(by_spelling, text) for text in texts.values()):
        kind = ColumnType(None if all(map(_core.is_marker, words)) else "name")
        return LabelColumn.of_texts(map(texts.__getitem__, cells), kind)
    values = np.fromiter(map(numbers.__getitem__, cells), np.float64, len(cells))
    if {text.lower() for text in texts.values()} <= {"true", "false"}:
        return LabelColumn.of(values.astype(bool))
    are_whole = all(re.fullmatch(r"-?\d{1,15}", text) for text in texts.values())
    return LabelColumn(values.astype(np.int64) if are_whole else values)


def _whole_columns(table: Table, first: dict[str, Any]) -> ColumnNames:
    """The columns, with a list as one. The `first` record tells a list's place from a name like it."""
    names = (name if name in first else PLACES.sub("", name) for name in table.columns)
    return ColumnNames(dict.fromkeys(names, ColumnType()), table.name)


def _implied_labels(columns: ColumnNames, path_column: str, like: Schema | None) -> list[str]:
    others = [name for name in columns.names if name not in (path_column, *PANDAS_INDEX)]
    if like:
        known = list(like.target.names) if like.target else []
        return known if {*known} <= {*others} else []
    if len(others) > 1:
        warn(f"{printable(columns.path)} is read without labels. Pass one of {listed(others)} as label=.")
    return others if len(others) == 1 else []


def _path_column(columns: ColumnNames, first: dict[str, Any]) -> str:
    for name in columns.names:
        if isinstance(value := value_at(first, name), str) and IMAGES.has(redacted(value.strip())):
            return name
    if len(columns.names) == 1 and not old_rules():
        return columns.names[0]
    raise DataError(
        f"none of the columns {listed(columns.names)} starts with the name of an image file. "
        "Pass the column of paths as features=.",
        path=columns.path,
    )
