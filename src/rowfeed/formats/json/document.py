"""JSON whose rows are not lines: an array of objects, one under a key, or objects that span lines."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.json.lines import NEVER_CLOSED, JsonSyntax
from rowfeed.formats.lines.rewritten import Rewrite
from rowfeed.storage.file import Bytes

# They match the text both as it is stored and as it is rewritten.
_OPENING = re.compile(rb"\s*(\[(?=\s*([{\]]|null|\Z))|(?=\{ *[\t\r\n]))")
_WRAPPER_OPENING = re.compile(rb"\s*[{\[]")


def rows_start(text: bytes, start: int, field: str | None) -> int | None:
    """The offset after any bracket that opens a document at `start`. None for JSON Lines."""
    opening = (_OPENING if field is None else _WRAPPER_OPENING).match(text, start)
    return opening.end() if opening else None


def document_of(text: bytes, skip_rows: int, field: str | None) -> "Document | None":
    """From a file's first bytes."""
    mark = len(BOM_UTF8) * text.startswith(BOM_UTF8)
    skipped = text[mark:].splitlines(keepends=True)[:skip_rows] if skip_rows else []
    if (start := rows_start(text, mark + sum(map(len, skipped)), field)) is None:
        return None
    return Document(text[:start].replace(b"\t", b" ").replace(b"\r\n", b" \r").replace(b"\n", b"\r"), field)


class Document(Rewrite):
    """`cpp/inputs/json/document.hpp` says what becomes of the bytes that follow the `opening`."""

    def __init__(self, opening: bytes, field: str | None) -> None:
        self.key, self._opening = repr((len(opening), field)), np.frombuffer(opening, np.uint8)
        self._field = field
        self._first_state = self._state_after(opening[-1:] if opening.endswith((b"[", b"{")) else b"")
        self._row_state = self._state_after(b"[" if field is None else b'{"%b":[' % field.encode())

    def apply(self, text: Bytes, offset: int, state: int) -> int:
        opening = self._opening[offset : offset + len(text)]
        text[: len(opening)] = opening
        return self._rewritten(text[len(opening) :], self._first_state if len(opening) else state)[0]

    def apply_to_rows(self, text: Bytes, starts: Indices, limits: Indices) -> None:
        _core.json_as_lines(text, starts, limits, self._row_state, self._field)

    def tail(self, state: int | None = None) -> bytes:
        is_open = state is None or self._rewritten(np.empty(0, np.uint8), state)[1]
        return b"\n" + (NEVER_CLOSED if is_open else b"\n")

    def _state_after(self, text: bytes) -> int:
        return self._rewritten(np.frombuffer(text, np.uint8).copy(), 0)[0]

    def _rewritten(self, text: Bytes, state: int) -> tuple[int, bool]:
        return _core.json_as_lines(text, np.array([0]), np.array([len(text)]), state, self._field)


@dataclass(frozen=True)
class DocumentSyntax(JsonSyntax):
    """Of a rewritten document, in which lines are still those of the file."""

    rows_are_lines = False

    @property
    def splitter(self) -> _core.Splitter:
        return cast(_core.Splitter, _RowFinder(super().splitter))

    def count_lines(self, text: bytes) -> int:
        return _line_ends(np.frombuffer(text, np.uint8))


class _RowFinder(NamedTuple):
    splitter: _core.Splitter

    def find(self, text: Bytes, begin: int, stop: int, is_final: bool) -> tuple[Any, ...]:
        starts, end, _, in_quotes = self.splitter.find(text, begin, stop, is_final)
        return starts, end, _line_ends(text[begin:end]), in_quotes


def _line_ends(text: Bytes) -> int:
    return int(np.count_nonzero(text == ord("\r")) + np.count_nonzero(text == ord("\t")))
