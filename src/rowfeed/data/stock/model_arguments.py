"""A reader's text as a transformers model's arguments, for that library's collators, which take no tuple."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.transforms import Transforms
from rowfeed.data.stock.call_stack import find_caller

# These would only pad what they get, so they lose nothing by getting it padded.
_PLAIN_COLLATORS = {"default_data_collator", "DefaultDataCollator", "DataCollatorWithPadding"}


def collator_name(data_loader: Any) -> str | None:
    """That of its `collate_fn`, if it is one of transformers' own."""
    # `Trainer` wraps it in one that removes columns.
    collator = getattr(data_loader.collate_fn, "data_collator", data_loader.collate_fn)
    if not getattr(collator, "__module__", "").startswith("transformers."):
        return None
    return str(getattr(collator, "__name__", type(collator).__name__))


def recipe_for(collator: str | None, recipe: BatchRecipe) -> BatchRecipe:
    if collator in _PLAIN_COLLATORS and recipe.schema.text and recipe.transforms == Transforms():
        named = partial(_named, is_packed=recipe.schema.target is None)
        return replace(recipe, transforms=Transforms(maps=(named,)))
    return recipe


def recipe_for_caller(dataset: object, recipe: BatchRecipe) -> BatchRecipe:
    """`recipe_for` the collator of the trainer that is reading `dataset`, if any is."""
    caller = find_caller() if "transformers" in sys.modules and recipe.schema.text else None
    if caller is None or getattr(caller.data_loader, "dataset", None) is not dataset:
        return recipe
    return recipe_for(collator_name(caller.data_loader), recipe)


def _named(batch: Any, *, is_packed: bool) -> Any:
    if not isinstance(batch, tuple):
        return batch
    x, y = batch
    # A language model shifts its labels itself.
    return {**x, "labels": x["input_ids"] if is_packed else y}
