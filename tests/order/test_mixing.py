import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rowfeed.order.mixing import Interleaving, Stage, StagedInterleaving, quotas, with_quotas

shares = st.lists(st.integers(1, 50), min_size=1, max_size=5).map(
    lambda weights: np.divide(weights, sum(weights)).tolist()
)


def test_counts_are_exact_wherever_the_shares_come_out_whole():
    which = Interleaving([0.7, 0.3], seed=1).following([0, 0], 1000)
    assert which.reshape(-1, 10).sum(axis=1).tolist() == [3] * 100


def test_the_seed_decides_the_pattern():
    patterns = {tuple(Interleaving([0.5, 0.5], seed).following([0, 0], 60)) for seed in [*range(20), 0]}
    assert len(patterns) == 20


@given(shares, st.integers(0, 99))
def test_no_part_strays_from_its_share(shares, seed):
    which = Interleaving(shares, seed).following([0] * len(shares), 400)
    for part, share in enumerate(shares):
        error = np.cumsum(which == part) - share * np.arange(1, 401)
        assert np.abs(error).max() < 1 + share * len(shares)


@given(shares, st.integers(0, 99), st.data())
def test_any_place_is_reached_without_passing_those_before(shares, seed, data):
    limits = quotas(shares, [data.draw(st.integers(1, 200)) for _ in shares])
    interleaving, total = Interleaving(shares, seed, limits), sum(limits)
    whole = interleaving.following([0] * len(shares), total)
    assert np.bincount(whole, minlength=len(shares)).tolist() == limits
    position = data.draw(st.integers(0, total))
    count = data.draw(st.integers(0, total - position))
    before = interleaving.given_before(position)
    assert before == np.bincount(whole[:position], minlength=len(shares)).tolist()
    assert interleaving.following(before, count).tolist() == whole[position : position + count].tolist()


def test_a_far_place_is_exact():
    assert Interleaving([0.7, 0.3], 0).given_before(10**10) == [7 * 10**9, 3 * 10**9]


def test_parts_in_proportion_give_every_row():
    assert quotas([0.1, 0.2, 0.7], [30, 60, 210]) == [30, 60, 210]
    assert quotas([0.5, 0.5], [10, 1000]) == [10, 10]


@given(st.data())
def test_stages_keep_their_shares_and_can_be_entered_anywhere(data):
    weights = st.lists(st.sampled_from([0, 0, 1, 2, 7, 50]), min_size=3, max_size=3).filter(any)
    starts = sorted({0, *data.draw(st.lists(st.integers(1, 150), max_size=4))})
    drawn = [np.array(data.draw(weights)) for _ in starts]
    lengths = data.draw(st.lists(st.integers(1, 150), min_size=3, max_size=3))
    stages = with_quotas([Stage(at, one / one.sum()) for at, one in zip(starts, drawn, strict=True)], lengths)
    interleaving, total = StagedInterleaving(stages, 3), sum(sum(stage.quotas) for stage in stages)
    which = interleaving.following([0, 0, 0], total)
    assert len(which) == total
    assert (np.bincount(which, minlength=3) <= lengths).all()
    for stage, following in itertools.pairwise(stages):
        own = which[stage.start : following.start]
        assert np.abs(np.bincount(own, minlength=3) - stage.shares * len(own)).max() < 1
    at = data.draw(st.integers(0, total))
    assert (given := interleaving.given_before(at)) == np.bincount(which[:at], minlength=3).tolist()
    assert interleaving.following(given, total - at).tolist() == which[at:].tolist()
