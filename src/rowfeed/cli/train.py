"""`rowfeed train`: from a file to a trained model."""

import math
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import rowfeed
from rowfeed.cli.flag_values import items
from rowfeed.cli.holding_out import HoldingOut
from rowfeed.cli.model_flags import (
    BatchSizeFlag,
    DataArgument,
    DeviceFlag,
    MaxTokensFlag,
    MetricsFlag,
    limit_threads,
    small_batch_size,
)
from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.cli.reader_flags import with_reader_flags
from rowfeed.errors import counted

PLOT_NAME = "history.png"


def _count(meaning: str) -> Any:
    return typer.Option(metavar="N", min=1, help=meaning)


@with_reader_flags
def train(
    path: DataArgument,
    reader: dict[str, Any],
    val: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Validation data, in place of held-out rows. It may be repeated."),
    ] = None,
    val_label: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Its label, if not the same: a column, key, NPY file or folder of masks."
        ),
    ] = None,
    hold_out: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share to validate on. By default 0.1, or 0 for a stream."),
    ] = None,
    split_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column for --split-at. By default --time.")
    ] = None,
    split_at: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Train below this value, and validate on the rest.")
    ] = None,
    split_groups: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Hold out rows of equal value together.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="K", min=2, help="Cross-validate, and give the mean figures.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the model, schema, history and a plot here.")
    ] = None,
    epochs: Annotated[int | None, _count("Passes over the data. By default 10, or 1 for a pipe.")] = None,
    batch_size: BatchSizeFlag = None,
    max_tokens: MaxTokensFlag = None,
    learning_rate: Annotated[
        float | None, typer.Option("--learning-rate", "--lr", metavar="RATE", help="Adam's highest rate.")
    ] = None,
    metrics: MetricsFlag = None,
    balance: Annotated[bool, typer.Option("--balance", help="Draw the classes evenly.")] = False,
    patience: Annotated[int | None, _count("Stop after N epochs without a better validation loss.")] = None,
    steps_per_epoch: Annotated[int | None, _count("Batches in an epoch, for an endless stream.")] = None,
    validation_steps: Annotated[int | None, _count("Validate on only N batches.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the run here; the same command resumes it.")
    ] = None,
    checkpoint_every: Annotated[int | None, _count("Save after every N batches too.")] = None,
    cache: Annotated[bool, typer.Option("--cache", help="Decode once, into the cache folder.")] = False,
    device: DeviceFlag = None,
    mixed_precision: Annotated[bool, typer.Option("--mixed-precision", help="Compute in 16 bits.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="For the split, the order and the weights.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a small model that suits the data."""
    import torch

    from rowfeed.cli.resuming import open_as_saved
    from rowfeed.loader.ranks import find_ranks
    from rowfeed.train.loop.batches import count_steps
    from rowfeed.train.output.saved import save_run
    from rowfeed.train.step.devices import best_device, place

    is_pipe = any(name == "-" or Path(name).is_fifo() for name in path)
    epochs = epochs or (1 if is_pipe and not steps_per_epoch else 10)
    holding_out = HoldingOut(val or None, val_label, hold_out, split_by, split_at, split_groups, folds, seed)
    holding_out.check()
    if folds and (out or checkpoint):
        raise ValueError("--folds measures several models and saves none. Leave out --out and --checkpoint.")
    rank, _ = find_ranks()

    def trained(training: Any, validation: Any) -> dict[str, float]:
        """The last epoch's figures."""
        if cache and not isinstance(training, rowfeed.Dataset):
            raise ValueError("--cache keeps a whole data set, and cannot go with --streaming.")
        if cache:
            training, validation = training.cache(), validation and validation.cache()
        if out:
            out.mkdir(parents=True, exist_ok=True)
        limit_threads(training.schema)
        torch.manual_seed(seed + rank)
        model = rowfeed.models.default(training)
        size = batch_size or (None if max_tokens else _batch_size(training))
        where = place(model, device or best_device())
        batching: Any = {"max_tokens": max_tokens, "bucket": _buckets(training) and not balance}
        loader = rowfeed.Loader(
            training, size, **batching, shuffle=True, seed=seed, balance=balance, device=where
        )
        steps = steps_per_epoch or count_steps(loader)
        schedule = partial(
            torch.optim.lr_scheduler.LambdaLR, lr_lambda=partial(_rate_share, (steps or 0) * epochs)
        )
        with redirect_stdout(sys.stderr if as_json else sys.stdout), loader:
            if rank == 0:
                typer.echo(
                    _sizes(training, validation, counted(max_tokens, "token") if max_tokens else f"{size:,}")
                )
            history = rowfeed.fit(
                model,
                loader,
                validation,
                epochs=epochs,
                optimizer=partial(torch.optim.Adam, fused=True),
                learning_rate=_learning_rate(training.schema) if learning_rate is None else learning_rate,
                scheduler=schedule if steps else None,
                scheduler_interval="step",
                metrics=items(metrics or []),
                callbacks=[rowfeed.callbacks.EarlyStopping(patience=patience)] if patience else [],
                steps_per_epoch=steps_per_epoch,
                validation_steps=validation_steps,
                checkpoint=checkpoint,
                checkpoint_every=checkpoint_every,
                device=where,
                mixed_precision=mixed_precision,
            )
            if out and rank == 0:
                save_run(out, model, history)
                history.plot(out / PLOT_NAME)
                typer.echo(f"Saved the model, its schema, the history and {PLOT_NAME} in {out}.")
        return history.last

    pairs = open_as_saved(partial(holding_out.opened, path), reader, None if is_pipe else checkpoint)
    results = [trained(*pair) for pair in pairs]
    if folds and rank == 0:
        _print_folds(results, as_json)
    elif as_json and rank == 0:
        print_json(results[0])


def _print_folds(results: list[dict[str, float]], as_json: bool) -> None:
    import numpy as np

    from rowfeed.train.metrics.progress import figure_text

    held_out = {name: [one[name] for one in results] for name in results[0] if name.startswith("val_")}
    mean = {name: np.mean(values).item() for name, values in held_out.items()}
    std = {name: np.std(values, ddof=1).item() for name, values in held_out.items()}
    if as_json:
        print_json({"mean": mean, "std": std, "folds": results})
    else:
        figures = (f"{name} {figure_text(mean[name])} ± {figure_text(std[name])}" for name in mean)
        typer.echo(f"Mean and deviation over {len(results)} folds: {', '.join(figures)}")


def _sizes(training: Any, validation: Any, batch: str) -> str:
    from rowfeed.train.loop.batches import future_of

    def size(data: Any) -> str:
        noun = "window" if future_of(data.schema) else "row"
        return counted(len(data), noun) if isinstance(data, rowfeed.Dataset) else "a stream"

    validating = (
        "without validation (--val or --hold-out)"
        if validation is None
        else f"validating on {size(validation)}"
    )
    return f"Training on {size(training)} in batches of {batch}, {validating}."


def _batch_size(data: Any) -> int:
    """Large enough to be quick, and small enough for an epoch to have a hundred updates."""
    schema = data.schema
    if size := small_batch_size(schema):
        return size
    if not isinstance(data, rowfeed.Dataset):
        return 32 if schema.image else 256
    most = 32 if schema.image else 128 if schema.array else 1024
    return min(most, max(16, 1 << int(math.log2(max(1, len(data) / 100)))))


def _buckets(data: Any) -> bool:
    """Whole clips are batched by length, or much of each batch would be padding."""
    audio = data.schema.audio
    return bool(audio and not audio.duration and isinstance(data, rowfeed.Dataset))


def _learning_rate(schema: "rowfeed.Schema") -> float:
    return 1e-3 if (schema.media_columns or schema.array) and not schema.mask else 3e-3


def _rate_share(steps: int, step: int) -> float:
    """Half a cosine, from the whole rate down to none."""
    return (1 + math.cos(math.pi * min(1, step / steps))) / 2
