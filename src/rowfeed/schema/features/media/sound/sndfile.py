"""libsndfile, through the binding that soundfile holds.

Its `SoundFile` would read bytes under the GIL, seek after each read, and open files under one lock, which a
slow store would hold up and a fork would leave locked.
"""

import os
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.errors import import_extra, printable
from rowfeed.schema.features.media.cell import Unusable
from rowfeed.storage.file import File

Samples: TypeAlias = NDArray[np.float32]
"""`[frames, channels]`, where full scale is 1."""

FLOAT, DOUBLE, VORBIS, OPUS = 0x06, 0x07, 0x60, 0x64  # libsndfile's codes of some encodings
MPEG = (0x80, 0x81, 0x82)
_CALLBACKS = {
    "get_filelen": "sf_vio_get_filelen",
    "seek": "sf_vio_seek",
    "read": "sf_vio_read",
    "tell": "sf_vio_tell",
}


@cache
def library(name: str) -> Any:
    return import_extra(name, "audio")


class SoundFile:
    """For one thread. A failed read of a `File` looks like its end, so pass a `WatchedFile`.

    `refusal` is the reason that is given if it cannot be opened. libsndfile has one for all threads.
    """

    def __init__(self, content: bytes | File, refusal: str) -> None:
        ffi, native = self._ffi, self._native = library("soundfile")._ffi, library("soundfile")._snd
        info, mode = ffi.new("SF_INFO*"), native.SFM_READ
        self._kept: Any  # what the library points into
        if not isinstance(content, File):
            memory = ffi.from_buffer(content)
            cursor = ffi.new("int64_t[3]", [int(ffi.cast("intptr_t", memory)), len(content), 0])
            self._kept = memory, cursor
            self._file = native.sf_open_virtual(_in_memory(), mode, info, cursor)
        elif content.path:
            content.check_unchanged()
            self._file = native.sf_open_fd(os.open(content.path, os.O_RDONLY), mode, info, True)
        else:
            self._kept = _by_range(content)
            self._file = native.sf_open_virtual(ffi.new("SF_VIRTUAL_IO*", self._kept), mode, info, ffi.NULL)
        if not self._file:
            raise Unusable(refusal)
        self.rate, self.channels, self.length = info.samplerate, info.channels, info.frames
        self.encoding, self.can_seek = info.format & native.SF_FORMAT_SUBMASK, bool(info.seekable)

    def seek(self, frame: int) -> None:
        self._native.sf_seek(self._file, frame, os.SEEK_SET)
        self._check()

    def read(self, frames: int) -> Samples:
        out = np.empty((frames, self.channels), np.float32)
        count = self._native.sf_readf_float(self._file, self._ffi.from_buffer("float[]", out), frames)
        self._check()
        return out[:count]

    def close(self) -> None:
        self._native.sf_close(self._file)

    def _check(self) -> None:
        if code := self._native.sf_error(self._file):
            reason = self._ffi.string(self._native.sf_error_number(code)).decode(errors="replace")
            raise Unusable(f"the clip is broken ({printable(reason.removeprefix('Error : ').rstrip('.'))})")


@cache
def _in_memory() -> Any:
    ffi = library("soundfile")._ffi
    pointers = map(ffi.cast, _CALLBACKS.values(), _core.memory_file_callbacks())
    return ffi.new("SF_VIRTUAL_IO*", dict(zip(_CALLBACKS, pointers, strict=True)))


def _by_range(file: File) -> dict[str, Any]:
    ffi = library("soundfile")._ffi
    opened: Any = file.open()
    functions = {
        "get_filelen": lambda _: file.size,
        "seek": lambda offset, whence, _: opened.seek(offset, whence),
        "read": lambda out, count, _: opened.readinto(ffi.buffer(out, count)),
        "tell": lambda _: opened.tell(),
    }
    # Without `onerror`, an exception would be printed.
    return {
        name: ffi.callback(_CALLBACKS[name], function, error=-(name == "seek"), onerror=lambda *_: None)
        for name, function in functions.items()
    }
