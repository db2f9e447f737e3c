"""The one spelling of dates or of amounts that fits all of a column's cells.

Some cells suggest the spellings, and a pass over the whole column tries each. A search is a generator that
yields a request and is sent its summary, so that the searches of all columns share their passes.
"""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TypeAlias, TypeVar

from rowfeed import _core
from rowfeed.schema.amounts import MARKS, Amount, unit_of
from rowfeed.schema.infer.roles import mostly
from rowfeed.schema.summaries import ColumnRequest, ColumnSummary
from rowfeed.schema.values import DATE_ORDERS, UNAMBIGUOUS_DATES, Spelling, is_date

Result = TypeVar("Result")
Search: TypeAlias = Generator[ColumnRequest, ColumnSummary, Result]
_EXAMPLES, _LONGEST_EXAMPLE = 256, 100
_WITH_DECIMAL_POINT = ("$", "£", "¥", "￥", "₹", "US$")  # so that $1,234 is no fraction


@dataclass(frozen=True)
class NumberMarks:
    """The marks that a column may have: the file's `usual` ones, unless the user gave others."""

    usual: Spelling
    decimal: str | None = None
    thousands: str | None = None

    @property
    def of_the_user(self) -> bool:
        return self.decimal is not None or self.thousands is not None

    def allows(self, decimal: str, thousands: str) -> bool:
        return self.decimal in (None, decimal) and self.thousands in (None, thousands)

    def amounts(self, unit: str) -> list[Amount]:
        """The first is taken wherever it fits, without a look at the others."""
        usual: tuple[str, str] = self.usual
        if unit in _WITH_DECIMAL_POINT and usual == Spelling() and self.allows(*MARKS[0]):
            usual = MARKS[0]
        marks = dict.fromkeys([usual, *MARKS, (".", ""), (",", "")])
        return [Amount(*pair, unit) for pair in marks if self.allows(*pair)]


def examples(facts: ColumnSummary) -> list[str]:
    """The first of its counted values that are not gaps, each about as often as its share asks."""
    counted = zip(facts.values[:_EXAMPLES], facts.counts, strict=False)
    counts = {value[:_LONGEST_EXAMPLE]: count for value, count in counted if not _core.is_marker(value)}
    share = min(1, _EXAMPLES / max(1, sum(counts.values())))
    return [value for value, count in counts.items() for _ in range(ceil(count * share))]


def looks_spelled(cell: str) -> bool:
    """Whether it could be an amount or a date."""
    return unit_of(cell) is not None or any(is_date(cell, order) for order in DATE_ORDERS)


def fitting_dates(position: int, cells: Sequence[str]) -> Search[list[ColumnSummary]]:
    """The column under each order of dates that reads the most of it; none if `cells` are not dates."""
    requests = [ColumnRequest(position, date_format=way) for way in (UNAMBIGUOUS_DATES, *DATE_ORDERS)]
    return _fitting(requests, cells, _day)


def fitting_amounts(
    position: int, cells: Sequence[str], marks: NumberMarks, plain: Spelling | None
) -> Search[list[ColumnSummary]]:
    """The same for each reading of amounts in the commonest unit, if that reads more than `plain` does."""
    if not mostly(cells, lambda cell: unit_of(cell) is not None or Spelling().number(cell) is not None):
        return []
    units = Counter(filter(None, map(unit_of, cells))).most_common(1)
    amounts = marks.amounts(units[0][0] if units else "")
    unread = (cell for cell in cells if not plain or plain.number(cell) is None)
    if not any(amount.number(cell) is not None for cell in unread for amount in amounts):
        return []
    return (
        yield from _fitting([ColumnRequest(position, amount=amount) for amount in amounts], cells, _number)
    )


def _fitting(
    requests: list[ColumnRequest], cells: Sequence[str], read: Callable[[ColumnRequest, str], float | None]
) -> Search[list[ColumnSummary]]:
    def is_readable(cell: str) -> bool:
        return any(read(request, cell) is not None for request in requests)

    if not cells or not mostly(cells, is_readable):
        return []
    known, found = list(filter(is_readable, dict.fromkeys(cells))), list[ColumnSummary]()
    for request in requests:
        values = [read(request, cell) for cell in known]
        # Dates that agree so far may yet differ. Marks cannot: the first that appears tells them apart.
        earlier = ([read(facts.request, cell) for cell in known] for facts in found if request.amount)
        if None in values or values in earlier:
            continue
        found.append(facts := (yield request))
        if facts.words.cells and is_readable(facts.words.text):
            known.append(facts.words.text)
        elif request is requests[0]:
            break
    fewest = min((facts.words.cells for facts in found), default=0)
    return [facts for facts in found if facts.words.cells == fewest]


def _day(request: ColumnRequest, cell: str) -> float | None:
    day = _core.parse_date(cell, request.date_format)
    return day if day == day else None


def _number(request: ColumnRequest, cell: str) -> float | None:
    return request.amount.number(cell) if request.amount else None
