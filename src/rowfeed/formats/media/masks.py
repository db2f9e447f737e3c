"""Pairing pictures with a folder of masks, by their names less the suffix and any ending that all have."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, product

from rowfeed.errors import DataError, listed, printable, quoted
from rowfeed.formats.media.kinds import IMAGES
from rowfeed.formats.media.lists import FileList
from rowfeed.storage.archives.folders import walk_together
from rowfeed.storage.files import Options, joined
from rowfeed.storage.folders.written_paths import split_glob
from rowfeed.storage.path_list import FileRoot, PathList
from rowfeed.storage.remote.urls import is_url, links_of, redacted

_ENDING = re.compile(r"[-_. ](?=[^\W\d_][^/]*$)")  # a word and not a number, which would tell files apart


def with_masks(files: FileList, places: Sequence[str], storage_options: Options) -> FileList:
    """`places` are folders or globs that make up one. Folders that all the pictures share may be absent."""
    shown, masks = redacted(places[0]), dict[str, list[str]]()
    folders, pattern = [split_glob(one)[0] for one in places], split_glob(places[0])[1].replace("**/", "*")
    for name, folder in walk_together(folders, storage_options):
        if IMAGES.has(name) and fnmatchcase(name, pattern or "*"):
            masks.setdefault(_stem(name), []).append(joined(folder, name) if folders[1:] else name)
    root = "" if folders[1:] else folders[0]
    if pattern and not files.listing:
        files = _without(files, FileRoot(root, storage_options), [*chain(*masks.values())])
    stems = [_stem(files.paths.path(row)) for row in range(len(files.paths))]
    first, last = min(stems), max(stems)
    starts = [
        0,
        *(at + 1 for at, mark in enumerate(first) if mark == "/" and last.startswith(first[: at + 1])),
    ]
    for ours, theirs, start in product(_endings(stems), _endings(masks), starts):
        if any(stem[start:].removesuffix(ours) + theirs in masks for stem in stems):
            break
    else:
        held = f"it has {listed([names[0] for names in masks.values()][:3])}" if masks else "it has no images"
        raise DataError(
            f"no mask is named as a picture is, such as {quoted(stems[0][starts[-1] :])} with any suffix: "
            f'{held}. Pick among several kinds with a glob, such as mask="masks/*_ids.png". If they go by '
            "other names, list the pairs in a table, and name its column in mask=.",
            path=shown,
        )
    faults = {**files.faults}

    def paired() -> Iterator[str]:
        for row, stem in enumerate(stems):
            wanted = stem[start:].removesuffix(ours) + theirs
            if len(found := masks.get(wanted, [""])) > 1:
                faults[row] = f"its mask could be any of {listed([*map(redacted, found)])}."
            elif not found[0]:
                faults.setdefault(row, f"it has no mask: there is no {quoted(wanted)} in {printable(shown)}.")
            yield found[0]

    return files._replace(masks=PathList(root, paired(), storage_options), faults=faults)


def _endings(stems: Collection[str]) -> list[str]:
    """Those that all have, such as "_mask", from none to the longest."""
    shared = os.path.commonprefix([stem[::-1] for stem in stems])[::-1]  # noqa: RUF071
    return ["", *reversed([shared[found.start() :] for found in _ENDING.finditer(shared)])]


def _without(files: FileList, root: FileRoot, masks: Sequence[str]) -> FileList:
    """Masks that lie among the pictures are none of them."""
    taken, own = {root.full(name) for name in masks}, files.paths.root
    names = [name for name in map(files.paths.path, range(len(files.paths))) if own.full(name) not in taken]
    if not names:
        raise DataError(
            "mask= matches every picture here. Pass a glob that only the masks match.", path=files.name
        )
    return files._replace(paths=PathList(own.shown, names, own.storage_options))


def _stem(path: str) -> str:
    own = links_of(redacted(path))[1].partition("://")[2] if is_url(path) else path.replace(os.sep, "/")
    return unicodedata.normalize("NFC", posixpath.splitext(own)[0])
