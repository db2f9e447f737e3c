import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowfeed.order.epoch import EpochOrder
from rowfeed.order.layout import Layout
from rowfeed.order.plan import Plan
from rowfeed.order.shares import EvenCut, RankShares
from rowfeed.order.views import AllRows, Drawn, Listed

WHOLE = {"whole_blocks": True}


def plan_of(count, block_rows=16, **options):
    return Plan(AllRows(count), Layout((count,), (block_rows,), 1.0), 1, **{"shuffle": True, **options})


def rows_at(order, spans, early=0):
    rows = []
    for reading in order.requests(spans, early):
        assert (np.diff(reading.rows) >= 0).all()
        rows += reading.rows[order.delivery(reading, reading.rows % 23 + 1)].tolist()
    return rows


def epoch_rows(plan, epoch=0, world_size=1):
    return rows_at(EpochOrder(plan, epoch, world_size), [(0, len(plan.view))])


@st.composite
def plans(draw):
    segments = draw(st.lists(st.tuples(st.integers(0, 700), st.integers(1, 60)), min_size=1, max_size=4))
    rows, sizes = zip((3, 2), *segments, strict=True)
    kind = draw(
        st.sampled_from([{}, WHOLE, WHOLE | {"entry_rows": 2}, WHOLE | {"entry_rows": 25}, {"by_row": True}])
    )
    everything = AllRows(sum(rows))
    listed = Listed(np.random.default_rng(0).integers(0, sum(rows), 150))
    return Plan(
        draw(st.sampled_from([everything, Drawn(everything, sum(rows) // 3, 1), listed])),
        Layout(rows, sizes, 1.0, **kind),
        1,
        shuffle=draw(st.sampled_from([True, True, False, "full"])),
        seed=draw(st.integers(-5, 2**70)),
        window=draw(st.none() | st.integers(30, 900)),
        block_size=draw(st.none() | st.integers(1, 80)),
    )


@settings(max_examples=150)
@given(plans(), st.integers(1, 4), st.none() | st.integers(1, 9), st.data())
def test_positions_map_to_each_row_once_however_they_are_read(plan, world, group, data):
    count, order = len(plan.view), EpochOrder(plan, 3, world, group)
    whole = rows_at(order, [(0, count)])
    assert sorted(whole) == sorted(plan.view.rows().tolist())
    if not (plan.shuffle or group):
        assert whole == plan.view.rows().tolist()
    a, b, c, d = sorted(data.draw(st.lists(st.integers(0, count), min_size=4, max_size=4)))
    assert rows_at(order, [(a, b), (c, d)], data.draw(st.integers(0, 5))) == whole[a:b] + whole[c:d]


@pytest.mark.parametrize("shuffle", [True, "full"])
@pytest.mark.parametrize("count", [2**power + step for power in (1, 4, 7, 12) for step in (-1, 0, 1)])
def test_sizes_round_a_power_of_two(count, shuffle):
    plan = plan_of(count, shuffle=shuffle, window=100, block_size=1)
    assert sorted(epoch_rows(plan)) == list(range(count))


def test_many_uneven_blocks_span_several_pages():
    layout = Layout((5000, 4001), (2, 3), 1.0, whole_blocks=True)
    view = Drawn(AllRows(9001), 900, 0)
    assert sorted(epoch_rows(Plan(view, layout, 1, shuffle=True, window=100))) == view.rows().tolist()


def test_seed_and_epoch_are_hashed_not_added():
    assert epoch_rows(plan_of(100, seed=1), 1) != epoch_rows(plan_of(100, seed=2), 0)


def test_data_in_one_window_is_shuffled_uniformly():
    plan = plan_of(4, block_rows=2)
    _, counts = np.unique([epoch_rows(plan, epoch) for epoch in range(1200)], axis=0, return_counts=True)
    assert len(counts) == 24
    assert ((counts - 50) ** 2 / 50).sum() < 50  # chi-squared, 23 degrees of freedom, p = 0.001


@pytest.mark.parametrize(("count", "world", "window"), [(300_000, 1, 70_000), (20_000, 4, None)])
def test_a_sorted_file_is_mixed_like_a_full_shuffle(count, world, window):
    def entropy(rows):
        batches = (np.array(rows) * 10 // count)[: count // 250 * 250].reshape(-1, 250)
        shares = np.maximum(1e-9, [np.bincount(batch, minlength=10) / 250 for batch in batches])
        return -(shares * np.log(shares)).sum(axis=1).mean()

    rows = epoch_rows(plan_of(count, block_rows=64 if window else 5000, window=window), world_size=world)
    assert entropy(rows) > 0.98 * entropy(np.random.default_rng(0).permutation(count))


def test_windows_are_equal_and_lie_within_a_rank():
    order = EpochOrder(plan_of(10_001, window=1100), 0, 3)
    for rank in range(3):
        requests = list(order.requests([EvenCut(10_001, 3).span(rank)]))
        assert {len(reading.rows) for reading in requests} <= {833, 834}


def test_a_whole_block_lies_in_one_window():
    layout = Layout((5000,), (64,), 1.0, whole_blocks=True)
    for shuffle in (False, True):
        order = EpochOrder(Plan(Drawn(AllRows(5000), 4500, 0), layout, 1, shuffle=shuffle, window=700), 0)
        blocks = [np.unique(reading.rows // 64) for reading in order.requests([(0, 4500)], early=8)]
        assert sorted(np.concatenate(blocks)) == list(range(79))


def test_ten_billion_rows_on_1024_ranks_need_little_memory_and_state():
    count = 10**10
    plan = Plan(AllRows(count), Layout((count,), (244,), 268.0), 120, shuffle=True)
    log = []
    for world in (1024, 1000, 512, 1024, 768, 1023, 64, 1024, 999, 1001, 1024):
        log = RankShares(count, log, world).log(300_000)
    assert len(json.dumps(log)) < 400
    tracemalloc.start()
    rank_shares = RankShares(count, log, 1024)
    schedule = rank_shares.schedule(777, 1024)
    spans = rank_shares.spans(777, schedule.start, schedule.stop)
    reading = next(EpochOrder(plan, 0, rank_shares.first_world_size).requests(spans, 1024))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(np.unique(reading.rows)) == 1024
    assert reading.rows[-1] > 2**32
    assert peak < 30e6


@pytest.mark.parametrize(("rows", "block_rows"), [(10**7, 244), (10**9, 976)])
def test_huge_data_has_larger_blocks_in_windows_of_the_same_size(rows, block_rows):
    plan = Plan(AllRows(rows), Layout((rows,), (244,), 268.0), 120, shuffle=True)
    reading = next(EpochOrder(plan, 0).requests([(0, rows)]))
    blocks = np.unique(reading.rows // block_rows)
    assert len(reading.rows) == pytest.approx((32 << 20) / 120, rel=0.02)
    assert len(blocks) == pytest.approx(len(reading.rows) / block_rows, abs=2) and len(blocks) >= 256
