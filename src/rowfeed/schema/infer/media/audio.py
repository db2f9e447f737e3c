"""The recipe for sound, from the options."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from rowfeed.schema.features.media.audio import Audio


class AudioChoices(TypedDict, total=False):
    sample_rate: int | None
    duration: float | None
    mono: bool | None
    augment: bool | str | Sequence[str]


def audio_of(name: str, choices: Mapping[str, Any], like: Audio | None) -> Audio:
    raise NotImplementedError
