"""The files of a folder or a glob behind a URL."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

from rowfeed.compat import old_rules
from rowfeed.errors import printable
from rowfeed.storage.folders.hidden import visible_to
from rowfeed.storage.folders.local_listing import by_level
from rowfeed.storage.remote.store import Store
from rowfeed.storage.remote.stores.archive import ArchiveStore
from rowfeed.storage.remote.urls import is_http, joined_url, links_of, redacted


def remote_children(store: Store, url: str) -> list[str]:
    """The names in a folder, hidden ones too."""
    return [name.partition("/")[0] for name in store.listings([url], typed=False)[0]]


def remote_walk(store: Store, url: str) -> Iterable[str]:
    """The visible files under a folder, relative to it, in the order of a local walk."""
    if isinstance(store, ArchiveStore):  # which has them in order
        return store.visible(url)
    store.refresh()
    is_visible = visible_to("")
    return _sorted(store.walk(url, is_visible, None, ""), is_visible)


def remote_matches(store: Store, url: str) -> list[str]:
    """The URLs of the visible files that a glob matches. The pattern may be a file's own name."""
    store.refresh()
    caches, head, rest = links_of(url)
    # Over HTTP the host may have brackets, and a question mark begins the query.
    path = "/" + "".join(head.split("/", 3)[3:]) if is_http(url) else store.path_of(url)
    pattern = path.removeprefix(re.sub(r"[^/]*[*?[].*", "", path, flags=re.DOTALL))
    folder = caches + head.rstrip("/").removesuffix(pattern.rstrip("/")) + rest
    if is_http(url):
        pattern = _unquoted(pattern, url)
    for attempt in dict.fromkeys([pattern, pattern.replace("[", "[[]")]):
        if names := _matching(store, folder, attempt):
            return [joined_url(folder, name) for name in names]
    raise FileNotFoundError(f"{printable(redacted(url))}: no file matches this pattern.")


def _matching(store: Store, folder: str, pattern: str) -> list[str]:
    parts, is_visible = pattern.split("/"), visible_to("" if old_rules() else pattern)
    depth = None if "**" in parts else len(parts)
    fixed = parts[: parts.index("**")] if depth is None else parts[:-1]

    def enters(subfolder: str) -> bool:
        names = subfolder.split("/")[:-1]
        fits = all(map(fnmatchcase, names, fixed))
        return fits and (depth is None or len(names) < depth) and is_visible(subfolder)

    try:
        found = store.walk(folder, enters, depth, re.split(r"[*?[]", parts[0])[0])
    except FileNotFoundError:
        if _exists(store, folder):  # so it was a subfolder
            raise
        return []
    return _sorted([name for name in found if _fits(name.split("/"), parts)], is_visible)


def _fits(names: list[str], parts: list[str]) -> bool:
    """Whether a path matches a glob, level by level."""
    if "**" not in parts:
        return len(names) == len(parts) and all(map(fnmatchcase, names, parts))
    at = parts.index("**")
    rest = parts[at + 1 :] or ["*"]
    return _fits(names[:at], parts[:at]) and any(_fits(names[skip:], rest) for skip in range(at, len(names)))


def _exists(store: Store, folder: str) -> bool:
    try:
        store.listings([folder], typed=False)
    except FileNotFoundError:
        return False
    return True


def _unquoted(pattern: str, url: str) -> str:
    if "?" in pattern:
        raise query_refused(url)
    return "".join(
        re.sub(r"[*?[]", r"[\g<0>]", unquote(piece)) if piece.startswith("%") else piece
        for piece in re.split(r"((?:%[0-9a-fA-F]{2})+)", pattern)
    )


def query_refused(url: str) -> ValueError:
    return ValueError(
        f"{printable(redacted(url))}: a folder or a glob over HTTP cannot have a query. "
        'Pass it as storage_options={"params": {...}}.'
    )


def _sorted(names: list[str], is_visible: Callable[[str], bool]) -> list[str]:
    # Consoles mark a folder with an empty object whose name ends in "/".
    return sorted(filter(is_visible, (name for name in names if all(name.split("/")))), key=by_level)
