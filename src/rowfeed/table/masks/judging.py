"""From a few masks to how all are read. Only a doubt, or a need for the classes, has them all read."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rowfeed.errors import listed, printable, warn
from rowfeed.order.views import Listed, RowView
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.media.mask import MOST_CLASSES, UNLABELLED, BadMask, Mask
from rowfeed.schema.features.media.mask_files import stored_mask
from rowfeed.storage.fingerprint import evenly_spaced
from rowfeed.table.file_columns import path_columns
from rowfeed.table.masks.survey import Survey, mask_cells, surveyed, surveyed_once
from rowfeed.table.table import Table

SAMPLED_MASKS = 32
SAMPLED_IN_STREAM = 256
_WHITES = (255, 65535)
_EDGE_SHADES = 8  # between the middle and white, that show an edge to be blurred
_LEAST_SHADE = 32


class ClassCount:
    """Reads every mask when it is first called, and then lets go of the table."""

    def __init__(self, table: Table, decoder: Decoder, rows: RowView) -> None:
        self._found: int | tuple[Table, Decoder, RowView] = table, decoder, rows

    def __call__(self) -> int:
        if isinstance(found := self._found, tuple):
            mask = found[1].schema.mask
            assert mask
            name, survey = printable(found[0].name), surveyed_once(*found)
            self._found = found = _class_count(mask, survey)
            if survey.pixels.keys() == {0, 1, 255} and not (survey.masks["bordered"] or mask.label_map):
                warn(
                    f"{name}: some masks hold 1 and others 255, which is left out as unlabelled. Pass "
                    "label_map={255: 1} if it marks the object too, or ignore_index=255 to go on so."
                )
        return found


def judged_mask(
    table: Table, decoder: Decoder, rows: RowView, tell: Callable[[str], None], *, is_like: bool
) -> Mask | None:
    """The mask of `decoder`, as the files show it must be read. None where `like=` meets a blank column."""
    mask = decoder.schema.mask
    assert mask
    decoder = decoder.of([mask])
    survey = surveyed(table, decoder, _sample(table, decoder, rows))
    if not ({"colour", "jpeg", "exact"} & survey.masks.keys() or table.is_sample):
        survey = survey if survey.masks["all"] == len(rows) else surveyed_once(table, decoder, rows)
    if is_like and survey.masks["blank"] == survey.masks["all"]:
        return None
    name = printable(table.name)
    if not mask.by_colour:
        mask = _with_shades(mask, survey, lambda doubt: tell(f"{name}: {doubt}"), is_like)
    _check_most(mask, survey, table, decoder)
    white, found = max(survey.pixels, default=0), mask.numbers(np.array([*survey.pixels], np.int64))
    if white in _WHITES and {*found.tolist()} <= {0, IGNORED, UNLABELLED} and not mask.by_colour:
        tell(
            f"{name}: {white} is no class, and so all is background in the masks that were looked at. If it "
            f"marks the object, pass label_map={{{white}: 1}}, and do not ignore it."
        )
    if mask.classes:
        return mask
    if table.is_sample or survey.masks["all"] == len(rows):
        return replace(mask, classes=tuple(range(_class_count(mask, survey))))
    return replace(mask, count_classes=ClassCount(table, decoder.of([mask]), rows))


def _sample(table: Table, decoder: Decoder, rows: RowView) -> RowView:
    """From all over, unless each would cost a block of its own."""
    count = min(len(rows), SAMPLED_IN_STREAM if table.is_sample else SAMPLED_MASKS)
    is_spread = table.layout.by_row or table.is_sample or path_columns(table, decoder)
    return Listed(rows.locate(np.array(evenly_spaced(len(rows), count) if is_spread else range(count))))


def _with_shades(mask: Mask, survey: Survey, tell: Callable[[str], None], is_like: bool) -> Mask:
    """For masks that were drawn to be seen, as in black and white, and not in class numbers."""
    label_map = dict(mask.label_map)
    drawn = {value for value in survey.pixels if value and label_map.get(value) != IGNORED}
    is_blurred = _is_black_and_white(survey.pixels) and _light_greys(survey.pixels) >= _EDGE_SHADES
    is_lossy = is_blurred or (_is_black_and_white(survey.jpeg_pixels) and drawn <= {255})
    is_open = mask.keeps_others and len(mask.classes) in (0, 2) and not is_like
    white = 255 if is_lossy else max(drawn, default=0)
    is_binary = is_lossy or drawn == {white} or (drawn == {1, white} and not survey.masks["bordered"])
    if white in _WHITES and is_binary and is_open and not label_map.keys() & {1, white}:
        mask = replace(mask, classes=mask.classes or (0, 1), label_map=(*mask.label_map, (white, 1)))
        if is_lossy:
            tell(
                f"the masks are {'blurred' if is_blurred else 'JPEGs, which blur'} from 0 to 255, so values "
                "from 128 on are read as class 1, and the rest as 0. Pass label_map={255: 1} to go on so."
            )
        elif 1 in drawn:
            tell(
                f"some masks hold 1 and others {white}, and both are read as class 1. Pass "
                f"label_map={{{white}: 1}} to go on so, or ignore_index={white} if that is no class."
            )
    elif not (mask.classes or label_map) and _are_shades(survey):
        values = sorted(survey.pixels)
        tell(
            f"the masks hold {listed(values)}, which are read as class numbers, with 255 as unlabelled. If "
            f"they are shades of grey, pass classes=[{listed(values)}] to number them from 0."
        )
    return replace(mask, blurred=True) if is_blurred and dict(mask.label_map).get(255, -1) >= 0 else mask


def _are_shades(survey: Survey) -> bool:
    drawn = {*survey.pixels} - {0}
    if survey.masks["palette"] or len(drawn) < 2 or max(drawn) > 255:
        return False
    return min(drawn) >= _LEAST_SHADE or (
        _is_black_and_white(survey.pixels) and _light_greys(survey.pixels) > 1
    )


def _is_black_and_white(pixels: Counter[int]) -> bool:
    """Whether there is white, and far less between that and black."""
    grey = sum(count for value, count in pixels.items() if _LEAST_SHADE <= value < 256 - _LEAST_SHADE)
    white = sum(count for value, count in pixels.items() if value >= 256 - _LEAST_SHADE)
    return grey < white and max(pixels) <= 255


def _light_greys(pixels: Counter[int]) -> int:
    return sum(128 <= value < 255 for value in pixels)


def _check_most(mask: Mask, survey: Survey, table: Table, decoder: Decoder) -> None:
    """Refuse at once what most masks would be bad rows for."""
    counts = {kind: survey.masks[kind] for kind in ("exact", "colour", "jpeg")}
    if (kind := max(counts, key=counts.__getitem__)) == "exact":
        return
    row = np.array([survey.first_rows[kind]])
    (cell,) = mask_cells(table, decoder, row)
    try:
        mask.check_kind(stored_mask(cell.read(), cell.name, mask.by_colour))
    except BadMask as error:
        message = error.message(mask.name)._replace(advice=f"{error.args[1]}.")
        raise message.error(*((cell.name,) if cell.name else table.locations(row)[0])) from None


def _class_count(mask: Mask, survey: Survey) -> int:
    exact = [] if mask.blurred else [*survey.pixels]
    numbers = {*mask.numbers(np.array(exact, np.int64)).tolist(), *dict(mask.label_map).values()}
    return min(max([1, *numbers - {UNLABELLED}]) + 1, MOST_CLASSES)
