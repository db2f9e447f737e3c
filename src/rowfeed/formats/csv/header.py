"""Finding a CSV file's header, and what lies above it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple, TypeAlias

from rowfeed import _core
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import Row, usual_width
from rowfeed.formats.lines.format import Head
from rowfeed.schema.infer.roles import FEWEST_TO_JUDGE, named_like_an_id
from rowfeed.schema.naming import loosely, numbered_names
from rowfeed.schema.values import Spelling, is_amount, is_grouped_number, is_iso_date

_COMMENT_MARKS = ("#", "//", "%")
_MOST_TITLES = 50
_COLUMNS_JUDGED = 60
_MOST_BY_CHANCE = 3  # columns, for a row of data to read 0..n-1
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_DATE_OR_TIME = re.compile(
    rf"([a-z]{{3,9}},? )?(\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}|\d{{4}}[-/.年]\d\d?[-/.月]\d日?"
    rf"|{_DAY}[- /]?{_MONTH},?[- /]?\d{{2,4}}|{_MONTH}[- ]({_DAY},?[- ])?\d{{2,4}})(,?[ t]\d.{{0,30}})?"
    r"|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?",
    re.IGNORECASE,
)
_WITH_CURRENCY = re.compile(r"(?:[A-Z]{3} |[A-Z]{1,2}\$ ?)-?\d[\d.,]*|-?\d[\d., ]* [A-Z]{3}")

Kind: TypeAlias = Literal["number", "date"] | None


class TopRows(NamedTuple):
    """A file's first rows. If it is `undecided`, `body` starts with a row that may be a header."""

    titles: Sequence[Row]
    header: Row | None
    body: Sequence[Row]
    undecided: bool = False


