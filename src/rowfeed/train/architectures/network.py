"""What all the networks share."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn


def named_tensors(x: Any, name: str = "") -> dict[str, Tensor]:
    """Each tensor with rows by its path, such as "a/0". A lone one is "x", which is `forward`'s own name."""
    if isinstance(x, Tensor):
        return {name or "x": x} if x.ndim else {}
    items = x.items() if isinstance(x, Mapping) else enumerate(x) if isinstance(x, tuple | list) else ()
    parts = (named_tensors(part, f"{name}/{key}" if name else str(key)) for key, part in items)
    return {path: tensor for part in parts for path, tensor in part.items()}


class Affine(nn.Module):
    """`x * scale + shift` in float32, with constants that are saved with the weights."""

    scale: Tensor
    shift: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("shift", torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x.to(self.scale.dtype), self.scale)


class Network(nn.Module):
    """`inputs` brings the numbers near 1, and `outputs` takes a result near 1 to a target's size."""

    arguments: dict[str, Any]

    def __init__(self, inputs: int, outputs: int, flat: bool) -> None:
        super().__init__()
        self.inputs, self.outputs, self._flat = Affine(inputs), Affine(outputs), flat

    def finish(self, result: Tensor) -> Tensor:
        """Without its last axis for one regression target, as its `y` is."""
        scaled: Tensor = self.outputs(result)
        return scaled.squeeze(-1) if self._flat else scaled


def softened(numbers: Tensor) -> Tensor:
    """Near the identity for usual values, and a logarithm for outliers."""
    return 3 * torch.asinh(numbers / 3)


def embedding_tables(sizes: Sequence[Sequence[int]]) -> nn.ModuleList:
    tables = nn.ModuleList(nn.Embedding(count, width) for count, width in sizes)
    for weight in tables.parameters():
        # Small, so that a code which training never met stays near no effect.
        nn.init.normal_(weight, std=0.05)
    return tables


def dense_layers(width: int, hidden: Sequence[int], dropout: float, outputs: int) -> nn.Sequential:
    layers = nn.Sequential()
    for size in hidden:
        layers.extend([nn.Linear(width, size), nn.ReLU(), nn.Dropout(dropout)])
        width = size
    return layers.append(nn.Linear(width, outputs))
