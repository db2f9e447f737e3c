"""Padding samples as they are collated: a user's own sequences, and texts that were padded apart."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from rowfeed.batch.samples import collate_with
from rowfeed.schema.features.text import Padding, Text

_BY_TOKEN = ("input_ids", "attention_mask", "token_type_ids")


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


class _Tokens(dict[str, Any]):
    padding = Padding()


def paddable(sample: Any, column: Text, *, strip: bool = False) -> Any:
    """`sample`, marked for `default_collate` to pad. With `strip`, it is left with its own tokens alone.

    Only rowfeed's own padding may be stripped: a user's code may pad or mask on purpose.
    """
    if type(sample) is tuple and sample:
        return (paddable(sample[0], column, strip=strip), *sample[1:])
    if type(sample) is not dict or not isinstance(sample.get("attention_mask"), Tensor) or column.pad_to:
        return sample
    tokens = _Tokens(sample)
    # Unstripped, it has the tokenizer's width already, or one that a user's code chose.
    tokens.padding = column.padding if strip else column.padding._replace(min_width=1, multiple=1)
    if strip:
        real = sample["attention_mask"].bool()
        tokens.update({key: sample[key][real] for key in _BY_TOKEN if key in sample})
    return tokens


def _padded_tokens(rows: list[Tensor], padding: Padding) -> Tensor:
    batch = pad_sequence(rows, batch_first=True, padding_value=padding.pad_id, padding_side=padding.side)
    if lacking := padding.width(batch.shape[1]) - batch.shape[1]:
        return pad(batch, (lacking, 0) if padding.side == "left" else (0, lacking), value=padding.pad_id)
    return batch


def _collate_tokens(samples: Any) -> Any:
    batch = {}
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        if key in _BY_TOKEN:
            padding = samples[0].padding
            batch[key] = _padded_tokens(values, padding if key == "input_ids" else padding._replace(pad_id=0))
        else:
            batch[key] = default_collate(values)
    return batch


collate_with(_collate_tokens, _Tokens)
