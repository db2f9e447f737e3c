"""Image files as a table: a path, any labels, and the other columns of a table that lists them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Indices, allocate
from rowfeed.errors import DataError, printable, warn
from rowfeed.formats.images.lists import ImageList
from rowfeed.order.layout import Layout
from rowfeed.order.views import AllRows, Listed
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.schema.features.media.image import FULL_BITS, Image, extremes, opened, pillow_settings
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.schema import Schema
from rowfeed.storage.fingerprint import evenly_spaced
from rowfeed.table.media import MediaTable, Moments
from rowfeed.table.queries import read_column
from rowfeed.table.source import TableSource
from rowfeed.table.table import RowLocation

_SAMPLED_IMAGES = 16
_USUAL_BITS = (8, 10, 12, 14, FULL_BITS)


class ImageTable(MediaTable):
    row_noun = "image"

    def __init__(self, images: ImageList, recipe: Image, doubts_bits: bool) -> None:
        super().__init__(images.name, "path", images.labels)
        self._paths, self._listing, self._faults = images.paths, images.listing, images.faults
        if not len(self):
            raise DataError("there are no images.", path=self.name)
        if listing := images.listing:
            others = {name: ColumnType("object") for name in listing.columns if name not in self.columns}
            self.columns, self.files = {**self.columns, **others}, listing.files
            self.spelling, self.broken = listing.spelling, np.array(sorted(self._faults), np.int64)
        sampled = self._paths.contents(evenly_spaced(len(self), _SAMPLED_IMAGES))
        sample = [MediaCell(content).read() or b"" for content in sampled]
        self._doubt(sample, recipe, doubts_bits)
        size = max(1, sum(map(len, sample)) / len(sample))
        self.layout = Layout((len(self),), (1,), size, by_row=True, concurrency=self._paths.concurrency)
        self.fingerprint, self._sample = "", b"".join([self._paths.names_hash, *sample])

    def __len__(self) -> int:
        return len(self._paths)

    def _doubt(self, sample: list[bytes], recipe: Image, doubts_bits: bool) -> None:
        """Warn where the recipe would lose the pictures. `opened` itself does so for transparency."""
        highest = 0
        for content in sample:
            with suppress(DataError), opened(content, self.name, recipe) as image:
                highest = max(highest, int(extremes(image)[1]) if image.mode[0] == "I" else 0)
        bits = next(bits for bits in _USUAL_BITS if highest < 1 << bits)
        if doubts_bits and highest and bits < FULL_BITS:
            warn(
                f"{printable(self.name)}: the 16-bit images that were looked at reach only {highest:,} of "
                f"65,535, so they are read as dark, with few greys. Pass bits={bits} if white is "
                f"{(1 << bits) - 1:,}, or bits=16 if they are meant to be dark."
            )

    @cached_property
    def key(self) -> str:
        """It takes a look at every file, and so is worked out only for a pass that decodes them all."""
        digest = xxhash.xxh3_128(f"{self._paths.identity()}{pillow_settings()}{self._faults}".encode())
        for label in self.labels.values():
            digest.update(label.take(np.arange(len(self))).tobytes())
        return digest.hexdigest()

    def remembered(
        self, kind: str, key: Any, columns: Collection[int], compute: Callable[[], bytes]
    ) -> bytes:
        return super().remembered(kind, key, columns, compute) if 0 in columns else compute()

    def identify(self, decoder: Decoder) -> str:
        """The fingerprint, which holds every row's `y` and so has to wait for the schema."""
        digest, labels = xxhash.xxh3_128(self._sample), decoder.of([decoder.schema.target])
        for rows in self.runs(AllRows(len(self)), ()) if labels.columns else ():
            out = allocate(labels.fields(), len(rows))
            out["y"][[fault.row for fault in labels.decode(next(self.cells(rows, labels.columns)), out)]] = 0
            digest.update(out["y"].tobytes())
        self.fingerprint, self._sample = digest.hexdigest(), b""
        return self.fingerprint

    def media(self, rows: Indices, out: None) -> Iterator[MediaCell]:
        return map(MediaCell, self._paths.contents(rows.tolist()), map(self._paths.name, rows.tolist()))

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        (cells,) = super().cells(rows, columns)
        broken = np.flatnonzero(np.isin(rows, self.broken)).tolist() if self._faults else ()
        yield cells._replace(faults=[Fault(at, -1, "listing", self._faults[rows[at]]) for at in broken])

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any]:
        if not column:
            return np.array([self._paths.name(row) for row in rows.tolist()], object)
        if not self._listing or column <= len(self.labels):
            return super().stored_values(rows, column)
        as_it_is = TableSource(self._listing, Decoder(Schema(), {}), "")
        return read_column(as_it_is, self.column_names.names[column], Listed(rows))

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        others = [self.column_names.names[column] for column in columns or () if column > len(self.labels)]
        if not (self._listing and others):
            return super().records(rows, columns)
        found = self._listing.records(rows, [self._listing.column_names.positions[name] for name in others])
        own = super().records(rows, [column for column in columns or () if column <= len(self.labels)])
        return [theirs | ours for theirs, ours in zip(found, own, strict=True)]

    def label_moments(self) -> Moments:
        labels = np.column_stack([label.values.reshape(len(self), -1) for label in self.labels.values()])
        return labels.mean(axis=0, dtype=np.float64), labels.std(axis=0, dtype=np.float64)

    def locations(self, rows: Indices) -> list[RowLocation]:
        if not self._listing:
            return [RowLocation(self._paths.name(row), None, row) for row in rows.tolist()]
        pairs = zip(self._listing.locations(rows), rows.tolist(), strict=True)
        return [location._replace(row=row) if location.row is None else location for location, row in pairs]
