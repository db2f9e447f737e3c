"""`Clip`: a sound file that is open, whose samples come in pieces of a bounded size."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from rowfeed.recent import Recent, per_process
from rowfeed.schema.features.media.cell import Unusable
from rowfeed.schema.features.media.sound import mpeg
from rowfeed.schema.features.media.sound.headers import CUT, check_format, check_whole, samples_in_last_page
from rowfeed.schema.features.media.sound.sndfile import DOUBLE, FLOAT, MPEG, OPUS, VORBIS, Samples, SoundFile
from rowfeed.storage.archives.stretch import Stretch
from rowfeed.storage.file import File
from rowfeed.storage.watched import WatchedFile

RATES = range(1_000, 768_001)
_PIECE_VALUES = 1 << 20
_UNKNOWN_LENGTH = 1 << 62  # or more, in a FLAC file that was written to a pipe
_HEAD_BYTES = 16 << 10
COPIED_BYTES = 64 << 20  # a longer file is not held in memory
_INDEX_BYTES = 32 << 20
_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC", b"OggS", b".snd", b"caff", b"NIST")
_OPUS_SETTLING_SECONDS, _LONGEST_VORBIS_BLOCK = 0.5, 8192
_UNKNOWN = "this is not sound in a known format"
_BAD_HEADER = "the clip is broken, or in an encoding that soundfile cannot read"


@contextmanager
def opened(content: bytes | File | None, *, in_part: bool) -> Iterator["Clip"]:
    """Any fault of the file's own is `Unusable`. With `in_part`, a long file is read only where needed."""
    with ExitStack() as stack:
        if isinstance(content, File):
            content = stack.enter_context(WatchedFile(content))
        elif not content:
            raise Unusable.without_bytes(content)
        yield Clip(content, in_part, stack)


class Clip:
    """It has `length` frames of `channels` samples, at `rate` frames a second. It is read once."""

    rate: int
    channels: int
    length: int

    def __init__(self, content: bytes | File, in_part: bool, stack: ExitStack) -> None:
        self._in_part, self._stack = in_part, stack
        self._hold(content)
        self.stored_bytes = self._size
        if offset := mpeg.after_tags(self._read):  # after which libsndfile misplaces a WAV's samples
            self._hold(content := _from(min(offset, self._size), content))
        check_format(start := self._read(0, 64))
        self._frames = None if start.startswith(_MAGIC) else self._mpeg_frames()
        self._refusal = _BAD_HEADER if self._frames or start.startswith(_MAGIC) else _UNKNOWN
        if frames := self._frames:
            self.rate, self.channels, self.length = frames.rate, frames.channels, frames.length
        else:
            check_whole(start, self._read, self._size)
            self._sound = sound = self._open(content)
            self.rate, self.channels, self.length = sound.rate, sound.channels, sound.length
        if self.rate not in RATES:
            raise Unusable(f"its sample rate is {self.rate:,} Hz, not from {RATES[0]:,} to {RATES[-1]:,}")
        if self.length >= _UNKNOWN_LENGTH:
            self.length = sum(map(len, self._decoded(self._open(content), self.length)))
        if self.length <= 0:
            raise Unusable("the clip has no samples")

    def pieces(self, start: int, stop: int) -> Iterator[Samples]:
        """The frames from `start` to `stop`."""
        if self._frames:
            part, early = self._frames.part(self._read, start, stop)
            sound = self._open(part)
        else:
            sound, early = self._sound, start and start - self._entry(start)
            if start > early:
                sound.seek(start - early)
        left = early + stop - start
        for piece in self._decoded(sound, left):
            left -= len(piece)
            piece, early = piece[early:], max(0, early - len(piece))
            if sound.encoding in (FLOAT, DOUBLE) and not np.isfinite(piece).all():
                raise Unusable("some of its samples are NaN or infinite")
            if len(piece):
                yield piece
        if left:
            raise Unusable(f"{CUT} or damaged")

    def _entry(self, start: int) -> int:
        """The last frame from which decoding gives the right samples at `start`."""
        if self._sound.encoding == OPUS:
            return max(0, start - round(_OPUS_SETTLING_SECONDS * self.rate))
        if self._sound.encoding == VORBIS:  # libsndfile lands in the wrong place within the last page
            last = samples_in_last_page(self._read, self._size)
            return 0 if last is None else max(0, min(start, self.length - last - _LONGEST_VORBIS_BLOCK))
        return start if self._sound.can_seek and self._sound.encoding not in MPEG else 0

    def _decoded(self, sound: SoundFile, count: int) -> Iterator[Samples]:
        most = _PIECE_VALUES // self.channels
        while count and len(piece := sound.read(min(count, most))):
            count -= len(piece)
            yield piece

    def _hold(self, content: bytes | File) -> None:
        self._content, self._size = content, content.size if isinstance(content, File) else len(content)
        self._head = content.head(_HEAD_BYTES) if isinstance(content, File) else content

    def _read(self, offset: int, length: int) -> bytes:
        stop = min(offset + length, self._size)
        if isinstance(self._content, File) and stop > max(offset, len(self._head)):
            return self._content.read(offset, stop - offset).tobytes()
        return self._head[offset:stop]

    def _mpeg_frames(self) -> mpeg.Frames | None:
        """Finding them takes a pass over the file, which the next crop of a long one is spared."""
        if not isinstance(self._content, File):
            return mpeg.frames_of(self._read, self._size)
        known, key = _known_frames(), self._content.identity
        if (frames := known.get(key)) is None and (frames := mpeg.frames_of(self._read, self._size)):
            known.put(key, frames, frames.edges.itemsize * len(frames.edges))
        return frames

    def _open(self, content: bytes | File) -> SoundFile:
        if isinstance(content, File) and not (content.path or self._in_part or content.size > COPIED_BYTES):
            content = content.read(0, content.size).tobytes()  # in one request, and decoded without the GIL
        return self._stack.enter_context(closing(SoundFile(content, self._refusal)))


def _from(offset: int, content: bytes | File) -> bytes | File:
    if isinstance(content, File):
        return Stretch(content, content.name, "sound://", offset, content.size - offset)
    return content[offset:]


@per_process
def _known_frames() -> Recent[mpeg.Frames]:
    return Recent(_INDEX_BYTES)
