"""What can be wrong with a row, in words."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from rowfeed.errors import DataError, counted, listed, quoted
from rowfeed.schema.amounts import MARKS, Amount, unit_of
from rowfeed.schema.values import DATE_ORDERS, ISO_DATES, UNAMBIGUOUS_DATES, is_date, tidy

SKIP_ROWS = 'on_error="skip" to leave such rows out.'
_PLAIN_QUOTES = "quote=None if quotes are plain characters in this file"
_BACKSLASH = "this row cannot be split, and has a backslash before a quote."
_ESCAPE = r'escape="\\" if that makes the quote plain'
_ROW_PROBLEMS = {
    "stray_quote": ("a quoted field has text after its closing quote.", f"{_PLAIN_QUOTES}, or {SKIP_ROWS}"),
    "unclosed_quote": ("a quote opens here and is never closed.", f"{_PLAIN_QUOTES}."),
    "runaway_quote": (
        "a quote opens here and takes in the lines that follow.",
        f"{_PLAIN_QUOTES}, or quote='\"' if fields do hold line breaks.",
    ),
    "escaped_quote": (_BACKSLASH, f"{_ESCAPE}, or {SKIP_ROWS}"),
    "escaped_runaway": (_BACKSLASH, f"{_ESCAPE}, or {_PLAIN_QUOTES}."),
    "repeated_header": (
        "this row repeats the header.",
        f"header=False if the first row is data too, or {SKIP_ROWS}",
    ),
    "totals": ("this last row looks like a totals row.", f"check_totals=False if it is data, or {SKIP_ROWS}"),
    "no_tab": (
        "no tab separates a label from the text.",
        f"label=None if lines have no label, or {SKIP_ROWS}",
    ),
    "no_label": ("the label is missing.", SKIP_ROWS),
}
# Skipping these would lose the rows that the quote took in.
_FATAL = {"unclosed_quote", "runaway_quote", "escaped_runaway"}
_DATES = {ISO_DATES: "an ISO date", UNAMBIGUOUS_DATES: "a date with its year first or its month in letters"}
_DATES |= {order: f"a date with the {words}" for order, words in DATE_ORDERS.items()}
# What a format puts in the cells of a list or an object that has another shape.
_MISFIT = re.compile(
    r"a list of [\d,]+ values?, not [\d,]+|(?P<value>[-+.\w]+) in place of (?P<wanted>an object|a list.*)"
)
_LIST_PROBLEMS = {
    "not_a_list": "expected a list such as [1, 2] or a|b, found {}.",
    "nested_list": "a sequence holds single values, and this list holds lists or objects: {}.",
    "shortened_list": "this list was printed with ... in place of most of its items: {}.",
}
MOST_UNCUT_ITEMS = 1 << 16  # as in the core
_NOT_DATA = {"word", "unseen", "not_a_date"}


class Fault(NamedTuple):
    """A bad row, from the core or a feature. `column` is a position, or -1 for the row as a whole."""

    row: int
    column: int
    problem: str
    text: str
    path: str | None = None  # where the cell is a file of its own
    message: "FaultMessage | None" = None  # where it is not a feature's to explain


class FaultMessage(NamedTuple):
    """A fault in words. `advice` follows "Pass", and `note` is a last sentence."""

    reason: str
    advice: str
    column: str | None = None
    fatal: bool = False
    note: str = ""

    @property
    def other_advice(self) -> str:
        """What there is to pass besides `on_error="skip"`, without a full stop."""
        return self.advice.partition('on_error="skip"')[0].removesuffix(", or ").removesuffix(".")

    def error(self, path: str | None, line: int | None = None, row: int | None = None) -> DataError:
        problem = "\n".join(filter(None, [self.reason, self.advice and f"Pass {self.advice}", self.note]))
        return DataError(problem, path=path, line=line, row=row, column=self.column)


def row_message(fault: Fault, fields: int) -> FaultMessage:
    """For a row that cannot be split into the `fields` that it should have.

    A format's own problem, such as invalid JSON, has its reason in `fault.text`.
    """
    if fault.problem == "too_many" and fault.text == str(fields):
        reason = "this row has a value in a last column, which has no name and is empty in the first rows."
        return FaultMessage(reason, f"names= for all {fields} columns, or {SKIP_ROWS}")
    if fault.problem in ("too_few", "too_many"):
        if fault.problem == "too_many":
            advice = (
                f"sep=, skip_rows= or names= if the separator or the header was misjudged, or {SKIP_ROWS}"
            )
        elif fault.text == "1":
            advice = 'on_error="skip" to leave out notes and footers, or ragged=True if it is a row of data.'
        else:
            advice = f"ragged=True to read the absent ones as missing, or {SKIP_ROWS}"
        return FaultMessage(f"expected {counted(fields, 'field')}, found {fault.text}.", advice)
    reason, advice = _ROW_PROBLEMS.get(fault.problem, (fault.text, SKIP_ROWS))
    return FaultMessage(reason, advice, fatal=fault.problem in _FATAL)


def cell_message(
    fault: Fault,
    column: str,
    *,
    classes: Collection[object] | None = None,
    date_format: str | None = None,
    is_input: bool = False,
) -> FaultMessage:
    """`classes` are given for a label, and are empty if it has none."""
    found = quoted(fault.text)
    # A label or a weight cannot be missing.
    as_missing = (
        f"na_values=[{quoted(fault.text, None)}] to read it as missing, or {SKIP_ROWS}"
        if is_input
        else SKIP_ROWS
    )
    as_classes = "" if classes is None else 'task="classification"'
    as_text = f"categorical=[{quoted(column, None)}]" if is_input else as_classes
    if fault.problem in _NOT_DATA and fault.text and tidy(fault.text).casefold() == column.casefold():
        reason = f"this row looks like a header: it holds {found}."
        return FaultMessage(reason, f"skip_rows= if it is the first, or {SKIP_ROWS}", column)
    match fault.problem:
        case "word" if misfit := _MISFIT.fullmatch(fault.text):
            value, wanted = misfit["value"], misfit["wanted"]
            reason = f"expected {wanted}, found {value}." if value else f"this row has {fault.text}."
            advice = as_missing.replace(fault.text, value) if value else SKIP_ROWS
        case "word":
            return _word_among_numbers(fault.text, column, as_text, as_missing)
        case "not_a_date":
            wanted = _DATES.get(str(date_format), f"a date like {quoted(date_format)}")
            reason = f"expected {wanted}, found {found}."
            orders = [order for order in DATE_ORDERS if is_date(fault.text, order)]
            advice = f"{dates_advice(column, orders)}, or {SKIP_ROWS}" if orders else as_missing
        case "infinite":
            reason, advice = f"{found} is infinite, or too large for float32.", as_missing
        case "gap":
            reason = f"the value is missing{f' ({found})' if fault.text else ''}."
            advice = f'missing="mean", "zero" or "nan" to fill such gaps, or {SKIP_ROWS}'
        case "unseen":
            reason = f"the label {found} is not one of the known classes: {listed(classes or ())}."
            advice = f"label_map= to rename it, or {SKIP_ROWS}"
        case "not_binary":
            reason, advice = f'task="multilabel" needs labels from 0 to 1, found {found}.', SKIP_ROWS
        case problem if problem in _LIST_PROBLEMS:
            reason, advice = _LIST_PROBLEMS[problem].format(found), SKIP_ROWS
        case "long_list":
            reason = (
                f"this list has {int(fault.text):,} items, and its whole batch would be padded to that. "
                f"Without max_length=, the limit is {MOST_UNCUT_ITEMS:,}."
            )
            advice = f"max_length= to keep the last so many items of each list, or {SKIP_ROWS}"
        case "negative":
            reason, advice = f"a sample weight cannot be negative, found {found}.", SKIP_ROWS
        case _:
            reason, advice = _ROW_PROBLEMS.get(fault.problem, (fault.text, SKIP_ROWS))
    return FaultMessage(reason, advice, column)


def amount_message(fault: Fault, amount: Amount, usual: FaultMessage) -> FaultMessage:
    """For a word in a column that has a spelling of its own."""
    return usual._replace(
        reason=f"expected a number such as {quoted(amount.example)}, found {quoted(fault.text)}."
    )


def dates_advice(column: str, orders: Iterable[str]) -> str:
    name = quoted(column, None)
    return ", or ".join(f'dates={{{name}: "{order}"}} if it has the {DATE_ORDERS[order]}' for order in orders)


def marks_advice(column: str, text: str) -> list[str]:
    """The option that gives each reading of `text`, if it is an amount with a mark."""
    name, unit, options = quoted(column, None), unit_of(text), dict[float, str]()
    for decimal, thousands in MARKS if unit is not None else ():
        option, mark = ("thousands", thousands) if thousands in text else ("decimal", decimal)
        if mark in text and (value := Amount(decimal, thousands, unit or "").number(text)) is not None:
            options.setdefault(value, f'{option}={{{name}: "{mark}"}} if it is {value:.15g}')
    return list(options.values())


def _word_among_numbers(text: str, column: str, as_text: str, as_missing: str) -> FaultMessage:
    reason, advice = f"expected a number, found {quoted(text)}.", as_missing
    unit, marks = unit_of(text), marks_advice(column, text)
    if len(marks) > bool(unit):
        advice = f"{', '.join(marks)}, or {SKIP_ROWS}"
    elif unit:
        reason += f" Not all of the column's numbers are in {quoted(unit)}."
    return FaultMessage(
        reason, advice, column, note=as_text and f"If the column holds words, pass {as_text}."
    )
