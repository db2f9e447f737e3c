"""An epoch's batches under `max_tokens`: equally many on every rank, and in every epoch.

Each rank works all of them out from the rows' widths, a window at a time, and takes a share of the batches.
The count is settled once, with a little to spare. An order that needs fewer has some batches divided, and
in the rare epoch that needs more, another order is drawn.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.errors import counted, warn
from rowfeed.order.seeds import derive
from rowfeed.order.shares import RankShares, Span
from rowfeed.order.token_batches import Budget, arranged, filled, longest_first, tightened

_TRIALS, _TRIAL_ROWS = 16, 1 << 20  # the count is the highest of so many orders, or of so many rows in all
_SPARE = 0.01  # where the rows allow fewer trials. Counts then differ by less than this
_GROWTH = 4  # of each early piece over the one before
_REDRAWS = 12
_REDRAW_STRIDE = 1 << 32  # order number `epoch + redraw * stride` is no epoch's own


class RowOrder(ABC):
    """One order of an epoch's rows, in windows that are cheap to read. A row is named by a key."""

    windows: Sequence[Span]
    stages: Sequence[int] = ()  # positions that all ranks must reach together, each the start of a window

    @abstractmethod
    def keys(self, start: int, stop: int) -> Indices:
        """Of the rows at these positions."""


Orders: TypeAlias = Callable[[int, int | None], RowOrder]
"""The order of a given number, with windows that hold whole batches of so many rows where they can."""


class Piece(NamedTuple):
    """Some batches' rows. No other row of the order has a place from `start` to `start + len(keys)`."""

    keys: Indices
    sizes: list[int]
    start: int


class Phase(NamedTuple):
    """The part of an epoch that one set of ranks worked on with one set of options. A state stores these.

    What earlier phases left is cut into `batches`, of which the first `shared` go to the ranks.
    """

    world_size: int
    max_tokens: int
    most_rows: int | None
    drop_last: bool
    batches: int = 0
    shared: int = 0
    steps_done: int = 0


