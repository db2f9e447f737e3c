"""Warnings about lines of a table that did not become rows of their own."""

import numpy as np

from rowfeed.formats.csv.header import is_number
from rowfeed.formats.lines.format import Syntax
from rowfeed.storage.file import Bytes

EMPTY_ROW = (
    'rows of empty fields, such as this one, are left out. Pass empty_rows="keep" to read them as rows of '
    'missing values, or empty_rows="skip" to say so.'
)
JOINED_ROWS = (
    "a quote opens here and takes in lines that look like rows. Pass quote=None if quotes are plain "
    "characters in this file, or quote='\"' if fields do hold line breaks."
)
_ROWS_TRIED, _LINES_TRIED = 50, 8


def first_joined_row(
    text: Bytes, starts: list[int], syntax: Syntax, numbers_at: tuple[int, ...]
) -> int | None:
    """The first of the rows at `starts` whose later lines also have numbers where the table has them."""
    plain = Syntax(syntax.separator, lines=False).splitter
    for start in starts[:_ROWS_TRIED]:
        end = syntax.splitter.find(text, start, start + 1, True)[1]
        lines = plain.find(text[:end], start, end, True)[0][1:_LINES_TRIED]
        rows = [cells for cells, _ in plain.fields(text, lines, np.full(len(lines), end))]
        cells = [row[at].strip(' "') for row in rows for at in numbers_at if at < len(row)]
        numbers = sum(map(is_number, cells))
        if 4 * numbers >= 3 * sum(map(bool, cells)) and (numbers or len(rows) > 1):
            return start
    return None
