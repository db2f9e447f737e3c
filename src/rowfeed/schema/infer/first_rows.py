"""What the first rows of a table show, before it is scanned."""

from functools import cached_property
from itertools import islice

from rowfeed import _core
from rowfeed.schema.amounts import Amount
from rowfeed.schema.infer.spellings import examples
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.schema.values import conventions

_COLUMNS_LOOKED_AT = 50


class FirstRows:
    """`separator` is that of a CSV file."""

    def __init__(self, rows: _core.Rows, request: SummaryRequest, separator: object) -> None:
        summary = request.blank()
        summary.add(rows)
        self.facts, self.spelling, self.separator = request.facts(summary), request.spelling, separator
        self._rows, self._gaps = rows, conventions(request.na_values, request.spelling)

    def cells(self, name: str) -> list[str]:
        """Some of a column's cells that are not gaps."""
        return examples(self._rows.texts(self.facts[name].request.position, self._gaps))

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
