"""Files that can only be read from their start, as a stream: compressed ones above all."""

import heapq
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from copy import copy
from functools import partial
from typing import Any, BinaryIO, Self, TypeAlias

from rowfeed import _core
from rowfeed.data.streams.late_faults import Decoded
from rowfeed.data.streams.lines.source import LineSource
from rowfeed.data.streams.shuffle_buffer import buffer_warning, shuffled_in_buffers
from rowfeed.data.streams.source import Chunks, Position, Shard, StreamPass
from rowfeed.formats.lines.blanks import BlankLineWatch, may_mean_rows
from rowfeed.formats.lines.format import HEAD_BYTES, Head, LineFormat
from rowfeed.formats.lines.reading import LineReading
from rowfeed.formats.lines.runs import LineRun, Read, head_from, runs_of
from rowfeed.formats.lines.sample import SampledRows, row_ids, whole_rows_end
from rowfeed.storage.file import File
from rowfeed.storage.fingerprint import evenly_spaced, sampled_fingerprint
from rowfeed.storage.unpacking import codec_name, open_sequential, packing_of
from rowfeed.table.sampled import SAMPLE_BYTES
from rowfeed.table.table import name_of
from rowfeed.threads import ordered_map

_RUN_BYTES = 256 << 10
_RUNS_IN_A_WINDOW = 16
_FILES_AT_ONCE = 8
_SAMPLED_PARTITIONS = 128
_EVEN_ENOUGH = 1.05

Runs: TypeAlias = Generator[tuple[LineRun, Position]]


class OrderedSource(LineSource):
    """Lines that are read in order, and so shuffled in a buffer. `_remedy` says how to do better."""

    _remedy: str
    _names_blank_lines = False

    def naming_blank_lines(self) -> Self:
        if not may_mean_rows(self._form):
            return self
        changed = copy(self)
        changed._names_blank_lines = True
        return changed

    def _stored_chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        if not stream_pass.shuffle or stream_pass.keep_neighbours:
            return super()._stored_chunks(stream_pass, position)
        warning = buffer_warning(self.name, self._remedy)
        return shuffled_in_buffers(super()._stored_chunks, stream_pass, position, warning)

    def _runs(self, read: Read, form: LineFormat, path: str, start: Any, stream_pass: StreamPass) -> Runs:
        """The runs from `start`, an offset and its line. `read` must stand one byte before."""
        size = stream_pass.block_size or _RUN_BYTES
        if stream_pass.window and not stream_pass.block_size:
            size = max(1, min(size, int(stream_pass.window / self.decoder.expansion / _RUNS_IN_A_WINDOW)))
        watch = BlankLineWatch(form)
        for found in runs_of(read, form, path, start, size=size, max_row_bytes=self._reading.max_row_bytes):
            if self._names_blank_lines and watch.see(found[0]):
                self._names_blank_lines = False
            yield found


