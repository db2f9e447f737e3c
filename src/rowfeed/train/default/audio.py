"""An `AudioCNN` for clips with a label, and a `Transcriber` for clips with a transcript."""

from typing import Any

from rowfeed.schema.features.media.audio import Audio
from rowfeed.schema.schema import Schema
from rowfeed.train.default.sizing import vocabulary
from rowfeed.train.networks import AudioCNN, Transcriber


def audio_arguments(audio: Audio, width: int = 64) -> dict[str, Any]:
    return {"sample_rate": audio.sample_rate, "channels": audio.channels, "width": width}


def for_audio(audio: Audio, head: dict[str, Any]) -> AudioCNN:
    return AudioCNN(**audio_arguments(audio), **head)


def for_transcripts(schema: Schema) -> Transcriber:
    assert schema.audio
    assert schema.text
    tokens = vocabulary(schema.text)
    return Transcriber(**audio_arguments(schema.audio, 128), outputs=tokens, blank=schema.text.pad_id)
