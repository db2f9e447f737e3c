"""Which format a container of pictures or clips has, by its name or its first bytes."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from rowfeed.formats.media.kinds import CLIPS, IMAGES
from rowfeed.formats.media.table import PATH
from rowfeed.readers.any_format import FORMAT_OPTIONS, format_by_magic, format_by_suffix
from rowfeed.readers.media.columns import columns_asked, columns_known
from rowfeed.storage.archives.folders import archive_kind
from rowfeed.storage.archives.tar import opened_tar, tar_members
from rowfeed.storage.files import Options, find_files, is_pipe
from rowfeed.storage.folders.hidden import is_hidden
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import plain_suffix

_MEMBERS_LOOKED_AT = 48
_MAGIC_BYTES = 512


def format_by_name(path: str) -> str | None:
    """That of an archive or a table."""
    form = "csv" if plain_suffix(redacted(path)) == ".txt" else format_by_suffix(path)
    return archive_kind(path) or (form if form in FORMAT_OPTIONS else None)


def format_by_content(path: str, storage_options: Options) -> str | None:
    """Of a file whose name does not tell. One that cannot be opened is left to be named as missing."""
    try:
        start = b"" if is_pipe(path) else find_files(path, None, storage_options)[0].head(_MAGIC_BYTES)
    except FileNotFoundError:
        return None
    return form if (form := format_by_magic(start)) in FORMAT_OPTIONS else None


def first_members(path: str, storage_options: Options) -> list[str]:
    """The names of a tar's first visible files."""
    (file,) = find_files(path, None, storage_options)
    with opened_tar(file) as read:
        names = (member.name for member in tar_members(read, file.name, to_the_end=False))
        return [
            *islice((name for name in names if not any(map(is_hidden, name.split("/")))), _MEMBERS_LOOKED_AT)
        ]


def are_shards(tars: Sequence[str], options: Mapping[str, Any]) -> bool:
    """Whether the members make samples by their names, as in WebDataset, and not a folder of files."""
    names = first_members(tars[0], options.get("storage_options"))
    parts = [(os.path.dirname(name), *os.path.basename(name).partition(".")[::2]) for name in names]
    samples, endings = Counter((folder, key) for folder, key, _ in parts), {ending for *_, ending in parts}
    wanted = (columns_asked(options) | columns_known(options)) - {PATH, "label"}
    in_folders = any(folder for folder, *_ in parts)
    if options.get("labels") is not None:
        return False
    # cat.0.jpg, cat.1.jpg and so on have one key, and are no sample.
    keys = {part[:2] for part in parts if not part[2][:1].isdigit() and _is_media(f".{part[2]}")}
    if any(samples[key] > 1 for key in keys):
        return bool(tars[1:] or not in_folders or wanted or endings & {"cls", "json"})
    return bool(wanted & endings or (tars[1:] and not in_folders))


def _is_media(ending: str) -> bool:
    return IMAGES.has(ending) or CLIPS.has(ending)
