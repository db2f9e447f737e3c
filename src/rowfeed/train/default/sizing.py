"""The sizes and constants that any network takes from its data."""

from collections.abc import Sequence
from math import ceil

import torch
from torch import Tensor

from rowfeed.data.dataset import Dataset
from rowfeed.schema.features.text import Text
from rowfeed.train.changed.inputs import moments
from rowfeed.train.networks import MLP, Affine, Forecaster, Network

HIDDEN = (128, 128)
DROPOUT = 0.1
_ROWS_A_CATEGORY = 10


def embedding_size(count: int) -> list[int]:
    return [count, min(16, ceil(1.6 * count**0.56))]


def bag_size(words: int) -> list[int]:
    return [words, 1 << 15, 32]


def vocabulary(text: Text | None) -> int:
    if text is None or text.vocab_size is None:
        raise ValueError(
            'models.default needs a vocabulary of known size. Pass tokenizer="word", "char" or a Hugging '
            "Face tokenizer, or write your own model."
        )
    return text.vocab_size


def set_trust(model: MLP | Forecaster, counts: Sequence[int], data: object) -> None:
    """A column with a row or two for each value, such as a ticket number, would be learnt by heart."""
    if isinstance(data, Dataset) and counts:
        model.trust.copy_((len(data) / _ROWS_A_CATEGORY / torch.tensor(counts)).clamp_max(1).square())


def set_scaling(inputs: Affine, means: Sequence[float], deviations: Sequence[float]) -> None:
    """Of its first columns."""
    mean, deviation = (torch.tensor(part, dtype=torch.float64).nan_to_num() for part in (means, deviations))
    scale = 1 / torch.where(deviation > 0, deviation, 1)
    inputs.scale[: len(scale)] = scale
    inputs.shift[: len(scale)] = -mean * scale


def scale_by_sample(inputs: Affine, columns: Tensor) -> None:
    set_scaling(inputs, *(part.tolist() for part in moments(columns)))


def set_outputs(model: Network, mean: Tensor, deviation: Tensor) -> None:
    model.outputs.shift.copy_(mean)
    model.outputs.scale.copy_(torch.where(deviation > 0, deviation, 1))
