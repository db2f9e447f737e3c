"""A small model that suits the data: a baseline, and a check that the data can be learnt from."""

from collections.abc import Sequence
from math import ceil, log2
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from rowfeed.batch.seeding import random_state_kept
from rowfeed.data.adopt import from_dataset
from rowfeed.data.dataset import Dataset
from rowfeed.schema.features.target import Target
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.batches import holds_samples, schema_of, source_of
from rowfeed.train.networks import CNN, MLP, Network
from rowfeed.train.provenance import Provenance, remember

__all__ = ["default"]

_ROWS_A_CATEGORY = 10
_SAMPLED_ROWS = 64
_SAMPLED_VALUES = 1 << 22
_SMALLEST_PICTURE = 8
_MOST_CHANNELS = 4
_MOST_UNSEEN_CLASSES = 1000


def default(data: Any) -> nn.Module:
    """An MLP for tables and text, or a CNN for pictures. `data` is a data set, a loader or a schema.

    It scales raw inputs and large targets itself. It gives a logit for each class, or is shaped as `y`.

    >>> model = rf.models.default(train)
    """
    schema = data if isinstance(data, Schema) else schema_of(data)
    if schema is None:
        return _for_own(source_of(data))
    if schema.target is None:
        raise ValueError("models.default needs to know the label. Read the data with label=.")
    target, data = schema.target, source_of(data)
    head = {
        "outputs": len(target.classes or target.outputs),
        "flat": target.task == "regression" and len(target.names) == 1,
    }
    if schema.image or schema.array:
        model = _for_arrays(schema, data, head)
    elif (x := _changed_numbers(schema, data)) is not None:
        model = _for_sample(x, head)
    else:
        model = _for_table(schema, data, head)
    if target.task == "regression" and target.mean:
        _scale_outputs(model, target, data)
    remember(model, Provenance(schema))
    return model


def _for_table(schema: Schema, data: object, head: dict[str, Any]) -> Network:
    counts = [] if schema.one_hot else schema.cardinalities
    text = None
    if schema.text:
        if schema.vocab_size is None:
            raise ValueError(
                'models.default needs a vocabulary of known size. Pass tokenizer="word", "char" or a Hugging '
                "Face tokenizer, or write your own model."
            )
        text = [schema.vocab_size, 1 << 15, 32]
    model = MLP(
        features=schema.num_features,
        embeddings=[[count, min(16, ceil(1.6 * count**0.56))] for count in counts],
        text=text,
        hidden=[128, 128] if schema.num_features or counts else [],
        dropout=0.1,
        **head,
    )
    if not (schema.num_features or counts):
        # Text alone is a product of two small matrices, which would be slow to leave zero.
        nn.init.normal_(next(model.layers.parameters()), std=0.5)
    if isinstance(data, Dataset) and counts:
        # A column with a row or two for each value, such as a ticket number, would be learnt by heart.
        model.trust.copy_((len(data) / _ROWS_A_CATEGORY / torch.tensor(counts)).clamp_max(1).square())
    if not schema.standardize:
        _scale_inputs(model, [c.mean for c in schema.numbers], [c.std for c in schema.numbers])
    return model


