"""A table that lies in a folder or an archive, beside the files that it lists."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.formats.media.folders import FolderContents
from rowfeed.formats.media.kinds import IMAGES
from rowfeed.formats.media.table import PATH
from rowfeed.readers.any_format import format_by_suffix
from rowfeed.readers.media.columns import FoundTable, columns_asked
from rowfeed.readers.media.places import relative_to
from rowfeed.readers.media.tables import TablePlace, glance_at
from rowfeed.readers.options import like_schema
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.schema import Schema
from rowfeed.storage.remote.urls import own_name, redacted

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")  # a .txt or .json in a folder is seldom a list
_TABLES_LOOKED_AT = 8


def own_columns(contents: FolderContents) -> set[str]:
    """Those that a folder has without any table."""
    return {PATH, "label"} if contents.has_classes else {PATH}


def has_column(contents: FolderContents, column: Any, options: Mapping[str, Any]) -> bool:
    return any(table.find(column) for _, table in _lists(contents, options))


def table_in(contents: FolderContents, options: Mapping[str, Any], is_archive: bool) -> TablePlace | None:
    """It is used where the options name its columns, or else where no subfolders give the classes."""
    places, like = _places(contents, options), like_schema(options.get("like"))
    if not places or (options.get("join") and options.get("features") is None):
        return None
    if (asked := columns_asked(options)) - (own := own_columns(contents)):
        return _the_only(places, contents)
    has_named_columns = like is not None and like.media_columns != [Image.name]
    if contents.has_classes and not (asked or has_named_columns):
        return None
    lists = _lists(contents, options)
    if named := [
        place
        for place, table in lists
        if (asked and all(map(table.find, asked)))
        or (like and has_named_columns and _suits(table, like, own))
    ]:
        return _the_only(named, contents)
    if contents.has_classes:
        return None
    # The images of a plain folder have always been read without it.
    is_expected = is_archive or contents.kind != IMAGES or not len(contents.paths)
    if lists and is_expected:
        return _the_only([place for place, _ in lists], contents)
    if like is None and len(contents.paths) and (lists or is_expected):
        unread = listed([os.path.basename(own_name(redacted(place.first))) for place in places], 3)
        needed = "label=" if lists else "its column of names as features=, and label="
        warn(f"{printable(contents.name)} is read without the table {unread}. To use it, pass {needed}.")
    return None


def _suits(table: FoundTable, like: Schema, own: set[str]) -> bool:
    """Whether it has a column of `like` that the folder lacks, or all of them."""
    used = {*like.used_columns, *(column.name for column in like.preparation.inputs)}
    files = {feature.name for feature in (like.image, like.audio) if feature}
    return any(map(table.find, used - own - files)) or (bool(used - own) and all(map(table.find, used)))


def _places(contents: FolderContents, options: Mapping[str, Any]) -> list[TablePlace]:
    names = sorted(name for suffix in _SUFFIXES for name in contents.others.get(suffix, ()))
    return [TablePlace(str(format_by_suffix(name)), name, options, contents) for name in names]


def _lists(contents: FolderContents, options: Mapping[str, Any]) -> list[tuple[TablePlace, FoundTable]]:
    """Those with a column of paths, or with the ids that `like=` was read by."""
    like, found = like_schema(options.get("like")), []
    known = like and getattr(like, contents.kind.option).name
    for place in _places(contents, options)[:_TABLES_LOOKED_AT]:
        with suppress(DataError):  # a table that nobody has asked for may be anything
            if (table := glance_at(contents.kind, place)).media or table.find(known):
                found.append((place, table))
    return found


def _the_only(places: Sequence[TablePlace], contents: FolderContents) -> TablePlace:
    if len(places) == 1:
        return places[0]
    names = [redacted(place.first) for place in places]
    shown = {relative_to(name, redacted(contents.folders[0])) or name: name for name in names}
    first = next((name for own, name in shown.items() if "train" in own.lower()), names[0])
    raise DataError(
        f"it holds several tables: {listed(shown)}. Pick one, as in "
        f"{contents.kind.reader}({quoted(first, None)}).",
        path=contents.name,
    )
