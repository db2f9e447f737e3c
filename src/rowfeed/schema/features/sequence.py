"""A list of ids or of numbers in each row, such as the items that a user has seen."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field
from rowfeed.errors import quoted
from rowfeed.schema.faults import Fault, FaultMessage, cell_message
from rowfeed.schema.features.feature import Feature, Padding, Positions, VocabularyLimits, input_key
from rowfeed.schema.features.tabular import CategoryColumn, Missing, NumberColumn
from rowfeed.schema.summaries import SEPARATORS, ListRule, TableSummary, total_counts

ITEM_BYTES = 4  # as decoded, and about as much as written
_BETWEEN_COMMAS = re.compile(r"\d+(\s+[-+]?\d+)+")  # as "5 2" is in "1,5 2,5"


@dataclass(frozen=True)
class SequenceFeature(Feature, kind="sequence"):
    """Gives `x[name]`, `[B, L]` and padded on the right with 0, and `x[name + "_mask"]`, which is bool.

    Its items are `ids`, which become int64 codes as a category does, or else are each a `number`, float32.
    """

    name: str
    ids: CategoryColumn | None = None
    number: NumberColumn | None = None
    shares: str | None = None  # the column whose codes its ids have
    max_length: int | None = None
    pad_to: int | None = None
    standardize: bool = False
    missing: Missing = "mean"
    separators: str = SEPARATORS  # those that part the items of a text, and so lie within none

    @property
    def cardinality(self) -> int:
        """The size of an embedding table that holds all its codes; 0 for numbers."""
        return self.ids.cardinality if self.ids else 0

    @property
    def columns(self) -> list[str]:
        return [self.name]

    @property
    def lists(self) -> ListRule:
        return ListRule(self.separators, min(filter(None, (self.max_length, self.pad_to)), default=0))

    @property
    def mask_key(self) -> str:
        return f"{self.name}_mask"

    @property
    def paddings(self) -> dict[str, Padding]:
        return dict.fromkeys((self.name, self.mask_key), Padding())

    @property
    def field_name(self) -> str:
        return f"{self.name} items"

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        size = stored_row_bytes / ITEM_BYTES
        size, dtype = min(size, self.lists.most_items or size), np.int32 if self.ids else np.float32
        return {self.field_name: Field(np.dtype(dtype), (int(size) + 1,), ragged=True)}

    def fit(self, summary: TableSummary, limits: VocabularyLimits) -> Self:
        facts = summary[self.name]
        return replace(
            self, ids=self.ids and self.ids.fit(facts, limits), number=self.number and self.number.fit(facts)
        )

    def uses_statistics(self, summary: TableSummary) -> bool:
        return bool(self.ids or self.standardize or (self.missing == "mean" and summary[self.name].gaps))

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        rule = self.field_name, self.lists.native, positions[self.name]
        if self.ids:
            encoder.add_id_sequence(*rule, self.ids.values, self.ids.buckets, self.ids.all_numbers)
        elif self.number:
            encoder.add_number_sequence(*rule, *self.number.rule(self.standardize, self.missing))

    def collate(self, arrays: Arrays) -> Arrays:
        others = dict(arrays)
        rows = others.pop(self.field_name)
        shape = len(rows), self.pad_to or int(rows.lengths.max(initial=1))
        items, mask = np.empty(shape, np.int64 if self.ids else np.float32), np.empty(shape, bool)
        _core.pad(rows.values, rows.starts, rows.lengths, 0, items, mask)
        others[input_key(self.name)], others[self.mask_key] = items, mask
        return others

    def for_checking(self, skips: bool) -> Self:
        return replace(self, ids=self.ids and CategoryColumn(self.name, buckets=1))

    def message(self, fault: Fault, column: str) -> FaultMessage:
        message = cell_message(fault, column, is_input=True)
        if fault.problem == "word" and "," in self.separators and _BETWEEN_COMMAS.fullmatch(fault.text):
            advice = f'decimal={{{quoted(column, None)}: ","}} if its numbers have decimal commas, or '
            return message._replace(advice=advice + message.advice)
        return message

    def traits(self) -> dict[str, Any]:
        own = {f"the items of the sequence {quoted(self.name, None)}": "ids" if self.ids else "numbers"}
        of_ids = self.ids.traits() if self.ids else {}
        return own | of_ids | (self.number.traits(self.standardize) if self.number else {})


def sharing_groups(shares: Iterable[tuple[str, str | None]]) -> list[list[str]]:
    """From each sequence and the column that it shares: the columns that have one vocabulary."""
    groups = defaultdict(list)
    for name, owner in shares:
        if owner is not None:
            groups[owner].append(name)
    return [[owner, *names] for owner, names in groups.items()]


def with_shared_counts(
    sequences: Iterable[SequenceFeature], summary: TableSummary, limits: VocabularyLimits
) -> TableSummary:
    """`summary`, in which columns that share a vocabulary each have the values of them all."""
    shared = dict(summary)
    for names in sharing_groups((sequence.name, sequence.shares) for sequence in sequences):
        counts = total_counts(summary[name] for name in names)
        overflowed = len(counts) > limits.max_categories or any(summary[name].overflowed for name in names)
        values = sorted(counts)  # once, which leaves little to the sort in each column's fit
        merged = replace(
            summary[names[0]], values=values, counts=[*map(counts.__getitem__, values)], overflowed=overflowed
        )
        shared |= dict.fromkeys(names, merged)
    return shared
