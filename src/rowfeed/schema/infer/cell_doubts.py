"""Warnings for a column that is read in one way, though its cells could mean another. "" is none."""

import re
from collections.abc import Sequence
from decimal import Decimal
from math import ceil

import numpy as np

from rowfeed.errors import listed, quoted
from rowfeed.schema.amounts import Amount, unit_of
from rowfeed.schema.faults import dates_advice, marks_advice
from rowfeed.schema.infer.first_rows import FirstRows
from rowfeed.schema.infer.roles import FEWEST_TO_JUDGE, mostly, named_like_an_id
from rowfeed.schema.infer.spellings import Search
from rowfeed.schema.summaries import FAR_FUTURE_DAY, ColumnRequest, ColumnSummary
from rowfeed.schema.values import DATE_ORDERS, EXACT_WHOLE, Spelling

_VALUES_COUNTED = 1000
_FEWEST_STEPS = 256  # of a float32, within one standard deviation
_MOST_UNITS = 6
# Not the numbers of a survey's answers, as in "1. Yes", "2 - No" and "(3) Other".
_MEASURED = re.compile(r"\d[.,]\d|\d [^-]|^[^\d(]")
_NAME = re.compile(r"[A-Z][a-z]{2}")
_PADDED = re.compile(r"[.,]\d\d0")
_ORDINALS = {"st", "nd", "rd", "th"}


def of_dates(name: str, fits: Sequence[ColumnSummary], cells: Sequence[str]) -> str:
    """For dates that fit several orders, or that fit one but for some cells."""
    start, odd = f"Column {quoted(name)} is not read as dates, since", fits[0].words
    orders = [facts.request.date_format for facts in fits if facts.request.date_format in DATE_ORDERS]
    if not odd.cells:
        return (
            f"{start} {quoted(cells[0])} and the rest fit several orders. Pass {dates_advice(name, orders)}."
        )
    return (
        f"{start} {quoted(odd.text)} does not fit the others. If that marks a gap, pass "
        f"na_values=[{quoted(odd.text)}]{f', and {dates_advice(name, orders)}' * (len(orders) > 1)}."
    )


def of_amounts(name: str, fits: Sequence[ColumnSummary], cells: Sequence[str], is_feature: bool) -> str:
    column, odd = quoted(name, None), fits[0].words
    as_numbers, as_text = f"numeric=[{column}]", f"categorical=[{column}]"
    if not is_feature:
        as_numbers, as_text = 'task="regression"', 'task="classification"'
    if len(set(cells)) == 1 or (fits[0].request.amount or Amount()).unit in _ORDINALS:
        return ""
    advice = f"{as_numbers} to read the numbers"
    if len(fits) > 1:
        fullest: list[str] = max((marks_advice(name, cell) for cell in cells), key=len)
        advice = ", ".join(fullest)
    elif odd.cells:
        if unit_of(odd.text) is not None:
            return of_units(name, [*cells, odd.text])
        advice = f"{as_numbers} and na_values=[{quoted(odd.text)}] to read the numbers"
    return (
        f"Column {column} holds amounts such as {quoted(cells[0])}, and is read as text. Pass {advice}, or "
        f"{as_text} to say that they are categories."
    )


def of_units(name: str, cells: Sequence[str]) -> str:
    """For numbers in a few units. Codes such as 12A have no space or fraction, and streets a capital."""
    if not cells or not mostly(cells, lambda cell: unit_of(cell) is not None):
        return ""
    by_unit = {unit: cell for cell in reversed(cells) if (unit := unit_of(cell)) is not None}
    measured = [unit for unit, cell in by_unit.items() if unit and _MEASURED.search(cell)]
    if not 1 < len(by_unit) <= _MOST_UNITS or all(map(_NAME.match, measured)):
        return ""
    return (
        f"Column {quoted(name)} holds numbers in different units ({listed([*by_unit.values()], 3)}), and is "
        f"read as text. Save it in one unit, or pass categorical=[{quoted(name, None)}] to say so."
    )


def of_commas(name: str, cells: Sequence[str]) -> str:
    """For decimal commas, in a table whose other numbers have points."""
    marked, column = [cell for cell in cells if "," in cell], quoted(name, None)
    if not marked or any("." in cell for cell in marked):
        return ""
    return (
        f"Column {column} is read with a decimal comma ({quoted(marked[0])}), though others have a point. "
        f'Pass decimal={{{column}: ","}} to say so, or categorical=[{column}] if the cells are lists.'
    )


