"""The feeds under `max_tokens` of a `Stream`, whose rows are tokenized and measured as they arrive."""

from collections.abc import Generator
from contextlib import nullcontext
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rowfeed.arrays import Indices, inverse
from rowfeed.batch.batches import BatchGroup, BatchRecipe
from rowfeed.batch.rows import ArrayRows, MixedRows, RowBuffer, joined
from rowfeed.batch.seeding import OwnRandomState
from rowfeed.data.stream import Stream
from rowfeed.data.streams.source import Cursor, StreamPass, StreamPosition
from rowfeed.loader.feeds.feed import Position
from rowfeed.loader.feeds.stream import Step, StreamFeed
from rowfeed.loader.feeds.widths import Widths, with_tokens
from rowfeed.loader.ranks import Ranks
from rowfeed.loader.settings import Settings
from rowfeed.order.seeds import derive
from rowfeed.order.token_batches import Budget, arranged, filled
from rowfeed.schema.features.text import Text
from rowfeed.stages import stage

_ROWS_AT_ONCE = 512
_POOL_BATCHES, _POOL_ROWS = 128, 1 << 18


class TokenStreamFeed(StreamFeed):
    """Each batch takes rows until the next would not fit. A place is as under a batch size."""

    def __init__(self, stream: Stream, settings: Settings, widths: Widths) -> None:
        super().__init__(stream, settings)
        self._widths, self._recipe = widths, stream.recipe

    def _own_steps(self, stream_pass: StreamPass, place: Position) -> Generator[Step]:
        budget, held, widths = self._widths.budget, list[RowBuffer](), np.empty(0, np.int64)
        with Cursor(self._stream.source.chunks, stream_pass, place) as cursor:
            before = cursor.place
            while new := cursor.take_ready(_ROWS_AT_ONCE):
                new, new_widths = self._measured(
                    new, derive(stream_pass.seed, *stream_pass.shard, before.taken)
                )
                rows, first = joined([*held, new]), before.taken - len(widths)
                widths = np.append(widths, new_widths)
                edges = filled(widths, budget).tolist()
                if budget.has_room(widths[edges[-2] :]):
                    edges.pop()
                for start, stop in pairwise(edges):
                    after = cursor.place if stop == len(rows) else before.later(first + stop - before.taken)
                    yield _step(stream_pass, rows.cut(start, stop), first + np.arange(start, stop), after)
                held, widths, before = [rows.cut(edges[-1], len(rows))], widths[edges[-1] :], cursor.place
            if len(widths) and not self.settings.drop_last:
                yield _step(stream_pass, held[0], before.taken + np.arange(-len(widths), 0), before)

    def _measured(self, rows: RowBuffer, seed: int) -> tuple[RowBuffer, Indices]:
        """The rows with ids in place of their text, and their widths."""
        is_users = any(text.tokenizer == "callable" for text in self._recipe.schema.texts)
        with OwnRandomState(seed) if is_users else nullcontext(), stage("transform", len(rows)):
            rows, lengths = _with_ids(self._recipe, rows)
        return rows, self._widths.checked(lengths)


class _PoolPlace(NamedTuple):
    """Within the `rows` that follow `start`. A state stores it.

    `phases` has `max_tokens`, the most rows and the batches done, for each budget that has cut these rows.
    """

    start: StreamPosition
    rows: int = 0
    phases: tuple[tuple[int, int | None, int], ...] = ()


