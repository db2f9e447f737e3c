"""Statistics and vocabularies for the first part of a split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from math import sqrt
from operator import sub

from rowfeed.order.views import RowView
from rowfeed.schema.features.feature import VocabularyLimits
from rowfeed.schema.features.sequence import with_shared_counts
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ESTIMATE_ERROR, ColumnSummary, SummaryRequest, TableSummary
from rowfeed.table.source import TableSource
from rowfeed.table.table import Table

_WORTH_SUBTRACTING_BYTES = 8 << 20
_LEAST_SPREAD_LEFT = 1e-3  # of a column's sum of squares; with less, too many digits cancel


def fitted(schema: Schema, summary: TableSummary, limits: VocabularyLimits) -> Schema:
    summary = with_shared_counts(schema.sequences, summary, limits)
    return schema.with_features(feature.fit(summary, limits) for feature in schema.features)


@dataclass(frozen=True)
class Refit:
    """`whole` is the summary of all of a table's good rows."""

    request: SummaryRequest
    limits: VocabularyLimits
    whole: TableSummary

    def __call__(self, source: TableSource, rows: RowView, others: Sequence[RowView]) -> Schema:
        table, found = source.table, {}
        is_large = len(rows) * table.layout.stored_row_bytes > _WORTH_SUBTRACTING_BYTES
        if is_large and 0 < 2 * sum(map(len, others)) < len(rows):
            # A vocabulary of tokens forgets its rarest, so its counts do not subtract.
            counted = [name for name, request in self.request.requests.items() if not request.tokenizer]
            held_out = self._summary(table, others, counted)
            found = {name: rest for name in counted if (rest := remainder(self.whole[name], held_out[name]))}
        found |= self._summary(table, [rows], [name for name in self.request.requests if name not in found])
        return fitted(source.decoder.schema, found, self.limits)

    def _summary(self, table: Table, parts: Sequence[RowView], names: list[str]) -> TableSummary:
        request = self.request.of({name: self.request.requests[name] for name in names})
        total = request.blank()
        for rows in parts if names else ():
            total.merge(table.summarize(rows, request))
        return request.facts(total)


def remainder(whole: ColumnSummary, part: ColumnSummary) -> ColumnSummary | None:
    """The count, moments and values of the rows that are not in `part`; None where they cannot be told.

    The other fields stay those of the whole. The earliest date among the rows is on the day of its `low`.
    """
    rest = _without_values(whole, part) if part.request.most_values else whole
    if rest is None or not part.numbers:
        return rest
    count = whole.numbers - part.numbers
    on_first_day = part.on_first_day if part.low // 1 == whole.low // 1 else 0
    origin_may_move = whole.request.date_format and (
        on_first_day == whole.on_first_day or whole.origin != whole.low // 1
    )
    if count < part.numbers or origin_may_move:
        return None
    mean = whole.mean + (whole.mean - part.mean) * part.numbers / count
    between = (mean - part.mean) ** 2 * count * part.numbers / whole.numbers
    squares = whole.std**2 * whole.numbers - part.std**2 * part.numbers - between
    if squares < _LEAST_SPREAD_LEFT * whole.std**2 * whole.numbers:
        return None
    return replace(rest, numbers=count, mean=mean, std=sqrt(squares / count))


def _without_values(whole: ColumnSummary, part: ColumnSummary) -> ColumnSummary | None:
    if whole.overflowed:
        fewest = whole.distinct * (1 - ESTIMATE_ERROR) - part.distinct * (1 + ESTIMATE_ERROR)
        return whole if fewest > whole.request.most_values else None
    taken = dict(zip(part.values, part.counts, strict=True))
    counts = list(map(sub, whole.counts, map(taken.get, whole.values, repeat(0))))
    return replace(whole, values=list(compress(whole.values, counts)), counts=list(filter(None, counts)))
