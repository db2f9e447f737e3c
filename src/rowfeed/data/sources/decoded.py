"""The source behind `Dataset.cache()`: another source's rows, decoded once."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed import __version__, _core
from rowfeed.arrays import (
    BUCKET_KEY,
    Arrays,
    Field,
    Indices,
    Ragged,
    Seeds,
    allocate,
    ragged_lengths,
    row_bytes,
)
from rowfeed.order.layout import BLOCK_BYTES, Layout
from rowfeed.order.views import AllRows, Listed, RowView
from rowfeed.schema.features.text import Text
from rowfeed.schema.infer.tokenizers import sampling_setting
from rowfeed.storage.cache import DamagedEntry, cached, check_room
from rowfeed.storage.local import CachedFile
from rowfeed.storage.remaking import Remake
from rowfeed.table.source import TableSource
from rowfeed.threads import ordered_map, usable_cores

# About the rows of a block of text. Larger blocks make a larger window, which costs more than they save.
_BLOCK_BYTES = BLOCK_BYTES // 2
_BATCH_BYTES = 2 << 20
_BUILD_BYTES = 128 << 20  # decoded at once, unless a single block of the origin is larger
_LABEL_RUN = 1 << 20
FORMAT_VERSION = 2
_ROWS, _PLACES = "rows.arrows", "places.npy"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_GAP_BYTES = 2048  # reading this much more costs less than another system call

_Filler: TypeAlias = Callable[[Indices, NDArray[Any]], None]
"""Reads some rows of one buffer, given its offset in each record batch, into an array."""


def rows_to_cache(origin: TableSource, view: RowView) -> tuple[RowView, RowView]:
    """The ascending rows that a cache of `view` numbers, and the view of those that equals `view`."""
    if view.key == origin.usable.key:
        return AllRows(len(origin)), view
    rows, places = view.for_reading()
    return rows, AllRows(len(view)) if isinstance(places, slice) else Listed(places)


def labels_of(rows: RowView, field: Field, read: Callable[[Indices, Arrays], None]) -> NDArray[Any]:
    """The `y` of rows in any order, where `read` fills it for ascending ones."""
    labels, size = np.empty((len(rows), *field.shape), field.dtype), max(1, _LABEL_RUN // prod(field.shape))
    for number, wanted in enumerate(rows.runs(size)):
        order, run = np.argsort(wanted), allocate({"y": field}, len(wanted))
        read(wanted[order], run)
        labels[number * size + order] = run["y"]
    return labels


class DecodedSource:
    """Row `i` is row `numbering[i]` of `origin`."""

    def __init__(self, origin: TableSource, numbering: RowView) -> None:
        self._origin, self._numbering, self.fields = origin, numbering, origin.fields
        self._tokenized = [text for text in origin.decoder.schema.texts if _has_lasting_ids(text)]
        kept = {
            name: Field(np.dtype(np.int32), ragged=True) for t in self._tokenized for name in t.field_names
        }
        # `fields` stay those of the text, which sizes the blocks and windows that saved states refer to.
        self._kept = {**self.fields, **kept, **({BUCKET_KEY: Field(np.dtype(np.int64))} if kept else {})}
        has_bad_rows = isinstance(numbering, AllRows)
        self._stored = origin.usable if has_bad_rows else AllRows(len(self))
        size = row_bytes(self.fields)
        self.layout = Layout((len(self),), (max(1, _BLOCK_BYTES // size),), size, by_row=origin.layout.by_row)
        self.key = f"{origin.key}/{numbering.key}/{self._stored.key}"
        self._file = cached(
            "decoded",
            [FORMAT_VERSION, __version__, self.key],
            self._build,
            lambda folder: DecodedFile(folder, self._kept, len(self._stored)),
            about=origin.name,
            files=origin.table.files,
        )
        self._remake = Remake([self._file], partial(_decoded_again, origin, numbering))

    def __len__(self) -> int:
        return len(self._numbering)

    def read(self, rows: Indices, out: Arrays, seeds: Seeds = None) -> None:
        if self._tokenized:
            out[BUCKET_KEY] = np.empty(len(rows), np.int64)
        self._file.read(self._stored.rank(rows), out, self._kept)

    def tokens(self, name: str) -> "CachedTokens | None":
        """The field `name`, if it holds ids and not text."""
        return CachedTokens(self._file, self._stored, name) if self._kept[name].dtype == np.int32 else None

    def lengths(self, rows: Indices, name: str) -> Indices:
        """Of a ragged field, for ascending `rows`."""
        return CachedTokens(self._file, self._stored, name).token_counts(rows)

    def labels(self, rows: RowView) -> NDArray[Any]:
        return labels_of(
            rows, self.fields["y"], lambda run, out: self._file.read(self._stored.rank(run), out, ["y"])
        )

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
        if self._tokenized:
            arrays[BUCKET_KEY] = ragged_lengths(arrays)
        for text in self._tokenized:
            arrays = text.with_ids(arrays)
        return serialized(arrays)


def _decoded_again(origin: TableSource, numbering: RowView) -> list["DecodedFile"]:
    return [DecodedSource(origin, numbering)._file]


def _has_lasting_ids(text: Text) -> bool:
    """A function may change between runs with nothing to show for it, and a sampler must draw anew."""
    return text.tokenizer == "huggingface" and not sampling_setting(text)


class CachedTokens(NamedTuple):
    """One field of ids, read as a `TokenStore` is."""

    file: "DecodedFile"
    stored: RowView
    name: str

    def token_counts(self, rows: Indices) -> Indices:
        begins, ends = self.file.bounds(self.stored.rank(rows), self.name)
        return ends - begins

    def token_spans(self, rows: Indices, starts: Indices, counts: Indices) -> NDArray[Any]:
        rows = self.stored.rank(rows)
        begins = self.file.bounds(rows, self.name)[0] + starts
        return self.file.values(self.name, rows, begins, begins + counts).values


def serialized(arrays: Arrays) -> tuple[pa.Schema, pa.Buffer, list[int]]:
    """One record batch: its schema, its bytes, and its row count followed by its buffers' offsets."""
    batch = pa.record_batch({name: _to_arrow(arrays[name]) for name in sorted(arrays)})
    message = batch.serialize()
    places = [len(batch)]
    # Parsing copies nothing, so the buffers' addresses tell where Arrow put them.
    for column in pa.ipc.read_record_batch(message, batch.schema).columns:
        bounds = [column.buffers()[1]] if pa.types.is_large_list(column.type) else []
        buffers = [*bounds, column.buffers()[-1]]
        places += [buffer.address - message.address if buffer else 0 for buffer in buffers]
    return batch.schema, message, places


