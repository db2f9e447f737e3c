import tracemalloc
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowfeed.order.lanes import LaneOrder, Steps, shared_plan, usual_lanes
from rowfeed.order.layout import Layout
from rowfeed.order.plan import Plan
from rowfeed.order.views import AllRows


def delivered(order, steps, first, early=0):
    """A rank's rows with their seeds, from step `first` on."""
    pairs = []
    for request in order.requests_for(steps, first, early):
        picks = order.delivery(request, request.rows % 7)
        pairs += zip(request.rows[picks].tolist(), order.seeds(request)[picks].tolist(), strict=True)
    assert len(pairs) == steps.own_rows(first)
    return [pairs[at * steps.own_size :][: steps.own_size] for at in range(steps.count - first)]


@pytest.mark.long
@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    total=st.integers(1, 900),
    lanes=st.sampled_from([1, 4, 6, 12]),
    each=st.integers(1, 5),
    window=st.integers(1, 400),
    block=st.integers(1, 40),
    shuffle=st.sampled_from([False, True, "full"]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    first=st.integers(0, 6),
)
def test_any_ranks_take_the_same_steps_from_anywhere(
    total, lanes, each, window, block, shuffle, flags, first
):
    (whole_blocks, drop_last, bucket), size = flags, lanes * each
    plan = Plan(AllRows(total), Layout((total,), (block,), 1, whole_blocks), 1, shuffle, window=window)
    order = LaneOrder(plan, 3, lanes, size if bucket else None)
    alone = delivered(order, Steps(total, size, lanes, drop_last), 0)
    rows = [row for row, _ in chain(*alone)]
    assert len(set(rows)) == len(rows) == total - drop_last * (total % size)
    assert all(len(step) == size for step in alone[:-1])
    for world_size in (count for count in range(1, lanes + 1) if lanes % count == 0):
        ranks = [Steps(total, size, lanes, drop_last, rank, world_size) for rank in range(world_size)]
        by_step = [*zip(*(delivered(order, steps, first, each) for steps in ranks), strict=True)]
        assert [[*chain(*step)] for step in by_step] == alone[first:]
        assert all(max(map(len, step)) - min(map(len, step)) <= 1 for step in by_step)


@pytest.mark.parametrize(
    ("size", "world_size", "lanes"), [(4096, 1, 64), (96, 1, 48), (7, 1, 7), (192, 3, 48), (4096, 1024, 1024)]
)
def test_the_usual_lanes(size, world_size, lanes):
    assert usual_lanes(size, world_size) == lanes


@pytest.mark.parametrize("total", [1_500_000, 3_000_000, 7_000_000])
@pytest.mark.parametrize(("group", "entry"), [(120_000, 120_000), (50_000, 50_000), (1 << 20, 20_000)])
def test_sorted_row_groups_give_mixed_steps(total, group, entry):
    layout = Layout((total,), (group,), 130, whole_blocks=True, continues=True, entry_rows=entry)
    order = LaneOrder(shared_plan(Plan(AllRows(total), layout, 136, shuffle=True), 64), 0, 64)
    request = next(order.requests_for(Steps(total, 512, 64), 0, 0))
    steps = request.rows[order.delivery(request)[: 512 * 200]].reshape(200, 512) * 10 // total
    shares = np.array([np.bincount(step, minlength=10) for step in steps]) / 512
    assert -(shares * np.log10(shares)).sum(1).max() > 0.97


@pytest.mark.parametrize("block", [600, 120_000])
def test_one_rank_of_a_thousand_plans_ten_billion_rows_in_little_memory(block):
    total = 10**10
    plan = Plan(AllRows(total), Layout((total,), (block,), 100, whole_blocks=block > 600), 80, shuffle=True)
    steps = Steps(total, 1 << 16, 1024, rank=700, world_size=1024)
    tracemalloc.start()
    request = next(LaneOrder(plan, 0, 1024).requests_for(steps, steps.count // 2, 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(np.unique(request.rows)) >= steps.own_size
    assert peak < 50e6
