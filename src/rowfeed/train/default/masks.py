"""A `UNet` for masks."""

from math import ceil, log2

from torch import Tensor

from rowfeed.schema.schema import Schema
from rowfeed.train.networks import UNet

_COARSEST_SIDE = 8
_LARGE_SIDE = 128
_WIDTHS = (16, 32, 64, 96, 96)


def for_masks(schema: Schema, x: Tensor | None) -> UNet:
    """`x` is a batch as a user's map leaves it, where there is one."""
    assert schema.image
    if schema.has_media_among_others:
        raise ValueError(
            "For masks, models.default takes the picture alone. Read no other column, or pass fit an "
            "nn.Module of your own."
        )
    channels, *sides = (3, *schema.image.size) if x is None else x.shape[1:]
    stride = 2 if min(sides) >= _LARGE_SIDE else 1
    halvings = max(1, min(len(_WIDTHS) - 1, ceil(log2(max(sides) / stride / _COARSEST_SIDE))))
    widths = [*_WIDTHS[: halvings + 1]]
    return UNet(channels=channels, widths=widths, stride=stride, outputs=len(schema.classes or ()))