def write_decoded(folder: Path, batches: Iterable[tuple[pa.Schema, pa.Buffer, list[int]]]) -> None:
    table: list[list[int]] = []
    with (folder / _ROWS).open("wb") as file:
        for schema, message, (count, *offsets) in batches:
            if not table:
                file.write(schema.serialize())
            table.append([count, *(file.tell() + offset for offset in offsets)])
            file.write(message)
        file.write(_END_OF_STREAM)
    np.save(folder / _PLACES, np.array(table, np.int64))


class DecodedFile:
    """Reads what `write_decoded` wrote. It pickles and is safe on threads."""

    def __init__(self, folder: Path, fields: Mapping[str, Field], count: int) -> None:
        self._file, self._fields = CachedFile(folder / _ROWS), fields
        self._gap = _GAP_BYTES // row_bytes(fields)
        try:
            counts, *columns = np.load(folder / _PLACES, allow_pickle=False).T.copy()
            buffers = [(name, part) for name in sorted(fields) for part in _parts(fields[name])]
            self._starts: dict[tuple[str, str], Indices] = dict(zip(buffers, columns, strict=True))
        except (ValueError, EOFError) as error:
            raise DamagedEntry from error
        self._edges = np.concatenate([[0], np.cumsum(counts)])
        if self._edges[-1] != count:
            raise DamagedEntry

    def read(self, rows: Indices, out: Arrays, names: Iterable[str]) -> None:
        """Fill `out` with these fields of the ascending `rows`."""
        fill = self._filler(rows)
        for name in names:
            if self._fields[name].ragged:
                out[name] = self.values(name, rows, *self._bounds(fill, len(rows), name))
            else:
                fill(self._starts[name, "values"], out[name])

    def bounds(self, rows: Indices, name: str) -> tuple[Indices, Indices]:
        """Where the values of a ragged field's rows begin and end, within their record batches."""
        return self._bounds(self._filler(rows), len(rows), name)

    def _bounds(self, fill: _Filler, count: int, name: str) -> tuple[Indices, Indices]:
        begins, ends = np.empty((2, count), np.int64)
        fill(self._starts[name, "bounds"], begins)
        fill(self._starts[name, "bounds"] + ends.itemsize, ends)
        return begins, ends

    def _filler(self, rows: Indices) -> _Filler:
        starts, lengths, places = _core.coalesce(rows, rows + 1, self._gap)
        batches, firsts, counts = self._pieces(starts, starts + lengths)
        is_exact = np.array_equal(places, np.arange(counts.sum()))

        def fill(offsets: Indices, target: NDArray[Any]) -> None:
            size = target.itemsize * prod(target.shape[1:])
            spare = target if is_exact else np.empty((counts.sum(), *target.shape[1:]), target.dtype)
            self._file.read_ranges(offsets[batches] + firsts * size, counts * size, _bytes_of(spare))
            if not is_exact:
                _core.gather(spare, places, target)

        return fill

    def _batches_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self._edges, rows, side="right") - 1

    def _pieces(self, starts: Indices, stops: Indices) -> tuple[Indices, Indices, Indices]:
        """Runs of rows, cut at the edges of record batches: each piece's batch, first row there, and size."""
        first = self._batches_of(starts)
        spans = self._batches_of(stops - 1) - first + 1
        batches = _core.expand_ranges(first, spans)
        low = np.maximum(np.repeat(starts, spans), self._edges[batches])
        high = np.minimum(np.repeat(stops, spans), self._edges[batches + 1])
        return batches, low - self._edges[batches], high - low

    def values(self, name: str, rows: Indices, begins: Indices, ends: Indices) -> Ragged:
        """Those between `bounds`. They lie end to end, unless some overlap."""
        dtype = self._fields[name].dtype
        base = self._starts[name, "values"][self._batches_of(rows)]
        # An empty row has nothing to read, and its batch may have no buffer to point into.
        filled = ends > begins
        offsets, lengths, places = _core.coalesce(
            (base + begins * dtype.itemsize)[filled], (base + ends * dtype.itemsize)[filled], 0
        )
        starts = np.zeros(len(rows), np.int64)
        starts[filled] = places // dtype.itemsize
        return Ragged(self._file.read_ranges(offsets, lengths).view(dtype), starts, ends - begins)


def _parts(field: Field) -> tuple[str, ...]:
    return ("bounds", "values") if field.ragged else ("values",)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def _to_arrow(array: Any) -> pa.Array:
    if isinstance(array, Ragged):
        packed = array.compact()
        return pa.LargeListArray.from_arrays(np.append(packed.starts, len(packed.values)), packed.values)
    # Arrow packs booleans into bits and has no complex numbers, so those are kept as their bytes.
    values = array.reshape(-1) if array.dtype.kind in "iuf" else _bytes_of(array)
    if array.ndim == 1 and len(values) == len(array):
        return pa.array(values)
    width = len(values) // len(array)
    kind = pa.list_(pa.from_numpy_dtype(values.dtype), width)
    return pa.Array.from_buffers(kind, len(array), [None], children=[pa.array(values)])
