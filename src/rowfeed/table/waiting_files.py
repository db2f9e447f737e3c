"""A stream's pictures and clips wait in its windows as they are stored, and are decoded last.

Decoded, a window would hold too few to mix, and a few kilobytes of paths would become gigabytes.
"""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from rowfeed.arrays import Arrays, Field, Indices, Ragged
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.media.cell import NO_PATH, MediaCell, stored_media
from rowfeed.schema.ops.cells import Cells, native_rows

ROW_ID = "\0row id"
_HEADER_BYTES = 4


class WaitingFiles:
    """Divides a decoder's work: `first` has the features that read no files, and `last` the others."""

    def __init__(self, decoder: Decoder) -> None:
        features = decoder.schema.features
        self.first = decoder.of(feature for feature in features if not feature.media_columns)
        self.last = decoder.of(feature for feature in features if feature.media_columns)
        self._keys = {at: f"\0files {at}" for at in decoder.media_columns}

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        each = Field(np.dtype(np.uint8), (int(stored_row_bytes / len(self._keys)) + 1,), ragged=True)
        own = {ROW_ID: Field(np.dtype(np.int64)), **dict.fromkeys(self._keys.values(), each)}
        return self.first.fields(stored_row_bytes) | own

    def decode(self, cells: Cells, out: Arrays, ids: Indices) -> list[Fault]:
        """As `Decoder.decode`. A row that has no file is found here, where its line is still known."""
        lacking = []
        for at, key in self._keys.items():
            found = [cell or MediaCell(None, problem=NO_PATH) for cell in stored_media(cells, at)]
            lacking += [
                cell.fault(row, at, "the file is missing.")
                for row, cell in enumerate(found)
                if isinstance(cell, MediaCell) and cell.content is None
            ]
            out[key] = Ragged.of_bytes([*map(_packed, found)])
        out[ROW_ID][:] = ids
        return sorted({fault.row: fault for fault in (*lacking, *self.first.decode(cells, out))}.values())

    def parted(self, arrays: Arrays) -> tuple[Arrays, Cells]:
        """The arrays that are decoded already, and the cells that `last` is for."""
        others = {name: array for name, array in arrays.items() if name not in (ROW_ID, *self._keys.values())}
        loaders = {at: partial(_unpacked, arrays[key]) for at, key in self._keys.items()}
        native = native_rows([None] * (max(self._keys) + 1), len(arrays[ROW_ID]), self.last.schema.spelling)
        return others, Cells(native, loaders=loaders)


def _packed(cell: MediaCell | str) -> bytes:
    header = json.dumps(cell if isinstance(cell, str) else cell[1:]).encode()
    content = b"" if isinstance(cell, str) else cell.read() or b""
    return b"".join([len(header).to_bytes(_HEADER_BYTES), header, content])


def _unpacked(rows: Ragged, _: None) -> Iterator[MediaCell | str]:
    for start, length in zip(rows.starts.tolist(), rows.lengths.tolist(), strict=True):
        row = rows.values[start : start + length].data
        end = _HEADER_BYTES + int.from_bytes(row[:_HEADER_BYTES])
        header = json.loads(bytes(row[_HEADER_BYTES:end]))
        yield header if isinstance(header, str) else MediaCell(bytes(row[end:]), *header)
