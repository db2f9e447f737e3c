"""Each container as a table: its columns, at a glance, and the way to read its rows."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import as_stream
from rowfeed.errors import DataWarning, printable
from rowfeed.formats.arrow.huggingface import column_kinds
from rowfeed.formats.csv import format as csv
from rowfeed.formats.lines.format import read_head
from rowfeed.formats.lines.table import readable_files
from rowfeed.formats.media.folders import FolderContents
from rowfeed.formats.media.kinds import CLIPS, IMAGES, START_BYTES, MediaKind, kind_of_file
from rowfeed.formats.media.listing import list_layout
from rowfeed.formats.media.lists import FileList, with_labels
from rowfeed.formats.media.table import MASK, PATH, FileTable
from rowfeed.readers.any_format import FORMAT_OPTIONS
from rowfeed.readers.frames import as_arrow, from_frame
from rowfeed.readers.lines import csv_rows
from rowfeed.readers.media.columns import FoundTable, media_column
from rowfeed.readers.media.places import check_root, folder_near
from rowfeed.readers.opening import finished, on_error_of, table_request
from rowfeed.readers.options import FrameOptions, like_schema
from rowfeed.readers.records import arrow_rows, first_files, jsonl_rows, parquet_rows, stored_columns
from rowfeed.readers.roots import folder_of, root_for
from rowfeed.readers.shards import ShardColumns, shard_columns, tar_rows
from rowfeed.schema.features.label_lists import whole_lists
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.schema.infer.media.images import image_of
from rowfeed.schema.naming import as_list, loosely
from rowfeed.schema.records import value_at
from rowfeed.storage.archives.folders import check_table
from rowfeed.storage.files import all_spelled, find_files, spelled
from rowfeed.storage.path_list import FileRoot
from rowfeed.storage.remote.urls import is_in_archive, redacted, root_of
from rowfeed.table.media.labels import LabelColumn, lists_as_text
from rowfeed.table.prepared.opening import open_source

_ROWS_LOOKED_AT = 32
_OPTIONS_OF = {form: names for form, names in FORMAT_OPTIONS.items() if names}
_ROWS: dict[str, Callable[..., Any]] = {
    "csv": csv_rows,
    "jsonl": jsonl_rows,
    "parquet": parquet_rows,
    "arrow": arrow_rows,
}


@dataclass(frozen=True)
class TablePlace:
    """`path` is one or several, or a frame. `found_in` is any folder that the user gave for it."""

    format: str
    path: Any
    options: Mapping[str, Any]
    found_in: FolderContents | None = None

    @property
    def first(self) -> str:
        """The first path, which a frame lacks."""
        return "" if self.format == "frame" else all_spelled(self.path)[0]

    @cached_property
    def frame(self) -> pa.Table:
        return self.path if isinstance(self.path, pa.Table) else as_arrow(self.path)

    @cached_property
    def shards(self) -> ShardColumns:
        return shard_columns(self.path, self.options.get("storage_options"))

    @cached_property
    def stored(self) -> dict[str, str]:
        """`FoundTable.columns`, where the format has types. Unless `features=` tells, bytes are looked at."""
        if self.format in _OPTIONS_OF:
            return {}
        if self.format == "tar":
            kinds = dict.fromkeys(self.shards.pictures, "image") | dict.fromkeys(self.shards.clips, "audio")
            kinds |= {} if self.shards.is_grouped else {"label": "classes"}
            return {name: kinds.get(name, "") for name in self.shards.names}
        if self.format == "frame":
            kinds = column_kinds(self.frame.schema)
        else:
            kinds = dict(
                stored_columns(self.path, cast(Any, self.format), self.options.get("storage_options"))
            )
        unsure = [name for name in kinds if kinds[name] == "bytes" and self.options.get("features") is None]
        return kinds | {name: self._kind_in(name) for name in unsure}

    def holds_files(self, kind: MediaKind) -> bool:
        """And not their paths. It may have both, and the options then choose."""
        named = [loosely(str(one)) for one in as_list(self.options.get("features"))]
        own = [loosely(name) for name, stored in self.stored.items() if stored in (kind.option, "bytes")]
        return bool({*named} & {*own}) if named else kind.option in self.stored.values()

    def _kind_in(self, column: str) -> str:
        if self.format == "frame":
            values = self.frame[column][:_ROWS_LOOKED_AT].to_pylist()
            pairs = [(one["bytes"], one["path"]) if isinstance(one, dict) else (one, "") for one in values]
        else:
            cells = first_files(
                self.path, cast(Any, self.format), column, self.options.get("storage_options")
            )
            pairs = [(None, one) if isinstance(one, str) else (_start_of(one), one.member) for one in cells]
        kinds = (kind_of_file(start or b"", name or "") for start, name in pairs)
        return next((kind.option for kind in kinds if kind), "bytes")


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
    if not (label or options.get("join") or options.get("derive")) and options.get("label") is not None:
        raise ValueError(
            f"label= names a table's column, and {printable(files.name)} has neither a table nor class "
            f"folders. For a list of {files.kind.noun}s, pass labels=."
        )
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


def table_at(kind: MediaKind, place: TablePlace) -> FoundTable:
    """The table that is to be read, with what can be told to be wrong at once."""
    options = place.options
    _check_format_options(options, place.format)
    if options.get("labels") is not None:
        raise ValueError("labels= is for a folder or a list of files. To name a table's column, pass label=.")
    table = glance_at(kind, place)
    top = place.found_in.folders[0] if place.found_in else root_of(place.first)
    if (place.found_in or is_in_archive(place.first)) and not options.get("raw"):
        column = table.find(media_column(kind, table, options))
        if column and not table.columns[column]:
            cells = ["" if cell is None else str(cell).strip() for cell in table.first_values(column)]
            check_root(kind, cells, _file_root(place), top, table.name)
    return table


def glance_at(kind: MediaKind, place: TablePlace) -> FoundTable:
    form, options = place.format, place.options
    if is_in_archive(place.first) and form in _OPTIONS_OF:
        check_table(place.first, options.get("storage_options"))
    layout = _csv_layout(kind, place) if form == "csv" else {}
    own = {name: options[name] for name in options.keys() & {*_OPTIONS_OF.get(form, ()), "storage_options"}}
    records = cache(partial(_first_records, place, own | layout))
    columns = place.stored or dict.fromkeys((name for record in records(None) for name in record), "")

    def first_values(name: str) -> list[Any]:
        return [value_at(record, name) for record in records(None if form in _OPTIONS_OF else (name,))]

    def read(chosen: Mapping[str, Any], streaming: bool) -> Dataset | Stream:
        root = root_of_table(place)
        data: Dataset | Stream = _rows(place, {**chosen, **layout, "root": root}, streaming)
        return data

    stored = {own: [name for name in columns if columns[name] == own] for own in (kind.option, "bytes")}
    if not (media := stored[kind.option]) and form != "tar" and not place.holds_files(kind):
        texts = [name for name in columns if not columns[name]]
        first = records(None if form in _OPTIONS_OF else (*texts,))[:1] if texts else []
        media = [name for record in first for name in texts if _is_file(kind, record.get(name))]
    own_label = next((name for name in ("cls", "label") if name in columns and form == "tar"), None)
    name, suffixes = redacted(place.first) or "the frame", place.shards.suffixes if form == "tar" else ()
    media = media or stored["bytes"]
    return FoundTable(name, columns, media, first_values, read, own_label, suffixes=suffixes)


def _start_of(cell: MediaCell) -> bytes:
    with cell.open() as content:
        return content.read(START_BYTES)


def _file_root(place: TablePlace) -> FileRoot:
    return root_for(place.path if place.first else None, {**place.options, "root": root_of_table(place)})


def lists_clips(place: TablePlace, features: Any) -> bool:
    """And no pictures. Ids have no suffix, so the first one's file tells."""
    if glance_at(IMAGES, place).media:
        return False
    table, named = glance_at(CLIPS, place), as_list(features) or [0]
    if table.media:
        return True
    by_position = {str(at): name for at, name in enumerate(table.columns)}
    if not (column := table.find(named[0]) or by_position.get(str(named[0]))):
        return False
    root, ids = _file_root(place), [str(one).strip() for one in table.first_values(column)[:1]]
    return any(root.lacks(one, IMAGES.suffixes) and not root.lacks(one, CLIPS.suffixes) for one in ids)


