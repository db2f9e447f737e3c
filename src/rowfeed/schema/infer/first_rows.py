"""What the first rows of a table show, before it is scanned."""

from functools import cached_property
from itertools import islice

from rowfeed import _core
from rowfeed.schema.amounts import Amount
from rowfeed.schema.infer.spellings import examples
from rowfeed.schema.summaries import ColumnRequest, SummaryRequest

_COLUMNS_AT_ONCE = 1024  # each look splits whole rows, however few columns it wants
_COLUMNS_LOOKED_AT = 50


class FirstRows:
    """`separator` is that of a CSV file."""

    def __init__(self, rows: _core.Rows, request: SummaryRequest, separator: object = None) -> None:
        self._rows, self._request, self._cells = rows, request, dict[str, list[str]]()
        self.facts, self.spelling, self.separator = request.facts_of(rows), request.spelling, separator

    def cells(self, name: str) -> list[str]:
        """Examples of a column's cells."""
        if name not in self._cells:
            names = list(self.facts)
            start = names.index(name) // _COLUMNS_AT_ONCE * _COLUMNS_AT_ONCE
            nearby = names[start : start + _COLUMNS_AT_ONCE]
            counting = {
                one: ColumnRequest(self.facts[one].request.position, len(self._rows)) for one in nearby
            }
            counted = self._request.of(counting).facts_of(self._rows)
            self._cells |= {one: examples(facts) for one, facts in counted.items()}
        return self._cells[name]

    @cached_property
    def text_columns(self) -> int:
        return sum(bool(facts.words.cells) for facts in self.facts.values())

    @cached_property
    def with_fractions(self) -> list[str]:
        names = (name for name, facts in self.facts.items() if facts.shows_fractions)
        return list(islice(names, _COLUMNS_LOOKED_AT))

    @cached_property
    def has_decimal_points(self) -> bool:
        """Whether some number has a dot that cannot mark thousands."""
        cells = (cell for name in self.with_fractions for cell in self.cells(name))
        return any("." in cell and Amount(",", ".").number(cell) is None for cell in cells)
