"""A picture's file as Pillow opens it: its faults, its orientation, and its values as red, green and blue."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed.errors import DataError, import_extra, printable, warn
from rowfeed.schema.features.media.cell import Unusable
from rowfeed.schema.features.media.png_text import with_shorter_text

# Pillow would try every format that it knows, and for EPS that means running another program.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
_ORIENTATION_TAG, _PHOTOMETRIC_TAG = 0x0112, 0x0106
_TIFF_ORIENTATION = "tiff\0orientation"
_WHITE_IS_ZERO = "white\0is zero"  # no key of a file's own text has this character
Transparency: TypeAlias = Literal["drop", "white", "black"]
FULL_BITS = 16
_SIDE_LOOKED_AT = 64
_ALIKE_LEVELS = 16
_LOST_SHARE = 0.5  # of what is visible
_LOST_DRAWING = (
    "Transparency is dropped, and in some images that leaves a drawing in the colour of its background. Pass "
    'transparency="white" or "black" to lay the images over that colour, or transparency="drop" to go on so.'
)


class Shading(Protocol):
    """How a picture's values become colours."""

    @property
    def bits(self) -> int: ...

    @property
    def transparency(self) -> Transparency: ...

    @property
    def doubts_transparency(self) -> bool: ...


class Turn(NamedTuple):
    """What rights a picture: an `Image.Transpose`, and what that does to the stored x and y."""

    transpose: int | None
    swapped: bool
    reversed_x: bool
    reversed_y: bool


# By EXIF orientation.
TURNS = {
    1: Turn(None, False, False, False),
    2: Turn(0, False, True, False),
    3: Turn(3, False, True, True),
    4: Turn(1, False, False, True),
    5: Turn(5, True, False, False),
    6: Turn(4, True, False, True),
    7: Turn(6, True, True, True),
    8: Turn(2, True, True, False),
}


def pixel_limit() -> float:
    return import_extra("PIL.Image", "images").MAX_IMAGE_PIXELS or math.inf


def pillow_settings() -> list[Any]:
    """All of Pillow's that decide which files can be read, and what they give."""
    pillow, files, png = (
        import_extra(f"PIL.{name}", "images") for name in ("Image", "ImageFile", "PngImagePlugin")
    )
    return [pillow.__version__, pixel_limit(), files.LOAD_TRUNCATED_IMAGES, png.MAX_TEXT_MEMORY]


@contextmanager
def opened(content: bytes | None, name: str, recipe: Shading | None) -> Iterator[Any]:
    """A `PIL.Image`. Without a `recipe` its values are not taken for shades, and so may be any."""
    pillow = import_extra("PIL.Image", "images")
    try:
        if not content:
            raise Unusable.without_bytes(content)
        try:
            image = _read(content)
        except ValueError as error:
            if "too large" not in str(error).lower():
                raise
            image = _read(with_shorter_text(content))
        if recipe and (image.mode in ("I", "F") or (image.mode[0] == "I" and recipe.bits < FULL_BITS)):
            (low, high), white = extremes(image), _white(image, recipe)
            if low < 0 or high > white:
                raise Unusable(f"its values run from {low:g} to {high:g}, and not within 0 to {white}")
        yield image
        is_lost = recipe and recipe.doubts_transparency and _is_lost_without_transparency(image)
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
        problem = f"the image is too large: over {pixel_limit():,} pixels (PIL.Image.MAX_IMAGE_PIXELS)"
    except Unusable as error:
        problem = str(error)
    except (pillow.UnidentifiedImageError, KeyError):
        problem = "this is not an image in a known format"
    # A damaged file can make Pillow raise nearly anything.
    except Exception as error:
        problem = f"the image is broken ({printable(str(error))})"
    else:
        if is_lost:
            warn(_LOST_DRAWING)
        return
    raise DataError(f"{problem}.", path=name)


def _read(content: bytes) -> Any:
    pillow = import_extra("PIL.Image", "images")
    image = pillow.open(io.BytesIO(content), formats=_FORMATS)
    if image.width * image.height > pixel_limit():
        raise pillow.DecompressionBombError
    if image.format == "JPEG":
        image.decodermaxblock = len(content)  # in one call, as each takes the GIL again
    if image.format == "PNG":
        image.load()  # its text may follow the pixels
    # Pillow inverts only what has 8 bits or fewer. `info` stays with a crop, as the tags do not.
    if image.format == "TIFF" and image.tag_v2.get(_PHOTOMETRIC_TAG) == 0:
        image.info[_WHITE_IS_ZERO] = True
    if image.format == "TIFF":
        image.info[_TIFF_ORIENTATION] = image.tag_v2.get(_ORIENTATION_TAG)
    return image


