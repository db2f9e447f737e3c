"""A `Forecaster` for windows."""

from typing import Any

import torch

from rowfeed.schema.features.windows import Windows
from rowfeed.schema.schema import Schema
from rowfeed.train.changed.sampling import Sample
from rowfeed.train.default.sizing import (
    DROPOUT,
    HIDDEN,
    embedding_size,
    scale_by_sample,
    set_outputs,
    set_scaling,
    set_trust,
)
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


def for_changed_windows(schema: Schema, data: object, head: dict[str, Any], sample: Sample) -> Forecaster:
    """Scaled by what the sample holds, but for labels and a history that the user's code has left alone."""
    windows, target = schema.feature(Windows), schema.target
    assert windows
    assert target
    as_read = all(
        torch.equal(x["past"][..., windows.history].float(), raw_x["past"][..., windows.history])
        and torch.equal(y.double(), raw_y.double())
        for (x, y, *_), (raw_x, raw_y, *_) in zip(sample.batches, sample.raw, strict=False)
    )
    model = for_windows(schema, data, head, as_read=as_read)
    past, known = (
        torch.cat([x[name].flatten(0, 1) for x, *_ in sample.batches]) for name in ("past", "known")
    )
    scale_by_sample(model.inputs, past[:, : windows.history.start] if as_read else past)
    scale_by_sample(model.known, known)
    if model.arguments["continues"]:
        set_outputs(model, torch.tensor(target.mean), torch.tensor(target.std))
    return model
