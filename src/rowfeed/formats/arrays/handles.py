"""Opening a file with h5py, so that nothing of it is left after a failure."""

import io
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rowfeed.errors import DataError, import_extra, printable
from rowfeed.storage.file import File
from rowfeed.storage.watched import WatchedFile

Result = TypeVar("Result")


def with_handle(file: File, use: Callable[[Any], Result]) -> Result:
    """`use(handle)`. The file is open only for so long, so no handle crosses a fork or blocks a writer."""
    handled = sys.exception()  # the caller's own
    with WatchedFile(file) as watched:
        try:
            return _used(watched, use)
        except Exception as error:
            _drop_frames(error, handled)
            if not isinstance(error, OSError | RuntimeError) or getattr(error, "errno", None):
                raise
            hint = " For Blosc, LZ4 or Zstandard, import hdf5plugin first." if "plugin" in str(error) else ""
            raise DataError(
                f"HDF5 cannot read this: {printable(str(error))}.{hint}", path=file.name
            ) from None
        finally:
            _drop_frames(watched.failure, handled)


def _used(file: WatchedFile, use: Callable[[Any], Result]) -> Result:
    stream = _Stream(file)
    with import_extra("h5py", "hdf5").File(file.path or stream, "r") as handle:
        stream.is_opening = False
        return use(handle)


def _drop_frames(error: BaseException | None, handled: BaseException | None) -> None:
    """They hold objects of h5py's, and freeing one takes its lock.

    Collected later on a store's thread, one would wait for a reader that itself waits for the store.
    """
    while error and error is not handled:
        error = error.with_traceback(None).__context__


class _Stream(io.RawIOBase):
    """After an exception while it opens a file, HDF5 keeps half of it, and crashes when Python exits."""

    def __init__(self, file: WatchedFile) -> None:
        self._stream, self.is_opening = file.open(), True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)  # type: ignore[attr-defined, no-any-return]
        except Exception:
            if not self.is_opening:
                raise
            np.frombuffer(buffer, np.uint8)[:] = 0  # the watched file raises it afterwards
            return len(buffer)
