"""Files of lines as a table: scanned once, then read by range."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError, counted, listed, warn
from rowfeed.formats.lines.blanks import warn_of_blank_lines
from rowfeed.formats.lines.chunks import ChunkReader
from rowfeed.formats.lines.format import Detect, Head, LineFormat
from rowfeed.formats.lines.rewritten import RewrittenFile, packed_text
from rowfeed.formats.lines.scan import CHUNK_BYTES, Scanned, forms_key, scans_of
from rowfeed.formats.partitions import partitions_digest
from rowfeed.order.layout import BLOCK_BYTES, HUGE_BLOCK_FACTOR, HUGE_BYTES, Layout
from rowfeed.schema.naming import ColumnNames, as_list
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.file import Bytes, File, overlapped
from rowfeed.storage.fingerprint import scanned_fingerprint
from rowfeed.storage.packed.file import KEPT_BYTES, readable_text
from rowfeed.table.table import RowLocation, Table, TableFiles, name_of, spans

_NEAR_BYTES, _NEAR_REMOTE_BYTES = 2 << 10, 16 << 10  # any more would read through other windows' blocks
_PIECE_BYTES = 8 << 20
_MOST_ROWS_KEPT = 8_000_000  # in an index that stays in memory, at three bytes each


def readable_files(files: Sequence[File], encoding: str | None) -> list[File]:
    """The files as plain UTF-8, less those that are empty."""
    plain = list(overlapped(partial(readable_text, encoding=encoding), files, files[0].concurrency))
    filled = list(overlapped(lambda file: file.has_bytes(), plain, files[0].concurrency))
    empty = [file.name for file, has_text in zip(plain, filled, strict=True) if not has_text]
    if len(empty) == len(plain):
        raise DataError("the file is empty.", path=empty[0])
    if empty:
        warn(f"Left out {counted(len(empty), 'empty file')}: {listed(empty, 3)}.")
    return list(compress(plain, filled))


class _NamesWithPartition(ColumnNames):
    """A position from the end is one in the file, so `label=-1` does not depend on where that lies."""

    def __init__(self, form: LineFormat, path: str) -> None:
        super().__init__(form.column_types, path)
        own = len(self.names) - len(form.partition)
        self._from_start = {str(at - own): at for at in range(own) if str(at - own) not in self.positions}

    def resolve(self, option: str, given: Any) -> list[str]:
        return super().resolve(option, [self._from_start.get(str(one), one) for one in as_list(given)])


class LineColumns(TableFiles):
    """What a file of lines and a sample of a stream have in common."""

    def __init__(self, form: LineFormat, head: Head, name: str) -> None:
        self._form, self._head = form, head
        self.name, self.columns = name, form.column_types
        self.spelling, self.description = form.spelling, form.description

    @cached_property
    def column_names(self) -> ColumnNames:
        return _NamesWithPartition(self._form, self.name) if self._form.partition else super().column_names

    def head(self, columns: Collection[int]) -> Cells:
        starts, limits = self._head.rows(self._form.syntax, self._form.start)
        return self._form.cells(self._head.buffer, starts, limits, columns)


class LineFiles(LineColumns):
    """`detect` gives the format of the first file, which the others are matched to."""

    def __init__(
        self, files: Sequence[File], detect: Detect, head_of: Callable[[File], Head], max_row_bytes: int
    ) -> None:
        head = head_of(files[0])
        form = detect(head).for_all(files, head_of, max_row_bytes)
        super().__init__(form, head, name_of(files))
        self._files, self._max_row_bytes = files, max_row_bytes
        others = overlapped(lambda f: form.for_file(partial(head_of, f), f), files[1:], files[0].concurrency)
        self._forms = [self._form, *others]

    def scan(self, request: SummaryRequest, skips: bool) -> tuple[Table, _core.Summary]:
        pairs = zip(self._files, self._forms, strict=True)
        # The table places a bad row by its number too, and the scan only by its line.
        skips = skips or any(not form.syntax.rows_are_lines for form in self._forms)
        readers = [ChunkReader(file, form, request, skips, self._max_row_bytes) for file, form in pairs]
        scans, total = [], request.blank()
        for scanned, summary in scans_of(readers):
            scans.append(scanned)
            total.merge(summary)
        table = IndexedLines(self._files, self._forms, scans)
        table.check_damage()
        return table, total


class IndexedLines(Table):
    def __init__(self, files: Sequence[File], forms: Sequence[LineFormat], scans: Sequence[Scanned]) -> None:
        self.files, self._forms, self._scans = files, forms, scans
        self.name, self.columns, self.key = name_of(files), forms[0].column_types, forms_key(forms)
        self.spelling = forms[0].spelling
        self.fingerprint = scanned_fingerprint(files, b"".join(scan.digests for scan in scans), CHUNK_BYTES)
        self.fingerprint += partitions_digest([form.partition for form in forms])
        self._ends = np.cumsum(np.concatenate([scan.file_rows for scan in scans]))
        # For each file: its scan, and the rows and bytes that come before it there.
        self._homes, broken = np.empty((len(files), 3), np.int64), []
        span_rows = []
        first_file = first_row = 0
        for number, scan in enumerate(scans):
            members = slice(first_file, first_file + len(scan.file_rows))
            sizes = np.array([file.size for file in files[members]])
            befores = (counts.cumsum() - counts for counts in (scan.file_rows, sizes))
            self._homes[members] = np.stack([np.full(len(sizes), number), *befores], axis=1)
            broken.append(scan.broken + first_row)
            span_rows.append(scan.span_rows + first_row)
            first_file, first_row = members.stop, first_row + scan.index.rows
        self.broken = np.concatenate(broken)
        self.layout = self._layout(np.concatenate(span_rows))

    def __len__(self) -> int:
        return int(self._ends[-1])

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        return (form.rows(text, starts, limits, columns) for form, text, starts, limits in self._read(rows))

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        parts = (form.records(text, starts, limits) for form, text, starts, limits in self._read(rows))
        return [record for part in parts for record in part]

    @property
    def file_ends(self) -> Indices:
        return self._ends

    def locations(self, rows: Indices) -> list[RowLocation]:
        """Lines are counted from the scan's nearest checkpoint, so the index need not hold them."""
        locations = []
        for number, own_rows in spans(rows, self._ends):
            file, syntax = self.files[number], self._forms[number].syntax
            home, _, base = self._homes[number].tolist()
            checkpoints, numbers = self._scans[home].checkpoints, iter(own_rows.tolist())
            for checkpoint, offsets in spans(self._extents(number, own_rows)[0] + base, checkpoints[:, 0]):
                begin, line = (checkpoints[checkpoint - 1] - (base, 0)).tolist()
                lead = min(1, begin)  # the CR of a CRLF may lie before the checkpoint
                text = file.read(begin - lead, offsets[-1] + lead).tobytes()
                line, done = line - syntax.count_lines(text[:lead]), 0
                for offset in (offsets + lead).tolist():
                    line, done = line + syntax.count_lines(text[done:offset]), offset
                    locations.append(
                        RowLocation(file.name, line, None if syntax.rows_are_lines else next(numbers))
                    )
        return locations

    def warn_of_blank_lines(self) -> None:
        warn_of_blank_lines(zip(self.files, self._forms, strict=True))

    def check_damage(self) -> None:
        """Raise for a bad row that may have taken in others."""
        if all(form.syntax.rows_are_lines for form in self._forms):
            return
        done = 0
        for form, text, starts, limits in self._read(self.broken):
            if damage := form.damage(text, starts, limits):
                ((path, line, row),) = self.locations(self.broken[[done + damage.row]])
                within = form.syntax.count_lines(text[starts[damage.row] :][: damage.offset].tobytes())
                raise DataError(damage.problem, path=path, line=line and line + within, row=row)
            done += len(starts)

    def _layout(self, span_rows: Indices) -> Layout:
        """In a compressed file a block is a span, unless the text is so short that it stays in memory."""
        size = sum(file.size for file in self.files)
        row_bytes = size / max(1, len(self))
        block_rows = max(1, int(BLOCK_BYTES / row_bytes))
        plain = Layout((len(self),), (block_rows,), row_bytes, concurrency=self.files[0].concurrency)
        is_packed = np.array([bool(packed_text(file)) for file in self.files])
        if size <= KEPT_BYTES // 2 or not is_packed.any() or not len(self):
            return plain
        # A layout takes memory for each block, so huge data has larger ones.
        joined = span_rows[:: HUGE_BLOCK_FACTOR if size > HUGE_BYTES else 1]
        edges = np.unique(np.concatenate([[0], joined, self._ends]))
        rows = np.diff(edges)
        blocks = np.where(is_packed[self._ends.searchsorted(edges[:-1], "right")], rows, block_rows)
        return replace(
            plain,
            segment_rows=tuple(rows.tolist()),
            block_rows=tuple(blocks.tolist()),
            whole_blocks=True,
            entry_rows=int(np.median(blocks)),
            in_format_1=plain,
        )

    def _read(self, rows: Indices) -> Iterator[tuple[LineFormat, Bytes, Indices, Indices]]:
        step = max(1, int(_PIECE_BYTES / self.layout.stored_row_bytes))
        parts = [(n, r[i : i + step]) for n, r in spans(rows, self._ends) for i in range(0, len(r), step)]
        return overlapped(self._read_part, parts, self.files[0].concurrency)

    def _read_part(self, part: tuple[int, Indices]) -> tuple[LineFormat, Bytes, Indices, Indices]:
        number, rows = part
        file = self.files[number]
        starts, limits = self._extents(number, rows)
        near = _NEAR_REMOTE_BYTES if file.concurrency and not packed_text(file) else _NEAR_BYTES
        offsets, lengths, positions = _core.coalesce(starts, limits, near)
        ends = positions + (limits - starts)
        if isinstance(file, RewrittenFile):
            return self._forms[number], file.read_rows(offsets, lengths, positions, ends), positions, ends
        return self._forms[number], file.read_ranges(offsets, lengths), positions, ends

    def _extents(self, number: int, rows: Indices) -> tuple[Indices, Indices]:
        """Where these rows of one file start in it, and where they end at the latest."""
        home, rows_before, base = self._homes[number].tolist()
        rows = rows + rows_before if rows_before else rows
        size, keep = self.files[number].size, len(self) <= _MOST_ROWS_KEPT
        return self._scans[int(home)].index.extents(rows, base, size, keep=keep)
