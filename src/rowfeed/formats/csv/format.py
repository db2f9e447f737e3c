"""CSV and its kin: one file's dialect, header and columns."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isclose
from typing import Any, Literal

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, counted, listed, printable, quoted, warn
from rowfeed.formats.csv.dialect import Row, find_spelling, find_syntax, sample_rows, usual_width
from rowfeed.formats.csv.header import HeaderFinder, column_names
from rowfeed.formats.lines.format import Head, LineFormat, Syntax
from rowfeed.schema.infer.alike import names_like
from rowfeed.schema.infer.roles import TOTAL
from rowfeed.schema.naming import ColumnNames, loosely, numbered_names
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.schema.values import Spelling, tidy
from rowfeed.storage.file import Bytes, File

SUFFIXES = (".csv", ".tsv", ".psv", ".tab", ".txt", ".data", ".dat")
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(\r\n|\r|\n)', re.IGNORECASE)
_FIRST_ROW_BYTES = 16 << 10
_SUMMARY_WORD = re.compile(rf"({TOTAL.pattern}|average|mean|avg)\b.{{0,12}}", re.IGNORECASE)
_FEWEST_SUMMED = 5
_COLUMNS_TRIED = 8


@dataclass(frozen=True)
class CsvChoices:
    """What the user said of the dialect; None where rowfeed is to find out. A `quote` of "" is none."""

    sep: str | None = None
    quote: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    header: bool | Literal["auto"] = "auto"
    names: tuple[str, ...] | None = None
    skip_rows: int = 0
    ragged: bool = False
    mentioned: tuple[str, ...] = ()  # column names in the user's other options
    textual: tuple[str, ...] = ()  # the names or positions of columns that are said to hold text
    na_values: tuple[str, ...] = ()
    like: Schema | None = None


@dataclass(frozen=True, kw_only=True)
class CsvFormat(LineFormat):
    choices: CsvChoices
    preamble: bytes  # all that lies before the first row
    numbers_at: tuple[int, ...]  # the fields of the first row that are numbers
    padded: bool  # whether a space follows each separator

    @property
    def description(self) -> Mapping[str, Any]:
        syntax = self.syntax
        found = {"sep": syntax.separator, "quote": syntax.quote or None, "header": bool(syntax.header)}
        return found | {
            "decimal": syntax.decimal,
            "thousands": syntax.thousands or None,
            "skip_rows": self.skip_rows,
        }

    @property
    def column_types(self) -> Mapping[str, ColumnType]:
        counts = Counter(self.syntax.header if self.choices.names is None else ())
        return {name: ColumnType(repeated=counts[name] > 1) for name in self.names}

    def for_file(self, head: Callable[[], Head], file: File | None = None) -> "CsvFormat":
        if file and self._fits(file):
            return self
        has_header = bool(self.syntax.header)
        choices = replace(self.choices, mentioned=(*self.choices.mentioned, *self.syntax.header))
        text = head()
        other = detect_csv(text, choices, usual=self)
        if not has_header or not other.syntax.header or self.choices.names:
            if len(other.names) != len(self.names):
                raise DataError(
                    f"it has {counted(len(other.names), 'column')}, and the first file has "
                    f"{len(self.names)}.",
                    path=text.path,
                )
            return replace(other, names=self.names)
        columns = ColumnNames(dict.fromkeys(other.names, ColumnType()), text.path)
        found = [columns.find(name) for name in self.names]
        lacking = [name for name, match in zip(self.names, found, strict=True) if match is None]
        if lacking or len(other.names) != len(self.names):
            extra = [name for name in other.names if name not in found]
            differences = [
                f"{verb} {listed(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names
            ]
            raise DataError(
                f"its columns differ from the first file's: it {' and '.join(differences)}.", path=text.path
            )
        order = tuple(columns.positions[str(name)] for name in found)
        return replace(other, names=self.names, syntax=replace(other.syntax, order=order))

    def records(self, text: Bytes, starts: Indices, limits: Indices) -> list[dict[str, Any]]:
        records = super().records(text, starts, limits)
        if self.padded:
            return [{name: cell.lstrip(" ") for name, cell in record.items()} for record in records]
        return records

    def is_totals_row(
        self, text: Bytes, starts: Indices, limits: Indices, facts_at: Callable[[int], ColumnSummary | None]
    ) -> bool:
        (record,) = self.records(text, starts, limits)
        return looks_like_totals([tidy(cell) for cell in record.values()], self.spelling, facts_at)

    def _fits(self, file: File) -> bool:
        """Whether another file starts as the first does, which saves finding its format anew."""
        if self.syntax.header:
            return file.head(self.start) == self.preamble
        head = Head.of(file, _FIRST_ROW_BYTES)
        rows = sample_rows(head, 0, self.syntax, 1)
        if self.start or not rows or head.text.startswith((BOM_UTF8, b"#")):
            return False
        cells = rows[0].cells
        if len(cells) != self.syntax.written_fields or not self.numbers_at:
            return False
        return all(not cells[at] or self.spelling.number(cells[at]) is not None for at in self.numbers_at)


def detect_csv(head: Head, choices: CsvChoices, usual: CsvFormat | None = None) -> CsvFormat:
    """`usual` is the first file's format, which settles what a later file leaves in doubt."""
    start, separator = head.after_lines(choices.skip_rows, Syntax(lines=False)), choices.sep
    if declared := _SEPARATOR_LINE.match(head.text, start):
        start, separator = declared.end(), separator or declared[1].decode()
    syntax = find_syntax(head, start, separator, choices.quote)
    rows = sample_rows(head, start, syntax)
    if not rows and not usual:
        problem = (
            "there are no rows." if head.is_whole else "a quote opens in the first row and is not closed."
        )
        raise DataError(problem, path=head.path)
    header, body = _header_and_body(head, syntax, rows, choices, usual) if rows else (None, [])
    fields, written = (len(usual.names),) * 2 if usual and not rows else _widths(header, body, choices)
    cells = tuple(header.cells[:fields]) if header else ()
    names = _names(cells, fields, choices, head.path)
    spelling = _spelling(body, names, syntax.separator, choices, usual)
    syntax = replace(syntax, decimal=spelling.decimal, thousands=spelling.thousands)
    first = body[0].start if body else _end_of(head, syntax, header)
    return CsvFormat(
        syntax=replace(
            syntax,
            fields=fields,
            written_fields=written,
            ragged=choices.ragged,
            header=cells,
            order=tuple(range(fields)),
        ),
        names=names,
        start=first,
        first_line=1 + syntax.count_lines(head.text[:first]),
        skip_rows=syntax.count_lines(head.text[: (header or body[0]).start]) if rows else 0,
        choices=choices,
        preamble=head.text[:first],
        numbers_at=tuple(
            at for row in body[:1] for at, cell in enumerate(row.cells) if spelling.number(cell) is not None
        ),
        padded=_is_padded(head, first, syntax.separator),
    )


