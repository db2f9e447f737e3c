"""Plain files as a stream: blocks of bytes, dealt to the shards and shuffled in windows."""

from collections.abc import Generator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.batch.rows import ArrayRows
from rowfeed.data.streams.late_faults import Decoded
from rowfeed.data.streams.lines.source import LineSource, line_fault
from rowfeed.data.streams.source import Position, StreamPass
from rowfeed.data.streams.windows import WINDOW_BYTES, Task, WindowEdges, decoded_windows
from rowfeed.errors import DataError, counted, printable, warn
from rowfeed.formats.lines.blanks import warn_of_blank_lines
from rowfeed.formats.lines.format import Head, LineFormat, undecodable
from rowfeed.formats.lines.ranges import CutFile
from rowfeed.formats.lines.reading import LineReading
from rowfeed.formats.lines.sample import SampledRows, row_ids, whole_rows_end
from rowfeed.order.blocks import spread
from rowfeed.order.layout import BLOCK_BYTES
from rowfeed.order.plan import TOO_FEW_BLOCKS, TOO_FEW_SPREAD_BLOCKS
from rowfeed.order.shares import EvenCut
from rowfeed.stages import stage
from rowfeed.storage.file import File, beside, overlapped
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.table.sampled import SAMPLE_BYTES
from rowfeed.table.table import name_of

_WINDOW_BLOCKS = WINDOW_BYTES // BLOCK_BYTES
_TASK_BYTES = 2 << 20
_RANGE_BYTES = 1 << 20
_SAMPLED_RANGES = 128
_REQUESTS_A_READER = 4  # a store expects each reader to ask for several ranges at once, and a block is one
_FARTHEST_LINE_BYTES = 1 << 30  # beyond, a fault is placed by its byte: counting lines would take too long


class _Range(NamedTuple):
    file: int
    start: int
    stop: int
    block_size: int


