import numpy as np

from rowfeed.order.epoch import bucketed

LENGTHS = np.random.default_rng(0).lognormal(3.5, 1, 20_003).clip(1, 512).astype(np.int64)


def test_padding_stays_under_a_tenth_on_skewed_lengths():
    order = bucketed(LENGTHS, 100, 1)
    assert sorted(order) == list(range(len(LENGTHS)))
    batches = LENGTHS[order[:20_000]].reshape(-1, 100)
    assert 1 - batches.sum() / (batches.max(axis=1) * 100).sum() < 0.1
    assert abs(np.corrcoef(batches.mean(axis=1), np.arange(200))[0, 1]) < 0.25


def test_rows_left_over_are_not_chosen_by_length():
    assert bucketed(LENGTHS, 100, 1)[20_000:].tolist() == [20_000, 20_001, 20_002]