def _spelling(
    body: Sequence[Row], names: Sequence[str], separator: str, choices: CsvChoices, usual: CsvFormat | None
) -> Spelling:
    """Columns of text have no say: a list such as "1,2" must not change how other numbers are read."""
    like, textual = choices.like, {loosely(column) for column in choices.textual}
    if like:
        textual |= {loosely(column.name) for column in (*like.categories, like.text) if column}
    judged = [
        at
        for at, name in enumerate(names)
        if textual.isdisjoint((loosely(name), str(at), str(at - len(names))))
    ]
    columns = [[row.cells[at] for row in body if at < len(row.cells)] for at in judged]
    expected = like.spelling if like else Spelling()
    return find_spelling(
        columns, separator, choices.decimal, choices.thousands, usual.spelling if usual else expected
    )


def _is_padded(head: Head, start: int, separator: str) -> bool:
    """The head may end between a separator and its space."""
    spaced = head.text.count(f"{separator} ".encode(), start)
    return spaced >= head.text.count(separator.encode(), start) - 1 > 0


def _header_and_body(
    head: Head, syntax: Syntax, rows: list[Row], choices: CsvChoices, usual: CsvFormat | None
) -> tuple[Row | None, Sequence[Row]]:
    known = (*choices.mentioned, *(choices.names or ()), *(choices.like.columns if choices.like else ()))
    finder = HeaderFinder(choices.header, {loosely(name) for name in known}, choices.na_values, head)
    titles, header, body, undecided = finder.top(rows)
    first = header or body[0]
    lines_above = syntax.count_lines(head.text[: first.start])
    if undecided and not (choices.names or choices.like or usual):
        or_sep = ", and sep= if it has several fields" if len(first.cells) == 1 else ""
        raise DataError(
            f"the first row ({listed(first.cells, 4)}) could be a header or data. "
            f"Pass header=True or header=False{or_sep}.",
            path=head.path,
            line=lines_above + 1,
        )
    if titles:
        warn(
            f"{printable(head.path)}: left out {counted(len(titles), 'row')} above the header, starting "
            f"with {quoted(titles[0].cells[0])}. Pass skip_rows={lines_above} to say so."
        )
    if header and finder.may_be_data(header, body):
        warn(
            f"{printable(head.path)}: the first row ({listed(header.cells, 4)}) is read as a header, "
            "though it could be data. Pass header=True or header=False to say which it is."
        )
    if not header and not (choices.like or usual) and finder.may_be_header(body):
        warn(
            f"{printable(head.path)}: the first row ({listed(first.cells, 4)}) is read as data, though it "
            "could be a header. Pass header=True or header=False to say which it is."
        )
    return header, body


