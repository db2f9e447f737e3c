"""Files as a table: a path, any labels, and then a mask or the other columns of a table that lists them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Indices, Ragged, allocate
from rowfeed.errors import DataError, printable, warn
from rowfeed.formats.media.kinds import IMAGES
from rowfeed.formats.media.lists import FileList
from rowfeed.order.layout import Layout
from rowfeed.order.views import AllRows, Listed
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.media.picture_files import FULL_BITS, extremes, opened, pillow_settings
from rowfeed.schema.ops.cells import Cells, ColumnType, NativeColumn, text_cells
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import WHOLE_BYTES, File
from rowfeed.storage.fingerprint import evenly_spaced
from rowfeed.storage.path_list import PathList
from rowfeed.table.media.table import MediaTable, Moments
from rowfeed.table.queries import read_column
from rowfeed.table.source import TableSource
from rowfeed.table.table import Pass, RowLocation

PATH, MASK = "path", "mask"
_SAMPLED_FILES = 16
_USUAL_BITS = (8, 10, 12, 14, FULL_BITS)


class FileTable(MediaTable):
    """With `has_text`, expressions and joins can read each path, as it is from the folder on.

    `identify` gives it its fingerprint.
    """

    def __init__(self, files: FileList, has_text: bool = False) -> None:
        super().__init__(files.name, PATH, files.labels)
        self._paths, self._listing, self._faults = files.paths, files.listing, files.faults
        self._kind, self._masks, self._has_text = files.kind, files.masks, has_text
        self.row_noun, self.broken = files.kind.noun, np.array(sorted(self._faults), np.int64)
        if not len(self):
            raise DataError(f"there are no {self.row_noun}s.", path=self.name)
        if has_text:
            self.columns = {**self.columns, PATH: ColumnType("text")}
        if files.masks:
            self.columns = {**self.columns, MASK: ColumnType("object")}
        if listing := files.listing:
            others = {name: ColumnType("object") for name in listing.columns if name not in self.columns}
            self.columns, self.files = {**self.columns, **others}, listing.files
            self.spelling = listing.spelling
        sampled = [*map(self._start_of, _media(self._paths, evenly_spaced(len(self), _SAMPLED_FILES)))]
        self.fingerprint, self._sample = "", [start for start, _ in sampled]
        size = max(1, sum(size for _, size in sampled) / len(sampled))
        self.layout = Layout((len(self),), (1,), size, by_row=True, concurrency=self._paths.concurrency)

    def __len__(self) -> int:
        return len(self._paths)

    def _start_of(self, cell: MediaCell) -> tuple[bytes, int]:
        """And the whole file's size. A clip may be hours long."""
        if isinstance(file := cell.content, File) and self._kind != IMAGES:
            return file.head(WHOLE_BYTES), file.size
        content = cell.read() or b""
        return content if self._kind == IMAGES else content[:WHOLE_BYTES], len(content)

    def doubt(self, recipe: Image, doubts_bits: bool) -> None:
        """Warn where the recipe would lose the pictures. `opened` itself does so for transparency."""
        highest = 0
        for content in self._sample:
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
        """It takes a look at every file, and so is worked out only where something is to be cached."""
        settings = pillow_settings() if self._kind == IMAGES else ""
        digest = xxhash.xxh3_128(f"{self._paths.identity()}{settings}{self._faults}".encode())
        digest.update(self._masks.identity().encode() if self._masks else b"")
        for label in self.labels.values():
            digest.update(label.take(np.arange(len(self))).tobytes())
        return digest.hexdigest()

    def remembered(
        self, kind: str, key: Any, columns: Collection[int], compute: Callable[[], bytes], *passes: Pass
    ) -> bytes:
        return super().remembered(kind, key, columns, compute, *passes) if 0 in columns else compute()

    def identify(self, decoder: Decoder | None = None) -> str:
        """The fingerprint, which holds every row's label: as `decoder` gives it, or else as it is stored."""
        digest = xxhash.xxh3_128(b"".join([self._paths.names_hash, *self._sample]))
        digest.update(self._masks.names_hash if self._masks else b"")
        labels = decoder and decoder.of([decoder.schema.target])
        for rows in self.runs(AllRows(len(self)), ()):
            if labels is None:
                digest.update(b"".join(label.take(rows).tobytes() for label in self.labels.values()))
            elif labels.columns:
                out = allocate(labels.fields(), len(rows))
                faults = labels.decode(next(self.cells(rows, labels.columns)), out)
                out["y"][[fault.row for fault in faults]] = 0
                digest.update(out["y"].tobytes())
        self.fingerprint, self._sample = digest.hexdigest(), []
        return self.fingerprint

    def media(self, rows: Indices, out: None) -> Iterator[MediaCell]:
        return _media(self._paths, rows.tolist())

    def native(self, rows: Indices, columns: Collection[int]) -> list[NativeColumn | None]:
        native = super().native(rows, columns) + [None] * bool(self._masks)
        if self._has_text and 0 in columns:
            paths = [self._paths.path(row).encode(errors="backslashreplace") for row in rows.tolist()]
            native[0] = text_cells(Ragged.of_bytes(paths))
        return native

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        (cells,) = super().cells(rows, columns)
        broken = np.flatnonzero(np.isin(rows, self.broken)).tolist() if self._faults else ()
        masks = {1 + len(self.labels): partial(self._masks_of, rows)} if self._masks else {}
        yield cells._replace(
            faults=[Fault(at, -1, "listing", self._faults[rows[at]]) for at in broken],
            loaders={**cells.loaders, **masks},
            picked=lambda places: next(self.cells(rows[places], columns)),
            records=partial(self.records, rows),
        )

    def _masks_of(self, rows: Indices, out: None) -> Iterator[MediaCell]:
        assert self._masks
        return _media(self._masks, rows.tolist())

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any]:
        if 0 < column <= len(self.labels):
            return super().stored_values(rows, column)
        if paths := self._masks if column else self._paths:
            return np.array([paths.name(row) for row in rows.tolist()], object)
        assert self._listing
        as_it_is = TableSource(self._listing, Decoder(Schema(), {}), "")
        return read_column(as_it_is, self.column_names.names[column], Listed(rows))

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        if not self._listing:
            return super().records(rows, range(len(self.columns)) if columns is None else columns)
        others = [self.column_names.names[column] for column in columns or () if column > len(self.labels)]
        if not others:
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


def _media(paths: PathList, rows: Collection[int]) -> Iterator[MediaCell]:
    return map(MediaCell.of, paths.contents(rows), map(paths.name, rows))
