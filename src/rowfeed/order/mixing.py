"""Which part of a mix gives each row."""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.seeds import derive


class Interleaving:
    """Row `k` of a part is due at a random moment between `k / share` and `(k + 1) / share`.

    Rows come in the order of those moments. So at any moment each part is within one row of its share,
    where independent draws would stray ever further. With `quotas`, no part gives more than its quota.
    """

    def __init__(self, shares: Sequence[float], seed: int, quotas: Sequence[int] | None = None) -> None:
        self._shares, self._quotas = shares, quotas
        self._seeds = [derive(seed, "mix", part) for part in range(len(shares))]

    def following(self, given: Sequence[int], count: int) -> Indices:
        """The part of each of the next `count` rows, once each part has `given` so many."""
        horizon = count + 2 * len(self._shares)
        moments = [
            self._moments(part, given[part], ceil(share * horizon) + 2)
            for part, share in enumerate(self._shares)
        ]
        parts = np.repeat(np.arange(len(moments)), [len(due) for due in moments])
        return parts[np.argsort(np.concatenate(moments), kind="stable")[:count]]

    def given_before(self, position: int) -> list[int]:
        """How many of the first `position` rows each part gives, worked out without passing them."""
        moment = max(0, position - 2 * len(self._shares))
        given = []
        for part, share in enumerate(self._shares):
            surely = max(0, int(share * moment) - 1)
            given.append(surely + int((self._moments(part, surely, 3) < moment).sum()))
        rest = np.bincount(self.following(given, position - sum(given)), minlength=len(given))
        return [int(count) for count in rest + given]

    def _moments(self, part: int, first: int, count: int) -> NDArray[np.float64]:
        rows = np.arange(first, min(first + count, self._quotas[part]) if self._quotas else first + count)
        return (rows + _core.hash_indices(rows, self._seeds[part]) / 2.0**64) / self._shares[part]


def quotas(shares: Sequence[float], lengths: Sequence[int]) -> list[int]:
    """The rows that each part has given by the time the first runs out."""
    end = min(length / share for share, length in zip(shares, lengths, strict=True))
    # A rounding error must not cost a part its last row.
    return [min(rows, int(share * end * (1 + 1e-12))) for share, rows in zip(shares, lengths, strict=True)]


class Stage(NamedTuple):
    """The rows of a mix from `start` on. A share may be 0. With no `quotas`, the stage has no end."""

    start: int
    shares: Sequence[float]
    quotas: Sequence[int] | None = None

    @property
    def parts(self) -> list[int]:
        """Those that have a share."""
        return [part for part, share in enumerate(self.shares) if share]


def with_quotas(stages: Sequence[Stage], lengths: Sequence[int] | None = None) -> list[Stage]:
    """Each stage with the rows that each part gives to it, whatever the seed.

    With the parts' `lengths`, the stages end where the first part runs out.
    """
    ended = [
        stage._replace(quotas=_apportioned(stage.shares, following.start - stage.start))
        for stage, following in pairwise(stages)
    ]
    reached, left = list[Stage](), np.array(lengths or ())
    for stage in [*ended, stages[-1]]:
        if lengths is not None:
            if stage.quotas is None or (left < stage.quotas).any():
                own, last = stage.parts, np.zeros_like(left)
                last[own] = quotas([stage.shares[part] for part in own], left[own].tolist())
                return [*reached, stage._replace(quotas=last.tolist())]
            left = left - stage.quotas
        reached.append(stage)
    return reached


def _apportioned(shares: Sequence[float], rows: int) -> list[int]:
    """Each part's share of `rows`, rounded down, but up for those with the largest remainders."""
    whole = sum(map(Fraction, shares))
    exact = [Fraction(share) * rows / whole for share in shares]
    given = [int(amount) for amount in exact]
    for part in sorted(range(len(given)), key=lambda part: given[part] - exact[part])[: rows - sum(given)]:
        given[part] += 1
    return given


class StagedInterleaving:
    """An `Interleaving` for each of the stages of `with_quotas`, one after another."""

    def __init__(self, stages: Sequence[Stage], seed: int) -> None:
        self._stages, self._seed = stages, seed
        self._starts = [stage.start for stage in stages]
        ended = [[0] * len(stages[0].shares), *(stage.quotas for stage in stages[:-1])]
        self._given = np.array(ended).cumsum(axis=0)  # [stages, parts], before each stage

    def following(self, given: Sequence[int], count: int) -> Indices:
        """The part of each of the next `count` rows, once each part has `given` so many."""
        number, runs = bisect_right(self._starts, sum(given)) - 1, []
        within = given - self._given[number]
        for stage in self._stages[number:]:
            own, size = stage.parts, count
            if stage.quotas is not None:
                size = min(count, sum(stage.quotas) - int(within.sum()))
            runs.append(np.array(own)[self._of(number).following(within[own].tolist(), size)])
            if not (count := count - size):
                break
            number, within = number + 1, np.zeros_like(within)
        return np.concatenate(runs)

    def given_before(self, position: int) -> list[int]:
        """How many of the first `position` rows each part gives, worked out without passing them."""
        number = bisect_right(self._starts, position) - 1
        stage, given = self._stages[number], self._given[number].copy()
        given[stage.parts] += self._of(number).given_before(position - stage.start)
        return [int(count) for count in given]

    def _of(self, number: int) -> Interleaving:
        _, shares, limits = stage = self._stages[number]
        return Interleaving(
            [shares[part] for part in stage.parts],
            derive(self._seed, "stage", number) if number else self._seed,
            limits and [limits[part] for part in stage.parts],
        )
