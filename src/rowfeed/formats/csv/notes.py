"""Passing over what lies above a table: comments, titles and notes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from rowfeed.formats.csv.blocks import find_table, last_rows
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import (
    Row,
    find_end_mark,
    find_syntax,
    sample_rows,
    split_rows,
)
from rowfeed.formats.csv.header import HeaderFinder, are_years, is_number
from rowfeed.formats.csv.shape import COLUMNS_JUDGED, Shape, count_filled
from rowfeed.formats.lines.format import Head, Syntax, first_undecodable

LONGEST_NOTES_BYTES = 1 << 20
_ROWS_JUDGED = 20
_MOST_HEADER_ROWS = 4
# A quote in a comment opens nothing, but one in a row that starts with a hashtag may.
_MARKED_LINE = re.compile(
    rb'(?:[ \t]*+[\r\n])*+([ \t]*+(?:#|//|%)(?:[ \t#/%][^\r\n]*|[^"\r\n]*))(?:[\r\n]|\Z)'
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
    choices = _with_end_mark(head, choices)
    marked, below = _marked_lines(head.text, start)
    if not len(head.rows(Syntax(lines=False), below)[0]):
        return from_line(start)
    block = find_table(head, below, choices, finder)
    syntax = block.syntax if block else from_line(below).syntax
    body = last_rows(head, block, _ROWS_JUDGED) if block else sample_rows(head, below, syntax, _ROWS_JUDGED)
    if not body:
        return from_line(start)
    shape = Shape(finder, syntax, body, choices)
    lines = split_rows(head, syntax, *np.array(marked, np.int64).reshape(-1, 2).T.copy())
    comments = next((at for at, row in enumerate(lines) if not shape.is_comment(row)), len(lines))
    above, first = _down_to_data(shape, chain(lines[comments:], _rows(head, below, syntax)))
    count, header_rows = _count_notes(shape, above, first, choices.ragged) if block and first else (0, 0)
    rest = [*above[count:], *([first] if first else [])]
    if count or header_rows > 1:
        notes = [row for row in above[:count] if not finder.starts_with_mark(row)]
        is_named = count and not header_rows and shape.may_name_columns(above[count - 1])
        return Top(syntax, (above[count - 1] if is_named else rest[0]).start, notes, header_rows)
    if not comments:
        return Top(syntax, start) if block and block.start == rest[0].start else from_line(start)
    top = from_line(rest[0].start)
    last = lines[comments - 1]
    # "#" may name a column, but under other comments it is their mark.
    is_remark = comments > 1 and shape.is_aligned and shape.fits(last) and not last.cells[0].strip("#/%")
    is_named = not header_rows and shape.may_name_columns(last) and (not is_remark or shape.holds_known(last))
    return top._replace(start=last.start) if is_named else top


def head_with_table(head: Head, longer: Callable[[int], Head], choices: CsvChoices) -> Head:
    """`head`, or a longer one where the lines above the table fill most of it."""
    last_lines = head.text[-(8 << 10) :].splitlines()[1:-1][-_ROWS_JUDGED:]
    has_rows = all(_HAS_A_NUMBER_FIELD.search(line) and not _MARKED_LINE.match(line) for line in last_lines)
    if head.is_whole or has_rows or choices.old_rules or len(head.text) > LONGEST_NOTES_BYTES:
        return head
    more = longer(LONGEST_NOTES_BYTES + len(head.text))
    if first_undecodable(more.text, Syntax(), more.is_whole) is not None:
        return head
    start = more.after_lines(choices.skip_rows, Syntax(lines=False))
    top = find_top(more, start, choices).start
    return more if top > start and head.text[top:].count(b"\n") < _ROWS_JUDGED else head


def _with_end_mark(head: Head, choices: CsvChoices) -> CsvChoices:
    """Unless a saved schema has cells with that mark as its categories."""
    mark, like = find_end_mark(head, choices.sep), choices.like
    saved = [like.classes or (), *(column.values for column in like.categories)] if like else []
    is_kept = any(str(value).endswith(mark) for values in saved for value in values[:1])
    return choices if is_kept or mark == choices.escape else replace(choices, end_mark=mark)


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


def _down_to_data(shape: Shape, rows: Iterator[Row]) -> tuple[list[Row], Row | None]:
    """The rows above the first that is as full as the table's are, and that row."""
    above: list[Row] = []
    for row in rows:
        if shape.is_data(row):
            return _past_settings(shape, above, row, rows)
        above.append(row)
    return above, None


def _count_notes(shape: Shape, above: Sequence[Row], first: Row, ragged: bool) -> tuple[int, int]:
    """How many of the rows `above` the `first` of data are notes, and how many then make the header."""
    rows = [*above, first]
    at = None if shape.finder.header is False else _find_header(shape, rows)
    count = _count_unlike(shape, rows) if at is None else at
    notes = [row for row in rows[:count] if not shape.finder.starts_with_mark(row)]
    numeric = sum(map(_is_mostly_numbers, notes))
    if at is None:
        names = any(shape.holds_known(row) for row in notes)
        # One name above cells such as "12 Main Street".
        is_one_column = shape.is_aligned and len(shape.numeric) < min(shape.width, COLUMNS_JUDGED)
        is_one_column &= [len(row.cells) for row in notes] == [1]
        return (0 if numeric or names or is_one_column or ragged else count), 0
    if 2 * numeric > len(notes) and not shape.holds_known(rows[at]):
        return 0, 0
    return count, 1 + _count_further_headers(shape, above[at + 1 :])


