"""Which part of a picture is taken, and in which colours. Sizes are (width, height)."""

import math
from collections.abc import Collection
from random import Random
from typing import NamedTuple

PLACEMENT = "placement of the mask"  # the array that a picture fills for its mask
USUAL_AUGMENTATIONS = ("crop", "flip", "jitter")
AUGMENTATIONS = (*USUAL_AUGMENTATIONS, "vflip", "rot90")
MARGIN = 256 / 224
AREAS = (0.08, 1.0)
AREAS_OF_WHOLE = (0.25, 1.0)  # nearer the scale at which the whole picture is validated
WIDEST = 4 / 3
JITTER = 0.2
# A JPEG's own reduction is a poor filter, so it must leave this much for the good one to do.
_OVERSAMPLING = 2
_LUMA = (0.299, 0.587, 0.114)


class CropSide(NamedTuple):
    """From `start` to `stop`, in fractions of one side of a picture, as `pixels`. It may run backwards."""

    start: float
    stop: float
    pixels: int

    def mirrored(self) -> "CropSide":
        """The same span, measured from the other edge."""
        return CropSide(1 - self.start, 1 - self.stop, self.pixels)

    def backwards(self) -> "CropSide":
        return CropSide(self.stop, self.start, self.pixels)

    def least_size(self) -> int:
        """How many pixels the whole side needs to have."""
        return math.ceil(_OVERSAMPLING * self.pixels / abs(self.stop - self.start))

    def reach(self, size: float) -> tuple[int, int]:
        """The pixels of a side of `size` that resampling looks at."""
        low, high = sorted((self.start * size, self.stop * size))
        beyond = max(1, (high - low) / self.pixels)
        return max(0, math.floor(low - beyond)), math.ceil(min(size, high + beyond))


class Crop(NamedTuple):
    across: CropSide
    down: CropSide
    colours: list[list[float]] | None = None  # a 3 x 4 affine map of red, green and blue
    transposed: bool = False  # whether `across` runs down the result


class Placement(NamedTuple):
    """How a picture was cut, for its mask to follow. The size and the edges are of the upright picture."""

    width: float
    height: float
    orientation: float
    left: float
    right: float
    top: float
    bottom: float
    transposed: float


def centre_crop(size: tuple[int, int], wanted: tuple[int, int]) -> Crop:
    """What is left after resizing to cover `wanted` with a margin, and cropping, both in whole pixels."""
    (width, height), (least_width, least_height) = size, (round(side * MARGIN) for side in wanted)
    return Crop(
        _middle(max(least_width, least_height * width // height), wanted[0]),
        _middle(max(least_height, least_width * height // width), wanted[1]),
    )


def whole_crop(wanted: tuple[int, int]) -> Crop:
    return Crop(CropSide(0, 1, wanted[0]), CropSide(0, 1, wanted[1]))


def random_crop(
    size: tuple[int, int],
    wanted: tuple[int, int],
    seed: int,
    augmentations: Collection[str] = USUAL_AUGMENTATIONS,
    whole: bool = False,
) -> Crop:
    """A variant of the centre crop, or of the `whole` picture. Leaving a name out changes no other's draw.

    "crop" takes a random share of the area, stretched nearly as the plain view is.
    """
    random = Random(seed)
    quarters = Random(f"turns {seed}").randrange(4) if "rot90" in augmentations else 0
    wanted = wanted[::-1] if quarters % 2 else wanted
    across, down = (whole_crop(wanted) if whole else centre_crop(size, wanted))[:2]
    for _ in range(10):
        area, stretch = random.uniform(*AREAS_OF_WHOLE if whole else AREAS), WIDEST ** random.uniform(-1, 1)
        shape = stretch if whole else stretch * wanted[0] / wanted[1] * size[1] / size[0]
        width, height = math.sqrt(area * shape), math.sqrt(area / shape)
        if width <= 1 and height <= 1:
            sides = _anywhere(width, wanted[0], random), _anywhere(height, wanted[1], random)
            across, down = sides if "crop" in augmentations else (across, down)
            break
    flips, colours, flips_down = random.random() < 0.5, _jitter(random), random.random() < 0.5
    if (flips and "flip" in augmentations) != (quarters in (1, 2)):
        across = across.backwards()
    if (flips_down and "vflip" in augmentations) != (quarters in (2, 3)):
        down = down.backwards()
    return Crop(across, down, colours if "jitter" in augmentations else None, bool(quarters % 2))


def _middle(side: int, count: int) -> CropSide:
    start = round((side - count) / 2)
    return CropSide(start / side, (start + count) / side, count)


def _anywhere(share: float, count: int, random: Random) -> CropSide:
    start = random.uniform(0, 1 - share)
    return CropSide(start, min(1, start + share), count)


def _jitter(random: Random) -> list[list[float]]:
    """Saturation, contrast about middle grey, and brightness are all affine, so one map does the three."""
    saturation, contrast, brightness = (random.uniform(1 - JITTER, 1 + JITTER) for _ in range(3))
    gain, constant = brightness * contrast, brightness * (1 - contrast) * 127.5
    return [
        [*(gain * (saturation * (old == new) + (1 - saturation) * _LUMA[old]) for old in range(3)), constant]
        for new in range(3)
    ]
