"""The labels of arrays: described and encoded once, a run at a time, and then read from the cache."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.errors import DataError
from rowfeed.formats.arrays.stored import FlatArray, JoinedArrays, StoredArray
from rowfeed.schema.features.target import MOST_IMPLIED_CLASSES, describe_labels, encode_labels, y_field
from rowfeed.schema.parts import Target, Task
from rowfeed.storage.cache import cached, check_room
from rowfeed.storage.files import local_file

RUN_VALUES = 1 << 19


def with_statistics(target: Target, runs: Iterable[NDArray[Any]]) -> Target:
    """A regression target with the mean and deviation of these labels."""
    mean, std = _moments(runs)
    return replace(target, mean=tuple(mean.tolist()), std=tuple(std.tolist()))


def find_target(labels: JoinedArrays, task: Task | None) -> Target:
    """The task and classes that these labels stand for."""

    def build(folder: Path) -> None:
        witnesses = _witnesses(labels, every_value=task == "classification")
        is_text = witnesses.dtype.kind == "U"
        mean, std = np.empty((2, 0)) if is_text else _moments(run for _, _, run in _runs(labels))
        np.savez(folder / "summary.npz", witnesses=witnesses, mean=mean, std=std)

    def load(folder: Path) -> Target:
        with np.load(folder / "summary.npz") as summary:
            target = describe_labels(labels.name, summary["witnesses"], task)
            if target.task != "regression":
                return target
            return replace(target, mean=tuple(summary["mean"].tolist()), std=tuple(summary["std"].tolist()))

    return cached("label-summary", [labels.name, task == "classification"], build, load, files=labels.files)


def encoded(labels: JoinedArrays, target: Target) -> StoredArray:
    """`y` for every row. Each label has been checked, and is a short read away however it was chunked."""
    field = y_field(target)
    dtype = np.min_scalar_type(len(target.classes)) if target.task == "classification" else field.dtype
    shape = (len(labels), *field.shape)

    def build(folder: Path) -> None:
        check_room(prod(shape) * dtype.itemsize, f"Keeping the labels of {labels.files[0].name}")
        with open(folder / "y", "wb") as out:
            for part, start, run in _runs(labels):
                try:
                    out.write(encode_labels(target, run).astype(dtype).tobytes())
                except DataError as error:
                    row = None if error.row is None else start + error.row
                    raise DataError(error.problem, path=part.file.name, row=row, column=labels.name) from None

    def load(folder: Path) -> StoredArray:
        return FlatArray(local_file(folder / "y"), labels.name, shape, dtype)

    key = [labels.name, asdict(replace(target, mean=(), std=()))]
    return cached("labels", key, build, load, files=labels.files)


def as_text(values: NDArray[Any]) -> NDArray[Any]:
    """Labels with HDF5's byte strings decoded. Others are returned as they are."""
    if values.dtype.kind == "O" and all(isinstance(value, bytes) for value in values.flat[:1]):
        values = values.astype(bytes)
    return np.char.decode(values, "utf-8", "backslashreplace") if values.dtype.kind == "S" else values


def _runs(labels: JoinedArrays) -> Iterator[tuple[StoredArray, int, NDArray[Any]]]:
    """Runs of labels as `[rows, width]`, each with its array and its first row there."""
    for part in labels.parts:
        step = max(1, RUN_VALUES // max(1, prod(part.row_shape) * part.chunk_rows)) * part.chunk_rows
        for start in range(0, part.rows, step):
            run = as_text(part.take(np.arange(start, min(start + step, part.rows))))
            if run.dtype.kind not in "biufU" or not run.size:
                raise DataError(
                    f"labels must be numbers or text, not {part.dtype}{list(part.row_shape)}.",
                    path=part.file.name,
                    column=part.name,
                )
            if run.dtype.kind == "f" and len(bad := np.argwhere(~np.isfinite(run))):
                row = start + int(bad[0, 0])
                raise DataError(
                    "the label is missing or infinite.", path=part.file.name, row=row, column=part.name
                )
            yield part, start, run.reshape(len(run), -1)


def _witnesses(labels: JoinedArrays, every_value: bool) -> NDArray[Any]:
    """A few labels that imply the same task and classes as all of them do."""
    distinct = None
    for _, _, run in _runs(labels):
        if run.shape[1] > 1:
            return run[:1]
        distinct = np.unique(run) if distinct is None else np.union1d(distinct, run)
        if len(distinct) > MOST_IMPLIED_CLASSES and not every_value and distinct.dtype.kind != "U":
            return distinct[: MOST_IMPLIED_CLASSES + 1]
    assert distinct is not None
    return distinct


def _moments(runs: Iterable[NDArray[Any]]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and deviation by column. A constant column has a deviation of 1."""
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for run in runs:
        run = run.reshape(len(run), -1).astype(np.float64)
        shift, share = run.mean(axis=0) - mean, len(run) / (count + len(run))
        squares = squares + run.var(axis=0) * len(run) + shift**2 * count * share
        count, mean = count + len(run), mean + shift * share
    return mean, np.where(squares, np.sqrt(squares / count), 1.0)
