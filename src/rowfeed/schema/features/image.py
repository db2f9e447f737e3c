"""A picture: cropped to bytes on a thread, and normalised once its batch is whole."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Seeds
from rowfeed.errors import DataError
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.features.pictures import SKIP_HINT, crop_picture, random_picture, whole_picture
from rowfeed.schema.ops.cells import Cells


@dataclass(frozen=True)
class Image(Feature, kind="image"):
    """Cropped to `size` (height, width), scaled to 0..1 and normalised. A cell is a file's bytes and name."""

    size: tuple[int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    name: str = field(default="path", repr=False)

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        return {"image": Field(np.dtype(np.uint8), (*self.size, 3))}

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        faults, position = [], positions[self.name]
        for row, (content, path) in enumerate(cells.values(position)):
            try:
                crop_picture(content, path, out["image"][row], None if seeds is None else int(seeds[row]))
            except DataError as error:
                faults.append(Fault(row, position, "image", error.problem.removesuffix(SKIP_HINT), path))
        return faults

    def original(self, cells: Cells, positions: Positions, seeds: Seeds) -> Any:
        """One row as a user's transform gets it: a `PIL.Image`, whole or augmented."""
        ((content, path),) = cells.values(positions[self.name])
        if seeds is None:
            return whole_picture(content, path)
        return random_picture(content, path, self.size, int(seeds[0]))

    def finish(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return tensors | {"image": self._normalized(tensors["image"])}

    def for_checking(self, skips: bool) -> Self | None:
        """Even the smallest crop decodes the whole file, which is too slow to do unasked."""
        return replace(self, size=(1, 1)) if skips else None

    def message(self, fault: Fault, column: str) -> FaultMessage:
        return FaultMessage(fault.text, 'on_error="skip" to leave such files out.')

    def traits(self) -> dict[str, Any]:
        return {"the image recipe": self}

    def _normalized(self, pixels: torch.Tensor) -> torch.Tensor:
        """uint8 `[B, H, W, 3]` to float32 `[B, 3, H, W]`."""
        scale = [1 / (255 * std) for std in self.std]
        shift = [-mean / std for mean, std in zip(self.mean, self.std, strict=True)]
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
