"""What a format provides. Types, statistics, bad rows, decoding and order are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.layout import Layout
from rowfeed.order.views import AllRows, RowView
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.schema.values import Spelling
from rowfeed.storage.cache import DamagedEntry
from rowfeed.storage.file import File
from rowfeed.storage.raw_arrays import read_arrays, write_arrays
from rowfeed.storage.sharing import Pieces, Recipe, cached_together, in_pieces
from rowfeed.threads import Result, ordered_map, usable_cores

RUN_BYTES = 2 << 20
HEAD_ROWS = 256
CACHE_VERSION = 5  # of everything that is derived from a table and kept

Pass: TypeAlias = Pieces[Indices, Any]
"""Something that is worked out for each run of a table's rows."""


class RowLocation(NamedTuple):
    """Where a row lies: its line, or its number from 0 within the file."""

    path: str
    line: int | None
    row: int | None = None


class TableFiles(ABC):
    """Files whose columns are known, and whose rows have yet to be counted, as lines of text are."""

    name: str  # for messages
    columns: Mapping[str, ColumnType]
    spelling: Spelling = Spelling()
    description: Mapping[str, Any] = {}  # how the files are read, in the reader's own options
    is_sample = False  # whether its rows stand in for those of a stream
    is_whole = True  # unless that stream has other rows too

    @cached_property
    def column_names(self) -> ColumnNames:
        return ColumnNames(self.columns, self.name)

    @abstractmethod
    def head(self, columns: Collection[int]) -> Cells:
        """A few of the first rows, quickly."""

    @abstractmethod
    def scan(self, request: SummaryRequest, skips: bool) -> tuple["Table", _core.Summary]:
        """Go through every row once. Unless it `skips`, a row that is bad as a whole may end the scan."""


