"""Rows that are made one at a time in Python: a user's own samples, and pictures for a user's transform."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Indices, Seeds
from rowfeed.batch.pictures import PictureSamples, but_image, originals
from rowfeed.batch.seeding import random_state_kept
from rowfeed.errors import listed, quoted
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.faults import Fault
from rowfeed.schema.ops.cells import Cells, ColumnType, native_rows
from rowfeed.table.queries import read_column
from rowfeed.table.source import TableSource, gathered_rows
from rowfeed.table.table import Table

_RUN = 4096
_ONLY_TOGETHER = object()
_LABEL_KEYS = ("label", "labels", "target", "y")


def is_map_style(candidate: Any) -> bool:
    indexable = hasattr(candidate, "__getitem__") or _has_only_batches(candidate)
    return indexable and hasattr(candidate, "__len__") and not isinstance(candidate, str | bytes)


def _has_only_batches(candidate: Any) -> bool:
    """A loader has `__getitems__` too, but only to refuse it."""
    return hasattr(candidate, "__getitems__") and not isinstance(candidate, Iterable)


class SampleTable(Table):
    """A user's data set. A column is any key of its samples, or one of their parts, named x, y and w.

    Nothing is known of the content, so the fingerprint is of the class's name and the length.
    """

    threads = 1  # a user's code need not be safe on any

    def __init__(self, dataset: Any, keys: Sequence[str] = ()) -> None:
        self.columns = dict.fromkeys(keys, ColumnType("object"))
        self.dataset, self._count, self.name = dataset, len(dataset), type(dataset).__name__
        self.fingerprint = xxhash.xxh3_64_hexdigest(f"{self.name}:{self._count}".encode())
        self.layout = Layout((self._count,), (1,), 1.0, by_row=True)

    def __len__(self) -> int:
        return self._count

    def having(self, names: Sequence[str]) -> Table:
        return SampleTable(self.dataset, names)

    def maker(self, rows: Indices, seeds: Seeds) -> Callable[[int], Any]:
        """Row by row where it can be, so that each has its own seed."""
        together: list[Any] = []

        def make(index: int) -> Any:
            if not together and (sample := self._single(int(rows[index]))) is not _ONLY_TOGETHER:
                return sample
            if not together:
                together.extend(self._together(rows.tolist()))
            return together[index]

        return make

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        loaders = {at: lambda _, at=at: self.stored_values(rows, at) for at in columns}
        yield Cells(native_rows([None], len(rows), self.spelling), loaders=loaders)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        names = None if columns is None else [self.column_names.names[column] for column in columns]
        with random_state_kept():
            return [self._record(row, names) for row in rows.tolist()]

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any]:
        return np.array([np.asarray(*record.values()) for record in self.records(rows, [column])])

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        return rows.runs(_RUN)

    def labels(self, source: TableSource, rows: RowView) -> NDArray[Any]:
        """From a `targets` or `labels` attribute, as torchvision's data sets have; else from each sample."""
        for attribute in ("targets", "labels"):
            known = getattr(self.dataset, attribute, None)
            if known is not None and is_map_style(known) and len(known) == self._count:
                return np.asarray(known)[rows.rows()]
        (first,) = self.records(np.zeros(1, np.int64))
        if key := next((key for key in _LABEL_KEYS if key in first), None):
            return read_column(source, key, rows)
        raise ValueError(
            f"the labels of {self.name} are unknown. Give it a `labels` attribute, or (x, y) samples."
        )

    def _single(self, row: int) -> Any:
        if not hasattr(self.dataset, "__getitem__"):
            return _ONLY_TOGETHER
        try:
            return self.dataset[row]
        except NotImplementedError:  # as torch's base class raises
            if not hasattr(self.dataset, "__getitems__"):
                raise
        return _ONLY_TOGETHER

    def _together(self, rows: list[int]) -> list[Any]:
        samples = self.dataset.__getitems__(rows)
        # A tuple of tensors is a batch's columns, however many rows that has.
        is_batch = isinstance(samples, tuple) and all(getattr(part, "ndim", 0) for part in samples)
        if is_batch or isinstance(samples, Mapping) or len(samples) != len(rows):
            raise TypeError(
                f"{self.name}.__getitems__ must return a list with a sample for each index. If it returns "
                "a finished batch, put it in a stock DataLoader with collate_fn=lambda batch: batch."
            )
        return list(samples)

    def _record(self, row: int, names: Sequence[str] | None) -> dict[str, Any]:
        if (sample := self._single(row)) is _ONLY_TOGETHER:
            (sample,) = self._together([row])
        if not isinstance(sample, Mapping):
            sample = dict(zip("xyw", sample if isinstance(sample, tuple | list) else [sample], strict=False))
        for name in names or ():
            if name not in sample:
                raise ValueError(f"the samples of {self.name} have no {quoted(name)}, only {listed(sample)}.")
        return {name: sample[name] for name in (sample if names is None else names)}


class Originals:
    """Makes samples of pictures as a user's transform gets them. Row `i` is `numbering[i]` of `origin`."""

    def __init__(self, origin: TableSource, numbering: RowView) -> None:
        self._origin, self._numbering = origin, numbering
        self._others = replace(origin, decoder=origin.decoder.of(but_image(origin.decoder.schema.features)))

    def __call__(self, rows: Indices, seeds: Seeds) -> Callable[[int], Any]:
        origin, rows, decoder = self._origin, self._numbering.locate(rows), self._origin.decoder
        image, seeds = decoder.schema.image, seeds if origin.augments else None
        assert image
        others = gathered_rows(self._others, rows, seeds) if self._others.fields else {}
        samples = PictureSamples(decoder.schema.features, others)

        def make(index: int) -> Any:
            one = slice(index, index + 1)
            (cells,) = origin.table.cells(rows[one], [decoder.positions[image.name]])
            (picture,) = originals(image, decoder, cells, None if seeds is None else seeds[one])
            if isinstance(picture, Fault):
                raise origin.error_at(rows[one], picture, cells)
            return samples.sample(index, picture)

        return make
