"""How many fields a table's rows have, and where they lie in a line."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import ALIGNED, Row, usual_width
from rowfeed.formats.lines.format import Head, Syntax

_LINE = re.compile(rb"[^\r\n]*")
_ALIGNED_CELL = re.compile(r'"[^"]*"|[^ ]+')


def count_fields(header: Row | None, body: Sequence[Row], choices: CsvChoices) -> tuple[int, int]:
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


def with_spans(syntax: Syntax, head: Head, rows: Sequence[Row]) -> Syntax:
    """Where cells stand under one another, the place of a short row's cells shows which one it lacks."""
    lines = (_LINE.match(head.text, row.start) for row in rows if len(row.cells) == syntax.written_fields)
    texts = [line[0].decode(errors="replace") for line in lines if line and syntax.separator == ALIGNED]
    found = [[cell.span() for cell in _ALIGNED_CELL.finditer(text)] for text in texts]
    if any(len(cells) != syntax.written_fields for cells in found):
        return syntax
    spans = [(min(a for a, _ in cells), max(b for _, b in cells)) for cells in zip(*found, strict=True)]
    are_apart = all(left[1] <= right[0] for left, right in pairwise(spans))
    return replace(syntax, spans=tuple(spans)) if are_apart else syntax
