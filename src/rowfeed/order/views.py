"""Which rows of a source a data set holds. A view is arithmetic over another view wherever it can be."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices

_STRATUM = 64  # rows, as in `_core.choose_rows`
_SET_BITS = np.array([byte.bit_count() for byte in range(256)], np.uint8)
_LOWEST_FIRST = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


class RowView(ABC):
    """Some rows of a source, in some order. Equal keys mean equal rows."""

    key: str
    ascending: bool = True  # a row may still repeat

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def locate(self, indices: Indices) -> Indices:
        """The source's row numbers for these positions in the view."""

    @abstractmethod
    def rank(self, rows: Indices) -> Indices:
        """How many of the view's rows lie before each of these source rows. For ascending views only."""

    def rows(self) -> Indices:
        """Every row number, at 8 bytes each."""
        return self.locate(np.arange(len(self)))

    def runs(self, size: int) -> Iterator[Indices]:
        """Every row number, `size` at a time."""
        return (self.locate(np.arange(at, min(at + size, len(self)))) for at in range(0, len(self), size))

    def in_file_order(self) -> "RowView":
        return self if self.ascending else Listed(np.sort(self.rows()))

    def for_reading(self) -> tuple["RowView", Indices | slice]:
        """Ascending rows that hold these, and where each of these lies among them."""
        if self.ascending:
            return self, slice(None)
        distinct, places = np.unique(self.rows(), return_inverse=True)
        return Listed(distinct), places


class AllRows(RowView):
    def __init__(self, count: int) -> None:
        self.key, self._count = f"all:{count}", count

    def __len__(self) -> int:
        return self._count

    def locate(self, indices: Indices) -> Indices:
        return indices

    def rank(self, rows: Indices) -> Indices:
        return np.minimum(rows, self._count)


class Listed(RowView):
    """The given source rows, in the given order."""

    def __init__(self, rows: Indices) -> None:
        self._rows = np.ascontiguousarray(rows, np.int64)
        self.key = f"listed:{_digest(self._rows)}"
        self.ascending = bool((self._rows[1:] >= self._rows[:-1]).all())

    def __len__(self) -> int:
        return len(self._rows)

    def locate(self, indices: Indices) -> Indices:
        return self._rows[indices]

    def rank(self, rows: Indices) -> Indices:
        return np.searchsorted(self._rows, rows)


class _Part(RowView):
    """Some positions of a parent view, in the parent's order."""

    def __init__(self, parent: RowView, count: int, rule: str) -> None:
        self._parent, self._count = parent, count
        self.key, self.ascending = f"{parent.key}/{rule}", parent.ascending

    def __len__(self) -> int:
        return self._count

    def locate(self, indices: Indices) -> Indices:
        return self._parent.locate(self._positions(indices))

    def rank(self, rows: Indices) -> Indices:
        return self._count_before(self._parent.rank(rows))

    @abstractmethod
    def _positions(self, indices: Indices) -> Indices: ...

    @abstractmethod
    def _count_before(self, positions: Indices) -> Indices: ...


class RowRange(_Part):
    """Positions `start` to `stop`."""

    def __init__(self, parent: RowView, start: int, stop: int) -> None:
        super().__init__(parent, stop - start, f"span:{start}:{stop}")
        self._start = start

    def _positions(self, indices: Indices) -> Indices:
        return indices + self._start

    def _count_before(self, positions: Indices) -> Indices:
        return np.clip(positions - self._start, 0, self._count)


class Without(_Part):
    """All positions but a few, which ascend."""

    def __init__(self, parent: RowView, left_out: Indices) -> None:
        super().__init__(parent, len(parent) - len(left_out), f"without:{_digest(left_out)}")
        self._left_out = left_out
        self._kept_before = left_out - np.arange(len(left_out))

    def _positions(self, indices: Indices) -> Indices:
        return indices + np.searchsorted(self._kept_before, indices, side="right")

    def _count_before(self, positions: Indices) -> Indices:
        return positions - np.searchsorted(self._left_out, positions)


