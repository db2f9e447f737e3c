"""A clip of sound: decoded and resampled on a thread, and padded with its batch."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Ragged, Seeds
from rowfeed.errors import counted
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.feature import Feature, Padding, Positions
from rowfeed.schema.features.media.cell import MediaCell, Unusable
from rowfeed.schema.features.media.one_file import OneFile
from rowfeed.schema.features.media.sound.clip import COPIED_BYTES, Clip, opened
from rowfeed.schema.features.media.sound.resampling import resampled, resampled_length
from rowfeed.schema.features.media.sound.sndfile import Samples, library
from rowfeed.schema.ops.cells import Cells
from rowfeed.storage.archives.member_files import LongMember

SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")
LONGEST_SECONDS = 1800  # of a clip that is read whole, and of a crop
FIELD = "audio samples"  # ragged, with the channels of each frame side by side


class ClipSize(NamedTuple):
    """What a file's header says. `length` is in samples of one channel, after resampling."""

    length: int = 0
    channels: int = 0
    stored_bytes: int = 0


@dataclass(frozen=True)
class Audio(OneFile, Feature, kind="audio"):
    """Gives `input_values`, float32 `[B, T]` or unless `mono` `[B, C, T]`, and a bool mask, `[B, T]`.

    With `duration`, in seconds, `T` is fixed, and a longer clip gives its middle or a part at random.
    """

    name: str
    sample_rate: int = 16_000
    duration: float | None = None
    mono: bool = True
    channels: int = 1  # of a batch, or 0 until the clips have been seen. A clip with one fills them all
    mask_key: str = "attention_mask"
    crops_at_random: bool = field(default=False, repr=False, compare=False)
    only_checks: bool = field(default=False, repr=False, compare=False)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return SUFFIXES

    @property
    def is_random(self) -> bool:
        return self.crops_at_random

    @property
    def pad_to(self) -> int | None:
        return None if self.duration is None else max(1, round(self.duration * self.sample_rate))

    @property
    def paddings(self) -> dict[str, Padding]:
        return dict.fromkeys(("input_values", self.mask_key), Padding())

    def library_settings(self) -> list[str]:
        return [library("soundfile").__libsndfile_version__, library("soxr").__version__]

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        """A whole clip is taken to have a sample for each stored byte, as FLAC about has at its own rate."""
        frames = self.pad_to or int(stored_row_bytes) + 1
        return {FIELD: Field(np.dtype(np.float32), (frames * self.channels,), ragged=True)}

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        faults, clips, position = [], [], positions[self.name]
        for row, cell in enumerate(cells.values(position)):
            try:
                clips.append(self._samples(cell, self.seed_of(seeds, row)).ravel())
            except Unusable as problem:
                clips.append(np.empty(0, np.float32))
                faults.append(cell.fault(row, position, f"{problem}."))
        lengths = np.fromiter(map(len, clips), np.int64, len(clips))
        out[FIELD] = Ragged.packed(np.concatenate([*clips, np.empty(0, np.float32)]), lengths)
        return faults

    def size_of(self, cell: MediaCell) -> ClipSize:
        """Zeros for a bad file, of which `decode` will tell."""
        try:
            with opened(cell.content, in_part=True) as clip:
                length = resampled_length(clip, self.sample_rate)
                is_read = self.duration or clip.length <= LONGEST_SECONDS * clip.rate
                return ClipSize(length, clip.channels, clip.stored_bytes) if is_read else ClipSize()
        except Unusable:
            return ClipSize()

    def collate(self, arrays: Arrays) -> Arrays:
        others = dict(arrays)
        rows, channels = others.pop(FIELD), self.channels
        width = self.pad_to or int(rows.lengths.max(initial=channels)) // channels
        shape = len(rows), width * channels
        values, mask = np.empty(shape, np.float32), np.empty(shape, bool)
        _core.pad(rows.values, rows.starts, rows.lengths, 0, values, mask)
        if not self.mono:
            values = np.ascontiguousarray(values.reshape(-1, width, channels).swapaxes(1, 2))  # [B, C, T]
            mask = np.ascontiguousarray(mask[:, ::channels])
        return others | {"input_values": values, self.mask_key: mask}

    def for_checking(self, skips: bool) -> Self | None:
        """Damage may lie anywhere in a file, and decoding all of each is too slow to do unasked."""
        return replace(self, only_checks=True) if skips else None

    def traits(self) -> dict[str, Any]:
        return {
            "the sample rate": self.sample_rate,
            "the channels of a clip": "mixed to one" if self.mono else self.channels,
        }

    def _samples(self, cell: MediaCell, seed: int | None) -> Samples:
        in_part = bool(self.duration) and not self.only_checks
        has_checksum = isinstance(cell.content, LongMember) and cell.content.size <= COPIED_BYTES
        with opened(cell.read() if has_checksum and not in_part else cell.content, in_part=in_part) as clip:
            self._check(clip)
            if self.only_checks:
                deque(clip.pieces(0, clip.length), maxlen=0)
                return np.empty((0, 1), np.float32)
            length = resampled_length(clip, self.sample_rate)
            count = min(length, self.pad_to or length)
            start = (length - count) // 2 if seed is None else seed % (length - count + 1)
            samples = resampled(clip, self.sample_rate, self.mono, start, start + count)
        return samples if samples.shape[1] == self.channels else samples.repeat(self.channels, 1)

    def _check(self, clip: Clip) -> None:
        if self.duration is None and clip.length > LONGEST_SECONDS * clip.rate:
            raise Unusable(
                f"the clip lasts {clip.length / clip.rate:,.0f} seconds, and a whole one may last "
                f"{LONGEST_SECONDS:,}. With duration=, only so many seconds of it are read"
            )
        if not self.mono and clip.channels not in (1, self.channels):
            raise Unusable(
                f"the clip has {clip.channels} channels, and the batches have "
                f"{counted(self.channels, 'channel')}. Without mono=False, each clip is mixed to one"
            )
