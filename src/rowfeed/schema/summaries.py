"""What a pass over a table finds out about each column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, repeat
from math import floor
from operator import add
from typing import Any, NamedTuple, Self

from rowfeed import _core
from rowfeed.arrays import forced_portable
from rowfeed.compat import old_rules
from rowfeed.schema.amounts import Amount
from rowfeed.schema.values import Spelling, conventions

FAR_FUTURE_DAY = 84_000  # in the year 2199
_PLACEHOLDER_GAP_DAYS = 10_000
SEPARATORS = "|;, "
ESTIMATE_ERROR = 0.05  # of a count of distinct values: six standard errors


class ListRule(NamedTuple):
    """How a column's lists are read. The first of `separators` that a text holds parts its items."""

    separators: str = SEPARATORS
    most_items: int = 0  # the last so many are kept; 0 for all

    @property
    def native(self) -> tuple[str, int, bool]:
        return self.separators, self.most_items, forced_portable()

    def beside(self, amount: Amount | None) -> Self:
        """For items of this spelling. A comma parts them unless it is one of their marks."""
        marks = {*self.separators, ","} - ({","} & {*(amount or ())})
        return self._replace(separators="".join(mark for mark in SEPARATORS if mark in marks))


class ColumnRequest(NamedTuple):
    """What to find out about the column at `position`, besides its moments and its kinds of cells."""

    position: int
    most_values: int = 0  # distinct values, or tokens, to count
    date_format: str = ""
    tokenizer: str = ""
    most_bytes: int = 0  # that those values may take together, or that one token may; 0 for any
    amount: Amount | None = None
    lists: ListRule | None = None  # then the cells that count are the lists' items


class CellKind(NamedTuple):
    """How many cells are of one kind, and the first of them."""

    cells: int
    row: int
    text: str


_NO_CELLS = CellKind(0, 0, "")


@dataclass(frozen=True, slots=True)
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
    bad_lists: CellKind
    mean: float
    std: float
    low: float
    high: float
    on_first_day: int  # dates that share the day of the earliest
    first_days: list[float]  # the earliest few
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
    def magnitude(self) -> float:
        """How far from 0 the numbers reach."""
        return max(-self.low, self.high)

    @property
    def first_real_day(self) -> float:
        """The earliest day but for any that lie decades before the rest, as 0001-01-01 for "none" does."""
        days = [day for day in self.first_days if day < FAR_FUTURE_DAY]
        after_gaps = [later for day, later in pairwise(days) if later - day > _PLACEHOLDER_GAP_DAYS]
        return max(after_gaps, default=float(floor(self.low)))

    @property
    def origin(self) -> float:
        """The day that dates count from. Far from it, float32 holds whole days but no times."""
        return self.first_real_day if self.fractions else float(floor(self.low))

    @property
    def shows_fractions(self) -> bool:
        """Whether the moments alone show that some numbers are not whole."""
        total = self.mean * self.numbers
        return bool(self.numbers and (self.low % 1 or self.high % 1 or abs(total - round(total)) > 5e-4))

    @property
    def is_too_long(self) -> bool:
        """Whether the values outgrew their room, though there are not too many of them."""
        return self.overflowed and self.distinct < 0.95 * self.request.most_values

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
    by_old_rules: bool = field(default_factory=old_rules)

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
        requests = self.requests.values()
        amounts = [(request.position, request.amount) for request in requests if request.amount]
        known = conventions(self.na_values, self.spelling, amounts)
        return _core.Summary([(*one[:5], one.lists and one.lists.native) for one in requests], known)

    def loaded(self, dump: bytes) -> _core.Summary:
        summary = self.blank()
        summary.load(dump)
        return summary

    def facts_of(self, rows: _core.Rows) -> TableSummary:
        summary = self.blank()
        summary.add(rows)
        return self.facts(summary)

    def facts(self, summary: _core.Summary) -> TableSummary:
        requests = enumerate(self.requests.items())
        facts = {name: column_summary(summary, index, request) for index, (name, request) in requests}
        if self.by_old_rules:  # dates then count from the very first
            return {name: replace(column, first_days=[]) for name, column in facts.items()}
        return facts


def total_counts(columns: Iterable[ColumnSummary]) -> dict[str, int]:
    """How often each value lies in any of the columns."""
    total: dict[str, int] = {}
    for column in columns:
        counts = map(add, column.counts, map(total.get, column.values, repeat(0))) if total else column.counts
        total.update(zip(column.values, counts, strict=True))
    return total


def vocabulary_bytes(most_values: int) -> int:
    """The room for a column's values. Prose fills it long before it has that many."""
    return max(384 * most_values, 16 << 20)


def column_summary(summary: _core.Summary, index: int, request: ColumnRequest) -> ColumnSummary:
    found = summary.describe(index)
    numbers, blanks, markers, words, infinite, bad_lists = (
        CellKind(*kind) if kind[0] else _NO_CELLS for kind in found.pop("kinds")
    )
    return ColumnSummary(request, numbers.cells, blanks, markers, words, infinite, bad_lists, **found)
