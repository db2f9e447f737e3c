"""`read_jsonl`, `read_parquet` and `read_arrow`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, overload

from rowfeed.batch.transforms import Transforms
from rowfeed.checking import checked
from rowfeed.compat import old_rules
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.packing import packed
from rowfeed.data.streams.row_groups import GroupSource
from rowfeed.errors import DataError
from rowfeed.formats.arrow import ipc
from rowfeed.formats.arrow.huggingface import saved_files
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.formats.arrow.row_groups import GroupFormat
from rowfeed.formats.arrow.table import GroupedTable
from rowfeed.formats.json import format as jsonl
from rowfeed.formats.json.columns import JsonChoices
from rowfeed.formats.json.document import document_of
from rowfeed.formats.json.whole_tables import IF_ONE_OBJECT
from rowfeed.formats.lines.format import RowTooLong
from rowfeed.formats.parquet import format as parquet
from rowfeed.formats.partitions import partitions_of
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.options import (
    ColumnarOptions,
    JsonlOptions,
    check_names,
    choices_of,
    like_schema,
    line_reading,
    on_error_of,
    read_lines,
)
from rowfeed.schema.infer.options import na_values_of
from rowfeed.schema.naming import as_list
from rowfeed.storage.file import File
from rowfeed.storage.files import Paths, all_spelled, find_files
from rowfeed.storage.unpacking import readable_in_place
from rowfeed.table.opening import open_table

_COLUMN_OPTIONS = ("label", "features", "drop", "numeric", "categorical", "text", "dates", "sample_weight")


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
    choices = _json_choices(options)
    reading = line_reading(partial(jsonl.detect_jsonl, choices=choices), jsonl.SUFFIXES, options, pack)
    if not choices.by_old_rules:
        rewrite_for = partial(document_of, skip_rows=choices.skip_rows, field=choices.field)
        reading = replace(reading, rewrite_for=rewrite_for)
    try:
        return read_lines(path, reading, options, streaming, pack)
    except RowTooLong as error:
        if error.line != choices.skip_rows + 1 or choices.field is not None:
            raise
        raise DataError(f"{error.problem} {IF_ONE_OBJECT}", path=error.path, line=error.line) from None


def _json_choices(options: JsonlOptions) -> JsonChoices:
    like, field = like_schema(options.get("like")), options.get("field")
    if not isinstance(field, str | None):
        raise TypeError(f"field= takes the key that the rows lie under, not {type(field).__name__}.")
    given = [name for option in _COLUMN_OPTIONS for name in as_list(options.get(option))]
    is_settled = (like or options.get("features") is not None) and all(isinstance(n, str) for n in given)
    return JsonChoices(
        requested=_requested(options),
        in_use=(*given, *(like.used_columns if like else ())) if is_settled else (),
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
    paths = all_spelled(path)
    files = find_files(paths, parquet.SUFFIXES, options.get("storage_options"))
    return _read_columnar(parquet.ParquetFormat(), files, paths, options, streaming, pack)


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
    paths, storage_options = all_spelled(path), options.get("storage_options")
    shards = [shard for one in paths for shard in saved_files(one, storage_options)]
    files = [readable_in_place(file) for file in find_files(shards, ipc.SUFFIXES, storage_options)]
    return _read_columnar(ipc.IpcFormat(), files, paths, options, streaming, pack)


def _read_columnar(
    form: GroupFormat,
    files: list[File],
    paths: list[str],
    options: ColumnarOptions,
    streaming: bool,
    pack: int | None,
) -> Dataset | Stream:
    choices, on_error = choices_of(options, pack), on_error_of(options)
    like = like_schema(options.get("like"))
    requested = _requested(options)
    partitions = partitions_of(files, paths, {*requested.named, *requested.trained})
    table = GroupedTable(form, files, requested, partitions)
    data: Dataset | Stream
    if streaming:
        data = Stream(GroupSource(table, choices, like, on_error), Transforms(options.get("transform")))
    else:
        data = Dataset(open_table(table, choices, like, on_error), transform=options.get("transform"))
    return data if pack is None else packed(data, pack)


def _requested(options: Mapping[str, Any]) -> RequestedColumns:
    return RequestedColumns.of(options, like_schema(options.get("like")))
