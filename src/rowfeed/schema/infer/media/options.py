"""`image=`, `mask=` and `audio=`, with the options that say how each is read."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.media.audio import Audio
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.media.mask import Mask
from rowfeed.schema.features.texts.target import TextTarget
from rowfeed.schema.infer.media.audio import AudioChoices, audio_of
from rowfeed.schema.infer.media.images import ImageChoices, image_of
from rowfeed.schema.infer.media.masks import mask_of
from rowfeed.schema.naming import ColumnNames

MEDIA_OPTIONS: dict[type[Feature], str] = {Image: "image", Mask: "mask", Audio: "audio"}


class _MediaColumns(TypedDict, total=False):
    image: str | int | None
    audio: str | int | None
    root: str | PathLike[str] | None


class MediaChoices(_MediaColumns, ImageChoices, AudioChoices, total=False):
    """Which columns hold files or their paths, and how those are decoded."""


def media_features(choices: MediaChoices, columns: ColumnNames) -> list[Feature]:
    names = {option: columns.resolve_one(option, choices.get(option)) for option in MEDIA_OPTIONS.values()}
    _check_needed(choices, [option for option, name in names.items() if name is not None])
    image = None if names["image"] is None else image_of(names["image"], choices, None)
    mask = mask_of(names["mask"], choices, image, None) if image and names["mask"] is not None else None
    audio = None if names["audio"] is None else audio_of(names["audio"], choices, None)
    return [feature for feature in (image, audio, mask) if feature]


def media_like(features: Sequence[Feature], choices: MediaChoices) -> list[Feature]:
    """`features` as new data is read with them, which is at random only where that is asked for again."""
    _check_needed(choices, [MEDIA_OPTIONS[type(one)] for one in features if type(one) in MEDIA_OPTIONS])
    image = next((image_of(one.name, choices, one) for one in features if isinstance(one, Image)), None)
    transcript = next((one.name for one in features if isinstance(one, TextTarget)), None)

    def like(feature: Feature) -> Feature:
        if isinstance(feature, Audio):
            return audio_of(feature.name, {**choices, "text_target": transcript}, feature)
        if image and isinstance(feature, Mask):
            return mask_of(feature.name, choices, image, feature)
        return image if image and isinstance(feature, Image) else feature

    return [*map(like, features)]


def media_columns(choices: Mapping[str, Any]) -> list[Any]:
    """Those that the options name."""
    return [choices[option] for option in MEDIA_OPTIONS.values() if choices.get(option) is not None]


def _check_needed(choices: Mapping[str, Any], present: Sequence[str]) -> None:
    """An option that has nothing to work on must not pass in silence."""
    for option in MediaChoices.__annotations__:
        owners = {"image": ImageChoices, "audio": AudioChoices}
        kinds = [kind for kind, own in owners.items() if option in own.__annotations__] or [*owners]
        is_idle = option not in owners and not {*kinds} & {*present}
        if is_idle and choices.get(option) is not None and choices.get(option) is not False:
            raise ValueError(f"{option}= needs a column of files. Pass {'= or '.join(kinds)}= too.")
