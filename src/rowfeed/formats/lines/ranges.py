"""Whole rows from any byte range of a plain file, without having read what lies before."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.lines.format import LineFormat, limits_of, row_too_long
from rowfeed.formats.lines.quotes import QuoteContext
from rowfeed.formats.lines.runs import runs_of
from rowfeed.formats.lines.sample import lines_between
from rowfeed.storage.file import Bytes, File, overlapped
from rowfeed.threads import usable_cores

_LOOK_BACK_BYTES = 8 << 10
_OVERLAP_BYTES = 4 << 10
_LONG_OVERLAP_BYTES = 64 << 10
_ROWS_IN_OVERLAP = 4
_ANCHOR_BYTES = 2 << 10
_PIECE_BYTES = 1 << 20


class _Text(NamedTuple):
    """The file's bytes from `origin` on."""

    origin: int
    content: bytes

    @property
    def end(self) -> int:
        return self.origin + len(self.content)


class RangeRows(NamedTuple):
    """Rows in `text`, whose other bytes are spaces. `offsets` are their places in the file."""

    text: Bytes
    starts: Indices
    limits: Indices
    offsets: Indices


class CutFile:
    """A row belongs to the range in which it starts.

    Whether a line break ends a row depends on the quotes before it. With `exact`, one pass shows that no
    quote holds one, or else notes some rows to start from. Otherwise the bytes around a cut decide, and
    more of them are read while there is doubt.
    """

    def __init__(self, file: File, form: LineFormat, max_row_bytes: int, *, exact: bool) -> None:
        self.file, self.form, self._max_row_bytes = file, form, max_row_bytes
        self._quote, self._quotes = form.syntax.quote.encode(), QuoteContext(form.syntax)
        if exact and self._quote and self._every_line_is_a_row():
            self._quote, self._quotes = b"", QuoteContext(replace(form.syntax, quote=""))
        self._exact = exact and bool(self._quote)
        self._look_back = _LOOK_BACK_BYTES if self._quote else 0
        self._lines_before_piece = [0]

    def rows_in(self, starts: Indices, stops: Indices, block_size: int, row_bytes: float) -> RangeRows:
        """The rows that start in some ranges of whole blocks. What the core doubts goes to `rows`."""
        starts, stops = np.maximum(starts, self.form.start), np.minimum(stops, self.file.size)
        starts, stops = starts[starts < stops], stops[starts < stops]
        if self._exact:
            origins = self._anchors[np.searchsorted(self._anchors, starts, "right") - 1]
        else:
            origins = np.maximum(starts - 1 - self._look_back, self.form.start)
        ends = stops + max(_OVERLAP_BYTES, int(_ROWS_IN_OVERLAP * row_bytes))
        proof = "unquoted" if self._quote and not self._exact else ""
        found, counts = self._settled((origins, starts, stops, ends), proof, from_rows=self._exact)
        if counts.min(initial=0) >= 0:
            return found
        parts, doubted = [found], zip(starts[counts < 0].tolist(), stops[counts < 0].tolist(), strict=True)
        for start, stop in doubted:
            begin, text = self.rows(start, stop, block_size)
            own, end, _, _ = self.form.syntax.splitter.find(text, 0, len(text), True)
            parts.append(RangeRows(text, own, limits_of(own, end), begin + own))
        return _in_file_order(parts)

    def rows(self, start: int, stop: int, block_size: int) -> tuple[int, Bytes]:
        """The offset and the bytes of the rows that start in a range of whole blocks."""
        start, stop = max(start, self.form.start), min(stop, self.file.size)
        if start >= stop:
            return start, np.empty(0, np.uint8)
        text, begin = self._first_row(start, stop)
        if begin is None or begin >= stop:
            # The row that covers this range is read, or refused, with the range that it starts in.
            return start, np.empty(0, np.uint8)
        while (end := self._next_row(text, begin, stop)) is None:
            if text.end - stop > self._max_row_bytes:
                raise self._too_long(text, begin)
            text = self._read(begin, stop + min(8 * (text.end - stop), self._max_row_bytes + 1))
        if self._quote and not self._exact and self._quote in text.content:
            self._check_cuts(text, range(stop, min(end + 1, self.file.size), block_size), end)
        return begin, np.frombuffer(text.content, np.uint8)[begin - text.origin : end - text.origin]

    def line_at(self, offset: int) -> int:
        """Counted from the file's start, once."""
        counts = self._lines_before_piece
        while (piece := len(counts) - 1) < offset // _PIECE_BYTES:
            counts[piece + 1 :] = [counts[piece] + self._lines_in(piece * _PIECE_BYTES, _PIECE_BYTES)]
        piece, rest = divmod(offset, _PIECE_BYTES)
        return 1 + counts[piece] + self._lines_in(offset - rest, rest)

    def _settled(
        self, edges: tuple[Indices, ...], proof: str, *, from_rows: bool
    ) -> tuple[RangeRows, Indices]:
        """`edges` are those of ranges and of their margins. With `from_rows`, a row starts at each first."""
        origins, ends = edges[0], np.minimum(edges[3], self.file.size)
        text = self.file.read_ranges(origins, ends - origins)
        shifts = ends - np.cumsum(ends - origins)
        places = [edge - shifts for edge in (*edges[:3], ends)]
        pieces = np.column_stack([*places, from_rows | (origins == self.form.start), ends == self.file.size])
        starts, limits, counts = self.form.syntax.splitter.cut(text, pieces, proof)
        return RangeRows(text, starts, limits, starts + np.repeat(shifts, np.maximum(counts, 0))), counts

    def _every_line_is_a_row(self) -> bool:
        """Each piece shows that the next one's first line end is not inside quotes."""

        def has_quote(start: int) -> bool:
            text = self.file.read(start, min(_PIECE_BYTES, self.file.size - start))
            return bool((text == self._quote[0]).any())

        def is_plain(start: int) -> bool:
            stop = min(start + _PIECE_BYTES, self.file.size)
            edges = max(start - 1, self.form.start), start, stop, stop + _LONG_OVERLAP_BYTES
            _, counts = self._settled(tuple(np.array([edges]).T), "whole lines", from_rows=False)
            return bool(counts[0] >= 0)

        starts = range(self.form.start, self.file.size, _PIECE_BYTES)
        if not any(overlapped(has_quote, starts, usable_cores())):
            return True
        return all(overlapped(is_plain, starts, usable_cores()))

    def _lines_in(self, start: int, length: int) -> int:
        lead = min(1, start)
        text = self.file.read(start - lead, length + lead).tobytes()
        return lines_between(self.form.syntax, text, lead, len(text))

    @cached_property
    def _anchors(self) -> Indices:
        """The starts of some rows, a few kilobytes apart."""
        form, anchors = self.form, [np.array([self.form.start])]
        with self.file.open() as content:
            content.seek(max(0, form.start - 1))
            start = (form.start, form.first_line)
            limits = {"size": _PIECE_BYTES, "max_row_bytes": self._max_row_bytes}
            for run, _ in runs_of(content.read, form, self.file.name, start, **limits):
                places = np.searchsorted(run.starts, np.arange(0, run.end, _ANCHOR_BYTES))
                anchors.append(run.offset + run.starts[np.unique(places[places < len(run.starts)])])
        return np.concatenate(anchors)

    def _read(self, origin: int, end: int) -> _Text:
        return _Text(origin, self.file.read(origin, min(end, self.file.size) - origin).tobytes())

    def _first_row(self, start: int, stop: int) -> tuple[_Text, int | None]:
        """The text around a range, and where the first row from `start` on begins, if one does in that."""
        if self._exact:
            anchor = int(self._anchors[np.searchsorted(self._anchors, start, "right") - 1])
            text = self._read(anchor, stop + _OVERLAP_BYTES)
            return text, self._next_row(text, anchor, start)
        look_back = self._look_back
        while True:
            text = self._read(max(self.form.start, start - 1 - look_back), stop + _OVERLAP_BYTES)
            if (place := self._unquoted_place(text, start, look_back)) is not None:
                return text, self._next_row(text, place, start) if place < text.end else None
            look_back = min(8 * look_back, self._max_row_bytes + 1)

    def _unquoted_place(self, text: _Text, cut: int, look_back: int) -> int | None:
        """Where to start, to find the first row from `cut` on. None asks for a longer look back."""
        (origin, content), quotes = text, self._quotes
        if origin == self.form.start:
            return origin
        if not (line_end := quotes.line_end.search(content)):
            return text.end
        line, cut = line_end.end(), cut - origin
        if (place := quotes.unquoted_place(content, cut)) is not None:
            return origin + place
        if not self._quote or look_back > self._max_row_bytes:
            return origin + line
        no_doubt = look_back == self._look_back and quotes.seems_unquoted(
            content, line, cut, cut + _OVERLAP_BYTES
        )
        return origin + line if no_doubt else None

    def _check_cuts(self, text: _Text, cuts: range, end: int) -> None:
        """The blocks that start within a range's last row must agree that the next row starts at `end`."""
        for cut in cuts:
            if self._first_row_within(text, cut) == end:
                continue
            found = self._first_row(cut, cut + cuts.step)[1]
            if found is None or (cut + cuts.step <= min(found, end)):
                continue
            if self._read(min(found, end), max(found, end)).content.strip(b"\r\n"):
                raise DataError(
                    f"a quoted field that runs over byte {cut:,} holds lines that look like rows, so the "
                    "file cannot be cut without a scan, and some of them may have been taken for rows. Leave "
                    "streaming= out, or pass quote=None if quotes are plain characters.",
                    path=self.file.name,
                )

    def _first_row_within(self, text: _Text, cut: int) -> int | None:
        """`_first_row` without reading, where the text at hand leaves no doubt."""
        origin = max(self.form.start, cut - 1 - self._look_back)
        if origin < text.origin:
            return None
        near = _Text(origin, text.content[origin - text.origin :])
        place = self._unquoted_place(near, cut, self._look_back)
        return None if place is None else self._next_row(near, place, cut)

    def _next_row(self, text: _Text, place: int, cut: int) -> int | None:
        """Where the first row from `cut` on starts, given that no quote is open at `place`."""
        if place >= cut:
            return place
        (origin, content), is_final = text, text.end == self.file.size
        line_end = self._quotes.line_end.search(content, cut - origin - 1)
        end = line_end.end() if line_end else len(content)
        if self._quote and content.find(self._quote, place - origin, end) >= 0:
            buffer = np.frombuffer(content, np.uint8)
            end = self.form.syntax.splitter.find(buffer, place - origin, cut - origin, is_final)[1]
            return origin + end if origin + end >= cut else None
        return origin + end if line_end or is_final else None

    def _too_long(self, text: _Text, begin: int) -> DataError:
        _, row, _, in_quotes = self.form.syntax.splitter.find(
            np.frombuffer(text.content, np.uint8), begin - text.origin, len(text.content), False
        )
        return row_too_long(self.file.name, self.line_at(text.origin + row), self._max_row_bytes, in_quotes)


def _in_file_order(parts: list[RangeRows]) -> RangeRows:
    shifts = np.cumsum([0, *(len(part.text) for part in parts[:-1])])
    moved = [(text, own + by, ends + by, at) for (text, own, ends, at), by in zip(parts, shifts, strict=True)]
    text, starts, limits, offsets = map(np.concatenate, zip(*moved, strict=True))
    order = np.argsort(offsets, kind="stable")
    return RangeRows(text, starts[order], limits[order], offsets[order])
