"""The network for pictures."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from rowfeed.train.architectures.network import Network, named_tensors


class Pool(nn.AdaptiveAvgPool2d):
    """MPS pools only sides that are multiples of the result's, so there the host does it."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.cpu() if x.is_mps else x).to(x.device)


class CNN(Network):
    """For pictures of any size: `[B, C, H, W]`, `[B, H, W]`, or with `channels_last` `[B, H, W, C]`."""

    def __init__(
        self, *, channels: int, channels_last: bool, widths: Sequence[int], outputs: int, flat: bool
    ) -> None:
        super().__init__(1, outputs, flat)
        self.arguments = {"channels": channels, "channels_last": channels_last, "widths": widths}
        self.arguments |= {"outputs": outputs, "flat": flat}
        self.layers = nn.Sequential()
        for width in widths:
            # Not BatchNorm, whose running statistics lag far behind in a run of few steps.
            self.layers.extend([nn.Conv2d(channels, width, 3, 2, 1), nn.GroupNorm(4, width), nn.ReLU()])
            channels = width
        self.layers.extend([Pool(4), nn.Flatten(), nn.Dropout(0.3)])
        self.layers.append(nn.Linear(16 * channels, outputs))

    def forward(self, x: Any) -> Tensor:
        if not isinstance(x, Tensor):
            x = next(iter(named_tensors(x).values()))
        if x.ndim == 3:
            x = x.unsqueeze(1)
        elif self.arguments["channels_last"]:
            x = x.permute(0, 3, 1, 2)
        return self.finish(self.layers(self.inputs(x)))
