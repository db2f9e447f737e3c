"""`rowfeed profile`: what would make training from a file slow."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import rowfeed
from rowfeed.cli.language import advised, overlooked_format
from rowfeed.cli.model_flags import DataArgument, DeviceFlag, MaxTokensFlag, has_label
from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.cli.reader_flags import open_data, with_reader_flags
from rowfeed.errors import DataError


@with_reader_flags
def profile(
    path: DataArgument,
    reader: dict[str, Any],
    batch_size: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Rows in a batch; with masks or clips, as in training.  [default: 256]"
        ),
    ] = None,
    max_tokens: MaxTokensFlag = None,
    bucket: Annotated[bool, typer.Option("--bucket", help="Batch rows of like length together.")] = False,
    cache: Annotated[bool, typer.Option("--cache", help="Decode once, into the cache folder.")] = False,
    shuffle: Annotated[bool, typer.Option(help="Shuffle, as training does.")] = True,
    trains: Annotated[
        bool, typer.Option("--step/--no-step", help="Train the default model too, if there is a label.")
    ] = True,
    device: DeviceFlag = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="The length of each of about five runs.")] = 1.0,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Save a timeline for Perfetto.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Time each stage of training, and name the bottleneck."""
    from rowfeed.train.recipe.sizes import small_batch_size
    from rowfeed.train.step.devices import best_device

    try:
        data = open_data(path, reader, training=True, cache=cache)
        batch_size = batch_size or small_batch_size(data.schema) or 256
        batching: Any = {"max_tokens": max_tokens, "bucket": bucket, "shuffle": shuffle}
        loader = rowfeed.Loader(data, batch_size, **batching, device=device or best_device())
    except DataError as error:
        raise advised(error, overlooked_format(path, reader)) from None
    train = _training_step(loader) if trains and has_label(data.schema) else None
    found = rowfeed.profile(loader, train, seconds=seconds, trace=trace, verbose=not as_json)
    if as_json:
        print_json(found.as_dict())


def _training_step(loader: Any) -> Callable[[Any], None]:
    import torch

    from rowfeed.loader.delivery.counting import count_rows
    from rowfeed.train.objective.losses import LossForm
    from rowfeed.train.objective.meaning import Meaning
    from rowfeed.train.objective.objective import Objective
    from rowfeed.train.step.devices import place
    from rowfeed.train.step.step import Step

    model, schema = rowfeed.models.default(loader.data), loader.schema
    device = place(model, loader.settings.device)
    objective = Objective(LossForm(None), Meaning(model, schema.task, schema.classes or ()))
    forward = Step(objective, device, None, None, loader)
    optimizer = torch.optim.Adam(model.parameters())

    def train(batch: Any) -> None:
        # BatchNorm cannot learn from the single row that may end an epoch.
        model.train(count_rows(batch) > 1)
        optimizer.zero_grad()
        forward(model, batch).loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()

    return train
