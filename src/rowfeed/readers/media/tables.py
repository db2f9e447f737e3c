"""Each container as a table: its columns, at a glance, and the way to read its rows."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import as_stream
from rowfeed.errors import DataWarning
from rowfeed.formats.arrow.huggingface import column_kinds
from rowfeed.formats.csv import format as csv
from rowfeed.formats.lines.format import read_head
from rowfeed.formats.lines.table import readable_files
from rowfeed.formats.media.folders import FolderContents, is_in_archive
from rowfeed.formats.media.kinds import IMAGES, MediaKind
from rowfeed.formats.media.listing import list_layout
from rowfeed.formats.media.lists import FileList, with_labels
from rowfeed.formats.media.table import MASK, PATH, FileTable
from rowfeed.readers.any_format import FORMAT_OPTIONS
from rowfeed.readers.frames import from_frame
from rowfeed.readers.lines import csv_rows
from rowfeed.readers.media.columns import FoundTable, media_column
from rowfeed.readers.media.places import check_root, folder_near
from rowfeed.readers.options import FrameOptions, finished, like_schema, on_error_of, table_request
from rowfeed.readers.records import arrow_rows, jsonl_rows, parquet_rows, stored_columns
from rowfeed.readers.roots import folder_of, root_for
from rowfeed.schema.features.label_lists import whole_lists
from rowfeed.schema.infer.media.images import image_of
from rowfeed.schema.records import value_at
from rowfeed.storage.files import all_spelled, find_files, spelled
from rowfeed.storage.path_list import FileRoot
from rowfeed.storage.remote.urls import is_url, redacted, root_of
from rowfeed.table.media import LabelColumn, lists_as_text
from rowfeed.table.prepared.opening import open_source

_ROWS_LOOKED_AT = 32
_LONGEST_NAME = 200
_CSV_OPTIONS = (*FORMAT_OPTIONS["csv"], "ragged", "empty_rows", "check_totals")
_OPTIONS_OF = {"csv": _CSV_OPTIONS, "jsonl": FORMAT_OPTIONS["jsonl"]}
_ROWS: dict[str, Callable[..., Any]] = {
    "csv": csv_rows,
    "jsonl": jsonl_rows,
    "parquet": parquet_rows,
    "arrow": arrow_rows,
}


class TablePlace(NamedTuple):
    """`path` is one or several, or an Arrow table. `found_in` is any folder that the user gave for it."""

    format: str
    path: Any
    found_in: FolderContents | None = None
    frame: Any = None  # as it was given


def streamed(data: Dataset, streaming: bool) -> Dataset | Stream:
    """Rows that are counted already need no stream of their own."""
    return as_stream(data) if streaming else data


def table_of_files(files: FileList, options: Mapping[str, Any]) -> FoundTable:
    _check_format_options(options, "")
    like = like_schema(options.get("like"))
    if (labels := options.get("labels")) is not None:
        labels = lists_as_text(labels, whole_lists(options, like.target if like else None))
        files = with_labels(files, labels, on_error_of(options).skips)
    label = files.labels.get("label")
    if label and label.width > 1:
        files = files._replace(
            labels={f"label[{k}]": LabelColumn(one) for k, one in enumerate(label.values.T)}
        )

    def read(options: Mapping[str, Any], streaming: bool) -> Dataset | Stream:
        request = table_request({**options, "mask": MASK} if files.masks else options, None)
        table = FileTable(files, has_text=bool(request.ops))
        if files.kind == IMAGES:
            recipe = image_of(PATH, request.choices, like.image if like else None)
            table.doubt(recipe, doubts_bits=options.get("bits") is None and like is None)
        table.identify()
        source = open_source(table, replace(request, root=files.paths.root))
        return streamed(
            finished(Dataset(source, transform=options.get("transform")), request, None), streaming
        )

    def first_values(name: str) -> list[Any]:
        return label.take(np.arange(min(len(files.paths), _ROWS_LOOKED_AT))).tolist() if label else []

    columns = {PATH: str(files.kind.option)} | ({"label": ""} if label else {})
    own = label.type.classes if label and label.type.stored == "name" else ()
    return FoundTable(files.name, columns, [PATH], first_values, read, "label" if label else None, own, True)


def table_at(
    kind: MediaKind, place: TablePlace, options: Mapping[str, Any], *, checks_root: bool = True
) -> FoundTable:
    """`checks_root` is for a table that is about to be read."""
    form, storage_options = place.format, options.get("storage_options")
    name = "the frame" if form == "frame" else redacted(all_spelled(place.path)[0])
    if checks_root:
        _check_format_options(options, form)
        if options.get("labels") is not None:
            raise ValueError("labels= is for a folder or a list of files. To name a column, pass label=.")
    given: dict[str, Any] = {} if (root := root_of_table(place, options)) is None else {"root": root}
    files = root_for(None if form == "frame" else place.path, {**options, **given})
    given |= _csv_layout(kind, place.path, options, files) if form == "csv" else {}
    reading = {name: options[name] for name in options.keys() & _OPTIONS_OF.get(form, ())}
    reading |= {**given, "root": None, "storage_options": storage_options}
    records = cache(partial(_first_records, place, reading))
    if form == "tar":
        columns = _shard_columns(place.path, storage_options)
    elif form == "frame":
        columns = column_kinds(place.path.schema)
    elif form in ("parquet", "arrow"):
        columns = dict(stored_columns(place.path, cast(Any, form), storage_options))
    else:
        columns = dict.fromkeys((name for record in records(None) for name in record), "")

    def first_values(name: str) -> list[Any]:
        found = records(None if form in _OPTIONS_OF else name)
        return [value_at(record, name) for record in found]

    def read(options: Mapping[str, Any], streaming: bool) -> Dataset | Stream:
        return _rows(place, {**options, **given}, streaming)

    stored = [n for n in columns if columns[n] == kind.option] or [
        n for n in columns if columns[n] == "bytes"
    ]
    table = FoundTable(
        name, columns, stored, first_values, read, "cls" if "cls" in columns and form == "tar" else None
    )
    if stored and options.get("root") is None and _is_meant(table, options):
        return table._replace(holds_files=True)
    first = records(None)[:1] if not stored and form != "tar" else []
    paths = [name for name, cell in (first[0] if first else {}).items() if _is_file(kind, cell)]
    table = table._replace(media=stored or paths)
    top = (
        place.found_in.folders[0]
        if place.found_in
        else name
        if form == "frame"
        else all_spelled(place.path)[0]
    )
    if checks_root and not stored and (place.found_in or is_in_archive(top)):
        if (column := media_column(kind, table, options)) in columns:
            cells = [str(cell or "").strip() for cell in first_values(str(column))]
            check_root(kind, cells, files, top if place.found_in else root_of(top), name)
    return table


def root_of_table(place: TablePlace, options: Mapping[str, Any]) -> str | None:
    """`root=` may start from a folder or an archive that holds the table. None leaves it to the table."""
    root, storage_options = options.get("root"), options.get("storage_options")
    path = "" if place.format == "frame" else all_spelled(place.path)[0]
    if root is None:
        return folder_of(path, storage_options) if is_in_archive(path) else None
    if place.found_in:
        tops = [place.found_in.folders[0], folder_of(path, storage_options)]
    else:
        is_inside = is_in_archive(path) and not os.path.isdir(spelled(root))
        tops = [folder_of(path, storage_options)] if is_inside else []
    return next(filter(None, (folder_near(root, top, storage_options) for top in tops)), spelled(root))


def _is_meant(table: FoundTable, options: Mapping[str, Any]) -> bool:
    """A table may have paths too, and `features=` choose those."""
    named = options.get("features")
    return not isinstance(named, str) or named in table.media


def _is_file(kind: MediaKind, cell: Any) -> bool:
    return isinstance(cell, str) and kind.has(redacted(cell.strip()))


def _rows(place: TablePlace, options: Mapping[str, Any], streaming: bool) -> Any:
    if place.format == "frame":
        own: Any = {name: one for name, one in options.items() if name in FrameOptions.__annotations__}
        return streamed(from_frame(place.path, **own), streaming)
    request = table_request(options, None, place.path)
    rows = _tar_rows if place.format == "tar" else _ROWS[place.format]
    return rows(place.path, request, options, streaming, None)


def _first_records(place: TablePlace, reading: Mapping[str, Any], column: str | None) -> list[dict[str, Any]]:
    """Of one column or of all. What there is to warn of is said when the table is read."""
    options = {**reading, "raw": True, "features": column, "on_error": "skip", "max_bad_fraction": 1}
    if place.format == "frame":
        frame = place.path.slice(0, _ROWS_LOOKED_AT)
        return list(frame.select([column]).to_pylist() if column else frame.to_pylist())
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        sample = _rows(place, options, streaming=True).source.decoder.source.table
    positions = sample.column_names.positions
    wanted = column and [positions[name] for name in sample.column_names.resolve("features", column)]
    return list(sample.records(np.arange(min(len(sample), _ROWS_LOOKED_AT)), wanted or None))


def _csv_layout(kind: MediaKind, path: Any, options: Mapping[str, Any], root: FileRoot) -> dict[str, Any]:
    """Options for a list that may have no header, unless the user has said how it is laid out."""
    sep = options.get("sep")
    is_said = options.get("header", "auto") != "auto" or options.get("names") or options.get("skip_rows")
    if is_said or not (sep is None or (isinstance(sep, str) and len(sep) == 1)):
        return {}

    def is_file(cell: str) -> bool:
        """It may be an id, where `features=` says that there are such."""
        if _is_file(kind, cell) or options.get("features") is None or is_url(cell):
            return _is_file(kind, cell)
        with suppress(OSError, ValueError):
            return 0 < len(cell) < _LONGEST_NAME and next(root.contents([cell])) is not None
        return False

    first = find_files(path, csv.SUFFIXES, options.get("storage_options"))[:1]
    layout = list_layout(read_head(readable_files(first, options.get("encoding"))[0]), is_file, sep)
    return {"sep": layout.sep, "header": layout.header, "names": layout.names}


def _check_format_options(options: Mapping[str, Any], form: str) -> None:
    """An option that has nothing to work on must not pass in silence."""
    for other, names in _OPTIONS_OF.items():
        for name in names:
            if options.get(name) is not None and name not in _OPTIONS_OF.get(form, ()):
                raise ValueError(f"{name}= is for a table in {other.upper()}, and none is read here.")


def _shard_columns(path: Any, storage_options: Any) -> Any:
    from rowfeed.readers.shards import shard_columns

    return shard_columns(path, storage_options)


def _tar_rows(*arguments: Any) -> Any:
    from rowfeed.readers.shards import tar_rows

    return tar_rows(*arguments)
