import numpy as np
import pytest

from rowfeed.order.sampling import ByClass, ByWeight


def test_every_run_of_draws_holds_each_class_in_its_share():
    classes = (np.arange(1000) < 23).astype(np.uint8)
    drawn = classes[ByClass(classes, np.ones(2)).draw(np.arange(6, 3206), 1)]
    assert set(drawn.reshape(-1, 20).sum(axis=1)) == {10}
    drawn = classes[ByClass(classes, np.array([3.0, 7.0])).draw(np.arange(6400), 1)]
    assert set(drawn.reshape(-1, 64).sum(axis=1)) <= {44, 45}


def test_rows_past_two_to_the_24_are_drawn():
    classes = np.zeros(2**24 + 3, np.uint8)
    classes[-3:] = 1
    rows = ByClass(classes, np.ones(2)).draw(np.arange(200), 0)
    assert set(rows[rows >= 2**24]) == {2**24, 2**24 + 1, 2**24 + 2}


def test_weights_set_how_often_a_row_comes():
    rows = ByWeight(np.array([0, 1e300, 0, 3e300, 0])).draw(np.arange(20_000), 5)
    assert set(rows) == {1, 3}
    assert (rows == 3).mean() == pytest.approx(0.75, abs=0.01)
