"""`read_images`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.errors import DataError, counted, import_extra, quoted
from rowfeed.formats.images import lists as image_lists
from rowfeed.formats.images.lists import ImageList
from rowfeed.formats.images.table import ImageTable
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.options import HasSchema, LabelOptions, check_names, choices_of, like_schema, on_error_of
from rowfeed.schema.features.label_lists import whole_lists
from rowfeed.schema.features.media.image import SKIP_HINT, Image, Transparency
from rowfeed.schema.features.target import Task
from rowfeed.schema.infer.media.images import image_of
from rowfeed.schema.schema import Schema
from rowfeed.storage.files import PathLike, is_folder, spelled
from rowfeed.storage.local import not_found
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import plain_suffix
from rowfeed.table.bad_rows import MAX_BAD_FRACTION
from rowfeed.table.media import UNEVEN_LABELS, LabelColumn, is_gap, lists_as_text, open_media

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".jsonl")


@checked
@takes_compat
def read_images(
    path: Any,
    *,
    labels: ArrayLike | None = None,
    features: str | int | Sequence[str] | None = None,
    label: str | int | Sequence[str] | None = None,
    root: PathLike | None = None,
    encoding: str | None = None,
    size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    bits: int | None = None,
    transparency: Transparency | None = None,
    augment: bool = False,
    task: Task | None = None,
    like: HasSchema | Schema | None = None,
    transform: Callable[[Any], Any] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    max_bad_fraction: float = MAX_BAD_FRACTION,
    storage_options: Mapping[str, Any] | None = None,
    **options: Unpack[LabelOptions],
) -> Dataset:
    """Images as float32 `[3, H, W]`: resized, cropped to `size` (224) and normalised as for ImageNet.

    `path` is a folder with a subfolder for each class; a glob or a list of paths, with `labels`; or a
    table (a file or a data frame) whose column `features` holds paths, relative to `root`, and whose
    column `label` holds labels. `transform` gets an upright RGB `PIL.Image`, and replaces the recipe.
    `bits` says how many of a 16-bit pixel's are in use, and `transparency` what lies beneath an image.

    >>> train, val = read_images("photos", augment=True).split(0.9, 0.1)
    >>> test = read_images("test/*.jpg", like=train)
    """
    check_names(read_images, options, LabelOptions)
    import_extra("PIL.Image", "images")
    policy = on_error_of({"on_error": on_error, "max_bad_fraction": max_bad_fraction})
    schema = like_schema(like)
    if schema and not schema.image:
        raise ValueError("like= must be a data set of images, or its schema.")
    known = schema.image if schema else None
    given: Any = {"size": size, "mean": mean, "std": std, "bits": bits, "transparency": transparency}
    recipe = image_of(known.name if known else Image.name, given | {"augment": augment}, known)
    lists = whole_lists({"task": task, **options}, schema.target if schema else None)
    where = spelled(path) if isinstance(path, str | os.PathLike) else None
    top = None if root is None else spelled(root)
    if where and is_folder(where, storage_options):
        images, listed_by_user = image_lists.from_folder(where, storage_options, schema is None), False
    elif _is_table(where, path):
        # Loaded on use, since the readers of tables take longer to import than a folder takes to list.
        listing = import_module("rowfeed.formats.images.listing")
        images = listing.listed_images(
            listing.open_listing(path, encoding, policy.skips, storage_options),
            root=os.path.dirname(where or "") if top is None else top,
            features=features,
            label=label,
            like=schema,
            lists=lists,
            are_classes=task == "classification" or options.get("classes") is not None,
            storage_options=storage_options,
        )
        features, label, listed_by_user = None, None, True
    elif where:
        images, listed_by_user = image_lists.from_pattern(where, storage_options), True
    else:
        images, listed_by_user = image_lists.from_paths(path, top or "", storage_options), True
    if features is not None or label is not None:
        raise ValueError("features= and label= name a table's columns. For a list of images, pass labels=.")
    if listed_by_user and not (policy.skips or images.faults):
        _check_all_exist(images)
    images = images if labels is None else _with_labels(images, lists_as_text(labels, lists), policy.skips)
    table = ImageTable(images, recipe, doubts_bits=bits is None and schema is None)
    source = open_media(table, recipe, choices_of({"task": task, **options}, None), schema, policy)
    source = replace(source, fingerprint=table.identify(source.decoder), augments=bool(augment))
    return Dataset(source, transform=transform)


def _is_table(where: str | None, given: object) -> bool:
    if where is not None:
        return plain_suffix(redacted(where)) in _TABLE_SUFFIXES
    return isinstance(given, Mapping) or hasattr(given, "columns")


def _check_all_exist(images: ImageList) -> None:
    if (row := images.paths.first_missing()) is None:
        return
    name = images.paths.name(row)
    if os.path.isdir(name):
        raise DataError("this is a folder. Pass one folder by itself, or a list of image files.", path=name)
    error = not_found(name)
    if len(images.paths) > 1:
        error.args = (f"{error} If the paths start from another folder, pass it as root=.{SKIP_HINT}",)
    raise error


def _with_labels(images: ImageList, labels: ArrayLike, skips: bool) -> ImageList:
    try:
        values = np.asarray(labels)
    except ValueError:
        raise DataError(UNEVEN_LABELS) from None
    if not values.ndim:
        raise TypeError("labels= takes one label for each image. To name a table's column, pass label=.")
    if len(values) != len(images.paths):
        raise DataError(
            f"there are {counted(len(images.paths), 'image')} and {counted(len(values), 'label')}."
        )
    may_have_gaps = values.dtype.kind in "OU" and values.ndim == 1
    for row, value in enumerate(np.asarray(labels, object) if may_have_gaps else ()):
        if is_gap(value) and not skips:
            raise DataError(f"its label is missing ({quoted(value)}).", path=images.paths.name(row))
    return images._replace(labels={"label": LabelColumn.of(labels)})
