"""What a pass over a table finds out about each column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from rowfeed import _core
from rowfeed.schema.values import Spelling, conventions


class ColumnRequest(NamedTuple):
    """What to find out about the column at `position`, besides its moments and its kinds of cells."""

    position: int
    most_values: int = 0  # distinct values, or tokens, to count
    date_format: str = ""
    tokenizer: str = ""


class CellKind(NamedTuple):
    """How many cells are of one kind, and the first of them."""

    cells: int
    row: int
    text: str


@dataclass(frozen=True)
class ColumnSummary:
    """One column's summary. Rows are counted within the rows that were summarised.

    Dates and true/false count as `numbers`. `markers` are words such as NA; `blanks` include `na_values`.
    The fields from `values` on are filled only where the request counts them. Past its limit the column has
    `overflowed`: it keeps no values, and `distinct` is an estimate.
    """

    request: ColumnRequest
    numbers: int
    blanks: CellKind
    markers: CellKind
    words: CellKind
    infinite: CellKind
    mean: float
    std: float
    low: float
    high: float
    on_first_day: int  # dates that share the day of the earliest
    values: list[str]
    counts: list[int]
    first_rows: list[int]
    distinct: int
    overflowed: bool
    fractions: int  # numbers that are not whole
    changes: int  # rows that differ from the row before, roughly

    @property
    def gaps(self) -> int:
        """Missing cells, if the column is numeric."""
        return self.blanks.cells + self.markers.cells

    @property
    def filled(self) -> int:
        """Cells that are not missing, if the column is text."""
        return self.numbers + self.markers.cells + self.words.cells + self.infinite.cells

    @property
    def has_values(self) -> bool:
        return bool(self.request.most_values) and not self.overflowed


TableSummary = dict[str, ColumnSummary]


@dataclass(frozen=True)
class SummaryRequest:
    """The requests of one pass, by column name."""

    requests: Mapping[str, ColumnRequest]
    na_values: tuple[str, ...]
    spelling: Spelling

    @property
    def key(self) -> list[Any]:
        """For the cache."""
        return [list(self.requests.values()), self.na_values, self.spelling]

    @cached_property
    def positions(self) -> list[int]:
        return sorted({request.position for request in self.requests.values()})

    def of(self, requests: Mapping[str, ColumnRequest]) -> Self:
        return replace(self, requests=requests)

    def blank(self) -> _core.Summary:
        return _core.Summary(list(self.requests.values()), conventions(self.na_values, self.spelling))

    def facts(self, summary: _core.Summary) -> TableSummary:
        requests = enumerate(self.requests.items())
        return {name: column_summary(summary, index, request) for index, (name, request) in requests}


def column_summary(summary: _core.Summary, index: int, request: ColumnRequest) -> ColumnSummary:
    found = summary.describe(index)
    numbers, blanks, markers, words, infinite = (CellKind(*kind) for kind in found.pop("kinds"))
    return ColumnSummary(request, numbers.cells, blanks, markers, words, infinite, **found)
