import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowfeed import _core
from rowfeed.formats.lines.row_index import IndexWriter

seeds = st.integers(0, 2**64 - 1)


@pytest.mark.parametrize("count", sorted({2**k + step for k in range(1, 15) for step in (-1, 0, 1)}))
def test_orders_hold_each_index_once(count):
    everything = np.arange(count)
    assert np.array_equal(np.sort(_core.permute(everything, count, 7)), everything)
    assert np.array_equal(np.sort(_core.shuffled(count, 7)), everything)


@pytest.mark.parametrize("count", [3, 8, 17])
def test_each_index_is_as_likely_at_each_place(count):
    trials = 4000
    for order in (
        lambda seed: _core.permute(np.arange(count), count, seed),
        lambda s: _core.shuffled(count, s),
    ):
        seen = np.zeros((count, count))
        for seed in range(trials):
            seen[np.arange(count), order(seed)] += 1
        assert np.abs(seen - trials / count).max() < 5 * np.sqrt(trials / count)


@given(st.integers(1, 700), st.floats(0, 1), seeds)
def test_chosen_rows_and_the_rest_make_the_whole(total, share, seed):
    count = round(total * share)
    chosen = _core.choose_rows(np.arange(count), total, count, seed, False)
    rest = _core.choose_rows(np.arange(total - count), total, count, seed, True)
    assert (np.diff(chosen) > 0).all() and (np.diff(rest) > 0).all()
    assert np.array_equal(np.sort(np.concatenate([chosen, rest])), np.arange(total))


def test_rows_are_chosen_among_ten_billion_without_a_table():
    total, count = 10**10, 9 * 10**9
    rows = _core.choose_rows(np.array([0, count // 2, count - 1]), total, count, 1, False)
    assert np.abs(rows - [0, total // 2, total]).max() <= 128


def test_near_ranges_are_read_as_one(write):
    offsets, lengths, positions = _core.coalesce(np.array([0, 4, 20]), np.array([2, 6, 23]), 2)
    assert (offsets.tolist(), lengths.tolist(), positions.tolist()) == ([0, 20], [6, 3], [0, 4, 6])
    out = np.zeros(9, np.uint8)
    with write(bytes(range(22))).open("rb") as file:
        assert _core.read_ranges(file.fileno(), offsets, lengths, out) == 8
    assert out.tolist() == [0, 1, 2, 3, 4, 5, 20, 21, 0]


def test_gather_refuses_a_row_out_of_range():
    with pytest.raises(IndexError):
        _core.gather(np.zeros((3, 2)), np.array([3]), np.zeros((1, 2)))


@pytest.mark.parametrize("longest", [300, 5 << 20, 40 << 20])
def test_a_row_index_gives_back_the_offsets_it_was_given(longest, tmp_path):
    random = np.random.default_rng(0)
    offsets = random.integers(1, longest, 200_000 if longest == 300 else 2000).cumsum()
    with IndexWriter(tmp_path) as writer:
        writer.extend(offsets)
    stored = np.frombuffer(next(tmp_path.iterdir()).read_bytes(), np.uint8)
    for rows in np.arange(len(offsets) - 1), np.sort(random.integers(0, len(offsets) - 1, 50)):
        size = int(offsets[-1]) - 2
        starts, limits = _core.row_extents(stored, 3 * rows, rows, np.array(writer.wraps), 1, size)
        assert np.array_equal(starts, offsets[rows] - 1)
        assert np.array_equal(limits, np.minimum(offsets[rows + 1] - 1, size))


@pytest.mark.parametrize("width", [0, 1, 4, 8, 15, 16, 17, 100, 256, 257])
def test_rows_of_any_width_are_gathered_and_scattered(width):
    random = np.random.default_rng(width)
    source, order = random.integers(0, 256, (70, width), np.uint8), random.permutation(70)
    gathered, back = np.empty_like(source), np.empty_like(source)
    _core.gather(source, order, gathered)
    _core.scatter(gathered, order, back)
    assert np.array_equal(gathered, source[order])
    assert np.array_equal(back, source)
    with pytest.raises(IndexError):
        _core.scatter(source, order + 1, back)


def test_lengths_whose_sum_wraps_round_are_refused(tmp_path):
    lengths, starts = np.array([100, 2**63 - 1, 2**63 - 98]), np.zeros(3, np.int64)
    with pytest.raises(ValueError, match="too great"):
        _core.expand_ranges(starts, lengths)
    (tmp_path / "file").write_bytes(bytes(1000))
    with open(tmp_path / "file", "rb") as file, pytest.raises(ValueError, match="too great"):
        _core.read_ranges(file.fileno(), starts, lengths, np.empty(1, np.uint8))
