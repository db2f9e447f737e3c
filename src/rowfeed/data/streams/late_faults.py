"""The bad rows that a stream meets only as it goes, since nothing has scanned it."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from copy import copy
from typing import NamedTuple, Self

from rowfeed.batch.rows import RowBuffer
from rowfeed.data.streams.source import Chunk, Chunks, Position, StreamPass
from rowfeed.errors import printable, warn
from rowfeed.schema.faults import FaultMessage
from rowfeed.table.bad_rows import BadRow, LocatedFault, OnError, skipping_report
from rowfeed.table.chats import cut_report
from rowfeed.table.prepared.opening import unmatched_report
from rowfeed.table.sampled import Tally

_MOST_LISTED = 1000
_ROWS_BEFORE_JUDGING = 100_000  # a bad patch at the start says little of the whole


class LateFault(NamedTuple):
    """`place` tells it from the others. It is `located` only on request, which may take much reading."""

    place: tuple[str, int]
    message: FaultMessage
    located: Callable[[], LocatedFault]


class Decoded(NamedTuple):
    """A chunk, with the faults of the rows that were left out of it."""

    rows: RowBuffer
    faults: list[LateFault]
    after: Position
    tally: Tally


class FaultLog:
    """`bad_rows` grows as rows are skipped, and holds each once however many epochs meet it."""

    def __init__(self, on_error: OnError, name: str, filters: bool) -> None:
        self._on_error, self._name, self._filters = on_error, name, filters
        self._receive: Callable[[Tally], None] | None = None
        self.bad_rows: list[BadRow] = []
        self._listed: set[tuple[str, int]] = set()

    def telling(self, receive: Callable[[Tally], None]) -> Self:
        """This log, which also hands each chunk's tally on."""
        log = copy(self)
        log._receive = receive
        return log

    def unfiltered(self) -> Self:
        """This log, for a later stage, which is not to say again that a filter kept nothing."""
        log = copy(self)
        log._filters = False
        return log

    def settled(self, pieces: Generator[Decoded], stream_pass: StreamPass, position: Position) -> Chunks:
        """Raise for bad rows, or warn at the first and count them at the end."""
        is_whole = position is None and stream_pass.shard.count == 1  # then the share of bad rows is final
        first, allowed = None, self._on_error.max_bad_fraction
        seen = bad = reported = 0
        tried, unmatched = Counter[str](), Counter[str]()
        cut, cut_reported = Counter[str](), 0
        with closing(pieces):
            for rows, faults, after, tally in pieces:
                self.refuse(faults)
                self._list(faults)
                seen, bad = seen + len(rows) + len(faults), bad + len(faults)
                first = first or (faults[0].located() if faults else None)
                if first and bad > allowed * max(seen, _ROWS_BEFORE_JUDGING):
                    skipping_report(first, bad, seen, allowed)
                if first and not reported and bad < seen:
                    reported = bad
                    warn(skipping_report(first, bad, seen, 1))
                tried, unmatched = tried + tally.tried, unmatched + tally.unmatched
                cut += tally.cut
                if cut and not cut_reported:
                    cut_reported = self._warn_of_cut(
                        cut, seen - bad, " That is so far; any more are counted at the end."
                    )
                if self._receive:
                    self._receive(tally)
                yield Chunk(rows, after)
        if cut.total() > cut_reported:
            self._warn_of_cut(cut, seen - bad)
        for joined, count in unmatched.items():
            warn(unmatched_report(self._name, joined, count, tried[joined]))
        if self._filters and is_whole and not seen:
            warn(f"{printable(self._name)}: where= or split() kept no row of this stream.")
        if first and (is_whole or bad < seen):
            report = skipping_report(first, bad, seen, allowed if is_whole else 1)
            if bad > reported:
                warn(report)

    def refuse(self, faults: list[LateFault]) -> None:
        """Raise for the first fault that may not be skipped."""
        for fault in faults:
            if fault.message.fatal or not self._on_error.skips:
                raise fault.located().error()

    def _warn_of_cut(self, cut: Counter[str], rows: int, note: str = "") -> int:
        ((limit, count),) = cut.items()
        warn(cut_report(self._name, limit, count, rows) + note)
        return count

    def _list(self, faults: list[LateFault]) -> None:
        for fault in faults[:_MOST_LISTED]:
            if len(self._listed) < _MOST_LISTED and fault.place not in self._listed:
                self._listed.add(fault.place)
                place, message = fault.located()
                self.bad_rows.append(BadRow(*place, message.column, message.reason))
