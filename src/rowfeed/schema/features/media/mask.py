from dataclasses import dataclass

from rowfeed.schema.features.feature import Feature


@dataclass(frozen=True)
class Mask(Feature, kind="mask"):
    name: str
