"""The networks that turn a picture or a clip into a few numbers for an `MLP`."""

from typing import Any

from rowfeed.schema.schema import Schema
from rowfeed.train.default.audio import audio_arguments
from rowfeed.train.default.pictures import level_widths

_HEAD = {"outputs": 32, "flat": False}


def media_arguments(schema: Schema) -> list[dict[str, Any]]:
    """As `MediaMLP` takes them."""
    media = []
    if image := schema.image:
        arguments = {"channels": 3, "channels_last": False, "widths": level_widths(min(image.size)), **_HEAD}
        media.append({"network": "CNN", "arguments": arguments, "keys": {"x": "pixel_values"}})
    if audio := schema.audio:
        keys = {"input_values": "input_values", "attention_mask": audio.mask_key}
        media.append({"network": "AudioCNN", "arguments": audio_arguments(audio) | _HEAD, "keys": keys})
    return media
