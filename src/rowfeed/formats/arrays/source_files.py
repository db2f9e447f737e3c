"""Finding the files that an HDF5 file names."""

import os
import posixpath
import re
from contextlib import suppress
from typing import Literal, TypeAlias

from rowfeed.storage.file import File
from rowfeed.storage.files import Options, find_files
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.local import LocalFile
from rowfeed.storage.remote.urls import is_http, is_url, joined_url, links_of, root_of

Prefix: TypeAlias = Literal["HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"]
"""The environment variable with folders to look in, for links, virtual arrays and raw files."""


class SourceFiles:
    """`found` has all that were asked for, by where they lie."""

    def __init__(self, storage_options: Options) -> None:
        self._storage_options = storage_options
        self.found: dict[str, File] = {}

    def find(self, name: str, origin: File, prefix: Prefix) -> File | None:
        """The file that `origin` calls `name`."""
        if name == ".":
            return origin
        if is_url(origin.name):
            if (url := _url_beside(origin.name, name)) and url not in self.found:
                with suppress(FileNotFoundError):
                    (self.found[url],) = find_files(url, None, self._storage_options)
            return self.found.get(url)
        path = next(filter(os.path.isfile, _local_paths(origin.location, name, prefix)), None)
        return None if path is None else self.found.setdefault(path, LocalFile(path))


def _local_paths(origin: str, name: str, prefix: Prefix) -> list[str]:
    """In the order in which HDF5 tries them. Only this looks for a raw file beside `origin` too."""
    beside = os.path.dirname(origin)
    given = [
        folder.replace("${ORIGIN}", beside) for folder in os.getenv(prefix, "").split(os.pathsep) if folder
    ]
    usual = ["", beside] if prefix == "HDF5_EXTFILE_PREFIX" else [beside, ""]
    folders = [*given, *usual, os.path.dirname(os.path.realpath(origin))]
    relative = os.path.basename(name) if os.path.isabs(name) else name
    return [name] * os.path.isabs(name) + [os.path.join(folder, relative) for folder in folders]


def _url_beside(origin: str, name: str) -> str:
    """Only in the same store: what a remote file says must reach neither this machine nor another host."""
    name = posixpath.basename(name) if posixpath.isabs(name) else posixpath.normpath(name)
    caches, head, rest = links_of(origin)
    folder = head[: head.rindex("/") + 1]
    while name.startswith("../") and caches + folder + rest != root_of(origin):
        folder, name = folder[: folder.rindex("/", 0, -1) + 1], name.removeprefix("../")
    is_a_name = not re.search(r"^\.*(/|$)|::", name) and (is_http(origin) or not is_pattern(name))
    return joined_url(caches + folder + rest, name) if is_a_name else ""
