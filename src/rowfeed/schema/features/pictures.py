"""From the bytes of an image file to upright RGB pixels, doing no work on pixels that are cropped away."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.errors import DataError, import_extra, printable
from rowfeed.schema.features.crops import centre_crop, random_crop
from rowfeed.storage.file import Bytes

SUFFIXES: tuple[str, ...] = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".gif",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
)
SUFFIXES += (".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif")
SKIP_HINT = ' Pass on_error="skip" to leave such files out.'
# Pillow would try every format that it knows, and for EPS that means running another program.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: the `Image.Transpose` that rights it, whether that swaps the axes, and
# whether it reverses the stored x and y.
_TURNS = {
    2: (0, False, True, False),
    3: (3, False, True, True),
    4: (1, False, False, True),
    5: (5, True, False, False),
    6: (4, True, False, True),
    7: (6, True, True, True),
    8: (2, True, True, False),
}
_UPRIGHT = (None, False, False, False)
_WHITE = {"I": 65535, "F": 1}


def pixel_limit() -> float:
    return import_extra("PIL.Image", "images").MAX_IMAGE_PIXELS or math.inf


def whole_picture(content: bytes | None, name: str) -> Any:
    """The picture at its full size, as an upright RGB `PIL.Image`."""
    with _opened(content, name) as image:
        turn = _turn_of(image)[0]
        image.load()
        image = _as_rgb(image)
        return image if turn is None else image.transpose(turn)


def random_picture(content: bytes | None, name: str, size: tuple[int, int], seed: int) -> Any:
    """What `crop_picture` makes with this seed, as a `PIL.Image`."""
    pixels = np.empty((*size, 3), np.uint8)
    crop_picture(content, name, pixels, seed)
    return import_extra("PIL.Image", "images").fromarray(pixels)


def crop_picture(content: bytes | None, name: str, out: Bytes, seed: int | None = None) -> None:
    """Fill `out`, `[H, W, 3]`, with the upright picture's centre or, with `seed`, a random variant of it."""
    with _opened(content, name) as image:
        _, swapped, reversed_x, reversed_y = _turn_of(image)
        size, wanted = image.size[::-1] if swapped else image.size, (out.shape[1], out.shape[0])
        across, down, colours = centre_crop(size, wanted) if seed is None else random_crop(size, wanted, seed)
        if swapped:
            across, down = down, across
        across, down = across.mirrored() if reversed_x else across, down.mirrored() if reversed_y else down
        # A JPEG decodes at a half, a quarter or an eighth of its size, where that leaves enough pixels.
        drafted = image.draft(None, (across.least_size(), down.least_size()))
        width, height = drafted[1][2:] if drafted else image.size
        (left, right), (top, bottom) = across.reach(width), down.reach(height)
        part = _as_rgb(image.crop((left, top, right, bottom)))
        pixels = np.frombuffer(part.tobytes(), np.uint8).reshape(part.height, part.width, 3)
    edges = (
        across.start * width - left,
        down.start * height - top,
        across.stop * width - left,
        down.stop * height - top,
    )
    _core.resample(pixels, edges, colours, swapped, out)


@contextmanager
def _opened(content: bytes | None, name: str) -> Iterator[Any]:
    pillow = import_extra("PIL.Image", "images")
    try:
        if not content:
            raise _Unusable("the file does not exist" if content is None else "the file is empty")
        image = pillow.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > pixel_limit():
            raise pillow.DecompressionBombError
        if image.mode in ("I", "F"):
            (low, high), white = image.getextrema(), _WHITE[image.mode]
            if not 0 <= low <= high <= white:
                raise _Unusable(f"its values run from {low:g} to {high:g}, and not within 0 to {white}")
        yield image
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
        problem = f"the image is too large: over {pixel_limit():,} pixels (PIL.Image.MAX_IMAGE_PIXELS)"
    except _Unusable as error:
        problem = str(error)
    except (pillow.UnidentifiedImageError, KeyError):
        problem = "this is not an image in a known format"
    # A damaged file can make Pillow raise nearly anything.
    except Exception as error:
        problem = f"the image is broken ({printable(str(error))})"
    else:
        return
    raise DataError(f"{problem}.{SKIP_HINT}", path=name)


class _Unusable(Exception):
    pass


def _turn_of(image: Any) -> tuple[int | None, bool, bool, bool]:
    if image.format not in ("JPEG", "MPO"):
        # Pillow rights a TIFF as it loads it, and a PNG may hold its EXIF after the pixels.
        image.load()
    try:
        return _TURNS.get(image.getexif().get(_ORIENTATION_TAG), _UPRIGHT)
    except (SyntaxError, ValueError, OSError):
        return _UPRIGHT


def _as_rgb(image: Any) -> Any:
    """Transparency is dropped, as torchvision's loader does."""
    if image.mode == "P":
        image = image.convert("RGBA")
    elif image.mode[0] in "IF":
        # `convert` would clip these at 255.
        levels = np.nan_to_num(np.asarray(image) * np.float32(255 / _WHITE[image.mode[0]]) + 0.5)
        image = import_extra("PIL.Image", "images").fromarray(levels.astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")
