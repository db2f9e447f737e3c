"""A stream's pictures and clips wait in its windows as they are stored, and are decoded last.

Decoded, a window would hold too few to mix, and a few kilobytes of paths would become gigabytes.
"""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from rowfeed.arrays import UNWEIGHED, Arrays, Field, Indices, Ragged
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.media.cell import NO_PATH, MediaCell, stored_media
from rowfeed.schema.ops.cells import Cells, native_rows

ROW_ID = "\0row id"
_NAME_BYTES = 128


class WaitingFiles:
    """Divides a decoder's work: `first` has the features that read no files, and `last` the others."""

    def __init__(self, decoder: Decoder) -> None:
        features = decoder.schema.features
        self.first = decoder.of(feature for feature in features if not feature.media_columns)
        self.last = decoder.of(feature for feature in features if feature.media_columns)
        self._keys = {at: (f"\0files {at}", f"{UNWEIGHED} {at}") for at in decoder.media_columns}

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        sizes = int(stored_row_bytes / len(self._keys)) + 1, _NAME_BYTES
        pair = [Field(np.dtype(np.uint8), (size,), ragged=True) for size in sizes]
        own = {key: field for keys in self._keys.values() for key, field in zip(keys, pair, strict=True)}
        return self.first.fields(stored_row_bytes) | {ROW_ID: Field(np.dtype(np.int64))} | own

    def decode(self, cells: Cells, out: Arrays, ids: Indices) -> list[Fault]:
        """As `Decoder.decode`. A row that has no file is found here, where its line is still known."""
        lacking = []
        for at, (contents, names) in self._keys.items():
            found = [cell or MediaCell(None, problem=NO_PATH) for cell in stored_media(cells, at)]
            lacking += [
                cell.fault(row, at, "the file is missing.")
                for row, cell in enumerate(found)
                if isinstance(cell, MediaCell) and cell.content is None
            ]
            stored = [cell.encode() if isinstance(cell, str) else cell.read() or b"" for cell in found]
            said = [b"" if isinstance(cell, str) else json.dumps(cell[1:]).encode() for cell in found]
            out[contents], out[names] = Ragged.of_bytes(stored), Ragged.of_bytes(said)
        out[ROW_ID][:] = ids
        return sorted({fault.row: fault for fault in (*lacking, *self.first.decode(cells, out))}.values())

    def parted(self, arrays: Arrays) -> tuple[Arrays, Cells]:
        """The arrays that are decoded already, and the cells that `last` is for."""
        others = {name: array for name, array in arrays.items() if name != ROW_ID}
        loaders = {at: partial(_unpacked, *map(others.pop, keys)) for at, keys in self._keys.items()}
        native = native_rows([None] * (max(self._keys) + 1), len(arrays[ROW_ID]), self.last.schema.spelling)
        return others, Cells(native, loaders=loaders)


def _unpacked(contents: Ragged, names: Ragged, _: None) -> Iterator[MediaCell | str]:
    """A row without a name is a path."""
    for content, name in zip(_each(contents), _each(names), strict=True):
        yield MediaCell(content, *json.loads(name)) if name else content.decode()


def _each(rows: Ragged) -> Iterator[bytes]:
    spans = zip(rows.starts.tolist(), rows.lengths.tolist(), strict=True)
    return (rows.values[start : start + length].tobytes() for start, length in spans)
