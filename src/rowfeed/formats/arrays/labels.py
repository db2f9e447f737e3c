"""Arrays' labels, copied once into the cache, where each is a short read away however it was chunked."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.errors import DataError
from rowfeed.formats.arrays.stored import FlatArray, JoinedArrays
from rowfeed.order.views import AllRows
from rowfeed.storage.cache import cached, check_room
from rowfeed.storage.files import local_file
from rowfeed.table.media import RUN_VALUES, LabelColumn, Moments, moments
from rowfeed.table.table import CACHE_VERSION, load_arrays, save_arrays


def copied_labels(labels: JoinedArrays) -> tuple[LabelColumn, Moments]:
    """Text is kept as a number for each row, and has no moments."""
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
        found, values = (
            load_arrays(folder),
            FlatArray(local_file(folder / "values"), labels.name, shape, dtype),
        )
        return LabelColumn(values, found["texts"].tolist()), (found["mean"], found["std"])

    return cached("labels", [CACHE_VERSION, labels.name], build, load, files=labels.files)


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
