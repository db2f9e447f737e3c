"""A table that lists images: a column of paths, and columns of labels."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from numpy.typing import NDArray

from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.formats.images.lists import ImageList, is_image
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import File
from rowfeed.storage.files import Options, find_files, spelled
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import open_sequential, plain_suffix


def as_table(given: Any, encoding: str | None, storage_options: Options) -> tuple[Any, str, list[File]]:
    """A data frame or a whole file as an Arrow table, its name and its files.

    It is small beside its images.
    """
    if not isinstance(given, str | os.PathLike):
        return pa.table(given), "the table", []
    files = find_files(given, None, storage_options)
    return pa.concat_tables([_read(file, encoding) for file in files]), redacted(spelled(given)), files


def _read(file: File, encoding: str | None) -> Any:
    suffix = plain_suffix(file.name)
    try:
        if suffix == ".parquet":
            with file.open() as stream:
                return pyarrow.parquet.ParquetFile(stream).read()
        with open_sequential(file, encoding) as stream:
            text = stream.read()
        return pyarrow.json.read_json(pa.BufferReader(text)) if suffix == ".jsonl" else _delimited(text)
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        raise DataError(f"this table cannot be read ({printable(str(error))}).", path=file.name) from None


def from_table(
    table: Any,
    name: str,
    *,
    root: str,
    features: str | int | Sequence[str] | None,
    label: str | int | Sequence[str] | None,
    like: Schema | None,
    storage_options: Options,
) -> ImageList:
    """`features` is the column of paths. Without `label`, it is that of `like`, or the only other column."""
    path_column, *extra = _named(table, features, name) or [_path_column(table, name)]
    if extra:
        raise ValueError(f"features= names the one column of paths, not {quoted(features)}.")
    label_columns = _named(table, label, name) or _implied_labels(table, path_column, like, name)
    paths = PathList(root, _paths(_complete(table, path_column, name)), storage_options)
    if not label_columns:
        return ImageList(name, paths)
    columns = [_complete(table, column, name) for column in label_columns]
    if len(columns) == 1 and _is_text(columns[0]):
        coded = pyarrow.compute.utf8_trim_whitespace(columns[0]).combine_chunks().dictionary_encode()
        return ImageList(
            name,
            paths,
            np.array(coded.dictionary.to_pylist()),
            coded.indices.to_numpy(),
            tuple(label_columns),
        )
    labels = np.column_stack([_numbers(column) for column in columns])
    return ImageList(name, paths, labels, label_names=tuple(label_columns))


def _delimited(text: bytes) -> Any:
    first_line = re.match(rb"[^\r\n]*", text.lstrip()[: 1 << 20])[0].decode()  # type: ignore[index]
    separator = next((mark for mark in "\t,;| " if mark in first_line), ",")
    headerless = any(is_image(redacted(field.strip('" '))) for field in first_line.split(separator))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(autogenerate_column_names=headerless),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(null_values=[""], strings_can_be_null=True),
    )
    return table.rename_columns([column.strip() for column in table.column_names])


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _named(table: Any, wanted: str | int | Sequence[str] | None, name: str) -> list[str]:
    names: list[str] = table.column_names
    if isinstance(wanted, int) and -len(names) <= wanted < len(names):
        return [names[wanted]]
    columns = [str(wanted)] if isinstance(wanted, str | int) else list(wanted or ())
    if unknown := [column for column in columns if column not in names]:
        raise DataError(f"there is no column {listed(unknown)}. The table has {listed(names)}.", path=name)
    return columns


def _implied_labels(table: Any, path_column: str, like: Schema | None, name: str) -> list[str]:
    # pandas saves its index under no name in CSV, and under a dunder name elsewhere.
    others = [column for column in table.column_names if column not in (path_column, "", "__index_level_0__")]
    if like:
        known = list(like.target.names) if like.target else []
        present = all(column in others and table[column].null_count < len(table) for column in known)
        return known if present else []
    if len(others) > 1:
        warn(f"{printable(name)} is read without labels. Pass one of {listed(others)} as label=.")
    return others if len(others) == 1 else []


def _path_column(table: Any, name: str) -> str:
    for first_row in table.slice(0, 1).to_pylist():
        for column, value in first_row.items():
            if isinstance(value, str) and is_image(redacted(value.strip())):
                return str(column)
    raise DataError(
        f"none of the columns {listed(table.column_names)} starts with the name of an image file. "
        "Pass the column of paths as features=.",
        path=name,
    )


def _complete(table: Any, column: str, name: str) -> Any:
    values = table[column]
    if values.null_count:
        row = int(np.argmax(values.is_null().to_numpy()))
        raise DataError("the value is missing.", path=name, row=row, column=column)
    if pa.types.is_binary(values.type):
        raise DataError("the text is not UTF-8. Pass the file's own encoding as encoding=.", path=name)
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _paths(column: Any) -> Iterator[str]:
    for start in range(0, len(column), 1 << 16):
        yield from (str(path).strip() for path in column.slice(start, 1 << 16).to_pylist())


def _numbers(column: Any) -> NDArray[Any]:
    values: NDArray[Any] = column.to_numpy()
    return np.stack(list(values)) if pa.types.is_nested(column.type) else values
