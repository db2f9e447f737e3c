import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowfeed.order.blocks import spread
from rowfeed.order.epoch import EpochOrder
from rowfeed.order.layout import Layout
from rowfeed.order.plan import Plan
from rowfeed.order.views import AllRows


@given(st.integers(1, 3000), st.integers(0, 2**64 - 1), st.integers(1, 70))
def test_spread_is_a_permutation(count, seed, stretches):
    assert np.sort(spread(np.arange(count), count, seed, stretches)).tolist() == list(range(count))


@given(st.integers(2, 70), st.integers(0, 99), st.integers(0, 1000))
def test_as_many_slots_as_stretches_take_one_from_each(stretches, seed, start):
    blocks = spread(np.arange(start, start + stretches), 1000 * stretches, seed, stretches)
    assert np.sort(blocks // 1000).tolist() == list(range(stretches))


def test_shards_that_are_each_sorted_do_not_line_up_with_the_stretches():
    places = spread(np.arange(24_000), 24_000, 0, 24).reshape(-1, 24) % 1000
    assert places.std(axis=1).min() > 150  # of 289 for an even draw


@given(st.integers(64, 10**12), st.integers(0, 99), st.data())
def test_any_run_of_slots_draws_from_the_whole_length(count, seed, data):
    start = data.draw(st.integers(0, count - 32))
    blocks = np.sort(spread(np.arange(start, start + 32), count, seed))
    assert np.abs(blocks / count - (np.arange(32) + 0.5) / 32).max() < 1 / 12


def test_each_seed_gives_other_company():
    assert len({frozenset(spread(np.arange(8), 1000, seed).tolist()) for seed in range(50)}) == 50


def mean_entropy(plan, world_size):
    """Of ten classes in a row, over the first rank's windows."""
    count, entropies = len(plan.view), []
    for reading in EpochOrder(plan, 0, world_size).requests([(0, count // world_size)], 0):
        shares = np.bincount(reading.rows * 10 // count) / len(reading.rows)
        entropies.append(-np.sum(shares[shares > 0] * np.log10(shares[shares > 0])))
    return np.mean(entropies)


@pytest.mark.parametrize("world_size", [1, 4])
@pytest.mark.parametrize("count", [2_000_000, 20_000_000])
@pytest.mark.parametrize(
    ("group", "entry"),
    [(1 << 20, 20_000), (122_880, 122_880), (20_000, None)],
    ids=["pages", "one page", "chunks"],
)
def test_sorted_data_in_large_blocks_is_mixed_by_default(group, entry, count, world_size):
    layout = Layout((count,), (group,), 116.0, whole_blocks=True, entry_rows=entry)
    plan = Plan(AllRows(count), layout, 120, shuffle=True)
    assert mean_entropy(plan, world_size) > 0.95
    assert not plan.poorly_mixed(world_size)
