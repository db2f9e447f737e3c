"""S3, through s3fs's client: its own reads hide the version, and ask for the size first."""

import re
from collections.abc import Mapping
from typing import Any

from rowfeed.errors import import_extra
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.remote.failures import status_of
from rowfeed.storage.remote.files import Stamp, tag_in
from rowfeed.storage.remote.store import IN_FLIGHT
from rowfeed.storage.remote.stores.generic import GenericStore
from rowfeed.storage.remote.stores.http import whole_size

# botocore's retries and s3fs's are turned off, since they would multiply with those of `run_all`.
_CONFIG = {"max_pool_connections": IN_FLIGHT, "retries": {"total_max_attempts": 1}}
_VERSION = re.compile(r"\?versionId=(.*)")


class S3Store(GenericStore):
    replies_are_stamped, is_quoted, finds_whole = True, False, True

    def __init__(self, root: str, options: Mapping[str, Any]) -> None:
        import_extra("s3fs", "s3")
        super().__init__(root, {**options, "config_kwargs": {**_CONFIG, **options.get("config_kwargs", {})}})

    @staticmethod
    def prepare(filesystem: Any) -> None:
        filesystem.retries = 1

    def is_pattern(self, url: str) -> bool:
        return is_pattern(_VERSION.sub("", self.path_of(url)))

    async def info(self, path: str) -> Mapping[str, Any]:
        try:
            if not _VERSION.search(path):
                return await super().info(path)
            reply = await self._ask("head_object", path)
            return {**reply, "type": "file", "size": reply["ContentLength"]}
        except OSError as error:
            if status_of(error) == 400:  # the reply to HEAD has no body, so it cannot say why
                await self.range(path, 0, 1)
            raise

    async def entries(self, folder: str, start: str) -> list[Mapping[str, Any]]:
        filesystem = await self._connection.filesystem()
        return list(await filesystem._lsdir(folder.rstrip("/"), refresh=True, prefix=start))

    async def range(self, path: str, start: int, stop: int) -> tuple[bytes, Stamp | None]:
        try:
            reply = await self._ask("get_object", path, Range=f"bytes={start}-{stop - 1}")
        except OSError as error:
            if status_of(error) == 416:
                return b"", Stamp(None, "")
            raise
        async with reply["Body"]:
            whole = start == 0 and reply.get("ContentLength") == stop and "ContentRange" not in reply
            size = stop if whole else whole_size(reply.get("ContentRange", ""), start)
            return await reply["Body"].read(), Stamp(size, tag_in(reply))

    async def content(self, path: str) -> bytes | None:
        reply = await self._ask("get_object", path)
        async with reply["Body"]:
            return bytes(await reply["Body"].read())

    async def _ask(self, method: str, path: str, **options: str) -> Any:
        """s3fs would drop the version, and give the latest, unless it was made with `version_aware=True`."""
        filesystem = await self._connection.filesystem()
        bucket, key, _ = filesystem.split_path(path)
        if version := _VERSION.search(path):
            options["VersionId"] = version[1]
        return await filesystem._call_s3(method, Bucket=bucket, Key=key, **filesystem.req_kw, **options)