def root_of_table(place: TablePlace) -> str | None:
    """`root=` may start from a folder or an archive that holds the table. None leaves it to the table."""
    path, root, storage_options = place.first, place.options.get("root"), place.options.get("storage_options")
    if root is None:
        return folder_of(path, storage_options) if is_in_archive(path) else None
    if place.found_in:
        tops = [place.found_in.folders[0], folder_of(path, storage_options)]
    else:
        is_inside = is_in_archive(path) and not os.path.isdir(spelled(root))
        tops = [folder_of(path, storage_options)] if is_inside else []
    return next(filter(None, (folder_near(root, top, storage_options) for top in tops)), spelled(root))


def _is_file(kind: MediaKind, cell: Any) -> bool:
    return isinstance(cell, str) and kind.has(redacted(cell.strip()))


def _rows(place: TablePlace, options: Mapping[str, Any], streaming: bool) -> Any:
    if place.format == "frame":
        own: Any = {name: one for name, one in options.items() if name in FrameOptions.__annotations__}
        return streamed(from_frame(place.path, **own), streaming)
    request = table_request(options, None, place.path)
    if place.format == "tar":
        return tar_rows(place.path, request, options, streaming)
    return _ROWS[place.format](place.path, request, options, streaming, None)


def _first_records(
    place: TablePlace, reading: Mapping[str, Any], names: tuple[str, ...] | None
) -> list[dict[str, Any]]:
    """Of some columns or of all. What there is to warn of is said when the table is read."""
    options = {**reading, "raw": True, "features": names, "on_error": "skip", "max_bad_fraction": 1}
    if place.format == "frame":
        return list(place.frame.select(names or []).slice(0, _ROWS_LOOKED_AT).to_pylist())
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        sample = _rows(place, options, streaming=True).source.decoder.source.table
    positions = sample.column_names.positions
    wanted = [positions[name] for name in sample.column_names.resolve("features", names)]
    return list(sample.records(np.arange(min(len(sample), _ROWS_LOOKED_AT)), wanted or None))


def _csv_layout(kind: MediaKind, place: TablePlace) -> dict[str, Any]:
    """Options for a list that may have no header, unless the user has said how it is laid out."""
    options, sep = place.options, place.options.get("sep")
    is_said = options.get("header", "auto") != "auto" or options.get("names") or options.get("skip_rows")
    if is_said or not (sep is None or (isinstance(sep, str) and len(sep) == 1)):
        return {}
    first = find_files(place.path, csv.SUFFIXES, options.get("storage_options"))[:1]
    head = read_head(readable_files(first, options.get("encoding"))[0])
    like = like_schema(options.get("like"))
    named = like.media_columns if like else options.get("features")
    layout = list_layout(head, kind, _file_root(place), named, sep)
    return {"sep": layout.sep, "header": layout.header, "names": layout.names}


def _check_format_options(options: Mapping[str, Any], form: str) -> None:
    """An option that has nothing to work on must not pass in silence."""
    for other, names in _OPTIONS_OF.items():
        for name in names:
            if options.get(name) is not None and name not in _OPTIONS_OF.get(form, ()):
                raise ValueError(f"{name}= is for a table in {other.upper()}, and none is read here.")
