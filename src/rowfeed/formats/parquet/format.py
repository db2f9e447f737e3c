"""One Parquet file: its footer, and its row groups decoded a slab of rows at a time."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rowfeed.arrays import Indices
from rowfeed.compat import old_rules
from rowfeed.errors import DataError
from rowfeed.formats.arrow.huggingface import class_labels
from rowfeed.formats.arrow.row_groups import Columns, GroupFormat, Slabs, blaming, rows_in_slab
from rowfeed.formats.arrow.takeable import takeable
from rowfeed.formats.parquet.chunks import READ_OPTIONS, Footer, chunk_numbers, extent, is_coded
from rowfeed.formats.parquet.excerpts import PagedGroup, paged_group
from rowfeed.formats.parquet.remote import RemoteBytes
from rowfeed.formats.parquet.values import ChunkValues, chunk_values
from rowfeed.schema.naming import loosely
from rowfeed.storage.file import File
from rowfeed.storage.watched import WatchedFile

SUFFIXES = (".parquet", ".pq", ".parq")
_BUFFER_BYTES = 64 << 10  # for each column


class ParquetFormat(GroupFormat):
    name = "Parquet"

    def __init__(self) -> None:
        self._reads_classes = not old_rules()

    def footer(self, file: File) -> Footer:
        if not file.size:
            raise DataError("the file is empty.", path=file.name)
        with blaming(file, "this is not a Parquet file, or it was cut short") as watched:
            return _opened(watched, None).metadata

    def contents(self, file: File, footer: Footer) -> tuple[pa.Schema, Indices, int]:
        groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        with blaming(file, "its footer is damaged") as watched:
            schema = _opened(watched, footer).schema_arrow
            classes = {}
            with suppress(ValueError):  # the rows do not depend on it
                classes = class_labels(schema.metadata) if self._reads_classes else {}
            # This decodes the names, and drops metadata that would make equal schemas differ.
            schema = pa.schema(pa.field(f.name, f.type, True, classes.get(f.name)) for f in schema)
        rows = np.array([group.num_rows for group in groups], np.int64)
        return schema, rows, sum(group.total_byte_size for group in groups)

    def stored_schema(self, file: File, footer: Footer) -> pa.Schema:
        with blaming(file, "its footer is damaged") as watched:
            return _opened(watched, footer).schema_arrow

    def column_bytes(self, file: File, footer: Footer, group: int) -> dict[str, int]:
        with blaming(file, "its footer is damaged"):
            chunks = _chunks(file, footer, group, None)
            return {
                one.path_in_schema: max(one.total_uncompressed_size, 4 * one.num_values) for one in chunks
            }

    def coded_items(self, footer: Footer, lists: Collection[str]) -> int:
        within = tuple(f"{name}." for name in lists)
        columns = map(footer.schema.column, range(footer.num_columns if lists else 0))
        numbers = [at for at, column in enumerate(columns) if loosely(column.path).startswith(within)]
        groups = map(footer.row_group, range(footer.num_row_groups if numbers else 0))
        return sum(group.column(at).num_values for group in groups for at in numbers)

    def slab_rows(self, file: File, footer: Footer, group: int, columns: Columns) -> int:
        chunks = _chunks(file, footer, group, columns)
        size = sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)
        return rows_in_slab(footer.row_group(group).num_rows, size)

    def slabs(
        self, file: File, footer: Footer, groups: list[int], columns: Columns, rows: int, coded: bool = False
    ) -> Slabs:
        """Only a page of each column is in memory."""
        chunks = _chunks(file, footer, groups[0], columns) if coded else []
        dictionaries = [chunk.path_in_schema for chunk in chunks if is_coded(chunk)]
        fetched = [] if file.path else groups
        ranges = [extent(chunk) for group in fetched for chunk in _chunks(file, footer, group, columns)]
        problem = f"row group {groups[0]}{' or a later one' * (len(groups) > 1)} is damaged"
        with blaming(file, problem) as watched:
            batches = _opened(watched, footer, ranges, dictionaries).iter_batches(
                rows, groups, columns, use_threads=False
            )
        left = sum(footer.row_group(group).num_rows for group in groups)
        while left > 0:
            with blaming(watched, problem):
                slab = next(batches, None)
            if slab is None:
                raise DataError(f"{problem}: it has fewer rows than the footer says.", path=file.name)
            left -= len(slab)
            yield takeable(slab)

    def pages(
        self, file: File, footer: Footer, group: int, columns: Columns, caches: bool
    ) -> PagedGroup | None:
        if not columns:
            return None
        numbers = chunk_numbers(file, footer, group, columns)
        # A list of structs has several chunks, whose pieces could not be put together again.
        return paged_group(file, footer, group, numbers, caches) if len(numbers) == len(columns) else None

    def values(
        self, file: File, footer: Footer, group: int, keys: tuple[str, ...], caches: bool
    ) -> ChunkValues | None:
        numbers = chunk_numbers(file, footer, group, (".".join(keys),))
        return chunk_values(file, footer, group, numbers[0], caches) if len(numbers) == 1 else None


class _WatchedBytes(RemoteBytes):
    """Readers share their fetches, so it is each one's reads that are watched, and not its file."""

    def __init__(self, file: WatchedFile, extents: Collection[tuple[int, int]]) -> None:
        super().__init__(file.original, extents)
        self._watched = file

    def read(self, size: int = -1) -> bytes:
        return self._watched.watch(super().read, size)


def _opened(
    file: WatchedFile,
    footer: Footer | None,
    ranges: Collection[tuple[int, int]] = (),
    dictionaries: Collection[str] = (),
) -> Any:
    source = pa.OSFile(file.path) if file.path else _WatchedBytes(file, ranges)
    return pq.ParquetFile(
        source, metadata=footer, read_dictionary=dictionaries, buffer_size=_BUFFER_BYTES, **READ_OPTIONS
    )


def _chunks(file: File, footer: Footer, group: int, columns: Columns) -> list[Any]:
    return list(map(footer.row_group(group).column, chunk_numbers(file, footer, group, columns)))
