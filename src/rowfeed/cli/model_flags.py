"""What the commands that run a model have in common."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import rowfeed

_FEATURES_FOR_THREADS = 500

DataArgument = Annotated[list[str], typer.Argument(metavar="FILE", help="Files, globs, folders or URLs.")]
ModelArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The folder from `rowfeed train --out`.")]
BatchSizeFlag = Annotated[int | None, typer.Option(metavar="N", min=1, help="Rows in a batch.")]
MaxTokensFlag = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Tokens in a batch, padding included. --batch-size is then the most rows."
    ),
]
DeviceFlag = Annotated[
    str | None,
    typer.Option("--device", metavar="NAME", help="cuda, mps or cpu. By default the best there is."),
]
MetricsFlag = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="More figures, such as auc,f1,precision,recall.")
]


def has_label(schema: "rowfeed.Schema") -> bool:
    """Whether it has one that the default model can learn."""
    from rowfeed.train.step.transcripts import transcript_of

    return bool(schema.target or schema.mask or transcript_of(schema))


def limit_threads(schema: "rowfeed.Schema") -> None:
    """A small MLP gains nothing from torch's threads, and they slow it manyfold if the cores are busy."""
    import torch

    is_small = schema.num_features < _FEATURES_FOR_THREADS and not schema.media_columns
    if is_small and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)


def load_model(folder: Path, device: str | None) -> tuple[Any, "rowfeed.Schema"]:
    from rowfeed.train.step.devices import best_device, place

    model, schema = rowfeed.load(folder)
    place(model, device or best_device())
    limit_threads(schema)
    return model, schema
