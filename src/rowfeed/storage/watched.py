"""Keeping a store's failure apart from what a library makes of it."""

from collections.abc import Callable
from typing import Any, Self

from rowfeed.arrays import Indices
from rowfeed.storage.file import Bytes, File, Result


class WatchedFile(File):
    """`file`, for a library that may pass over a failed read, or report it as damage.

    As a context, it ends by raising the first such failure, in place of any other error.
    """

    def __init__(self, file: File) -> None:
        self.original = file
        self.name, self.location, self.version, self.size = file.name, file.location, file.version, file.size
        self.path, self.concurrency = file.path, file.concurrency
        self.failure: Exception | None = None

    @property
    def identity(self) -> str:
        return self.original.identity

    def check_unchanged(self) -> None:
        self.original.check_unchanged()

    def watch(self, read: Callable[..., Result], *arguments: Any) -> Result:
        """`read(*arguments)`, which reads the original."""
        if self.failure:  # or a library that goes on would wait for the store's retries again
            raise self.failure
        try:
            return read(*arguments)
        except Exception as error:
            self.failure = error
            raise

    def _read_into(self, offsets: Indices, lengths: Indices, out: Bytes) -> int:
        return self.watch(self.original._read_into, offsets, lengths, out)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.failure and self.failure is not error and isinstance(error, Exception | None):
            raise self.failure from None
