"""A `Forecaster` for windows."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rowfeed.schema.features.windows import Windows
from rowfeed.schema.schema import Schema
from rowfeed.train.changed.inputs import moments
from rowfeed.train.default.sizing import DROPOUT, HIDDEN, embedding_size, set_scaling, set_trust
from rowfeed.train.networks import Forecaster


def for_windows(schema: Schema, data: object, head: dict[str, Any], *, as_read: bool = True) -> Forecaster:
    """Unless the batches are `as_read`, the history need not be on the scale of `y`."""
    windows, target = schema.feature(Windows), schema.target
    assert windows
    assert target
    counts = [] if schema.one_hot else schema.cardinalities
    model = Forecaster(
        past=windows.past,
        future=windows.future,
        columns=len(windows.past_columns),
        labels=len(target.outputs),
        known=len(windows.known_columns),
        embeddings=[*map(embedding_size, counts)],
        classes=embedding_size(len(target.classes)) if target.classes and as_read else None,
        continues=as_read and bool(target.mean),
        hidden=[*HIDDEN],
        dropout=DROPOUT,
        **head,
    )
    set_trust(model, counts, data)
    if not schema.standardize:
        known = {column.name: (column.mean, column.std) for column in schema.numbers}
        known |= zip(target.outputs, zip(target.mean, target.std, strict=True), strict=False)
        for inputs, names in ((model.inputs, windows.past_columns), (model.known, windows.known_columns)):
            pairs = [known.get(name, (0, 1)) for name in names]
            set_scaling(inputs, [mean for mean, _ in pairs], [deviation for _, deviation in pairs])
    return model


def rescale_windows(model: Forecaster, batches: Sequence[Mapping[str, Tensor]]) -> None:
    """By what these `x` hold, in place of the schema's statistics."""
    for inputs, name in ((model.inputs, "past"), (model.known, "known")):
        columns = torch.cat([x[name].flatten(0, 1) for x in batches]).cpu()
        set_scaling(inputs, *(part.tolist() for part in moments(columns)))
