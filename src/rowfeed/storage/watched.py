"""Keeping a store's failure apart from what a library makes of it."""

from typing import Self

from rowfeed.arrays import Indices
from rowfeed.storage.file import Bytes, File


class WatchedFile(File):
    """`file`, for a library that may pass over a failed read, or report it as damage.

    As a context, it ends by raising the first such failure, in place of any other error.
    """

    def __init__(self, file: File) -> None:
        self._file = file
        self.name, self.location, self.version, self.size = file.name, file.location, file.version, file.size
        self.path, self.concurrency = file.path, file.concurrency
        self.failure: Exception | None = None

    def check_unchanged(self) -> None:
        self._file.check_unchanged()

    def _read_into(self, offsets: Indices, lengths: Indices, out: Bytes) -> int:
        if self.failure:  # or a library that goes on would wait for the store's retries again
            raise self.failure
        try:
            return self._file._read_into(offsets, lengths, out)
        except Exception as error:
            self.failure = error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.failure and self.failure is not error and isinstance(error, Exception | None):
            raise self.failure from None
