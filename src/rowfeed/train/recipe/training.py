"""`models.train`: from data to a trained model, with every size chosen from the data."""

import math
import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from rowfeed.batch.seeding import random_state_kept
from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError, check_counts, counted
from rowfeed.loader.loader import Loader
from rowfeed.loader.ranks import find_ranks
from rowfeed.schema.naming import as_list
from rowfeed.train.callbacks import Callback, EarlyStopping
from rowfeed.train.default.choosing import default
from rowfeed.train.fit import fit
from rowfeed.train.loop.batches import validation_sizes, with_long_rows_cut
from rowfeed.train.loop.given import (
    future_of,
    holds_samples,
    is_shuffled_by_default,
    is_used_up,
    rows_of,
    schema_of,
    setting_of,
)
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.loop.run_state import first_rate, is_of_first_release
from rowfeed.train.loop.stock_loaders import count_steps
from rowfeed.train.metrics.history import History
from rowfeed.train.metrics.metrics import MetricChoices
from rowfeed.train.output.checkpoint import read_checkpoint
from rowfeed.train.recipe.guesses import last_value_guess
from rowfeed.train.recipe.report import report_on, warn_of_leaks
from rowfeed.train.recipe.sizes import ensemble_run, haste, plain_run
from rowfeed.train.recipe.steering import MeanWeights, RateSchedule, ReleasedRecipe
from rowfeed.train.recipe.tables import ensemble_for
from rowfeed.train.step.devices import Device, Precision, best_device, place

_PATIENCE_FOR_OWN_EPOCHS = 10


@checked
def train(
    train: Any,
    val: Any = None,
    *,
    epochs: int | None = None,
    patience: int | None = None,
    batch_size: int | None = None,
    global_batch_size: int | None = None,
    lanes: int | None = None,
    max_tokens: int | None = None,
    num_workers: int = 0,
    learning_rate: float | None = None,
    balance: bool = False,
    metrics: MetricChoices = (),
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    callbacks: Iterable[Callback] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int | None = None,
    device: Device = None,
    mixed_precision: Precision = False,
    seed: int = 0,
    verbose: bool | Literal[2, "auto"] = True,
) -> tuple[nn.Module, History]:
    """Build a model that suits the data, train it, and say how good it is. `rowfeed train` does this.

    >>> model, history = rf.models.train(train, val, checkpoint="runs/a")
    >>> history.report.importance

    The model ends with the weights of its best epoch on `val`. An `EarlyStopping` among the `callbacks`
    takes the place of the recipe's. The other options are those of `fit`.

    Args:
        epochs: The most passes over the data.
        patience: Stop after so many epochs without a better validation loss.
        batch_size, learning_rate: Like those two, they are by default chosen from the size of the data.
        balance: Draw the classes evenly.
        seed: For the first weights, the order of rows and dropout.
    """
    check_counts(epochs=epochs, patience=patience, batch_size=batch_size)
    if patience and val is None:
        raise ValueError("patience= watches the validation loss, so it needs validation data.")
    if balance and not holds_samples(train):
        raise ValueError("balance= has no effect on a loader. Give it to the Loader, or pass a data set.")
    callbacks = as_list(callbacks)
    stopping = next((callback for callback in callbacks if isinstance(callback, EarlyStopping)), None)
    if patience and stopping:
        raise ValueError("patience= and an EarlyStopping in callbacks= both say when to stop. Leave one out.")
    with random_state_kept(), ExitStack() as stack:
        torch.manual_seed(seed + find_ranks().rank)
        plain = default(train)
        device, ranks = place(nn.Identity(), device or best_device()), RankGroup()
        is_released, saved_rate = ranks.on_leader(partial(_saved_run, checkpoint))
        is_balanced = balance or _draws_unevenly(train)
        table = None if is_released else ensemble_for(train, plain, is_balanced=is_balanced)
        model, survey = table or (plain, None)
        run = ensemble_run(survey) if survey else plain_run(train)
        batches, sizes = train, {"batch_size": batch_size, "max_tokens": max_tokens}
        loading: dict[str, Any] = {
            "global_batch_size": global_batch_size,
            "lanes": lanes,
            "max_tokens": max_tokens,
        }
        if holds_samples(train):
            size = batch_size or (None if max_tokens or global_batch_size else run.batch_size)
            batches = _loader(
                train, size, balance=balance, seed=seed, device=device, num_workers=num_workers, **loading
            )
            batches = stack.enter_context(batches if is_released else with_long_rows_cut(batches))
            batch_size, loading = None, {}
        if not (patience or stopping or is_released or val is None):
            patience = max(run.patience, _PATIENCE_FOR_OWN_EPOCHS) if epochs else run.patience
        if patience:
            callbacks = [stopping := EarlyStopping(patience=patience), *callbacks]
        epochs = epochs or (1 if is_used_up(train) and not steps_per_epoch else run.epochs)
        steps = (steps_per_epoch or count_steps(batches) or 0) * epochs
        rate = saved_rate or run.learning_rate * (haste(steps) if survey else 1)
        if is_released:
            callbacks = [ReleasedRecipe(), *callbacks]
        elif survey:
            callbacks = [RateSchedule(_held_then_falling), MeanWeights(), *callbacks]
        else:
            callbacks = [RateSchedule(_cosine), *callbacks]
        if verbose and ranks.leads:
            print(_sizes(train, batches, val), flush=True)
        guess = last_value_guess(model)
        measuring: dict[str, Any] = {"metrics": metrics, "device": device, "mixed_precision": mixed_precision}
        measuring["num_workers"] = num_workers
        history = fit(
            model,
            batches,
            val,
            epochs=epochs,
            batch_size=batch_size,
            optimizer=partial(_adamw if survey else torch.optim.Adam, fused=True),
            learning_rate=rate if learning_rate is None else learning_rate,
            scheduler=partial(_released_schedule, steps) if is_released and steps else None,
            scheduler_interval="step",
            callbacks=callbacks,
            steps_per_epoch=steps_per_epoch,
            validation_steps=validation_steps,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
            verbose=verbose,
            **loading,
            **measuring,
        )
        if not is_released:
            epoch = stopping.best_epoch + 1 if stopping and stopping.best_weights else len(history["epoch"])
            if val is not None and holds_samples(val):
                # So many steps are the history's rows only in batches of the same size.
                measuring |= validation_sizes(batches, val, batch_size) if validation_steps else sizes
            found: dict[str, Any] = {"guess": guess, "survey": survey, "is_balanced": is_balanced}
            history.report = report_on(
                model, train, val, history, epoch, steps=validation_steps, **found, **measuring
            )
    if history.report and ranks.leads:
        if verbose:
            print(history.report, flush=True)
        warn_of_leaks(history.report)
    return model.eval(), history