def _past_settings(shape: Shape, above: list[Row], first: Row, rows: Iterator[Row]) -> tuple[list[Row], Row]:
    """A setting such as `Height,12` looks like data in a narrow table, until a header follows it."""
    if not shape.numeric or shape.width > 3 or shape.finder.header is False:
        return above, first
    if any(map(shape.holds_known, (*above, first))):
        return above, first
    seen = [first, *islice(rows, _ROWS_JUDGED)]
    for at, (row, below) in enumerate(pairwise(seen)):
        stands_out = shape.holds_known(row) or shape.stands_apart(row)
        if stands_out and shape.is_names(row) and shape.is_data(below):
            is_repeat = any(row.cells == other.cells for other in above)
            return (above, first) if is_repeat else (above + seen[: at + 1], below)
    return above, first


def _find_header(shape: Shape, rows: Sequence[Row]) -> int | None:
    """`rows` end with the first of data, which may itself be names of years or of columns of text."""
    *above, first = rows
    found = [at for at, row in enumerate(above) if shape.is_names(row) and not shape.is_prose(row)]
    if named := [at for at in found if shape.holds_known(rows[at])]:
        return max(named, key=lambda at: count_filled(rows[at]))
    is_told = shape.finder.header is True and not shape.numeric
    if shape.holds_known(first) and not any(map(shape.holds_known, above)):
        return len(above)
    if is_told and all(row.cells[0] and count_filled(row) == 1 for row in above):
        return len(above)
    years = [first.cells[at] for at in shape.numeric]
    if above and are_years(years) and not are_years([shape.body[-1].cells[at] for at in shape.numeric]):
        return len(above)
    # What is spaced like a sentence is a header only if the rows follow it.
    run = len(above)
    while run and shape.fits(rows[run - 1]) and not shape.is_prose(rows[run - 1]):
        run -= 1
    found = [at for at in found if at >= run or at == 0 or not shape.has_padding(rows[at])]
    if not found:
        # A name may be a phrase, such as "date of birth".
        is_alone = len(above) == 1 or (shape.is_padded and not shape.is_aligned)
        are_codes = not shape.numeric and all(map(is_number, first.cells[:COLUMNS_JUDGED]))
        is_phrases = above and (
            shape.is_names(above[-1]) or ((is_told or are_codes) and shape.fits(above[-1]))
        )
        return len(above) - 1 if is_phrases and (is_alone or shape.stands_apart(above[-1])) else None
    # Many such rows are rather data, sorted by a code that is not always a number.
    unspaced = [at for at in found if shape.has_padding(rows[at]) == shape.is_padded]
    may_be_sentences = shape.is_aligned and len(shape.numeric) > 1
    if len(unspaced) > max(_MOST_HEADER_ROWS, len(above) // 2) and not may_be_sentences:
        return unspaced[0]
    top = found[-1]
    while top and shape.fits(rows[top - 1]) and not shape.stands_apart(rows[top]):
        top -= 1
    stack = [at for at in found if at >= top]
    ranks = {at: (count_filled(rows[at], 1), not shape.has_padding(rows[at])) for at in stack}
    best = max(ranks.values())
    stack = [at for at in stack if ranks[at] == best]
    return stack[-1] if len(stack) > _MOST_HEADER_ROWS and may_be_sentences else stack[0]


def _count_unlike(shape: Shape, rows: Sequence[Row]) -> int:
    """The rows down to the last one that can be neither data nor a header of the wrong width."""
    for at in reversed(range(len(rows) - 1)):
        row = rows[at]
        if shape.is_comment(row) or shape.is_prose(row):
            return at + 1
        if shape.fits(row):
            is_title = " " in row.cells[0] or (shape.width > 2 and shape.count_words(row) > 0)
            is_note = is_title and count_filled(row) == 1 < min(map(count_filled, shape.body))
        elif shape.is_aligned and len(row.cells) > 1:
            is_note = not (_is_mostly_numbers(row) or shape.text.startswith(b'"', row.start))
            is_note &= len(row.cells) != shape.width - 1 or at > 0
        else:
            is_note = count_filled(row) == 1 or shape.stands_apart(rows[at + 1])
        if is_note:
            return at + 1
    return 0


def _count_further_headers(shape: Shape, rows: Sequence[Row]) -> int:
    """Further levels of names, as pandas and loggers write them. One alone may as well be a bad row."""
    cells = {cell for row in shape.body for cell in row.cells[:COLUMNS_JUDGED] if cell}
    count = 0
    for row in rows:
        if not shape.fits(row) or shape.count_numbers(row) or not cells.isdisjoint(row.cells):
            break
        names_index = count and row.cells[0] and count_filled(row) == 1 and shape.usual_filled > 2
        if not (shape.count_words(row) or names_index):
            break
        count += 1
    differ = len({tuple(row.cells[at] for at in shape.numeric) for row in rows[:count]}) == count
    return count if 1 < count < _MOST_HEADER_ROWS and differ else 0


def _is_mostly_numbers(row: Row) -> bool:
    cells = list(filter(None, row.cells[:COLUMNS_JUDGED]))
    numbers = sum(map(is_number, cells))
    return numbers > 1 and 2 * numbers >= len(cells)
