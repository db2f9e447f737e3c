"""A model that suits the data, and the recipe that trains it."""

from rowfeed.train.default.choosing import default
from rowfeed.train.recipe.training import train

__all__ = ["default", "train"]
