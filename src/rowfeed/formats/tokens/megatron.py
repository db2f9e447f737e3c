"""Megatron's pair of files: ids in a `.bin`, and their sequences and documents in an `.idx`.

After its header, the index has each sequence's length (int32), each one's byte offset (int64), and each
document's first sequence, followed by the count of sequences (int64). fairseq's has no documents.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, printable
from rowfeed.formats.arrays.stored import FlatArray
from rowfeed.formats.tokens.flat import check_stated
from rowfeed.formats.tokens.shard import Shard
from rowfeed.order.views import AllRows
from rowfeed.storage.file import File

MAGIC = b"MMIDIDX\0\0"
_HEADER = struct.Struct("<9sQBQ")  # magic, version, the code of the type, sequences
_DTYPES = dict(enumerate(("u1", "i1", "<i2", "<i4", "<i8", "<f8", "<f4", "<u2", "<u4", "<u8"), 1))
_RUN = 1 << 18


class MegatronIndex:
    def __init__(self, file: File, tokens: File, dtype: np.dtype[Any] | None) -> None:
        self.file, head = file, file.head(_HEADER.size + 8)
        if head.startswith(b"TNTIDX"):
            raise self._error('this index is of the old "lazy" kind. Make it again with --dataset-impl mmap.')
        if not head.startswith(MAGIC):
            raise self._error("this is not the index of a Megatron data set, which starts with MMIDIDX.")
        _, version, code, count = _HEADER.unpack_from(head.ljust(_HEADER.size, b"\0"))
        if len(head) < _HEADER.size:
            raise self._error("the index ends within its header. Was it cut short?")
        if version != 1 or code not in _DTYPES:
            raise self._error(f"this index has version {version} and type code {code}, which are not known.")
        check_stated(file, stored := np.dtype(_DTYPES[code]), dtype)
        start, documents = self._extent(head, count)
        self._lengths = FlatArray(file, "lengths", (count,), np.dtype("<i4"), start)
        self._offsets = FlatArray(file, "offsets", (count,), np.dtype("<i8"), start + 4 * count)
        self._firsts = FlatArray(file, "documents", (documents,), np.dtype("<i8"), start + 12 * count)
        last = np.arange(max(0, count - 1), count)
        size = int(self._offsets[last].sum()) + int(self._lengths[last].sum()) * stored.itemsize
        if size != tokens.size:
            raise DataError(
                f"its index, {printable(file.name)}, describes {size:,} bytes, and the file has "
                f"{tokens.size:,}. Was it cut short, or are the two of different data sets?",
                path=tokens.name,
            )
        self.shard = Shard(tokens, stored, size // stored.itemsize)

    def document_ends(self) -> Iterator[Indices]:
        """In tokens. Where the index names no documents, each sequence is one."""
        self._check_sequences()
        count, done = self._lengths.rows, 0
        has_documents = self._firsts.rows > 1
        for run in AllRows(self._firsts.rows if has_documents else count + 1).runs(_RUN):
            firsts = self._firsts[run] if has_documents else run
            if (np.diff(firsts, prepend=done) < 0).any() or firsts[-1] > count or (not run[0] and firsts[0]):
                raise self._error("its documents are out of order. The index is damaged.")
            done = int(firsts[-1])
            yield self._ends_before(firsts[0 if run[0] else 1 :])
        if done < count:  # the writer did not end its last document
            yield np.array([self.shard.count])

    def _extent(self, head: bytes, count: int) -> tuple[int, int]:
        """Where the arrays start, and the length of the last."""
        documents = int.from_bytes(head[_HEADER.size :], "little")
        needed = _HEADER.size + 8 + 12 * count + 8 * documents
        if self.file.size == needed:
            return _HEADER.size + 8, documents
        if self.file.size == _HEADER.size + 12 * count and documents >> 32:  # two lengths, and no count
            return _HEADER.size, 0
        if self.file.size == needed + count:
            raise self._error("this data set is multimodal, so not all of its sequences are tokens.")
        raise self._error(f"the index needs {needed:,} bytes, and has {self.file.size:,}. Was it cut short?")

    def _check_sequences(self) -> None:
        """They must lie end to end, for a document to be one range."""
        end = 0
        for run in AllRows(self._lengths.rows).runs(_RUN):
            sizes = self._lengths[run].astype(np.int64) * self.shard.dtype.itemsize
            ends = end + np.cumsum(sizes)
            if (wrong := (self._offsets[run] != ends - sizes) | (sizes < 0)).any():
                raise self._error(
                    f"sequence {run[wrong.argmax()]:,} does not start where the one before it ends. "
                    "The index is damaged."
                )
            end = int(ends[-1])

    def _ends_before(self, sequences: Indices) -> Indices:
        ends, inner = np.full(len(sequences), self.shard.count), sequences < self._lengths.rows
        ends[inner] = self._offsets[sequences[inner]] // self.shard.dtype.itemsize
        return ends

    def _error(self, problem: str) -> DataError:
        return DataError(problem, path=self.file.name)
