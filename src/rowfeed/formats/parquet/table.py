"""Parquet files as a table. Only the columns in use are read."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.columns import array_at, cells_of, core_rows
from rowfeed.formats.arrow.leaves import Leaf, Leaves, RequestedColumns
from rowfeed.formats.arrow.row_groups import RowGroups
from rowfeed.formats.arrow.schemas import ArrowSchemas, Keys
from rowfeed.formats.parquet.file import SLAB_BYTES, arrow_schema, read_footer, slabs
from rowfeed.formats.parquet.partitions import Partition
from rowfeed.order.layout import Layout
from rowfeed.order.views import AllRows, RowView
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.table.table import Cells, RowLocation, Table, TableFiles, name_of, spans
from rowfeed.threads import usable_cores

SUFFIXES = (".parquet", ".pq", ".parq")
_HEAD_ROWS = 256
_MOST_RUN_ROWS = 1 << 20


class ParquetTable(TableFiles):
    """`partitions` are the values that each file's folders give to all of its rows."""

    def __init__(
        self, files: Sequence[File], partitions: Sequence[Partition], requested: RequestedColumns
    ) -> None:
        self.name = name_of(files)
        schemas: list[tuple[pa.Schema, str]] = []
        kept, group_rows, stored_bytes = [], [], 0
        for number, (schema, rows, size) in enumerate(overlapped(_contents, files, files[0].concurrency)):
            # Writers leave files without rows, whose types are often guesses.
            if rows.sum():
                kept.append(number)
                group_rows.append(rows)
                stored_bytes += size
                if not any(schema.equals(known) for known, _ in schemas):
                    schemas.append((schema, files[number].name))
        if not kept:
            raise DataError("there are no rows of data.", path=self.name)
        self._files = [files[number] for number in kept]
        columns = ArrowSchemas(schemas, self._sample)
        own = {leaf.keys[0] for leaf in columns.leaves}
        outer = [{key: value for key, value in partitions[n].items() if key not in own} for n in kept]
        leaves = Leaves([*columns.leaves, *(Leaf((key,)) for key in outer[0])], requested)
        self.names, self.types, self.unusable = leaves.names, leaves.types, leaves.unusable
        self._stored = ParquetRows(self._files, group_rows, stored_bytes, leaves, columns.conflicts, outer)

    def head(self, columns: Collection[int]) -> _core.Rows:
        return self._stored.head(columns)

    def scan(self, summary_request: SummaryRequest, skips: bool) -> tuple[Table, _core.Summary]:
        everything = AllRows(len(self._stored))
        summary = self._stored.summarize(everything, summary_request)
        pa.default_memory_pool().release_unused()
        return self._stored, summary

    def _sample(self, keys: Keys) -> Iterator[pa.RecordBatch]:
        for file in self._files:
            footer = read_footer(file)
            for group in range(footer.num_row_groups):
                yield from slabs(file, footer, [group], (".".join(keys),), _HEAD_ROWS)


