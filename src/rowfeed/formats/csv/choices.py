"""What the user said about a delimited file."""

from dataclasses import dataclass, field
from typing import Literal

from rowfeed.compat import old_rules
from rowfeed.schema.naming import loosely
from rowfeed.schema.schema import Schema


@dataclass(frozen=True)
class CsvChoices:
    """None where rowfeed is to find out. A `quote` of "" is none."""

    sep: str | None = None
    quote: str | None = None
    escape: str = ""
    end_mark: str = ""  # has no option: it is found before the separator is
    decimal: str | None = None
    thousands: str | None = None
    header: bool | Literal["auto"] = "auto"
    names: tuple[str, ...] | None = None
    skip_rows: int = 0
    ragged: bool = False
    empty_rows: Literal["keep", "skip"] | None = None
    check_totals: bool = True
    mentioned: tuple[str, ...] = ()  # column names in the user's other options
    textual: tuple[str, ...] = ()  # the names or positions of columns that are said to hold text
    na_values: tuple[str, ...] = ()
    like: Schema | None = None
    old_rules: bool = field(default_factory=old_rules)

    @property
    def marks(self) -> tuple[str | None, str | None, str, str]:
        return self.sep, self.quote, self.escape, self.end_mark

    @property
    def known(self) -> set[str]:
        """The names that the user or a schema gave, as `loosely` has them."""
        names = (*self.mentioned, *(self.names or ()), *(self.like.columns if self.like else ()))
        return set(map(loosely, names))