class HeaderFinder:
    def __init__(self, head: Head, choices: CsvChoices) -> None:
        self.head, self.header, self.known = head, choices.header, choices.known
        self._na_values, self._old_rules = choices.na_values, choices.old_rules

    def top(self, rows: Sequence[Row]) -> TopRows:
        comments = self._comments(rows)
        rest = rows[len(comments) :]
        titles = rest[: 0 if self.header is False else self._count_titles(rest)]
        first, *body = rest[len(titles) :]
        if self.header is not False and self._tops_row_names(first, body):
            return TopRows(titles, first._replace(cells=["", *first.cells]), body)
        looks_so = self._is_header(first.cells, body)
        # NumPy writes its header as a comment.
        if comments and not looks_so and self.header is not False:
            names = self._uncommented(comments[-1].cells, len(first.cells))
            if len(names) == len(first.cells) and (len(names) > 1 or " " not in names[0]):
                return TopRows((), comments[-1]._replace(cells=names), rest)
        has_header = looks_so if self.header == "auto" else self.header
        if has_header and first.well_quoted:
            return TopRows(titles, first, body)
        return TopRows(titles, None, [first, *body], undecided=has_header is None)

    def may_be_data(self, header: Row, body: Sequence[Row]) -> bool:
        """Whether the header is a row of numbers with a stray word, or 0,1,2 above just such values."""
        if self.header is True or self.holds_known(header.cells):
            return False
        cells = header.cells
        if len(cells) <= _MOST_BY_CHANCE and tuple(cells) == numbered_names(len(cells)):
            return all(any(row.cells[at : at + 1] == [cell] for row in body) for at, cell in enumerate(cells))
        numbers = sum(map(is_number, cells))
        numbered = sum(cell.isdecimal() and abs(int(cell[:9]) - at) <= 1 for at, cell in enumerate(cells))
        return numbered < numbers and 2 * numbers >= len(cells)

    def may_be_header(self, rows: Sequence[Row]) -> bool:
        """Whether the first row alone holds numbers in even steps, as wavelengths or item numbers are."""
        if self.header != "auto" or len(rows) < FEWEST_TO_JUDGE:
            return False
        return _has_even_steps(rows[0]) and not any(map(_has_even_steps, rows[1:]))

    def may_lack_last_name(self, header: Row, rows: Sequence[Row], body: Sequence[Row]) -> bool:
        """Whether the names were moved over for row names that no quotes vouch for."""
        written = next(row for row in rows if row.start == header.start)
        return (
            header.cells == ["", *written.cells]
            and not self._is_quoted(body[0])
            and is_number(body[0].cells[0])
        )

    def _tops_row_names(self, first: Row, body: Sequence[Row]) -> bool:
        """Whether `first` is a header one short, because each row starts with its name, as R writes it."""
        is_one_short = len(body) >= 2 and usual_width(body) == len(first.cells) + 1
        if not (is_one_short and any(row.cells[-1] for row in body)):
            return False
        names = [row.cells[0] for row in body]
        if len(set(names)) < len(names) or not all(first.cells) or named_like_an_id(first.cells[0]):
            return False
        if not self._is_header(["", *first.cells], body) and self.header is not True:
            return False
        if len(body) >= FEWEST_TO_JUDGE and len(first.cells) > 1:
            is_tabbed = b"\t" in self.head.text[first.start : body[0].start]
            counted = tuple(names) in (numbered_names(len(names)), numbered_names(len(names) + 1)[1:])
            if counted or (is_tabbed and not any(map(is_number, names))):
                return True
        return all(map(self._is_quoted, (first, *body)))

    def _is_header(self, first: Sequence[str], body: Sequence[Row]) -> bool | None:
        """None where the cells cannot tell."""
        if self.holds_known(first) or _is_numbered(first, body):
            return True
        if not body:
            return not any(map(is_number, first))
        # The row below may hold units, and the last one totals.
        inner = body[1:-1] if len(body) > 3 else body
        positions = sorted({*range(min(len(first), _COLUMNS_JUDGED)), len(first) - 1})
        kinds = {position: self.column_kind(inner, position) for position in positions}
        numeric = [position for position in positions if kinds[position][1] >= 0.5]
        topped = [position for position in numeric if self.is_word(first[position], kinds[position][0])]
        if any(kinds[position][1] == 1 for position in topped) or (topped and topped == numeric):
            return True
        if not numeric:
            return False if any(map(is_number, first)) else None
        tops, below = ([row[at] for at in numeric if at < len(row)] for row in (first, body[0].cells))
        return None if are_years(tops) and not are_years(below) else False

    def _comments(self, rows: Sequence[Row]) -> list[Row]:
        """Rows of data may start with "#" too, as colours and hashtags do."""
        marked = list(takewhile(self.starts_with_mark, rows[:-1]))
        below = rows[len(marked) :]
        width, has_numbers = usual_width(below), any(map(is_number, below[-1].cells))

        def is_comment(row: Row) -> bool:
            return len(row.cells) != width or (has_numbers and not any(map(is_number, row.cells)))

        return list(takewhile(is_comment, marked))

    def starts_with_mark(self, row: Row) -> bool:
        first = row.cells[0]
        return first.startswith(_COMMENT_MARKS) and not (_core.is_marker(first) or self._is_quoted(row))

    def _is_quoted(self, row: Row) -> bool:
        return self.head.text.startswith(b'"', row.start)

    def _uncommented(self, cells: Sequence[str], width: int) -> list[str]:
        mark, *names = cells
        if mark in _COMMENT_MARKS and len(names) == width:
            return names
        is_part_of_name = loosely(mark) in self.known or mark.startswith(("%", "# of "))
        return [mark if is_part_of_name else mark.lstrip("#/ ") or mark, *names]

    def _count_titles(self, rows: Sequence[Row]) -> int:
        """Rows that fill too few cells are titles if a header follows, and so is text above a known name."""
        width = usual_width(rows)
        for count, row in enumerate(rows[: min(_MOST_TITLES, len(rows) - 1)]):
            filled, trailing = sum(map(bool, row.cells)), not rows[-1].cells[-1] or not row.cells[-1]
            if abs(len(row.cells) - width) <= trailing and (filled > 1 or width == 1):
                below = rows[count + 1].cells
                if (
                    self.holds_known(below)
                    and not self.holds_known(row.cells)
                    and not any(map(is_number, (*row.cells, *below)))
                ):
                    return count + 1 if any(map(is_number, rows[-1].cells)) else 0
                return count if count and self._is_header(row.cells, rows[count + 1 :]) else 0
            if sum(map(is_number, row.cells)) > 1:
                break
        return 0

    def holds_known(self, cells: Sequence[str]) -> bool:
        """A small number may be a column's position, and says nothing."""
        names = [cell for cell in cells if loosely(cell) in self.known]
        return any(not is_number(n) or (n.isdecimal() and int(n) > max(999, len(cells))) for n in names)

    def _is_gap(self, cell: str) -> bool:
        return not cell or cell in self._na_values or _core.is_marker(cell)

    def kind(self, cell: str) -> Kind:
        if self._old_rules:
            return "number" if is_number(cell) else None
        if Spelling().number(cell) is not None:
            return "number"
        if is_iso_date(cell) or _DATE_OR_TIME.fullmatch(cell):
            return "date"
        return "number" if is_number(cell) or _WITH_CURRENCY.fullmatch(cell) else None

    def is_word(self, cell: str, among: Kind) -> bool:
        """A date may name a column of numbers. A date in a spelling of its own still starts with a digit."""
        if self._is_gap(cell) or cell.lower().lstrip("+-") in ("inf", "infinity"):
            return False
        return self.kind(cell) != among and not (among == "date" and cell[0].isdigit())

    def column_kind(self, rows: Sequence[Row], position: int) -> tuple[Kind, float]:
        """Numbers or dates, whichever it has more of, and their share of its filled cells."""
        cells = [row.cells[position] for row in rows if position < len(row.cells)]
        kinds = Counter(self.kind(cell) for cell in cells if not self._is_gap(cell))
        kind: Kind = "date" if kinds["date"] > kinds["number"] else "number"
        return kind, kinds[kind] / max(1, kinds.total())


