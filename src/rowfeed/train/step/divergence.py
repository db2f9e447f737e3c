"""Why a loss stopped being a number."""

from typing import Any

import torch
from torch import Tensor

from rowfeed.schema.schema import Schema
from rowfeed.train.architectures.network import named_tensors

_LARGE = 1e3


def likely_cause(
    batch: Any, schema: Schema | None, learning_rate: float | None, half: torch.dtype | None
) -> str:
    """A sentence or two, from the latest batch and the settings. Before any update there is no rate."""
    has_labels = isinstance(batch, tuple | list) and len(batch) > 1
    inputs, labels = (_floats(batch[0]), _floats(batch[1:])) if has_labels else (_floats(batch), [])
    keeps_gaps = bool(schema and schema.missing == "nan")
    if keeps_gaps or not all(part.isfinite().all() for part in inputs):
        remedy = 'missing="nan" keeps gaps as NaN: read the data with missing="mean".'
        return f"The inputs hold NaN or infinite values. {remedy if keeps_gaps else 'Fill or drop them.'}"
    if not all(part.isfinite().all() for part in labels):
        return "The labels or their weights hold NaN or infinite values. Leave those rows out."
    if learning_rate is None:
        cause = "No update came before it: look in the model and the loss for a logarithm, root or division."
    else:
        cause = (
            f"The likely cause is too high a learning rate ({learning_rate:g}): lower it, or pass clipnorm=1."
        )
    if (largest := _largest(inputs)) > _LARGE:
        cause += f" The inputs reach {largest:.3g}: read the data with standardize=True."
    if (largest := _largest(labels)) > _LARGE:
        cause += f" The labels reach {largest:.3g}: scale them, or the model's output."
    if half == torch.float16:
        cause += ' float16 overflows past 65,504: try mixed_precision="bfloat16".'
    return cause


def _largest(parts: list[Tensor]) -> float:
    return max((part.abs().max().item() for part in parts if part.numel()), default=0.0)


def _floats(value: Any) -> list[Tensor]:
    return [tensor for tensor in named_tensors(value).values() if tensor.is_floating_point()]
