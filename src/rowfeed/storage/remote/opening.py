"""From a URL to its store, and to its file."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from rowfeed.errors import warn
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.local import LocalFile
from rowfeed.storage.remote.copies import PIECE_BYTES, local_copy
from rowfeed.storage.remote.store import Store
from rowfeed.storage.remote.stores.archive import ArchiveStore
from rowfeed.storage.remote.stores.ftp import FtpStore
from rowfeed.storage.remote.stores.gcs import GcsStore
from rowfeed.storage.remote.stores.generic import GenericStore
from rowfeed.storage.remote.stores.http import HttpStore
from rowfeed.storage.remote.stores.hub import HubStore
from rowfeed.storage.remote.stores.s3 import S3Store
from rowfeed.storage.remote.urls import ARCHIVES, is_url, links_of, root_of

# Each takes the place of the generic store only where the protocol still leads to the library that it knows.
_KNOWN: dict[str, type[GenericStore]] = {
    "fsspec.implementations.ftp": FtpStore,
    "gcsfs.": GcsStore,
    "huggingface_hub.": HubStore,
}
NAMES_ENCODING = "metadata_encoding"  # an archive's option, named as in `zipfile`
_COPIED_AT_ONCE = 4
_NOT_FOR_STORES = {
    *(*ARCHIVES, "http", "https", "s3", "simplecache", "filecache", "blockcache", "cache_storage"),
    *("fo", "mode", "compression", "target_protocol", "target_options", NAMES_ENCODING),
}


def store_of(url: str, options: Mapping[str, Any] | None) -> Store:
    """An archive is opened by this. Any other store connects when it is first asked for something."""
    caches, head, rest = links_of(root_of(url))
    protocol, options = head.partition(":")[0], options or {}
    if caches:
        options = _options_of(head + rest, options)
    if protocol in ARCHIVES:
        options = {**options, **options.get(protocol, {})}
        archive = rest.removeprefix("::") or (None if options.get("target_protocol") else options.get("fo"))
        if isinstance(archive, str | os.PathLike):
            return ArchiveStore(protocol, _archive(os.fspath(archive), options), options.get(NAMES_ENCODING))
    if protocol in ("http", "https"):
        return HttpStore(head, options)
    if protocol in ("s3", "s3a") and not rest:
        return S3Store(head, options)
    store = GenericStore(head + rest, options)
    known = [kind for module, kind in _KNOWN.items() if store.library.startswith(module) and not rest]
    return known[0](head, options) if known else store


def open_urls(urls: Sequence[str], options: Mapping[str, Any] | None) -> list[File]:
    """The files at URLs of one store.

    fsspec's caches neither notice a change nor keep a reader from half a download, so rowfeed's stands in.
    """
    caches = links_of(urls[0])[0]
    files = store_of(urls[0], options).open([url.removeprefix(caches) for url in urls])
    wanted = [name for name in ("simplecache", "filecache") if name in caches]
    if any(
        "cache_storage" in own for name in wanted for own in (options or {}, (options or {}).get(name, {}))
    ):
        warn("Copies go to rowfeed's cache folder, and not to cache_storage. Set ROWFEED_CACHE to move it.")
    return list(overlapped(_kept, files, _COPIED_AT_ONCE)) if wanted else files


def _kept(file: File) -> File:
    return file if file.path else local_copy(file, partial(file.open, PIECE_BYTES), "")


def _archive(path: str, options: Mapping[str, Any]) -> File:
    path = os.path.expanduser(path.removeprefix("file://"))
    if not is_url(path):
        return LocalFile(path)
    # Options that name no link of the chain are the store's, as they are for the archive's own URL.
    plain = {name: value for name, value in options.items() if name not in _NOT_FOR_STORES}
    return open_urls([path], _options_of(path, options) or plain)[0]


def _options_of(url: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """As in fsspec, each link of a chain has its options under the name of its protocol."""
    caches, head, rest = links_of(url)
    if caches or rest:
        return options
    return options.get(head.partition(":")[0]) or options.get("target_options") or {}
