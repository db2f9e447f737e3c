"""The network for a picture or a clip beside other columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from rowfeed.train.architectures.mlp import MLP
from rowfeed.train.architectures.network import Network


class MediaMLP(MLP):
    """An `MLP` that also takes the outputs of a network for each picture or clip.

    Each of `media` has that `network`'s class name, its `arguments`, and `keys`: for each name that the
    network has for an input, the name in `x`.
    """

    def __init__(self, *, media: Sequence[Mapping[str, Any]], **arguments: Any) -> None:
        super().__init__(extra_width=sum(one["arguments"]["outputs"] for one in media), **arguments)
        self.arguments["media"] = media
        kinds = {kind.__name__: kind for kind in Network.__subclasses__()}
        self.media = nn.ModuleList(kinds[one["network"]](**one["arguments"]) for one in media)

    def _extra_parts(self, x: Mapping[str, Tensor]) -> list[Tensor]:
        return [
            network({own: x[key] for own, key in one["keys"].items()})
            for one, network in zip(self.arguments["media"], self.media, strict=True)
        ]
