"""Repositories on the Hugging Face Hub."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any
from urllib.parse import quote

from rowfeed.storage.remote.connection import Connection
from rowfeed.storage.remote.stores.http import OverHttp, client, get


class HubStore(OverHttp):
    """Its file system lists the folders. Files are read over HTTP, where each reply names its version:
    the file system could tell that only by listing the folder again, and the Hub limits such requests.
    """

    finds_whole = True

    def __init__(self, root: str, options: Mapping[str, Any]) -> None:
        super().__init__(root, options)
        # The Hub's own client uses the environment's proxy.
        web = {
            "get_client": client,
            "client_kwargs": {"trust_env": bool(import_module("urllib.request").getproxies())},
        }
        self._web = Connection("https://", web, self.prepare, None)

    @asynccontextmanager
    async def get(self, path: str, **headers: str) -> AsyncIterator[Any]:
        url, credentials = await self._connection.on_thread(lambda filesystem: _address(filesystem, path))
        async with get(self._web, url, {**credentials, **headers}) as reply:
            yield reply


def _address(filesystem: Any, path: str) -> tuple[str, dict[str, str]]:
    place = filesystem.resolve_path(path)
    headers = import_module("huggingface_hub.utils").build_hf_headers(token=filesystem.token)
    if not hasattr(place, "repo_id"):
        return filesystem.url(path), headers
    # `filesystem.url` would list the folder, and look through all of it for each range.
    kind = "" if place.repo_type == "model" else f"{place.repo_type}s/"
    inside = f"{quote(place.revision, safe='')}/{quote(place.path_in_repo)}"
    return f"{filesystem.endpoint.rstrip('/')}/{kind}{place.repo_id}/resolve/{inside}", headers
