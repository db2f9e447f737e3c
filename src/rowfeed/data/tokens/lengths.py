"""How many tokens each row has. One pass finds out, and the cache folder keeps the answer."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices, Lengths
from rowfeed.data.dataset import Dataset
from rowfeed.data.sources.decoded import DecodedSource
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.packing import Packing
from rowfeed.schema.features.text import Text
from rowfeed.storage.sharing import in_pieces
from rowfeed.table.source import Source, TableSource, gathered_rows
from rowfeed.table.table import RUN_BYTES
from rowfeed.table.token_store import TokenStore

_STORED_RUN = 1 << 16


class StoredTokens(Protocol):
    """A `TokenStore`, or one text of a cache."""

    def token_counts(self, rows: Indices) -> Indices: ...

    def token_spans(self, rows: Indices, starts: Indices, counts: Indices) -> NDArray[Any]: ...


def token_lengths(data: Dataset) -> Lengths:
    """For each row, the tokens or items of its longest text or sequence, as a batch has them."""
    if packing := data.schema.feature(Packing):
        return np.broadcast_to(np.int32(packing.length), len(data))
    texts, sequences = data.schema.texts, data.schema.sequences
    if len(texts) == 1 and not sequences and (store := stored_tokens(data, texts[0])):
        lengths = stored_lengths(data, store)
        return np.minimum(lengths, texts[0].most_tokens) if texts[0].most_tokens else lengths
    source = source_of(data, [*texts, *sequences])

    def longest(rows: Indices) -> Lengths:
        arrays = gathered_rows(source, rows)
        of_texts = (text.token_counts(text.with_ids(arrays)) for text in texts)
        return np.max([*of_texts, *(arrays[one.field_name].lengths for one in sequences)], 0)  # type: ignore[no-any-return]

    return measured(data, source, "in a batch", longest)


def stored_tokens(data: Dataset, text: Text) -> StoredTokens | None:
    """Where ids need no tokenizing. Its rows are those of `data.view`."""
    if len(text.field_names) > 1:
        return None
    if isinstance(data.source, DecodedSource):
        return data.source.tokens(*text.field_names)
    return data.origin.table if isinstance(data.origin.table, TokenStore) else None


def source_of(data: Dataset, features: Sequence[Feature]) -> Source:
    """The source of `data`, which decodes these features alone if it can."""
    if isinstance(data.source, DecodedSource):
        return data.source
    return replace(data.origin, decoder=data.origin.decoder.of(features), augments=False)


def stored_lengths(data: Dataset, store: StoredTokens) -> Lengths:
    rows, order = data.view.for_reading()
    return _joined(map(store.token_counts, rows.runs(_STORED_RUN)))[order]


def measured(data: Dataset, source: Source, key: Any, measure: Callable[[Indices], Lengths]) -> Lengths:
    """`measure` of the rows of `data`, of which it gets ascending runs, as `source` numbers them."""
    (rows, order), table = data.view.for_reading(), data.origin.table
    columns = source.decoder.columns if isinstance(source, TableSource) else []
    work = table.shared_pass(measure, rows, columns, _packed, _unpacked)
    if not isinstance(source, TableSource):
        size = max(1, int(RUN_BYTES / source.layout.stored_row_bytes))
        work.pieces = lambda: in_pieces(rows.runs(size))
    # A user's function stays off our threads, and no key could tell when it has changed.
    if any(text.tokenizer == "callable" for text in data.schema.texts):
        return _joined(map(measure, chain.from_iterable(work.pieces())))[order]

    def compute() -> bytes:
        return _packed(_joined(work.results()))

    return _unpacked(table.remembered("lengths", [source.key, rows.key, key], columns, compute, work))[order]


def _packed(lengths: Lengths) -> bytes:
    np.save(saved := io.BytesIO(), lengths)
    return saved.getvalue()


def _unpacked(saved: bytes) -> Lengths:
    lengths: Lengths = np.load(io.BytesIO(saved))
    return lengths


def _joined(runs: Any) -> Lengths:
    """In four bytes each, unless one needs more."""
    narrow = [run.astype(np.int32) if abs(run).max() < 1 << 30 else run for run in runs]
    return np.concatenate([np.empty(0, np.int32), *narrow])