class _Blocks:
    """Every file cut into blocks of `size` bytes, numbered across all."""

    def __init__(self, files: Sequence[File], size: int) -> None:
        self.size = size
        self._firsts = np.cumsum([0, *(-(-file.size // size) for file in files)])
        self.count = int(self._firsts[-1])

    def ranges(self, blocks: Indices) -> list[_Range]:
        """These blocks in the order of the files, with neighbours joined."""
        blocks = np.sort(blocks)
        files = np.searchsorted(self._firsts, blocks, "right") - 1
        ranges: list[_Range] = []
        starts = (blocks - self._firsts[files]) * self.size
        for file, start in zip(files.tolist(), starts.tolist(), strict=True):
            last = ranges[-1] if ranges else None
            if last and (last.file, last.stop) == (file, start) and start - last.start < _RANGE_BYTES:
                ranges[-1] = last._replace(stop=start + self.size)
            else:
                ranges.append(_Range(file, start, start + self.size, self.size))
        return ranges


class BlockSource(LineSource):
    """A position counts the windows behind."""

    seekable = True

    def __init__(
        self,
        files: Sequence[File],
        form: LineFormat,
        head: Head,
        reading: LineReading,
        *,
        exact: bool,
        widely: bool,
    ) -> None:
        self.files, self._form, self._reading, self._exact = files, form, reading, exact
        self._cut = {0: CutFile(files[0], form, reading.max_row_bytes, exact=exact)}
        self._bytes = sum(file.size for file in files)
        self._requests = _REQUESTS_A_READER * files[0].concurrency
        self.name = name_of(files)
        sample = partial(self._sample_after, whole_rows_end(form, head)) if widely else list[SampledRows]
        later, digest = beside(sample, partial(sampled_fingerprint, files), files[0].concurrency)
        self._is_sampled_whole = self._bytes <= SAMPLE_BYTES // 2 and widely
        super().__init__(form, head, later, reading, digest)
        # Stored or decoded, whichever is more.
        self._usual_window = WINDOW_BYTES / max(1, self.decoder.expansion)

    def oldest_format(self, stream_pass: StreamPass) -> int:
        """Format 2 spreads the blocks of data that takes several windows, and makes the first ones small."""
        is_long = stream_pass.shuffle and self._bytes > self._window_bytes(stream_pass)
        return min(stream_pass.order_format, 2 if is_long else 1)

    def naming_blank_lines(self) -> Self:
        warn_of_blank_lines((cut.file, cut.form) for cut in map(self._cut_file, range(len(self.files))))
        return self

    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]:
        blocks, window_blocks = self._layout(stream_pass)
        first, end = EvenCut(blocks.count, stream_pass.shard.count).span(stream_pass.shard.index)
        spreads = self.oldest_format(stream_pass) > 1
        permute, enough = (spread, TOO_FEW_SPREAD_BLOCKS) if spreads else (_core.permute, TOO_FEW_BLOCKS)
        starts_small = spreads and not stream_pass.window
        windows = WindowEdges(end - first, window_blocks, TOO_FEW_BLOCKS if starts_small else window_blocks)
        if stream_pass.shuffle and len(windows) > 1 and window_blocks < enough:
            warn(
                f"{printable(self.name)}: a shuffle window holds only {counted(window_blocks, 'block')}, so "
                "batches are poorly mixed if the file is sorted. Raise window=, or lower block_size=."
            )

        waiting = self.files[0].concurrency
        if waiting and stream_pass.shuffle:
            # A task asks for all its ranges at once, but for those of one file at a time.
            waiting = min(self._requests, _REQUESTS_A_READER * len(self.files))
        threads = max(stream_pass.threads, waiting)

        def tasks_of(number: int) -> list[Task]:
            slots = first + np.arange(*windows.span(number))
            if stream_pass.shuffle:
                slots = permute(slots, blocks.count, stream_pass.share_seed)
            elif stream_pass.shard.count > 1 and not self.decoder.is_even:
                slots = spread(slots, blocks.count, 0)  # or one shard might have all the rows that are kept
            ranges = blocks.ranges(slots)
            wanted = max(-(-len(slots) * blocks.size // _TASK_BYTES), 2 * threads)
            tasks = EvenCut(len(ranges), max(1, min(len(ranges), wanted)))
            shares = (ranges[slice(*tasks.span(task))] for task in range(tasks.parts))
            return [partial(self._decoded, share) for share in shares]

        return decoded_windows(tasks_of, range(position or 0, len(windows)), stream_pass, first, threads)

    def _layout(self, stream_pass: StreamPass) -> tuple[_Blocks, int]:
        """The blocks, and how many make a window. Small data needs small blocks to mix and divide."""
        share = self._bytes / stream_pass.shard.count
        size = stream_pass.block_size or max(1, int(min(share, self._usual_window) / _WINDOW_BLOCKS))
        window = self._window_bytes(stream_pass) if stream_pass.shuffle else _RANGE_BYTES
        if stream_pass.shuffle and share <= window:
            return _Blocks(self.files, size), max(1, self._bytes)
        return _Blocks(self.files, size), max(1, int(window / size))

    def _window_bytes(self, stream_pass: StreamPass) -> float:
        return stream_pass.window / self.decoder.expansion if stream_pass.window else self._usual_window

    def _decoded(self, ranges: Sequence[_Range]) -> list[Decoded]:
        return [self._decoded_in(file, [*own]) for file, own in groupby(ranges, lambda span: span.file)]

    def _decoded_in(self, number: int, ranges: list[_Range]) -> Decoded:
        cut, (_, starts, stops, _) = self._cut_file(number), np.array(ranges).T
        found = cut.rows_in(starts, stops, ranges[0].block_size, self.decoder.stored_row_bytes)
        with stage("decode", len(found.starts)):
            ids = row_ids(number, found.offsets)
            arrays, bad, tally = self.decoder.decode(cut.form, found.text, found.starts, found.limits, ids)
        placed = ((int(found.offsets[row]) + offset, message) for row, offset, message in bad)
        faults = [
            line_fault(cut.form, cut.file.name, at, partial(_line_at, cut, at), why) for at, why in placed
        ]
        return Decoded(ArrayRows(arrays), faults, None, tally)

    def _cut_file(self, number: int) -> CutFile:
        """Headers are read as files are reached, so that the first batch does not wait for them all."""
        if number not in self._cut:
            file, reading = self.files[number], self._reading
            form = self._form.for_file(partial(reading.head, file), file)
            self._cut[number] = CutFile(file, form, reading.max_row_bytes, exact=self._exact)
        return self._cut[number]

    def _sample_after(self, head_bytes: int) -> list[SampledRows]:
        """Rows from all over the files, since the start of a sorted file shows one class alone."""
        blocks = _Blocks(self.files, SAMPLE_BYTES // _SAMPLED_RANGES)
        count = min(blocks.count, _SAMPLED_RANGES)

        def sampled(span: _Range) -> SampledRows:
            cut, syntax = self._cut_file(span.file), self._form.syntax
            try:
                at, text = cut.rows(
                    max(span.start, head_bytes * (span.file == 0)), span.stop, span.block_size
                )
            except DataError:
                return SampledRows(cut.form, b"")  # it is raised again when the stream gets there
            alike = cut.form.syntax == syntax and not undecodable(text.data, "", 0, syntax)
            return SampledRows(cut.form, text.tobytes() if alike else b"", row_ids(span.file, at))

        ranges = blocks.ranges((2 * np.arange(count) + 1) * blocks.count // (2 * count))
        return list(overlapped(sampled, ranges, self._requests))


def _line_at(cut: CutFile, offset: int) -> int | None:
    return cut.line_at(offset) if offset < _FARTHEST_LINE_BYTES else None
