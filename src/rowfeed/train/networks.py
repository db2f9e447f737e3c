"""The networks behind `models.default`. Each keeps its `arguments`, from which `rf.load` builds it again.

Whole models that `torch.save` wrote may name their classes here.
"""

from rowfeed.train.architectures.audio import AudioCNN, Transcriber
from rowfeed.train.architectures.cnn import CNN, Pool
from rowfeed.train.architectures.ensemble import Ensemble
from rowfeed.train.architectures.forecaster import Forecaster
from rowfeed.train.architectures.media import MediaMLP
from rowfeed.train.architectures.mlp import MLP, InputNames
from rowfeed.train.architectures.network import Affine, Network, named_tensors
from rowfeed.train.architectures.text import TextBag
from rowfeed.train.architectures.unet import UNet

__all__ = [
    "CNN",
    "MLP",
    "Affine",
    "AudioCNN",
    "Ensemble",
    "Forecaster",
    "InputNames",
    "MediaMLP",
    "Network",
    "Pool",
    "TextBag",
    "Transcriber",
    "UNet",
    "named_tensors",
]

NETWORKS: dict[str, type[Network]] = {
    kind.__name__: kind for kind in (MLP, Ensemble, CNN, Forecaster, MediaMLP, AudioCNN, Transcriber, UNet)
}
