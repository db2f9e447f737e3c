"""A frame: a piece of a compressed file that can be unpacked by itself."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from lzma import LZMAError
from typing import NamedTuple

import numpy as np

from rowfeed.storage.file import Bytes, File
from rowfeed.threads import ordered_map

FRAME_BYTES = 512 << 10  # of text, where rowfeed may choose
MOST_FRAME_BYTES = 4 << 20  # a shuffle window would hold too few of larger ones
NOTHING: Bytes = np.empty(0, np.uint8)


class Frame(NamedTuple):
    """`stored` lies at `offset` in the file. `entry` is whatever else it takes to unpack that."""

    offset: int
    stored: Bytes
    entry: Bytes = NOTHING


class Framing(ABC):
    @abstractmethod
    def walk(self, file: File) -> Generator[tuple[Frame, Bytes] | None]:
        """Each frame with its text, checked. None says that the rest of the file cannot be read so."""

    @abstractmethod
    def unpack(self, frames: Sequence[Frame], sizes: Sequence[int]) -> list[Bytes]:
        """The text of frames that `walk` gave."""


class OwnFrames(Framing):
    """Frames that the writer made, which can be found without unpacking them.

    Anything odd ends the walk. The library that then reads the file in order says what is wrong, if anything.
    """

    @abstractmethod
    def find(self, file: File) -> Iterator[Frame | None]: ...

    @abstractmethod
    def text_of(self, frame: Frame) -> bytes | None:
        """No more than a byte beyond `MOST_FRAME_BYTES`. None if the frame is not whole."""

    def walk(self, file: File) -> Generator[tuple[Frame, Bytes] | None]:
        with closing(ordered_map(self._tried, self.find(file))) as found:
            yield from found

    def unpack(self, frames: Sequence[Frame], sizes: Sequence[int]) -> list[Bytes]:
        return [np.frombuffer(self.text_of(frame) or b"", np.uint8) for frame in frames]

    def _tried(self, frame: Frame | None) -> tuple[Frame, Bytes] | None:
        try:
            text = None if frame is None else self.text_of(frame)
        except (OSError, LZMAError):
            return None
        if frame is None or text is None or len(text) > MOST_FRAME_BYTES:
            return None
        return frame, np.frombuffer(text, np.uint8)


class ReadAhead:
    """Ranges that move forwards through a file, from a few large reads."""

    def __init__(self, file: File) -> None:
        self._file, self._start, self._held = file, 0, NOTHING
        self._ahead = 8 << 20 if file.concurrency else 2 << 20

    def read(self, offset: int, length: int) -> Bytes:
        """It is short at the file's end."""
        end, stop = self._start + len(self._held), min(offset + length, self._file.size)
        if stop > end:
            first = max(offset, end)
            kept = self._held[offset - self._start :]
            held = np.empty(min(stop + self._ahead, self._file.size) - offset, np.uint8)
            held[: len(kept)] = kept
            self._file.read_ranges([first], [len(held) - len(kept)], held[len(kept) :])
            self._start, self._held = offset, held
        return self._held[offset - self._start :][:length]
