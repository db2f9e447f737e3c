"""Formats whose rows are lines of text: how one such file is cut into rows and cells."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache, partial
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import xxhash

from rowfeed import _core
from rowfeed.arrays import Indices, forced_portable
from rowfeed.errors import DataError
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.schema.values import Spelling
from rowfeed.storage.file import Bytes, File

MAX_ROW_BYTES = 64 << 20
HEAD_BYTES = 64 << 10
_HEAD_LINES = 40
_LINE_FEED, _ANY_LINE_END = re.compile(rb"\n"), re.compile(rb"[\r\n]")
_THREE_FILLED_LINES = re.compile(rb"\s*+(?:[^\r\n]++\s++){3}")


@dataclass(frozen=True)
class Syntax:
    """The arguments of a `_core.Splitter`, in a form that pickles. The default is one field a line."""

    rows_are_lines: ClassVar[bool] = True  # if not, a line's number does not find a row
    shows_cut_rows: ClassVar[bool] = False  # whether a row that has lost its end is always a bad row

    separator: str = "\t"
    quote: str = ""
    decimal: str = "."
    thousands: str = ""
    lines: bool = True
    cut_at_first: bool = False
    fields: int = 1
    written_fields: int = 1
    ragged: bool = False
    doubts_quotes: bool = False
    header: tuple[str, ...] = ()
    order: tuple[int, ...] = (0,)
    escape: str = ""
    end_mark: str = ""
    keeps_gap_rows: bool = False
    spans: tuple[tuple[int, int], ...] = ()

    @property
    def splitter(self) -> _core.Splitter:
        return _splitter(self, forced_portable())

    @property
    def line_end(self) -> re.Pattern[bytes]:
        return _LINE_FEED if self.lines else _ANY_LINE_END

    def count_lines(self, text: bytes) -> int:
        """The line ends in `text`."""
        return text.count(b"\n") + (0 if self.lines else text.count(b"\r") - text.count(b"\r\n"))

    def __hash__(self) -> int:
        # Looked up on every read, so the long tuples stay out of it.
        return hash((self.separator, self.fields))


@lru_cache(maxsize=64)
def _splitter(syntax: Syntax, portable: bool) -> _core.Splitter:
    return _core.Splitter(**vars(syntax), portable=portable)


class Head(NamedTuple):
    """The first bytes of a file, which may end in the middle of a row unless they are the whole."""

    text: bytes
    is_whole: bool
    path: str

    @staticmethod
    def of(file: File, size: int) -> "Head":
        text = file.head(size + 1)
        return Head(text[:size], len(text) <= size, file.name)

    @property
    def buffer(self) -> Bytes:
        return np.frombuffer(self.text, np.uint8)

    def rows(self, syntax: Syntax, start: int) -> tuple[Indices, Indices]:
        """The starts and limits of the whole rows from `start` on."""
        starts, end, _, _ = syntax.splitter.find(self.buffer, start, len(self.text), self.is_whole)
        return starts, limits_of(starts, end)

    def after_lines(self, count: int, syntax: Syntax) -> int:
        """The offset after a byte order mark and `count` lines, once the text is known to be UTF-8."""
        start = len(codecs.BOM_UTF8) * self.text.startswith(codecs.BOM_UTF8)
        if error := undecodable(self.text, self.path, 1, syntax, self.is_whole):
            raise error
        if 4 * self.text[:64].count(0) > len(self.text[:64]):
            raise DataError(
                'this is not UTF-8 text: it holds NUL bytes. If it is UTF-16, pass encoding="utf-16-le" or '
                '"utf-16-be".',
                path=self.path,
                line=1,
            )
        rest = self.text[start:]
        skipped = rest.split(b"\n", count)[:count] if syntax.lines else rest.splitlines(keepends=True)[:count]
        return min(len(self.text), start + sum(map(len, skipped)) + count * syntax.lines)


class Damage(NamedTuple):
    """A fault that hides where later rows start. `offset` counts bytes from the start of `row`."""

    row: int
    offset: int
    problem: str


Detect: TypeAlias = Callable[..., "LineFormat"]
"""From the `Head` of a table's first file. It may be given `like=`, in place of the user's."""


def read_head(file: File, skip_rows: int = 0, max_row_bytes: int = MAX_ROW_BYTES) -> Head:
    """Enough of the file to hold a few dozen lines, or as few as two if they are very long."""
    size = HEAD_BYTES
    while True:
        head = Head.of(file, size)
        text = head.text
        lines = max(text.count(b"\n"), text.count(b"\r")) - skip_rows
        has_lines = lines >= _HEAD_LINES or (lines >= 3 and size >= 16 * HEAD_BYTES)
        if head.is_whole or (has_lines and shows_rows(text, max_row_bytes)):
            return head
        unfinished = len(text) - max(text.rfind(b"\n"), text.rfind(b"\r"))
        if unfinished > max_row_bytes:
            raise row_too_long(file.name, lines + skip_rows + 1, max_row_bytes)
        size = min(4 * size, size + max_row_bytes + 1 - unfinished + HEAD_BYTES)


def shows_rows(head: bytes | bytearray, max_row_bytes: int) -> bool:
    """Whether the first bytes have some lines that are not blank, or are too many to wait for those."""
    return len(head) > max_row_bytes or bool(_THREE_FILLED_LINES.match(head))


def limits_of(starts: Indices, end: int) -> Indices:
    return np.append(starts[1:], end) if len(starts) else starts


def first_undecodable(text: Any, syntax: Syntax, is_whole: bool = True) -> int | None:
    """Where the first bytes of `text` that are not UTF-8 lie, other than at the end of a bad row."""
    if np.frombuffer(text, np.uint8).max(initial=0) < 0x80:  # several times quicker, and without the GIL
        return None
    rest, done = memoryview(text), 0
    while True:
        try:
            codecs.utf_8_decode(rest[done:], "strict", is_whole)
        except UnicodeDecodeError as error:
            start, done = done + error.start, done + error.end
            if not syntax.shows_cut_rows or bytes(rest[done : done + 1]) not in (b"", b"\r", b"\n"):
                return start
        else:
            return None


def undecodable(
    text: Any, path: str, first_line: int, syntax: Syntax, is_whole: bool = True
) -> DataError | None:
    """The error for the first bytes of `text` that are not UTF-8, if it has any."""
    if (start := first_undecodable(text, syntax, is_whole)) is None:
        return None
    is_last = first_undecodable(text[start:], syntax, is_whole=False) is None
    cause = "The file ends within a character, so it may be cut short. If not, pass" if is_last else "Pass"
    return DataError(
        f"the bytes {bytes(text[start : start + 2]).hex(' ')} are not UTF-8. {cause} encoding= with the one "
        'that the file was saved in, such as "cp1252", "gbk" or "utf-16".',
        path=path,
        line=first_line + syntax.count_lines(bytes(text[:start])),
    )


class RowTooLong(DataError):
    pass


def row_too_long(path: str, line: int, limit: int, in_quotes: bool = False) -> DataError:
    cause = (
        "A quote opens here and is not closed: pass quote=None if quotes are plain characters. " * in_quotes
    )
    return RowTooLong(
        f"this row is longer than the limit of {limit:,} bytes. {cause}If rows are this long, raise "
        "max_row_bytes=.",
        path=path,
        line=line,
    )


@dataclass(frozen=True, kw_only=True)
class LineFormat(ABC):
    """How one file is read. Its rows begin at byte `start`, which is on line `first_line`."""

    syntax: Syntax
    names: tuple[str, ...]
    start: int = 0
    first_line: int = 1
    skip_rows: int = 0
    problem_if_alone: str = ""  # why it cannot be all of a table

    @abstractmethod
    def for_file(self, head: Callable[[], Head], file: File | None = None) -> "LineFormat":
        """The format of another file of the same table, with its columns in the order of `names`.

        Given the `file`, a format may read less of it than its `head`.
        """

    def for_all(self, files: Sequence[File], head: Callable[[File], Head], max_row_bytes: int) -> Self:
        """This format with the columns of all of a table's rows, where the first rows may not show them."""
        return self

    @property
    def partition(self) -> Mapping[str, Any]:
        """The last columns, which the names of the file's folders fill."""
        return {}

    @property
    def description(self) -> Mapping[str, Any]:
        """In the reader's own options."""
        return {"skip_rows": self.skip_rows} if self.skip_rows else {}

    @property
    def column_types(self) -> Mapping[str, ColumnType]:
        return dict.fromkeys(self.names, ColumnType())

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.syntax.decimal, self.syntax.thousands)

    @cached_property
    def key(self) -> Any:
        """For the cache: JSON that differs wherever the rows or cells could."""
        return [type(self).__name__, asdict(self.syntax), self.start]

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(repr(self.key).encode())

    def cells(self, text: Bytes, starts: Indices, limits: Indices, columns: Collection[int]) -> Cells:
        """Row `i` starts at `starts[i]`, and ends at its line end, no later than `limits[i]`."""
        return Cells(self.syntax.splitter.rows(text, starts, limits), field_count=self.syntax.written_fields)

    def rows(self, text: Bytes, starts: Indices, limits: Indices, columns: Collection[int]) -> Cells:
        """`cells`, which can also be picked from, and given as records."""

        def picked(rows: Indices) -> Cells:
            return self.rows(text, starts[rows], limits[rows], columns)

        records = partial(self.records, text, starts, limits)
        return self.cells(text, starts, limits, columns)._replace(picked=picked, records=records)

    def records(self, text: Bytes, starts: Indices, limits: Indices) -> list[dict[str, Any]]:
        order, rows = self.syntax.order, self.syntax.splitter.fields(text, starts, limits)
        padding = [""] * (max(order) + 2)  # for the fields that a row lacks, and for -1
        picked = itemgetter(*order, -1)
        return [dict(zip(self.names, picked(fields + padding), strict=False)) for fields, _ in rows]

    def doubts(self, text: Bytes, begin: int) -> Mapping[str, int]:
        """Warnings about whole rows that are fewer than their lines, each with its first place in `text`."""
        return {}

    def damage(self, text: Bytes, starts: Indices, limits: Indices) -> Damage | None:
        """The first fault in these bad rows that must not be skipped, where rows are not lines."""
        return None

    def is_totals_row(
        self, text: Bytes, starts: Indices, limits: Indices, facts_at: Callable[[int], ColumnSummary | None]
    ) -> bool:
        """Whether this last row of a file sums up the others. The facts are the file's, with this row."""
        return False
