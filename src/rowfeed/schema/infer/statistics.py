"""A schema's features, with their statistics and vocabularies taken from a summary."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import floor

from rowfeed import _core
from rowfeed.schema.parts import CategoryColumn, NumberColumn, TextColumn
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnSummary, TableSummary


@dataclass(frozen=True)
class Fitter:
    """Fits a schema whose columns are settled, to the whole file or to a split's first part."""

    min_count: int
    max_categories: int
    max_vocab: int

    def fit(self, schema: Schema, facts: TableSummary) -> Schema:
        target = schema.target
        if target and target.task == "regression" and not target.label_map:
            means, stds = zip(*((facts[n].mean, facts[n].std or 1.0) for n in target.names), strict=True)
            target = replace(target, mean=means, std=stds)
        text = schema.text
        return replace(
            schema,
            numbers=tuple(self._number(column, facts[column.name]) for column in schema.numbers),
            categories=tuple(self._category(column, facts[column.name]) for column in schema.categories),
            text=self._text(text, facts[text.name]) if text and text.is_native else text,
            target=target,
        )

    def _number(self, column: NumberColumn, facts: ColumnSummary) -> NumberColumn:
        origin = float(floor(facts.low)) if column.date_format and facts.numbers else 0.0
        return replace(column, mean=facts.mean - origin, std=facts.std or 1.0, origin=origin)

    def _category(self, column: CategoryColumn, facts: ColumnSummary) -> CategoryColumn:
        if facts.overflowed:
            return replace(column, values=(), buckets=self.max_categories)
        counted: Iterable[tuple[str, int]] = zip(facts.values, facts.counts, strict=True)
        if column.all_numbers:
            counts: Counter[str] = Counter()
            for value, count in counted:
                counts[re.sub(r"(?<=.)\.0*$", "", value)] += count
            counted = (pair for pair in counts.items() if not _core.is_marker(pair[0]))
        kept = sorted([value for value, count in counted if count >= self.min_count])
        return replace(column, values=tuple(kept), buckets=0)

    def _text(self, column: TextColumn, facts: ColumnSummary) -> TextColumn:
        ranked = sorted(zip(facts.values, facts.counts, strict=True), key=lambda pair: (-pair[1], pair[0]))
        tokens = [token for token, count in ranked if count >= self.min_count][: max(0, self.max_vocab - 2)]
        return replace(column, tokens=tuple(tokens), vocab_size=len(tokens) + 2)


def uses_statistics(schema: Schema, facts: TableSummary) -> bool:
    """Whether any `x` depends on which rows the schema was fitted to."""
    has_gaps = any(facts[column.name].gaps for column in schema.numbers)
    return bool(
        (schema.standardize and schema.numbers)
        or (has_gaps and schema.missing == "mean")
        or schema.categories
        or (schema.text and schema.text.is_native)
    )