def _widths(header: Row | None, body: Sequence[Row], choices: CsvChoices) -> tuple[int, int]:
    """The fields that hold data, and those that a row has with its trailing separators."""
    well_quoted = [row for row in body if row.well_quoted]
    usual = len(header.cells) if header and not body else usual_width(well_quoted or body)
    names = _written_names(header, body, choices, usual)
    least = len(choices.like.columns) if choices.like and not header else 1
    fields = len(names)
    while fields > least and not names[fields - 1] and not _any_filled(body, slice(fields - 1, fields)):
        fields -= 1
    full_rows = [row for row in body if len(row.cells) == usual]
    trailing = usual >= fields and not _any_filled(full_rows, slice(fields, None))
    return fields, usual if trailing else len(names)


def _written_names(header: Row | None, body: Sequence[Row], choices: CsvChoices, usual: int) -> Sequence[str]:
    """A name, or "", for each field that a row should have."""
    if header:
        # names= may complete a header that is short, or that ends in a blank.
        names = choices.names or ()
        return names if len(header.cells) <= len(names) == usual else header.cells
    if choices.names:
        return choices.names
    if choices.ragged:
        return [""] * max(len(row.cells) for row in body)
    return [""] * (len(body[0].cells) if len(body) < 3 else usual)


def _any_filled(rows: Sequence[Row], fields: slice) -> bool:
    return any(any(row.cells[fields]) for row in rows)


def _names(header: Sequence[str], fields: int, choices: CsvChoices, path: str) -> tuple[str, ...]:
    if choices.names is not None:
        if len(choices.names) != fields:
            raise DataError(
                f"names= has {counted(len(choices.names), 'name')} for {counted(fields, 'column')}.",
                path=path,
            )
        return choices.names
    like = choices.like
    if like and like.columns and (not header or like.columns == numbered_names(len(like.columns))):
        if header and set(like.without_label().used_columns) <= set(header):
            return column_names(header)
        if names := names_like(like, fields):
            return names
        raise DataError(
            f"the file has {counted(fields, 'column')}, and the data given as like= had {len(like.columns)}. "
            "Without names on both sides they cannot be matched: pass names=.",
            path=path,
        )
    return column_names(header) if header else numbered_names(fields)


def _end_of(head: Head, syntax: Syntax, header: Row | None) -> int:
    """Where the rows would start, had the head any."""
    if header is None:
        return len(head.text)
    return syntax.splitter.find(head.buffer, header.start, header.start + 1, head.is_whole)[1]


def looks_like_totals(
    cells: Sequence[str], spelling: Spelling, facts_at: Callable[[int], ColumnSummary | None]
) -> bool:
    """Whether a file's last row is named like a total, or is mostly the sums of the rows above it."""
    values = {position: spelling.number(cell) for position, cell in enumerate(cells) if cell}
    numbers = [(position, value) for position, value in values.items() if value is not None]
    sums = [
        _is_sum_of_others(value, facts)
        for position, value in numbers[:_COLUMNS_TRIED]
        if (facts := facts_at(position)) and facts.numbers >= _FEWEST_SUMMED and facts.std
    ]
    words = [position for position, value in values.items() if value is None]
    has_amount = any(value for _, value in numbers)
    if len(words) == 1 and has_amount and _SUMMARY_WORD.fullmatch(word := cells[words[0]]):
        seen = facts_at(words[0])
        if seen and word in seen.values and seen.counts[seen.values.index(word)] > 1:
            return False
        return any(sums) or bool(TOTAL.fullmatch(word)) or len(values) < len(cells)
    return sum(sums) >= 2 and sum(sums) > len(sums) / 2


def _is_sum_of_others(value: float, facts: ColumnSummary) -> bool:
    """The `facts` have `value` in them. To equal one other cell among zeros, as in sparse data, is no sum."""
    total, squares = facts.numbers * facts.mean, facts.numbers * (facts.std**2 + facts.mean**2)
    has_one_term = isclose(2 * value**2, squares, rel_tol=1e-9)
    return bool(value) and isclose(2 * value, total, rel_tol=1e-4) and not has_one_term
