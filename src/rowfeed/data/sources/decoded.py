"""The source behind `Dataset.cache()`: another source's rows, decoded once."""

from contextlib import closing
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import __version__
from rowfeed.arrays import Arrays, Indices, Seeds, allocate, row_bytes
from rowfeed.data.sources.decoded_file import FORMAT_VERSION, DecodedFile, serialized, write_decoded
from rowfeed.order.layout import BLOCK_BYTES, Layout
from rowfeed.order.views import AllRows, Listed, RowView, usable_rows
from rowfeed.storage.cache import cached, check_room
from rowfeed.table.source import TableSource
from rowfeed.threads import ordered_map, usable_cores

# About the rows of a block of text. Larger blocks make a larger window, which costs more than they save.
_BLOCK_BYTES = BLOCK_BYTES // 2
_BATCH_BYTES = 2 << 20
_BUILD_BYTES = 128 << 20  # decoded at once, unless a single block of the origin is larger
_LABEL_RUN = 1 << 20


def rows_to_cache(origin: TableSource, view: RowView) -> tuple[RowView, RowView]:
    """The ascending rows that a cache of `view` numbers, and the view of those that equals `view`."""
    if view.key == usable_rows(len(origin), origin.skipped).key:
        return AllRows(len(origin)), view
    if view.ascending:
        return view, AllRows(len(view))
    distinct, places = np.unique(view.rows(), return_inverse=True)
    return Listed(distinct), Listed(places)


class DecodedSource:
    """Row `i` is row `numbering[i]` of `origin`."""

    def __init__(self, origin: TableSource, numbering: RowView) -> None:
        self._origin, self._numbering, self.fields = origin, numbering, origin.fields
        self._stored = (
            usable_rows(len(self), origin.skipped) if isinstance(numbering, AllRows) else AllRows(len(self))
        )
        size = row_bytes(self.fields)
        self.layout = Layout((len(self),), (max(1, _BLOCK_BYTES // size),), size, by_row=origin.layout.by_row)
        self.key = f"{origin.key}/{numbering.key}/{self._stored.key}"
        self._file = cached(
            "decoded",
            [FORMAT_VERSION, __version__, self.key],
            self._build,
            lambda folder: DecodedFile(folder, self.fields, len(self._stored)),
            about=origin.name,
            files=origin.table.files,
        )

    def __len__(self) -> int:
        return len(self._numbering)

    def read(self, rows: Indices, out: Arrays, seeds: Seeds = None) -> None:
        self._file.read(self._stored.rank(rows), out, self.fields)

    def labels(self, rows: RowView) -> NDArray[Any]:
        field = {"y": self.fields["y"]}
        labels: NDArray[Any] = allocate(field, len(rows))["y"]
        for number, wanted in enumerate(rows.runs(_LABEL_RUN)):
            order, run = np.argsort(wanted), allocate(field, len(wanted))
            self._file.read(self._stored.rank(wanted[order]), run, field)
            labels[number * _LABEL_RUN + order] = run["y"]
        return labels

    def _build(self, folder: Path) -> None:
        size = row_bytes(self.fields)
        check_room(len(self._stored) * size, f"Caching {self._origin.name}")
        edges = self._batch_edges(max(1, _BATCH_BYTES // size))
        affordable = max(1, _BUILD_BYTES // (int(np.diff(edges).max()) * size))
        threads = min(max(usable_cores(), self._origin.layout.concurrency), affordable)
        with closing(ordered_map(self._decode, pairwise(edges), threads)) as batches:
            write_decoded(folder, batches)

    def _batch_edges(self, rows: int) -> Indices:
        """Where record batches of about `rows` begin, so that no block of the origin is decoded twice."""
        layout, count = self._origin.layout, len(self._stored)
        if not layout.whole_blocks:
            return np.append(np.arange(0, count, rows), count)
        segments = pairwise([0, *accumulate(layout.segment_rows)])
        starts = [
            np.arange(start, stop, block * max(1, rows // block))
            for (start, stop), block in zip(segments, layout.block_rows, strict=True)
            if stop > start
        ]
        return np.union1d(self._stored.rank(self._numbering.rank(np.concatenate(starts))), [count])

    def _decode(self, span: tuple[int, int]) -> Any:
        rows = self._numbering.locate(self._stored.locate(np.arange(*span)))
        arrays = allocate(self.fields, len(rows))
        self._origin.read(rows, arrays)
        return serialized(arrays)