class ParquetRows(Table):
    def __init__(
        self,
        files: Sequence[File],
        group_rows: Sequence[Indices],
        stored_bytes: int,
        leaves: Leaves,
        conflicts: Mapping[Keys, DataError],
        partitions: Sequence[Partition],
    ) -> None:
        self.files, self._leaves, self._conflicts, self._partitions = files, leaves, conflicts, partitions
        self._groups = RowGroups(files, group_rows)
        sizes = np.concatenate(group_rows)
        self._group_ends, self._first_group = np.cumsum(sizes), int(group_rows[0].nonzero()[0][0])
        self.key = xxhash.xxh3_128_hexdigest(json.dumps(["parquet", leaves.names, partitions]).encode())
        self.fingerprint = xxhash.xxh3_64_hexdigest(f"{sampled_fingerprint(files)}{partitions}".encode())
        runs = [(size, len(list(run))) for size, run in groupby(sizes[sizes > 0].tolist())]
        self.layout = Layout(
            segment_rows=tuple(size * count for size, count in runs),
            block_rows=tuple(size for size, _ in runs),
            stored_row_bytes=max(stored_bytes / len(self), 4 * len(leaves.names)),
            whole_blocks=True,
        )

    def __len__(self) -> int:
        return int(self._group_ends[-1])

    @property
    def threads(self) -> int:
        # Each thread holds a page of every column, which is too much for a network's worth of threads.
        is_small = max(self.layout.block_rows) * self.layout.stored_row_bytes <= 4 * SLAB_BYTES
        return super().threads if is_small else usable_cores()

    def head(self, columns: Collection[int]) -> _core.Rows:
        leaves, file = self._leaves.holding(columns), self.files[0]
        if not (paths := self._paths(leaves)):
            return next(self.cells(np.zeros(1, np.int64), columns)).rows
        batch = next(slabs(file, read_footer(file), [self._first_group], paths, _HEAD_ROWS))
        return self._rows(0, batch, leaves)

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        leaves = self._leaves.holding(columns)
        for number, batch in self._groups.read(rows, self._paths(leaves)):
            yield Cells(self._rows(number, batch, leaves))

    def records(self, rows: Indices) -> list[dict[str, Any]]:
        return self._records(rows, None)

    def records_with(self, rows: Indices, columns: Collection[int]) -> list[dict[str, Any]]:
        return self._records(rows, self._paths(self._leaves.holding(columns)))

    def places(self, rows: Indices) -> list[RowLocation]:
        return [
            RowLocation(self.files[number].name, None, row)
            for number, own_rows in spans(rows, self._groups.file_ends)
            for row in own_rows.tolist()
        ]

    def runs(self, rows: RowView) -> Iterator[Indices]:
        """Cut between row groups, unless one is very long."""
        usual = int(np.clip(SLAB_BYTES / self.layout.stored_row_bytes, 1, _MOST_RUN_ROWS))
        reach, start = min(usual + max(self.layout.block_rows), _MOST_RUN_ROWS), 0
        while start < len(rows):
            run = rows.locate(np.arange(start, min(start + reach, len(rows))))
            group = self._group_ends.searchsorted(run[min(usual, len(run)) - 1], "right")
            run = run[: run.searchsorted(self._group_ends[group])]
            start += len(run)
            yield run

    def _paths(self, leaves: Mapping[int, Leaf]) -> tuple[str, ...]:
        for leaf in leaves.values():
            if leaf.keys in self._conflicts:
                raise self._conflicts[leaf.keys]
        return tuple(leaf.path for leaf in leaves.values() if leaf.keys[0] not in self._partitions[0])

    def _rows(self, number: int, batch: pa.RecordBatch, leaves: Mapping[int, Leaf]) -> _core.Rows:
        partition, count = self._partitions[number], len(batch)

        def array_of(leaf: Leaf) -> pa.Array:
            key = leaf.keys[0]
            return pa.repeat(partition[key], count) if key in partition else array_at(batch, leaf.keys)

        try:
            cells = {start: cells_of(array_of(leaf), leaf) for start, leaf in leaves.items()}
        except DataError as error:
            raise DataError(error.problem, path=self.files[number].name, column=error.column) from None
        return core_rows(cells, count, len(self._leaves.names))

    def _records(self, rows: Indices, paths: tuple[str, ...] | None) -> list[dict[str, Any]]:
        return [
            record | self._partitions[number]
            for number, batch in self._groups.read(rows, paths)
            for record in _as_dicts(batch)
        ]


def _contents(file: File) -> tuple[pa.Schema, Indices, int]:
    """The schema, the rows of each group, and their bytes before compression."""
    footer = read_footer(file)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    rows = np.array([group.num_rows for group in groups], np.int64)
    return arrow_schema(file, footer), rows, sum(group.total_byte_size for group in groups)


def _as_dicts(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    try:
        return list(batch.to_pylist())
    except ValueError:
        # Without pandas, Python's times end at microseconds.
        fields = [
            field.with_type(pa.timestamp("us", field.type.tz)) if pa.types.is_timestamp(field.type) else field
            for field in batch.schema
        ]
        return list(batch.cast(pa.schema(fields), safe=False).to_pylist())
