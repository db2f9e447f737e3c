"""Files of images with labels and no other columns, whose schemas and fingerprints are in saved models."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from rowfeed.data.dataset import Dataset
from rowfeed.formats.media.kinds import IMAGES
from rowfeed.formats.media.listing import listed_images, open_listing
from rowfeed.formats.media.lists import FileList, check_all_exist, with_labels
from rowfeed.formats.media.table import FileTable
from rowfeed.readers.media.places import PATHS_TRIED, check_root
from rowfeed.readers.media.tables import TablePlace, root_of_table
from rowfeed.readers.opening import choices_of, on_error_of
from rowfeed.readers.options import like_schema
from rowfeed.schema.features.label_lists import whole_lists
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.infer.media.images import ImageChoices, image_of
from rowfeed.schema.naming import as_list
from rowfeed.storage.archives.folders import check_table
from rowfeed.storage.path_list import FileRoot
from rowfeed.storage.remote.urls import is_in_archive, redacted, root_of
from rowfeed.storage.unpacking import plain_suffix
from rowfeed.table.media.labels import lists_as_text
from rowfeed.table.media.opening import open_media

_OF_LABELS = ("task", "classes", "label_map", "na_values")
_OF_TABLES = ("features", "label", "encoding")
_ALLOWED = {
    *("labels", "root", "like", "transform", "on_error", "max_bad_fraction", "storage_options", "encoding"),
    *_OF_LABELS,
    *ImageChoices.__annotations__.keys() - {"mask", "ignore_index"},
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".jsonl")
_MEAN_SOMETHING_IF_FALSE = ("header", "quote")


def needs_no_columns(found: FileList | TablePlace, options: Mapping[str, Any], streaming: bool) -> bool:
    """Whether the options ask only for images and their labels."""
    like = like_schema(options.get("like"))
    if like and like.media_columns != [Image.name]:
        return False
    given = {name for name, one in options.items() if one is not None and one is not False}
    given = (given | (options.keys() & _MEAN_SOMETHING_IF_FALSE)) - _ALLOWED
    if isinstance(found, FileList):
        return not given
    if streaming or found.found_in or given - {*_OF_TABLES} or len(as_list(options.get("features"))) > 1:
        return False
    is_file = isinstance(found.path, str) and plain_suffix(redacted(found.path)) in _TABLE_SUFFIXES
    return (is_file or found.format == "frame") and not found.holds_files(IMAGES)


def labelled_images(found: FileList | TablePlace, options: Mapping[str, Any]) -> Dataset:
    like, policy = like_schema(options.get("like")), on_error_of(options)
    choices = choices_of(options, None)
    recipe = image_of(Image.name, choices, like.image if like else None)
    files = found if isinstance(found, FileList) else listed_in(found, options)
    if (labels := options.get("labels")) is not None:
        lists = whole_lists(options, like.target if like else None)
        files = with_labels(files, lists_as_text(labels, lists), policy.skips)
    table = FileTable(files)
    table.doubt(recipe, doubts_bits=options.get("bits") is None and like is None)
    of_labels = choices_of({name: options[name] for name in options.keys() & _OF_LABELS}, None)
    source = open_media(table, recipe, of_labels, like, policy)
    source = replace(source, fingerprint=table.identify(source.decoder), augments=recipe.is_random)
    return Dataset(source, transform=options.get("transform"))


def _frame_of(place: TablePlace) -> pa.Table:
    """pyarrow's own puts an index last, as saved positions of columns expect. It fails on `Path`s."""
    with suppress(pa.ArrowException):
        return pa.table(place.path)
    return place.frame


def listed_in(place: TablePlace, options: Mapping[str, Any]) -> FileList:
    like, skips = like_schema(options.get("like")), on_error_of(options).skips
    is_inside = is_in_archive(place.first)
    root = os.path.dirname(place.first) if (own := root_of_table(place)) is None else own
    if is_inside:
        check_table(place.path, options.get("storage_options"))
    files = listed_images(
        open_listing(
            _frame_of(place) if place.format == "frame" else place.path,
            options.get("encoding"),
            skips,
            FileRoot(root, options.get("storage_options")),
            options.get("features"),
        ),
        root=root,
        features=options.get("features"),
        label=options.get("label"),
        has_masks=options.get("mask") is not None,
        like=like,
        lists=whole_lists(options, like.target if like else None),
        are_classes=options.get("task") == "classification" or options.get("classes") is not None,
        storage_options=options.get("storage_options"),
    )
    if is_inside:
        first = [*map(files.paths.path, range(min(len(files.paths), PATHS_TRIED)))]
        check_root(IMAGES, first, files.paths.root, root_of(place.path), files.name)
    if not (skips or files.faults):
        check_all_exist(files)
    return files
