"""`Stream.pack`: blocks of documents as they arrive."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rowfeed.arrays import Arrays, Indices, Ragged, concatenate, interleaved
from rowfeed.batch.rows import ArrayRows, MixedRows, RowBuffer
from rowfeed.data.streams.shuffle_buffer import shuffled_in_buffers
from rowfeed.data.streams.source import (
    Chunk,
    Chunks,
    Cursor,
    Position,
    StreamPass,
    StreamPosition,
    StreamSource,
)
from rowfeed.data.tokens.placing import (
    EndToEnd,
    Placement,
    WholeDocuments,
    blocks_of,
    fitted_tokens,
    parts_of,
)
from rowfeed.data.tokens.rules import PackingRules
from rowfeed.errors import counted
from rowfeed.stages import stage
from rowfeed.threads import ordered_map

_FIRST_RUN, _LONGEST_RUN, _RUN_BYTES = 8, 512, 2 << 20  # of documents, which are tokenized together
_CHUNK_TOKENS = 1 << 14  # for a shuffle's buffers. A saved state refers to it
_TOKENIZER_CALLS = 2  # at once. One has all cores, while the other's ids are copied


class _Run(NamedTuple):
    """Some documents, and the place in their stream before them."""

    ids: Ragged
    before: StreamPosition


class PackedStream(StreamSource):
    """A position is a place among the documents, and a count of tokens from there.

    Its chunks follow from the documents' tokens alone, so that runs may differ after a resume.
    """

    def __init__(self, documents: StreamSource, rules: PackingRules) -> None:
        if documents.has_flat_files:
            raise ValueError(
                f"In {rules.name}, a whole file of tokens is one row. Call pack() on each part, and mix the "
                "blocks. To mix by documents, pass eos= to read_tokens."
            )
        self._documents, self._rules, self.schema = documents, rules, rules.schema
        for name in ("name", "files", "repeatable", "bad_rows"):
            setattr(self, name, getattr(documents, name))
        packing = rules.packing
        self.fingerprint = (
            f"{documents.fingerprint} in blocks of {packing.length}{', whole' * packing.whole}, "
            f"ended by {packing.eos}"
        )

    def check_ranks(self, world_size: int) -> None:
        self._documents.check_ranks(world_size)

    def oldest_format(self, stream_pass: StreamPass) -> int:
        return self._documents.oldest_format(stream_pass)

    def block_layouts(self, stream_pass: StreamPass) -> list[str]:
        return self._documents.block_layouts(stream_pass)

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        """Shuffled documents still leave the blocks of a long one together, so blocks are shuffled too."""
        blocks = self._whole if self._rules.packing.whole else self._end_to_end
        if stream_pass.shuffle:
            return shuffled_in_buffers(blocks, stream_pass, position, None)
        return blocks(stream_pass, position)

    def _end_to_end(self, stream_pass: StreamPass, position: Position) -> Chunks:
        if position == "ended":
            return
        (place, skip), rules = position or (None, 0), self._rules
        length, shifts = rules.packing.length, rules.packing.shifts
        waiting, step = Ragged.of_bytes([]), max(1, _CHUNK_TOKENS // length) if stream_pass.shuffle else 1
        with closing(self._runs(stream_pass, place)) as runs:
            for run in runs:
                ended = self._ended(run.ids)
                new, skip = _without_first(ended, skip), max(0, skip - len(ended.values))
                waiting = _joined([waiting, new]) if len(waiting) else new
                tokens = int(waiting.lengths.sum())
                if (count := (tokens - shifts) // length // step * step) > 0:
                    blocks = self._filled(EndToEnd(waiting.lengths, length, shifts), count, waiting)
                    waiting, first = _without_first(waiting, count * length), len(ended.values) - tokens
                    for start, stop in pairwise(range(0, count + 1, step if stream_pass.shuffle else count)):
                        yield Chunk(blocks.cut(start, stop), (run.before, first + stop * length))
        if len(rest := EndToEnd(waiting.lengths, length, shifts)):
            yield Chunk(self._filled(rest, len(rest), waiting), "ended")

    def _whole(self, stream_pass: StreamPass, position: Position) -> Chunks:
        if position == "ended":
            return
        length, group = self._rules.packing.length, list[Ragged]()
        room = fitted_tokens(length)
        with closing(self._runs(stream_pass, position)) as runs:
            for ids, before in runs:
                ends, start = np.minimum(ids.lengths, length).cumsum(), 0
                while (stop := int(ends.searchsorted(room)) + 1) <= len(ids):
                    yield Chunk(self._fitted([*group, ids[start:stop]]), before.later(stop))
                    group, start, room = [], stop, int(ends[stop - 1]) + fitted_tokens(length)
                group.append(ids[start:])
                room -= int(ends[-1])
        if group:
            yield Chunk(self._fitted(group), "ended")

    def _fitted(self, group: list[Ragged]) -> ArrayRows:
        ids = _joined(group)
        placement = WholeDocuments(self._rules.sizes(ids), self._rules.packing.length)
        return self._filled(placement, len(placement), ids)

    def _filled(self, placement: Placement, count: int, ids: Ragged) -> ArrayRows:
        pieces = placement.pieces(np.arange(count))
        return ArrayRows(blocks_of(pieces, parts_of(ids, pieces.documents, pieces), self._rules.end))

    def _ended(self, ids: Ragged) -> Ragged:
        """With their end tokens, and end to end."""
        sizes, tokens = self._rules.sizes(ids), ids.compact().values
        lacking = np.cumsum(ids.lengths)[sizes > ids.lengths]
        return Ragged.packed(np.insert(tokens, lacking, self._rules.end or 0), sizes)

    def _runs(self, stream_pass: StreamPass, place: Position) -> Generator[_Run]:
        """Cuts are told when the first is met, since a stream need not end, and counted at its end."""
        rules, seen, cuts, told = self._rules, 0, np.zeros(2, np.int64), np.zeros(2, np.int64)
        with closing(self._uncut(stream_pass, place)) as runs:
            for run in runs:
                ids = rules.text.cut(run.ids)
                cuts += rules.cuts(ids.lengths < run.ids.lengths, rules.sizes(ids))
                seen += len(ids)
                rules.warn_of_cuts(cuts * (told == 0), f"the first {counted(seen, 'document')}")
                told = np.where(told, told, cuts)
                yield run._replace(ids=ids)
        rules.warn_of_cuts(cuts * (cuts > told), counted(seen, "document"))

    def _uncut(self, stream_pass: StreamPass, place: Position) -> Generator[_Run]:
        def taken(cursor: Cursor) -> Iterator[tuple[RowBuffer, StreamPosition]]:
            take, count, before = (
                cursor.take if self.repeatable else cursor.take_ready,
                _FIRST_RUN,
                cursor.place,
            )
            while rows := take(count):
                yield rows, before
                fitting = len(rows) * _RUN_BYTES // _size(rows)
                count, before = max(_FIRST_RUN, min(fitting, 4 * count, _LONGEST_RUN)), cursor.place

        def tokenized(job: tuple[RowBuffer, StreamPosition]) -> _Run:
            with stage("decode", len(job[0])):
                return _Run(self._ids(job[0]), job[1])

        # Reading ahead would hold a live pipe's rows back, and a user's function stays off our threads.
        is_ahead = self.repeatable and self._rules.text.tokenizer == "huggingface"
        with Cursor(self._documents.chunks, stream_pass, place) as cursor:
            jobs = taken(cursor)
            yield from ordered_map(tokenized, jobs, _TOKENIZER_CALLS) if is_ahead else map(tokenized, jobs)

    def _ids(self, rows: RowBuffer) -> Ragged:
        if not isinstance(rows, MixedRows):
            assert isinstance(rows, ArrayRows)
            return self._rules.ids(rows.arrays)
        parts: list[Arrays] = [{"ids": self._ids(part)} for part in rows.parts if len(part)]
        ids: Ragged = interleaved(parts, np.argsort(rows.which, kind="stable"))["ids"]
        return ids


def _size(rows: RowBuffer) -> int:
    if isinstance(rows, MixedRows):
        return sum(map(_size, rows.parts))
    return rows.size() if isinstance(rows, ArrayRows) else 0


def _joined(parts: list[Ragged]) -> Ragged:
    ids: Ragged = concatenate([{"ids": part} for part in parts])["ids"]
    return ids


def _without_first(ids: Ragged, tokens: int) -> Ragged:
    gone: Indices = np.clip(tokens - (np.cumsum(ids.lengths) - ids.lengths), 0, ids.lengths)
    return Ragged(ids.values, ids.starts + gone, ids.lengths - gone)[np.flatnonzero(gone < ids.lengths)]
