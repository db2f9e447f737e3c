"""The label: its classes, and whether the rows are sorted by it."""

from typing import Any, Literal

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.cli.report.sampling import sample_positions
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.table.source import Report

Order = Literal["sorted", "nearly sorted", "mixed"]

_RUN = 1 << 20
_FEW_CHANGES = 0.25  # of those that shuffled rows would have


def describe_label(data: Dataset | Stream, table: Report | None) -> dict[str, Any]:
    schema = data.schema
    classes = [] if schema.mask else schema.classes or []  # a mask's are of pixels, and not of rows
    counts: list[int | None] = [None] * len(classes)
    order = None
    if (
        isinstance(data, Dataset)
        and schema.target
        and isinstance(schema.label, str)
        and schema.task != "multilabel"
    ):
        if classes:
            facts = table.facts.get(schema.label) if table else None
            rows, changes = _from_scan(data, facts) if facts and facts.has_values else _from_labels(data)
            counts, order = rows.tolist(), _class_order(rows, changes)
        else:
            order = _amount_order(data)
    return {
        "label": schema.label,
        "task": schema.task,
        "classes": [{"label": label, "rows": rows} for label, rows in zip(classes, counts, strict=True)],
        "label_order": order,
        "sorted_by_label": order and order != "mixed",
    }


def _from_scan(data: Dataset, facts: ColumnSummary) -> tuple[Indices, int]:
    """The scan counted spellings. One row of each tells its class, after `label_map` and `classes`."""
    rows = np.zeros(len(data.schema.classes or ()), np.int64)
    np.add.at(rows, data.subset(facts.first_rows).labels, facts.counts)
    return rows, facts.changes


def _from_labels(data: Dataset) -> tuple[Indices, int]:
    """The rows of each class, and how many rows differ from the one before."""
    rows, changes = np.zeros(len(data.schema.classes or ()), np.int64), 0
    for start in range(0, len(data), _RUN):
        labels = data.subset(slice(start, start + _RUN + 1)).labels
        rows += np.bincount(labels[:_RUN], minlength=len(rows))
        changes += int(np.count_nonzero(np.diff(labels)))
    return rows, changes


def _class_order(rows: Indices, changes: int) -> Order:
    total, present = rows.sum(), np.count_nonzero(rows)
    if changes < present and 1 < present < total:
        return "sorted"
    if_shuffled = total * (1 - np.square(rows / total).sum())
    return "nearly sorted" if changes < _FEW_CHANGES * if_shuffled else "mixed"


def _amount_order(data: Dataset) -> Order:
    steps = np.diff(data.subset(sample_positions(data)).labels)
    against, along = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    if along and not against:
        return "sorted"
    return "nearly sorted" if 20 * against < along else "mixed"
