"""The shuffle for rows that can only be read in order."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain

from rowfeed import _core
from rowfeed.batch.rows import ReorderableRows
from rowfeed.data.streams.source import Chunk, Chunks, Position, StreamPass
from rowfeed.errors import printable, warn
from rowfeed.order.seeds import derive

_BUFFER_BYTES = 32 << 20
_FIRST_BUFFER_BYTES = 4 << 20  # the first batch has to wait for it
_PIECE_BYTES = 1 << 20


def buffer_warning(name: str, remedy: str) -> str:
    return (
        f"{printable(name)} can only be read in order, so it is shuffled within a buffer. If its rows are "
        f"sorted or grouped, training will suffer: {remedy}, or raise window= (in bytes)."
    )


def shuffled_in_buffers(
    chunks: Callable[[StreamPass, Position], Chunks],
    stream_pass: StreamPass,
    position: Position,
    warning: str | None,
) -> Chunks:
    """Fill a buffer, hand it out in a random order, and fill the next. `warning` is given if there is a next.

    A buffer that took in one row for each that it gave out could only be restored by storing its rows.
    """
    number, start, given = position or (0, None, 0)
    held: list[ReorderableRows] = []
    size, after = 0, start
    with closing(chunks(stream_pass, start)) as arriving:
        for chunk in chain(arriving, [None]):
            room = stream_pass.window or (_BUFFER_BYTES if number else _FIRST_BUFFER_BYTES)
            if held and (chunk is None or (size >= room and len(chunk.rows))):
                if chunk and warning:
                    warn(warning)
                    warning = None
                seed = derive(stream_pass.seed, *stream_pass.shard, number)
                for rows, done in _emptied(held, size, seed, given):
                    yield Chunk(rows, (number + 1, after, 0) if done is None else (number, start, done))
                number, start, given, size = number + 1, after, 0, 0
            if chunk is None:
                return
            after = chunk.after
            if len(chunk.rows):
                assert isinstance(chunk.rows, ReorderableRows)
                held.append(chunk.rows)
                size += chunk.rows.size()
            elif not held:
                start = after
                yield Chunk(chunk.rows, (number, start, given))


def _emptied(
    held: list[ReorderableRows], size: int, seed: int, given: int
) -> Iterator[tuple[ReorderableRows, int | None]]:
    """Pieces of the shuffled rows from `given` on, each with the count so far, or None for the last.

    Pieces are copies, so a batch that is still in use does not keep this buffer alive beside the next.
    """
    rows = held[0].followed_by(held[1:])
    held.clear()
    order, step = _core.shuffled(len(rows), seed), max(1, len(rows) * _PIECE_BYTES // max(1, size))
    for first in range(given, len(rows), step):
        yield rows.reordered(order[first : first + step]), first + step if first + step < len(rows) else None
