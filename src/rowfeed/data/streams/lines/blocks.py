"""Plain files as a stream: blocks of bytes, dealt to the shards and shuffled in windows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.batch.rows import ArrayRows, joined
from rowfeed.data.streams.lines.source import SAMPLE_BYTES, Decoded, LateFault, LineSource
from rowfeed.data.streams.source import Position, StreamPass
from rowfeed.errors import DataError, counted, printable, warn
from rowfeed.formats.lines.format import Head, LineFormat, undecodable
from rowfeed.formats.lines.ranges import CutFile
from rowfeed.formats.lines.sample import whole_rows_end
from rowfeed.formats.lines.table import LineReading
from rowfeed.order.layout import BLOCK_BYTES
from rowfeed.order.plan import TOO_FEW_BLOCKS
from rowfeed.order.seeds import derive
from rowfeed.order.shares import EvenCut
from rowfeed.stages import stage
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.table.table import name_of
from rowfeed.threads import ordered_map

_WINDOW_BLOCKS = 512
_WINDOW_BYTES = _WINDOW_BLOCKS * BLOCK_BYTES  # stored or decoded, whichever is more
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
        self, files: Sequence[File], form: LineFormat, head: Head, reading: LineReading, *, exact: bool
    ) -> None:
        self.files, self._form, self._reading, self._exact = files, form, reading, exact
        self._cut = {0: CutFile(files[0], form, reading.max_row_bytes, exact=exact)}
        self._bytes = sum(file.size for file in files)
        self._requests = _REQUESTS_A_READER * files[0].concurrency
        self.name = name_of(files)
        later = b"" if reading.like else self._sample_after(whole_rows_end(form, head))
        super().__init__(form, head, later, reading, sampled_fingerprint(files))

    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]:
        blocks, window_blocks = self._layout(stream_pass)
        first, end = EvenCut(blocks.count, stream_pass.shard.count).span(stream_pass.shard.index)
        windows = EvenCut(end - first, max(1, -(-(end - first) // window_blocks)))
        if stream_pass.shuffle and windows.parts > 1 and window_blocks < TOO_FEW_BLOCKS:
            warn(
                f"{printable(self.name)}: a shuffle window holds only {counted(window_blocks, 'block')}, so "
                "batches are poorly mixed if the file is sorted. Raise window=, or lower block_size=."
            )
        waiting = self._requests if stream_pass.shuffle else self.files[0].concurrency
        threads = max(stream_pass.threads, waiting)

        def window(number: int) -> Decoded:
            slots = first + np.arange(*windows.span(number))
            if not stream_pass.shuffle:
                return self._decoded(blocks.ranges(slots), number + 1)
            ranges = blocks.ranges(_core.permute(slots, blocks.count, stream_pass.share_seed))
            tasks = EvenCut(len(ranges), min(max(1, len(ranges)), 4 * threads))
            shares = (ranges[slice(*tasks.span(task))] for task in range(tasks.parts))
            with closing(ordered_map(self._decoded, shares, threads)) as parts:
                rows, faults, _ = _together(parts)
            if isinstance(rows, ArrayRows) and not stream_pass.keep_neighbours:
                with stage("shuffle", len(rows)):
                    rows = rows.reordered(_core.shuffled(len(rows), derive(stream_pass.seed, first, number)))
            return Decoded(rows, faults, number + 1)

        # A shuffled window keeps all threads busy by itself, and is too large to hold one for each.
        return ordered_map(window, range(position or 0, windows.parts), 1 if stream_pass.shuffle else threads)

    def _layout(self, stream_pass: StreamPass) -> tuple[_Blocks, int]:
        """The blocks, and how many make a window. Small data needs small blocks to mix and divide."""
        expansion, share = self._decoder.expansion, self._bytes / stream_pass.shard.count
        usual = _WINDOW_BYTES / max(1, expansion)
        size = stream_pass.block_size or max(1, int(min(share, usual) / _WINDOW_BLOCKS))
        shuffled = stream_pass.window / expansion if stream_pass.window else usual
        window = shuffled if stream_pass.shuffle else _RANGE_BYTES
        if stream_pass.shuffle and share <= window:
            return _Blocks(self.files, size), max(1, self._bytes)
        return _Blocks(self.files, size), max(1, int(window / size))

    def _decoded(self, ranges: Sequence[_Range], after: Position = None) -> Decoded:
        return _together(map(self._decoded_range, ranges))._replace(after=after)

    def _decoded_range(self, span: _Range) -> Decoded:
        cut = self._cut_file(span.file)
        begin, text = cut.rows(span.start, span.stop, span.block_size)
        with stage("decode", int(len(text) / self._decoder.stored_row_bytes)):
            arrays, bad = self._decoder.decode(cut.form, text)
        faults = [
            LateFault(cut.file.name, begin + n, partial(_line_at, cut, begin + n), why) for n, why in bad
        ]
        return Decoded(ArrayRows(arrays), faults, None)

    def _cut_file(self, number: int) -> CutFile:
        """Headers are read as files are reached, so that the first batch does not wait for them all."""
        if number not in self._cut:
            file, reading = self.files[number], self._reading
            form = self._form.for_file(partial(reading.head, file), file)
            self._cut[number] = CutFile(file, form, reading.max_row_bytes, exact=self._exact)
        return self._cut[number]

    def _sample_after(self, head_bytes: int) -> bytes:
        """Rows from all over the files, since the start of a sorted file shows one class alone."""
        blocks = _Blocks(self.files, SAMPLE_BYTES // _SAMPLED_RANGES)
        count = min(blocks.count, _SAMPLED_RANGES)

        def sampled(span: _Range) -> bytes:
            cut, syntax = self._cut_file(span.file), self._form.syntax
            try:
                _, text = cut.rows(max(span.start, head_bytes * (span.file == 0)), span.stop, span.block_size)
            except DataError:
                return b""  # it is raised again when the stream gets there
            alike = cut.form.syntax == syntax and not undecodable(text.data, "", 0, syntax)
            return text.tobytes() if alike else b""

        ranges = blocks.ranges((2 * np.arange(count) + 1) * blocks.count // (2 * count))
        return b"\n".join(overlapped(sampled, ranges, self._requests))


def _together(parts: Iterator[Decoded]) -> Decoded:
    decoded = list(parts)
    return Decoded(joined(part.rows for part in decoded), [*chain(*(part.faults for part in decoded))], None)


def _line_at(cut: CutFile, offset: int) -> int | None:
    return cut.line_at(offset) if offset < _FARTHEST_LINE_BYTES else None
