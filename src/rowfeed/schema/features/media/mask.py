"""A class for each pixel, cut as its picture was."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Field, Seeds
from rowfeed.errors import DataError, listed, printable, warn
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.features.media.crops import PLACEMENT, Placement
from rowfeed.schema.features.media.image import SUFFIXES
from rowfeed.schema.features.media.mask_files import (
    MOST_COLOURS,
    StoredMask,
    channels_of,
    colour_values,
    spelled_value,
    stored_mask,
    upright,
    value_of,
)
from rowfeed.schema.features.media.one_file import SKIP, OneFile
from rowfeed.schema.features.media.picture_files import TURNS, pillow_settings
from rowfeed.schema.features.target import Label
from rowfeed.schema.ops.cells import Cells

UNLABELLED = 255  # by custom, wherever there are too few classes for it to be one
MOST_CLASSES = np.iinfo(np.int16).max
UNLISTED = -1
_LEAST_CONTRAST = 32  # between values that can be told apart in spite of blur
_TIE = 1e-6  # of a pixel: a centre that lies on an edge goes the same way, however it was rounded


class BadMask(Exception):
    """Its arguments are a sentence, and what to pass."""

    def message(self, column: str | None) -> FaultMessage:
        reason, *remedies = self.args
        return FaultMessage(reason, ", or ".join([*remedies, SKIP]), column)


@dataclass(frozen=True)
class Mask(OneFile, Feature, kind="mask"):
    """`label_map` has the `y` for some stored values or colours. Others are their own, if it `keeps_others`.

    The values of a `blurred` mask, as of any JPEG, go to the nearest in `label_map`.
    While `classes` is empty, `count_classes` can find how many there are, by reading every mask.
    """

    is_input = False

    name: str
    size: tuple[int, int]
    classes: tuple[Label, ...] = field(default=(), hash=False)
    label_map: tuple[tuple[int | str, int], ...] = ()
    keeps_others: bool = True
    blurred: bool = False
    count_classes: Callable[[], int] | None = field(default=None, repr=False, compare=False)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return SUFFIXES

    @property
    def by_colour(self) -> bool:
        return any(isinstance(stored, str) for stored, _ in self.label_map)

    def with_classes(self) -> Self:
        if self.count_classes is None:
            return self
        return replace(self, classes=tuple(range(self.count_classes())), count_classes=None)

    def library_settings(self) -> list[Any]:
        return pillow_settings()

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        placement = Field(np.dtype(np.float64), (len(Placement._fields),))
        return {"y": Field(np.dtype(np.int16), self.size), PLACEMENT: placement}

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        """After its picture, which has said how it was cut, or has no width as it is broken."""
        faults, position = [], positions[self.name]
        for row, cell in enumerate(cells.values(position)):
            if not (placement := Placement(*out[PLACEMENT][row].tolist())).width:
                continue
            content = cell.read()
            try:
                mask = stored_mask(content, cell.name, self.by_colour)
                self._fill(out["y"][row], mask, placement, cell.name or cell.member)
            except DataError as error:
                faults.append(cell.fault(row, position, error.problem))
            except BadMask as error:
                fault = cell.fault(row, position, error.args[0])
                message = error.message(None if fault.path else self.name)._replace(reason=fault.text)
                faults.append(fault._replace(message=message))
        return faults

    def collate(self, arrays: Arrays) -> Arrays:
        return {name: array for name, array in arrays.items() if name != PLACEMENT}

    def finish(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return tensors | {"y": tensors["y"].long()}

    def for_checking(self, skips: bool) -> Self | None:
        return replace(self, size=(1, 1)) if skips else None

    def traits(self) -> dict[str, Any]:
        return {"the task": "segmentation", "the classes": self.with_classes().classes}

    def numbers(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        """The `y` of stored values, which is `UNLISTED` where they have none."""
        known, numbers = self._lookup
        are_own = (values >= 0) & (values < MOST_CLASSES) & self.keeps_others
        are_own |= (values == UNLABELLED) & (len(self.classes) <= UNLABELLED)
        found = np.where(are_own, values, UNLISTED)
        if not len(known):
            return found
        places = known.searchsorted(values).clip(max=len(known) - 1)
        return np.where(known[places] == values, numbers[places], found)

    def check_kind(self, mask: StoredMask) -> None:
        if mask.in_colour and not self.by_colour:
            commonest = mask.values[np.argsort(-mask.counts)].tolist()
            colours = listed([*map(spelled_value, commonest)], 6) or f"over {MOST_COLOURS:,} of them"
            raise BadMask(
                f"this mask holds colours ({colours}), and not class numbers.",
                'the colour of each class, as in label_map={"#000000": "background", "#800000": "cat"}',
            )
        if (mask.is_jpeg or self.blurred) and self._levels is None:
            raise BadMask(
                "this mask is a JPEG, which blurs class numbers. Save masks as PNG.",
                f"classes= with the values or colours that were drawn, if they lie {_LEAST_CONTRAST} apart",
            )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mask):
            return NotImplemented
        ours, theirs = self.with_classes(), other.with_classes()
        return all(getattr(ours, one.name) == getattr(theirs, one.name) for one in fields(self))

    def _fill(self, out: NDArray[np.int16], mask: StoredMask, placement: Placement, name: str) -> None:
        self.check_kind(mask)
        is_blurred = mask.is_jpeg or self.blurred
        # All of it is checked, so that whether a row is bad does not depend on its crop.
        numbers = mask.values if is_blurred else self._checked_numbers(mask.values)
        pixels = self._as_its_picture(mask, placement, name)
        out = out.T if placement.transposed else out
        rows = _nearest(placement.top, placement.bottom, out.shape[0], pixels.shape[0])
        columns = _nearest(placement.left, placement.right, out.shape[1], pixels.shape[1])
        picked = pixels[rows].take(columns, axis=1)
        picked, values = colour_values(picked) if mask.in_colour else picked, mask.values
        if is_blurred:
            values = np.unique(picked).astype(np.int64) if mask.in_colour else values
            numbers = self._checked_numbers(self._sharpened(values))
        if picked.dtype == np.uint8:
            by_value = np.zeros(256, np.int16)
            by_value[values] = numbers
            out[:] = by_value.take(picked)
        else:
            out[:] = numbers[values.searchsorted(picked)]

    def _checked_numbers(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        if not len(values):
            raise BadMask(f"this mask has over {MOST_COLOURS:,} colours, so they cannot be classes.")
        numbers, count = self.numbers(values), len(self.classes) or MOST_CLASSES
        if len(odd := values[(numbers == UNLISTED) | ((numbers >= count) & (numbers != UNLABELLED))]):
            held = listed([*map(spelled_value, odd.tolist())], 6)
            classes = f"0 to {count - 1:,}" if self.keeps_others else listed(dict(self.label_map), 6)
            raise BadMask(
                f"this mask holds {held}, and the classes are {classes}.",
                "classes= with them all, label_map= to renumber them, ignore_index= for one that is no class",
            )
        return numbers

    def _sharpened(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        levels = self._levels
        assert levels is not None
        given, least, nearest = channels_of(values), np.full(len(values), np.inf), values.copy()
        for level, channels in zip(levels, channels_of(levels), strict=True):
            distances = np.square(given - channels).sum(axis=1)
            nearest[distances < least] = level
            least = np.minimum(least, distances)
        return nearest

    def _as_its_picture(self, mask: StoredMask, placement: Placement, name: str) -> NDArray[Any]:
        """With no orientation of its own, it lies as the picture is shown or as that is stored."""
        shown, own = (int(placement.width), int(placement.height)), mask.pixels.shape[1::-1]
        orientation = int(placement.orientation) if mask.orientation in (None, 1) else 1
        stored = shown[::-1] if TURNS[orientation].swapped else shown
        as_shown, as_stored = _fit(own, shown), _fit(own, stored)
        if not (as_shown or as_stored):
            raise BadMask(
                f"this mask has {own[0]:,} by {own[1]:,} pixels, which is not the shape of its picture, with "
                f"{shown[0]:,} by {shown[1]:,}."
            )
        is_in_doubt = as_shown == as_stored and orientation != 1 and mask.orientation is None
        if is_in_doubt and len(mask.values) != 1 and not self._doubted:
            self._doubted.append(name)
            warn(
                f"{printable(name or self.name)}: this mask has no EXIF orientation, and its picture has "
                f"{orientation}. Their sizes do not tell whether it was drawn on the picture as shown or as "
                "stored, and such masks are taken to be as shown. Save them with the orientation 1 to say "
                "so, or with their picture's if they lie as stored."
            )
        return upright(mask.pixels, orientation) if as_stored > as_shown else mask.pixels

    @cached_property
    def _doubted(self) -> list[str]:
        return []

    @cached_property
    def _lookup(self) -> NDArray[np.int64]:
        """The stored values in ascending order, and their numbers."""
        pairs = sorted((value_of(stored), number) for stored, number in self.label_map)
        return np.array(pairs, np.int64).reshape(-1, 2).T

    @cached_property
    def _levels(self) -> NDArray[np.int64] | None:
        """What a blurred mask was drawn in, if those values are far enough apart."""
        levels: NDArray[np.int64] = np.union1d(self._lookup[0], np.zeros(int(self.keeps_others), np.int64))
        if not 1 < len(levels) <= 256:
            return None
        gaps = abs(channels_of(levels)[:, None] - channels_of(levels)).max(axis=2)
        return levels if gaps[gaps > 0].min() >= _LEAST_CONTRAST else None


def _nearest(start: float, stop: float, count: int, side: int) -> NDArray[np.int64]:
    """The old pixel under the centre of each new one."""
    centres = (start + (np.arange(count) + 0.5) * ((stop - start) / count)) * side
    return np.minimum((centres + _TIE).astype(np.int64), side - 1)


def _fit(ours: tuple[int, ...], theirs: tuple[int, ...]) -> int:
    """2 for the same size, 1 for the same shape to within a pixel of the smaller, or else 0."""
    is_alike = abs(ours[0] * theirs[1] - ours[1] * theirs[0]) <= max(*ours, *theirs)
    return (ours == theirs) + is_alike
