"""A stream's pictures and clips wait in its windows as they are stored, and are decoded last.

Decoded, a window would hold too few to mix, and a few kilobytes of paths would become gigabytes.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rowfeed.arrays import HELD_KEY, Arrays, Field, Indices, Ragged
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.media.cell import NO_PATH, MediaCell, stored_media
from rowfeed.schema.ops.cells import Cells, native_rows
from rowfeed.storage.file import File

ROW_ID = "\0row id"
_CELL_BYTES = 300  # with its name, whose own length must not decide what a window holds, or a move would


class WaitingFiles:
    """Divides a decoder's work: `first` has the features that read no files, and `last` the others.

    A column waits as a `Ragged` of one cell for each row, so that a shuffle copies no files.
    """

    def __init__(self, decoder: Decoder) -> None:
        features = decoder.schema.features
        self.first = decoder.of(feature for feature in features if not feature.media_columns)
        self.last = decoder.of(feature for feature in features if feature.media_columns)
        self._keys = {at: f"\0files {at}" for at in decoder.media_columns}

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        size = int(stored_row_bytes / len(self._keys)) + _CELL_BYTES
        own = dict.fromkeys(self._keys.values(), Field(np.dtype(np.uint8), (size,), ragged=True))
        own |= dict.fromkeys((ROW_ID, HELD_KEY), Field(np.dtype(np.int64)))
        return self.first.fields(stored_row_bytes) | own

    def decode(self, cells: Cells, out: Arrays, ids: Indices) -> list[Fault]:
        """As `Decoder.decode`. A row that has no file is found here, where its line is still known."""
        lacking = []
        out[ROW_ID][:], out[HELD_KEY][:] = ids, 0
        for at, key in self._keys.items():
            found = [cell or MediaCell(None, problem=NO_PATH) for cell in stored_media(cells, at)]
            lacking += [
                cell.fault(row, at, "the file is missing.")
                for row, cell in enumerate(found)
                if isinstance(cell, MediaCell) and cell.content is None
            ]
            out[key] = Ragged.packed(np.fromiter(found, object, len(found)), np.ones(len(found), np.int64))
            out[HELD_KEY] += np.fromiter(map(_size, found), np.int64, len(found))
        return sorted({fault.row: fault for fault in (*lacking, *self.first.decode(cells, out))}.values())

    def parted(self, arrays: Arrays) -> tuple[Arrays, Cells]:
        """The arrays that are decoded already, and the cells that `last` is for."""
        others = {name: array for name, array in arrays.items() if name not in (ROW_ID, HELD_KEY)}
        loaders = {at: partial(_cells, others.pop(key)) for at, key in self._keys.items()}
        native = native_rows([None] * (max(self._keys) + 1), len(arrays[ROW_ID]), self.last.schema.spelling)
        return others, Cells(native, loaders=loaders)


def _size(cell: MediaCell | str) -> int:
    content = None if isinstance(cell, str) else cell.content
    return _CELL_BYTES + (content.size if isinstance(content, File) else len(content or b""))


def _cells(rows: Ragged, _: None) -> Iterator[MediaCell | str]:
    return iter(rows.values[rows.starts])
