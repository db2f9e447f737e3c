"""From what lies at a key in an HDF5 file to an array: through links, virtual arrays and raw files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from math import prod
from typing import Any

from rowfeed.errors import DataError, printable, quoted, warn
from rowfeed.formats.arrays.chunks import ChunkedArray
from rowfeed.formats.arrays.item import Item
from rowfeed.formats.arrays.library import MOST_LINKS, LibraryArray, circular, item_at
from rowfeed.formats.arrays.selections import UNLIMITED, Axis, axes_of
from rowfeed.formats.arrays.source_files import Prefix, SourceFiles
from rowfeed.formats.arrays.stored import FlatArray, StoredArray
from rowfeed.formats.arrays.virtual import Piece, RawArray, VirtualArray
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.files import Options
from rowfeed.storage.remote.urls import is_url

_ESCAPE = re.compile("%[b%]")  # in the name of a virtual array's source: a number, and the sign itself
_MOST_WASTE = 4  # values read from a source for each that is used
_LOOKED_PAST_FILES, _LOOKED_PAST = 1000, 16  # numbers after one that is absent: of local files, and others


class Opener:
    """Opens one array, and each of its sources once."""

    def __init__(self, storage_options: Options) -> None:
        self.files = SourceFiles(storage_options)
        self._items: dict[tuple[str, str], Item] = {}
        self._arrays: dict[tuple[str, str], StoredArray] = {}

    def followed(self, file: File, key: str) -> Item:
        """What lies at `key`, or at the end of its links."""
        item = self._item(file, key)
        for _ in range(MOST_LINKS):
            if "link" not in item.facts:
                return item
            name, target = item.facts["link"]
            found = self.files.find(name, item.file, "HDF5_EXT_PREFIX")
            if not found or "broken" in item.facts or not self._item(found, target).facts:
                raise _missing(item, name, target, found, "HDF5_EXT_PREFIX")
            item = self._item(found, target)
        raise circular(file, key)

    def array(self, item: Item, above: Sequence[tuple[str, str]] = ()) -> StoredArray:
        """`above` are the virtual arrays that lead here."""
        if (place := (item.file.identity, item.key)) in above:
            raise circular(item.file, item.key)
        if place not in self._arrays:
            self._arrays[place] = self._opened(item, [*above, place])
        return self._arrays[place]

    def _item(self, file: File, key: str) -> Item:
        if (place := (file.identity, key)) not in self._items:
            self._items[place] = item_at(file, key)
        return self._items[place]._replace(file=file)

    def _opened(self, item: Item, above: Sequence[tuple[str, str]]) -> StoredArray:
        if "mappings" in item.facts:
            return self._virtual(item, above)
        if "segments" in item.facts:
            return RawArray(item, [*self._segments(item)])
        if "offset" in item.facts:
            return FlatArray(item.file, item.key, item.shape, item.dtype, item.facts["offset"])
        return ChunkedArray(item, item.chunks) if item.chunks else LibraryArray(item)

    def _segments(self, item: Item) -> Iterator[tuple[File, int, int]]:
        left = prod(item.shape) * item.dtype.itemsize
        for name, offset, most in item.facts["segments"]:
            if not (length := min(most, left)):
                continue
            if not (file := self.files.find(name, item.file, "HDF5_EXTFILE_PREFIX")):
                raise _missing(item, name, None, None, "HDF5_EXTFILE_PREFIX")
            if offset + length > file.size:
                raise DataError(
                    f"{quoted(item.key)} in {printable(item.file.name)} needs {offset + length:,} bytes "
                    f"of this file, which has {file.size:,}. Was it cut short?",
                    path=file.name,
                )
            yield file, offset, length
            left -= length

    def _virtual(self, item: Item, above: Sequence[tuple[str, str]]) -> StoredArray:
        """Along an unlimited axis it reaches as far as its sources now do."""
        mappings, shape = item.facts["mappings"], item.shape

        def pieces_of(mapping: list[Any]) -> list[Piece]:
            return self._pieces(item, axes_of(mapping[2], item.shape), mapping, above)

        found = list(overlapped(pieces_of, mappings, item.file.concurrency))
        pieces = [piece for own in found for piece in own]
        ends = [
            (name, key, at, axis, own)
            for (name, key, filled, _), own in zip(mappings, found, strict=True)
            for at, axis in enumerate(axes_of(filled, shape))
            if axis.size == UNLIMITED
        ]
        for at in {at for _, _, at, _, _ in ends}:
            shape[at] = max((piece.filled[at].stop for piece in pieces), default=0)
        for name, key, at, axis, own in ends:
            next_index = axis.at(sum(piece.filled[at].size for piece in own))
            if _is_numbered(name, key) and (not own or next_index < max(shape[at], item.shape[at])):
                raise self._no_source(item, name, key, len(own))
            if next_index < shape[at]:
                warn(
                    f"{printable(item.file.name)}: {quoted(key)} in {quoted(name, None)} is shorter than the "
                    f"other sources of {quoted(item.key)}, which so holds its fill value in places."
                )
        return VirtualArray(item, shape, pieces)

    def _pieces(
        self, item: Item, filled: list[Axis], mapping: list[Any], above: Sequence[tuple[str, str]]
    ) -> list[Piece]:
        """One, or where the names are numbered, one for each block of the unlimited axis."""
        name, key, _, taken = mapping
        if not _is_numbered(name, key):
            if not (source := self._source(item, name, key, 0)):
                raise self._no_source(item, name, key, 0)
            return self._piece(filled, source, taken, above)
        pieces: list[Piece] = []
        for number in count():
            if not (source := self._source(item, name, key, number)):
                break
            block = [Axis(a.at(number * a.block), a.block) if a.size == UNLIMITED else a for a in filled]
            pieces += self._piece(block, source, taken, above)
        # HDF5 ends the array at the first that is absent.
        further = _LOOKED_PAST if is_url(item.file.name) or not _is_numbered(name) else _LOOKED_PAST_FILES
        if any(self._source(item, name, key, number + 1 + step) for step in range(further)):
            raise self._no_source(item, name, key, number)
        return pieces

    def _piece(
        self, filled: list[Axis], source: Item, selection: Any, above: Sequence[tuple[str, str]]
    ) -> list[Piece]:
        """It, or nothing if it is empty."""
        array = self.array(source, above)
        taken = axes_of(selection, array.shape)
        fits = len(taken) == len(array.shape)
        if fits and (growing := [at for at, axis in enumerate(taken) if axis.size == UNLIMITED]):
            taken[growing[0]] = grown = taken[growing[0]].below(array.shape[growing[0]])
            filled = [replace(axis, size=grown.size) if axis.size == UNLIMITED else axis for axis in filled]
        if not (wanted := prod(axis.size for axis in filled)):
            return []
        fits = fits and all(axis.stop <= size for axis, size in zip(taken, array.shape, strict=True))
        if not fits or wanted > prod(axis.size for axis in taken):
            raise DataError(
                f"{quoted(source.key)} has the shape {array.shape}, and is too small for what a virtual "
                "array takes from it. Make that array again.",
                path=source.file.name,
            )
        # Rows are read whole, so where little of each is used at a time, h5py reads just that part.
        kept = [replace(axis, start=0) for axis in taken if axis.size > 1]
        used = prod(axis.stop for axis in (kept if taken[0].size == 1 == filled[0].size else kept[1:]))
        if (
            kept
            and prod(array.row_shape) > _MOST_WASTE * used
            and not isinstance(array, VirtualArray | RawArray)
        ):
            box = [slice(axis.start, axis.stop) if axis.size > 1 else axis.start for axis in taken]
            array, taken = LibraryArray(source, box), kept
        return [Piece(filled, array, taken)]

    def _source(self, item: Item, name: str, key: str, number: int) -> Item | None:
        file = self.files.find(_spelled(name, number), item.file, "HDF5_VDS_PREFIX")
        source = self.followed(file, _spelled(key, number)) if file else None
        return source if source and "shape" in source.facts else None

    def _no_source(self, item: Item, name: str, key: str, number: int) -> DataError:
        name, key = _spelled(name, number), _spelled(key, number)
        return _missing(
            item, name, key, self.files.find(name, item.file, "HDF5_VDS_PREFIX"), "HDF5_VDS_PREFIX"
        )


def _is_numbered(*names: str) -> bool:
    return any("%b" in _ESCAPE.findall(name) for name in names)


def _spelled(name: str, number: int) -> str:
    return _ESCAPE.sub(lambda found: str(number) if found[0] == "%b" else "%", name)


def _missing(item: Item, name: str, key: str | None, found: File | None, prefix: Prefix) -> DataError:
    source = f"{quoted(key)} in " * bool(key) + ("this file" if name == "." else quoted(name, None))
    elsewhere = "" if is_url(item.file.name) else f", or name its folder in {prefix}"
    cause = (
        "there is no such array" if found else f"that file was not found. Put it beside this one{elsewhere}"
    )
    return DataError(f"{quoted(item.key)} takes its values from {source}, and {cause}.", path=item.file.name)
