"""The recipe for sound, from the options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypedDict

from rowfeed.errors import WrongKind, import_extra, quoted, whole_number
from rowfeed.schema.features.media.audio import LONGEST_SECONDS, Audio
from rowfeed.schema.features.media.sound.clip import RATES
from rowfeed.schema.naming import as_list

CROPPED_TRANSCRIPT = (
    "duration= takes a part of each clip, and text_target= has the words of the whole clip, so the two would "
    "not match. Leave duration= out, and pass bucket=True to the Loader for less padding."
)


class AudioChoices(TypedDict, total=False):
    sample_rate: int | None
    duration: float | None
    mono: bool | None
    augment: bool | str | Sequence[str]


def audio_of(name: str, choices: Mapping[str, Any], like: Audio | None) -> Audio:
    """That of the column `name`. Where `augment` is not given, only fresh data is cropped at random."""
    for library in ("soundfile", "soxr"):
        import_extra(library, "audio")
    beside_text = bool(as_list(choices.get("text")))
    recipe = like or Audio(name, mask_key="audio_attention_mask" if beside_text else Audio.mask_key)
    if (rate := choices.get("sample_rate")) is not None:
        if whole_number("sample_rate", rate) not in RATES:
            raise ValueError(f"sample_rate= is in Hz, from {RATES[0]:,} to {RATES[-1]:,}, not {rate}.")
        recipe = replace(recipe, sample_rate=int(rate))
    if (mono := choices.get("mono")) is not None and bool(mono) != recipe.mono:
        recipe = replace(recipe, mono=bool(mono), channels=int(bool(mono)))
    if like and recipe != like:
        raise ValueError(
            f"sample_rate= and mono= come from like=, which has sample_rate={like.sample_rate:_} and "
            f"mono={like.mono}. Leave them out."
        )
    if (duration := choices.get("duration")) is not None:
        recipe = replace(recipe, duration=_seconds(duration))
    if recipe.duration and choices.get("text_target") is not None:
        raise ValueError(CROPPED_TRANSCRIPT)
    augment = choices.get("augment")
    if augment and not like and choices.get("image") is None:
        _check_augment(augment, recipe)
    at_random = not like if augment is None else bool(augment)
    return replace(recipe, name=name, crops_at_random=at_random and recipe.duration is not None)


def _seconds(duration: Any) -> float:
    if not isinstance(duration, Real) or isinstance(duration, bool):
        raise WrongKind(f"duration= must be a number of seconds, not {quoted(duration)}.")
    if not 0 < float(duration) <= LONGEST_SECONDS:
        raise ValueError(f"duration= is in seconds, above 0 and up to {LONGEST_SECONDS:,}, not {duration}.")
    return float(duration)


def _check_augment(augment: Any, recipe: Audio) -> None:
    if recipe.duration is None or (augment is not True and as_list(augment) != ["crop"]):
        raise ValueError(
            "augment= can only crop clips at random, to the seconds that duration= gives. Pass duration= and "
            "leave augment= out, or pass transform= for other changes."
        )
