"""What a path given to `read_images` or `read_audio` is: files of their own, or a table."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from rowfeed.errors import DataError, counted, printable, quoted, warn
from rowfeed.formats.media.folders import FolderContents
from rowfeed.formats.media.kinds import IMAGES, START_BYTES, MediaKind
from rowfeed.formats.media.lists import FileList, check_all_exist, from_paths
from rowfeed.formats.media.masks import with_masks
from rowfeed.formats.media.table import PATH
from rowfeed.readers.any_format import FORMAT_OPTIONS, format_by_magic, format_by_suffix
from rowfeed.readers.frames import as_arrow
from rowfeed.readers.joins import is_frame
from rowfeed.readers.media.columns import columns_asked
from rowfeed.readers.media.inner_tables import has_column, own_columns, table_in
from rowfeed.readers.media.labelled import listed_in
from rowfeed.readers.media.places import folder_near, relative_to
from rowfeed.readers.media.tables import TablePlace, glance_at
from rowfeed.readers.opening import on_error_of
from rowfeed.readers.options import like_schema
from rowfeed.readers.roots import folder_of
from rowfeed.readers.shards import SUFFIXES as TAR_SUFFIXES
from rowfeed.storage.archives.folders import archive_kind, as_folders, guessed_name, unwrapped
from rowfeed.storage.files import Options, all_spelled, expanded, find_files, is_folder, is_pipe, spelled
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.folders.splits import warn_of_splits
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.opening import NAMES_ENCODING
from rowfeed.storage.remote.urls import is_url, own_name, redacted
from rowfeed.storage.unpacking import plain_suffix

_UNREAD_ARCHIVES = (".7z", ".rar")
_TAR_MAGIC_AT = 257


def find_container(kind: MediaKind, path: Any, options: Mapping[str, Any]) -> FileList | TablePlace:
    storage_options = options.get("storage_options")
    if isinstance(path, Mapping) or hasattr(path, "columns"):
        return TablePlace("frame", dict(path) if isinstance(path, Mapping) else path, options)
    if hasattr(path, "save_to_disk") or (is_frame(path) and hasattr(path, "schema")):  # a column has none
        return TablePlace("frame", as_arrow(path), options)  # it may be a stream, which gives its rows once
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
        if form := _format_by_content(names[0], storage_options):
            is_zip = form == "zip"
            return _in_archives(kind, form, where, options) if is_zip else TablePlace(form, where, options)
    paths = PathList("", names if names == [where] else filter(kind.has, names), storage_options)
    return _as_given(FileList(kind, redacted(where), paths), options)


def listed_with_masks(place: TablePlace) -> FileList | None:
    """The pictures that a table lists, if `mask=` is a folder and none of its columns."""
    options = place.options
    if (
        options.get("mask") is None
        or place.format not in (*FORMAT_OPTIONS, "frame")
        or place.holds_files(IMAGES)
    ):
        return None
    folder = _mask_folder([folder_of(place.first, options.get("storage_options"))], options)
    if folder is None or (table := glance_at(IMAGES, place)).find(options["mask"]):
        return None
    if asked := [*filter(table.find, columns_asked({**options, "features": None}) - {PATH})]:
        raise DataError(
            f"beside a folder of masks, a table only lists the pictures, so {quoted(min(asked))} cannot be "
            "used. Give it a column of the masks' paths, and name that in mask=.",
            path=table.name,
        )
    return _masked(listed_in(place, options), [folder], options)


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


def format_by_name(path: str) -> str | None:
    """That of an archive or a table."""
    form = "csv" if plain_suffix(redacted(path)) == ".txt" else format_by_suffix(path)
    return archive_kind(path) or (form if form in FORMAT_OPTIONS else None)


def _format_by_content(path: str, storage_options: Options) -> str | None:
    """A file that is missing is left to be named as such."""
    with suppress(FileNotFoundError):
        if not is_pipe(path):
            start = find_files(path, None, storage_options)[0].head(_TAR_MAGIC_AT + START_BYTES)
            if start.startswith(b"ustar", _TAR_MAGIC_AT):
                return "tar"
            if start.startswith(b"PK\3\4"):
                return "zip"
            return form if (form := format_by_magic(start)) in FORMAT_OPTIONS else None
    return None


def _of_format(
    kind: MediaKind, form: str, path: str | list[str], options: Mapping[str, Any]
) -> FileList | TablePlace:
    if form == "zip":
        return _in_archives(kind, form, path, options)
    shards = TablePlace(form, path, options)
    if form != "tar":
        return shards
    found = shards.shards
    # A lone tar may start with a folder of annotations, which pass for the members of samples.
    is_grouped = found.is_grouped and bool(found.pictures or found.clips or found.shards > 1)
    if not is_grouped and (options.get("labels") is not None or options.get("root") is not None):
        return _in_archives(kind, form, path, options)
    asked, is_flat = columns_asked(options), "label" not in found.names
    names_members = any(one in {*found.names} - {"label"} or kind.has(f".{one}") for one in asked)
    if is_grouped or names_members or (found.shards > 1 and options.get("mask") is None):
        return shards
    if is_flat and options.get("streaming") and not asked and is_url(shards.first):
        return shards  # to look for a table among its members, all of it would have to be fetched
    files = _in_archives(kind, form, path, options)
    is_a_shard = is_flat and isinstance(files, FileList) and not (files.masks or files.labels or asked)
    return shards if is_a_shard and shards.first.lower().endswith(".tar") else files


def _in_archives(
    kind: MediaKind, form: str, path: str | list[str], options: Mapping[str, Any]
) -> FileList | TablePlace:
    storage_options = options.get("storage_options")
    names = [name for one in all_spelled(path) for name in expanded(one, TAR_SUFFIXES, storage_options)]
    if encoding := options.get("encoding"):
        storage_options = {**(storage_options or {}), NAMES_ENCODING: encoding}
    folders = as_folders(names, storage_options, _classes(options))
    if guessed := guessed_name(folders[0], storage_options):
        warn(
            f"{printable(redacted(names[0]))}: its names are not UTF-8, and are read as code page 437, as in "
            f'{quoted(guessed)}. Pass encoding="gbk" or another, or encoding="cp437" to go on so.'
        )
    return _in_folders(kind, folders, {**options, "storage_options": storage_options}, is_archive=True)


def _classes(options: Mapping[str, Any]) -> list[str] | None:
    """Those that folders may stand for, where the options tell."""
    if (like := like_schema(options.get("like"))) or options.get("labels") is not None:
        return [*map(str, (like and like.classes) or ())]
    return [*map(str, given)] if isinstance(given := options.get("classes"), list | tuple) else None


def _in_folders(
    kind: MediaKind, folders: Sequence[str], options: Mapping[str, Any], *, is_archive: bool
) -> FileList | TablePlace:
    """`folders` make up one."""
    storage_options = options.get("storage_options")
    masks = [found for folder in folders if (found := _mask_folder([folder], options))]
    left_out = next((inside for mask in masks for one in folders if (inside := relative_to(mask, one))), None)
    contents = FolderContents(kind, folders, storage_options, left_out)
    if options.get("labels") is None and (not masks or has_column(contents, options["mask"], options)):
        if (shards := _shards_in(contents, options)) is not None:
            return shards
        if table := table_in(contents, options, is_archive):
            return table
    if (is_archive or kind != IMAGES) and options.get("root") is not None:
        inner = [folder_near(options["root"], one, storage_options) for one in folders]
        if not any(inner):
            raise DataError(f"it has no folder {quoted(options['root'])} for root=.", path=contents.name)
        if is_archive and not is_pattern(root := spelled(options["root"])):
            stem = os.path.basename(root.rstrip("/"))
            inner = [one and unwrapped(one, storage_options, _classes(options), stem) for one in inner]
        return _in_folders(kind, [*filter(None, inner)], {**options, "root": None}, is_archive=is_archive)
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
    is_asked = bool(columns_asked(options) - own_columns(contents))
    forms = Counter(format_by_name(name) for names in contents.others.values() for name in names)
    for form, count in forms.most_common():
        if form == "tar" and not has_files:
            return _of_format(kind, form, folders, options)
        are_more = count > len(contents.paths)
        if (form in ("parquet", "arrow") and (are_more or is_asked)) or (form == "tar" and are_more):
            place = TablePlace(form, folders, options, None if form == "tar" else contents)
            if place.holds_files(kind):
                if has_files and not is_asked:
                    loose = counted(len(contents.paths), kind.noun)
                    warn(f"{printable(contents.name)}: {loose} outside its {form} files will be left out.")
                return place
        elif form == "zip" and not has_files:
            found = chain(*(expanded(one, None, contents.storage_options) for one in folders))
            warn_of_splits(folders[0], zips := [name for name in found if archive_kind(name) == form])
            return _of_format(kind, form, zips, options)
    return None
