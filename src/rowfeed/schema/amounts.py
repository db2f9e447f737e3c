"""Numbers as people write them: `$1,200.50`, `12%`, `(3.5)`, `10.5 km/h`."""

import re
from decimal import Decimal
from math import isnan
from typing import NamedTuple

from rowfeed import _core

PER_CENT = "%"
# Each pair of a decimal and a thousands mark.
MARKS = ((".", ","), (",", "."), (".", " "), (",", " "), (".", "'"), (",", "'"), (".", "_"))
_CODES = "USD EUR GBP JPY CNY RMB INR CHF CAD AUD NZD SEK NOK DKK PLN CZK HUF RUB BRL MXN ZAR KRW SGD HKD TRY"
_CURRENCY = rf"[A-Z]{{0,2}}\$|[£¥￥￡\u20a0-\u20c0฿元円]|{_CODES.replace(' ', '|')}|kr\.?|zł|Kč|Rs\.?|Rp"
_AMOUNT = re.compile(
    rf"[-+−(\s]*(?P<before>{_CURRENCY}|%)?[-+−(\s]*"
    r"(?:(?:\d[\d.,'’\s]*\d|\d|[.,]\d+)\.?(?:[eEdD][-+]?\d+)?|-)[-)\s]*"
    r"(?P<after>[^-+\d\s.,:/_()][^\d()]{0,14}?[23]?)?[-)\s]*"
)
_LONGEST = 60


class Amount(NamedTuple):
    """How one column writes its numbers. The `unit` stands before or after the digits."""

    decimal: str = "."
    thousands: str = ""
    unit: str = ""

    @property
    def is_money(self) -> bool:
        return bool(re.fullmatch(_CURRENCY, self.unit))

    @property
    def native(self) -> tuple[str, str, str, bool]:
        """Money may leave its sign out. Any other unit sets the scale, so each cell needs it."""
        return *self, bool(self.unit) and not self.is_money

    def number(self, text: str) -> float | None:
        value = _core.parse_amount(text, self.native)
        return None if isnan(value) else value

    def written(self, value: float | Decimal) -> str:
        """The text that reads as exactly `value`."""
        digits = str(value)
        if self.unit == PER_CENT:
            digits = f"{Decimal(digits).scaleb(2):f}"
        return digits.replace(".", self.decimal) + self.unit

    @property
    def example(self) -> str:
        digits = f"1{self.thousands}234{self.decimal}5"
        return f"{self.unit}{digits}" if self.is_money else f"{digits} {self.unit}".strip().replace(" %", "%")


def unit_of(text: str) -> str | None:
    """The unit of what looks like an amount, which may be ""; or None."""
    found = len(text) <= _LONGEST and _AMOUNT.fullmatch(text)
    if not found or (found["before"] and found["after"]):
        return None
    unit = found["before"] or found["after"] or ""
    return unit if any(map(str.isdigit, text)) or Amount(unit=unit).is_money else None
