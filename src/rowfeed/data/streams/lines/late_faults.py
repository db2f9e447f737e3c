"""`on_error=` for the rows of a stream, which are checked only as they are reached."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from rowfeed.batch.rows import RowBuffer
from rowfeed.data.streams.source import Chunk, Chunks, Position
from rowfeed.errors import warn
from rowfeed.schema.faults import FaultMessage
from rowfeed.table.bad_rows import BadRow, LocatedFault, OnError, skipping_report
from rowfeed.table.table import RowLocation

_MOST_LISTED = 1000
_ROWS_BEFORE_JUDGING = 100_000  # a bad patch at the start says little of the whole


class LateFault(NamedTuple):
    """`line` is worked out only when asked for, since that may take reading all that lies before."""

    path: str
    offset: int
    line: Callable[[], int | None]
    message: FaultMessage

    def located(self) -> LocatedFault:
        line, message = self.line(), self.message
        if line is None:
            message = message._replace(reason=f"at byte {self.offset:,}, {message.reason}")
        return LocatedFault(RowLocation(self.path, line), message)


class Decoded(NamedTuple):
    """A chunk, with the faults of the rows that were left out of it."""

    rows: RowBuffer
    faults: list[LateFault]
    after: Position


class FaultLog:
    """`bad_rows` grows as rows are skipped, and holds each once however many epochs meet it."""

    def __init__(self, on_error: OnError) -> None:
        self._on_error = on_error
        self.bad_rows: list[BadRow] = []
        self._listed: set[tuple[str, int]] = set()

    def settled(self, pieces: Generator[Decoded, None, None], *, is_whole: bool) -> Chunks:
        """Raise for bad rows, or warn at the first and count them at the end.

        `is_whole` says that `pieces` are all the data, so that the share of bad rows is final.
        """
        first, allowed = None, self._on_error.max_bad_fraction
        seen = bad = reported = 0
        with closing(pieces):
            for rows, faults, after in pieces:
                self.refuse(faults)
                self._list(faults)
                seen, bad = seen + len(rows) + len(faults), bad + len(faults)
                first = first or (faults[0].located() if faults else None)
                if first and bad > allowed * max(seen, _ROWS_BEFORE_JUDGING):
                    skipping_report(first, bad, seen, allowed)
                if first and not reported and bad < seen:
                    reported = bad
                    warn(skipping_report(first, bad, seen, 1))
                yield Chunk(rows, after)
        if first and (is_whole or bad < seen):
            report = skipping_report(first, bad, seen, allowed if is_whole else 1)
            if bad > reported:
                warn(report)

    def refuse(self, faults: list[LateFault]) -> None:
        """Raise for the first fault that may not be skipped."""
        for fault in faults:
            if fault.message.fatal or not self._on_error.skips:
                raise fault.located().error()

    def _list(self, faults: list[LateFault]) -> None:
        for fault in faults[:_MOST_LISTED]:
            if len(self._listed) < _MOST_LISTED and (fault.path, fault.offset) not in self._listed:
                self._listed.add((fault.path, fault.offset))
                place, message = fault.located()
                self.bad_rows.append(BadRow(*place, message.column, message.reason))
