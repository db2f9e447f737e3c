"""Pairing pictures with a folder of masks, by their names less the suffix."""

import os
import posixpath
import unicodedata
from collections.abc import Iterator, Sequence

from rowfeed.errors import DataError, listed, printable, quoted
from rowfeed.formats.media.kinds import IMAGES
from rowfeed.formats.media.lists import FileList
from rowfeed.storage.archives.folders import walk_together
from rowfeed.storage.files import Options, joined
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.urls import is_url, links_of, redacted


def with_masks(files: FileList, folders: Sequence[str], storage_options: Options) -> FileList:
    """`folders` make up one. Folders that all the pictures share, such as "images/", need not be in it."""
    shown, masks = redacted(folders[0]), dict[str, list[str]]()
    for name, folder in walk_together(folders, storage_options):
        if IMAGES.has(name):
            masks.setdefault(_stem(name), []).append(joined(folder, name) if folders[1:] else name)
    stems = [_stem(files.paths.path(row)) for row in range(len(files.paths))]
    first, last = min(stems), max(stems)
    starts = [
        0,
        *(at + 1 for at, mark in enumerate(first) if mark == "/" and last.startswith(first[: at + 1])),
    ]
    start = next((at for at in starts if any(stem[at:] in masks for stem in stems)), None)
    if start is None:
        held = f"it has {listed([names[0] for names in masks.values()][:3])}" if masks else "it has no images"
        raise DataError(
            f"no mask is named as a picture is, such as {quoted(stems[0][starts[-1] :])} with any suffix: "
            f"{held}. If they go by other names, list the pairs in a table, and name its column in mask=.",
            path=shown,
        )
    faults = {}

    def paired() -> Iterator[str]:
        for row, stem in enumerate(stems):
            if len(found := masks.get(stem[start:], [""])) > 1:
                faults[row] = f"its mask could be any of {listed([*map(redacted, found)])}."
            elif not found[0]:
                faults[row] = f"it has no mask: there is no {quoted(stem[start:])} in {printable(shown)}."
            yield found[0]

    paths = PathList("" if folders[1:] else folders[0], paired(), storage_options)
    return files._replace(masks=paths, faults=faults)


def _stem(path: str) -> str:
    own = links_of(redacted(path))[1].partition("://")[2] if is_url(path) else path.replace(os.sep, "/")
    return unicodedata.normalize("NFC", posixpath.splitext(own)[0])
