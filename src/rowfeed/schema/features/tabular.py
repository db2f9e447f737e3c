"""Numbers, dates and categories: the ordinary columns of a table."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import nan
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Field
from rowfeed.errors import quoted
from rowfeed.schema.faults import Fault, FaultMessage, cell_message
from rowfeed.schema.features.feature import Feature, Positions, VocabularyLimits
from rowfeed.schema.summaries import ColumnSummary, TableSummary

Missing: TypeAlias = Literal["mean", "zero", "nan", "error"]


@dataclass(frozen=True, eq=False)
class _Scaling:
    """The last digits of a statistic depend on the order of its sums, and do not reach a float32."""

    mean: float
    std: float

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Scaling):
            return False
        noise = 1e-9 * self.std + 1e-14 * abs(self.mean)
        return abs(self.mean - other.mean) <= noise and abs(self.std - other.std) <= noise

    def __repr__(self) -> str:
        return f"[{self.mean}, {self.std}]"


@dataclass(frozen=True)
class NumberColumn:
    """A numeric feature. A date is a count of days since `origin`, itself in days since 1970."""

    name: str
    mean: float = 0.0
    std: float = 1.0
    date_format: str | None = None
    origin: float = 0.0

    def fit(self, facts: ColumnSummary) -> Self:
        origin = facts.origin if self.date_format and facts.numbers else 0.0
        return replace(self, mean=facts.mean - origin, std=facts.std or 1.0, origin=origin)

    def rule(self, standardize: bool, missing: Missing) -> tuple[float, float, float | None]:
        """The shift, the scale, and what fills a gap after those."""
        mean, std = (self.mean, self.std) if standardize else (0.0, 1.0)
        filler = {"mean": self.mean, "zero": 0.0, "nan": nan}.get(missing)
        return self.origin + mean, std, None if filler is None else (filler - mean) / std

    def traits(self, standardize: bool) -> dict[str, Any]:
        name = quoted(self.name, None)
        scaling = {f"the mean and deviation of {name}": _Scaling(self.mean, self.std)} if standardize else {}
        return {f"the date origin of {name}": self.origin, **scaling}


@dataclass(frozen=True)
class CategoryColumn:
    """A categorical feature. `values[i]` has code `i + 1`; with `buckets`, a hash gives the code instead."""

    name: str
    values: tuple[str, ...] = field(default=(), repr=False)
    buckets: int = 0
    all_numbers: bool = False  # then "3.0" is the category "3"

    @property
    def cardinality(self) -> int:
        return (self.buckets or len(self.values)) + 1

    def fit(self, facts: ColumnSummary, limits: VocabularyLimits) -> Self:
        if facts.overflowed:
            return replace(self, values=(), buckets=limits.max_categories)
        counted: Iterable[tuple[str, int]] = zip(facts.values, facts.counts, strict=True)
        if self.all_numbers and not "".join(facts.values).isdecimal():
            counts: Counter[str] = Counter()
            for value, count in counted:
                counts[re.sub(r"(?<=.)\.0*$", "", value)] += count
            counted = (pair for pair in counts.items() if not _core.is_marker(pair[0]))
        kept = sorted([value for value, count in counted if count >= limits.min_count])
        return replace(self, values=tuple(kept), buckets=0)

    def traits(self) -> dict[str, Any]:
        name = quoted(self.name, None)
        return {f"the hash buckets of {name}": self.buckets, f"the categories of {name}": self.values}


@dataclass(frozen=True)
class Tabular(Feature, kind="tabular"):
    """Gives `numeric`, float32 `[N, F]`, and unless they are one-hot, `categorical`, int64 `[N, C]`."""

    numbers: tuple[NumberColumn, ...] = ()
    categories: tuple[CategoryColumn, ...] = ()
    standardize: bool = False
    one_hot: bool = False
    missing: Missing = "mean"

    @property
    def columns(self) -> list[str]:
        return [*(column.name for column in self.numbers), *(column.name for column in self.categories)]

    @property
    def float_width(self) -> int:
        return len(self.numbers) + self.one_hot * sum(column.cardinality for column in self.categories)

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        fields = {
            "numeric": Field(np.dtype(np.float32), (self.float_width,)),
            "categorical": Field(np.dtype(np.int64), (0 if self.one_hot else len(self.categories),)),
        }
        return {name: field for name, field in fields.items() if field.shape[0]}

    def fit(self, summary: TableSummary, limits: VocabularyLimits) -> Self:
        numbers = tuple(column.fit(summary[column.name]) for column in self.numbers)
        categories = tuple(column.fit(summary[column.name], limits) for column in self.categories)
        return replace(self, numbers=numbers, categories=categories)

    def uses_statistics(self, summary: TableSummary) -> bool:
        fills = self.missing == "mean" and any(summary[column.name].gaps for column in self.numbers)
        return bool((self.standardize and self.numbers) or fills or self.categories)

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        encoder.one_hot = self.one_hot
        for number in self.numbers:
            rule = number.rule(self.standardize, self.missing)
            encoder.add_number(positions[number.name], number.date_format or "", *rule)
        for column in self.categories:
            encoder.add_category(positions[column.name], column.values, column.buckets, column.all_numbers)

    def finish(self, tensors: dict[str, Any]) -> dict[str, Any]:
        if "numeric" in tensors or (codes := tensors.get("categorical")) is None:
            return tensors
        return {"numeric": codes.new_empty((len(codes), 0), dtype=torch.float32), **tensors}

    def for_checking(self, skips: bool) -> Self:
        return replace(self, categories=())

    def message(self, fault: Fault, column: str) -> FaultMessage:
        formats = (number.date_format for number in self.numbers if number.name == column)
        return cell_message(fault, column, date_format=next(formats, None), is_input=True)

    def traits(self) -> dict[str, Any]:
        traits: dict[str, Any] = {
            "the numeric columns": tuple(column.name for column in self.numbers),
            "the categorical columns": tuple(column.name for column in self.categories),
        }
        if self.columns:
            traits |= {"standardize=": self.standardize, "one_hot=": self.one_hot}
        for number in self.numbers:
            traits |= number.traits(self.standardize)
        for category in self.categories:
            traits |= category.traits()
        return traits
