"""Dates and amounts, against Python's own reading of them."""

from datetime import datetime
from decimal import Decimal
from math import isnan

from hypothesis import given
from hypothesis import strategies as st

from rowfeed import _core
from rowfeed.schema.amounts import MARKS, Amount

PATTERNS = {
    "dmy": ["%d/%m/%Y %H:%M:%S", "%d.%m.%Y, %I:%M:%S %p", "%d %B %Y %H.%M.%S"],
    "mdy": ["%m-%d-%Y %H:%M:%S", "%a %b %d %Y %H:%M:%S"],
    "unambiguous": ["%Y/%m/%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"],
}
PIECES = [
    "1",
    "03",
    "2024",
    "/",
    ".",
    ",",
    " ",
    "-",
    "(",
    ")",
    "$",
    "%",
    "mar",
    "th",
    ":",
    "pm",
    "d",
    "年",
    "−",
]


@given(st.datetimes(datetime(1000, 1, 1)), st.sampled_from(list(PATTERNS)))
def test_a_date_in_its_order_is_the_iso_date(moment, order):
    expected = _core.parse_date(moment.isoformat(timespec="seconds"), "iso")
    assert {_core.parse_date(moment.strftime(pattern), order) for pattern in PATTERNS[order]} == {expected}


@given(st.decimals(-1e12, 1e12, places=4), st.sampled_from(MARKS), st.sampled_from(["", "€", "%", "m²"]))
def test_an_amount_is_correctly_rounded(value, marks, unit):
    amount = Amount(*marks, unit)
    digits = f"{abs(value):,}".translate(str.maketrans(".,", "".join(marks)))
    expected = float(value / Decimal(100 if unit == "%" else 1))
    for pattern in ["({0} {1})", "-{1}{0}", "{0}{1}-"] if value < 0 else ["{0}{1}", "{1} +{0}"]:
        assert amount.number(pattern.format(digits, unit)) == expected
    assert amount.number(amount.written(expected)) == expected


@given(st.lists(st.sampled_from([piece for piece in PIECES if not piece.isdigit()]), max_size=8).map("".join))
def test_text_without_digits_is_neither(text):
    assert isnan(_core.parse_date(text, "dmy"))
    assert Amount(".", ",", "%").number(text) is None
