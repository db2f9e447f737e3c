"""Each column's role, gaps, range and histogram. Of a table, only the histograms come from a sample."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays
from rowfeed.cli.report.sampling import sample_arrays, sample_positions
from rowfeed.cli.report.spreads import BINS, histogram, spread
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.schema.features.chat import Chat
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.tokens import Tokens
from rowfeed.schema.infer.drafting import roles_in
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.table.source import Report

Column = dict[str, Any]

_MEASURES = (("image", "width"), ("image", "height"), ("audio", "duration"))
_LOOKALIKES_LISTED = 10
_MARKER = re.compile(r"-\d00+|-?99+")
# A sign, and a mark between digits, carry meaning: A+ is not A-, nor 1.5 15, nor <5 >5.
_PUNCTUATION = re.compile(r"(?<!\d)[\s.,_/:;'’\"!?()]|[\s.,_/:;'’\"!?()](?!\d)|(?<=[^\W\d])-(?=\w)")


def describe_columns(data: Dataset | Stream, table: Report | None, media: dict[str, Any]) -> list[Column]:
    return _with_measures(_own_columns(data, table), media)


def _own_columns(data: Dataset | Stream, table: Report | None) -> list[Column]:
    if raw := data.schema.feature(Raw):
        return _raw_columns(raw, table)
    if chat := data.schema.feature(Chat):
        return [{"name": name, "role": part} for part, name in chat.parts if name in chat.columns]
    if tokens := data.schema.feature(Tokens):
        roles = zip(tokens.columns, ("token ids", "padding mask"), strict=False)
        return [{"name": name, "role": role} for name, role in roles]
    if isinstance(data, Stream):
        roles_of = {name: role.kind for name, role in roles_in(data.schema).items() if name != Image.name}
        roles_of |= {data.schema.mask.name: "mask"} if data.schema.mask else {}
        return [{"name": name, "role": role} for name, role in roles_of.items()]
    if table is None:
        return (_array_columns(data) if data.schema.array else []) + _label_columns(data)
    return _table_columns(data, table)


def lookalikes(values: list[str]) -> list[list[str]]:
    """Groups of values that differ only by case, spaces or punctuation."""
    groups = defaultdict(list)
    for value in values:
        groups[_PUNCTUATION.sub("", value.casefold())].append(value)
    return [group for key, group in groups.items() if key and len(group) > 1][:_LOOKALIKES_LISTED]


def _table_columns(data: Dataset, table: Report) -> list[Column]:
    schema, arrays = data.schema, sample_arrays(data)
    numbers = zip(schema.numbers, arrays["numeric"].T if schema.numbers else (), strict=False)
    samples = {number.name: values + np.float64(number.origin) for number, values in numbers}
    if schema.target and not schema.classes:
        samples |= zip(schema.target.outputs, arrays["y"].reshape(len(arrays["y"]), -1).T, strict=True)
    if schema.weight:
        samples[schema.weight] = arrays["w"]
    columns, padded = [], _padded_columns(schema, arrays)
    for name, role in table.roles.items():
        column: Column = {"name": name, "role": role.kind}
        if role.kind == "left out":
            column["reason"] = role.reason
        elif name in padded:
            column |= padded[name]
        elif name in samples and table.facts[name].numbers:
            column |= _numbers(table.facts[name], samples[name], is_date=role.kind == "date")
        elif name in table.facts and name not in schema.media_columns:
            column |= _categories(table.facts[name])
        columns.append(column)
    return columns


def _padded_columns(schema: Schema, arrays: Arrays) -> dict[str, Column]:
    """Texts and sequences, whose figures are of their lengths."""
    columns = {}
    for text in schema.texts:
        for name, field in zip(text.columns, text.field_names, strict=True):
            column: Column = {"tokenizer": text.tokenizer, "vocab_size": text.vocab_size}
            column |= spread(arrays[field].lengths) | {"unit": "tokens" if text.is_native else "bytes"}
            column |= {"pair": text.columns} if text.columns[1:] else {}
            own = {"role": "target text"} if text.kind == "text_target" else {"key": text.prefix[:-1]}
            columns[name] = column | (own if text.prefix else {})
    for one in schema.sequences:
        items = {"unit": "ids", "vocab_size": one.cardinality, "shares": one.shares}
        columns[one.name] = spread(arrays[one.field_name].lengths) | (
            items if one.ids else {"unit": "numbers"}
        )
    return columns


def _raw_columns(raw: Raw, table: Report | None) -> list[Column]:
    columns = []
    for name in raw.names:
        column: Column = {"name": name, "role": "raw", "type": dict(raw.numbers).get(name, "as stored")}
        if table and name in dict(raw.numbers) and (facts := table.facts[name]).numbers:
            column |= {"gaps": facts.gaps, "min": facts.low, "max": facts.high, "mean": facts.mean}
        columns.append(column)
    return columns


def _numbers(facts: ColumnSummary, sample: NDArray[Any], is_date: bool) -> Column:
    figures = {"min": facts.low, "max": facts.high, "mean": facts.mean}
    counts = histogram(sample, facts.low, facts.high)
    if is_date:
        days = {name: str(np.datetime64(int(day // 1), "D")) for name, day in figures.items()}
        return {"gaps": facts.gaps, **days, "histogram": counts}
    marker = _suspected_marker(sample, facts)
    return {
        "gaps": facts.gaps,
        **figures,
        "std": facts.std,
        "histogram": counts,
        "suspected_marker": marker,
    }


def _suspected_marker(sample: NDArray[Any], facts: ColumnSummary) -> int | None:
    """An extreme such as -999 that is frequent, round, and far from all other values."""
    for extreme in (facts.low, facts.high):
        if _MARKER.fullmatch(f"{extreme:g}") and 200 * np.count_nonzero(sample == extreme) > len(sample):
            others = np.unique(sample[(sample != extreme) & ~np.isnan(sample)])
            if len(others) > 2 and abs(others - extreme).min() > abs(extreme) / 2:
                return int(extreme)
    return None


def _categories(facts: ColumnSummary) -> Column:
    commonest = np.argsort(np.negative(facts.counts), kind="stable")[:BINS]
    return {
        "gaps": facts.blanks.cells,
        "distinct": facts.distinct,
        "hashed": facts.overflowed,
        "commonest": [facts.values[index] for index in commonest],
        "histogram": [facts.counts[index] for index in commonest],
        "lookalikes": lookalikes(facts.values),
    }


def _array_columns(data: Dataset) -> list[Column]:
    feature, values = data.schema.array, sample_arrays(data)["array"]
    assert feature
    column = {"name": feature.name, "role": "array", "dtype": feature.dtype, "shape": feature.shape}
    return [column | spread(values.ravel())]


def _with_measures(columns: list[Column], media: dict[str, Any]) -> list[Column]:
    """The sizes of pictures and clips, as rows after that of their column, or first where there is none."""
    names = [column["name"] for column in columns]
    for kind, measure in reversed(_MEASURES):
        if found := media.get(kind):
            name = f"{found['column']} {measure}" if measure in names else measure
            place = next((at + 1 for at, one in enumerate(columns) if one["name"] == found["column"]), 0)
            columns.insert(place, {"name": name, "role": kind, **found[measure]})
    return columns


def _label_columns(data: Dataset) -> list[Column]:
    target = data.schema.target
    if target is None:
        return []
    if target.classes:
        names = [str(label) for label in target.classes]
        counts = {"distinct": len(names), "commonest": [], "lookalikes": lookalikes(names)}
        return [{"name": target.names[0], "role": "label", **counts}]
    labels = data.subset(sample_positions(data)).labels
    return [
        {"name": name, "role": "label", **spread(values)}
        for name, values in zip(target.outputs, labels.reshape(len(labels), -1).T, strict=True)
    ]
