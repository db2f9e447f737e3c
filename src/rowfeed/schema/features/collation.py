"""From named arrays to the batch that a user sees, in two steps so that tensors can change device between."""

from typing import Any

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Arrays, Ragged
from rowfeed.schema.encoding import Encoding
from rowfeed.schema.features.text import text_inputs
from rowfeed.schema.parts import ImageRecipe


def to_tensors(encoding: Encoding, arrays: Arrays) -> dict[str, Any]:
    """One batch's arrays as tensors that share their memory. Text is tokenized and padded here."""
    tensors: dict[str, Any] = {}
    for name, array in arrays.items():
        if isinstance(array, Ragged):
            assert encoding.text
            tensors.update(text_inputs(encoding.text, array))
        else:
            tensors[name] = torch.from_numpy(array)
    return tensors


def assemble(encoding: Encoding, tensors: dict[str, Any]) -> Any:
    """`x`, `(x, y)` or `(x, y, w)`, on the device of `tensors`, which this uses up."""
    y, w = tensors.pop("y", None), tensors.pop("w", None)
    x: Any = tensors
    if encoding.image:
        x = normalized(tensors["image"], encoding.image)
    elif "categorical" in tensors and "numeric" not in tensors:
        codes = tensors["categorical"]
        x = {"numeric": codes.new_empty((len(codes), 0), dtype=torch.float32), **tensors}
    elif len(tensors) == 1:
        (x,) = tensors.values()
    if y is None:
        return x
    return (x, y) if w is None else (x, y, w)


def normalized(pixels: torch.Tensor, recipe: ImageRecipe) -> torch.Tensor:
    """uint8 `[B, H, W, 3]` to float32 `[B, 3, H, W]`."""
    scale = [1 / (255 * std) for std in recipe.std]
    shift = [-mean / std for mean, std in zip(recipe.mean, recipe.std, strict=True)]
    count, height, width, _ = pixels.shape
    if pixels.is_cpu:
        planes = np.empty((count, 3, height, width), np.float32)
        _core.normalize_pixels(pixels.numpy(), scale, shift, planes)
        return torch.from_numpy(planes)
    images = pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    # Scalars, since a tensor of constants would be a blocking copy to the device on every batch.
    for channel in range(3):
        images[:, channel].mul_(scale[channel]).add_(shift[channel])
    return images
