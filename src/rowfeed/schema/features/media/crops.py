"""Which part of a picture is taken, and in which colours. Sizes are (width, height)."""

import math
from random import Random
from typing import NamedTuple

MARGIN = 256 / 224
AREAS = (0.08, 1.0)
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


def centre_crop(size: tuple[int, int], wanted: tuple[int, int]) -> Crop:
    """What is left after resizing to cover `wanted` with a margin, and cropping, both in whole pixels."""
    (width, height), (least_width, least_height) = size, (round(side * MARGIN) for side in wanted)
    return Crop(
        _middle(max(least_width, least_height * width // height), wanted[0]),
        _middle(max(least_height, least_width * height // width), wanted[1]),
    )


def random_crop(size: tuple[int, int], wanted: tuple[int, int], seed: int) -> Crop:
    """A random share of the area in nearly the wanted shape, mirrored half the time, in jittered colours."""
    random = Random(seed)
    across, down = centre_crop(size, wanted)[:2]
    for _ in range(10):
        area = random.uniform(*AREAS)
        shape = WIDEST ** random.uniform(-1, 1) * wanted[0] / wanted[1] * size[1] / size[0]
        width, height = math.sqrt(area * shape), math.sqrt(area / shape)
        if width <= 1 and height <= 1:
            across, down = _anywhere(width, wanted[0], random), _anywhere(height, wanted[1], random)
            break
    if random.random() < 0.5:
        across = CropSide(across.stop, across.start, across.pixels)
    return Crop(across, down, _jitter(random))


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
