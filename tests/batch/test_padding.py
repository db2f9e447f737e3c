import numpy as np
import pytest
import torch

from rowfeed import pad_collate


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (list, torch.int64),
        (lambda values: np.array(values, np.int16), torch.int16),
        (lambda values: torch.tensor(values, dtype=torch.float64), torch.float64),
    ],
)
def test_sequences_are_padded_and_keep_their_type(make, dtype):
    (padded, lengths), labels = pad_collate([(make([]), 1), (make([4, 5]), 0), (make([6]), 2)])
    assert (padded.tolist(), padded.dtype) == ([[0, 0], [4, 5], [6, 0]], dtype)
    assert (lengths.tolist(), labels.tolist()) == ([0, 2, 1], [1, 0, 2])


def test_whole_numbers_first_do_not_cut_later_fractions():
    assert pad_collate([([1], 0), ([0.5], 1)])[0][0].tolist() == [[1], [0.5]]


def test_bare_sequences_of_vectors():
    padded, lengths = pad_collate([torch.ones(1, 2), torch.ones(2, 2)], padding_value=-1)
    assert padded.tolist() == [[[1, 1], [-1, -1]], [[1, 1], [1, 1]]]
    assert lengths.tolist() == [1, 2]


def test_labels_that_are_sequences_are_padded_too():
    _, tags = pad_collate([([4], torch.tensor([1])), ([5, 6], torch.tensor([2, 3]))])
    assert tags.tolist() == [[1, 0], [2, 3]]


def test_text_is_refused():
    with pytest.raises(TypeError, match="hold numbers"):
        pad_collate([("some words", 1)])
