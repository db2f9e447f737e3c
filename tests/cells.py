"""Reading a table's decoded cells back, to compare them with another reader's."""

import torch

import rowfeed as rf


def decoded(data):
    """Each feature's values by name: floats for numbers, and text or None for categories."""
    batch = next(iter(rf.Loader(data, len(data))))
    x = batch[0] if data.schema.label else batch
    if not isinstance(x, dict):
        x = {"numeric" if x.is_floating_point() else "categorical": x}
    numbers = x.get("numeric", torch.empty(len(data), 0))
    cells = {
        name: [None if value != value else value for value in column]
        for name, column in zip(data.schema.numeric, numbers.T.tolist(), strict=True)
    }
    for place, column in enumerate(data.schema.categories):
        cells[column.name] = [[None, *column.values][code] for code in x["categorical"][:, place]]
    return cells


def as_float32(values):
    return [None if v is None or v != v else torch.tensor(float(v)).item() for v in values]
