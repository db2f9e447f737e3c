import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowfeed import _core


def one_row(values, dtype=np.int32):
    return np.array(values, dtype), np.zeros(1, np.int64), np.array([len(values)])


@given(st.lists(st.integers(0, 20), max_size=40))
def test_best_fit_overfills_no_block_and_leaves_no_two_that_could_be_one(sizes):
    blocks = _core.best_fit(np.array(sizes, np.int64), 20)
    used = np.sort(np.bincount(blocks, sizes))
    assert [*dict.fromkeys(blocks.tolist())] == [*range(len(used))]
    assert (used <= 20).all()
    assert len(used) < 2 or used[:2].sum() > 20


@given(
    documents=st.lists(st.lists(st.integers(-9, 9), min_size=1, max_size=12), min_size=1, max_size=5),
    length=st.integers(1, 40),
    shifts=st.booleans(),
    portable=st.booleans(),
)
def test_a_blocks_inputs_are_a_plain_loops(documents, length, shifts, portable):
    held = [(token, at) for ids in documents for at, token in enumerate(ids)][: length + shifts]
    begins = [place for place, (_, at) in enumerate(held) if at == 0]
    out = np.empty((3, 1, length), np.int64)
    _core.model_inputs(one_row([token for token, _ in held]), one_row(begins), 77, shifts, out, portable)
    padded = held + [(~77, at) for at in range(length + 1)]
    assert out[:, 0].tolist() == [
        [max(token, ~token) for token, _ in padded[:length]],
        [at for _, at in padded[:length]],
        [token if token >= 0 and at else -100 for token, at in padded[shifts : length + shifts]],
    ]


@pytest.mark.parametrize("begins", [[1], [0, 0], [0, 3], [0, 2, 1], [0, -1]])
def test_documents_outside_their_block_are_refused(begins):
    with pytest.raises(ValueError, match="within their block"):
        _core.model_inputs(
            one_row([5, 6, 7], np.uint16), one_row(begins), 0, True, np.empty((3, 1, 4), int), False
        )


@pytest.mark.parametrize(("start", "count", "place"), [(-1, 1, 0), (2, 2, 0), (0, -1, 0), (0, 2, 3)])
def test_spans_out_of_range_are_refused(start, count, place):
    spans = (np.array([one]) for one in (start, count, place))
    with pytest.raises(ValueError, match="out of range"):
        _core.place_spans(np.zeros(3, np.int32), *spans, np.empty(4, np.int32))


def test_blocks_are_filled_where_no_document_is_short():
    sizes = np.random.default_rng(0).lognormal(4.7, 0.5, 2500).astype(np.int64) + 100
    assert 1 - sizes.sum() / 2048 / (_core.best_fit(sizes, 2048).max() + 1) < 0.01
