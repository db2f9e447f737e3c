"""The recipe for pictures, from the options."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, TypedDict, get_args

import numpy as np

from rowfeed.errors import check_choice, import_extra, quoted, whole_number
from rowfeed.schema.features.media.crops import AUGMENTATIONS, USUAL_AUGMENTATIONS
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.media.picture_files import FULL_BITS, Transparency
from rowfeed.schema.naming import as_list

IMAGENET = Image((224, 224), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


class ImageChoices(TypedDict, total=False):
    size: int | Sequence[int] | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    bits: int | None
    transparency: Transparency | None
    augment: bool | str | Sequence[str]
    mask: str | int | PathLike[str] | None
    ignore_index: int | None


def image_of(name: str, choices: ImageChoices, like: Image | None) -> Image:
    """That of the column `name`."""
    import_extra("PIL.Image", "images")
    recipe, transparency = like or IMAGENET, choices.get("transparency")
    if (size := choices.get("size")) is not None:
        sides = _repeated(size, 2)
        if len(sides) != 2 or not all(isinstance(side, int) and side > 0 for side in sides):
            raise ValueError(f"size= must be a count of pixels, or (height, width), not {quoted(size)}.")
        recipe = replace(recipe, size=(sides[0], sides[1]))
    if (mean := choices.get("mean")) is not None:
        recipe = replace(recipe, mean=_by_channel("mean", mean, above=-np.inf))
    if (std := choices.get("std")) is not None:
        recipe = replace(recipe, std=_by_channel("std", std, above=0))
    if (bits := choices.get("bits")) is not None:
        if whole_number("bits", bits) > FULL_BITS:
            raise ValueError(f"bits= must be from 1 to {FULL_BITS}, not {quoted(bits)}.")
        recipe = replace(recipe, bits=int(bits))
    check_choice("transparency", transparency, (None, *get_args(Transparency)))
    recipe = replace(recipe, transparency=transparency or recipe.transparency)
    if like and recipe != like:
        raise ValueError(
            f"size=, mean=, std=, bits= and transparency= come from like=, which has {like}. Leave them out."
        )
    return replace(
        recipe,
        name=name,
        whole=like.whole if like else choices.get("mask") is not None,
        augmentations=_augmentations(choices.get("augment")),
        doubts_transparency=not (like or transparency),
    )


def _augmentations(given: object) -> tuple[str, ...]:
    if not isinstance(given, Iterable):
        return USUAL_AUGMENTATIONS if given else ()
    for name in (names := as_list(given)):
        check_choice("augment", name, AUGMENTATIONS)
    return tuple(name for name in AUGMENTATIONS if name in names)


def _by_channel(option: str, given: Any, above: float) -> tuple[float, ...]:
    values = _repeated(given, 3)
    if len(values) != 3 or not all(isinstance(n, int | float) and above < n < np.inf for n in values):
        kind = "positive number" if above == 0 else "number"
        raise ValueError(
            f"{option}= must be a {kind}, or one for each of red, green and blue, not {quoted(given)}."
        )
    return tuple(map(float, values))


def _repeated(given: Any, count: int) -> list[Any]:
    values: list[Any] = np.ravel(given).tolist()
    return values * count if len(values) == 1 else values
