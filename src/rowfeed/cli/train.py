"""`rowfeed train`: from a file to a trained model."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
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
)
from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.cli.reader_flags import with_reader_flags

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
    epochs: Annotated[int | None, _count("The most passes. By default they suit the data.")] = None,
    batch_size: BatchSizeFlag = None,
    global_batch_size: Annotated[
        int | None, _count("Rows in a step over all ranks, in place of --batch-size.")
    ] = None,
    lanes: Annotated[int | None, _count("Divides it. Ranks that divide N all take the same steps.")] = None,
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
    """Train a model that suits the data, and say how good it is."""
    from rowfeed.cli.resuming import open_as_saved
    from rowfeed.train.loop.ranks import is_leader
    from rowfeed.train.output.saved import save_run

    is_pipe = any(name == "-" or Path(name).is_fifo() for name in path)
    holding_out = HoldingOut(val or None, val_label, hold_out, split_by, split_at, split_groups, folds, seed)
    holding_out.check()
    if folds and (out or checkpoint):
        raise ValueError("--folds measures several models and saves none. Leave out --out and --checkpoint.")

    def trained(training: Any, validation: Any) -> dict[str, Any]:
        if cache and not isinstance(training, rowfeed.Dataset):
            raise ValueError("--cache keeps a whole data set, and cannot go with --streaming.")
        if cache:
            training, validation = training.cache(), validation and validation.cache()
        if out:
            out.mkdir(parents=True, exist_ok=True)
        limit_threads(training.schema)
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            if validation is None and hold_out is None and is_leader():
                typer.echo("No rows are held out. To validate, pass --val FILE or --hold-out SHARE.")
            model, history = rowfeed.models.train(
                training,
                validation,
                epochs=epochs,
                patience=patience,
                batch_size=batch_size,
                global_batch_size=global_batch_size,
                lanes=lanes,
                max_tokens=max_tokens,
                learning_rate=learning_rate,
                balance=balance,
                metrics=items(metrics or []),
                steps_per_epoch=steps_per_epoch,
                validation_steps=validation_steps,
                checkpoint=checkpoint,
                checkpoint_every=checkpoint_every,
                device=device,
                mixed_precision=mixed_precision,
                seed=seed,
            )
            if out and is_leader():
                save_run(out, model, history)
                history.plot(out / PLOT_NAME)
                typer.echo(f"Saved the model, its schema, the history and {PLOT_NAME} in {out}.")
        return _result(history)

    pairs = open_as_saved(partial(holding_out.opened, path), reader, None if is_pipe else checkpoint)
    results = [trained(*pair) for pair in pairs]
    if folds and is_leader():
        _print_folds(results, as_json)
    elif as_json and is_leader():
        print_json(results[0])


def _result(history: Any) -> dict[str, Any]:
    """The figures of the epoch whose weights are kept, but `epoch` counts all that ran."""
    if (report := history.report) is None:
        return dict(history.last)
    figures = {name: values[report.epoch - 1] for name, values in history.items()}
    return figures | {"epoch": history.last["epoch"], "report": asdict(report)}


def _print_folds(results: list[dict[str, Any]], as_json: bool) -> None:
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
