"""Arrow data as a table: files of row groups, of which only the columns in use are read."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import groupby
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.columns import array_at, cells_of, core_rows, joined_cells
from rowfeed.formats.arrow.leaves import Leaf, Leaves, RequestedColumns
from rowfeed.formats.arrow.mixedness import Stretches, sampled_stretches
from rowfeed.formats.arrow.records import as_dicts, as_written
from rowfeed.formats.arrow.row_groups import (
    LONG_SLABS,
    SLAB_BYTES,
    Footers,
    GroupFormat,
    PickedRows,
    RowGroups,
)
from rowfeed.formats.arrow.schemas import ArrowSchemas
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.schema.features.sequence import ITEM_BYTES
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.cache import hashed
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.storage.sharing.messages import joined, parted
from rowfeed.table.table import HEAD_ROWS, Pass, RowLocation, Table, name_of, row_locations
from rowfeed.threads import usable_cores

_MOST_RUN_ROWS = 1 << 20
_MOST_LIST_CELLS = 1 << 21
_BAND_BYTES = 32 << 20  # that decoding the columns of one band may take
_FEWEST_IN_BAND = 64
_READER_BYTES = 16 << 10  # for each column, besides its pages
_PAGE_BYTES = 1 << 20
_PAGES_HELD = 3  # of each column: a page as stored and unpacked, and a dictionary
_COLUMN_SHARES = 2  # each on half of the cores


class GroupedTable(Table):
    """`constants` are values that each file gives to all of its rows, as the names of its folders do."""

    stores_numbers = True

    def __init__(
        self,
        form: GroupFormat,
        files: Sequence[File],
        requested: RequestedColumns,
        constants: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self.name = name_of(files)
        schemas: list[tuple[pa.Schema, str]] = []
        kept, group_rows, stored_bytes = [], [], 0
        footers = Footers(form)

        def contents_of(file: File) -> tuple[pa.Schema, Indices, int]:
            """A window is sized by stored bytes, so a sequence's items count as they are once decoded."""
            schema, rows, size = form.contents(file, footer := footers.of(file))
            return schema, rows, max(size, ITEM_BYTES * form.coded_items(footer, requested.sequences))

        contents = overlapped(contents_of, files, files[0].concurrency)
        for number, (schema, rows, size) in enumerate(contents):
            # Writers leave files without rows, whose types are often guesses.
            if rows.sum():
                kept.append(number)
                group_rows.append(rows)
                stored_bytes += size
                if not any(schema.equals(known, check_metadata=True) for known, _ in schemas):
                    schemas.append((schema, files[number].name))
        if not kept:
            raise DataError("there are no rows of data.", path=self.name)
        self.files = [files[number] for number in kept]
        self._groups = RowGroups(form, self.files, group_rows, footers)
        self._column_bytes: dict[str, float] | None = None
        found = ArrowSchemas(
            schemas, lambda keys: self._groups.first_rows((".".join(keys),)), requested, self._row_bytes
        )
        own = {leaf.keys[0] for leaf in found.leaves}
        self._constants = [
            {key: value for key, value in (constants[number] if constants else {}).items() if key not in own}
            for number in kept
        ]
        self.leaves = Leaves([*found.leaves, *(Leaf((key,)) for key in self._constants[0])], requested)
        self.columns, self._conflicts = self.leaves.types, found.conflicts
        self._drops_nulls = bool(requested.chats)
        sizes = np.concatenate(group_rows)
        self.group_ends = np.cumsum(sizes)
        self.key = hashed([form.name, repr(self.leaves.all), self._constants])
        content = f"{sampled_fingerprint(self.files)}{self._constants}"
        self.fingerprint = xxhash.xxh3_64_hexdigest(content.encode())
        runs = [(size, len(list(run))) for size, run in groupby(sizes[sizes > 0].tolist())]
        self._longest_group = int(sizes.max())
        self.plain_row_bytes = max(stored_bytes / len(self), 4 * len(self.columns))  # less pictures and clips
        self.layout = Layout(
            segment_rows=tuple(size * count for size, count in runs),
            block_rows=tuple(size for size, _ in runs),
            stored_row_bytes=self.plain_row_bytes,
            whole_blocks=True,
            continues=True,
            concurrency=self.files[0].concurrency,
        )

    def __len__(self) -> int:
        return int(self.group_ends[-1])

    @property
    def threads(self) -> int:
        # Each thread holds a page of every column, which is too much for a network's worth of threads, and
        # a long group is decoded on one more thread beside it.
        return max(1, usable_cores() // 2) if self._has_long_groups else super().threads

    def head(self, columns: Collection[int]) -> Cells:
        leaves = self.leaves.holding(columns)
        if not (paths := self._paths(leaves)):
            return next(self.cells(np.zeros(1, np.int64), columns))
        if (bands := self._bands(leaves))[1:]:
            return self._joined(np.arange(min(len(self), HEAD_ROWS)), bands)
        first = PickedRows(0, next(self._groups.first_rows(paths)))
        return self._cells(next(_divided(first, leaves)), leaves)

    def scan_of(self, rows: RowView, request: SummaryRequest) -> tuple[Table, _core.Summary]:
        """It also tells whether the rows are mixed already."""
        found = self._surveyed("scan", rows, request, samples=True)
        return self.known_to_be(bool(found[0]), request.positions, caches=True), request.loaded(found[1:])

    def summarize(self, rows: RowView, request: SummaryRequest) -> _core.Summary:
        return request.loaded(self._surveyed("summary", rows, request, samples=False))

    def known_to_be(self, mixed: bool, columns: Collection[int], *, caches: bool) -> Self:
        """This table, with a layout that lets a shuffle divide its groups unless its rows are `mixed`."""
        table = copy(self)
        if mixed:
            table.layout = replace(self.layout, is_mixed=True)
        else:
            table._groups = self._groups.entered(caches=caches)
            entry_rows = table._groups.entry_rows(self._paths(self.leaves.holding(columns)))
            table.layout = replace(self.layout, entry_rows=entry_rows)
        return table

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        leaves, keeps = self.leaves.holding(columns), self._groups.keeps(rows)
        if 0 < len(rows) <= HEAD_ROWS and not keeps and (bands := self._bands(leaves))[1:]:
            yield self._joined(rows, bands)
            return
        for part in self._read(rows, leaves, keeps):
            yield self._cells(part, leaves)

    def arrays(self, rows: Indices, columns: Collection[int]) -> Iterator[dict[int, pa.Array]]:
        """What `cells` gives, as the arrays of `cells_of`, each by its leaf's first column."""
        leaves = self.leaves.holding(columns)
        for part in self._read(rows, leaves):
            yield self._arrays(part.number, part.copied(), leaves)

    def media(self, rows: Indices, column: int) -> Iterator[MediaCell | str]:
        """For one of `leaves.media`."""
        raise NotImplementedError

    @property
    def constant_names(self) -> Collection[str]:
        return self._constants[0].keys()

    def footers(self) -> Iterator[Any]:
        return map(self._groups.footer, range(len(self.files)))

    def free_memory(self) -> None:
        """Free what reading has left behind, but a cursor in the only row group, which is read next."""
        if len(self.group_ends) > 1:
            self._groups.forget_cursors()
        pa.default_memory_pool().release_unused()

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        paths = None if columns is None else self._paths(self.leaves.holding(columns))
        parts = self._groups.read(rows, paths, self._groups.keeps(rows))
        return [record | self._constants[part.number] for part in parts for record in as_dicts(part.copied())]

    @property
    def file_ends(self) -> Indices:
        return self._groups.file_ends

    def locations(self, rows: Indices) -> list[RowLocation]:
        return row_locations(self.files, self._groups.file_ends, rows)

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        """Cut between row groups, unless one is very long."""
        usual = int(np.clip(SLAB_BYTES / self.plain_row_bytes, 1, _MOST_RUN_ROWS))
        reach, start = min(usual + self._longest_group, _MOST_RUN_ROWS), 0
        while start < len(rows):
            run = rows.locate(np.arange(start, min(start + reach, len(rows))))
            group = self.group_ends.searchsorted(run[min(usual, len(run)) - 1], "right")
            run = run[: run.searchsorted(self.group_ends[group])]
            start += len(run)
            yield run

    def pieces(self, rows: RowView, columns: Collection[int]) -> Iterable[Iterable[Indices]]:
        """The runs that start in one group stay together, as each goes on with the last one's cursor."""
        by_group = groupby(
            self.runs(rows, columns), lambda run: self.group_ends.searchsorted(run[0], "right")
        )
        return (runs for _, runs in by_group)

    @property
    def _has_long_groups(self) -> bool:
        return self._longest_group * self.plain_row_bytes > LONG_SLABS * SLAB_BYTES

    def _row_bytes(self, keys: tuple[str, ...]) -> float:
        if self._column_bytes is None:
            self._column_bytes = self._groups.row_bytes()
        return self._column_bytes.get(".".join(keys), 4)

    def _surveyed(self, kind: str, rows: RowView, request: SummaryRequest, *, samples: bool) -> bytes:
        """The summary's dump. If it `samples`, a byte before that says whether the rows are mixed."""
        shares, named = self._column_shares(request), list(request.requests.items())
        requests = [request.of(dict(named[place] for place in places)) for places in shares]
        passes = [self._pass(rows, own, samples) for own in requests]

        def of_share(number: int) -> tuple[_core.Summary, Stretches]:
            summary, stretches = requests[number].blank(), Stretches()
            for own, sampled in passes[number].results():
                summary.merge(own)
                stretches.merge(sampled)
            return summary, stretches

        def compute() -> bytes:
            summary, found = request.blank(), []
            merged = overlapped(of_share, range(len(shares)), self._shares_at_once)
            for places, (part, stretches) in zip(shares, merged, strict=True):
                summary.adopt(part, places)
                found.append(stretches)
            return (bytes([Stretches.are_alike(found)]) if samples else b"") + summary.dump()

        result = self.remembered(kind, [rows.key, request.key], request.positions, compute, *passes)
        self.free_memory()
        return result

    @property
    def _shares_at_once(self) -> int:
        return _COLUMN_SHARES if self._has_long_groups else 1

    def _column_shares(self, request: SummaryRequest) -> list[list[int]]:
        """Bands are read in turn. A long group cannot be divided by rows, so threads divide columns."""
        bands = self._bands(self.leaves.holding(request.positions))
        band_of = {start: number for number, band in enumerate(bands) for start in band}
        shares: dict[tuple[int, int], list[int]] = {}
        for place, column in enumerate(request.requests.values()):
            leaf = self.leaves.number_of(column.position)
            shares.setdefault((band_of[self.leaves.starts[leaf]], leaf % self._shares_at_once), []).append(
                place
            )
        return [*shares.values()] or [[]]

    def _bands(self, leaves: Mapping[int, Leaf]) -> list[dict[int, Leaf]]:
        """Reading holds pages of each column, which for a wide table are too many at once."""
        chunk_bytes = self._longest_group * self.plain_row_bytes / max(1, len(self.leaves.all))
        each = _READER_BYTES + _PAGES_HELD * min(chunk_bytes, _PAGE_BYTES)
        count, pairs = max(_FEWEST_IN_BAND, int(_BAND_BYTES / each)), list(leaves.items())
        return [dict(pairs[start : start + count]) for start in range(0, len(pairs), count)]

    def _joined(self, rows: Indices, bands: list[dict[int, Leaf]]) -> Cells:
        """A few rows, read band by band."""
        arrays: dict[int, pa.Array] = {}
        for band in bands:
            parts = list(self.arrays(rows, band))
            arrays |= {start: joined_cells([part[start] for part in parts]) for start in band}
        return Cells(core_rows(arrays, len(rows), len(self.columns)))

    def _pass(self, rows: RowView, request: SummaryRequest, samples: bool) -> Pass:
        summary, width = request.blank(), len(self.columns)
        leaves = self.leaves.holding(request.positions)

        def of_run(run: Indices) -> tuple[_core.Summary, Stretches]:
            own, sampled = summary.blank(), Stretches()
            for number, batch, picks in self._read(run, leaves):
                arrays = self._arrays(number, batch, leaves)
                if samples:
                    chosen = sampled_stretches(len(batch), len(rows), seed=int(run[0]) + own.rows)
                    marks = own.marks(core_rows(arrays, len(batch), width, chosen.ravel()))
                    sampled.add(marks.reshape(-1, *chosen.shape))
                own.add(core_rows(arrays, len(batch), width, picks))
            return own, sampled

        def unpack(message: bytes) -> tuple[_core.Summary, Stretches]:
            own, sampled = parted(message)
            return request.loaded(own), Stretches.loaded(sampled)

        return self.shared_pass(
            of_run, rows, request.positions, lambda found: joined(one.dump() for one in found), unpack
        )

    def _read(self, rows: Indices, leaves: Mapping[int, Leaf], keeps: bool = False) -> Iterator[PickedRows]:
        for part in self._groups.read(rows, self._paths(leaves), keeps):
            yield from _divided(part, leaves)

    def _paths(self, leaves: Mapping[int, Leaf]) -> tuple[str, ...]:
        for leaf in leaves.values():
            if leaf.keys in self._conflicts:
                raise self._conflicts[leaf.keys]
        plain = [leaf for leaf in leaves.values() if not leaf.is_media]
        whole = {leaf.keys[0] for leaf in plain if leaf.stored == "object"}
        stored = (leaf for leaf in plain if leaf.keys[0] not in self.constant_names)
        return tuple(dict.fromkeys(leaf.keys[0] if leaf.keys[0] in whole else leaf.path for leaf in stored))

    def _cells(self, part: PickedRows, leaves: Mapping[int, Leaf]) -> Cells:
        arrays = self._arrays(part.number, part.batch, leaves)
        return cells_in(part, arrays, len(self.columns), self._constants[part.number], self._drops_nulls)

    def _arrays(self, number: int, batch: pa.RecordBatch, leaves: Mapping[int, Leaf]) -> dict[int, pa.Array]:
        constants = self._constants[number]

        def array_of(leaf: Leaf) -> pa.Array:
            if leaf.is_media:
                return pa.nulls(len(batch))
            key = leaf.keys[0]
            return pa.repeat(constants[key], len(batch)) if key in constants else array_at(batch, leaf.keys)

        try:
            return {start: cells_of(array_of(leaf), leaf) for start, leaf in leaves.items()}
        except DataError as error:
            raise DataError(error.problem, path=self.files[number].name, column=error.column) from None


def cells_in(
    part: PickedRows,
    arrays: Mapping[int, pa.Array],
    width: int,
    constants: Mapping[str, Any],
    drops_nulls: bool = False,
) -> Cells:
    """`arrays` are of all of its batch. Where it `drops_nulls`, records have no key whose value is null."""

    def picked(rows: Indices) -> Cells:
        own = part._replace(picks=rows if part.picks is None else part.picks[rows])
        return cells_in(own, arrays, width, constants, drops_nulls)

    def records() -> list[dict[str, Any]]:
        found = [{**record, **constants} for record in as_dicts(part.copied())]
        return list(map(as_written, found)) if drops_nulls else found

    return Cells(core_rows(arrays, len(part.batch), width, part.picks), picked=picked, records=records)


def _divided(part: PickedRows, leaves: Mapping[int, Leaf]) -> Iterator[PickedRows]:
    """A slab goes by its stored size, of which sparse vectors and null lists may take many times more."""
    most = max(1, _MOST_LIST_CELLS // max(1, sum(leaf.size for leaf in leaves.values() if leaf.shape)))
    if len(part.batch) <= most:
        yield part
        return
    batch = part.copied()
    yield from (PickedRows(part.number, batch.slice(start, most)) for start in range(0, len(batch), most))
