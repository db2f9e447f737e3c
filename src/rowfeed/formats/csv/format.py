"""CSV and its kin: one file's dialect, header and columns."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, counted, listed, place, warn
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import Row, find_spelling, sample_rows
from rowfeed.formats.csv.doubts import EMPTY_ROW, JOINED_ROWS, first_joined_row
from rowfeed.formats.csv.fields import count_fields, with_spans
from rowfeed.formats.csv.first_rows import header_and_body
from rowfeed.formats.csv.foreign import refuse_foreign
from rowfeed.formats.csv.header import column_names
from rowfeed.formats.csv.notes import find_top
from rowfeed.formats.csv.totals import looks_like_totals
from rowfeed.formats.lines.format import Head, LineFormat, Syntax
from rowfeed.schema.infer.alike import names_like
from rowfeed.schema.naming import ColumnNames, loosely, numbered_names
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.schema.values import Spelling, tidy
from rowfeed.storage.file import Bytes, File

SUFFIXES = (".csv", ".tsv", ".psv", ".tab", ".txt", ".data", ".dat")
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(\r\n|\r|\n)', re.IGNORECASE)
_FIRST_ROW_BYTES = 16 << 10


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
        found |= {"escape": syntax.escape} if syntax.escape else {}
        return found | {
            "decimal": syntax.decimal,
            "thousands": syntax.thousands or None,
            "skip_rows": self.skip_rows,
        }

    @property
    def column_types(self) -> Mapping[str, ColumnType]:
        counts = Counter(self.syntax.header if self.choices.names is None else ())
        return {name: ColumnType(repeated=counts[name] > 1) for name in self.names}

    @cached_property
    def key(self) -> Any:
        choices = self.choices
        doubted = [choices.quote, choices.empty_rows, choices.check_totals, choices.old_rules]
        return [*super().key, *doubted]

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
        cells = [tidy(cell) for cell in record.values()]
        return self.choices.check_totals and looks_like_totals(
            cells, self.spelling, facts_at, allows_chance=not self.choices.old_rules
        )

    def doubts(self, text: Bytes, begin: int) -> Mapping[str, int]:
        empty, joined = self.syntax.splitter.doubtful(text, begin)
        found = {EMPTY_ROW: int(empty[0])} if len(empty) and not self.choices.empty_rows else {}
        if self.choices.quote is None:
            start = first_joined_row(text, joined.tolist(), self.syntax, self.numbers_at)
            found |= {} if start is None else {JOINED_ROWS: start}
        return found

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


def detect_csv(
    head: Head, choices: CsvChoices, usual: CsvFormat | None = None, like: Schema | None = None
) -> CsvFormat:
    """`usual` is the first file's format, which settles what a later file leaves in doubt."""
    choices = replace(choices, like=like) if like else choices
    if not (choices.skip_rows or choices.old_rules):
        refuse_foreign(head)
    start, separator = head.after_lines(choices.skip_rows, Syntax(lines=False)), choices.sep
    if declared := _SEPARATOR_LINE.match(head.text, start):
        start, separator = declared.end(), separator or declared[1].decode()
    top = find_top(head, start, replace(choices, sep=separator))
    syntax = top.syntax
    rows = sample_rows(head, top.start, syntax)
    if not rows and not usual:
        problem = (
            "there are no rows." if head.is_whole else "a quote opens in the first row and is not closed."
        )
        raise DataError(problem, path=head.path)
    usual_header = usual.syntax.header if usual else None
    header, body = header_and_body(head, top, rows, choices, usual_header) if rows else (None, [])
    fields, written = (len(usual.names),) * 2 if usual and not rows else count_fields(header, body, choices)
    cells = tuple(header.cells[:fields]) if header else ()
    names = _names(cells, fields, choices, head.path)
    spelling = _spelling(body, names, syntax.separator, choices, usual)
    syntax = replace(
        syntax,
        decimal=spelling.decimal,
        thousands=spelling.thousands,
        fields=fields,
        written_fields=written,
        ragged=choices.ragged,
        header=cells,
        order=tuple(range(fields)),
    )
    if choices.ragged and not choices.old_rules:
        syntax = with_spans(syntax, head, body)
    first = body[0].start if body else _end_of(head, syntax, header)
    if top.header_rows < 2 and (header or top.start == start):
        first = _with_empty_rows(head, syntax, header.start if header else start, first, choices)
    return CsvFormat(
        syntax=replace(syntax, keeps_gap_rows=choices.empty_rows == "keep"),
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


def _with_empty_rows(head: Head, syntax: Syntax, start: int, first: int, choices: CsvChoices) -> int:
    """Where the rows begin, given that there may be empty ones between `start` and the `first` filled one."""
    empty = syntax.splitter.doubtful(head.buffer[:first], start)[0]
    if len(empty) and not choices.empty_rows and first < len(head.text):
        warn(f"{place(head.path, 1 + syntax.count_lines(head.text[: empty[0]]), None, None)}: {EMPTY_ROW}")
    return int(empty[0]) if len(empty) and choices.empty_rows == "keep" else first


def _spelling(
    body: Sequence[Row], names: Sequence[str], separator: str, choices: CsvChoices, usual: CsvFormat | None
) -> Spelling:
    """Columns of text have no say: a list such as "1,2" must not change how other numbers are read."""
    like, textual = choices.like, {loosely(column) for column in choices.textual}
    if like:
        textual |= {loosely(name) for one in like.padded for name in one.columns} | {
            *map(loosely, like.categorical)
        }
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
