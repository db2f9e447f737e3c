"""What tells the files of pictures from those of clips."""

from typing import Literal, NamedTuple

from rowfeed.schema.features.media import audio, image
from rowfeed.storage.remote.urls import own_name


class MediaKind(NamedTuple):
    """`option` is the one that names such a column to a table reader."""

    option: Literal["image", "audio"]
    noun: str
    reader: str
    suffixes: tuple[str, ...]

    def has(self, name: str) -> bool:
        """Whether a file of this name is of this kind."""
        return own_name(name).lower().endswith(self.suffixes)


IMAGES = MediaKind("image", "image", "read_images", image.SUFFIXES)
CLIPS = MediaKind("audio", "clip", "read_audio", audio.SUFFIXES)
