"""Telling a last row that sums up the others from a row of data."""

import re
from collections.abc import Callable, Sequence
from math import isclose

from rowfeed.schema.infer.roles import TOTAL
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.schema.values import Spelling

_SUMMARY_WORD = re.compile(rf"({TOTAL.pattern}|average|mean|avg)\b.{{0,12}}", re.IGNORECASE)
_FEWEST_SUMMED = 5
_COLUMNS_TRIED = 8
_LARGEST_BY_CHANCE = 9


def looks_like_totals(
    cells: Sequence[str],
    spelling: Spelling,
    facts_at: Callable[[int], ColumnSummary | None],
    *,
    allows_chance: bool,
) -> bool:
    """Whether a file's last row is named like a total, or is mostly the sums of the rows above it."""
    values = {position: spelling.number(cell) for position, cell in enumerate(cells) if cell}
    numbers = [(position, value) for position, value in values.items() if value is not None]
    sums = [
        _is_sum_of_others(value, facts)
        for position, value in numbers[:_COLUMNS_TRIED]
        if (facts := facts_at(position)) and facts.numbers >= _FEWEST_SUMMED and facts.std
    ]
    words = [position for position, value in values.items() if value is None]
    has_amount = any(value for _, value in numbers)
    if len(words) == 1 and has_amount and _SUMMARY_WORD.fullmatch(word := cells[words[0]]):
        seen = facts_at(words[0])
        if seen and word in seen.values and seen.counts[seen.values.index(word)] > 1:
            return False
        return any(sums) or bool(TOTAL.fullmatch(word)) or len(values) < len(cells)
    by_chance = all(_may_be_chance(value, facts_at(at)) for at, value in numbers[:_COLUMNS_TRIED])
    if allows_chance and by_chance and len(values) == len(cells):
        return False
    return sum(sums) >= 2 and sum(sums) > len(sums) / 2


def _may_be_chance(value: float, facts: ColumnSummary | None) -> bool:
    """A small count equals the sum of two or three others often enough."""
    if not facts or not _is_sum_of_others(value, facts):
        return True
    other_squares = facts.numbers * (facts.std**2 + facts.mean**2) - value**2
    return not value % 1 and abs(value) <= _LARGEST_BY_CHANCE and value**2 < 3.99 * other_squares


def _is_sum_of_others(value: float, facts: ColumnSummary) -> bool:
    """The `facts` have `value` in them. To equal one other cell among zeros, as in sparse data, is no sum."""
    total, squares = facts.numbers * facts.mean, facts.numbers * (facts.std**2 + facts.mean**2)
    has_one_term = isclose(2 * value**2, squares, rel_tol=1e-9)
    return bool(value) and isclose(2 * value, total, rel_tol=1e-4) and not has_one_term
