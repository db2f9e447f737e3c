"""The names by which a file from `torch.save(model)` may know the parts of a schema."""

from rowfeed.schema.features.media.image import Image as ImageRecipe
from rowfeed.schema.features.tabular import CategoryColumn, NumberColumn
from rowfeed.schema.features.target import Target
from rowfeed.schema.features.tensor import Tensor as ArrayFeature
from rowfeed.schema.features.text import Text as TextColumn

__all__ = ["ArrayFeature", "CategoryColumn", "ImageRecipe", "NumberColumn", "Target", "TextColumn"]
