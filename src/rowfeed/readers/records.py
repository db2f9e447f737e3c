"""`read_jsonl`, `read_parquet` and `read_arrow`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, overload

import numpy as np

from rowfeed.batch.transforms import Transforms
from rowfeed.checking import checked
from rowfeed.compat import old_rules
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.row_groups import GroupSource
from rowfeed.errors import DataError, DataWarning
from rowfeed.formats.arrow import ipc
from rowfeed.formats.arrow.huggingface import column_kinds, saved_files
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.formats.arrow.media.table import GroupsWithMedia
from rowfeed.formats.arrow.row_groups import GroupFormat
from rowfeed.formats.arrow.table import GroupedTable
from rowfeed.formats.json import format as jsonl
from rowfeed.formats.json.columns import JsonChoices, inputs_of
from rowfeed.formats.json.document import document_of
from rowfeed.formats.json.whole_tables import IF_ONE_OBJECT
from rowfeed.formats.lines.format import RowTooLong
from rowfeed.formats.media.kinds import START_BYTES, kind_of_file
from rowfeed.formats.parquet import format as parquet
from rowfeed.formats.parquet.skipping import possible_files, possible_rows, with_texts_judged
from rowfeed.formats.parquet.values import ChunkValues
from rowfeed.formats.partitions import partitions_of
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.opening import finished, line_reading, read_lines, requested_columns, table_request
from rowfeed.readers.options import ColumnarOptions, JsonlOptions, check_names, like_schema
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.schema.infer.options import na_values_of, named_columns
from rowfeed.schema.naming import as_list, loosely
from rowfeed.storage.file import File
from rowfeed.storage.files import Options, Paths, all_spelled, find_files, repeatable
from rowfeed.storage.unpacking import plain_suffix, readable_in_place
from rowfeed.table.prepared.opening import Possible, TableRequest, all_rows, keeps_nothing, open_source
from rowfeed.table.table import name_of

_FIRST_FILES = 8


@overload
def read_jsonl(
    path: Paths, *, streaming: Literal[False] = False, pack: None = None, **options: Unpack[JsonlOptions]
) -> Dataset: ...
@overload
def read_jsonl(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[JsonlOptions]
) -> Stream: ...
@checked
@takes_compat
def read_jsonl(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[JsonlOptions]
) -> Any:
    """Open JSON Lines, or a JSON array of objects, with the column options of `read_csv`.

    Keys may come in any order or be absent. Inner keys have dotted names, and a list of numbers gives one
    column for each place. `streaming=True` gives a `Stream`, whose keys are those of the first rows.
    Where the file is an object that holds the array, `field` is its key.

    >>> train = rf.read_jsonl("events.jsonl", label="clicked", features=["user.age", "embedding"])
    """
    check_names(read_jsonl, options, JsonlOptions)
    path = repeatable(path)
    return jsonl_rows(path, table_request(options, pack, path), options, streaming, pack)


def jsonl_rows(
    path: Paths, request: TableRequest, options: JsonlOptions, streaming: bool, pack: int | None
) -> Any:
    choices = _json_choices(options, request)
    reading = line_reading(partial(jsonl.detect_jsonl, choices=choices), jsonl.SUFFIXES, options, request)
    if not choices.by_old_rules:
        rewrite_for = partial(document_of, skip_rows=choices.skip_rows, field=choices.field)
        reading = replace(reading, rewrite_for=rewrite_for)
    try:
        return read_lines(path, reading, options, streaming, pack)
    except RowTooLong as error:
        if error.line != choices.skip_rows + 1 or choices.field is not None:
            raise
        raise DataError(f"{error.problem} {IF_ONE_OBJECT}", path=error.path, line=error.line) from None


def _json_choices(options: JsonlOptions, request: TableRequest) -> JsonChoices:
    like, field = like_schema(options.get("like")), options.get("field")
    given = [*named_columns(request.choices), *request.ops.names]
    is_settled = (like or options.get("features") is not None) and all(isinstance(n, str) for n in given)
    return JsonChoices(
        requested=_requested(request),
        in_use=(*map(str, given), *(like.used_columns if like else ())) if is_settled else (),
        optional=tuple(inputs_of(like)) if like else (),
        dropped=tuple(as_list(options.get("drop"))),
        na_values=(*na_values_of(options), *(like.na_values if like else ())),
        skip_rows=options.get("skip_rows", 0),
        field=field,
        by_old_rules=old_rules(),
    )


@overload
def read_parquet(
    path: Paths, *, streaming: Literal[False] = False, pack: None = None, **options: Unpack[ColumnarOptions]
) -> Dataset: ...
@overload
def read_parquet(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[ColumnarOptions]
) -> Stream: ...
@checked
@takes_compat
def read_parquet(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[ColumnarOptions]
) -> Any:
    """Open Parquet, with the column options of `read_csv`. Only the columns in use are read.

    Fields of a struct have dotted names, a list of numbers gives one column for each place, and folders
    named `key=value` are columns too. `streaming=True` gives a `Stream`, without a scan.

    >>> train = rf.read_parquet("sales/", label="price", standardize=True)
    """
    check_names(read_parquet, options, ColumnarOptions)
    path = repeatable(path)
    return parquet_rows(path, table_request(options, pack, path), options, streaming, pack)


def parquet_rows(
    path: Paths, request: TableRequest, options: ColumnarOptions, streaming: bool, pack: int | None
) -> Any:
    paths = all_spelled(path)
    files = find_files(paths, parquet.SUFFIXES, options.get("storage_options"))
    table, request = _parquet_table(files, paths, request)
    request = with_texts_judged(table, request)
    return _read_columnar(
        table, request, lambda _, ops: possible_rows(table, ops, request.na_values), options, streaming, pack
    )


def _parquet_table(
    files: list[File], paths: list[str], request: TableRequest
) -> tuple[GroupedTable, TableRequest]:
    """Files whose folders rule a match out are not opened."""
    form, requested = parquet.ParquetFormat(), _requested(request)
    partitions = partitions_of(files, paths, {*requested.named, *requested.trained})
    numbers, keys = possible_files(partitions, request)
    if len(numbers) < len(files) and request.ops.where:
        tried = numbers or [0]
        opened = [_unpacked(files[at], "parquet") for at in tried]
        table = _grouped(form, opened, requested, [partitions[at] for at in tried])
        # A column that the files hold themselves is read from them, whatever their folders say.
        own = {loosely(name) for name in table.columns if name not in table.constant_names}
        if own.isdisjoint(map(loosely, keys)):
            if not numbers:
                raise keeps_nothing(name_of(files), request.ops.where.text)
            return table, replace(request, typed=keys)
    return _grouped(form, [_unpacked(file, "parquet") for file in files], requested, partitions), request


@overload
def read_arrow(
    path: Paths, *, streaming: Literal[False] = False, pack: None = None, **options: Unpack[ColumnarOptions]
) -> Dataset: ...
@overload
def read_arrow(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[ColumnarOptions]
) -> Stream: ...
@checked
@takes_compat
def read_arrow(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[ColumnarOptions]
) -> Any:
    """Open Arrow IPC or Feather files, or the folder of a Hugging Face `save_to_disk`, as Parquet is opened.

    A `ClassLabel` column's names are the classes, in their order.

    >>> train = rf.read_arrow("imdb/train", text="text", label="label")
    """
    check_names(read_arrow, options, ColumnarOptions)
    path = repeatable(path)
    return arrow_rows(path, table_request(options, pack, path), options, streaming, pack)


def arrow_rows(
    path: Paths, request: TableRequest, options: ColumnarOptions, streaming: bool, pack: int | None
) -> Any:
    paths, storage_options = all_spelled(path), options.get("storage_options")
    files = [*map(readable_in_place, _arrow_files(paths, storage_options))]
    requested = _requested(request)
    partitions = partitions_of(files, paths, {*requested.named, *requested.trained})
    table = _grouped(ipc.IpcFormat(), files, requested, partitions)
    return _read_columnar(table, request, all_rows, options, streaming, pack)


def stored_columns(
    path: Paths, kind: Literal["parquet", "arrow"], storage_options: Options
) -> Mapping[str, str]:
    """The first file's columns, each with "image", "audio", "bytes", "classes" or "", by its schema alone."""
    form, files = _found(path, kind, storage_options)
    file = _unpacked(files[0], kind)
    kinds = column_kinds(form.stored_schema(file, form.footer(file)))
    return kinds | {key: "" for key in partitions_of(files, all_spelled(path), ())[0] if key not in kinds}


