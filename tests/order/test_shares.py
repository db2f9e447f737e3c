import json

from hypothesis import given, settings
from hypothesis import strategies as st

from rowfeed.order.shares import EvenCut, RankShares


def batches_of(rank_shares, rank, size, drop_last=False):
    schedule = rank_shares.schedule(rank, size, drop_last=drop_last)
    positions = [p for span in rank_shares.spans(rank, schedule.start, schedule.stop) for p in range(*span)]
    batches = []
    for step in range(schedule.steps):
        (count,) = schedule.sizes(step, step + 1)
        batches.append(positions[:count])
        del positions[:count]
    assert not positions
    assert schedule.sizes(0, schedule.steps) == [len(batch) for batch in batches]
    return batches


@given(st.integers(1, 300), st.integers(1, 20))
def test_an_even_cut_covers_the_range_in_near_equal_parts(total, parts):
    cut = EvenCut(total, parts)
    owners = [part for part in range(parts) for _ in range(*cut.span(part))]
    assert owners == [cut.part_at(position) for position in range(total)]
    assert {owners.count(part) for part in range(parts)} == {cut.shortest, cut.longest}


LEGS = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 7), st.integers(0, 6)), max_size=5)


@settings(max_examples=400)
@given(st.integers(0, 120), LEGS, st.integers(1, 6), st.integers(1, 7))
def test_each_position_comes_once_through_any_changes_of_world_and_batch(total, legs, world, size):
    log, seen, lost = [], [], 0
    for world_size, batch_size, stop in [*legs, (world, size, total)]:
        rank_shares = RankShares(total, log, world_size)
        ranks = [batches_of(rank_shares, rank, batch_size) for rank in range(world_size)]
        assert len({len(batches) for batches in ranks}) == 1
        assert all(0 < len(batch) <= batch_size for batches in ranks for batch in batches)
        seen += [position for batches in ranks for batch in batches[:stop] for position in batch]
        if stop >= len(ranks[0]):
            lost = 0 if rank_shares.goes_round(batch_size) else rank_shares.shares.total % world_size
            break
        log = json.loads(json.dumps(rank_shares.log(rank_shares.progress + stop * batch_size)))
    assert len(seen) == len(set(seen)) == total - lost
    assert set(seen) <= set(range(total))


@given(st.integers(0, 100), st.integers(1, 5), st.integers(1, 7))
def test_drop_last_gives_full_batches_counted_from_the_shortest_rank(total, world, size):
    for rank in range(world):
        batches = batches_of(RankShares(total, [], world), rank, size, drop_last=True)
        assert [len(batch) for batch in batches] == [size] * (total // world // size)


@given(st.integers(5, 100), st.integers(1, 5), st.integers(2, 7))
def test_the_same_ranks_go_on_as_they_would_have(total, world, size):
    for rank in range(world):
        whole = batches_of(RankShares(total, [], world), rank, size)
        for step in range(len(whole)):
            assert batches_of(RankShares(total, [[world, step * size]], world), rank, size) == whole[step:]


def test_a_rank_that_is_one_row_short_splits_its_last_batch():
    rank_shares = RankShares(17, [], 2)
    assert [[len(batch) for batch in batches_of(rank_shares, rank, 4)] for rank in (0, 1)] == [
        [4, 4, 1],
        [4, 3, 1],
    ]