class SequentialSource(OrderedSource):
    """A position holds the count of files begun, the place in each that is open, and the rows passed."""

    _remedy = "leave streaming= out"

    def __init__(self, files: Sequence[File], reading: LineReading, *, widely: bool) -> None:
        self.files, self._reading, self.name = files, reading, name_of(files)
        most = _SAMPLED_PARTITIONS if reading.partitions else _FILES_AT_ONCE
        sampled = evenly_spaced(len(files), most) if widely else [0]
        size = SAMPLE_BYTES // len(sampled) if widely else HEAD_BYTES
        head, *others = (self._head(files[number], size) for number in sampled)
        form = reading.first_format(head)
        later = [_rows_alike(other, form, number) for other, number in zip(others, sampled[1:], strict=True)]
        self._is_sampled_whole = len(sampled) == len(files) and all(one.is_whole for one in (head, *others))
        super().__init__(form, head, later, reading, sampled_fingerprint(files))

    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]:
        # The rows that a filter keeps may all lie in one shard's files.
        own = _whole_files(self.files, stream_pass.shard) if self.decoder.is_even else None
        numbers, shard = (range(len(self.files)), stream_pass.shard) if own is None else (own, Shard(0, 1))
        if stream_pass.shuffle:
            numbers = [numbers[index] for index in _core.shuffled(len(numbers), stream_pass.share_seed)]
        files_position, passed = position or (None, 0)

        def jobs(runs: Runs, passed: int) -> Iterator[Callable[[], Decoded]]:
            for run, after in runs:
                # Each shard gets as many of a run's rows as dealing them singly would give it, in one range.
                sizes = [
                    len(range((index - passed) % shard.count, len(run.starts), shard.count))
                    for index in range(shard.index + 1)
                ]
                passed += len(run.starts)
                yield partial(self._decoded_run, run, sum(sizes[:-1]), sum(sizes), (after, passed))

        with closing(self._interleaved(numbers, stream_pass, files_position)) as runs:
            yield from ordered_map(lambda job: job(), jobs(runs, passed), stream_pass.threads)

    def _interleaved(self, numbers: Sequence[int], stream_pass: StreamPass, position: Position) -> Runs:
        """A run from each open file in turn."""
        begun, places = position or (0, ())
        turns = deque((number, at, self._file_runs(number, at, stream_pass)) for number, at in places)
        try:
            while turns or begun < len(numbers):
                while len(turns) < (_FILES_AT_ONCE if stream_pass.shuffle else 1) and begun < len(numbers):
                    turns.append((numbers[begun], None, self._file_runs(numbers[begun], None, stream_pass)))
                    begun += 1
                number, _, runs = turns.popleft()
                if found := next(runs, None):
                    turns.append((number, found[1], runs))
                    yield found[0], (begun, [turn[:2] for turn in turns])
        finally:
            for *_, runs in turns:
                runs.close()

    def _file_runs(self, number: int, start: Position, stream_pass: StreamPass) -> Runs:
        file = self.files[number]
        form = self._form.for_file(lambda: self._head(file, HEAD_BYTES)) if number else self._form
        start = start or (form.start, form.first_line)
        with self._opened_at(file, max(0, start[0] - 1)) as content:
            yield from self._runs(content.read, form, file.name, start, stream_pass)

    def _opened_at(self, file: File, offset: int) -> BinaryIO:
        if can_be_entered(file, self._reading):
            content = file.open(_RUN_BYTES)
            content.seek(offset)
            return content
        content = self._reading.stream_as_lines(open_sequential(file, self._reading.encoding))
        discard(content.read, offset)
        return content

    def _head(self, file: File, size: int) -> Head:
        return self._reading.enough(self._first_bytes(file, size), partial(self._first_bytes, file))

    def _first_bytes(self, file: File, size: int) -> Head:
        reading = self._reading
        with reading.stream_as_lines(open_sequential(file, reading.encoding)) as content:
            return head_from(content.read, file.name, size, reading.skip_rows + 3, reading.max_row_bytes)


def can_be_entered(file: File, reading: LineReading) -> bool:
    """Whether its bytes are lines of UTF-8 as they stand."""
    return codec_name(reading.encoding) == "utf-8" and not packing_of(file) and reading.as_lines(file) is file


def discard(read: Read, count: int) -> None:
    while count and (passed := read(min(count, _RUN_BYTES))):
        count -= len(passed)


def _rows_alike(head: Head, usual: LineFormat, number: int) -> SampledRows:
    """The whole rows of another file's head, if they are laid out as the first file's are."""
    form = usual.for_file(lambda: head)
    is_alike = form.syntax == usual.syntax
    text = head.text[form.start : whole_rows_end(form, head)] if is_alike else b""
    return SampledRows(form, text, row_ids(number, form.start))


def _whole_files(files: Sequence[File], shard: Shard) -> list[int] | None:
    """This shard's files, if whole files can give all shards nearly equal bytes."""
    loads, own = [(0, index) for index in range(shard.count)], []
    for number in sorted(range(len(files)), key=lambda number: -files[number].size):
        load, index = loads[0]
        heapq.heapreplace(loads, (load + files[number].size, index))
        if index == shard.index:
            own.append(number)
    return sorted(own) if max(loads)[0] <= _EVEN_ENOUGH * loads[0][0] else None
