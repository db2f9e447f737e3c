"""A mask's file as an array of its stored values, in whichever way it was saved."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed.schema.features.media.cell import Unusable
from rowfeed.schema.features.media.picture_files import TURNS, opened, orientation_of, turn_of

COLOUR = 1 << 40  # a value from here on is this, plus a colour as 0xRRGGBB
MOST_COLOURS = 4096
_JPEG_TINT = 32  # the most by which the channels of a grey JPEG differ


class StoredMask(NamedTuple):
    """`pixels` are upright by the file's own `orientation`. `counts` says how many hold each of `values`.

    In colour they are `[H, W, 3]`, and past `MOST_COLOURS` none are counted.
    """

    pixels: NDArray[Any]
    values: NDArray[np.int64]
    counts: NDArray[np.int64]
    orientation: int | None
    is_jpeg: bool
    has_palette: bool

    @property
    def in_colour(self) -> bool:
        return self.pixels.ndim == 3


def stored_mask(content: bytes | None, name: str, by_colour: bool) -> StoredMask:
    """Palette indices or grey levels; colours where the file has those, or they are asked for."""
    with opened(content, name, None) as image:
        turn, orientation, is_jpeg = turn_of(image), orientation_of(image), image.format in ("JPEG", "MPO")
        plane = _in_rgb(image) if by_colour else _one_plane(image, _JPEG_TINT * is_jpeg)
        pixels = np.asarray(plane if turn.transpose is None else plane.transpose(turn.transpose))
        if plane.mode == "RGB":
            found = sorted((colour, count) for count, colour in plane.getcolors(MOST_COLOURS) or ())
            values = colour_values(np.array([colour for colour, _ in found], np.uint8).reshape(-1, 3))
            counts = np.array([count for _, count in found], np.int64)
        elif plane.mode in ("L", "P"):
            histogram = np.array(plane.histogram())
            counts = histogram[values := np.flatnonzero(histogram)]
        else:
            pixels = (pixels != 0).view(np.uint8) if plane.mode == "1" else pixels
            values, counts = np.unique(pixels, return_counts=True)
            if len(odd := values[~(abs(values) <= 1 << 31) | (values != values.round())]):
                raise Unusable(f"a mask holds class numbers, and this one holds {odd[0]:g}")
    return StoredMask(pixels, values.astype(np.int64), counts, orientation, is_jpeg, plane.mode == "P")


def upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    _, swapped, reversed_x, reversed_y = TURNS[orientation]
    pixels = pixels[:: -1 if reversed_y else 1, :: -1 if reversed_x else 1]
    return pixels.swapaxes(0, 1) if swapped else pixels


def colour_values(colours: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Of `[..., 3]`."""
    red, green, blue = np.moveaxis(colours.astype(np.int64), -1, 0)
    values: NDArray[np.int64] = COLOUR | red << 16 | green << 8 | blue
    return values


def channels_of(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """`[N, 3]` for colours, or else `[N, 1]`."""
    return values[:, None] >> [16, 8, 0] & 255 if values.min() >= COLOUR else values[:, None]


def value_of(spelled: int | str) -> int:
    return COLOUR | int(spelled[1:], 16) if isinstance(spelled, str) else spelled


def spelled_value(value: int) -> int | str:
    """A number, or a colour as "#rrggbb"."""
    return f"#{value - COLOUR:06x}" if value >= COLOUR else value


def _in_rgb(image: Any) -> Any:
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")


def _one_plane(image: Any, tint: int) -> Any:
    """Or RGB, where the channels differ by more than `tint`."""
    if len(image.getbands()) == 1:
        return image
    if image.mode in ("LA", "PA"):
        plane = image.getchannel(0)
    else:
        colours = image if image.mode in ("RGB", "RGBA") else image.convert("RGB")
        plane, *others = colours.split()[:3]
        levels = np.asarray(plane)
        for other in map(np.asarray, others):
            if not np.array_equal(levels, other) and abs(levels - other.astype(np.int16)).max() > tint:
                return colours.convert("RGB")
        plane = colours.convert("L") if tint else plane
    if image.mode in ("RGBA", "LA") and len({*plane.getextrema()}) == 1:
        alpha = image.getchannel("A")
        # A drawing in one shade on a clear ground is all in its transparency.
        return alpha if alpha.getextrema()[0] == 0 else plane
    return plane