def _saved_run(folder: str | os.PathLike[str] | None) -> tuple[bool, float | None]:
    """Whether it is of the recipe of release 0.1, by which it goes on, and the rate that it began with."""
    if folder is None or (state := read_checkpoint(Path(folder))) is None:
        return False, None
    is_released = is_of_first_release(state) or ReleasedRecipe.__name__ in state["callbacks"]
    if not (is_released or RateSchedule.__name__ in state["callbacks"]):
        raise DataError(
            "the checkpoint here is of a call of fit, and only that call can go on from it. To start a new "
            "run, pass another folder as checkpoint=.",
            path=str(folder),
        )
    return is_released, first_rate(state)


def _draws_unevenly(data: object) -> bool:
    return bool(setting_of(data, "balance")) or setting_of(data, "weights") is not None


def _loader(data: Any, batch_size: int | None, **options: Any) -> Loader:
    """Whole clips are batched by length, or much of each batch would be padding."""
    schema = schema_of(data)
    has_whole_clips = schema and schema.audio and not schema.audio.duration and isinstance(data, Dataset)
    bucket = bool(has_whole_clips) and not options["balance"]
    return Loader(data, batch_size, shuffle=is_shuffled_by_default(data), bucket=bucket, **options)


def _adamw(weights: Iterable[nn.Parameter], **options: Any) -> torch.optim.Optimizer:
    return torch.optim.AdamW(weights, betas=(0.9, 0.99), weight_decay=0.02, **options)


def _released_schedule(steps: int, optimizer: torch.optim.Optimizer) -> Any:
    return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: _cosine(min(1, step / steps)))


def _cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def _held_then_falling(done: float) -> float:
    return min(1, 3 * (1 - done))


def _sizes(train: Any, batches: Any, val: Any) -> str:
    def size(data: Any) -> str:
        source, noun = rows_of(data), "window" if future_of(schema_of(data)) else "row"
        rows = count_steps(source) if holds_samples(source) and not isinstance(source, Stream) else None
        return "a stream" if rows is None else counted(rows, noun)

    tokens, rows = setting_of(batches, "max_tokens"), setting_of(batches, "global_batch_size")
    rows = rows or getattr(batches, "batch_size", None)
    batch = f" in batches of {counted(tokens, 'token') if tokens else f'{rows:,}'}" if tokens or rows else ""
    validating = "without validation" if val is None else f"validating on {size(val)}"
    return f"Training on {size(train)}{batch}, {validating}."