class _Needs(NamedTuple):
    """For each window: its rows, the fewest batches that hold them, and the count with little padding."""

    rows: Indices
    least: Indices
    wanted: Indices
    ends_short: bool  # the last batch has room for more
    is_even: bool  # all batches may hold equally many rows

    def counts(self, total: int) -> Indices:
        """`total` batches, shared among the windows."""
        counts = self.least
        for limit in (self.wanted, self.rows):
            room = np.append(0, np.cumsum(limit - counts))
            extra = min(total - int(counts.sum()), int(room[-1]))
            counts = counts + np.diff(room * extra // max(1, room[-1]))
        return counts


class _Rows:
    """The rows of an order that are `left`, to be cut by one budget. With a `seed` they are bucketed."""

    def __init__(
        self,
        order: RowOrder,
        widths: Callable[[Indices], Indices],
        budget: Budget,
        seed: int | None,
        left: NDArray[np.bool_] | None = None,
    ) -> None:
        self.order, self._widths, self._budget, self._seed, self._left = order, widths, budget, seed, left

    @cached_property
    def needs(self) -> _Needs:
        found, ends_short, caps = [], False, set()
        for window in self.order.windows:
            if not len(widths := self._widths(self._keys(window))):
                found.append((0, 0, 0))
                continue
            is_bucketed = self._seed is not None
            widths = widths[longest_first(widths)] if is_bucketed else widths
            least = filled(widths, self._budget)
            wanted = tightened(widths, least, len(widths)) if is_bucketed else least
            found.append((len(widths), len(least) - 1, len(wanted) - 1))
            ends_short = not is_bucketed and self._budget.has_room(widths[least[-2] :])
            caps.update(self._budget.caps(np.array([widths.min(), widths.max()])).tolist())
        rows, fewest, best = np.array(found, np.int64).reshape(-1, 3).T
        return _Needs(rows, fewest, best, ends_short, len(caps) < 2)

    def share(self, phase: Phase, rank: int, first: int, stop: int | None = None) -> list[Span]:
        """The numbers of the batches that a rank takes in these steps."""
        edges, starts = self._edges(phase), [start for start, _ in self.order.windows]
        stages = np.minimum(edges[np.searchsorted(starts, self.order.stages)], phase.shared).tolist()
        shares = RankShares(phase.shared, [], phase.world_size, stages)
        steps = shares.shares.size(rank)
        return shares.spans(rank, first, steps if stop is None else min(stop, steps))

    def pieces(self, phase: Phase, batches: list[Span]) -> Iterator[Piece]:
        for window, keys, order, edges in self._cut(phase, batches):
            yield Piece(keys[order[edges[0] : edges[-1]]], np.diff(edges).tolist(), window[0] + int(edges[0]))

    def after(self, phase: Phase, budget: Budget) -> "_Rows":
        """The rows that `phase` did not deliver."""
        before = np.ones(self.order.windows[-1][1], np.bool_) if self._left is None else self._left
        left, ranks = before.copy(), range(phase.world_size)
        done = sorted(span for rank in ranks for span in self.share(phase, rank, 0, phase.steps_done))
        for (start, stop), _, order, edges in self._cut(phase, done):
            left[start + np.flatnonzero(before[start:stop])[order[edges[0] : edges[-1]]]] = False
        return _Rows(self.order, self._widths, budget, self._seed, left)

    def _cut(self, phase: Phase, batches: list[Span]) -> Iterator[tuple[Span, Indices, Indices, Indices]]:
        """For each run of these batches in one window: that, its keys, their order, and the run's edges."""
        firsts, held = self._edges(phase), None
        for start, stop in batches:
            while start < stop:
                number = int(firsts.searchsorted(start, "right")) - 1
                window, (first, end) = self.order.windows[number], firsts[number : number + 2].tolist()
                if held != number:
                    held, keys = number, self._keys(window)
                    seed = None if self._seed is None else derive(self._seed, "buckets", number)
                    order, edges = arranged(self._widths(keys), self._budget, end - first, seed)
                yield window, keys, order, edges[start - first : min(stop, end) - first + 1]
                start = end

    def _edges(self, phase: Phase) -> Indices:
        """The number of each window's first batch."""
        return np.append(0, self.needs.counts(phase.batches).cumsum())

    def _keys(self, window: Span) -> Indices:
        keys = self.order.keys(*window)
        return keys if self._left is None else keys[self._left[slice(*window)]]


class TokenEpoch(NamedTuple):
    """What is left of an epoch. The last of `phases` is the present one."""

    number: int  # of its order
    phases: list[Phase]
    rows: _Rows

    def steps(self, rank: int) -> int:
        return sum(stop - start for start, stop in self._share(rank))

    def pieces(self, rank: int, *, early: bool, most_batches: int | None = None) -> Iterator[Piece]:
        """A rank's remaining batches. With `early` the first pieces are small, and so soon read."""
        phase = self.phases[-1]
        most = most_batches or phase.batches
        count = 1 if early else most
        for keys, sizes, start in self.rows.pieces(phase, self._share(rank)):
            while sizes:
                own, sizes, count = sizes[:count], sizes[count:], min(count * _GROWTH, most)
                rows = sum(own)
                yield Piece(keys[:rows], own, start)
                keys, start = keys[rows:], start + rows

    def position(self, steps: int) -> dict[str, Any]:
        """After so many more steps."""
        *past, last = self.phases
        phases = [*past, last._replace(steps_done=last.steps_done + steps)]
        return {"order": self.number, "phases": [list(phase) for phase in phases]}

    def _share(self, rank: int) -> list[Span]:
        return self.rows.share(self.phases[-1], rank, self.phases[-1].steps_done)


class TokenEpochs:
    """`widths` gives the padded width of the row with each key. Unless it `varies`, all epochs have order 0.

    With `evaluation`, ranks need not take equal steps.
    """

    def __init__(
        self,
        orders: Orders,
        widths: Callable[[Indices], Indices],
        budget: Budget,
        *,
        varies: bool,
        bucket_seed: int | None,
        drop_last: bool,
        evaluation: bool,
    ) -> None:
        self._orders, self._widths, self._budget, self._varies = orders, widths, budget, varies
        self._bucket_seed, self._drop_last, self._evaluation = bucket_seed, drop_last, evaluation

    def steps(self, rank: int, world_size: int) -> int:
        """In any whole epoch."""
        return RankShares(self._first_phase(world_size).shared, [], world_size).shares.size(rank)

    def epoch(self, epoch: int, position: dict[str, Any] | None, world_size: int) -> TokenEpoch:
        if position is None:
            phase = self._first_phase(world_size)
            number, rows = self._fitting(epoch, phase.batches)
            return TokenEpoch(number, [phase], rows)
        number, phases = position["order"], [Phase(*phase) for phase in position["phases"]]
        rows = self._all_rows(number, Budget(phases[0].max_tokens, phases[0].most_rows))
        for phase, following in pairwise(phases):
            rows = rows.after(phase, Budget(following.max_tokens, following.most_rows))
        if phases[-1][:4] != (world_size, *self._budget, self._drop_last):
            rows = rows.after(phases[-1], self._budget)
            phases.append(self._phase([rows.needs], world_size, 0, is_resumed=True))
        return TokenEpoch(number, phases, rows)

    @cached_property
    def _trials(self) -> list[_Rows]:
        first = self._all_rows(0, self._budget)
        count = min(_TRIALS, _TRIAL_ROWS // max(1, int(first.needs.rows.sum()))) if self._varies else 1
        return [first, *(self._all_rows(number, self._budget) for number in range(1, count))]

    def _first_phase(self, world_size: int) -> Phase:
        needs = [rows.needs for rows in self._trials]
        is_unsure = self._varies and len(needs) < _TRIALS and not needs[0].is_even
        return self._phase(needs, world_size, _SPARE * is_unsure, is_resumed=False)

    def _phase(self, needs: list[_Needs], world_size: int, spare: float, *, is_resumed: bool) -> Phase:
        phase, rows = Phase(world_size, *self._budget, self._drop_last), int(needs[0].rows.sum())
        count = min(rows, ceil(max(int(one.wanted.sum()) for one in needs) * (1 + spare)))
        if self._drop_last:
            full = count - needs[0].ends_short
            return phase._replace(batches=count, shared=full - full % world_size)
        most = rows if self._evaluation else rows - rows % world_size
        count = min(count + -count % world_size, most)
        if count >= min(int(one.least.sum()) for one in needs):
            return phase._replace(batches=count, shared=count)
        extra = counted(rows - most, "row")
        if not is_resumed:
            raise ValueError(
                f"{counted(rows, 'row')} in batches of max_tokens={phase.max_tokens:_} cannot give "
                f"{world_size} ranks equally many steps. Pass drop_last=True to leave the last out, or use "
                f"{'larger batches' if most else 'fewer ranks'}."
            )
        warn(f"This epoch's last {extra} cannot go round {world_size} ranks, and will be left out.")
        return phase._replace(batches=rows, shared=most)

    def _fitting(self, epoch: int, count: int) -> tuple[int, _Rows]:
        """The epoch's first order that `count` batches can hold, and its number."""
        trials = self._trials
        for redraw in range(_REDRAWS if self._varies else 0):
            number = epoch + redraw * _REDRAW_STRIDE
            rows = trials[number] if number < len(trials) else self._all_rows(number, self._budget)
            if rows.needs.least.sum() <= count:
                return number, rows
        number = int(np.argmin([rows.needs.least.sum() for rows in trials]))
        if self._varies:
            warn(
                f"No new order of epoch {epoch} fits its {count:,} steps, so it has that of epoch {number}. "
                "Raise max_tokens= or window=."
            )
        return number, trials[number]

    def _all_rows(self, number: int, budget: Budget) -> _Rows:
        seed = None if self._bucket_seed is None else derive(self._bucket_seed, number)
        return _Rows(self._orders(number, budget.most_rows), self._widths, budget, seed)