class Drawn(_Part):
    """`chosen` positions drawn evenly from the whole parent or, with `rest`, those that were not drawn."""

    def __init__(self, parent: RowView, chosen: int, seed: int, *, rest: bool = False) -> None:
        count = len(parent) - chosen if rest else chosen
        super().__init__(parent, count, f"{'rest' if rest else 'drawn'}:{chosen}:{seed}")
        self._draw = (len(parent), chosen, seed, rest)

    def _positions(self, indices: Indices) -> Indices:
        return _core.choose_rows(np.ascontiguousarray(indices), *self._draw)

    def _count_before(self, positions: Indices) -> Indices:
        # Each stratum gives its share, so the answer lies within a stratum of the even estimate.
        estimate = (positions * (self._count / max(1, len(self._parent)))).astype(np.int64)
        low = np.maximum(estimate - _STRATUM, 0)
        high = np.minimum(estimate + _STRATUM, self._count)
        while (undecided := low < high).any():
            middle = (low + high) // 2
            before = undecided & (self._positions(np.minimum(middle, self._count - 1)) < positions)
            low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
        return low


class Marked(_Part):
    """The positions where `mask` is true, kept in two bits a row."""

    def __init__(self, parent: RowView, mask: NDArray[np.bool_] | NDArray[np.uint8]) -> None:
        """`mask` may be the bytes of `np.packbits`."""
        bits = np.packbits(mask) if mask.dtype == np.bool_ else mask
        words = np.zeros((len(parent) // 64 + 1, 8), np.uint8)
        words.reshape(-1)[: len(bits)] = bits
        self._before = np.concatenate([[0], np.cumsum(_SET_BITS[words].sum(axis=1, dtype=np.int64))])
        super().__init__(parent, int(self._before[-1]), f"marked:{_digest(words)}")
        self._words = _LOWEST_FIRST[words].view(np.uint64).reshape(-1)

    def _positions(self, indices: Indices) -> Indices:
        return _core.marked_rows(np.ascontiguousarray(indices, np.int64), self._words, self._before)

    def _count_before(self, positions: Indices) -> Indices:
        words, bits = np.divmod(positions, 64)
        earlier = self._words[words] & ((np.uint64(1) << bits.astype(np.uint64)) - np.uint64(1))
        counts: Indices = self._before[words] + _SET_BITS[earlier.view(np.uint8)].reshape(-1, 8).sum(
            axis=1, dtype=np.int64
        )
        return counts


class Spans(_Part):
    """Some ascending runs of positions."""

    def __init__(self, parent: RowView, starts: Indices, lengths: Indices) -> None:
        self.starts, self.lengths, self._before = starts, lengths, np.cumsum(lengths) - lengths
        super().__init__(parent, int(lengths.sum()), f"spans:{_digest(np.append(starts, lengths))}")

    def _positions(self, indices: Indices) -> Indices:
        spans = self._before.searchsorted(indices, "right") - 1
        positions: Indices = indices + (self.starts - self._before)[spans]
        return positions

    def _count_before(self, positions: Indices) -> Indices:
        spans = np.maximum(self.starts.searchsorted(positions, "right") - 1, 0)
        counts: Indices = self._before[spans] + np.clip(
            positions - self.starts[spans], 0, self.lengths[spans]
        )
        return counts


class Within(_Part):
    """The positions that another view selects."""

    def __init__(self, parent: RowView, positions: RowView) -> None:
        super().__init__(parent, len(positions), f"within:{positions.key}")
        self._selected, self.ascending = positions, parent.ascending and positions.ascending

    def _positions(self, indices: Indices) -> Indices:
        return self._selected.locate(indices)

    def _count_before(self, positions: Indices) -> Indices:
        return self._selected.rank(positions)


def usable_rows(count: int, skipped: Indices) -> RowView:
    """A source's rows without its bad ones."""
    return Without(AllRows(count), skipped) if len(skipped) else AllRows(count)


def without_rows(view: RowView, rows: Indices) -> RowView:
    """An ascending view less these of its rows."""
    return Without(view, view.rank(rows)) if len(rows) else view


def fingerprint_of(content: str, view: RowView) -> str:
    """The fingerprint of a view of the source whose fingerprint is `content`."""
    if isinstance(view, AllRows):
        return content
    return xxhash.xxh3_64_hexdigest(f"{content}/{view.key}".encode())


def _digest(array: NDArray[np.generic]) -> str:
    return xxhash.xxh3_64_hexdigest(array.tobytes())
