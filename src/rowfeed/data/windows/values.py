"""What each row gives to the windows that it lies in: its `past`, `known`, `categorical`, `y` and `w`."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays
from rowfeed.errors import quoted
from rowfeed.schema.features.tabular import CategoryColumn
from rowfeed.schema.features.windows import Windows
from rowfeed.schema.schema import Schema

_MOST_KNOWN_CATEGORIES = 1024  # each is a column of `known`


def described(windows: Windows, schema: Schema) -> Windows:
    """`windows` with the columns and the scaling that the rows' `schema` gives them."""
    target, categories = schema.target, {column.name: column for column in schema.categories}
    assert target is not None
    for column in (categories[name] for name in windows.known if name in categories):
        if column.cardinality > _MOST_KNOWN_CATEGORIES and not schema.one_hot:
            raise ValueError(
                f"known= gives a categorical column as one-hot, and {quoted(column.name)} would take "
                f"{column.cardinality:,} columns, of at most {_MOST_KNOWN_CATEGORIES:,}. Leave it out: "
                'x["categorical"] has its value in the last past row.'
            )
    one_hot = [name for column in schema.categories if schema.one_hot for name in _one_hot_names(column)]
    known = (_one_hot_names(categories[name]) if name in categories else [name] for name in windows.known)
    is_scaled, count = schema.standardize and target.mean, len(target.outputs)
    return replace(
        windows,
        labels=target.names,
        past_columns=(*schema.numeric, *one_hot, *target.outputs),
        known_columns=tuple(name for names in known for name in names),
        history_mean=target.mean if is_scaled else (0.0,) * count,
        history_std=target.std if is_scaled else (1.0,) * count,
    )


class RowValues:
    """Turns decoded rows into records."""

    def __init__(self, windows: Windows, schema: Schema, decoded: dict[str, Any]) -> None:
        self._windows, self._schema = windows, schema
        widths = {"past": len(windows.past_columns), "known": len(windows.known_columns)}
        parts = [(name, np.float32, (width,)) for name, width in widths.items() if width]
        parts += [(name, field.dtype, field.shape) for name, field in decoded.items() if name != "numeric"]
        self.dtype = np.dtype(parts)

    def records(self, rows: Arrays) -> NDArray[Any]:
        windows, y = self._windows, rows["y"]
        records = np.empty(len(y), self.dtype)
        for name in rows.keys() - {"numeric"}:
            records[name] = rows[name]
        if "numeric" in rows:
            records["past"][:, : windows.history.start] = rows["numeric"]
        history = y.reshape(len(y), prod(y.shape[1:])) - np.array(windows.history_mean)
        records["past"][:, windows.history] = history / windows.history_std
        if windows.known:
            records["known"] = known_values(windows.known, self._schema, rows)
        return records


def known_values(names: Sequence[str], schema: Schema, rows: Arrays) -> NDArray[np.float32]:
    """`[N, K]`, from rows that `schema` has decoded."""
    return np.hstack([_known(name, schema, rows) for name in names], dtype=np.float32)


def _known(name: str, schema: Schema, rows: Arrays) -> Any:
    if name in schema.numeric:
        return rows["numeric"][:, [schema.numeric.index(name)]]
    number, sizes = schema.categorical.index(name), schema.cardinalities
    if not schema.one_hot:
        return np.equal(rows["categorical"][:, [number]], np.arange(sizes[number]))
    start = len(schema.numbers) + sum(sizes[:number])
    return rows["numeric"][:, start : start + sizes[number]]


def with_statistics_of(like: Schema, own: Schema) -> Schema:
    """`own` with the scaling and the vocabularies of `like`, if both read the same cells alike."""

    def reading(schema: Schema) -> object:
        numbers = [(column.name, column.date_format) for column in schema.numbers]
        categories = [(column.name, column.all_numbers) for column in schema.categories]
        options = schema.standardize, schema.one_hot, schema.missing, schema.na_values
        return numbers, categories, options, schema.amounts, schema.target and schema.target.traits()

    if not (like.target and own.target) or reading(like) != reading(own):
        return own
    target = replace(own.target, mean=like.target.mean, std=like.target.std)
    return own.with_feature(like.tabular).with_feature(target)


def _one_hot_names(column: CategoryColumn) -> list[str]:
    """Code 0 is for a gap, and for a value that is not in the vocabulary."""
    values = column.values or [f"#{bucket}" for bucket in range(column.buckets)]
    return [f"{column.name}={value}" for value in ("", *values)]
