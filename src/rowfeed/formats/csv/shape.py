"""What a table's rows look like, by which any line above them is judged."""

import re
from collections.abc import Sequence
from statistics import median_low

from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import ALIGNED, Row, usual_width
from rowfeed.formats.csv.header import HeaderFinder, Kind, is_number
from rowfeed.formats.lines.format import Syntax

COLUMNS_JUDGED = 30
_BLANK_LINE = re.compile(rb'(?:\r\n?+|\n)[ \t,;|"]*(?:\r\n?+|\n)\Z')
_SENTENCE = re.compile(
    r"(^| )(of|the|each|and|for|with|only|are|was|were|this|that|per|about)( |$)"
    r"| (by|in|on|at|is) |\w:( |$)|[a-z]{4}\.$",
    re.IGNORECASE,
)


class Shape:
    """`body` are some of the table's rows. `numeric` has its first columns of numbers or dates."""

    def __init__(
        self, finder: HeaderFinder, syntax: Syntax, body: Sequence[Row], choices: CsvChoices
    ) -> None:
        self.finder, self.text = finder, finder.head.text
        self.is_aligned, self.width = syntax.separator == ALIGNED, usual_width(body)
        # In a short table the first row may be the header, and the last one totals.
        body = [row for row in body if len(row.cells) == self.width]
        self.body = body = body[1:-1] if len(body) > 3 else body[1:] or body
        kinds = (finder.column_kind(body, at) for at in range(min(self.width, COLUMNS_JUDGED)))
        self.numeric = {
            at: kind
            for at, (kind, share) in enumerate(kinds)
            if share >= 0.75 and str(at) not in choices.textual
        }
        self._usual_numbers = median_low(map(self.count_numbers, body))
        self.usual_filled = median_low(map(count_filled, body))
        self._padding = f"{syntax.separator} ".encode()
        self.is_padded = all(map(self.has_padding, body))
        self._is_double_spaced = all(map(self._follows_blank, body))
        self._holds_prose = any(map(self._reads_as_prose, body[len(body) // 2 :]))

    def is_comment(self, row: Row) -> bool:
        """Rows of data may start with "#" too, as colours and hashtags do."""
        if not self.finder.starts_with_mark(row):
            return False
        if row.cells[0].startswith(("# ", "// ")) and not any(map(self.finder.starts_with_mark, self.body)):
            return True
        return not self.fits(row) or bool(self.count_words(row)) or self.is_prose(row)

    def may_name_columns(self, row: Row) -> bool:
        """Whether it is a comment such as NumPy writes for a header."""
        if not self.finder.starts_with_mark(row):
            return False
        names = [row.cells[0].lstrip("#/% "), *row.cells[1:]]
        if self.finder.holds_known(names):
            return not self.is_prose(row)
        if not self.is_aligned and not names[-1] and self.body[-1].cells[-1]:
            return False
        names = list(filter(None, names[:COLUMNS_JUDGED]))
        # Many numbers may name columns, as years do, but one among words is part of a sentence.
        has_number = self.is_aligned and 0 < 2 * sum(map(is_number, names)) <= len(names)
        return not (self.is_prose(row) or has_number or len(set(names)) < len(names))

    def is_data(self, row: Row) -> bool:
        if not self.fits(row) or self.count_words(row) or self.count_numbers(row) < self._usual_numbers:
            return False
        return (bool(self.numeric) or count_filled(row) >= self.usual_filled) and not self.is_prose(row)

    def is_names(self, row: Row) -> bool:
        if not self.fits(row) or self.is_comment(row) or 2 * (count_filled(row, 1) + 1) <= self.width:
            return False
        if self.holds_known(row):
            return True
        words, cells = self.count_words(row), list(filter(None, row.cells[:COLUMNS_JUDGED]))
        is_varied = len(set(cells)) > 1 or (len(cells) == 1 and not row.cells[0])
        return is_varied and 2 * words >= len(self.numeric) > 0 and words > self.count_numbers(row)

    def is_prose(self, row: Row) -> bool:
        """Whether it reads as a sentence or a setting, which the table's own rows do not."""
        return not self._holds_prose and self._reads_as_prose(row)

    def fits(self, row: Row) -> bool:
        """Trailing separators may differ."""
        if len(row.cells) >= self.width:
            return row.well_quoted and not any(row.cells[self.width :])
        return not any(any(other.cells[len(row.cells) :]) for other in self.body)

    def holds_known(self, row: Row) -> bool:
        return self.finder.holds_known(row.cells) and not self.is_prose(row)

    def count_numbers(self, row: Row) -> int:
        return sum(self.finder.kind(cell) == kind for cell, kind in self._numeric_cells(row))

    def count_words(self, row: Row) -> int:
        return sum(self.finder.is_word(cell, kind) for cell, kind in self._numeric_cells(row))

    def has_padding(self, row: Row) -> bool:
        return self._padding in b"".join(self._line(row).split(b'"')[::2])

    def stands_apart(self, row: Row) -> bool:
        return not self._is_double_spaced and self._follows_blank(row)

    def _reads_as_prose(self, row: Row) -> bool:
        """Whether its separators are those of a sentence, or it is a setting such as `Site:,North`."""
        line = self._line(row)
        if row.cells[0].endswith(":") and not row.cells[-1].endswith(":"):
            return True
        if not self.is_aligned and self.fits(row) and self.finder.holds_known(row.cells):
            return False
        if b'"' in line[:1] or line.startswith(b"# of ") or not (self.is_aligned or self.has_padding(row)):
            return False
        if self.is_aligned or self.is_padded:
            return not self.count_numbers(row) and bool(_SENTENCE.search(" ".join(row.cells[:60])))
        is_spaced = any(" " in cell.lstrip("#/% ") for cell in row.cells[:COLUMNS_JUDGED])
        has_more = not self.fits(row) or _SENTENCE.search(" ".join(row.cells[:60]))
        return b'"' not in line and is_spaced and bool(has_more)

    def _numeric_cells(self, row: Row) -> list[tuple[str, Kind]]:
        """Those in the columns of numbers or dates."""
        return [(row.cells[at], kind) for at, kind in self.numeric.items() if at < len(row.cells)]

    def _line(self, row: Row) -> bytes:
        """Its start, if it is long."""
        return self.text[row.start : row.start + 500].splitlines()[0]

    def _follows_blank(self, row: Row) -> bool:
        return bool(_BLANK_LINE.search(self.text, max(0, row.start - 500), row.start))


def count_filled(row: Row, first: int = 0) -> int:
    return len(row.cells[first:]) - row.cells[first:].count("")
