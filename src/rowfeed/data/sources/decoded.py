"""The source behind `Dataset.cache()`: another source's rows, decoded once."""

from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import __version__
from rowfeed.arrays import Arrays, Indices, allocate, row_bytes
from rowfeed.data.sources.decoded_file import FORMAT_VERSION, DecodedFile, serialized, write_decoded
from rowfeed.order.layout import BLOCK_BYTES, Layout
from rowfeed.order.views import AllRows, Listed, RowView, Within, fingerprint_of, usable_rows
from rowfeed.storage.cache import cached, check_room
from rowfeed.table.source import Source
from rowfeed.threads import ordered_map, usable_cores

# About the rows of a block of text. Larger blocks make a larger window, which costs more than they save.
_BLOCK_BYTES = BLOCK_BYTES // 2
_BATCH_BYTES = 2 << 20
_BUILD_BYTES = 128 << 20  # decoded at once, unless a single block of the origin is larger
_LABEL_RUN = 1 << 20


def cached_rows(origin: Source, view: RowView) -> tuple[Source, RowView]:
    """A source and a view of it that give the same rows from the cache, which holds those rows alone."""
    if view.key == usable_rows(len(origin), origin.skipped).key:
        return DecodedSource(origin, AllRows(len(origin))), view
    if view.ascending:
        return DecodedSource(origin, view), AllRows(len(view))
    distinct, places = np.unique(view.rows(), return_inverse=True)
    return DecodedSource(origin, Listed(distinct)), Listed(places)


class DecodedSource(Source):
    """Row `i` is row `numbering[i]` of `origin`. All but decoded values are still asked of the origin."""

    def __init__(self, origin: Source, numbering: RowView) -> None:
        self._origin, self._numbering = origin, numbering
        self.schema, self.name, self.fields = origin.schema, origin.name, origin.fields
        self.fingerprint = fingerprint_of(origin.fingerprint, numbering)
        self.bad_rows, self.files = origin.bad_rows, origin.files
        if isinstance(numbering, AllRows):
            self.skipped = origin.skipped
        self._stored = usable_rows(len(self), self.skipped)
        size = row_bytes(self.fields)
        self.layout = Layout((len(self),), (max(1, _BLOCK_BYTES // size),), size, by_row=origin.layout.by_row)
        content = [origin.fingerprint, origin.identity, self.schema.digest, numbering.key, self._stored.key]
        self._file = cached(
            "decoded",
            [FORMAT_VERSION, __version__, *content],
            self._build,
            lambda folder: DecodedFile(folder, self.fields, len(self._stored)),
            about=self.name,
            files=origin.files,
        )

    def __len__(self) -> int:
        return len(self._numbering)

    def read(self, rows: Indices, out: Arrays, seeds: NDArray[np.uint64] | None = None) -> None:
        self._file.read(self._stored.rank(rows), out, self.fields)

    def labels(self, rows: RowView) -> NDArray[Any]:
        field = {"y": self.fields["y"]}
        labels: NDArray[Any] = allocate(field, len(rows))["y"]
        for number, wanted in enumerate(rows.runs(_LABEL_RUN)):
            order, run = np.argsort(wanted), allocate(field, len(wanted))
            self._file.read(self._stored.rank(wanted[order]), run, field)
            labels[number * _LABEL_RUN + order] = run["y"]
        return labels

    def records(self, rows: Indices, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        return self._origin.records(self._numbering.locate(rows), names)

    def column(self, name: str, rows: RowView) -> NDArray[Any]:
        return self._origin.column(name, self._in_origin(rows))

    def originals(self, rows: Indices, seeds: NDArray[np.uint64] | None = None) -> list[Any] | None:
        return self._origin.originals(self._numbering.locate(rows), seeds)

    def fitted(self, rows: RowView) -> "DecodedSource":
        origin = self._origin.fitted(self._in_origin(rows))
        return self if origin.schema == self.schema else DecodedSource(origin, self._numbering)

    def _in_origin(self, rows: RowView) -> RowView:
        return rows if isinstance(self._numbering, AllRows) else Within(self._numbering, rows)

    def _build(self, folder: Path) -> None:
        size = row_bytes(self.fields)
        check_room(len(self._stored) * size, f"Caching {self.name}")
        edges = self._batch_edges(max(1, _BATCH_BYTES // size))
        affordable = max(1, _BUILD_BYTES // (int(np.diff(edges).max()) * size))
        threads = min(max(usable_cores(), self._origin.concurrency), affordable)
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
