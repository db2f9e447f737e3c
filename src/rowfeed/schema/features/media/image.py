"""A picture: cropped to bytes on a thread, with no work on the rest, and normalised with its batch."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Seeds, forced_portable
from rowfeed.errors import DataError, import_extra
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.features.media.crops import (
    PLACEMENT,
    USUAL_AUGMENTATIONS,
    Crop,
    Placement,
    centre_crop,
    random_crop,
    whole_crop,
)
from rowfeed.schema.features.media.one_file import OneFile
from rowfeed.schema.features.media.picture_files import (
    FULL_BITS,
    Transparency,
    as_rgb,
    opened,
    orientation_of,
    pillow_settings,
    rgb_part,
    turn_of,
)
from rowfeed.schema.ops.cells import Cells
from rowfeed.storage.file import Bytes

SUFFIXES: tuple[str, ...] = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif"),
)


@dataclass(frozen=True)
class Image(OneFile, Feature, kind="image"):
    """Cropped to `size` (height, width), scaled to 0..1 and normalised. `augmentations` need seeds.

    One that was read with a mask is kept `whole`, and stretched to `size`.
    """

    size: tuple[int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    name: str = field(default="<image>", repr=False)  # no label has this name
    bits: int = FULL_BITS  # that are in use, where a pixel has 16
    transparency: Transparency = "drop"
    whole: bool = field(default=False, repr=False)
    doubts_transparency: bool = field(default=False, repr=False, compare=False)
    augmentations: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return SUFFIXES

    @property
    def is_random(self) -> bool:
        return bool(self.augmentations)

    def library_settings(self) -> list[Any]:
        return pillow_settings()

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        return {"image": Field(np.dtype(np.uint8), (*self.size, 3))}

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        faults, position, placements = [], positions[self.name], out.get(PLACEMENT)
        for row, cell in enumerate(cells.values(position)):
            content, placement = cell.read(), None
            try:
                placement = crop_picture(
                    content, cell.name, out["image"][row], self.seed_of(seeds, row), self
                )
            except DataError as error:
                faults.append(cell.fault(row, position, error.problem))
            if placements is not None:
                placements[row] = placement or 0
        return faults

    def originals(self, cells: Cells, positions: Positions, seeds: Seeds) -> Iterator[Any]:
        """Each row as a user's transform gets it: a `PIL.Image`, whole or augmented. Or else its `Fault`."""
        position = positions[self.name]
        for row, cell in enumerate(cells.values(position)):
            content, seed = cell.read(), self.seed_of(seeds, row)
            try:
                if seed is None:
                    picture = whole_picture(content, cell.name, self)
                else:
                    picture = random_picture(content, cell.name, self, seed)
            except DataError as error:
                picture = cell.fault(row, position, error.problem)
            yield picture

    def crop(self, size: tuple[int, int], wanted: tuple[int, int], seed: int | None) -> Crop:
        if seed is None:
            return whole_crop(wanted) if self.whole else centre_crop(size, wanted)
        return random_crop(size, wanted, seed, self.augmentations, self.whole)

    def finish(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return dict(
            ("pixel_values", self._normalized(value)) if name == "image" else (name, value)
            for name, value in tensors.items()
        )

    def for_checking(self, skips: bool) -> Self | None:
        """Even the smallest crop decodes the whole file, which is too slow to do unasked."""
        return replace(self, size=(1, 1)) if skips else None

    def traits(self) -> dict[str, Any]:
        return {
            "the image recipe": replace(self, name=Image.name, whole=False),
            "keeping the whole picture": self.whole,
        }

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


_PLAIN = Image((1, 1), (), (), augmentations=USUAL_AUGMENTATIONS)  # for all but its size and scaling


def whole_picture(content: bytes | None, name: str, recipe: Image = _PLAIN) -> Any:
    """The picture at its full size, as an upright RGB `PIL.Image`."""
    with opened(content, name, recipe) as image:
        turn = turn_of(image).transpose
        image.load()
        image = as_rgb(image, recipe)
        return image if turn is None else image.transpose(turn)


def random_picture(content: bytes | None, name: str, recipe: Image, seed: int) -> Any:
    """What `crop_picture` makes with this seed, as a `PIL.Image`."""
    pixels = np.empty((*recipe.size, 3), np.uint8)
    crop_picture(content, name, pixels, seed, recipe)
    return import_extra("PIL.Image", "images").fromarray(pixels)


def crop_picture(
    content: bytes | None, name: str, out: Bytes, seed: int | None = None, recipe: Image = _PLAIN
) -> Placement:
    """Fill `out`, `[H, W, 3]`, with the upright picture's plain view or, with `seed`, a random variant."""
    with opened(content, name, recipe) as image:
        _, swapped, reversed_x, reversed_y = turn_of(image)
        size, wanted = image.size[::-1] if swapped else image.size, (out.shape[1], out.shape[0])
        across, down, colours, transposed = recipe.crop(size, wanted, seed)
        orientation = (orientation_of(image) or 1) if recipe.whole else 1
        placement = Placement(size[0], size[1], orientation, *across[:2], *down[:2], transposed)
        if swapped:
            across, down = down, across
        across, down = across.mirrored() if reversed_x else across, down.mirrored() if reversed_y else down
        # A JPEG decodes at a half, a quarter or an eighth of its size, where that leaves enough pixels.
        drafted = image.draft(None, (across.least_size(), down.least_size()))
        width, height = drafted[1][2:] if drafted else image.size
        (left, right), (top, bottom) = across.reach(width), down.reach(height)
        pixels = rgb_part(image, (left, top, right, bottom), recipe)
    edges = (
        across.start * width - left,
        down.start * height - top,
        across.stop * width - left,
        down.stop * height - top,
    )
    _core.resample(pixels, edges, colours, swapped != transposed, out, forced_portable())
    return placement
