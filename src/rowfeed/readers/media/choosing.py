"""For `read`: whether an archive or a table is one of pictures or of clips."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, cast

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, DataWarning, listed, printable, quoted, warn
from rowfeed.formats.tar.names import MEDIA, is_data, kind_of
from rowfeed.readers.any_format import FORMAT_OPTIONS, format_by_suffix
from rowfeed.readers.media.tables import TablePlace, lists_clips
from rowfeed.readers.options import like_schema
from rowfeed.readers.records import stored_columns
from rowfeed.readers.shards import shard_columns
from rowfeed.schema.infer.media.audio import AudioChoices
from rowfeed.schema.infer.media.images import ImageChoices
from rowfeed.schema.naming import as_list, loosely
from rowfeed.storage.archives.folders import archive_kind
from rowfeed.storage.archives.tar import opened_tar, tar_members
from rowfeed.storage.files import Options, find_files, is_pipe, joined, walk
from rowfeed.storage.remote.urls import is_in_archive, redacted

_READERS = {"image": "images", "audio": "audio"}
_OF_IMAGES, _OF_AUDIO = ImageChoices.__annotations__.keys(), AudioChoices.__annotations__.keys()
_COLUMNAR = ("parquet", "arrow")
_LONGEST_LIST_BYTES = 64 << 20
_OTHER_INPUTS = ("text", "numeric", "categorical", "sequences", "pack", "raw", "standardize", "one_hot")


def media_in_archive(path: str, options: Mapping[str, Any]) -> str | None:
    """None for one that holds a table of other things, or that the table's reader will find fault with."""
    storage_options = options.get("storage_options")
    if asked := _asked_for(options):
        return asked
    if archive_kind(path) == "tar":
        return _in_tar(path, storage_options)
    with suppress(DataError):
        names = [*walk(top := f"zip://::{path}", storage_options)]
        counts = Counter(map(format_by_suffix, names))
        media = max(_READERS.values(), key=counts.__getitem__)
        if counts[media] > max(counts[form] for form in ("csv", *_COLUMNAR)):
            return media
        shards = [name for name in names if format_by_suffix(name) in _COLUMNAR]
        if shards:
            return media_in_table(joined(top, shards[0]), str(format_by_suffix(shards[0])), options)
        if (inner := [*filter(archive_kind, names)]) and not is_in_archive(path):
            return media_in_archive(joined(top, inner[0]), options)
    return None


def media_in_table(path: str, form: str, options: Mapping[str, Any]) -> str | None:
    """A table of paths is one like any other, unless an option is about its files."""
    form = "csv" if form == "text" else form
    if form not in FORMAT_OPTIONS or is_pipe(path) or _given(options, ("image", "audio")):
        return None
    if asked := _asked_for(options):
        return asked
    wants_files = bool(_given(options, ("augment", "root")))
    if not wants_files and (form not in _COLUMNAR or _is_about_others(options)):
        return None
    place = TablePlace(form, path, {**options, "features": None})
    with suppress(DataError, FileNotFoundError):  # the reader itself will say what is wrong
        if wants_files:
            return "audio" if lists_clips(place, options.get("features")) else "images"
        chosen = (_names(options, "features") or {*map(loosely, place.stored)}) - _names(options, "drop")
        for name, stored in place.stored.items():
            if stored in _READERS and loosely(name) in chosen:
                return None if _is_one_among_others(place, name, options) else _READERS[stored]
    return None


def _is_one_among_others(place: TablePlace, column: str, options: Mapping[str, Any]) -> bool:
    """A label may be learnt from the other columns. Files that Hugging Face has declared come before them."""
    if options.get("label") is None or options.get("features") is not None:
        return False
    own = {name: options[name] for name in _given(options, ("label", "drop", "storage_options"))}
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            read = getattr(import_module("rowfeed"), f"read_{place.format}")
            schema = read(place.path, streaming=True, **own).schema
    except ValueError:
        return False
    if not (others := [*schema.numeric, *schema.categorical]):
        return False
    if stored_columns(place.path, cast(Any, place.format), options.get("storage_options"))[column] == "bytes":
        return True
    warn(
        f"{printable(redacted(place.path))}: {quoted(column)} is read without {listed(others)}. "
        f"Name it in {place.stored[column]}= to use all, in drop= to use only the others, or in "
        "features= to silence this."
    )
    return False


def _in_tar(path: str, storage_options: Options) -> str | None:
    (file,) = find_files(path, None, storage_options)
    try:
        with opened_tar(file) as read:
            first = next((one for one in tar_members(read, file.name) if is_data(one.name)), None)
        if first and archive_kind(first.name) == "tar" and not is_in_archive(path):
            return _in_tar(joined(f"tar://::{path}", first.name), storage_options)
        if first is None or (first.size > _LONGEST_LIST_BYTES and kind_of(first.name) not in MEDIA):
            return None  # to look past a long table, all of it might have to be unpacked
        found = shard_columns(path, storage_options)
    except DataError:
        return None
    if found.pictures and found.clips:
        raise DataError("it holds both pictures and clips. Call read_images or read_audio.", path=file.name)
    return "images" if found.pictures else "audio" if found.clips else None


def _asked_for(options: Mapping[str, Any]) -> str | None:
    if like := like_schema(options.get("like")):
        return "images" if like.image else "audio" if like.audio else None
    if _given(options, {"image", *_OF_IMAGES} - _OF_AUDIO):
        return "images"
    return "audio" if _given(options, {"audio", *_OF_AUDIO} - _OF_IMAGES) else None


def _is_about_others(options: Mapping[str, Any]) -> bool:
    return bool(old_rules() or options.get("like") is not None or _given(options, _OTHER_INPUTS))


def _names(options: Mapping[str, Any], option: str) -> set[str]:
    return {loosely(str(name)) for name in as_list(options.get(option))}


def _given(options: Mapping[str, Any], names: Collection[str]) -> list[str]:
    return [name for name in names if options.get(name) is not None]
