"""Sharing an epoch's positions among ranks, and cutting each share into equally many batches."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeAlias

Span: TypeAlias = tuple[int, int]
"""Positions from the first number up to, but without, the second."""

Log: TypeAlias = Sequence[Sequence[int]]
"""A (world size, progress) pair for each part of an epoch. Progress counts a longest share's rows."""


@dataclass(frozen=True)
class EvenCut:
    """`range(total)` in `parts` intervals whose sizes differ by one at most, the longer first."""

    total: int
    parts: int

    @property
    def shortest(self) -> int:
        return self.total // self.parts

    @property
    def longest(self) -> int:
        return -(-self.total // self.parts)

    def edge(self, part: int) -> int:
        return part * self.shortest + min(part, self.total % self.parts)

    def span(self, part: int) -> Span:
        return self.edge(part), self.edge(part + 1)

    def size(self, part: int) -> int:
        return self.edge(part + 1) - self.edge(part)

    def part_at(self, position: int) -> int:
        return bisect_right(range(self.parts), position, key=self.edge) - 1

    def reached(self, part: int, progress: int) -> int:
        """Where a part stands once the longest has come `progress` rows.

        A shorter part holds its last row back for the last step, so that it is never a batch short.
        """
        start, stop = self.span(part)
        return stop if progress >= self.longest else min(start + progress, max(start, stop - 1))


class RankShares:
    """The positions that `log` leaves, shared among `world_size` ranks.

    They are shared anew only where the world size has changed, so the same ranks go on as they would have.
    Each rank has a piece of every stage, so all reach the positions in `stages` together.

    >>> RankShares(10, [(2, 2)], 3).spans(1, 0, 2)
    [(4, 5), (7, 8)]
    """

    def __init__(self, total: int, log: Log, world_size: int, stages: Sequence[int] = ()) -> None:
        self.past = [(size, progress) for size, progress in log if progress]
        self.progress = self.past.pop()[1] if self.past and self.past[-1][0] == world_size else 0
        self.first_world_size = self.past[0][0] if self.past else world_size
        self._remainders: list[_Joined] = []
        self._edges = [0, *stages, total]
        for size, progress in self.past:
            cut, left = EvenCut(self._edges[-1], size), list[Span]()
            for rank in range(size):
                done = cut.reached(rank, progress) - cut.edge(rank)
                left += self._share(rank, size).origins(done, cut.size(rank))
            self._remainders.append(_Joined(sorted(left)))
            self._edges = [
                sum(max(0, min(edge, stop) - start) for start, stop in left) for edge in self._edges
            ]
        self.shares = EvenCut(self._edges[-1], world_size)

    def log(self, progress: int) -> list[list[int]]:
        return [*map(list, self.past), [self.shares.parts, progress]]

    def spans(self, rank: int, start: int, stop: int) -> list[Span]:
        """The epoch's positions for a range of this rank's share."""
        spans = list(self._share(rank, self.shares.parts).origins(start, stop))
        for remainder in reversed(self._remainders):
            spans = [piece for span in spans for piece in remainder.origins(*span)]
        return spans

    def _share(self, rank: int, world_size: int) -> "_Joined":
        """At the end of each stage, a rank has had its even share of all positions so far."""
        so_far = [EvenCut(edge, world_size).span(rank) for edge in self._edges]
        stages = zip(self._edges, pairwise(so_far), strict=False)
        return _Joined([(first + new[0] - old[0], first + new[1] - old[1]) for first, (old, new) in stages])

    def schedule(self, rank: int, batch_size: int, *, drop_last: bool = False) -> "Schedule":
        """This rank's remaining batches: as many as any other rank's."""
        shares, first = self.shares, self.shares.edge(rank)
        start = shares.reached(rank, self.progress) - first
        if drop_last or not self.goes_round(batch_size):
            last_rank = shares.parts - 1
            steps = (shares.total - shares.reached(last_rank, self.progress)) // batch_size
            return Schedule(start, start + steps * batch_size, steps, batch_size)
        steps = -(-(shares.longest - self.progress) // batch_size)
        return Schedule(start, shares.edge(rank + 1) - first, steps, batch_size)

    def goes_round(self, batch_size: int) -> bool:
        """Whether all ranks can take equal steps with every row, and no batch empty."""
        shares = self.shares
        if shares.shortest == shares.longest or self.progress >= shares.longest - 1 > 0:
            return True
        return shares.shortest > 0 and batch_size > 1

    def unequal_schedule(self, rank: int, batch_size: int) -> "Schedule":
        """This rank's remaining batches, all full but the last, however many other ranks have."""
        first, end = self.shares.span(rank)
        start = min(self.progress, end - first)
        return Schedule(start, end - first, -(-(end - first - start) // batch_size), batch_size)


@dataclass(frozen=True)
class Schedule:
    """Rows `start` to `stop` of a share, in `steps` batches."""

    start: int
    stop: int
    steps: int
    batch_size: int

    def sizes(self, first: int, stop: int) -> list[int]:
        """The rows in each of a range of batches. If they fill one too few, the last row makes one alone."""
        if stop < self.steps - 1:
            return [self.batch_size] * (stop - first)
        return [end - start for start, end in pairwise(map(self._edge, range(first, stop + 1)))]

    def _edge(self, step: int) -> int:
        return self.stop if step >= self.steps else min(self.start + step * self.batch_size, self.stop - 1)


class _Joined:
    """Spans laid end to end: a rank's share, or what the ranks of one part of an epoch left."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans
        self._offsets = [0, *accumulate(stop - start for start, stop in spans)]

    def origins(self, start: int, stop: int) -> Iterator[Span]:
        """Where a range of them lay before they were joined."""
        while start < stop:
            at = bisect_right(self._offsets, start) - 1
            end = min(stop, self._offsets[at + 1])
            shift = self._spans[at][0] - self._offsets[at]
            yield start + shift, end + shift
            start = end
