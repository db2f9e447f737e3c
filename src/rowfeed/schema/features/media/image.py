"""A picture: cropped to bytes on a thread, with no work on the rest, and normalised with its batch."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Seeds
from rowfeed.errors import DataError, import_extra, printable, warn
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.features.media.crops import centre_crop, random_crop
from rowfeed.schema.features.media.png_text import with_shorter_text
from rowfeed.schema.ops.cells import Cells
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
_ORIENTATION_TAG, _PHOTOMETRIC_TAG = 0x0112, 0x0106
_WHITE_IS_ZERO = "white\0is zero"  # no key of a file's own text has this character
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
Transparency: TypeAlias = Literal["drop", "white", "black"]
FULL_BITS = 16
_SIDE_LOOKED_AT = 64
_ALIKE_LEVELS = 16
_LOST_SHARE = 0.5  # of what is visible
_LOST_DRAWING = (
    "Transparency is dropped, and in some images that leaves a drawing in the colour of its background. Pass "
    'transparency="white" or "black" to lay the images over that colour, or transparency="drop" to go on so.'
)


@dataclass(frozen=True)
class Image(Feature, kind="image"):
    """Cropped to `size` (height, width), scaled to 0..1 and normalised. `augmentations` need seeds."""

    size: tuple[int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    name: str = field(default="<image>", repr=False)  # no label has this name
    bits: int = FULL_BITS  # that are in use, where a pixel has 16
    transparency: Transparency = "drop"
    doubts_transparency: bool = field(default=False, repr=False, compare=False)
    augmentations: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def media_columns(self) -> list[str]:
        return [self.name]

    @property
    def is_random(self) -> bool:
        return bool(self.augmentations)

    def library_settings(self) -> list[Any]:
        return pillow_settings()

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        return {"image": Field(np.dtype(np.uint8), (*self.size, 3))}

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        faults, position = [], positions[self.name]
        for row, cell in enumerate(cells.values(position)):
            try:
                seed = int(seeds[row]) if seeds is not None and self.is_random else None
                crop_picture(cell.read(), cell.name, out["image"][row], seed, self)
            except DataError as error:
                faults.append(cell.fault(row, position, error.problem.removesuffix(SKIP_HINT)))
        return faults

    def original(self, cells: Cells, positions: Positions, seeds: Seeds) -> Any:
        """One row as a user's transform gets it: a `PIL.Image`, whole or augmented."""
        (cell,) = cells.values(positions[self.name])
        if seeds is None or not self.is_random:
            return whole_picture(cell.read(), cell.name, self)
        return random_picture(cell.read(), cell.name, self, int(seeds[0]))

    def finish(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return dict(
            ("pixel_values", self._normalized(value)) if name == "image" else (name, value)
            for name, value in tensors.items()
        )

    def for_checking(self, skips: bool) -> Self | None:
        """Even the smallest crop decodes the whole file, which is too slow to do unasked."""
        return replace(self, size=(1, 1)) if skips else None

    def message(self, fault: Fault, column: str) -> FaultMessage:
        return FaultMessage(
            fault.text, 'on_error="skip" to leave such files out.', None if fault.path else column
        )

    def traits(self) -> dict[str, Any]:
        return {"the image recipe": replace(self, name=Image.name)}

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


_PLAIN = Image((1, 1), (), ())  # for its way with bits and transparency


def pixel_limit() -> float:
    return import_extra("PIL.Image", "images").MAX_IMAGE_PIXELS or math.inf


def pillow_settings() -> list[Any]:
    """All of Pillow's that decide which files can be read, and what they give."""
    pillow, files, png = (
        import_extra(f"PIL.{name}", "images") for name in ("Image", "ImageFile", "PngImagePlugin")
    )
    return [pillow.__version__, pixel_limit(), files.LOAD_TRUNCATED_IMAGES, png.MAX_TEXT_MEMORY]


def whole_picture(content: bytes | None, name: str, recipe: Image = _PLAIN) -> Any:
    """The picture at its full size, as an upright RGB `PIL.Image`."""
    with opened(content, name, recipe) as image:
        turn = _turn_of(image)[0]
        image.load()
        image = _as_rgb(image, recipe)
        return image if turn is None else image.transpose(turn)


def random_picture(content: bytes | None, name: str, recipe: Image, seed: int) -> Any:
    """What `crop_picture` makes with this seed, as a `PIL.Image`."""
    pixels = np.empty((*recipe.size, 3), np.uint8)
    crop_picture(content, name, pixels, seed, recipe)
    return import_extra("PIL.Image", "images").fromarray(pixels)


def crop_picture(
    content: bytes | None, name: str, out: Bytes, seed: int | None = None, recipe: Image = _PLAIN
) -> None:
    """Fill `out`, `[H, W, 3]`, with the upright picture's centre or, with `seed`, a random variant of it."""
    with opened(content, name, recipe) as image:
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
        part = _as_rgb(image.crop((left, top, right, bottom)), recipe)
        pixels = np.frombuffer(part.tobytes(), np.uint8).reshape(part.height, part.width, 3)
    edges = (
        across.start * width - left,
        down.start * height - top,
        across.stop * width - left,
        down.stop * height - top,
    )
    _core.resample(pixels, edges, colours, swapped, out)


@contextmanager
def opened(content: bytes | None, name: str, recipe: Image) -> Iterator[Any]:
    pillow = import_extra("PIL.Image", "images")
    try:
        if not content:
            raise _Unusable("the file does not exist" if content is None else "the file is empty")
        try:
            image = _read(content)
        except ValueError as error:
            if "too large" not in str(error).lower():
                raise
            image = _read(with_shorter_text(content))
        if image.mode in ("I", "F") or (image.mode[0] == "I" and recipe.bits < FULL_BITS):
            (low, high), white = extremes(image), _white(image, recipe)
            if low < 0 or high > white:
                raise _Unusable(f"its values run from {low:g} to {high:g}, and not within 0 to {white}")
        yield image
        is_lost = recipe.doubts_transparency and _is_lost_without_transparency(image)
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
        if is_lost:
            warn(_LOST_DRAWING)
        return
    raise DataError(f"{problem}.{SKIP_HINT}", path=name)


class _Unusable(Exception):
    pass


def _read(content: bytes) -> Any:
    pillow = import_extra("PIL.Image", "images")
    image = pillow.open(io.BytesIO(content), formats=_FORMATS)
    if image.width * image.height > pixel_limit():
        raise pillow.DecompressionBombError
    if image.format == "PNG":
        image.load()  # its text may follow the pixels
    # Pillow inverts only what has 8 bits or fewer. `info` stays with a crop, as the tags do not.
    if image.format == "TIFF" and image.tag_v2.get(_PHOTOMETRIC_TAG) == 0:
        image.info[_WHITE_IS_ZERO] = True
    return image


def _turn_of(image: Any) -> tuple[int | None, bool, bool, bool]:
    if image.format not in ("JPEG", "MPO"):
        # Pillow rights a TIFF as it loads it, and a PNG may hold its EXIF after the pixels.
        image.load()
    try:
        return _TURNS.get(image.getexif().get(_ORIENTATION_TAG), _UPRIGHT)
    except (SyntaxError, ValueError, OSError):
        return _UPRIGHT


def extremes(image: Any) -> tuple[float, float]:
    """Pillow's own knows only some of the 16-bit modes, and is misled by a NaN in the first pixel."""
    levels = np.asarray(image)
    return np.fmin.reduce(levels, None).item(), np.fmax.reduce(levels, None).item()


def _white(image: Any, recipe: Image) -> int:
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


def _as_rgb(image: Any, recipe: Image) -> Any:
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