def first_files(
    path: Paths, kind: Literal["parquet", "arrow"], column: str, storage_options: Options
) -> list[MediaCell | str]:
    """A few of the first values of a column that `stored_columns` says are "bytes", or the start of one."""
    form, files = _found(path, kind, storage_options)
    for file in (_unpacked(file, kind) for file in files):
        if form.contents(file, form.footer(file))[1].sum():
            table = GroupsWithMedia(form, [file], RequestedColumns(media=(column,)))
            for leaf in table.leaves.media.values():
                values = form.values(file, form.footer(file), 0, leaf.keys, False)
                if isinstance(values, ChunkValues) and kind_of_file(start := values.first(START_BYTES)):
                    return [MediaCell(start)]
            rows = np.arange(min(len(table), _FIRST_FILES))
            return [cell for at in table.leaves.media for cell in table.media(rows, at)]
    return []


def _found(path: Paths, kind: str, storage_options: Options) -> tuple[GroupFormat, list[File]]:
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # which the reader will give
        if kind == "parquet":
            return parquet.ParquetFormat(), find_files(all_spelled(path), parquet.SUFFIXES, storage_options)
        return ipc.IpcFormat(), _arrow_files(all_spelled(path), storage_options)


def _unpacked(file: File, kind: str) -> File:
    """Parquet is taken as plain unless its name says otherwise, which spares each file a request."""
    is_plain = kind == "parquet" and plain_suffix(file.name) == os.path.splitext(file.name)[1].lower()
    return file if is_plain else readable_in_place(file)


def _arrow_files(paths: list[str], storage_options: Options) -> list[File]:
    shards = [shard for one in paths for shard in saved_files(one, storage_options)]
    return find_files(shards, ipc.SUFFIXES, storage_options)


def _grouped(
    form: GroupFormat, files: list[File], requested: RequestedColumns, partitions: Sequence[Mapping[str, Any]]
) -> GroupedTable:
    return (GroupsWithMedia if requested.media else GroupedTable)(form, files, requested, partitions)


def _requested(request: TableRequest) -> RequestedColumns:
    return requested_columns(request)._replace(chats=request.chats.names if request.chats else ())


def _read_columnar(
    table: GroupedTable,
    request: TableRequest,
    possible: Possible,
    options: ColumnarOptions,
    streaming: bool,
    pack: int | None,
) -> Any:
    data: Dataset | Stream
    if streaming:
        data = Stream(GroupSource(table, request, possible), Transforms(options.get("transform")))
    else:
        data = Dataset(open_source(table, request, possible), transform=options.get("transform"))
    return finished(data, request, pack)
