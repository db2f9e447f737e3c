"""From `TrainingArguments` and a data set to a `Loader`, and from its batches to a model's arguments."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import Tensor

from rowfeed.batch.transforms import Function
from rowfeed.data.dataset import Dataset
from rowfeed.data.stock.documents import warn_of_lost_positions
from rowfeed.data.stock.model_arguments import unshifted
from rowfeed.data.stock.models import is_causal, is_transformers
from rowfeed.errors import counted, warn
from rowfeed.loader.loader import Loader
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.given import is_shuffled_by_default


def loader_options(args: Any, collate_fn: Function | None) -> dict[str, Any]:
    return {
        "seed": args.seed if args.data_seed is None else args.data_seed,
        "num_workers": args.dataloader_num_workers,
        "multiprocessing_context": args.dataloader_multiprocessing_context,
        "collate_fn": collate_fn,
    }


def training_loader(data: Any, args: Any, batch_size: int, collate_fn: Function | None) -> Loader:
    strategy, drop_last = args.train_sampling_strategy, args.dataloader_drop_last
    # One row a step cannot be divided, and Trainer's own sampler would repeat some instead.
    if (
        batch_size == 1
        and not drop_last
        and hasattr(data, "__len__")
        and (odd := len(data) % args.world_size)
    ):
        warn(f"In batches of 1, {counted(odd, 'row')} of each epoch cannot go round {args.world_size} ranks.")
        drop_last = True
    return Loader(
        data,
        batch_size,
        shuffle=strategy != "sequential" and is_shuffled_by_default(data),
        bucket=strategy == "group_by_length" and isinstance(data, Dataset),
        drop_last=drop_last,
        rank=args.process_index,
        world_size=args.world_size,
        **loader_options(args, collate_fn),
    )


class ModelArguments:
    """Makes one dict of a batch or a sample. It holds no model, so that a worker can be sent it.

    Next tokens become `shift_labels`, and also `labels` as metrics and a user's loss expect them.
    """

    def __init__(self, model: Any, schema: Schema | None, columns: list[str] | None) -> None:
        """Only `columns` are kept, if they are given."""
        parameters = inspect.signature(model.forward).parameters
        self._main = getattr(model, "main_input_name", None) or next(iter(parameters))
        is_unlabelled_text = bool(schema and schema.text and not schema.target)
        self._predicts_next = is_causal(model) if is_transformers(model) else is_unlabelled_text
        self._kept = columns and {*columns, "labels", "shift_labels"}
        if self._kept and any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
            self._kept.add("position_ids")

    def __call__(self, batch: Any) -> Mapping[str, Any]:
        named = batch if isinstance(batch, Mapping) else self.named(batch)
        if not self._kept or not self._kept & named.keys():
            return named
        if "position_ids" in named and "position_ids" not in self._kept:
            warn_of_lost_positions()
        return {name: value for name, value in named.items() if name in self._kept}

    def named(self, batch: Any) -> dict[str, Any]:
        if not isinstance(batch, tuple | list):
            return dict(batch) if isinstance(batch, Mapping) else {self._main: batch}
        if len(batch) != 2:
            raise ValueError(
                f"Trainer takes dicts, or (x, y), and this batch has {len(batch)} parts. It has no sample "
                "weights: for those, use rowfeed.fit, or name them with map() for a compute_loss of your own."
            )
        x, y = self.named(batch[0]), batch[1]
        ids = x.get("input_ids")
        if self._predicts_next and isinstance(ids, Tensor) and ids.shape == y.shape:
            return x | {"labels": unshifted(x, y), "shift_labels": y}
        return x | {"labels": y}

    def collate_fn(self, collator: Function) -> Function:
        return partial(self._collated, collator)

    def _collated(self, collator: Function, samples: list[Any]) -> Any:
        return collator([self.named(sample) for sample in samples])
