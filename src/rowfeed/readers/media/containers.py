"""What a path given to `read_images` or `read_audio` is: files of their own, or a table."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any

from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.formats.media.folders import FolderContents
from rowfeed.formats.media.kinds import IMAGES, MediaKind
from rowfeed.formats.media.lists import FileList, check_all_exist, from_paths
from rowfeed.formats.media.masks import with_masks
from rowfeed.formats.media.table import PATH
from rowfeed.readers.frames import _as_arrow
from rowfeed.readers.joins import is_frame
from rowfeed.readers.media.columns import columns_asked, columns_known
from rowfeed.readers.media.formats import are_shards, format_by_content, format_by_name
from rowfeed.readers.media.places import folder_near, relative_to
from rowfeed.readers.media.tables import TablePlace, table_at
from rowfeed.readers.options import like_schema, on_error_of
from rowfeed.schema.naming import as_list
from rowfeed.storage.archives.folders import as_folders
from rowfeed.storage.files import all_spelled, expanded, is_folder, spelled
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.urls import own_name, redacted

_UNREAD_ARCHIVES = (".7z", ".rar")
_LISTS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")  # a .txt or .json in a folder is seldom one
_TABLES_LOOKED_AT = 8


def find_container(kind: MediaKind, path: Any, options: Mapping[str, Any]) -> FileList | TablePlace:
    storage_options = options.get("storage_options")
    if (is_table := isinstance(path, Mapping) or hasattr(path, "columns")) or is_frame(path):
        frame = _as_arrow(dict(path) if isinstance(path, Mapping) else path)
        return TablePlace("frame", frame, frame=path if is_table else frame)  # a stream is used up
    if not isinstance(path, str | os.PathLike):
        return _of_list(kind, path, options)
    if is_folder(where := spelled(path), storage_options):
        return _in_folders(kind, [where], options, is_archive=False)
    if form := format_by_name(where):
        return _of_format(kind, form, where, options)
    if own_name(redacted(where)).lower().endswith(_UNREAD_ARCHIVES):
        raise DataError(
            "this is an archive, and neither a zip nor a tar. Extract it, and pass the folder.",
            path=redacted(where),
        )
    names = expanded(where, kind.suffixes, storage_options)
    if not any(map(kind.has, names)):
        if forms := Counter(filter(None, map(format_by_name, names))):
            ((form, _),) = forms.most_common(1)
            return _of_format(kind, form, [name for name in names if format_by_name(name) == form], options)
        if form := format_by_content(names[0], storage_options):
            return _of_format(kind, form, where, options)
    paths = PathList("", names if names == [where] else filter(kind.has, names), storage_options)
    return _as_given(FileList(kind, redacted(where), paths), options)


def _of_list(kind: MediaKind, given: Any, options: Mapping[str, Any]) -> FileList | TablePlace:
    first = [*islice(rest := iter(given), 1)]
    if first and (form := format_by_name(spelled(first[0]))):
        return _of_format(kind, form, all_spelled([*first, *rest] if rest is given else given), options)
    root = spelled(options.get("root") or "")
    return _as_given(from_paths(kind, chain(first, rest), root, options.get("storage_options")), options)


def _as_given(files: FileList, options: Mapping[str, Any]) -> FileList:
    if not on_error_of(options).skips:
        check_all_exist(files)
    if options.get("mask") is None:
        return files
    near = [spelled(options["root"])] if options.get("root") else []
    return _masked(files, [_mask_folder(near, options)], options)


def _of_format(
    kind: MediaKind, form: str, path: str | list[str], options: Mapping[str, Any]
) -> FileList | TablePlace:
    if form not in ("zip", "tar"):
        return TablePlace(form, path)
    storage_options, like = options.get("storage_options"), like_schema(options.get("like"))
    given = all_spelled(path)
    suffixes = (".zip",) if form == "zip" else (".tar", ".tgz")
    names = [name for one in given for name in expanded(one, suffixes, storage_options)]
    if form == "tar" and are_shards(names, options):
        return TablePlace(form, names)
    classes = (like.classes or ()) if like else () if options.get("labels") is not None else None
    if classes is None and not isinstance(options.get("classes"), str | os.PathLike):
        classes = as_list(options.get("classes")) or None
    folders = as_folders(names, storage_options, classes and [*map(str, classes)])
    return _in_folders(kind, folders, options, is_archive=True)


def _in_folders(
    kind: MediaKind, folders: Sequence[str], options: Mapping[str, Any], *, is_archive: bool
) -> FileList | TablePlace:
    """`folders` make up one."""
    storage_options = options.get("storage_options")
    masks = [found for folder in folders if (found := _mask_folder([folder], options))]
    left_out = next((inside for mask in masks for one in folders if (inside := relative_to(mask, one))), None)
    contents = FolderContents(kind, folders, storage_options, left_out)
    if not masks and options.get("labels") is None:
        if (shards := _shards_in(contents, options)) is not None:
            return shards
        if table := _table_in(contents, options, is_archive):
            return table
    if is_archive and options.get("root") is not None:
        inner = [folder_near(options["root"], one, storage_options) for one in folders]
        if not any(inner):
            raise DataError(f"it has no folder {quoted(options['root'])} for root=.", path=contents.name)
        return _in_folders(kind, [*filter(None, inner)], {**options, "root": None}, is_archive=True)
    if options.get("mask") is not None:
        return _masked(contents.unlabelled(), masks, options)
    return contents.by_class(keep_empty=options.get("like") is None)


def _mask_folder(near: Sequence[str], options: Mapping[str, Any]) -> str | None:
    """`mask=` may also be a column's name."""
    if not isinstance(mask := options.get("mask"), str | os.PathLike):
        return None
    return folder_near(mask, near[0] if near else None, options.get("storage_options"), or_here=True)


