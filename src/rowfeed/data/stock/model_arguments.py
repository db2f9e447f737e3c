"""A reader's text as a transformers model's arguments, for that library's collators, which take no tuple."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.transforms import Transforms
from rowfeed.data.stock.call_stack import find_caller
from rowfeed.data.stock.models import labels_tokens
from rowfeed.errors import warn
from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.packing import Packing
from rowfeed.schema.schema import Schema

# These would only pad what they get, so they lose nothing by getting it padded.
PLAIN_COLLATORS = {"default_data_collator", "DefaultDataCollator", "DataCollatorWithPadding"}


def collator_name(data_loader: Any) -> str | None:
    """That of its `collate_fn`, if it is one of transformers' own."""
    # `Trainer` wraps it in one that removes columns.
    return name_in_transformers(getattr(data_loader.collate_fn, "data_collator", data_loader.collate_fn))


def name_in_transformers(collator: Any) -> str | None:
    if not getattr(collator, "__module__", "").startswith("transformers."):
        return None
    return str(getattr(collator, "__name__", type(collator).__name__))


def recipe_for(collator: str | None, recipe: BatchRecipe) -> BatchRecipe:
    if collator and recipe.schema.text:
        warn_of_collator(collator, recipe.schema)
        if recipe.schema.feature(Packing):
            _warn_of_blocks(collator)
    if collator in PLAIN_COLLATORS and recipe.schema.text and recipe.transforms == Transforms():
        named = partial(_named, is_packed=recipe.schema.target is None)
        return replace(recipe, transforms=Transforms(maps=(named,)))
    return recipe


def recipe_for_caller(dataset: object, recipe: BatchRecipe) -> BatchRecipe:
    """`recipe_for` the collator of the trainer that is reading `dataset`, if any is."""
    caller = find_caller() if "transformers" in sys.modules and recipe.schema.text else None
    if caller is None or getattr(caller.data_loader, "dataset", None) is not dataset:
        return recipe
    return recipe_for(collator_name(caller.data_loader), recipe)


def shifted(labels: Tensor) -> Tensor:
    """From labels as transformers takes them, which stand at their own tokens, to each token's next."""
    return pad(labels[:, 1:], (0, 1), value=IGNORED)


def unshifted(x: Mapping[str, Tensor], y: Tensor) -> Tensor:
    """The labels of a block's `y`, for a model that shifts them itself. The last has no place among them."""
    return pad(y[..., :-1], (1, 0), value=IGNORED) if "position_ids" in x else x["input_ids"]


def refuse_preferences(batch: Mapping[str, Any], remedy: str) -> None:
    if "chosen_input_ids" in batch and "labels" not in batch:
        raise ValueError(
            "These are preference rows, with a chosen and a rejected answer, which need a loss of their own. "
            f"{remedy}, or give data.to_hf() to TRL's DPOTrainer."
        )


def warn_of_collator(collator: str | None, schema: Schema) -> None:
    if collator == "DataCollatorForLanguageModeling" and labels_tokens(schema):
        warn(
            f"{collator} makes labels of its own from input_ids, so the model learns the prompts too. These "
            "rows have their labels already: leave data_collator= out."
        )


def _warn_of_blocks(collator: str) -> None:
    if collator == "DataCollatorWithPadding":
        fault = f"will attend to each other, since {collator} adds an attention_mask"
    else:
        fault = "attend to each other in some models and kinds of attention, which nothing checks"
    warn(
        f"Under transformers' own Trainer, the documents of a packed block {fault}. Use rowfeed.hf.Trainer, "
        "which keeps them apart."
    )


def _named(batch: Any, *, is_packed: bool) -> Any:
    if not isinstance(batch, tuple):
        return batch
    x, y = batch
    return {**x, "labels": unshifted(x, y) if is_packed else y}
