"""HDF5 and NPY arrays as a table."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, counted, quoted
from rowfeed.formats.arrays.stored import FlatArray, JoinedArrays, StoredArray
from rowfeed.order.layout import BLOCK_BYTES, Layout
from rowfeed.order.views import AllRows
from rowfeed.schema.features.tensor import Tensor
from rowfeed.schema.schema import Schema
from rowfeed.storage.cache import cached, check_room
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.storage.local import CachedFile
from rowfeed.table.media.labels import TRUE_OR_FALSE, LabelColumn
from rowfeed.table.media.table import RUN_VALUES, MediaTable, Moments, moments
from rowfeed.table.table import CACHE_VERSION, RowLocation, load_arrays, row_locations, save_arrays


class ArrayTable(MediaTable):
    """Row `i` is `features[i]` with `labels[i]`. Each is one array, or the same array of several files."""

    holds_arrays = True

    def __init__(self, features: Sequence[StoredArray], labels: Sequence[StoredArray]) -> None:
        first = features[0]
        self._features, self._located = JoinedArrays(features), JoinedArrays(labels or features)
        name = first.file.name + (f" and {counted(len(features) - 1, 'more file')}" if features[1:] else "")
        if not len(self):
            raise DataError(f"{quoted(first.name)} has no rows.", path=name)
        columns = {}
        if labels:
            _check_pairing(features, labels)
            columns[labels[0].name], self._moments = copied_labels(self._located)
        super().__init__(name, first.name, columns)
        named = {part.file.identity: part.file for part in (*features, *labels)}
        sources = {file.identity: file for file in (*self._features.sources, *self._located.sources)}
        self.files = [*named.values(), *(sources[key] for key in sources if key not in named)]
        unpacked = ["unpacked"] * any(part.is_unpacked for part in (*features, *labels))
        self.key, self.layout = [*self.columns, *unpacked], _layout(features)
        # Saved states hold a fingerprint of the named files alone.
        self.fingerprint = xxhash.xxh3_128_hexdigest(
            f"{sampled_fingerprint([*named.values()])}{self.key}{len(self)}".encode()
        )

    def __len__(self) -> int:
        return len(self._features)

    def media(self, rows: Indices, out: NDArray[Any] | None) -> NDArray[Any]:
        first = self._features.parts[0]
        out = np.empty((len(rows), *first.row_shape), first.native_dtype) if out is None else out
        self._features.read(rows, out)
        return out

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any]:
        return super().stored_values(rows, column) if column else self.media(rows, None)

    def label_moments(self) -> Moments:
        return self._moments

    def locations(self, rows: Indices) -> list[RowLocation]:
        """In the files of the labels, since only a label can make a row bad."""
        return row_locations(self._located.files, self._located.ends, rows)


def tensor_of(parts: Sequence[StoredArray], like: Schema | None, unpacked: bool) -> Tensor:
    if like and not like.array:
        raise ValueError("like= must be a data set of HDF5 or NPY arrays, or its schema.")
    first = parts[0]
    wanted = (like and like.array) or Tensor(first.name, first.row_shape, first.native_dtype.name, unpacked)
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
    layout = partial(Layout, stored_row_bytes=row_bytes, concurrency=parts[0].file.concurrency)
    if all(part.chunk_rows == 1 for part in parts):
        return layout((sum(part.rows for part in parts),), (block_rows,))
    parts = [part for part in parts if part.rows]
    in_whole_chunks = tuple(max(1, block_rows // part.chunk_rows) * part.chunk_rows for part in parts)
    return layout(tuple(part.rows for part in parts), in_whole_chunks, whole_blocks=True)


def copied_labels(labels: JoinedArrays) -> tuple[LabelColumn, Moments]:
    """Copied once into the cache, where each is a short read away however it was chunked. Text is coded."""
    is_text = labels.parts[0].dtype.kind not in "biuf"
    dtype = np.dtype(np.int32) if is_text else np.result_type(*(part.native_dtype for part in labels.parts))
    shape = (len(labels), *labels.row_shape)

    def build(folder: Path) -> None:
        check_room(prod(shape) * dtype.itemsize, f"Keeping the labels of {labels.files[0].name}")
        codes: dict[str, int] = {}

        def written(run: NDArray[Any]) -> NDArray[Any]:
            if is_text:
                texts, places = np.unique(run, return_inverse=True)
                run = np.array([codes.setdefault(text, len(codes)) for text in texts.tolist()])[places]
            run.astype(dtype).tofile(out)
            return run

        with open(folder / "values", "wb") as out, np.errstate(all="ignore"):
            mean, std = moments(map(written, _runs(labels)))
        save_arrays(folder, mean=mean, std=std, texts=np.array([*codes], str))

    def load(folder: Path) -> tuple[LabelColumn, Moments]:
        found = load_arrays(folder)
        values = FlatArray(CachedFile(folder / "values"), labels.name, shape, dtype)
        kind = TRUE_OR_FALSE if dtype == np.bool_ and found["std"].size == 1 and found["std"].any() else None
        return LabelColumn(values, found["texts"].tolist(), kind), (found["mean"], found["std"])

    key = [CACHE_VERSION, labels.name, any(part.is_unpacked for part in labels.parts)]
    return cached("labels", key, build, load, files=[*labels.files, *labels.sources])


def _runs(labels: JoinedArrays) -> Iterator[NDArray[Any]]:
    for part in labels.parts:
        step = max(1, RUN_VALUES // max(1, prod(part.row_shape) * part.chunk_rows)) * part.chunk_rows
        for run in map(_as_text, map(part.__getitem__, AllRows(part.rows).runs(step))):
            if run.dtype.kind not in "biufU" or not run.size or (run.dtype.kind == "U" and run[0].size > 1):
                raise DataError(
                    f"labels must be numbers or one text a row, not {part.dtype}{list(part.row_shape)}.",
                    path=part.file.name,
                    column=part.name,
                )
            yield run


def _as_text(values: NDArray[Any]) -> NDArray[Any]:
    """Labels with HDF5's byte strings decoded. Others are returned as they are."""
    if values.dtype.kind == "O" and all(isinstance(value, bytes) for value in values.flat[:1]):
        values = values.astype(bytes)
    return np.char.decode(values, "utf-8", "backslashreplace") if values.dtype.kind == "S" else values
