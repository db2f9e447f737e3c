"""Finding how a CSV file separates its fields and writes its numbers, from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.lines.format import Head, Syntax
from rowfeed.schema.values import Spelling, is_grouped_number, tidy

ALIGNED = " "
_SEPARATORS = ("\t", ",", ";", "|", "::", ALIGNED)  # the first of equals wins
_SAMPLE_CELLS, _FEWEST_ROWS, _MOST_ROWS = 3000, 12, 200
_ROWS_SCORED = 60
_SPELLINGS = (
    *(Spelling(".", ""), Spelling(",", ""), Spelling(".", ","), Spelling(",", ".")),
    *(Spelling(decimal, thousands) for thousands in " '" for decimal in ".,"),
)
_END_BYTES = 32 << 10
_MARKED_END = re.compile(rb"([,;|\t] *|\d +)[-+]?\.?\d[\d.eE+-]*,?(?P<mark>[;,|\\])(?P=mark)* *$")
_DIGITS_AND_MARKS = re.compile(r"[-+−]?[\d.,][\d.,'’\s]*([eE][-+]?\d+)?")


class Row(NamedTuple):
    start: int
    cells: list[str]  # trimmed
    well_quoted: bool


def sample_rows(head: Head, start: int, syntax: Syntax, most: int = _MOST_ROWS) -> list[Row]:
    """The first rows: a few thousand cells' worth."""
    starts, limits = head.rows(syntax, start)
    rows: list[Row] = []
    cells = 0
    for at in range(0, min(len(starts), most), _FEWEST_ROWS):
        batch = slice(at, min(at + _FEWEST_ROWS, most))
        rows += split_rows(head, syntax, starts[batch], limits[batch])
        cells += sum(len(row.cells) for row in rows[at:])
        if cells > _SAMPLE_CELLS:
            break
    return rows


def split_rows(head: Head, syntax: Syntax, starts: Indices, limits: Indices) -> list[Row]:
    found = zip(starts.tolist(), syntax.splitter.fields(head.buffer, starts, limits), strict=True)
    return [Row(at, list(map(tidy, fields)) or [""], well_quoted) for at, (fields, well_quoted) in found]


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest count of fields; of counts that tie, the largest."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def find_end_mark(head: Head, separator: str | None) -> str:
    """A mark that follows the last number of most lines and separates nothing, as in `sit,0.25,0.75;`."""
    lines = head.text[-_END_BYTES:].splitlines()[1 : None if head.is_whole else -1][-_FEWEST_ROWS:]
    ends = [(line, _MARKED_END.search(line[-80:])) for line in lines if line.strip()]
    marks = Counter(
        end["mark"].decode()
        for line, end in ends
        if end and end["mark"] not in (bare := line.rstrip(end["mark"] + b" "))
        if not is_grouped_number(bare.decode(errors="replace"))
    )
    return next((mark for mark in marks if 2 * marks[mark] > len(ends) and mark != separator), "")


def candidate_syntaxes(
    head: Head, separator: str | None, quote: str | None, escape: str, end_mark: str
) -> list[Syntax]:
    present = [mark for mark in _SEPARATORS if mark != end_mark and mark.encode() in head.text]
    plain = Syntax(lines=False, escape=escape, end_mark=end_mark)
    return [
        replace(plain, separator=mark, quote=quote_mark, doubts_quotes=quote is None and mark == "\t")
        for mark in ([separator] if separator else present)
        for quote_mark in ([quote] if quote is not None else ['"', ""] if mark == "\t" else ['"'])
        if quote_mark or quote is not None or b'"' in head.text
    ]


def find_syntax(
    head: Head, start: int, separator: str | None, quote: str | None, escape: str = "", end_mark: str = ""
) -> Syntax:
    """The separator, and whether quotes are special, unless they are given."""
    candidates = candidate_syntaxes(head, separator, quote, escape, end_mark)
    if not separator and b" " in head.text and _is_tabbed(head, start):
        candidates = [syntax for syntax in candidates if syntax.separator != ALIGNED]
    candidates = [_with_width(head, start, syntax) for syntax in candidates]
    if len(candidates) == 1 and separator:
        return candidates[0]
    scores = [score(sample_rows(head, start, syntax, _ROWS_SCORED), syntax) for syntax in candidates]
    if candidates and (separator or max(scores)[0]):
        return candidates[scores.index(max(scores))]
    return Syntax(",", '"' if quote is None else quote, lines=False, escape=escape)


