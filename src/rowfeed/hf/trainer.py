"""The subclass of transformers' `Trainer`."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeGuard

import torch
import transformers
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from rowfeed.batch.transforms import Function
from rowfeed.data.stock.documents import DocumentSeparator
from rowfeed.data.stock.model_arguments import (
    PLAIN_COLLATORS,
    name_in_transformers,
    refuse_preferences,
    shifted,
    warn_of_collator,
)
from rowfeed.data.stock.models import check_model, is_causal, logits_of
from rowfeed.data.stream import Stream
from rowfeed.errors import printable
from rowfeed.hf.evaluation import DealtBatches
from rowfeed.hf.loading import ModelArguments, loader_options, training_loader
from rowfeed.hf.progress import Progress, last_whole_checkpoint, write_state
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import loader_within, refuse_empty_batches, unshared
from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.changed.sampling import check_not_raw
from rowfeed.train.loop.given import schema_of
from rowfeed.train.loop.stock_loaders import count_steps


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """transformers' `Trainer`, with the same arguments, on a `Loader`. A resume replays nothing.

    >>> trainer = rf.hf.Trainer(model, TrainingArguments("runs/a"), train_dataset=chats.pack(2048))
    >>> trainer.train(resume_from_checkpoint=True)

    `train_dataset` and `eval_dataset` take a `Dataset`, a `Stream` or a mix, or a `Loader` of your own, as
    for `max_tokens=`. The loss is a mean over the labels of a whole update, on all ranks. The documents of
    a packed block never attend to each other.
    """

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        *others: Any,
        **options: Any,
    ) -> None:
        # It would ask the data for a length, which only the loader of a mix has.
        super().__init__(model, args, data_collator, None, *others, **options)
        if self.get_tp_size() * self.get_cp_size() * self.get_sp_size() > 1:
            raise ValueError(
                "rowfeed.hf.Trainer gives each rank rows of its own, and with tensor, context or sequence "
                "parallelism ranks share a batch. Give data.to_hf() to transformers' own Trainer."
            )
        self.train_dataset = train_dataset
        self._checkpoint: Path | None = None
        self._evaluated: DealtBatches | None = None
        self._separated, self._progress = DocumentSeparator(), Progress()
        self.callback_handler.callbacks.insert(0, self._progress)

    def train(self, resume_from_checkpoint: Any = None, *others: Any, **options: Any) -> Any:
        """`resume_from_checkpoint=True` takes the last checkpoint that was saved to its end."""
        checkpoint = resume_from_checkpoint
        if checkpoint is True and not (checkpoint := last_whole_checkpoint(Path(self.args.output_dir))):
            raise ValueError(f"There is no checkpoint to resume from in {printable(self.args.output_dir)}.")
        self._checkpoint, self._separated = Path(checkpoint) if checkpoint else None, DocumentSeparator()
        if self.args.world_size > 1 and self.model_wrapped is self.model and not self._is_sharded:
            # After an earlier `evaluate`, this mark would keep DDP off, and each rank would train by itself.
            self.model.__dict__.pop("_is_accelerate_prepared", None)
        return super().train(str(checkpoint) if checkpoint else None, *others, **options)

    @property
    def _is_sharded(self) -> bool:
        return bool(self.is_fsdp_enabled or self.is_deepspeed_enabled)

    # The data

    def get_train_dataloader(self) -> DataLoader[Any]:
        if self.train_dataset is None:
            raise ValueError("Training needs data. Pass train_dataset=.")
        data = loader_within(self.train_dataset)
        arguments, collate_fn = self._arguments_for(data)
        if not isinstance(data, Loader):
            data = training_loader(data, self.args, self._train_batch_size, collate_fn)
        elif data.world_size != self.args.world_size:
            raise ValueError(
                f"This Loader shares its rows among {data.world_size} ranks, and Trainer has "
                f"{self.args.world_size}. Leave world_size= out, and start several ranks with torchrun."
            )
        refuse_empty_batches(data, "Trainer")
        batches: DataLoader[Any] = data.as_dataloader()
        batches.collate_fn = arguments
        return batches

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DealtBatches:
        data = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        if (data := self.eval_dataset if data is None else data) is None:
            raise ValueError("Evaluation needs data. Pass eval_dataset=.")
        return self.get_test_dataloader(data)

    def get_test_dataloader(self, test_dataset: Any) -> DealtBatches:
        data = loader_within(test_dataset)
        arguments, collate_fn = self._arguments_for(data)
        loader = Loader.for_evaluation(
            data, self.args.eval_batch_size, **loader_options(self.args, collate_fn)
        )
        if (
            isinstance(loader.data, Stream)
            and loader.data.source.finds_own_share
            and self.args.world_size > 1
        ):
            raise ValueError(
                f"{printable(loader.data.source.name)} divides itself among the ranks, and evaluation would "
                "divide it again. Pass data that gives every rank all of its rows."
            )
        return DealtBatches(unshared(loader), arguments, self.accelerator, self.args)

    def num_examples(self, dataloader: Any) -> int:
        loader = dataloader.loader if isinstance(dataloader, DealtBatches) else loader_within(dataloader)
        rows = count_steps(loader.data.source if isinstance(loader.data, Stream) else loader.data)
        return super().num_examples(dataloader) if rows is None else rows

    def _arguments_for(self, data: Any) -> tuple[ModelArguments, Function | None]:
        """What names a batch's parts, and what collates it where rowfeed does not."""
        schema, collator = schema_of(data), name_in_transformers(self.data_collator)
        check_model(self.model, schema)
        self._set_signature_columns_if_needed()
        columns = self._signature_columns if self.args.remove_unused_columns else None
        arguments = ModelArguments(self.model, schema, columns)
        if collator in PLAIN_COLLATORS and (schema or isinstance(data, Loader)):
            check_not_raw(schema, data, "Without data_collator=, Trainer")
            return arguments, None
        if isinstance(data, Loader):
            raise ValueError("A Loader collates its own batches. Give it data_collator= as its collate_fn=.")
        if schema:
            warn_of_collator(collator, schema)
            return arguments, arguments.collate_fn(self.data_collator)
        return arguments, arguments.collate_fn(self._get_collator_with_removed_columns(self.data_collator))

    def _prepare_inputs(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._separated(self.model, super()._prepare_inputs(inputs))

    # The place in it

    def set_initial_training_values(self, args: Any, dataloader: Any) -> tuple[Any, ...]:
        if not isinstance(loader := loader_within(dataloader), Loader):
            raise TypeError("get_train_dataloader() must return loader.as_dataloader() of a rowfeed Loader.")
        if count_steps(loader) == 0:
            raise ValueError("The training data gives no batches. Is it empty, or shorter than a whole one?")
        epochs, updates, *counts, max_steps = super().set_initial_training_values(args, dataloader)
        self._progress.begin(loader, updates if count_steps(loader) else None)
        if self._checkpoint:
            max_steps = self._progress.resume(self._checkpoint, args, max_steps)
            if args.max_steps > 0 and count_steps(loader):
                epochs += self._progress.epoch + 1  # enough, whatever the steps so far have held
        return epochs, updates, *counts, max_steps

    def _init_training_state(self, *given: Any, **named: Any) -> tuple[int, int]:
        super()._init_training_state(*given, **named)
        # One update is called done, or `Trainer` would stop at an epoch that has nothing left.
        is_resumed = self._checkpoint and not self.args.ignore_data_skip
        return self._progress.epoch, self.args.gradient_accumulation_steps if is_resumed else 0

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return dataloader

    def _run_epoch(self, **epoch: Any) -> None:
        if self.state.global_step >= self.state.max_steps:
            self.control.should_training_stop = True
            return
        endless = dict.fromkeys(("steps_in_epoch", "num_update_steps_per_epoch"), sys.maxsize)
        with self._progress.loader:
            super()._run_epoch(**epoch | endless)

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> Any:
        batches, count = super().get_batch_samples(epoch_iterator, num_batches, device)
        self.control.should_epoch_stop |= not batches
        return batches, count

    def _save_rng_state(self, output_dir: str) -> None:
        """This comes before `Trainer`'s own state is written, so a checkpoint that has that is whole."""
        super()._save_rng_state(output_dir)
        state = self._progress.state_dict()
        if self.args.should_save:
            write_state(Path(output_dir), state)
        if not self.args.enable_jit_checkpoint:  # whose signal may reach ranks at different steps
            self.accelerator.wait_for_everyone()

    # The loss

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The batch's mean is weighed here, since many models take `num_items_in_batch` and ignore it."""
        refuse_preferences(inputs, "Write it in a subclass's compute_loss")
        count = self._count_labels(inputs)
        loss, outputs = self._mean_loss(model, dict(inputs), count)
        if model.training:
            self.loss_is_scaled_for_ga = num_items_in_batch is not None
            if num_items_in_batch is not None:
                ranks = self.args.world_size if self.args.average_tokens_across_devices else 1
                loss = loss * (count * ranks / num_items_in_batch.clamp_min(1))  # DDP takes the ranks' mean
        return (loss, outputs) if return_outputs else loss

    def _finalize_training(self, *given: Any, **named: Any) -> Any:
        # It would add this rank's part alone of the loss that was not yet logged.
        self._tr_loss: Tensor = self.accelerator.reduce(self._tr_loss, "mean")
        return super()._finalize_training(*given, **named)

    def _mean_loss(self, model: Any, inputs: dict[str, Any], count: Tensor) -> tuple[Tensor, Any]:
        following = inputs.pop("shift_labels", None)
        if self.compute_loss_func is not None:
            labels, outputs = inputs.pop("labels", None), model(**inputs)
            return self.compute_loss_func(outputs, labels, num_items_in_batch=count.clamp_min(1)), outputs
        if following is None and self.args.n_gpu > 1 and "labels" in inputs and is_causal(self.model):
            following = shifted(inputs["labels"])  # `DataParallel` would give a mean for each GPU
        if following is None:
            if _are_classes(labels := inputs.get("labels")):
                inputs["labels"] = labels * (count > 0)  # a mean over no label is NaN
            loss, outputs = super().compute_loss(model, inputs, return_outputs=True)
            return loss.mean() * (count > 0), outputs
        # Not every model heeds `shift_labels`, and one that shifts `labels` loses each block's last.
        inputs.pop("labels", None)
        outputs = model(**inputs)
        logits, smoothing = logits_of(outputs), self.args.label_smoothing_factor
        scores, following = logits.float().flatten(0, -2), following.flatten().to(logits.device)
        total = cross_entropy(scores, following, reduction="sum", label_smoothing=smoothing)
        loss = total / count.clamp_min(1)
        if (balance := getattr(outputs, "aux_loss", None)) is not None:  # of a mixture of experts
            loss = loss + getattr(self.model.config, "router_aux_loss_coef", 0) * balance.mean()
        return loss, outputs if isinstance(outputs, Mapping) else {"logits": logits}

    def _count_labels(self, batch: Mapping[str, Any]) -> Tensor:
        """What its loss is a mean over: its learnt tokens, or else its rows."""
        labels: Any = batch.get("labels")
        if "shift_labels" in batch and self.compute_loss_func is None:
            labels = batch["shift_labels"]
        elif not _are_classes(labels):
            return torch.tensor(count_rows(batch))
        elif is_causal(self.model):
            labels = labels[..., 1:]
        count: Tensor = (labels != IGNORED).sum()
        return count

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: Any) -> Tensor | None:
        if not batch_samples:
            return None
        count: Tensor = torch.stack([*map(self._count_labels, batch_samples)]).sum().to(device)
        is_shared = self._evaluated is None and self.args.average_tokens_across_devices
        return self.accelerator.reduce(count, "sum") if is_shared else count

    # Evaluation

    def evaluation_loop(
        self, dataloader: Any, *given: Any, metric_key_prefix: str = "eval", **named: Any
    ) -> Any:
        if not isinstance(dataloader, DealtBatches):
            return super().evaluation_loop(dataloader, *given, metric_key_prefix=metric_key_prefix, **named)
        self._evaluated, self.gather_function = dataloader, dataloader.gather
        try:
            output = super().evaluation_loop(dataloader, *given, metric_key_prefix=metric_key_prefix, **named)
        finally:
            self._evaluated = None
        if (name := f"{metric_key_prefix}_loss") in output.metrics:
            output.metrics[name] = dataloader.mean_loss()
        return output._replace(num_samples=dataloader.rows)

    def prediction_step(self, model: Any, inputs: Any, *given: Any, **named: Any) -> Any:
        if "shift_labels" in inputs:  # whose loss is taken here, for a model that names no labels too
            self.label_names: list[str] = self.label_names or ["labels"]
        loss, logits, labels = super().prediction_step(model, inputs, *given, **named)
        if loss is not None and self._evaluated is not None:
            self._evaluated.add_loss(loss, self._count_labels(inputs))
        return loss, logits, labels


def _are_classes(labels: Any) -> TypeGuard[Tensor]:
    return isinstance(labels, Tensor) and not labels.is_floating_point()
