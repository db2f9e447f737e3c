"""Which part of a mix gives each row."""

from collections.abc import Sequence
from math import ceil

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
