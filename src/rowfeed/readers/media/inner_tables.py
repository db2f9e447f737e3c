"""A table that lies in a folder or an archive, beside the files that it lists."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.formats.media.folders import FolderContents
from rowfeed.formats.media.kinds import IMAGES
from rowfeed.formats.media.table import PATH
from rowfeed.readers.any_format import format_by_suffix
from rowfeed.readers.media.columns import FoundTable, columns_asked
from rowfeed.readers.media.places import folder_near, relative_to
from rowfeed.readers.media.tables import TablePlace, glance_at, root_of_table, table_at
from rowfeed.readers.options import like_schema
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.schema import Schema
from rowfeed.storage.archives.folders import children
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.remote.urls import own_name, redacted

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")  # a .txt or .json in a folder is seldom a list
_TABLES_LOOKED_AT = 8
_ANSWER_FORM = re.compile(r"sample_?submission", re.IGNORECASE)  # Kaggle's, whose labels are made up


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
        glances = _glances(contents, options) if places[1:] else []
        having = [(place, table) for place, table in glances if all(map(table.find, asked - own))]
        return _the_only([place for place, _ in _of_root(having, contents) or having] or places, contents)
    has_named_columns = like is not None and like.media_columns != [Image.name]
    root, has_classes = options.get("root") if is_archive else None, contents.has_classes
    if root is not None and (inner := folder_near(root, contents.folders[0], contents.storage_options)):
        has_classes = not is_pattern(str(root)) and len(children(inner, contents.storage_options)[0]) > 1
    if has_classes and not (asked or has_named_columns):
        return None
    lists = _lists(contents, options)
    if root is not None:
        lists = _of_root(lists, contents) or lists * bool(asked)
    if named := [
        place
        for place, table in lists
        if (asked and all(map(table.find, asked)))
        or (like and has_named_columns and _suits(table, like, own))
    ]:
        return _the_only(named, contents)
    if has_classes:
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
    names = [name for name in names if not _ANSWER_FORM.match(os.path.basename(own_name(redacted(name))))]
    return [TablePlace(str(format_by_suffix(name)), name, options, contents) for name in names]


def _glances(contents: FolderContents, options: Mapping[str, Any]) -> list[tuple[TablePlace, FoundTable]]:
    found = []
    for place in _places(contents, options)[:_TABLES_LOOKED_AT]:
        with suppress(DataError):  # a table that nobody has asked for may be anything
            found.append((place, glance_at(contents.kind, place)))
    return found


def _lists(contents: FolderContents, options: Mapping[str, Any]) -> list[tuple[TablePlace, FoundTable]]:
    """Those with a column of paths, or with the ids that `like=` was read by."""
    like = like_schema(options.get("like"))
    known = like and getattr(like, contents.kind.option).name
    return [(one, table) for one, table in _glances(contents, options) if table.media or table.find(known)]


def _of_root(
    tables: Sequence[tuple[TablePlace, FoundTable]], contents: FolderContents
) -> list[tuple[TablePlace, FoundTable]]:
    """Those whose paths start from `root=`. Tables that lie in that folder go before the others."""
    found, within = [], []
    for place, table in tables:
        if place.options.get("root") is not None and (root := root_of_table(place)):
            with suppress(DataError):
                table_at(contents.kind, place)  # which tries its first paths
                found.append((place, table))
                within += found[-1:] * bool(relative_to(place.first, root))
    return within or found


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
