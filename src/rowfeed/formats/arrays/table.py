"""The source behind `read_hdf5` and `read_npy`."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from math import prod
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Field, Indices
from rowfeed.errors import DataError, counted, listed, quoted
from rowfeed.formats.arrays.labels import RUN_VALUES, as_text, encoded, find_target, with_statistics
from rowfeed.formats.arrays.stored import JoinedArrays, StoredArray
from rowfeed.order.layout import BLOCK_BYTES, Layout
from rowfeed.order.views import RowView
from rowfeed.schema.features.target import y_field
from rowfeed.schema.parts import ArrayFeature, Task
from rowfeed.schema.schema import Schema
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.table.source import Source


class ArraySource(Source):
    """Row `i` is `features[i]`, in the stored type, with `labels[i]`. Each is one array or several files'."""

    def __init__(
        self,
        features: Sequence[StoredArray],
        labels: Sequence[StoredArray] = (),
        *,
        task: Task | None = None,
        like: Schema | None = None,
    ) -> None:
        first = features[0]
        self.name = first.file.name + (
            f" and {counted(len(features) - 1, 'more file')}" if features[1:] else ""
        )
        self.concurrency = first.file.concurrency
        self._features = JoinedArrays(features)
        self._labels = JoinedArrays(labels) if labels else None
        self._columns = {array.name: array for array in (self._features, self._labels) if array is not None}
        self._own_statistics = like is None
        if not len(self):
            raise DataError(f"{quoted(first.name)} has no rows.", path=self.name)
        feature = _checked_feature(features, like)
        self.schema = like.without_label() if like else Schema(array=feature)
        self.fields = {"array": Field(np.dtype(feature.dtype), feature.shape)}
        self.layout = _layout(features)
        self._y: JoinedArrays | None = None
        if self._labels is not None:
            _check_pairing(features, labels)
            target = like.target if like and like.target else find_target(self._labels, task)
            self.schema = replace(self.schema, target=target)
            self.fields["y"] = y_field(target)
            self._y = JoinedArrays([encoded(self._labels, target)])
        elif task:
            raise ValueError("task= describes the label, so it needs label= too.")
        self.files = list(
            {file.identity: file for array in self._columns.values() for file in array.files}.values()
        )
        self.identity = str(list(self._columns))
        self.fingerprint = xxhash.xxh3_128_hexdigest(
            f"{sampled_fingerprint(self.files)}{self.identity}{len(self)}".encode()
        )

    def __len__(self) -> int:
        return len(self._features)

    def read(self, rows: Indices, out: Arrays, seeds: NDArray[np.uint64] | None = None) -> None:
        self._features.read(rows, out["array"])
        if self._y is not None:
            self._y.read(rows, out["y"])

    def records(self, rows: Indices, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        columns = {name: self._values(name, rows) for name in (self._columns if names is None else names)}
        cells = {
            name: list(column) if column.ndim > 1 else column.tolist() for name, column in columns.items()
        }
        return [{name: column[index] for name, column in cells.items()} for index in range(len(rows))]

    def column(self, name: str, rows: RowView) -> NDArray[Any]:
        return self._values(name, rows.rows())

    def labels(self, rows: RowView) -> NDArray[Any]:
        if self._y is None:
            raise ValueError(f"{self.name} was read without a label. Pass label=.")
        runs = [self._y.take(run) for run in rows.runs(RUN_VALUES)] or [self._y.take(np.empty(0, np.int64))]
        return np.concatenate(runs, dtype=self.fields["y"].dtype)

    def fitted(self, rows: RowView) -> Self:
        target = self.schema.target
        if not (self._own_statistics and self._y and target and target.task == "regression" and len(rows)):
            return self
        runs = map(self._y.take, rows.runs(max(1, RUN_VALUES // len(target.names))))
        refitted = copy(self)
        refitted.schema = replace(self.schema, target=with_statistics(target, runs))
        return refitted

    def _values(self, name: str, rows: Indices) -> NDArray[Any]:
        if name not in self._columns:
            raise DataError(
                f"no array {quoted(name)} was read, only {listed(self._columns)}.", path=self.name
            )
        return as_text(self._columns[name].take(rows))


def _checked_feature(parts: Sequence[StoredArray], like: Schema | None) -> ArrayFeature:
    if like and not like.array:
        raise ValueError("like= must be a data set of HDF5 or NPY arrays, or its schema.")
    first = parts[0]
    wanted = (like and like.array) or ArrayFeature(first.name, first.row_shape, first.native_dtype.name)
    for part in parts:
        dtype = part.native_dtype
        if dtype.kind not in "biuf" or dtype.itemsize > 8 or not prod(part.row_shape):
            raise DataError(
                "features must be real numbers of up to 64 bits, "
                f"and each row here is {dtype}{list(part.row_shape)}.",
                path=part.file.name,
                column=part.name,
            )
        if (dtype.name, part.row_shape) != (wanted.dtype, wanted.shape):
            raise DataError(
                f"each row here is {dtype}{list(part.row_shape)}, and in "
                f"{'the like= data' if like else first.file.name} it is {wanted.dtype}{list(wanted.shape)}.",
                path=part.file.name,
                column=part.name,
            )
    return wanted


def _check_pairing(features: Sequence[StoredArray], labels: Sequence[StoredArray]) -> None:
    """Labels go with features file by file, or lie in one file for all."""
    if len(features) == len(labels):
        pairs = [(x, x.rows, y, y.rows) for x, y in zip(features, labels, strict=True)]
    else:
        pairs = [(features[0], sum(x.rows for x in features), labels[0], sum(y.rows for y in labels))]
    for x, rows, y, count in pairs:
        if rows != count:
            where = quoted(y.name) if y.file is x.file else y.file.name
            raise DataError(
                f"there are {counted(rows, 'row')} of {quoted(x.name)}, and {counted(count, 'label')} "
                f"in {where}. Rows lie along the first axis of each.",
                path=x.file.name,
            )
    for y in labels:
        if y.row_shape != labels[0].row_shape or (y.dtype.kind in "biuf") != (labels[0].dtype.kind in "biuf"):
            raise DataError(
                f"each label here is {y.dtype}{list(y.row_shape)}, and in {labels[0].file.name} it is "
                f"{labels[0].dtype}{list(labels[0].row_shape)}.",
                path=y.file.name,
            )


def _layout(parts: Sequence[StoredArray]) -> Layout:
    row_bytes = parts[0].row_bytes
    block_rows = max(1, BLOCK_BYTES // row_bytes)
    if all(part.chunk_rows == 1 for part in parts):
        return Layout((sum(part.rows for part in parts),), (block_rows,), row_bytes)
    parts = [part for part in parts if part.rows]
    in_whole_chunks = tuple(max(1, block_rows // part.chunk_rows) * part.chunk_rows for part in parts)
    return Layout(tuple(part.rows for part in parts), in_whole_chunks, row_bytes, whole_blocks=True)
