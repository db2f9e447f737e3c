"""The source behind `read_images`."""

import json
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Field, Indices
from rowfeed.errors import DataError, counted, listed, printable, quoted, warn
from rowfeed.formats.arrays.labels import with_statistics
from rowfeed.formats.images.lists import ImageList
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.features.pictures import (
    SKIP_HINT,
    crop_picture,
    pixel_limit,
    random_picture,
    whole_picture,
)
from rowfeed.schema.features.target import describe_labels, encode_labels
from rowfeed.schema.parts import ImageRecipe, Target, Task
from rowfeed.schema.schema import Schema
from rowfeed.storage.cache import cached
from rowfeed.storage.fingerprint import evenly_spaced
from rowfeed.storage.path_list import PathList
from rowfeed.table.source import BadRow, Source
from rowfeed.threads import ordered_map

_SAMPLED_IMAGES = 16
_CHECKED_AT_ONCE = 32


class ImageSource(Source):
    """A row is one image file. With `max_bad_fraction`, every file is checked, and bad ones are skipped."""

    def __init__(
        self,
        images: ImageList,
        recipe: ImageRecipe,
        *,
        task: Task | None = None,
        like: Schema | None = None,
        augment: bool = False,
        max_bad_fraction: float | None = None,
    ) -> None:
        self.name, self._paths, self._size = images.name, images.paths, recipe.size
        self.files = images.files
        self.concurrency, self.augments = self._paths.concurrency, augment
        if not len(self):
            raise DataError("there are no images.", path=self.name)
        self.fields = {"image": Field(np.dtype(np.uint8), (*recipe.size, 3))}
        self._y: NDArray[Any] | None = None
        self._label_names, self._own_statistics, target = images.label_names, like is None, None
        if images.labels is not None:
            target = (like and like.target) or _described(images.label_names, images.labels, task)
            self._y = _encoded(images, images.labels, target)
            self.fields["y"] = Field(self._y.dtype, self._y.shape[1:])
        self.schema = Schema(image=recipe, target=target)
        if max_bad_fraction is not None:
            self._skip_bad_files(max_bad_fraction)
        sample = self._sample()
        self.layout = Layout((len(self),), (1,), max(1, sum(map(len, sample)) / len(sample)), by_row=True)
        self.fingerprint = xxhash.xxh3_128_hexdigest(
            b"".join([self._paths.names_hash, *sample, b"" if self._y is None else self._y.tobytes()])
        )

    def __len__(self) -> int:
        return len(self._paths)

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        return self._paths.identity()

    def read(self, rows: Indices, out: Arrays, seeds: NDArray[np.uint64] | None = None) -> None:
        for pixels, (content, name, seed) in zip(out["image"], self._files(rows, seeds), strict=True):
            crop_picture(content, name, pixels, seed)
        if self._y is not None:
            out["y"][...] = self._y[rows]

    def originals(self, rows: Indices, seeds: NDArray[np.uint64] | None = None) -> list[Any]:
        return [
            whole_picture(content, name) if seed is None else random_picture(content, name, self._size, seed)
            for content, name, seed in self._files(rows, seeds)
        ]

    def records(self, rows: Indices, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        columns = {
            name: self._values(name, rows).tolist() for name in (self._names() if names is None else names)
        }
        return [{name: column[index] for name, column in columns.items()} for index in range(len(rows))]

    def column(self, name: str, rows: RowView) -> NDArray[Any]:
        return self._values(name, rows.rows())

    def labels(self, rows: RowView) -> NDArray[Any]:
        if self._y is None:
            raise ValueError(
                f"{printable(self.name)} has no labels. Pass labels=, or use a folder for each class."
            )
        return self._y[rows.rows()]

    def fitted(self, rows: RowView) -> Self:
        target = self.schema.target
        if not (self._own_statistics and target and target.task == "regression" and len(rows)):
            return self
        refitted = copy(self)
        refitted.schema = replace(self.schema, target=with_statistics(target, [self.labels(rows)]))
        return refitted

    def without_augmentation(self) -> Self:
        plain = copy(self)
        plain.augments = False
        return plain

    def _files(
        self, rows: Indices, seeds: NDArray[np.uint64] | None
    ) -> Iterator[tuple[Any, str, int | None]]:
        indices = rows.tolist()
        used_seeds = seeds.tolist() if self.augments and seeds is not None else [None] * len(rows)
        return zip(self._paths.contents(indices), map(self._paths.name, indices), used_seeds, strict=True)

    def _names(self) -> list[str]:
        return ["path"] if self._y is None else ["path", *self._label_names]

    def _values(self, name: str, rows: Indices) -> NDArray[Any]:
        if name not in self._names():
            raise DataError(
                f"there is no column {quoted(name)}, only {listed(self._names())}.", path=self.name
            )
        if name == "path" or self._y is None:
            return np.array([self._paths.name(row) for row in rows.tolist()], dtype=object)
        if len(self._label_names) > 1:
            return np.asarray(self._y[rows, self._label_names.index(name)])
        classes = self.schema.classes
        values: NDArray[Any] = np.array(classes)[self._y[rows]] if classes else self._y[rows]
        return values

    def _sample(self) -> list[bytes]:
        contents = self._paths.contents(evenly_spaced(len(self), _SAMPLED_IMAGES))
        return [content or b"" for content in contents]

    def _skip_bad_files(self, max_bad_fraction: float) -> None:
        def build(folder: Path) -> None:
            (folder / "bad.json").write_text(json.dumps(_bad_files(self._paths)))

        def load(folder: Path) -> Any:
            return json.loads((folder / "bad.json").read_text())

        bad = cached("image-check", [self.identity, pixel_limit()], build, load, about=self.name)
        if not bad:
            return
        self.skipped = np.array([row for row, _ in bad], np.int64)
        self.bad_rows = [BadRow(self._paths.name(row), None, row, None, reason) for row, reason in bad]
        first = f"The first is {printable(self.bad_rows[0].path)}: {self.bad_rows[0].reason}"
        if len(bad) > max_bad_fraction * len(self) or len(bad) == len(self):
            raise DataError(
                f"{len(bad):,} of {counted(len(self), 'image')} cannot be read, which is more than "
                f"max_bad_fraction={max_bad_fraction} allows. {first}\nPass a larger max_bad_fraction= to "
                "skip them all.",
                path=self.name,
            )
        warn(f"Skipped {counted(len(bad), 'image')} that cannot be read; data.bad_rows lists them. {first}")


def _described(names: tuple[str, ...], labels: NDArray[Any], task: Task | None) -> Target:
    target = describe_labels(names[0], labels, task)
    return replace(target, names=names) if len(names) == len(target.names) else target


def _encoded(images: ImageList, labels: NDArray[Any], target: Target) -> NDArray[Any]:
    try:
        y = encode_labels(target, labels)
    except DataError as error:
        row = error.row
        if row is not None and images.codes is not None:
            row = int(np.argmax(images.codes == row))
        raise DataError(error.problem, path=images.name if row is None else images.paths.name(row)) from None
    return y if images.codes is None else y[images.codes]


def _bad_files(paths: PathList) -> list[tuple[int, str]]:
    def check(start: int) -> list[tuple[int, str]]:
        rows, bad = list(range(start, min(start + _CHECKED_AT_ONCE, len(paths)))), []
        for row, content in zip(rows, paths.contents(rows), strict=True):
            try:
                # Even the smallest crop decodes the whole file.
                crop_picture(content, "", np.empty((1, 1, 3), np.uint8))
            except DataError as error:
                bad.append((row, error.problem.removesuffix(SKIP_HINT)))
        return bad

    return [bad for found in ordered_map(check, range(0, len(paths), _CHECKED_AT_ONCE)) for bad in found]
