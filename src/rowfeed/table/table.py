"""What a format of named columns provides. Types, statistics, bad rows and encoding are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.faults import Fault
from rowfeed.schema.infer.roles import StoredType
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.schema.values import Spelling
from rowfeed.storage.cache import DamagedEntry, cached
from rowfeed.storage.file import File
from rowfeed.threads import ordered_map, usable_cores

RUN_BYTES = 2 << 20
CACHE_VERSION = 1  # of everything that is derived from a table and kept


class Cells(NamedTuple):
    """Consecutive rows of a request, with every column at its position in `TableFiles.names`.

    `faults` are those that the format itself found, such as invalid JSON; such rows are all null in `rows`.
    """

    rows: _core.Rows
    faults: Sequence[Fault] = ()
    fields: int = 0  # that a row of delimited text should have


class RowLocation(NamedTuple):
    """Where a row lies: its line, or where there are no lines, its number within the file."""

    path: str
    line: int | None
    row: int | None = None


class Table(ABC):
    """A scanned table. It pickles, and is safe on threads. Every `rows` argument ascends."""

    files: Sequence[File]
    key: Any  # JSON that, with the files, decides what the rows hold; None keeps results out of the cache
    fingerprint: str
    layout: Layout
    broken: Indices = np.empty(0, np.int64)  # rows that the scan found bad as a whole

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        """The rows, in order, of which only `columns` will be looked at."""

    @abstractmethod
    def records(self, rows: Indices) -> list[dict[str, Any]]:
        """The rows as the file has them, bad ones as far as they can be read."""

    def records_with(self, rows: Indices, columns: Collection[int]) -> list[dict[str, Any]]:
        """`records`, of which only `columns` will be looked at."""
        return self.records(rows)

    @abstractmethod
    def places(self, rows: Indices) -> list[RowLocation]: ...

    def runs(self, rows: RowView) -> Iterator[Indices]:
        """`rows` in runs that are worth one task each."""
        return rows.runs(max(1, int(RUN_BYTES / max(16, self.layout.stored_row_bytes))))

    @property
    def threads(self) -> int:
        return max(usable_cores(), self.files[0].concurrency if self.files else 0)

    def summarize(self, rows: RowView, summary_request: SummaryRequest) -> _core.Summary:
        """One more pass, over some rows. It is kept in the cache."""
        summary, columns = summary_request.blank(), summary_request.positions

        def summarize_run(run: Indices) -> _core.Summary:
            part = summary.blank()
            for cells in self.cells(run, columns):
                part.add(cells.rows)
            return part

        def compute() -> bytes:
            for part in ordered_map(summarize_run, self.runs(rows), self.threads):
                summary.merge(part)
            return summary.dump()

        summary.load(self.remembered("summary", [rows.key, summary_request.key], compute))
        return summary

    def remembered(self, kind: str, key: Any, compute: Callable[[], bytes]) -> bytes:
        """`compute()`, once for these files and this `key`."""
        if self.key is None:
            return compute()
        return cached(
            kind,
            [CACHE_VERSION, self.key, key],
            lambda folder: save_arrays(folder, result=np.frombuffer(compute(), np.uint8)),
            lambda folder: bytes(load_arrays(folder)["result"]),
            files=self.files,
        )


class TableFiles(ABC):
    """Files whose columns are known, and whose rows have not been counted yet."""

    name: str
    names: tuple[str, ...]
    repeated: Collection[str] = ()  # names that a header had twice
    types: Mapping[str, StoredType] = {}  # where the format stores them; otherwise the cells decide
    unusable: Mapping[str, str] = {}  # columns that cannot be features, each with the reason
    spelling: Spelling = Spelling()
    description: Mapping[str, Any] = {}  # how the files are read, in the reader's own options

    @abstractmethod
    def head(self, columns: Collection[int]) -> _core.Rows:
        """A few of the first rows, quickly."""

    @abstractmethod
    def scan(self, summary_request: SummaryRequest, skips: bool) -> tuple[Table, _core.Summary]:
        """Go through every row once. Unless it `skips`, a row that is bad as a whole may end the scan."""


def save_arrays(folder: Path, **arrays: Any) -> None:
    np.savez(folder / "arrays.npz", **arrays)


def load_arrays(folder: Path) -> dict[str, Any]:
    try:
        with np.load(folder / "arrays.npz") as stored:
            return dict(stored)
    except (BadZipFile, ValueError, EOFError) as error:
        raise DamagedEntry from error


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
