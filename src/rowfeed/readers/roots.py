"""Where the paths of pictures and clips in a table start from."""

import os
from collections.abc import Mapping
from typing import Any

from rowfeed.storage.files import Options, Paths, all_spelled, is_folder, is_pipe, spelled
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.path_list import FileRoot
from rowfeed.storage.remote.urls import is_in_archive, is_url, links_of


def root_for(path: Paths | None, options: Mapping[str, Any]) -> FileRoot:
    """`root=`, or else the table's own folder. Data that is in no file has the current one."""
    storage_options = options.get("storage_options")
    if options.get("root") is not None:
        return FileRoot(spelled(options["root"]), storage_options)
    folders = {folder_of(one, storage_options) for one in all_spelled(path)} if path is not None else {""}
    folder = min(folders, default="")
    is_one = len(folders) <= 1 and (is_url(folder) or os.path.isdir(folder or ".") or not is_pattern(folder))
    return FileRoot(folder, storage_options, is_known=is_one)


def folder_of(path: str, storage_options: Options) -> str:
    if is_pipe(path) or path == "-":
        return ""
    if is_folder(path, storage_options):
        return path
    if not is_url(path):
        return os.path.dirname(path)
    caches, head, rest = links_of(path)
    scheme, _, place = (head if is_in_archive(path) else head.partition("?")[0]).partition("://")
    return f"{caches}{scheme}://{place.rpartition('/')[0]}{rest}"
