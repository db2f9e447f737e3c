"""Naming a table that was saved as one JSON object, and so looks like a single row."""

from typing import NamedTuple

from rowfeed.errors import listed, quoted
from rowfeed.formats.json.shape import Shape

AS_RECORDS = 'Save it as an array of objects, as pandas does with to_json(orient="records").'
IF_ONE_OBJECT = (
    "If the file is one JSON object that holds the rows under a key, pass field= with that key. If it holds "
    f"a table in another way: {AS_RECORDS[0].lower()}{AS_RECORDS[1:]}"
)


class WholeTable(NamedTuple):
    """Unless it `is_sure`, a row of a larger table could look the same."""

    problem: str
    is_sure: bool


def whole_table(shape: Shape) -> WholeTable | None:
    """What a single object is, if it seems to be a table."""
    fields = shape.fields
    lists = {key: inner for key, inner in fields.items() if inner.form is list}
    if wrappers := [key for key, inner in lists.items() if inner.element and inner.element.form is dict]:
        longest = max(wrappers, key=lambda key: max(lists[key].lengths))
        return WholeTable(
            f"this is one JSON object, with a list of objects under {listed(wrappers)}.\n"
            f"Pass field={quoted(longest, None)} to read that list as the rows.",
            is_sure=fields.keys() == {"schema", "data"},
        )
    if {"columns", "data"} <= lists.keys():
        return _table("the names of its columns apart from its rows", is_sure=True)
    if not fields:
        return None
    first, *others = fields.values()
    if first.fields and _are_row_numbers(fields) and all(inner.form is dict for inner in others):
        return _table("an object for each row, under the row's number", is_sure=True)
    if len(first.fields) > 1 and all(list(inner.fields) == list(first.fields) for inner in others):
        return _table("an object for each column, or for each row", _are_row_numbers(first.fields))
    if max(first.lengths, default=0) > 1 and others and all(one.lengths == first.lengths for one in others):
        return _table("a list for each column", is_sure=False)
    return None


def _are_row_numbers(fields: dict[str, Shape]) -> bool:
    return all(key.isdigit() for key in fields)


def _table(layout: str, is_sure: bool) -> WholeTable:
    return WholeTable(f"this is a whole table in one JSON object, with {layout}.\n{AS_RECORDS}", is_sure)
