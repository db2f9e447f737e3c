"""For `read`: whether an archive or a table is one of pictures or of clips."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from rowfeed.compat import old_rules
from rowfeed.errors import DataError
from rowfeed.formats.tar.names import MEDIA, is_data, kind_of
from rowfeed.readers.any_format import FORMAT_OPTIONS, format_by_suffix
from rowfeed.readers.media.tables import TablePlace, lists_clips
from rowfeed.readers.options import like_schema
from rowfeed.readers.shards import shard_columns
from rowfeed.schema.infer.media.audio import AudioChoices
from rowfeed.schema.infer.media.images import ImageChoices
from rowfeed.schema.naming import as_list, loosely
from rowfeed.storage.archives.folders import archive_kind
from rowfeed.storage.archives.tar import opened_tar, tar_members
from rowfeed.storage.files import Options, find_files, is_pipe, joined, walk
from rowfeed.storage.remote.urls import is_in_archive

_READERS = {"image": "images", "audio": "audio"}
_OF_IMAGES, _OF_AUDIO = ImageChoices.__annotations__.keys(), AudioChoices.__annotations__.keys()
_COLUMNAR = ("parquet", "arrow")
_LONGEST_LIST_BYTES = 64 << 20
_OTHER_INPUTS = ("text", "numeric", "categorical", "sequences", "pack", "raw")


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
                return _READERS[stored]
    return None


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
