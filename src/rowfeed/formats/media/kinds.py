"""What tells the files of pictures from those of clips."""

import re
from typing import Literal, NamedTuple

from rowfeed.schema.features.media import audio, image
from rowfeed.storage.remote.urls import own_name


class MediaKind(NamedTuple):
    """`option` is the one that names such a column to a table reader. `start` matches a file's bytes."""

    option: Literal["image", "audio"]
    noun: str
    reader: str
    suffixes: tuple[str, ...]
    start: re.Pattern[bytes]

    def has(self, name: str) -> bool:
        """Whether a file of this name is of this kind."""
        return own_name(name).lower().endswith(self.suffixes)


# A text may start with any of these words, but not with what follows them.
_IMAGE = (
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a.{0,9}[\0\x80-\xff]|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*"
    rb"|\0{3}.(jP  |ftypavi)"
)
_AUDIO = (
    rb"(RIFF|RF64).{4}WAVE|FORM.{4}AIF[FC]|fLaC[\0\x80]\0\0|OggS\0|ID3[\x02-\x04]\0"
    rb"|\xff[\xe3\xf3\xfb][\x10-\xef]"
)
START_BYTES = 16
IMAGES = MediaKind("image", "image", "read_images", image.SUFFIXES, re.compile(_IMAGE, re.DOTALL))
CLIPS = MediaKind("audio", "clip", "read_audio", audio.SUFFIXES, re.compile(_AUDIO, re.DOTALL))


def kind_of_file(start: bytes, name: str = "") -> MediaKind | None:
    """By its first bytes, or else by its name."""
    kinds = (IMAGES, CLIPS)
    return next((kind for kind in kinds if kind.start.match(start)), None) or next(
        (kind for kind in kinds if kind.has(name)), None
    )
