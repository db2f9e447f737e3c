"""Which tokens of which documents each block holds. That follows from the documents' sizes alone."""

from typing import NamedTuple, Protocol

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Indices, Lengths, Ragged

# Changing any of these changes which documents share a block, and so what a saved state refers to.
_FITTED_BLOCKS, _FEWEST_FITTED_BLOCKS, _MOST_FITTED_TOKENS = 256, 16, 8 << 20


class Pieces(NamedTuple):
    """`counts` tokens from `starts` of `documents`, which lie from `columns` on in `rows` of some blocks."""

    documents: Indices
    starts: Indices
    counts: Indices
    rows: Indices
    columns: Indices


class Placement(Protocol):
    def __len__(self) -> int: ...

    def pieces(self, blocks: Indices) -> Pieces:
        """In the order in which they lie. None is empty."""


class EndToEnd:
    """Documents run on from one block into the next. With `shifts`, a block has one more token."""

    def __init__(self, sizes: Lengths, length: int, shifts: bool) -> None:
        self._edges = np.zeros(len(sizes) + 1, np.int64)
        self._edges[1:] = sizes
        np.cumsum(self._edges, out=self._edges)
        self._length, self._shifts = length, shifts

    def __len__(self) -> int:
        return max(0, -(-(int(self._edges[-1]) - self._shifts) // self._length))

    def pieces(self, blocks: Indices) -> Pieces:
        edges, lows = self._edges, blocks * self._length
        highs = np.minimum(lows + self._length + self._shifts, edges[-1])
        firsts = edges.searchsorted(lows, "right") - 1
        spans = edges.searchsorted(highs) - firsts
        documents, rows = _core.expand_ranges(firsts, spans), np.repeat(np.arange(len(blocks)), spans)
        begins = np.maximum(edges[documents], lows[rows])
        counts = np.minimum(edges[documents + 1], highs[rows]) - begins
        pieces = documents, begins - edges[documents], counts, rows, begins - lows[rows]
        return Pieces(*(part[counts > 0] for part in pieces))


class WholeDocuments:
    """Documents are fitted into blocks with their neighbours alone, so that a block is cheap to read."""

    def __init__(self, sizes: Lengths, length: int) -> None:
        self._sizes = np.minimum(sizes, length).astype(np.min_scalar_type(length))
        self._order = np.empty(np.count_nonzero(sizes), np.min_scalar_type(len(sizes)))
        held, done = [np.zeros(1, np.int64)], 0
        for start, stop in self._groups(fitted_tokens(length)):
            documents = start + np.flatnonzero(self._sizes[start:stop])
            blocks = _core.best_fit(self._sizes[documents].astype(np.int64), length)
            self._order[done : done + len(blocks)] = documents[np.argsort(blocks, kind="stable")]
            held.append(np.bincount(blocks))
            done += len(blocks)
        self._edges = np.cumsum(np.concatenate(held), dtype=self._order.dtype)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def pieces(self, blocks: Indices) -> Pieces:
        firsts = self._edges[blocks].astype(np.int64)
        spans = self._edges[blocks + 1] - firsts
        documents = self._order[_core.expand_ranges(firsts, spans)].astype(np.int64)
        rows, counts = np.repeat(np.arange(len(blocks)), spans), self._sizes[documents].astype(np.int64)
        before = np.cumsum(counts) - counts
        return Pieces(documents, np.zeros_like(rows), counts, rows, before - before[rows.searchsorted(rows)])

    def _groups(self, tokens: int) -> list[tuple[int, int]]:
        """Runs of documents with equally many tokens: `tokens` or more, if there are so many."""
        ends = np.cumsum(self._sizes, dtype=np.int64)
        count = max(1, (total := int(ends[-1]) if len(ends) else 0) // tokens)
        cuts = ends.searchsorted([total * group // count for group in range(1, count)]).tolist()
        return list(zip([0, *cuts], [*cuts, len(ends)], strict=True))


def fitted_tokens(length: int) -> int:
    """How many are fitted together. Such a group wastes about half a block."""
    return max(_FEWEST_FITTED_BLOCKS * length, min(_FITTED_BLOCKS * length, _MOST_FITTED_TOKENS))


def blocks_of(pieces: Pieces, own: Ragged, end: int | None) -> Arrays:
    """As `Packing` decodes them. `own` has each piece's tokens, but for an `end` that its document lacks."""
    firsts, values, starts = np.flatnonzero(pieces.columns == 0), own.values, own.starts
    lacks_end = own.lengths < pieces.counts
    if lacks_end.any() or (starts != starts[firsts][pieces.rows] + pieces.columns).any():
        values, starts = np.empty(pieces.counts.sum(), np.int32), np.cumsum(pieces.counts) - pieces.counts
        _core.place_spans(own.values, own.starts, own.lengths, starts, values)
        values[(starts + own.lengths)[lacks_end]] = end or 0
    values = values if values.dtype == np.uint16 else values.astype(np.int32, copy=False)
    return {
        "tokens": Ragged(values, starts[firsts], np.add.reduceat(pieces.counts, firsts)),
        "begins": Ragged.packed(pieces.columns.astype(np.int32), np.bincount(pieces.rows)),
    }


def ended_by(blocks: Arrays, end: int) -> Arrays:
    """These blocks, in which a document also begins after each `end`."""
    tokens, begins = blocks["tokens"], blocks["begins"]
    afters = np.flatnonzero(tokens.values == end) + 1
    firsts = afters.searchsorted(tokens.starts, "right")
    counts = afters.searchsorted(tokens.starts + tokens.lengths) - firsts
    width, rows = tokens.lengths.max(), np.arange(len(tokens))
    found = afters[_core.expand_ranges(firsts, counts)] + np.repeat(rows * width - tokens.starts, counts)
    # Not `union1d`, which hashes and is many times slower.
    places = np.sort(np.append(found, begins.values + np.repeat(rows * width, begins.lengths)))
    owners, columns = np.divmod(places[np.diff(places, prepend=-1) > 0], width)
    return blocks | {"begins": Ragged.packed(columns.astype(np.int32), np.bincount(owners))}


def parts_of(ids: Ragged, documents: Indices, pieces: Pieces) -> Ragged:
    """The pieces' own tokens, where `documents` are their rows of `ids`."""
    counts = np.minimum(pieces.counts, ids.lengths[documents] - pieces.starts)
    return Ragged(ids.values, ids.starts[documents] + pieces.starts, counts)
