from dataclasses import dataclass

from rowfeed.schema.features.feature import Feature

SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")


@dataclass(frozen=True)
class Audio(Feature, kind="audio"):
    name: str
