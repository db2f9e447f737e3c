"""From a model's scores for each pixel to class maps, and to a folder of them as PNG files."""

import os
import re
from collections.abc import Iterator
from colorsys import hsv_to_rgb
from contextlib import contextmanager, suppress
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from rowfeed.data.dataset import Dataset
from rowfeed.errors import DataError, import_extra
from rowfeed.schema.features.media.mask import UNLABELLED
from rowfeed.schema.features.media.picture_files import opened, turn_of
from rowfeed.schema.schema import Schema
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.objective.pixels import likeliest, pixel_scores
from rowfeed.train.output.decoding import Columns, OutputDecoder
from rowfeed.train.output.prediction_files import SUFFIXES
from rowfeed.train.provenance import Provenance

TABLE_NAME = "predictions.csv"
_MARK = ".rowfeed-predictions"  # in a folder whose files may be written over
_PICTURES_AT_ONCE = 32
_LONGEST_STEM = 200  # bytes
_GOLDEN = 0.618  # of the circle of hues, from one class to the next


def gives_masks(known: Provenance, schema: Schema | None) -> bool:
    """Pictures that were read to go with masks tell it of a model that `fit` has not seen."""
    return (
        known.task == "segmentation" if known.task else bool(schema and schema.image and schema.image.whole)
    )


def places_for_masks(out: Path) -> tuple[Path, Path]:
    """The table that lists the files, and their folder."""
    table, folder = (out, out.with_suffix("")) if out.suffix.lower() in SUFFIXES else (out / TABLE_NAME, out)
    if folder.exists() and not (folder / _MARK).exists() and (folder.is_file() or any(folder.iterdir())):
        raise ValueError(f"The masks would go in {folder}, which holds something else. Choose another out=.")
    return table, folder


class MaskDecoder(OutputDecoder):
    """While it is `writing`, the column of predictions has the path of each row's file."""

    def __init__(
        self, meaning: Meaning, known: Provenance, schema: Schema | None, probabilities: bool
    ) -> None:
        super().__init__(meaning, probabilities)
        mask = (known.schema and known.schema.mask) or (schema and schema.mask)
        image = (schema and schema.image) or (known.schema and known.schema.image)
        self._size = image.size if image else None
        self._name, self._count = (mask.name, len(mask.with_classes().classes)) if mask else ("prediction", 0)
        self._spellings = {number: stored for stored, number in reversed(mask.label_map if mask else ())}

    def as_tensor(self, output: Tensor) -> Tensor:
        scores = self._scores(output, self._size)
        return self._shares(scores) if self._probabilities else likeliest(scores, self._given)

    @contextmanager
    def writing(self, table: Path, folder: Path, data: object) -> Iterator[None]:
        """The files reach `folder` when they are all made."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARK).touch()
        with TemporaryDirectory(dir=folder, prefix=".") as draft:
            self._draft, self._listed = Path(draft), folder.relative_to(table.parent)
            self._pictures = enumerate(_pictures(data) if isinstance(data, Dataset) else repeat(("", None)))
            yield
            for entry in os.scandir(draft):
                os.replace(entry.path, folder / entry.name)

    def as_columns(self, output: Tensor) -> Columns:
        pairs = zip(torch.split(self._scores(output, None), 1), self._pictures, strict=False)
        paths = [self._written(scores, row, *picture) for scores, (row, picture) in pairs]
        suffixes = {self._name: ".png"} | ({"probabilities": ".npy"} if self._probabilities else {})
        return {
            name: pa.array([(self._listed / f"{stem}{suffix}").as_posix() for stem in paths])
            for name, suffix in suffixes.items()
        }

    def _scores(self, output: Tensor, size: tuple[int, int] | None) -> Tensor:
        self._meaning.check_probabilities(output)
        self._meaning.see_values(output)
        return pixel_scores(output, size, self._count)[:, : self._count or None]

    def _shares(self, scores: Tensor) -> Tensor:
        if scores.shape[1] > 1:
            return scores if self._given else scores.softmax(1)
        yes = scores if self._given else scores.sigmoid()
        return torch.cat([1 - yes, yes], 1)

    def _written(self, scores: Tensor, row: int, name: str, size: tuple[int, int] | None) -> str:
        """Returns the stem of its files."""
        stem = re.split(r"[/\\]", name.partition("::")[0].partition("?")[0])[-1]
        stem = re.sub(r'[\0-\x1f<>:"|*]', "_", stem.rpartition(".")[0] or stem).lstrip(".")
        stem = stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore") or str(row)
        while (self._draft / f"{stem}.png").exists():
            stem = f"{stem}-{row}"
        shares = self._shares(pixel_scores(scores, self._size, 0))
        classes = _enlarged(shares, size) if size else likeliest(shares, True)[0]
        self._as_picture(classes.numpy(), shares.shape[1]).save(self._draft / f"{stem}.png")
        if self._probabilities:
            np.save(self._draft / f"{stem}.npy", shares[0].half().numpy())
        return stem

    def _as_picture(self, classes: NDArray[Any], count: int) -> Any:
        """With the values or colours that the training masks had."""
        pillow = import_extra("PIL.Image", "images")
        stored: list[Any] = [self._spellings.get(number, number) for number in range(count)]
        if any(isinstance(one, str) for one in stored):
            colours = [[*bytes.fromhex(one[1:] if isinstance(one, str) else "000000")] for one in stored]
            return pillow.fromarray(np.array(colours, np.uint8)[classes])
        values = np.array([one if 0 <= one < 1 << 16 else number for number, one in enumerate(stored)])
        if values.max() > UNLABELLED:
            return pillow.fromarray(values.astype(np.uint16)[classes])
        picture = pillow.fromarray(values.astype(np.uint8)[classes])
        hues = (round(255 * part) for value in range(254) for part in hsv_to_rgb(value * _GOLDEN % 1, 0.8, 1))
        picture.putpalette([0, 0, 0, *hues, 255, 255, 255])
        return picture


def _enlarged(shares: Tensor, size: tuple[int, int]) -> Tensor:
    """The class map of `[1, C, h, w]` at `size`. A class at a time, as a photograph's would fill memory."""
    best, classes = torch.full(size, -1.0), torch.zeros(size, dtype=torch.int16)
    for number in torch.unique(likeliest(shares, True)).tolist():
        share = pixel_scores(shares[:, number], size, 0)[0, 0].float()
        classes.masked_fill_(share > best, number)
        torch.maximum(best, share, out=best)
    return classes


def _pictures(data: Dataset) -> Iterator[tuple[str, tuple[int, int] | None]]:
    """The name of each row's picture, and its upright height and width."""
    decoder, table, image = data.origin.decoder, data.origin.table, data.schema.image
    if image is None:
        yield from repeat(("", None))
        return
    position = decoder.positions[image.name]
    for run in data.origin_rows.runs(_PICTURES_AT_ONCE):
        rows, places = np.unique(run, return_inverse=True)
        found = []
        for cells in table.cells(rows, [position]):
            for cell in decoder.with_files(cells).values(position):
                size = None
                with suppress(DataError), opened(cell.read(), cell.name, None) as picture:
                    size = picture.size if turn_of(picture).swapped else picture.size[::-1]
                found.append((cell.member or cell.name, size))
        yield from (found[place] for place in places)