def _for_arrays(schema: Schema, data: object, head: dict[str, Any]) -> Network:
    """An array's schema has no statistics, and a transform may change its shape, so some rows are read."""
    shape = schema.array.shape if schema.array else (3, *schema.image.size) if schema.image else ()
    rows = min(_SAMPLED_ROWS if schema.image is None else 1, max(2, _SAMPLED_VALUES // schema.num_features))
    if (batch := _some_rows(data, rows)) and isinstance(batch[0], Tensor):
        return _for_sample(batch[0], head)
    model = _for_shape(shape, head)
    if schema.array and schema.array.dtype == "uint8":
        model.inputs.scale.fill_(1 / 255)
    return model


def _for_own(given: object) -> Network:
    """A user's data set has no schema, so its samples tell. As in `fit`, integer labels are classes."""
    data = from_dataset(given) if holds_samples(given) and not isinstance(given, IterableDataset) else None
    batch = _some_rows(data, _SAMPLED_ROWS)
    is_pair = isinstance(batch, tuple | list) and len(batch) > 1
    if data is None or not (is_pair and all(isinstance(part, Tensor) for part in batch)):
        raise ValueError(
            "models.default takes data that rowfeed read with label=, or a data set with a length whose "
            "samples are (array, label). For a generator or anything else, pass fit an nn.Module of your own."
        )
    x, y = batch[:2]
    if y.is_floating_point():
        model = _for_sample(x, {"outputs": y[0].numel(), "flat": y.ndim == 1})
        _scale_like(model, y)
        return model
    if y[0].numel() > 1:
        return _for_sample(x, {"outputs": y[0].numel(), "flat": False})
    # Every label is read, since a rare class may be the last.
    last = max(1, int(data.labels.max()), int(y.max()))
    if last > max(len(data), _MOST_UNSEEN_CLASSES):
        raise ValueError(f"Integer labels are class numbers, and one is {last:,}. Give amounts as floats.")
    return _for_sample(x, {"outputs": last + 1, "flat": False})


def _changed_numbers(schema: Schema, data: object) -> Tensor | None:
    """Some rows of a table, if a transform or map gives them another shape than the schema's."""
    if not (isinstance(data, Dataset) and data.recipe.runs_user_code) or schema.text:
        return None
    x = batch[0] if (batch := _some_rows(data, _SAMPLED_ROWS)) else None
    return x if isinstance(x, Tensor) and x.shape[1:] != (schema.num_features,) else None


def _for_sample(x: Tensor, head: dict[str, Any]) -> Network:
    model = _for_shape(tuple(x.shape[1:]), head)
    if len(x) > 1:
        values = x.double().reshape(-1, len(model.inputs.scale))
        _scale_inputs(model, values.mean(0).tolist(), values.std(0).tolist())
    return model


def _for_shape(shape: tuple[int, ...], head: dict[str, Any]) -> Network:
    return _for_picture(shape, head) or MLP(
        features=int(np.prod(shape)), embeddings=[], text=None, hidden=[128, 128], dropout=0.1, **head
    )


def _for_picture(shape: tuple[int, ...], head: dict[str, Any]) -> Network | None:
    if len(shape) not in (2, 3):
        return None
    last = len(shape) == 3 and shape[2] <= _MOST_CHANNELS < shape[0]
    channels, *sides = (1, *shape) if len(shape) == 2 else (shape[2], *shape[:2]) if last else shape
    if min(sides) < _SMALLEST_PICTURE:
        return None
    halvings = max(1, min(5, ceil(log2(min(sides) / 7))))
    widths = [min(128, (16 if halvings > 3 else 32) << level) for level in range(halvings)]
    return CNN(channels=channels, channels_last=last, widths=widths, **head)


def _some_rows(data: object, count: int) -> Any:
    """A batch from all over a `Dataset`, as its transform and maps leave it, or None."""
    if not (isinstance(data, Dataset) and len(data)):
        return None
    with random_state_kept():
        return data.without_augmentation()[np.linspace(0, len(data) - 1, min(count, len(data))).astype(int)]


def _scale_inputs(model: Network, means: Sequence[float], deviations: Sequence[float]) -> None:
    mean, deviation = (torch.tensor(part, dtype=torch.float64).nan_to_num() for part in (means, deviations))
    scale = 1 / torch.where(deviation > 0, deviation, 1)
    model.inputs.scale[: len(scale)] = scale
    model.inputs.shift[: len(scale)] = -mean * scale


def _scale_outputs(model: Network, target: Target, data: object) -> None:
    if isinstance(data, Dataset) and data.recipe.transforms.maps and len(data) > 1:
        # A map may have changed the labels, as by taking their logarithm.
        _scale_like(model, _some_rows(data, _SAMPLED_ROWS)[1])
    else:
        _set_outputs(model, torch.tensor(target.mean), torch.tensor(target.std))


def _scale_like(model: Network, y: Tensor) -> None:
    y = y.reshape(len(y), -1).float()
    _set_outputs(model, y.mean(0), y.std(0))


def _set_outputs(model: Network, mean: Tensor, deviation: Tensor) -> None:
    model.outputs.shift.copy_(mean)
    model.outputs.scale.copy_(torch.where(deviation > 0, deviation, 1))
