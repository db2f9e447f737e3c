"""Dividing a file's first rows into header and data, and telling the user where that was in doubt."""

from collections.abc import Sequence

from rowfeed.errors import DataError, counted, listed, printable, quoted, warn
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import Row
from rowfeed.formats.csv.header import HeaderFinder
from rowfeed.formats.csv.notes import LONGEST_NOTES_BYTES, Top
from rowfeed.formats.lines.format import Head


def header_and_body(
    head: Head, top: Top, rows: list[Row], choices: CsvChoices, usual_header: Sequence[str] | None
) -> tuple[Row | None, Sequence[Row]]:
    """`usual_header` is that of the first file, for a later one."""
    finder = HeaderFinder(head, choices)
    further = rows[1 : max(1, top.header_rows)]
    titles, header, body, undecided = finder.top([rows[0], *rows[1 + len(further) :]])
    if by_place := bool(undecided and top.notes and top.header_rows):
        header, body, undecided = body[0], body[1:], False
    first, path, is_first_file = header or body[0], printable(head.path), usual_header is None
    lines_above, shown = top.syntax.count_lines(head.text[: first.start]), listed(first.cells, 4)
    if undecided and is_first_file and not (choices.names or choices.like):
        more = ", and sep= if it has several fields" if len(first.cells) == 1 else ""
        if finder.starts_with_mark(first) and not head.is_whole:
            more += (
                f". Under comments of over {LONGEST_NOTES_BYTES >> 20} MiB, pass skip_rows= for their lines"
            )
        raise DataError(
            f"the first row ({shown}) could be a header or data. Pass header=True or header=False{more}.",
            path=head.path,
            line=lines_above + 1,
        )
    if undecided and usual_header and _stands_alone(body):
        warn(
            f"{path}: the first row ({shown}) is read as data, though it could be a header with other names "
            f"than the first file's ({listed(usual_header, 4)}). If it is one, pass header=True and names=. "
            "If not, put the header above it."
        )
    if titles := [*top.notes, *titles]:
        warn(
            f"{path}: left out {counted(len(titles), 'row')} above the {'header' if header else 'table'}, "
            f"starting with {quoted(next(filter(None, titles[0].cells), ''))}. Pass skip_rows={lines_above}"
            f"{' and header=True' * by_place} to say so."
        )
    if further and body:
        warn(
            f"{path}: left out {counted(len(further), 'row')} of further names under the header, starting "
            f"with {listed(further[0].cells, 4)}. Pass names= and "
            f"skip_rows={top.syntax.count_lines(head.text[: body[0].start])} to say so."
        )
    is_settled = choices.names or choices.like or not is_first_file
    if header and not is_settled and finder.may_lack_last_name(header, rows, body):
        warn(
            f"{path}: the header has {counted(len(header.cells) - 1, 'name')} for {len(header.cells)} "
            'fields. It is taken to have left out "Unnamed: 0", a first column of row names, so '
            f"{quoted(header.cells[1])} is the second field. Pass names= for all {len(header.cells)} columns "
            "to say which is which."
        )
    if header and not by_place and finder.may_be_data(header, body):
        warn(
            f"{path}: the first row ({shown}) is read as a header, though it could be data. Pass header=True "
            "or header=False to say which it is."
        )
    if not header and not choices.like and is_first_file and finder.may_be_header(body):
        warn(
            f"{path}: the first row ({shown}) is read as data, though it could be a header. Pass header=True "
            "or header=False to say which it is."
        )
    return header, body


def _stands_alone(rows: Sequence[Row]) -> bool:
    """Whether no cell of the first row comes again in its column."""
    first = rows[0].cells
    return not any(cell == name for row in rows[1:] for cell, name in zip(row.cells, first, strict=False))
