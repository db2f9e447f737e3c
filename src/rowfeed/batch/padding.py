"""Padding samples as they are collated: a user's own sequences, and a reader's that were padded apart."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from rowfeed.batch.samples import collate_with
from rowfeed.schema.features.chat import Chat
from rowfeed.schema.features.feature import IGNORED, Feature, Padding
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.text import Text
from rowfeed.schema.schema import Schema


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


class _Paddable(dict[str, Any]):
    paddings: dict[str, Padding]


class _RawSample(dict[str, Any]):
    """`default_collate` would refuse a None, and turn lists inside out."""


def for_samples(sample: Any, schema: Schema, *, strip: bool = False) -> Any:
    """`sample`, marked for `default_collate` to pad. With `strip`, it is left with its own tokens and items.

    Only rowfeed's own padding may be stripped: a user's code may pad or mask on purpose.
    """
    if type(sample) is tuple and sample and schema.padded:
        return (for_samples(sample[0], schema, strip=strip), *sample[1:])
    if type(sample) is not dict:
        return sample
    if schema.feature(Raw):
        return _RawSample(sample)
    marked = _Paddable(sample)
    marked.paddings = {}
    for feature in schema.padded:
        if feature.pad_to or not isinstance(mask := sample.get(feature.mask_key), Tensor):
            continue
        paddings = feature.paddings
        if isinstance(feature, Text):  # a user's code may add types to a single text too
            paddings[f"{feature.prefix}token_type_ids"] = paddings[feature.mask_key]
        for key, padding in paddings.items():
            # Unstripped, it has the tokenizer's width already, or one that a user's code chose.
            marked.paddings[key] = padding if strip else padding._replace(min_width=1, multiple=1)
            if strip and key in sample:
                marked[key] = sample[key][..., _real(sample, key, mask, feature)]
    return marked if marked.paddings else sample


def _real(sample: dict[str, Any], key: str, mask: Tensor, feature: Feature) -> Any:
    """Which places of `key` are no padding. Each chat of a pair has a mask of its own, and a target none."""
    if isinstance(feature, Chat):
        return sample[f"{next(side for side in feature.sides if key.startswith(side))}attention_mask"].bool()
    return sample[key] != IGNORED if isinstance(feature, Text) and key == "labels" else mask.bool()


def _padded_rows(rows: list[Tensor], padding: Padding) -> Tensor:
    if rows[0].ndim > 1 and len({row.shape[-1] for row in rows}) > 1:
        return _padded_channels(rows)
    batch = pad_sequence(rows, batch_first=True, padding_value=padding.pad_id, padding_side=padding.side)
    if lacking := padding.width(batch.shape[1]) - batch.shape[1]:
        return pad(batch, (lacking, 0) if padding.side == "left" else (0, lacking), value=padding.pad_id)
    return batch


def _padded_channels(rows: list[Tensor]) -> Tensor:
    """For rows that differ in their last axis, as clips with channels do."""
    longest = max(row.shape[-1] for row in rows)
    batch = rows[0].new_zeros(len(rows), *rows[0].shape[:-1], longest)
    for place, row in zip(batch, rows, strict=True):
        place[..., : row.shape[-1]] = row
    return batch


def _collate_padded(samples: Any) -> Any:
    batch, paddings = {}, samples[0].paddings
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        batch[key] = _padded_rows(values, paddings[key]) if key in paddings else default_collate(values)
    return batch


def _collate_raw(samples: Any) -> Any:
    columns = {key: [one.get(key) for one in samples] for key in dict.fromkeys(chain(*samples))}
    return {key: torch.stack(own) if isinstance(own[0], Tensor) else own for key, own in columns.items()}


collate_with(_collate_padded, _Paddable)
collate_with(_collate_raw, _RawSample)
