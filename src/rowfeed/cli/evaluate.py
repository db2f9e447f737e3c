"""`rowfeed evaluate`: a saved model's figures on a file."""

from typing import Any

import typer

import rowfeed
from rowfeed.cli.flag_values import items
from rowfeed.cli.model_flags import (
    BatchSizeFlag,
    DataArgument,
    DeviceFlag,
    MetricsFlag,
    ModelArgument,
    load_model,
)
from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.cli.reader_flags import open_data, with_reader_flags


@with_reader_flags
def evaluate(
    folder: ModelArgument,
    path: DataArgument,
    reader: dict[str, Any],
    metrics: MetricsFlag = None,
    batch_size: BatchSizeFlag = None,
    device: DeviceFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a trained model on a file with labels."""
    from rowfeed.train.loop.ranks import is_leader
    from rowfeed.train.metrics.progress import figure_text

    model, schema = load_model(folder, device)
    data = open_data(path, reader, like=schema)
    figures = rowfeed.evaluate(model, data, batch_size=batch_size, metrics=items(metrics or []))
    if is_leader() and as_json:
        print_json(figures)
    elif is_leader():
        width = max(map(len, figures))
        typer.echo("\n".join(f"{name:<{width}}  {figure_text(value)}" for name, value in figures.items()))
