"""The network for masks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.train.architectures.network import Network


class UNet(Network):
    """From `[B, C, H, W]` of any size to a logit for each class at each pixel. Each width halves the sides.

    With a `stride`, all the work is done at a lower resolution, and the logits are enlarged.
    """

    def __init__(self, *, channels: int, widths: Sequence[int], stride: int, outputs: int) -> None:
        super().__init__(1, 1, flat=False)
        self.arguments = {"channels": channels, "widths": widths, "stride": stride, "outputs": outputs}
        self.first = _layer(channels, widths[0], stride)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(fine, coarse, stride=2), _layer(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(_layer(fine, fine) for fine in widths[:-1])
        self.last = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        size, skips = x.shape[2:], []
        x = self.first(self.inputs(x).contiguous(memory_format=torch.channels_last))
        for down in self.down:
            skips.append(x)
            x = down(x)
        for skip, narrow, up in reversed([*zip(skips, self.narrow, self.up, strict=True)]):
            x = up(skip + functional.interpolate(narrow(x), skip.shape[2:], mode="bilinear"))
        logits: Tensor = self.last(x).contiguous()
        return logits if logits.shape[2:] == size else functional.interpolate(logits, size, mode="bilinear")


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    # Not BatchNorm, whose running statistics lag far behind in a run of few steps.
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(4, outputs), nn.ReLU())