class Table(TableFiles):
    """Numbered rows. A table never changes, pickles, and is safe on threads.

    Every `rows` argument ascends, and may repeat a row. Columns go by their position in `columns`.
    """

    fingerprint: str  # of the content, so the same for a moved or copied file
    layout: Layout
    files: Sequence[File] = ()  # what is derived from the table goes stale when one of them changes
    key: Any = None  # JSON that, with the files, decides what the rows hold; None keeps results uncached
    broken: Indices = np.empty(0, np.int64)  # rows that are known to be bad as a whole
    row_noun = "row"
    stores_numbers = False  # whether a column of numbers has a type of its own, and is not text

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        """The rows, in order and in any number of parts, of which only `columns` will be looked at."""

    @abstractmethod
    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        """The rows as the file has them, bad ones as far as they can be read, with at least `columns`."""

    @property
    def kept(self) -> RowView:
        """The rows that `where=` keeps. The others have their numbers, and are never looked at."""
        return AllRows(len(self))

    @property
    def file_ends(self) -> Indices:
        """The number after each file's last row."""
        return np.array([len(self)])

    def locations(self, rows: Indices) -> list[RowLocation]:
        return [RowLocation(self.name, None, row) for row in rows.tolist()]

    def having(self, names: Sequence[str]) -> "Table":
        """A table whose rows may have any key gives itself with these as its columns."""
        return self

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any] | None:
        """A column that the format holds as an array, and that so needs no parsing."""
        return None

    def numbered_cells(self, rows: Indices, columns: Collection[int]) -> Iterator[tuple[Indices, Cells]]:
        """Each part of `cells`, after the rows that it holds."""
        for cells in self.cells(rows, columns):
            yield rows[: len(cells.native)], cells
            rows = rows[len(cells.native) :]

    def head(self, columns: Collection[int]) -> Cells:
        return next(self.cells(np.arange(min(len(self), HEAD_ROWS)), columns))

    def scan(self, request: SummaryRequest, skips: bool) -> tuple["Table", _core.Summary]:
        return self.scan_of(self.kept, request)

    def scan_of(self, rows: RowView, request: SummaryRequest) -> tuple["Table", _core.Summary]:
        """The first pass, after which a table may know more of its layout."""
        return self, self.summarize(rows, request)

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        """`rows` in runs that are worth one task each."""
        return rows.runs(max(1, int(RUN_BYTES / max(16, self.layout.stored_row_bytes))))

    def pieces(self, rows: RowView, columns: Collection[int]) -> Iterable[Iterable[Indices]]:
        """The `runs`, in pieces that are worth handing to another rank."""
        return in_pieces(self.runs(rows, columns))

    @property
    def threads(self) -> int:
        return max(usable_cores(), self.layout.concurrency)

    def map_runs(
        self, function: Callable[[Indices], Result], rows: RowView, columns: Collection[int]
    ) -> Iterator[Result]:
        """One pass over some columns of ascending `rows`."""
        runs = self.runs(rows, columns)
        return ordered_map(function, runs, self.threads) if self.threads > 1 else map(function, runs)

    def shared_pass(
        self,
        function: Callable[[Indices], Result],
        rows: RowView,
        columns: Collection[int],
        pack: Callable[[Result], bytes],
        unpack: Callable[[bytes], Result],
    ) -> Pieces[Indices, Result]:
        """`map_runs`, in a form that ranks can divide."""
        return Pieces(function, partial(self.pieces, rows, columns), pack, unpack, self.threads)

    def summarize(self, rows: RowView, request: SummaryRequest) -> _core.Summary:
        """One more pass, over some rows. It is kept in the cache."""
        blank, columns = request.blank(), request.positions

        def summarize_run(run: Indices) -> _core.Summary:
            part = blank.blank()
            for cells in self.cells(run, columns):
                part.add(cells.native)
            return part

        def compute() -> bytes:
            summary = blank.blank()
            for part in parts.results():
                summary.merge(part)
            return summary.dump()

        parts = self.shared_pass(summarize_run, rows, columns, _core.Summary.dump, request.loaded)
        return request.loaded(self.remembered("summary", [rows.key, request.key], columns, compute, parts))

    def remembered(
        self, kind: str, key: Any, columns: Collection[int], compute: Callable[[], bytes], *passes: Pass
    ) -> bytes:
        """`compute()`, which reads `columns`, once for these files and this `key`.

        Other ranks help with the `passes` whose results it takes.
        """
        if self.key is None:
            return compute()
        recipe = Recipe(
            kind,
            [CACHE_VERSION, self.key, key],
            lambda folder: save_arrays(folder, result=np.frombuffer(compute(), np.uint8)),
            lambda folder: bytes(load_arrays(folder)["result"]),
            self.files,
            about="" if self.files else self.name,
            passes=passes,
        )
        (result,) = cached_together([recipe])
        return result


def save_arrays(folder: Path, **arrays: Any) -> None:
    with (folder / "arrays").open("wb") as out:
        write_arrays(out, [[*arrays], *arrays.values()])


def load_arrays(folder: Path) -> dict[str, Any]:
    try:
        with (folder / "arrays").open("rb") as stored:
            names, *arrays = read_arrays(stored)
    except ValueError as error:
        raise DamagedEntry from error
    return dict(zip(names.tolist(), arrays, strict=True))


def spans(rows: Indices, ends: Indices) -> Iterator[tuple[int, Indices]]:
    """Ascending rows, by the part that each lies in: its index, and its rows counted from its own start."""
    start = 0
    while start < len(rows):
        part = int(ends.searchsorted(rows[start], "right"))
        stop = int(rows.searchsorted(ends[part]))
        yield part, rows[start:stop] - ends[part - 1] if part else rows[start:stop]
        start = stop


def name_of(files: Sequence[File]) -> str:
    return files[0].name if len(files) == 1 else f"{files[0].name} and {len(files) - 1:,} more"


def row_locations(files: Sequence[File], ends: Indices, rows: Indices) -> list[RowLocation]:
    """For files that have no lines, and whose rows reach `ends`."""
    return [RowLocation(files[n].name, None, row) for n, own in spans(rows, ends) for row in own.tolist()]