def is_number(cell: str) -> bool:
    """In any spelling, and dates too."""
    return (
        Spelling().number(cell) is not None or is_grouped_number(cell) or is_amount(cell) or is_iso_date(cell)
    )


def column_names(cells: Sequence[str]) -> tuple[str, ...]:
    """Names for a header's cells, made distinct as pandas does."""
    seen: Counter[str] = Counter()
    names, taken = [], set(cells)
    for position, cell in enumerate(cells):
        name = cell or f"Unnamed: {position}"
        while cell and seen[cell] and name in taken:
            name = f"{cell}.{seen[cell]}"
            seen[cell] += name in taken
        seen[cell] += 1
        taken.add(name)
        names.append(name)
    return tuple(names)


def _is_numbered(first: Sequence[str], body: Sequence[Row]) -> bool:
    """Whether the row reads 0..n-1, as pandas numbers columns, perhaps beside an index or a label."""
    if len(first) > 1 and tuple(first) == numbered_names(len(first)):
        return True
    at = [position for position, cell in enumerate(first) if is_number(cell)]
    if not 0 < len(at) < len(first) or tuple(first[position] for position in at) != numbered_names(len(at)):
        return False
    if not first[0] and len(at) == len(first) - 1:
        return len(at) > 1 or tuple(row.cells[0] for row in body) == numbered_names(len(body))
    below = [cell for row in body for position in at for cell in row.cells[position : position + 1]]
    return len(at) >= _MOST_BY_CHANCE and len(body) > 2 and not any(map(str.isdecimal, below[: 3 * len(at)]))


def _has_even_steps(row: Row) -> bool:
    values = [value for cell in row.cells[:_COLUMNS_JUDGED] if (value := Spelling().number(cell)) is not None]
    steps = {round(b - a, 9) for a, b in pairwise(values)}
    return len(values) > _MOST_BY_CHANCE and len(steps) == 1 and steps != {0}


def are_years(cells: Sequence[str]) -> bool:
    years = [int(cell) for cell in cells if len(cell) == 4 and cell.isdecimal()]
    return len(years) == len(cells) > 1 and all(1800 < a < b <= min(a + 10, 2200) for a, b in pairwise(years))
