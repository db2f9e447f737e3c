"""Samples for a user's transform, which gets a picture as a `PIL.Image`."""

from collections.abc import Iterator, Sequence
from typing import Any

from rowfeed.arrays import Arrays, Seeds
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.feature import Feature, assembled, collated, finished
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.schema import Schema


class PictureSamples:
    """`arrays` are some rows of all the `features` but the image."""

    def __init__(self, features: Sequence[Feature], arrays: Arrays) -> None:
        others = but_image(features)
        self._tensors = finished(others, collated(others, arrays))

    def sample(self, index: int, picture: Any) -> Any:
        own = {name: values[index] for name, values in self._tensors.items()}
        return assembled((), own | {"pixel_values": picture})


def gets_pictures(schema: Schema) -> bool:
    """Whether a transform does. A mask moves with its picture, which rowfeed must therefore crop itself."""
    return bool(schema.image and not schema.mask)


def originals(image: Image, decoder: Decoder, cells: Cells, seeds: Seeds) -> Iterator[Any]:
    """Each row's `PIL.Image`, or its `Fault`."""
    return image.originals(decoder.with_files(cells), decoder.positions, seeds)


def but_image(features: Sequence[Feature]) -> list[Feature]:
    return [feature for feature in features if not isinstance(feature, Image)]
