"""Divide a view into parts that share no row."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import isclose
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import counted, listed
from rowfeed.order.views import AllRows, Drawn, Marked, RowRange, RowView

_MOST_WHOLE_NUMBERS = 100  # that a column of floats may hold and still be taken for classes
_QUANTILES = 20


def part_sizes(shares: Sequence[Any], total: int) -> list[int]:
    """Row counts that add up to `total`, from fractions that add up to 1 or from counts."""
    if not shares or not all(isinstance(share, Real) and float(share) > 0 for share in shares):
        raise ValueError(f"split takes positive fractions, as in split(0.9, 0.1), not ({listed(shares)}).")
    if all(isinstance(share, Integral) for share in shares) and sum(shares) == total:
        return [int(share) for share in shares]
    if not isclose(sum(shares), 1, abs_tol=1e-6):
        raise ValueError(
            f"split({listed(shares)}): fractions must add up to 1, as in split(0.9, 0.1), "
            f"and row counts to the data's {total:,}. These add up to {sum(shares):g}."
        )
    edges = [0, *(round(reached * total) for reached in accumulate(shares[:-1])), total]
    sizes = [stop - start for start, stop in pairwise(edges)]
    if min(sizes) < 1:
        raise ValueError(
            f"split({listed(shares)}) of {counted(total, 'row')} leaves a part empty. Raise its fraction."
        )
    return sizes


def split_in_order(view: RowView, sizes: Sequence[int]) -> list[RowView]:
    return [RowRange(view, start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


def split_at_random(view: RowView, sizes: Sequence[int], seed: int) -> list[RowView]:
    parts: list[RowView] = []
    for size in sizes[:-1]:
        draw = _seed_for(len(view), seed)
        parts.append(Drawn(view, size, draw))
        view = Drawn(view, size, draw, rest=True)
    return [*parts, view]


def split_by_strata(view: RowView, sizes: Sequence[int], seed: int, values: NDArray[Any]) -> list[RowView]:
    """Exact sizes, with each distinct value (or quantile, if continuous) shared out in proportion."""
    strata = _strata(values)
    counts, lineup = np.bincount(strata), np.argsort(strata, kind="stable")
    *smaller, largest = np.argsort(sizes, kind="stable")
    owners = np.full(len(view), largest, np.min_scalar_type(len(sizes)))
    for part in smaller:
        # Rounding the running total keeps both the sum exact and each stratum within a row of its share.
        shares = np.diff(
            np.round(np.cumsum(counts) * (sizes[part] / len(lineup))).astype(np.int64), prepend=0
        )
        picks = _spread_picks(counts, shares, _seed_for(len(lineup), seed))
        owners[lineup[picks]] = part
        counts, lineup = counts - shares, np.delete(lineup, picks)
    return split_by_owners(view, owners, len(sizes))


def split_by_owners(view: RowView, owners: NDArray[Any], count: int) -> list[RowView]:
    """`owners` has the number of each row's part."""
    return [Marked(view, owners == part) for part in range(count)]


def even_sizes(total: int, count: int) -> list[int]:
    return [total // count + (part < total % count) for part in range(count)]


def fold_of(view: RowView, owners: NDArray[Any], fold: int) -> list[RowView]:
    """The rows that are not in this fold, and those that are."""
    return [Marked(view, owners != fold), Marked(view, owners == fold)]


def fold_owners(total: int, count: int, seed: int | None, values: NDArray[Any] | None) -> NDArray[Any]:
    """Each row's fold. Folds differ by one row at most, and so do their shares of each of `values`."""
    folds = np.arange(count, dtype=np.min_scalar_type(count))
    if seed is None:
        return np.repeat(folds, even_sizes(total, count))
    owners, draw = np.empty(total, folds.dtype), _seed_for(total, seed)
    if values is None:
        for run in AllRows(total).runs(1 << 18):
            owners[run] = _core.permute(run, total, draw) % count
        return owners
    order = _core.shuffled(total, draw)
    owners[order[np.argsort(_strata(values)[order], kind="stable")]] = np.tile(folds, -(-total // count))[
        :total
    ]
    return owners


def group_owners(sizes: Sequence[int], seed: int | None, values: NDArray[Any]) -> NDArray[Any]:
    """Rows of equal value get the same part, so sizes are only near. With no seed, groups go in order."""
    groups = _codes(values)
    members = np.bincount(groups)
    if len(members) < len(sizes):
        raise ValueError(
            f"groups= has {counted(len(members), 'distinct value')}, too few for {len(sizes)} parts."
        )
    order = (
        np.arange(len(members))
        if seed is None
        else _core.shuffled(len(members), _seed_for(len(groups), seed))
    )
    middles = np.cumsum(members[order]) - members[order] / 2
    owners = np.empty(len(members), np.min_scalar_type(len(sizes)))
    start = 0
    for part, edge in enumerate(accumulate(sizes)):
        latest = len(members) - (len(sizes) - 1 - part)  # leaves a group for each later part
        stop = min(max(int(np.searchsorted(middles, edge)), start + 1), latest)
        owners[order[start:stop]] = part
        start = stop
    return np.take(owners, groups)


def _seed_for(count: int, seed: int) -> int:
    """Mixes the length in, so that a part which is split again is not cut along the same pattern."""
    return xxhash.xxh3_64_intdigest(f"split:{seed}:{count}".encode())


def _spread_picks(counts: Indices, shares: Indices, seed: int) -> Indices:
    """Positions in strata laid end to end: each is cut into its share of runs, and each run gives one."""
    turns = _core.expand_ranges(np.zeros_like(shares), shares)
    rows, runs = np.repeat(counts, shares), np.repeat(shares, shares)
    starts, stops = turns * rows // runs, (turns + 1) * rows // runs
    draws = _core.hash_indices(np.arange(len(turns)), seed).view(np.int64)
    picks: Indices = np.repeat(np.cumsum(counts) - counts, shares) + starts + draws % (stops - starts)
    return picks


def _strata(values: NDArray[Any]) -> NDArray[Any]:
    """A small number for each row: of its value or, in a continuous column, of its quantile."""
    if values.dtype.kind == "f" and values.ndim == 1 and _is_continuous(values):
        values = np.searchsorted(np.nanquantile(values, np.arange(1, _QUANTILES) / _QUANTILES), values)
    codes = _codes(values)
    return codes.astype(np.min_scalar_type(codes.max()))


def _is_continuous(values: NDArray[Any]) -> bool:
    distinct = np.unique(values)
    return len(distinct) > (_QUANTILES if (distinct % 1 > 0).any() else _MOST_WHOLE_NUMBERS)


def _codes(values: NDArray[Any]) -> NDArray[Any]:
    """Equal numbers for equal values, gaps included."""
    if values.ndim > 1:
        return np.unique(values, axis=0, return_inverse=True)[1].reshape(-1)
    encoded = pa.array(values).dictionary_encode(null_encoding="encode")
    # Over 16 MiB of text comes in chunks, which share one dictionary.
    return np.concatenate([np.asarray(chunk.indices) for chunk in getattr(encoded, "chunks", [encoded])])
