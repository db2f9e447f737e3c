"""Padding for a user's own sequences."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate


def pad_collate(samples: Sequence[Any], *, padding_value: float = 0) -> Any:
    """Collate `(sequence, label)` samples as `((padded, lengths), labels)`, in any loader.

    A sequence is a tensor, an array or a list, padded along its first axis; `padded` keeps its type.
    Samples that are bare sequences give `(padded, lengths)`. Labels that are sequences are padded too.

    >>> DataLoader(my_dataset, batch_size=32, collate_fn=rf.pad_collate)
    """
    if not _is_labelled(samples[0]):
        return _padded(samples, padding_value)
    sequences, *others = zip(*samples, strict=True)
    return (_padded(sequences, padding_value), *(_labels(part, padding_value) for part in others))


def _labels(labels: Sequence[Any], padding_value: float) -> Any:
    if _is_sequence(labels[0]) and not isinstance(labels[0], str):
        return _padded(labels, padding_value)[0]
    return default_collate(list(labels))


def _is_labelled(sample: Any) -> bool:
    if isinstance(sample, list) and len(sample) > 1:
        return _is_sequence(sample[0]) and not _is_sequence(sample[1])
    return isinstance(sample, tuple) and len(sample) > 1 and _is_sequence(sample[0])


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def _padded(sequences: Sequence[Any], padding_value: float) -> tuple[torch.Tensor, torch.Tensor]:
    try:
        tensors = [torch.as_tensor(sequence) for sequence in sequences]
        lengths = torch.tensor([len(tensor) for tensor in tensors])
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(
            f"pad_collate takes (sequence, label) samples whose sequences hold numbers: {error}"
        ) from None
    # An empty list has no type or shape of its own, and floats may be written as whole numbers.
    filled = [tensor for tensor in tensors if len(tensor)] or tensors
    model = next((tensor for tensor in filled if tensor.is_floating_point()), filled[0])
    tensors = [tensor.to(model.dtype) if len(tensor) else model[:0] for tensor in tensors]
    return pad_sequence(tensors, batch_first=True, padding_value=padding_value), lengths
