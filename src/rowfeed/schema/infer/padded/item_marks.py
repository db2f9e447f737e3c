"""Whether the commas in a sequence's text part its items, or lie within its numbers."""

import re
from collections.abc import Sequence

from rowfeed.errors import quoted
from rowfeed.schema.amounts import Amount
from rowfeed.schema.features.label_lists import is_bracketed
from rowfeed.schema.infer.spellings import NumberMarks

_INNER_COMMA = re.compile(r"\d,\d")
_BESIDE_COMMAS = re.compile(r"\s*[|;]\s*|(?<!,)\s+")  # what else parts items


def item_amount(marks: NumberMarks) -> Amount | None:
    """The spelling that the file or the user gives the items; None for the plain one."""
    decimal = next((one.decimal for one in marks.amounts("")), marks.decimal or ".")
    usual = marks.usual.thousands if decimal == marks.usual.decimal else ""
    amount = Amount(decimal, usual if marks.thousands is None else marks.thousands)
    return None if amount == Amount() else amount


def is_plain_fraction(item: str) -> bool:
    """Whether it has a dot that cannot mark thousands."""
    return "." in item and Amount().number(item) is not None and Amount(",", ".").number(item) is None


def is_shown(amount: Amount, cells: Sequence[str]) -> bool:
    """Whether some list has numbers with a comma that cannot be what parts them, as "1,5 2" has."""
    if amount == Amount(","):  # so that "1.200,5 2" is refused for its dot, and not cut at its comma
        amount = Amount(",", ".")
    lists = (_BESIDE_COMMAS.split(cell.strip("[]")) for cell in cells if _INNER_COMMA.search(cell))
    return any(items[1:] and all(amount.number(item) is not None for item in items) for items in lists)


def is_contradicted(amount: Amount, cells: Sequence[str]) -> bool:
    """Whether the lists are written in another way than the file's numbers: "1,2,3", "a,b" or "0.5 1.5"."""
    items = (item for cell in cells if not is_bracketed(cell) for item in _BESIDE_COMMAS.split(cell))
    return not is_shown(amount, cells) and any(
        is_plain_fraction(item)
        if amount.decimal == "," and "," not in item
        else "," in item and (amount.number(item) is None or item.endswith(","))
        for item in items
    )


def doubt_of_trained_commas(name: str, cells: Sequence[str]) -> str:
    """For a file with decimal commas, whose lists are parted by commas since those of training were."""
    if not (cell := next((cell for cell in cells if re.fullmatch(r"-?\d+,\d+", cell)), None)):
        return ""
    column = quoted(name, None)
    return (
        f"In the sequence {quoted(name)}, {quoted(cell)} is read as two items, as in the training data. Pass "
        f'decimal={{{column}: ","}} if it is one number, or decimal={{{column}: "."}} if not.'
    )


def doubt_of_commas(name: str, cells: Sequence[str], amount: Amount | None, is_named: bool) -> str:
    """For commas that could be read in the other way too. `amount` is the spelling that was taken.

    A column `is_named` in `decimal=` or `thousands=`.
    """
    cells = [cell for cell in cells if _INNER_COMMA.search(cell) and not {*cell} & {*"\"'"}]
    column, option = quoted(name, None), "thousands" if amount and amount.thousands == "," else "decimal"
    start = f"In the sequence {quoted(name)}, the commas of"
    if not amount or "," not in amount:
        parted = (cell for cell in cells if not {*cell} & {*"|;"})
        shown = (cell for cell in parted if is_shown(Amount(","), [cell.replace(", ", " ")]))
        if is_named or not (cell := next(shown, None)):
            return ""
        return (
            f'{start} {quoted(cell)} part its items. Pass decimal={{{column}: ","}} if they are decimal '
            f'commas, or decimal={{{column}: "."}} if not.'
        )
    if cell := next((cell for cell in cells if is_bracketed(cell) and not {*cell} & {*"|;."}), None):
        if amount.decimal != "," or not is_shown(amount, [cell.replace(", ", " ")]):
            return ""
        return (
            f"{start} {quoted(cell)} part its items, as they do between brackets. If they are decimal "
            "commas, leave the brackets out, or part the items with semicolons."
        )
    bare = [cell for cell in cells if not is_bracketed(cell)]
    if is_named or not bare or is_shown(amount, cells):
        return ""
    other = '"."' if option == "decimal" else '""'
    return (
        f"{start} cells such as {quoted(bare[0])} are read as {option} marks. Pass "
        f'{option}={{{column}: {other}}} if they part items, or {option}={{{column}: ","}} if not.'
    )
