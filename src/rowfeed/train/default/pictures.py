"""A `CNN` for pictures."""

from math import ceil, log2
from typing import Any

from rowfeed.train.networks import CNN, Network

_SMALLEST_PICTURE = 8
_MOST_CHANNELS = 4


def for_picture(shape: tuple[int, ...], head: dict[str, Any]) -> Network | None:
    """None unless one row of this shape looks like a picture."""
    if len(shape) not in (2, 3):
        return None
    last = len(shape) == 3 and shape[2] <= _MOST_CHANNELS < shape[0]
    channels, *sides = (1, *shape) if len(shape) == 2 else (shape[2], *shape[:2]) if last else shape
    if min(sides) < _SMALLEST_PICTURE:
        return None
    return CNN(channels=channels, channels_last=last, widths=level_widths(min(sides)), **head)


def level_widths(side: int) -> list[int]:
    """The channels after each halving of a picture."""
    halvings = max(1, min(5, ceil(log2(side / 7))))
    return [min(128, (16 if halvings > 3 else 32) << level) for level in range(halvings)]
