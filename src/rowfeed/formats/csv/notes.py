"""Passing over what lies above a table: comments, titles and notes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from rowfeed.formats.csv.blocks import find_table, last_rows
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import (
    ALIGNED,
    Row,
    find_end_mark,
    find_syntax,
    sample_rows,
    split_rows,
    usual_width,
)
from rowfeed.formats.csv.header import HeaderFinder, Kind, are_years, is_number
from rowfeed.formats.lines.format import Head, Syntax, first_undecodable

LONGEST_NOTES_BYTES = 1 << 20
_ROWS_JUDGED, _COLUMNS_JUDGED = 20, 30
_MOST_HEADER_ROWS = 4
# A quote in a comment opens nothing, but one in a row that starts with a hashtag may.
_MARKED_LINE = re.compile(rb'\s*?([ \t]*(?:#|//|%)(?:[ \t#/%][^\r\n]*|[^"\r\n]*))(?:[\r\n]|\Z)')
_BLANK_LINE = re.compile(rb'(?:\r\n?+|\n)[ \t,;|"]*(?:\r\n?+|\n)\Z')
_SENTENCE = re.compile(
    r"(^| )(of|the|each|and|for|with|only|are|was|were|this|that|per)( |$)"
    r"| (by|in|on|at|is) |\w:( |$)|[a-z]{4}\.$",
    re.IGNORECASE,
)
_NUMBER = rb'"?[-+]?\d[\d.,eE+-]{0,30}"?'
_HAS_A_NUMBER_FIELD = re.compile(rb"(^|[,;|\t]) ?%b ?([,;|\t]|$)|(^| )%b +%b( |$)" % ((_NUMBER,) * 3))


class Top(NamedTuple):
    """The row at `start` is a header or data. The `notes` above it are those that have no comment mark."""

    syntax: Syntax
    start: int
    notes: Sequence[Row] = ()
    header_rows: int = 0  # 0 leaves it to the cells


def find_top(head: Head, start: int, choices: CsvChoices) -> Top:
    """The separator comes from the table's own rows, and they show which lines above them are not data."""
    finder = HeaderFinder(head, choices)

    def from_line(first: int) -> Top:
        return Top(find_syntax(head, first, *choices.marks), first)

    if choices.old_rules:
        return from_line(start)
    end_mark = find_end_mark(head, choices.sep)
    # A saved schema may have such cells as categories.
    saved = (
        [*(choices.like.classes or ()), *(v for c in choices.like.categories for v in c.values[:9])]
        if choices.like
        else []
    )
    if end_mark != choices.escape and not any(str(value).endswith(end_mark) for value in saved):
        choices = replace(choices, end_mark=end_mark)
    marked, below = _marked_lines(head.text, start)
    if not len(head.rows(Syntax(lines=False), below)[0]):
        return from_line(start)
    block = find_table(head, below, choices, finder)
    syntax = block.syntax if block else from_line(below).syntax
    body = last_rows(head, block, _ROWS_JUDGED) if block else sample_rows(head, below, syntax, _ROWS_JUDGED)
    if not body:
        return from_line(start)
    shape = _Shape(finder, syntax, body, choices)
    lines = split_rows(head, syntax, *np.array(marked, np.int64).reshape(-1, 2).T.copy())
    comments = next((at for at, row in enumerate(lines) if not shape.is_comment(row)), len(lines))
    above, first = shape.down_to_data(chain(lines[comments:], _rows(head, below, syntax)))
    count, header_rows = shape.count_notes(above, first) if block and first else (0, 0)
    rest = [*above[count:], *([first] if first else [])]
    if count or header_rows > 1:
        notes = [row for row in above[:count] if not finder.starts_with_mark(row)]
        is_named = count and not header_rows and shape.may_name_columns(above[count - 1])
        return Top(syntax, (above[count - 1] if is_named else rest[0]).start, notes, header_rows)
    if not comments:
        return Top(syntax, start) if block and block.start == rest[0].start else from_line(start)
    top = from_line(rest[0].start)
    is_named = not header_rows and shape.may_name_columns(lines[comments - 1])
    return top._replace(start=lines[comments - 1].start) if is_named else top