class BucketedStreamFeed(TokenStreamFeed):
    """Fills a pool with rows, hands it out in batches of like width, and fills the next.

    A resume reads its pool again.
    """

    def _own_steps(self, stream_pass: StreamPass, place: Position) -> Generator[Step]:
        start, count, phases = place or (None, 0, ())
        with Cursor(self._stream.source.chunks, stream_pass, start) as cursor:
            while True:
                start = cursor.place
                rows, widths = self._pool(cursor, stream_pass, count)
                if not len(rows):
                    return
                yield from self._emptied(
                    rows, widths, _PoolPlace(start, len(rows), phases), cursor.place, stream_pass
                )
                count, phases = 0, ()

    def _pool(self, cursor: Cursor, stream_pass: StreamPass, count: int) -> tuple[RowBuffer, Indices]:
        """The next `count` rows, or with 0, enough for many batches."""
        runs, widths, size, batches = [], [np.empty(0, np.int64)], 0, 0.0
        while size < count if count else batches < _POOL_BATCHES and size < _POOL_ROWS:
            seed = derive(stream_pass.seed, *stream_pass.shard, cursor.place.taken)
            if not (new := cursor.take(_ROWS_AT_ONCE)):
                break
            new, new_widths = self._measured(new, seed)
            runs.append(new)
            widths.append(new_widths)
            size, batches = size + len(new), batches + float((1 / self._widths.budget.caps(new_widths)).sum())
        return joined(runs), np.concatenate(widths)

    def _emptied(
        self,
        rows: RowBuffer,
        widths: Indices,
        place: _PoolPlace,
        end: StreamPosition,
        stream_pass: StreamPass,
    ) -> Generator[Step]:
        seed = derive(
            stream_pass.seed if stream_pass.shuffle else self.settings.seed,
            *stream_pass.shard,
            place.start.taken,
        )
        budget, past, left = self._widths.budget, list(place.phases), np.arange(len(rows))
        done = past.pop()[2] if past and tuple(past[-1][:2]) == budget else 0
        for max_tokens, most_rows, steps in past:
            order, edges = arranged(widths[left], Budget(max_tokens, most_rows), None, seed)
            left = np.sort(left[order[edges[steps] :]])
        order, edges = arranged(widths[left], budget, None, seed)
        rows, numbers = _reordered(rows, left[order]), place.start.taken + left[order]
        for start, stop in pairwise(edges[done:].tolist()):
            done += 1
            after = place._replace(phases=(*past, (*budget, done))) if stop < len(left) else _PoolPlace(end)
            yield _step(stream_pass, rows.cut(start, stop), numbers[start:stop], after)


def _step(stream_pass: StreamPass, rows: RowBuffer, numbers: Indices, after: Position) -> Step:
    return Step(BatchGroup(rows, [len(rows)], numbers), 0, (Ranks(*stream_pass.shard), after, 0))


def _with_ids(recipe: BatchRecipe, rows: RowBuffer) -> tuple[RowBuffer, Indices]:
    """Also each row's tokens."""
    lengths = np.zeros(len(rows), np.int64)
    if isinstance(rows, MixedRows):
        parts = list(rows.parts)
        for number, part in enumerate(rows.parts):
            if len(part):
                parts[number], lengths[rows.which == number] = _with_ids(recipe.parts[number], part)
        return MixedRows(rows.which, parts), lengths
    assert isinstance(rows, ArrayRows)
    arrays = rows.arrays
    for feature in with_tokens(recipe.schema):
        if isinstance(feature, Text):
            arrays = feature.with_ids(arrays)
        own = (
            feature.token_counts(arrays) if isinstance(feature, Text) else arrays[feature.field_name].lengths
        )
        lengths = np.maximum(lengths, own)
    return ArrayRows(arrays), lengths


def _reordered(rows: RowBuffer, order: Indices) -> RowBuffer:
    if not isinstance(rows, MixedRows):
        return rows.reordered(order) if isinstance(rows, ArrayRows) else rows
    # [rows]: each one's place among those of all parts, laid end to end
    places, which = inverse(np.argsort(rows.which, kind="stable"))[order], rows.which[order]
    firsts = np.cumsum([0, *map(len, rows.parts)])
    return MixedRows(
        which, [_reordered(part, places[which == n] - firsts[n]) for n, part in enumerate(rows.parts)]
    )
