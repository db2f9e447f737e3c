"""Single values, read as the native core reads them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from math import isfinite, isnan
from typing import NamedTuple

import numpy as np

from rowfeed import _core
from rowfeed.schema.amounts import Amount

ISO_DATES = "iso"
UNAMBIGUOUS_DATES = "unambiguous"  # those that start with a four-digit year, or name their month
DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
EXACT_WHOLE = 2.0**53  # from here on, a double cannot hold every whole number
TRIMMED = " \t\n\v\f\r\xa0\u3000\ufeff"  # from both ends of a value
_TRUTHS = {"true": 1.0, "false": 0.0}
_FLOAT32_LIMIT = float(np.finfo(np.float32).max)
_DIGITS = r"\d[\d.,'’\s]*"
_GROUPED = re.compile(r"[-+−]?(\d*,\d+|\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?)([eE][-+]?\d+)?")
_WITH_SIGN = re.compile(
    rf"[-+−]?\s?([$€£¥₹]\s?-?{_DIGITS}|{_DIGITS}[%$€£¥₹])|\([$€£¥₹]?{_DIGITS}\)|{_DIGITS}-"
)


class Spelling(NamedTuple):
    """How a file writes numbers."""

    decimal: str = "."
    thousands: str = ""

    def number(self, text: str) -> float | None:
        value = _core.parse_number(text, self.decimal, self.thousands)
        return _TRUTHS.get(text.lower()) if isnan(value) else value


def tidy(text: str) -> str:
    """A name or a value as it is compared: trimmed, and in Unicode NFC."""
    text = text.strip(TRIMMED)
    if text.isascii():
        return text
    # A file's name need not be Unicode.
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def is_date(text: str, date_format: str) -> bool:
    return not isnan(_core.parse_date(text, date_format))


def is_iso_date(text: str) -> bool:
    return is_date(text, ISO_DATES)


def is_grouped_number(text: str) -> bool:
    """Whether `text` is a number under some choice of `decimal=` and `thousands=`."""
    return bool(_GROUPED.fullmatch(text)) and not re.fullmatch(r"(\d+\.){3}\d+", text)


def is_amount(text: str) -> bool:
    """Whether `text` is a number with a currency, a per cent sign or an accountant's minus."""
    return bool(_WITH_SIGN.fullmatch(text))


def conventions(
    na_values: Sequence[str], spelling: Spelling, amounts: Iterable[tuple[int, Amount]] = ()
) -> _core.Conventions:
    """For the core. `na_values` that are numbers match by value, in columns of float32 too."""
    values = [
        _core.parse_number(text, *way)
        for text in na_values
        for way in ([Spelling()] if Spelling().number(text) is not None else [spelling])
    ]
    numbers = {value for value in values if isfinite(value)}
    numbers |= {float(np.float32(value)) for value in numbers if value % 1 and abs(value) < _FLOAT32_LIMIT}
    return _core.Conventions(na_values, sorted(numbers), [(at, amount.native) for at, amount in amounts])


def unsplit_rows(rows: _core.Rows) -> set[int]:
    """Those that are bad as a whole, such as a line with too few fields."""
    return {row for row, *_ in _core.Encoder(conventions((), Spelling())).encode(rows, {})[0]}