def head_with_table(head: Head, longer: Callable[[int], Head], choices: CsvChoices) -> Head:
    """`head`, or a longer one where the lines above the table fill most of it."""
    last_lines = head.text[-(8 << 10) :].splitlines()[1:-1][-_ROWS_JUDGED:]
    has_rows = all(_HAS_A_NUMBER_FIELD.search(line) and not _MARKED_LINE.match(line) for line in last_lines)
    if head.is_whole or has_rows or choices.old_rules or len(head.text) > LONGEST_NOTES_BYTES:
        return head
    more = longer(LONGEST_NOTES_BYTES + len(head.text))
    if first_undecodable(more.text, more.is_whole) is not None:
        return head
    start = more.after_lines(choices.skip_rows, Syntax(lines=False))
    top = find_top(more, start, choices).start
    return more if top > start and head.text[top:].count(b"\n") < _ROWS_JUDGED else head


def _marked_lines(text: bytes, start: int) -> tuple[list[tuple[int, int]], int]:
    """The extents of the first lines that start with a comment mark, and where they end."""
    lines = []
    while line := _MARKED_LINE.match(text, start):
        lines.append(line.span(1))
        start = line.end()
    return lines, start


def _rows(head: Head, start: int, syntax: Syntax) -> Iterator[Row]:
    starts, limits = head.rows(syntax, start)
    for at in range(len(starts)):
        yield from split_rows(head, syntax, starts[at : at + 1], limits[at : at + 1])


