"""Where each row of a text file starts, in three bytes a row.

The file holds the low 24 bits of each offset. The rest come from `wraps`: for each multiple of 2^24, the
first row that starts at or after it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.local import LocalCopy

_NAME = "row-starts"
_BITS, _WIDTH, _WORD = 24, 3, 8
_ENTRY = np.dtype([("low", "<u2"), ("high", "u1")])
_NEAR_BYTES = 2048
_FEW_READS = 8


class IndexWriter:
    """Takes the start of each row, in order, and last the end of the file."""

    def __init__(self, folder: Path) -> None:
        self.wraps: list[int] = []
        self._path, self._rows = folder / _NAME, 0

    def __enter__(self) -> Self:
        self._out = self._path.open("wb")
        return self

    def extend(self, starts: Indices) -> None:
        if len(starts):
            passed = np.arange(len(self.wraps) + 1, (starts[-1] >> _BITS) + 1) << _BITS
            self.wraps += (self._rows + starts.searchsorted(passed)).tolist()
            stored = np.empty(len(starts), _ENTRY)
            stored["low"], stored["high"] = starts, starts >> 16
            self._out.write(stored.tobytes())
            self._rows += len(starts)

    def __exit__(self, *_: Any) -> None:
        with self._out:
            self._out.write(bytes(_WORD))  # so that a whole word can be read at any row


class RowIndex:
    def __init__(self, folder: Path, of: Sequence[File], rows: int, wraps: Indices) -> None:
        self.rows, self._of, self._wraps = rows, of, wraps
        self._file = LocalCopy(folder / _NAME, of[0], _NAME)
        self._kept: Bytes | None = None

    def extents(self, rows: Indices, base: int, size: int, *, keep: bool) -> tuple[Indices, Indices]:
        """Where these ascending rows start and end, in the file of `size` bytes that begins at `base`.

        With `keep`, the first scattered request loads the whole index, which saves a read for each row.
        """
        at, kept = rows * _WIDTH, self._kept
        if kept is None:
            offsets, lengths, positions = _core.coalesce(at, at + _WORD, _NEAR_BYTES)
            if keep and len(offsets) > max(_FEW_READS, len(rows) // 8):
                kept = self._kept = self._read([0], [self._file.size])
        stored, at = (self._read(offsets, lengths), positions) if kept is None else (kept, at)
        return _core.row_extents(stored, at, rows, self._wraps, base, size)

    def _read(self, offsets: ArrayLike, lengths: ArrayLike) -> Bytes:
        try:
            return self._file.read_ranges(offsets, lengths)
        except DataError:
            # A change to any of the files removes the index, and is what the user should hear of.
            for file in self._of:
                file.check_unchanged()
            raise

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}
