"""What pictures, masks and clips are like, as a few of their files show."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from rowfeed.arrays import Indices, allocate
from rowfeed.cli.report.sampling import rows_at_hand, sample_positions
from rowfeed.cli.report.spreads import spread
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError
from rowfeed.schema.features.media import picture_files
from rowfeed.schema.features.media.cell import MediaCell, Unusable
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.media.mask import UNLABELLED, Mask
from rowfeed.schema.features.media.sound import clip
from rowfeed.schema.features.target import Label
from rowfeed.table.source import TableSource, gathered_rows

Section = dict[str, Any]
Facts = TypeVar("Facts")

_FILES_MEASURED = 32


def describe_media(data: Dataset | Stream) -> Section:
    """By kind. A broken file among those looked at is an error, but for a stream, which checks none."""
    if not data.schema.media_columns or (sample := rows_at_hand(data)) is None or not len(sample):
        return {}
    schema, origin, media = data.schema, sample.origin, Section()
    rows = sample.origin_rows.locate(sample_positions(sample, _FILES_MEASURED))

    def measured(column: str, measure: Callable[[MediaCell], Facts]) -> list[Facts]:
        return [*_measured(origin, rows, column, measure, is_strict=sample is data)]

    if (image := schema.image) and (pictures := measured(image.name, partial(_picture, recipe=image))):
        widths, heights, formats, modes = zip(*pictures, strict=True)
        media["image"] = {"column": image.name, "sampled": len(pictures), "crop": image.size}
        media["image"] |= {"width": _spread(widths, "pixels"), "height": _spread(heights, "pixels")}
        media["image"] |= {"formats": _counts(formats), "modes": _counts(modes)}
    if (audio := schema.audio) and (clips := measured(audio.name, _clip)):
        seconds, rates, channels = zip(*clips, strict=True)
        media["audio"] = {
            "column": audio.name,
            "sampled": len(clips),
            "duration": _spread(seconds, "seconds"),
        }
        media["audio"] |= {"sample_rates": _counts(rates), "channels": _counts(channels)}
        media["audio"] |= {
            "read_as": {name: getattr(audio, name) for name in ("sample_rate", "duration", "mono")}
        }
    if mask := schema.mask:
        media["mask"] = _masks(origin, rows, mask, is_strict=sample is data)
    return media


def _measured(
    origin: TableSource, rows: Indices, column: str, measure: Callable[[MediaCell], Facts], is_strict: bool
) -> Iterator[Facts]:
    at, parts = origin.decoder.positions[column], origin.table.cells
    found = (cell for cells in parts(rows, [at]) for cell in origin.decoder.with_files(cells).values(at))
    for place, cell in enumerate(found):
        try:
            yield measure(cell)
        except (DataError, Unusable):
            if is_strict:
                gathered_rows(origin, rows[place : place + 1])  # whose error names the file as training would


def _picture(cell: MediaCell, recipe: Image) -> tuple[int, int, str, str]:
    with picture_files.opened(cell.read(), cell.name, recipe) as picture:
        picture.load()
        width, height = picture.size[::-1] if picture_files.turn_of(picture).swapped else picture.size
        return width, height, picture.format, picture.mode


def _clip(cell: MediaCell) -> tuple[float, int, int]:
    with clip.opened(cell.content, in_part=True) as sound:
        return sound.length / sound.rate, sound.rate, sound.channels


def _masks(origin: TableSource, rows: Indices, mask: Mask, is_strict: bool) -> Section:
    """The shares are of the pixels as the model gets them, without augmentation."""
    decoder, pixels, sampled = origin.decoder.of([origin.decoder.schema.image, mask]), Counter[int](), 0
    for row in np.split(rows, len(rows)):
        out, (cells,) = allocate(decoder.fields(), 1), origin.table.cells(row, decoder.columns)
        if not (faults := decoder.decode(cells, out)):
            values, counts = np.unique(out["y"], return_counts=True)
            pixels.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
            sampled += 1
        elif is_strict:
            raise origin.error_at(row, faults[0], cells)
    total, labels = max(1, pixels.total()), classes_among(mask, [*pixels])
    classes = [{"label": label, "share": pixels.pop(at, 0) / total} for at, label in enumerate(labels)]
    return {
        "column": mask.name,
        "sampled": sampled,
        "classes": classes,
        "ignored_share": pixels.total() / total,
    }


def classes_among(mask: Mask, values: list[int]) -> tuple[Label, ...]:
    """Unless they were given, those that some values of `y` imply. To know them all takes every mask."""
    highest = max((value for value in values if value != UNLABELLED), default=-1)
    return mask.classes or tuple(range(highest + 1))


def _spread(values: tuple[float, ...], unit: str) -> Section:
    return {"unit": unit, **spread(np.array(values))}


def _counts(values: tuple[Any, ...]) -> dict[str, int]:
    return dict(Counter(map(str, values)).most_common())
