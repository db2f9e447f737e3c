"""What a pass over a table finds out about each column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from rowfeed import _core
from rowfeed.schema.cells import Spelling, conventions


class Probe(NamedTuple):
    """What to find out about the column at `position`, besides its moments and its kinds of cells."""

    position: int
    most_values: int = 0  # distinct values, or tokens, to count
    date_format: str = ""
    tokenizer: str = ""


class Sighting(NamedTuple):
    """How many cells are of one kind, and the first of them."""

    cells: int
    row: int
    text: str


@dataclass(frozen=True)
class ColumnFacts:
    """One column's summary. Rows are counted within the rows that were summarised.

    Dates and true/false count as `numbers`. `markers` are words such as NA; `blanks` include `na_values`.
    The fields from `values` on are filled only where the probe counts values. Past its limit the column has
    `overflowed`: it keeps no values, and `distinct` is an estimate.
    """

    probe: Probe
    numbers: int
    blanks: Sighting
    markers: Sighting
    words: Sighting
    infinite: Sighting
    mean: float
    std: float
    low: float
    high: float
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
        return bool(self.probe.most_values) and not self.overflowed


Facts = dict[str, ColumnFacts]


@dataclass(frozen=True)
class Survey:
    """The probes of one pass, by column name."""

    probes: Mapping[str, Probe]
    na_values: tuple[str, ...]
    spelling: Spelling

    @property
    def key(self) -> list[Any]:
        """For the cache."""
        return [list(self.probes.values()), self.na_values, self.spelling]

    @cached_property
    def positions(self) -> list[int]:
        return sorted({probe.position for probe in self.probes.values()})

    def of(self, probes: Mapping[str, Probe]) -> Self:
        return replace(self, probes=probes)

    def blank(self) -> _core.Summary:
        return _core.Summary(list(self.probes.values()), conventions(self.na_values, self.spelling))

    def facts(self, summary: _core.Summary) -> Facts:
        probes = enumerate(self.probes.items())
        return {name: column_facts(summary, index, probe) for index, (name, probe) in probes}


def column_facts(summary: _core.Summary, index: int, probe: Probe) -> ColumnFacts:
    found = summary.describe(index)
    numbers, blanks, markers, words, infinite = (Sighting(*kind) for kind in found.pop("kinds"))
    return ColumnFacts(probe, numbers.cells, blanks, markers, words, infinite, **found)