def turn_of(image: Any) -> Turn:
    """What is yet to be done to right it."""
    return TURNS[_orientation_tag(image) or 1]


def orientation_of(image: Any) -> int | None:
    """That which the file states, from 1 to 8."""
    righted = image.info.get(_TIFF_ORIENTATION)
    return int(righted) if righted in TURNS else _orientation_tag(image)


def _orientation_tag(image: Any) -> int | None:
    if image.format not in ("JPEG", "MPO"):
        # Pillow rights a TIFF as it loads it, and a PNG may hold its EXIF after the pixels.
        image.load()
    try:
        tag = image.getexif().get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError, OSError):
        return None
    return int(tag) if tag in TURNS else None


def extremes(image: Any) -> tuple[float, float]:
    """Pillow's own knows only some of the 16-bit modes, and is misled by a NaN in the first pixel."""
    levels = np.asarray(image)
    return np.fmin.reduce(levels, None).item(), np.fmax.reduce(levels, None).item()


def _white(image: Any, recipe: Shading) -> int:
    return 1 if image.mode == "F" else (1 << recipe.bits) - 1


def _has_transparency(image: Any) -> bool:
    return image.mode in ("RGBA", "LA", "PA") or (image.mode[0] not in "IF" and "transparency" in image.info)


def _is_lost_without_transparency(image: Any) -> bool:
    """Whether most of what is visible has the colour that lies beneath the transparent part."""
    if not _has_transparency(image):
        return False
    sample = image.resize([min(side, _SIDE_LOOKED_AT) for side in image.size], resample=0).convert("RGBA")
    least, most = sample.getextrema()[3]
    if most - least < _ALIKE_LEVELS:
        return False
    pixels = np.asarray(sample, np.float32).reshape(-1, 4)
    colours, cover = pixels[:, :3], pixels[:, 3] - least
    is_alike = abs(colours - colours[cover == 0].mean(axis=0)).max(axis=1) < _ALIKE_LEVELS
    return bool(cover[is_alike].sum() > _LOST_SHARE * cover.sum())


def rgb_part(image: Any, box: tuple[int, int, int, int], recipe: Shading) -> NDArray[np.uint8]:
    """`[H, W, 3]`. A usual JPEG's is a view, as copying it out would take a tenth as long as decoding it."""
    if image.format == "JPEG" and image.mode == "RGB" and _lends_pixels():
        image.load()
        with suppress(ValueError):  # a large picture lies in several blocks
            lent = np.frombuffer(pa.array(image).values.buffers()[1], np.uint8)
            return lent.reshape(image.height, image.width, 4)[box[1] : box[3], box[0] : box[2], :3]
    part = as_rgb(image.crop(box), recipe)
    return np.frombuffer(part.tobytes(), np.uint8).reshape(part.height, part.width, 3)


def _lends_pixels() -> bool:
    """Whether Pillow gives its memory as an Arrow array, with no gaps between its rows."""
    pillow = import_extra("PIL.Image", "images")
    return int(pillow.__version__.partition(".")[0]) >= 12 and pillow.core.get_alignment() == 1


def as_rgb(image: Any, recipe: Shading) -> Any:
    """By default transparency is dropped, as torchvision's loader does."""
    if recipe.transparency != "drop" and _has_transparency(image):
        pillow = import_extra("PIL.Image", "images")
        image = pillow.alpha_composite(
            pillow.new("RGBA", image.size, recipe.transparency), image.convert("RGBA")
        )
    elif image.mode == "P":
        image = image.convert("RGBA")
    elif image.mode[0] in "IF":
        # `convert` would clip these at 255.
        levels = np.asarray(image) * np.float32(255 / _white(image, recipe))
        levels = np.nan_to_num((255 - levels if _WHITE_IS_ZERO in image.info else levels) + 0.5)
        image = import_extra("PIL.Image", "images").fromarray(levels.astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")
