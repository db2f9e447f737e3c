"""`BlockSource`: the source whose rows are blocks of another's documents."""

import json
from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import xxhash

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Indices, Lengths, Ragged, Seeds
from rowfeed.data.dataset import Dataset
from rowfeed.data.tokens.lengths import measured, source_of, stored_lengths, stored_tokens
from rowfeed.data.tokens.placing import (
    EndToEnd,
    Pieces,
    Placement,
    WholeDocuments,
    blocks_of,
    ended_by,
    parts_of,
)
from rowfeed.data.tokens.rules import PackingRules
from rowfeed.errors import DataError, counted, warn
from rowfeed.order.layout import Layout
from rowfeed.order.plan import Plan
from rowfeed.table.source import gathered_rows
from rowfeed.table.token_store import is_flat

_RUN_TOKENS = 1 << 15  # of neighbouring blocks, which are read together
_TOKEN_BYTES = 4  # about what one takes in a file, as text or as an id
_MOST_REREADS = 4
_MOST_UNPACKINGS = 64  # beside a user's tokenizer, which costs far more than one of them


class BlockSource:
    """It keeps each document's length and place, and reads tokens as blocks are asked for."""

    def __init__(self, documents: Dataset, rules: PackingRules) -> None:
        self.rules, packing, self._is_flat = rules, rules.packing, is_flat(documents.source)
        self._read_from(documents)
        self._counts, sizes = self._measured()
        length = packing.length
        self._placement: Placement = (
            WholeDocuments(sizes, length) if packing.whole else EndToEnd(sizes, length, packing.shifts)
        )
        if not len(self):
            raise DataError("there are too few tokens to pack.", path=documents.origin.name)
        rule = [
            documents.fingerprint,
            length,
            packing.whole,
            packing.eos,
            xxhash.xxh3_64_hexdigest(sizes.data),
        ]
        self.fingerprint = xxhash.xxh3_64_hexdigest(json.dumps(rule).encode())

    @property
    def layout(self) -> Layout:
        length, waits = self.rules.packing.length, self._source.layout.concurrency
        sizes = (len(self),), (max(1, _RUN_TOKENS // length),), length * _TOKEN_BYTES
        return Layout(*sizes, concurrency=waits, in_one_call=bool(self._store) and not waits)

    @property
    def key(self) -> str:
        return f"{self.documents.source.key}/{self.fingerprint}"

    @property
    def fields(self) -> Mapping[str, Field]:
        return self.rules.packing.fields(0)

    def __len__(self) -> int:
        return len(self._placement)

    def read(self, rows: Indices, out: Arrays, seeds: Seeds = None) -> None:
        pieces, end = self._placement.pieces(rows), self.rules.end
        blocks = blocks_of(pieces, self._spans(pieces) if self._store else self._decoded(pieces), end)
        out.update(ended_by(blocks, end) if self._is_flat and end is not None else blocks)

    def documents_in(self, blocks: Indices) -> list[Indices]:
        pieces = self._placement.pieces(blocks)
        within = pieces.columns < self.rules.packing.length
        return np.split(pieces.documents[within], pieces.rows[within].searchsorted(np.arange(1, len(blocks))))

    def cached(self) -> Self:
        """The same blocks, from the cache of the documents."""
        other = copy(self)
        other._read_from(self.documents.cache())
        return other

    def warn_of_rereading(self, plan: Plan) -> None:
        """A document, or a table's row group, is read once for each window that has some of its blocks."""
        rules, layout, windows = self.rules, self._source.layout, len(plan.view) / plan.window_rows
        if self._store or windows <= _MOST_REREADS or not (plan.shuffle or plan.sampling):
            return
        tokens = int(self._counts.sum(dtype=np.int64))
        run = rules.packing.length * (plan.block_rows if plan.by_blocks(1) else 1)
        counts = self._counts[self._counts > run].astype(np.float64)
        tokenized = 0.0 if rules.packing.whole else float(counts @ np.minimum(counts / run, windows)) / tokens
        rows = layout.entry_rows or max(layout.block_rows) if layout.whole_blocks else 0
        unpacked = min(rows * tokens / len(self._source) / run, windows)
        if (times := tokenized) > _MOST_REREADS:
            cause = f"documents of up to {counts.max():,.0f} tokens, a shuffled epoch tokenizes the text"
        elif (times := unpacked) > (_MOST_UNPACKINGS if rules.text.runs_user_code else _MOST_REREADS):
            cause = f"{rows:,} rows stored together, a shuffled epoch unpacks the file"
        else:
            return
        warn(f"{rules.name}: with {cause} up to {times:,.0f} times over. Call .cache() on the data.")

    def _read_from(self, documents: Dataset) -> None:
        text = self.rules.text
        self.documents, self._source = documents, source_of(documents, documents.schema.texts)
        self._store = stored_tokens(documents, text)
        # A cut may leave a document's middle out, so it takes the whole of each.
        if self._store and text.max_length and stored_lengths(documents, self._store).max() > text.max_length:
            self._store = None

    def _measured(self) -> tuple[Lengths, Lengths]:
        """Each document's own tokens, and those with the end token that it gets."""
        rules, documents = self.rules, self.documents
        if self._store and (rules.end is None or self._is_flat):
            sizes = counts = stored_lengths(documents, self._store)
            are_cut = np.zeros(0, bool)
        else:
            key: Any = ["packed", rules.packing.eos, rules.text.max_length]
            found = measured(documents, self._source, key, self._measure)
            flags, counts = found.astype(np.uint8), np.right_shift(found, 2, out=found)
            sizes, are_cut = counts + (flags & 1), (flags & 2).astype(bool)
        rules.warn_of_cuts(rules.cuts(are_cut, sizes), counted(len(sizes), "document"))
        return counts, sizes

    def _measure(self, rows: Indices) -> Indices:
        """Each count, above two bits: whether `max_length` cut the document, and whether it lacks its end."""
        if self._store is None:
            uncut = self.rules.ids(gathered_rows(self._source, rows))
            ids = self.rules.text.cut(uncut)
            return ids.lengths << 2 | (ids.lengths < uncut.lengths) << 1 | self.rules.sizes(ids) - ids.lengths
        counts = self._store.token_counts(rows)
        found, filled = counts << 2, np.flatnonzero(counts)
        lasts = self._store.token_spans(rows[filled], counts[filled] - 1, np.ones_like(filled))
        found[filled] |= self.rules.lack_end(lasts.astype(np.int64))
        return found

    def _decoded(self, pieces: Pieces) -> Ragged:
        rows, which = np.unique(self.documents.view.locate(pieces.documents), return_inverse=True)
        ids = self.rules.text.cut(self.rules.ids(gathered_rows(self._source, rows)))
        if (ids.lengths[which] != self._counts[pieces.documents]).any():
            raise DataError(
                "the tokenizer gave other tokens than when the blocks were laid out. One that splits text at "
                "random can only pack a stream: pass streaming=True.",
                path=self.documents.origin.name,
            )
        return parts_of(ids, which, pieces)

    def _spans(self, pieces: Pieces) -> Ragged:
        """Only the pieces' own tokens are read, and those of one document that touch as one span."""
        assert self._store
        rows, starts = self.documents.view.locate(pieces.documents), pieces.starts
        lengths = self._counts[pieces.documents].astype(np.int64)
        counts, order = np.minimum(pieces.counts, lengths - starts), np.lexsort((starts, rows))
        distinct, firsts, which = np.unique(rows[order], return_index=True, return_inverse=True)
        rooms = lengths[order][firsts] + 1  # as if the documents lay in a line, with a gap after each
        bases = np.cumsum(rooms) - rooms
        lows = bases[which] + starts[order]
        offsets, sizes, positions = _core.coalesce(lows, lows + counts[order], 0)
        owners = bases.searchsorted(offsets, "right") - 1
        values = self._store.token_spans(distinct[owners], offsets - bases[owners], sizes)
        places = np.empty_like(positions)
        places[order] = positions
        return Ragged(values, places, counts)