def _is_tabbed(head: Head, start: int) -> bool:
    """Whether tabs split every line alike, into cells that are not just numbers with spaces between."""
    rows = sample_rows(head, start, Syntax(lines=False), _ROWS_SCORED) if b"\t" in head.text else []
    if len({len(row.cells) for row in rows}) != 1 or len(rows[0].cells) == 1:
        return False
    spaced = [cell.split() for cell in rows[-1].cells if " " in cell and not is_grouped_number(cell)]
    return not any(all(Spelling().number(word) is not None for word in words) for words in spaced)


def _with_width(head: Head, start: int, syntax: Syntax) -> Syntax:
    """A quoted line break in a TSV is judged by the count of fields that its row then has."""
    if not (syntax.doubts_quotes and syntax.quote and b'"' in head.text):
        return syntax
    return replace(syntax, written_fields=usual_width(sample_rows(head, start, syntax, _ROWS_SCORED)))


def score(rows: list[Row], syntax: Syntax) -> tuple[float, ...]:
    """Whether the rows are split at all, how evenly, and how many of the cells are then numbers."""
    rows = [row for row in rows if not row.cells[0].startswith("#")] or rows
    width, split = usual_width(rows), [row for row in rows if len(row.cells) > 1 or not row.well_quoted]
    if not any(len(row.cells) > 1 for row in rows) or 2 * len(split) < len(rows):
        return (0,)
    even = sum(len(row.cells) == width > 1 and row.well_quoted for row in rows) / len(rows)
    cells = [cell for row in rows[-6:] for cell in row.cells[:40] if cell]
    words = [cell for cell in cells if Spelling().number(cell) is None and not is_grouped_number(cell)]
    numeric = 1 - len(words) / max(1, len(cells))
    if syntax.separator == ALIGNED:
        separated = any(mark in word for word in words for mark in ",;|" if " " not in word)
        # One name above cells such as "12 Main Street".
        is_one_column = len(rows[0].cells) == 1 and words and any(map(str.isdigit, rows[1].cells))
        if numeric < 0.3 or even < 0.6 or separated or is_one_column:
            return (0,)
    if syntax.separator == "\t" and not syntax.quote:
        # Quotes are special unless that reading has rows that do not fit.
        even -= 0.01 if any(cell[0] == cell[-1] == '"' for cell in cells) else 0.001
    # The first row is likely a header, whose names hold no decimal commas.
    return (1, round(even + numeric / 4 + (len(rows[0].cells) == width) / 4, 6))


def find_spelling(
    columns: Sequence[Sequence[str]],
    separator: str,
    decimal: str | None,
    thousands: str | None,
    usual: Spelling,
) -> Spelling:
    """The one way of writing numbers that fits every column of numbers. Where there is doubt, `usual`.

    Cells that `usual` cannot read then get an error that names `decimal=` and `thousands=`.
    """
    if decimal is not None and thousands is not None:
        return Spelling(decimal, thousands)
    options = [s for s in _SPELLINGS if decimal in (None, s.decimal) and thousands in (None, s.thousands)]
    fallback = usual if usual in options else (options or [Spelling(decimal or ".", thousands or "")])[0]
    marked = _marked_numbers(columns)
    if _reads(fallback, marked):
        return fallback
    if separator != ";" and decimal is thousands is None and not any("." in c and "," in c for c in marked):
        # 1.234 in one column and 1,2 in another are as likely a fraction and a list.
        options.remove(Spelling(",", "."))
    fitting = [way for way in options if _reads(way, marked)]
    readings = {tuple(map(way.number, marked)) for way in fitting}
    return fitting[0] if len(readings) == 1 else fallback


def _marked_numbers(columns: Sequence[Sequence[str]]) -> list[str]:
    """The cells that are more than digits, of the columns that some spelling reads as numbers."""
    marked = []
    for column in columns:
        cells = [cell for cell in column if cell and not cell.isdigit() and not _core.is_marker(cell)]
        numbers = [cell for cell in cells if _DIGITS_AND_MARKS.fullmatch(cell)]
        # A header, a row of units or a stray word does not make a column text.
        if len(cells) - len(numbers) <= 2 and any(_reads(way, numbers) for way in _SPELLINGS):
            marked += numbers
    return marked


def _reads(spelling: Spelling, cells: Sequence[str]) -> bool:
    return all(spelling.number(cell) is not None for cell in cells)
