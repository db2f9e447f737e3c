"""Binary files of token ids as a table, with a document in each row."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Indices, Ragged, runs_of
from rowfeed.errors import DataError, printable, warn
from rowfeed.formats.tokens.documents import Documents, EvenDocuments, ends_at, listed_documents
from rowfeed.formats.tokens.megatron import MegatronIndex
from rowfeed.formats.tokens.shard import Shard
from rowfeed.order.layout import BLOCK_BYTES, Layout
from rowfeed.schema.ops.cells import Cells, ColumnType, native_rows
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.table.table import RowLocation, name_of, row_locations
from rowfeed.table.token_store import TokenStore

COLUMN = "input_ids"
# Of a row that is read whole, and so sets the width of its batch.
MOST_FLAT_TOKENS, MOST_DOCUMENT_TOKENS = 1 << 20, 1 << 26


class TokenTable(TokenStore):
    """Documents are those of Megatron's `indexes`, or end with `eos`, or are as wide as their shard says.

    Ids must lie below `id_limit`. Unless a scan for `eos` has seen them all, each read checks its own.
    """

    row_noun = "document"

    def __init__(
        self,
        shards: Sequence[Shard],
        id_limit: int,
        indexes: Sequence[MegatronIndex] = (),
        eos: int | None = None,
    ) -> None:
        self._shards, self._id_limit, self.is_checked = shards, id_limit, eos is not None
        self.files = [*(shard.file for shard in shards), *(index.file for index in indexes)]
        self.name, self.columns = name_of(self.files[: len(shards)]), {COLUMN: ColumnType("object")}
        self._token_ends = np.cumsum([shard.count for shard in shards])
        if not self._token_ends[-1]:
            raise DataError("there are no tokens.", path=self.name)
        dtypes = {shard.dtype.newbyteorder("=") for shard in shards}
        self._dtype = dtypes.pop() if len(dtypes) == 1 else np.dtype(np.int64)
        self.is_flat = eos is None and not indexes and all(shard.width is None for shard in shards)
        self.key = [[shard.dtype.str for shard in shards], bool(indexes), eos]
        self.fingerprint = xxhash.xxh3_128_hexdigest(f"{sampled_fingerprint(self.files)}{self.key}".encode())
        self._documents = self._found_documents(indexes, eos)
        self.description = {"dtype": shards[0].dtype.name}
        row_bytes = sum(shard.count * shard.dtype.itemsize for shard in shards) / len(self)
        block_rows, concurrency = max(1, int(BLOCK_BYTES / row_bytes)), shards[0].file.concurrency
        self.layout = Layout((len(self),), (block_rows,), row_bytes, concurrency=concurrency)

    def __len__(self) -> int:
        return int(self._documents.row_ends[-1])

    def token_counts(self, rows: Indices) -> Indices:
        return self._documents.extents(rows)[1]

    def token_spans(self, rows: Indices, starts: Indices, counts: Indices) -> NDArray[Any]:
        return self._tokens(rows, self._documents.extents(rows)[0] + starts, counts)

    def ended_by(self, eos: int) -> "TokenTable":
        table = TokenTable(self._shards, self._id_limit, eos=eos)
        if len(table) == len(self) and table.token_counts(np.arange(len(table))).max() > MOST_FLAT_TOKENS:
            warn(
                f"{printable(self.name)}: the id {eos} never occurs within a file, so each is still one "
                "document. Is it the end token of the tokenizer that made them?"
            )
        return table

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        loaders = {0: lambda _: self._whole(rows)}
        yield Cells(native_rows([None], len(rows), self.spelling), loaders=loaders)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        found = self._whole(rows)
        return [{COLUMN: ids.tolist()} for ids in np.split(found.values, found.starts)[1:]]

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any]:
        raise ValueError("Documents differ in length, so they make no column. Call records() for their ids.")

    def locations(self, rows: Indices) -> list[RowLocation]:
        return row_locations(self.files, self._documents.row_ends, rows)

    def _found_documents(self, indexes: Sequence[MegatronIndex], eos: int | None) -> Documents:
        def indexed() -> Iterator[tuple[int, Indices]]:
            return ((number, ends) for number, one in enumerate(indexes) for ends in one.document_ends())

        if indexes:
            return listed_documents(self._shards, indexed, self.key, self.files)
        if eos is None:
            return EvenDocuments(self._shards)
        scan = ends_at(eos, self._shards, self._id_limit)
        return listed_documents(self._shards, scan.results, [self.key, self._id_limit], self.files, scan)

    def _whole(self, rows: Indices) -> Ragged:
        starts, counts = self._documents.extents(rows)
        most = MOST_FLAT_TOKENS if self.is_flat else MOST_DOCUMENT_TOKENS
        if counts.max(initial=0) > most:
            (where,) = self.locations(rows[[counts.argmax()]])
            raise DataError(
                f"this {'file is one document, which' if self.is_flat else 'document'} has {counts.max():,} "
                f"tokens, and a row may have {most:,}.\nCall .pack(1024) for blocks of that length"
                f"{', or pass eos= with the id that ends each document' * self.is_flat}. To pack, leave "
                "max_length= out.",
                path=where.path,
                row=None if self.is_flat else where.row,
            )
        return Ragged.packed(self._tokens(rows, starts, counts).astype(np.int32, copy=False), counts)

    def _tokens(self, rows: Indices, starts: Indices, counts: Indices) -> NDArray[Any]:
        """`starts` count the tokens of all shards."""
        out, done = np.empty(int(counts.sum()), self._dtype), 0
        numbers = self._documents.row_ends.searchsorted(rows, "right")
        for run in runs_of(numbers):
            shard = self._shards[number := numbers[run.start]]
            own = starts[run] - (self._token_ends[number] - shard.count), counts[run]
            ids = shard.read(*own, out[done : done + int(counts[run].sum())])
            if not self.is_checked:
                shard.check(ids, *own, self._id_limit)
            done += len(ids)
        return out
