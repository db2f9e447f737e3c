import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowfeed.order import splits
from rowfeed.order.views import AllRows, Drawn, Listed, Marked, RowRange, Without


@st.composite
def nested_views(draw):
    """A view of views, with the size of its source."""
    total = draw(st.integers(0, 700))
    view = AllRows(total)
    for _ in range(draw(st.integers(1, 3))):
        cut, seed = draw(st.integers(0, len(view))), draw(st.integers(0, 99))
        mask = np.random.default_rng(seed).permutation(len(view)) < cut
        choices = [
            RowRange(view, cut // 3, cut),
            Without(view, np.flatnonzero(mask)),
            Drawn(view, cut, seed),
            Drawn(view, cut, seed, rest=True),
            Marked(view, mask),
            Listed(view.rows()[mask]),
        ]
        view = draw(st.sampled_from(choices))
    return view, total


@given(nested_views())
def test_rank_counts_the_rows_that_locate_gives(drawn):
    view, total = drawn
    rows, every = view.rows(), np.arange(total + 1)
    assert (np.diff(rows) > 0).all()
    assert view.rank(every).tolist() == np.searchsorted(rows, every).tolist()
    jumbled = np.random.default_rng(0).permutation(np.repeat(np.arange(len(view)), 2))
    assert view.locate(jumbled).tolist() == rows[jumbled].tolist()


@given(st.lists(st.booleans(), max_size=300))
def test_masks_select_as_numpy_does(flags):
    mask, whole = np.array(flags, bool), AllRows(len(flags))
    assert Marked(whole, mask).rows().tolist() == np.flatnonzero(mask).tolist()
    assert Without(whole, np.flatnonzero(mask)).rows().tolist() == np.flatnonzero(~mask).tolist()


@given(st.lists(st.integers(1, 300), min_size=1, max_size=4), st.integers(-5, 5))
def test_parts_have_exact_sizes_and_hold_every_row_once(sizes, seed):
    view = AllRows(sum(sizes))
    for parts in (
        splits.split_at_random(view, sizes, seed),
        splits.split_in_order(view, sizes),
        splits.split_by_strata(view, sizes, seed, view.rows() % 7),
    ):
        assert [len(part) for part in parts] == sizes
        assert sorted(np.concatenate([part.rows() for part in parts])) == list(range(len(view)))


def test_a_split_of_ten_billion_rows_is_arithmetic():
    for part in splits.split_at_random(AllRows(10**10), [9 * 10**9, 10**9 - 7, 7], 0):
        indices = np.linspace(0, len(part) - 1, 7).astype(np.int64)
        assert part.rank(part.locate(indices)).tolist() == indices.tolist()


def test_a_seeded_split_stays_as_released():
    _, val = splits.split_at_random(AllRows(100), [90, 10], 0)
    assert val.rows().tolist() == [22, 24, 32, 41, 45, 55, 70, 80, 83, 88]


@pytest.mark.parametrize(
    ("shares", "total", "sizes"),
    [
        ((0.9, 0.1), 1000, [900, 100]),
        ((0.7, 0.2, 0.1), 10, [7, 2, 1]),
        ((1 / 3,) * 3, 10, [3, 4, 3]),
        ((8, 2), 10, [8, 2]),
    ],
)
def test_part_sizes(shares, total, sizes):
    assert splits.part_sizes(shares, total) == sizes


def test_groups_may_be_more_text_than_one_arrow_array_takes():
    names = np.array([letter * 200 for letter in "abcd"])[np.arange(100_000) // 25_000]
    owners = splits.group_owners([50_000, 50_000], None, names)
    assert owners.tolist() == [0] * 50_000 + [1] * 50_000
