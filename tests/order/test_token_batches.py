from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rowfeed.order.token_batches import MOST_PADDING, Budget, arranged, filled

WIDTHS = st.lists(st.integers(1, 40), min_size=1, max_size=150).map(np.array)
BUDGETS = st.builds(Budget, st.integers(40, 900), st.none() | st.integers(1, 30))


def fits(widths, budget):
    return (
        0 < len(widths) <= (budget.most_rows or len(widths))
        and len(widths) * max(widths) <= budget.max_tokens
    )


@given(WIDTHS, BUDGETS)
def test_a_batch_takes_rows_until_the_next_would_not_fit(widths, budget):
    edges = [0]
    for row in range(1, len(widths)):
        if not fits(widths[edges[-1] : row + 1], budget):
            edges.append(row)
    assert filled(widths, budget).tolist() == [*edges, len(widths)]


@given(WIDTHS, BUDGETS, st.none() | st.integers(0, 9), st.data())
def test_rows_are_cut_into_any_count_of_batches_that_can_hold_them(widths, budget, seed, data):
    least = len(filled(widths if seed is None else np.sort(widths)[::-1], budget)) - 1
    count = data.draw(st.integers(least, len(widths)))
    order, edges = arranged(widths, budget, count, seed)
    assert sorted(order) == list(range(len(widths)))
    assert (edges[0], edges[-1], len(edges)) == (0, len(widths), count + 1)
    assert all(fits(widths[order[start:stop]], budget) for start, stop in pairwise(edges))


@given(WIDTHS, BUDGETS)
def test_buckets_have_little_padding_whatever_the_widths(widths, budget):
    order, edges = arranged(widths, budget, None, 0)
    padded = sum((stop - start) * widths[order[start:stop]].max() for start, stop in pairwise(edges))
    assert 1 - widths.sum() / padded <= MOST_PADDING + 1e-9