class _Shape:
    """What a table's rows look like, by which any row above them is judged."""

    def __init__(
        self, finder: HeaderFinder, syntax: Syntax, body: Sequence[Row], choices: CsvChoices
    ) -> None:
        self._finder, self._text, self._ragged = finder, finder.head.text, choices.ragged
        self._is_aligned, self._width = syntax.separator == ALIGNED, usual_width(body)
        # In a short table the first row may be the header, and the last one totals.
        body = [row for row in body if len(row.cells) == self._width]
        self._body = body = body[1:-1] if len(body) > 3 else body[1:] or body
        kinds = (finder.column_kind(body, at) for at in range(min(self._width, _COLUMNS_JUDGED)))
        self._numeric = {
            at: kind
            for at, (kind, share) in enumerate(kinds)
            if share >= 0.75 and str(at) not in choices.textual
        }
        self._usual_numbers = median_low(map(self._count_numbers, body))
        self._usual_filled = median_low(map(_count_filled, body))
        self._padding = f"{syntax.separator} ".encode()
        self._is_padded = all(self._padding in self._line(row) for row in body)
        self._is_double_spaced = all(map(self._follows_blank, body))

    def down_to_data(self, rows: Iterator[Row]) -> tuple[list[Row], Row | None]:
        """The rows above the first that is as full as the table's are, and that row."""
        above: list[Row] = []
        for row in rows:
            if self._is_data(row):
                return self._past_settings(above, row, rows)
            above.append(row)
        return above, None

    def count_notes(self, above: Sequence[Row], first: Row) -> tuple[int, int]:
        """How many of the rows `above` the `first` of data are notes, and how many then make the header."""
        rows = [*above, first]
        at = None if self._finder.header is False else self._find_header(rows)
        count = self._count_unlike(rows) if at is None else at
        notes = [row for row in rows[:count] if not self._finder.starts_with_mark(row)]
        numeric = sum(map(_is_mostly_numbers, notes))
        if at is None:
            names = any(self._holds_known(row) for row in notes)
            # One name above cells such as "12 Main Street".
            is_one_column = self._is_aligned and len(self._numeric) < min(self._width, _COLUMNS_JUDGED)
            is_one_column &= [len(row.cells) for row in notes] == [1]
            return (0 if numeric or names or is_one_column or self._ragged else count), 0
        if 2 * numeric > len(notes) and not self._holds_known(rows[at]):
            return 0, 0
        return count, 1 + self._count_further_headers(above[at + 1 :])

    def is_comment(self, row: Row) -> bool:
        """Rows of data may start with "#" too, as colours and hashtags do."""
        if not self._finder.starts_with_mark(row):
            return False
        if not self._numeric and row.cells[0].startswith("# "):
            return True
        return not self._fits(row) or bool(self._count_words(row)) or self._is_prose(row)

    def may_name_columns(self, row: Row) -> bool:
        """Whether it is a comment such as NumPy writes for a header."""
        if not self._finder.starts_with_mark(row):
            return False
        names = [row.cells[0].lstrip("#/% "), *row.cells[1:]]
        if self._finder.holds_known(names):
            return not self._is_prose(row)
        names = list(filter(None, names[:_COLUMNS_JUDGED]))
        # Many numbers may name columns, as years do, but one among words is part of a sentence.
        has_number = self._is_aligned and 0 < 2 * sum(map(is_number, names)) <= len(names)
        return not (self._is_prose(row) or has_number or len(set(names)) < len(names))

    def _past_settings(self, above: list[Row], first: Row, rows: Iterator[Row]) -> tuple[list[Row], Row]:
        """A setting such as `Height,12` looks like data in a narrow table, until a header follows it."""
        if not self._numeric or self._width > 3 or self._finder.header is False:
            return above, first
        if any(map(self._holds_known, (*above, first))):
            return above, first
        seen = [first, *(row for _, row in zip(range(_ROWS_JUDGED), rows, strict=False))]
        for at, (row, below) in enumerate(pairwise(seen)):
            stands_out = self._holds_known(row) or self._stands_apart(row)
            if stands_out and self._is_names(row) and self._is_data(below):
                is_repeat = any(row.cells == other.cells for other in above)
                return (above, first) if is_repeat else (above + seen[: at + 1], below)
        return above, first

    def _find_header(self, rows: Sequence[Row]) -> int | None:
        """`rows` end with the first of data, which may itself be names of years or of columns of text."""
        *above, first = rows
        found = [at for at, row in enumerate(above) if self._is_names(row)]
        if named := [at for at in found if self._holds_known(rows[at])]:
            return max(named, key=lambda at: _count_filled(rows[at]))
        if self._holds_known(first) or (self._finder.header is True and not (self._numeric or found)):
            return len(above)
        years = [first.cells[at] for at in self._numeric]
        if above and are_years(years) and not are_years([self._body[-1].cells[at] for at in self._numeric]):
            return len(above)
        if not found:
            return None
        top = found[-1]
        while top and self._fits(rows[top - 1]) and not self._stands_apart(rows[top]):
            top -= 1
        stack = [at for at in found if at >= top]
        fullest = max(_count_filled(rows[at], 1) for at in stack)
        stack = [at for at in stack if _count_filled(rows[at], 1) == fullest]
        if len(stack) <= _MOST_HEADER_ROWS:
            return stack[0]
        # Words in just one column are rather data, sorted by a code that is not always a number.
        return stack[-1] if len(self._numeric) > 1 else 0

    def _count_unlike(self, rows: Sequence[Row]) -> int:
        """The rows down to the last one that can be neither data nor a header of the wrong width."""
        for at in reversed(range(len(rows) - 1)):
            row = rows[at]
            if self.is_comment(row) or self._is_prose(row):
                return at + 1
            if self._fits(row):
                is_note = _count_filled(row) == 1 and self._count_words(row) and self._width > 2
            elif self._is_aligned and len(row.cells) > 1:
                is_note = not (_is_mostly_numbers(row) or self._text.startswith(b'"', row.start))
                is_note &= len(row.cells) != self._width - 1 or at > 0
            else:
                is_note = _count_filled(row) == 1 or self._stands_apart(rows[at + 1])
            if is_note:
                return at + 1
        return 0

    def _count_further_headers(self, rows: Sequence[Row]) -> int:
        """Further levels of names, as pandas and loggers write them. One alone may as well be a bad row."""
        cells = {cell for row in self._body for cell in row.cells[:_COLUMNS_JUDGED] if cell}
        count = 0
        for row in rows:
            if not self._fits(row) or self._count_numbers(row) or not cells.isdisjoint(row.cells):
                break
            names_index = count and row.cells[0] and _count_filled(row) == 1 and self._usual_filled > 2
            if not (self._count_words(row) or names_index):
                break
            count += 1
        differ = len({tuple(row.cells[at] for at in self._numeric) for row in rows[:count]}) == count
        return count if 1 < count < _MOST_HEADER_ROWS and differ else 0

    def _is_data(self, row: Row) -> bool:
        if not self._fits(row) or self._count_words(row) or self._count_numbers(row) < self._usual_numbers:
            return False
        return bool(self._numeric) or (_count_filled(row) >= self._usual_filled and not self._is_prose(row))

    def _is_names(self, row: Row) -> bool:
        if not self._fits(row) or self._is_prose(row) or 2 * (_count_filled(row, 1) + 1) <= self._width:
            return False
        if self._holds_known(row):
            return True
        words, cells = self._count_words(row), list(filter(None, row.cells[:_COLUMNS_JUDGED]))
        is_varied = len(set(cells)) > 1 or (len(cells) == 1 and not row.cells[0])
        return is_varied and 2 * words >= len(self._numeric) > 0 and words > self._count_numbers(row)

    def _is_prose(self, row: Row) -> bool:
        """Whether its separators are those of a sentence, or it is a setting such as `Site:,North`."""
        line = self._line(row)
        if row.cells[0].endswith(":") and not row.cells[-1].endswith(":"):
            return not self._body[0].cells[0].endswith(":")
        if b'"' in line[:1] or line.startswith(b"# of ") or not (self._is_aligned or self._padding in line):
            return False
        if self._is_aligned or self._is_padded:
            return not self._count_numbers(row) and bool(_SENTENCE.search(" ".join(row.cells[:60])))
        is_spaced = any(" " in cell.lstrip("#/% ") for cell in row.cells[:_COLUMNS_JUDGED])
        has_more = not self._fits(row) or _SENTENCE.search(" ".join(row.cells[:60]))
        return b'"' not in line and is_spaced and bool(has_more)

    def _fits(self, row: Row) -> bool:
        """Trailing separators may differ."""
        if len(row.cells) >= self._width:
            return row.well_quoted and not any(row.cells[self._width :])
        return not any(any(other.cells[len(row.cells) :]) for other in self._body)

    def _holds_known(self, row: Row) -> bool:
        return self._finder.holds_known(row.cells) and not self._is_prose(row)

    def _count_numbers(self, row: Row) -> int:
        return sum(self._finder.kind(cell) == kind for cell, kind in self._numeric_cells(row))

    def _count_words(self, row: Row) -> int:
        return sum(self._finder.is_word(cell, kind) for cell, kind in self._numeric_cells(row))

    def _numeric_cells(self, row: Row) -> list[tuple[str, Kind]]:
        """Those in the columns of numbers or dates."""
        return [(row.cells[at], kind) for at, kind in self._numeric.items() if at < len(row.cells)]

    def _line(self, row: Row) -> bytes:
        """Its start, if it is long."""
        return self._text[row.start : row.start + 500].splitlines()[0]

    def _follows_blank(self, row: Row) -> bool:
        return bool(_BLANK_LINE.search(self._text, max(0, row.start - 500), row.start))

    def _stands_apart(self, row: Row) -> bool:
        return not self._is_double_spaced and self._follows_blank(row)


def _count_filled(row: Row, first: int = 0) -> int:
    return len(row.cells[first:]) - row.cells[first:].count("")


def _is_mostly_numbers(row: Row) -> bool:
    cells = list(filter(None, row.cells[:_COLUMNS_JUDGED]))
    numbers = sum(map(is_number, cells))
    return numbers > 1 and 2 * numbers >= len(cells)
