"""Parquet and Arrow as a stream: row groups dealt to the shards, and shuffled in windows."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from rowfeed.arrays import Indices, row_bytes
from rowfeed.batch.rows import ArrayRows
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.data.streams.late_faults import Decoded, LateFault
from rowfeed.data.streams.source import Position, StreamPass
from rowfeed.data.streams.windows import WINDOW_BYTES, Task, WindowEdges, decoded_windows
from rowfeed.errors import DataError, counted, printable, warn
from rowfeed.formats.arrow.row_groups import SLAB_BYTES
from rowfeed.formats.arrow.sample import GroupSample
from rowfeed.formats.arrow.table import GroupedTable
from rowfeed.order.plan import MAX_WINDOW_ROWS, TOO_FEW_BLOCKS, Plan
from rowfeed.order.shares import EvenCut
from rowfeed.order.views import fingerprint_of
from rowfeed.schema.faults import FaultMessage
from rowfeed.schema.naming import as_list
from rowfeed.stages import stage
from rowfeed.table.bad_rows import LocatedFault
from rowfeed.table.prepared.opening import Possible, TableRequest, bound, keeps_nothing
from rowfeed.table.sampled import SampledDecoder
from rowfeed.table.table import RowLocation

_FIRST_WINDOW_SHARE = 8
_MEDIA_RUN_BYTES = 1 << 20  # each thread has two runs ready, beside the windows


class GroupSource(DecodingSource[SampledDecoder]):
    """Shards get equal intervals of the shuffled groups' rows. A position counts the windows behind."""

    seekable = True

    def __init__(self, table: GroupedTable, request: TableRequest, possible: Possible) -> None:
        self.name, self.files, self._table, self._rows = table.name, table.files, table, table.kept
        if request.ops.where:
            # The sample is of the groups that may match, so the columns are judged before it is drawn.
            ops = bound(GroupSample(table, None, table.kept), request)[1]
            self._rows = rows if (rows := possible(table, ops)) is not None else table.kept
            if not len(self._rows):
                raise keeps_nothing(table.name, request.ops.where.text)
            request = replace(
                request, typed={value.name: value.column for value in ops.inputs if value.column}
            )
        sample = GroupSample(table, _label_position(table, request), self._rows)
        decoder = SampledDecoder(sample, request)
        if sample.is_mixed is not None or table.leaves.media:
            self._table = table.known_to_be(bool(sample.is_mixed), decoder.columns, caches=False)
        table.free_memory()
        super().__init__(decoder, request.on_error, fingerprint_of(table.fingerprint, self._rows))

    def oldest_format(self, stream_pass: StreamPass) -> int:
        return self._plan(stream_pass).oldest_format

    def _plan(self, stream_pass: StreamPass) -> Plan:
        plan = Plan(
            self._rows,
            self._table.layout,
            row_bytes(self.decoder.fields),
            shuffle=stream_pass.shuffle,
            window=stream_pass.window or WINDOW_BYTES,
            block_size=stream_pass.block_size,
            order_format=stream_pass.order_format,
        )
        # A group that no window holds is mixed poorly in any case, and its pages need the room.
        is_long = plan.block_rows * plan.row_bytes > WINDOW_BYTES and not plan.divides_blocks
        # Pictures and clips need it too, as they are decoded after the window.
        usual = WINDOW_BYTES // (2 if is_long or self._table.leaves.media else 1)
        return replace(plan, window=min(stream_pass.window or usual, MAX_WINDOW_ROWS * plan.row_bytes))

    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]:
        plan, seed = self._plan(stream_pass), stream_pass.share_seed if stream_pass.shuffle else None
        if seed is None and stream_pass.shard.count > 1 and not self.decoder.is_even:
            seed = 0  # or one shard might have all the rows that are kept
        blocks = plan.blocks(stream_pass.shard.count, seed)
        first, end = EvenCut(len(self._rows), stream_pass.shard.count).span(stream_pass.shard.index)
        windows = WindowEdges(end - first, plan.window_rows, self._first_rows(plan, stream_pass))

        def tasks_of(number: int) -> list[Task]:
            start, stop = windows.span(number)
            rows = self._rows.locate(blocks.rows(first + start, first + stop))
            return [partial(self._decoded, run) for run in self._runs(plan, rows)]

        threads = max(stream_pass.threads, plan.concurrency)
        if 2 * plan.block_rows > plan.window_rows and not plan.divides_blocks:
            threads = 1  # or a window that goes on within the last one's group would decode it from its start
        numbers = range(position or 0, len(windows) if first < end else 0)
        return decoded_windows(tasks_of, numbers, stream_pass, first, threads)

    def _runs(self, plan: Plan, rows: Indices) -> list[Indices]:
        """A window's rows, in whole groups. The one that the last window began is finished first."""
        size = _MEDIA_RUN_BYTES if self._table.leaves.media else SLAB_BYTES
        shortest = max(1, int(size / plan.layout.stored_row_bytes))
        if plan.divides_blocks:
            return np.split(rows, plan.cuts(rows, -(-len(rows) // shortest))[1:-1])
        firsts = plan.grid.block_starts(np.append(rows[::shortest], rows[-1]))
        runs = np.split(rows, np.unique(rows.searchsorted(firsts))[1:])
        return sorted(runs, key=lambda run: plan.grid.block_starts(run[:1])[0] == run[0])

    def _first_rows(self, plan: Plan, stream_pass: StreamPass) -> int:
        """The first window is small, unless that would spoil a shuffle that is otherwise good."""
        if blocks := plan.poorly_mixed(1):
            warn(
                f"{printable(self.name)}: a shuffle window holds only {counted(blocks, 'row group')}, so "
                "batches are poorly mixed if the file is sorted. Raise window= (in bytes), or leave "
                "streaming= out."
            )
        held = max(1, plan.window_rows * plan.grid.count // len(self._table))
        is_needed_whole = plan.spreads and held < TOO_FEW_BLOCKS and not (blocks or plan.layout.is_mixed)
        if stream_pass.window or is_needed_whole:
            return plan.window_rows
        is_good = stream_pass.shuffle and held >= TOO_FEW_BLOCKS
        least = plan.window_rows * TOO_FEW_BLOCKS // held if is_good else 1
        return max(plan.window_rows // _FIRST_WINDOW_SHARE, least)

    def _decoded(self, rows: Indices) -> list[Decoded]:
        parts, done = [], 0
        with stage("decode", len(rows)):
            for cells in self._table.cells(rows, self.decoder.columns):
                arrays, bad, tally = self.decoder.good_rows(cells, rows[done : done + len(cells.native)])
                faults = [self._fault(int(rows[done + row]), message) for row, message in bad]
                parts.append(Decoded(ArrayRows(arrays), faults, None, tally))
                done += len(cells.native)
        return parts

    def _location(self, row_id: int) -> RowLocation:
        return self._table.locations(np.array([row_id]))[0]

    def _fault(self, row: int, message: FaultMessage) -> LateFault:
        def located() -> LocatedFault:
            return LocatedFault(self._location(row), message)

        return LateFault((self.name, row), message, located)


def _label_position(table: GroupedTable, request: TableRequest) -> int | None:
    """Where there is one label, and the files have it."""
    like, names = request.like, table.column_names
    labels = as_list(like.label if like else request.choices.get("label"))
    with suppress(DataError):
        labels = labels if like else names.resolve("label", labels)
    return names.positions.get(labels[0]) if len(labels) == 1 else None
