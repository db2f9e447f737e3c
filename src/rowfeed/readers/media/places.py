"""Finding the folder that `root=` or `mask=` means, which may lie in an archive."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rowfeed.errors import DataError, quoted
from rowfeed.formats.media.kinds import MediaKind
from rowfeed.storage.files import Options, PathLike, is_folder, joined, spelled, walk
from rowfeed.storage.folders.written_paths import split_glob
from rowfeed.storage.path_list import FileRoot
from rowfeed.storage.remote.urls import is_in_archive, is_url, links_of, redacted, root_of

PATHS_TRIED = 8


def folder_near(
    given: PathLike, near: str | None, storage_options: Options, *, or_here: bool = False
) -> str | None:
    """`given` within the folder `near`, or within any above it in its archive, or else from here.

    A glob counts if the folder above its first "*" is there.
    """
    name = spelled(given)
    is_relative = near is not None and not (is_url(name) or os.path.isabs(name))
    places = [joined(top, name) for top in _upwards(str(near))] if is_relative else []
    for place in [*places, name] if or_here else places:
        with suppress(FileNotFoundError):
            if is_folder(split_glob(place)[0], storage_options):
                return place
    return None


def relative_to(path: str, folder: str) -> str | None:
    """None unless it lies within the folder."""
    if not (is_url(path) or is_url(folder)):
        inner, top = (os.path.realpath(one).replace(os.sep, "/") for one in (path, folder))
    elif is_url(path) and is_url(folder) and root_of(path) == root_of(folder):
        inner, top = (posixpath.normpath("/" + _own(one)) for one in (path, folder))
    else:
        return None
    return inner.removeprefix(start) if inner.startswith(start := posixpath.join(top, "")) else None


def check_root(kind: MediaKind, paths: Sequence[str], root: FileRoot, top: str, table: str) -> None:
    """Where none of a table's first `paths` leads to a file, say which folder within `top` has them."""
    paths = [path for path in paths if path and not (is_url(path) or os.path.isabs(path))][:PATHS_TRIED]
    if not paths or any(content is not None for content in root.contents(paths, kind.suffixes)):
        return
    wanted = "/" + posixpath.normpath(paths[0].replace("\\", "/"))
    names = ("/" + name for name in walk(top, root.storage_options) if kind.has(name))
    ends = (one for name in names for one in (name, posixpath.splitext(name)[0]) if one.endswith(wanted))
    folders = [one.removesuffix(wanted)[1:] or "." for one in ends]
    advice = "If the paths start from another folder in it, pass that as root=."
    if folders:
        advice = f"Its paths start from another folder: pass root={' or '.join(map(quoted, folders[:3]))}."
        advice += " A * in it stands for several folders."
    raise DataError(
        f"it lists {quoted(paths[0])}, and there is no {quoted(root.name(paths[0]), None)} in "
        f"{quoted(redacted(top), None)}. {advice}",
        path=table,
    )


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    parts = _own(folder).split("/") if is_in_archive(folder) else []
    for depth in reversed(range(len(parts))):
        yield joined(root_of(folder), "/".join(parts[:depth]))


def _own(url: str) -> str:
    return links_of(url)[1].partition("://")[2].strip("/")
