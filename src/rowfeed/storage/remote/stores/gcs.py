"""Google Cloud Storage, through gcsfs."""

import inspect
from collections.abc import Callable
from typing import Any

from rowfeed.storage.remote.connection import wrap_method
from rowfeed.storage.remote.failures import StatusError
from rowfeed.storage.remote.stores.generic import GenericStore


class GcsStore(GenericStore):
    is_quoted, finds_whole = False, True

    @staticmethod
    def prepare(filesystem: Any) -> None:
        wrap_method(filesystem, "_request", _request_once)


async def _request_once(filesystem: Any, own: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """gcsfs's retries would multiply with those of `run_all`, and they draw from the global generator."""
    try:
        return await inspect.unwrap(type(filesystem)._request)(filesystem, *arguments, **options)
    except OSError as error:
        if str(error).startswith("Forbidden"):  # by which gcsfs itself knows it, so the error stays
            raise error from StatusError(403)
        raise