def of_text(name: str, facts: ColumnSummary, role: str) -> str:
    column = quoted(name, None)
    if facts.fractions and not facts.words.cells:
        return (
            f"Column {column} holds only numbers, but the file stores them as text, and so they are read. "
            f"Pass numeric=[{column}] to read the numbers, or categorical=[{column}] if they are categories."
        )
    if role == "categorical" and facts.is_too_long:
        return (
            f"Column {column} holds long text, whose values are hashed. Pass text={column} if it is prose, "
            f"or categorical=[{column}] to keep every value."
        )
    return ""


def of_placeholder_dates(name: str, facts: ColumnSummary) -> str:
    """Scaling by such a date presses all the others together."""
    is_early = facts.numbers and facts.first_real_day > facts.low
    if not is_early and not facts.low < FAR_FUTURE_DAY < facts.high:
        return ""
    moment = np.datetime64(round((facts.low if is_early else facts.high) * 86400), "s")
    return (
        f"Column {quoted(name)} has the date {moment}, far from the others, which standardize=True then "
        f'presses together. If it stands for no date, pass na_values=["{moment}"].'
    )


def of_thousands(name: str, facts: ColumnSummary, first: FirstRows) -> Search[str]:
    """For 950 beside 1.200, where what is read as the decimal mark could mark thousands."""
    if facts.magnitude >= 1000 or not facts.shows_fractions:
        return ""
    amount = facts.request.amount or Amount(*first.spelling)
    mark, is_dot = amount.decimal, amount.decimal == "."
    is_decimal_mark = not is_dot or first.has_decimal_points
    if is_decimal_mark and facts.high < 100:
        return ""
    grouped, cells = Amount("," if is_dot else ".", mark, amount.unit), first.cells(name)
    if any(grouped.number(cell) is None for cell in cells):
        return ""
    # A program that writes three decimals writes them for whole numbers too.
    has_hundreds = any(cell.isdecimal() and len(cell) == 3 for cell in cells)
    if is_decimal_mark and not (has_hundreds and any(map(_PADDED.search, cells))):
        return ""
    is_european = first.separator == ";" or amount.unit == "€"
    if not is_european and all(mark in cell for cell in cells):
        return ""
    other = yield ColumnRequest(facts.request.position, _VALUES_COUNTED, amount=grouped)
    marked = {cell for cell in (*cells, *other.values) if mark in cell}
    is_padded = other.overflowed or len(marked) >= FEWEST_TO_JUDGE or any(map(_PADDED.search, marked))
    if other.words.cells or not (is_european or is_padded):
        return ""
    column, example = quoted(name, None), f" ({quoted(min(marked))})" if marked else ""
    sign, use = ("dot", "point") if is_dot else ("comma", "comma")
    return (
        f"In column {column}, three digits follow every {sign}{example}, which is read as a decimal {use}. "
        f'Pass thousands={{{column}: "{mark}"}} if it marks thousands, or decimal={{{column}: "{mark}"}} '
        "if not."
    )


def of_float32(name: str, facts: ColumnSummary, spelling: Spelling, standardize: bool) -> Search[str]:
    """For numbers so large beside their differences that distinct ones become equal, as ids do."""
    shift, largest = facts.mean * standardize, facts.magnitude
    step = float(np.spacing(np.float32(min(1e38, max(shift - facts.low, facts.high - shift)))))
    step = max(step, largest / EXACT_WHOLE)
    is_id = step > 1 and named_like_an_id(name)
    is_constant = facts.low == facts.high and largest < EXACT_WHOLE
    if is_constant or not (is_id or step * _FEWEST_STEPS > facts.std):
        return ""
    amount = facts.request.amount or Amount(*spelling)
    counted = yield facts.request._replace(most_values=_VALUES_COUNTED)
    if counted.overflowed:
        merges = is_id or counted.distinct > 1.05 * ceil((facts.high - facts.low) / step + 1)
    else:
        numbers = (Decimal(cell) if cell.isdecimal() else amount.number(cell) for cell in counted.values)
        exact = {number for number in numbers if number is not None and -1e38 < number < 1e38}
        merges = len(np.unique((np.array(list(exact), float) - shift).astype(np.float32))) < len(exact)
    if not merges:
        return ""
    column = quoted(name, None)
    scaling = " standardize=True if they are amounts," * (not standardize and largest < EXACT_WHOLE)
    return (
        f"Column {column} has distinct numbers near {largest:.3g} that float32 merges. Pass "
        f"categorical=[{column}] if they are ids,{scaling} or numeric=[{column}] to accept that."
    )