def _masked(files: FileList, folders: Sequence[str | None], options: Mapping[str, Any]) -> FileList:
    if not (found := [*filter(None, folders)]):
        raise DataError(
            f"mask={quoted(str(options['mask']))} is no folder, and no table here has columns. Pass the "
            "folder of the masks.",
            path=files.name,
        )
    return with_masks(files, found, options.get("storage_options"))


def _shards_in(contents: FolderContents, options: Mapping[str, Any]) -> FileList | TablePlace | None:
    """A folder of Parquet, Arrow, tar or zip files, beside which a README's figure may lie."""
    kind, folders, has_files = contents.kind, [*contents.folders], len(contents.paths) > 0
    if has_files and not columns_asked(options) - _own_columns(contents):
        return None
    forms = Counter(format_by_name(name) for names in contents.others.values() for name in names)
    for form, _ in forms.most_common():
        if form in ("parquet", "arrow"):
            place = TablePlace(form, folders, contents)
            if table_at(kind, place, options, checks_root=False).holds_files:
                return place
        elif form in ("tar", "zip") and not has_files:
            found = (expanded(one, None, contents.storage_options) for one in folders)
            return _of_format(kind, form, [n for n in chain(*found) if format_by_name(n) == form], options)
    return None


def _table_in(contents: FolderContents, options: Mapping[str, Any], is_archive: bool) -> TablePlace | None:
    """It is used where the options name its columns, or else where no subfolders give the classes."""
    kind, names = contents.kind, sorted(name for suffix in _LISTS for name in contents.others.get(suffix, ()))
    if not names or (options.get("join") and options.get("features") is None):
        return None
    own = _own_columns(contents)
    places = [TablePlace(str(format_by_name(name)), name, contents) for name in names]
    if columns_asked(options) - own:
        return _the_only(places, contents)
    known = columns_known(options) - own
    if contents.has_classes and not known:
        return None
    tables = [(one, _looked_at(kind, one, options)) for one in places[:_TABLES_LOOKED_AT]]
    lists = [(one, table) for one, table in tables if table and table.media]
    if fitting := [one for one, table in lists if known & {*table.columns.names}]:
        return _the_only(fitting, contents)
    if contents.has_classes:
        return None
    # The images of a plain folder have always been read without it.
    if lists and (is_archive or kind != IMAGES or not len(contents.paths)):
        return _the_only([one for one, _ in lists], contents)
    if options.get("like") is None and (lists or is_archive or kind != IMAGES):
        unread = listed([os.path.basename(own_name(redacted(name))) for name in names], 3)
        needed = "label=" if lists else "its column of names as features=, and label="
        warn(f"{printable(contents.name)} is read without the table {unread}. To use it, pass {needed}.")
    return None


def _looked_at(kind: MediaKind, place: TablePlace, options: Mapping[str, Any]) -> Any:
    """A table that nobody has asked for may be anything."""
    try:
        return table_at(kind, place, options, checks_root=False)
    except DataError:
        return None


def _the_only(places: Sequence[TablePlace], contents: FolderContents) -> TablePlace:
    if len(places) == 1:
        return places[0]
    names = [redacted(place.path) for place in places]
    first = next((name for name in names if "train" in own_name(name).lower()), names[0])
    shown = [relative_to(name, redacted(contents.folders[0])) or name for name in names]
    raise DataError(
        f"it holds several tables: {listed(shown)}. Pick one, as in "
        f"{contents.kind.reader}({quoted(first, None)}).",
        path=contents.name,
    )


def _own_columns(contents: FolderContents) -> set[str]:
    return {PATH, "label"} if contents.has_classes else {PATH}
