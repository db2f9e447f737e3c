"""Which of a table's columns a model relies on, and which give the label away."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rowfeed.data.stock.models import evaluating
from rowfeed.schema.schema import Schema
from rowfeed.train.networks import Ensemble
from rowfeed.train.objective.losses import LossForm
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.objective.objective import Objective
from rowfeed.train.provenance import provenance_of
from rowfeed.train.recipe.neighbours import Neighbours
from rowfeed.train.recipe.survey import Survey
from rowfeed.train.step.devices import device_of, moved

_MOST_SHUFFLED = 64


class Column(NamedTuple):
    """It lies under these `keys` of an `x` in its usual form, at `place` if it shares them with others."""

    name: str
    keys: tuple[str, ...]
    place: int | None = None


def columns_of(model: Ensemble, schema: Schema) -> list[Column]:
    """Numbers, categories, and the rest. Those that the schema does not name go by their place."""
    numbers = (
        schema.numeric if schema.numbers else [f"number {k}" for k in range(model.arguments["features"])]
    )
    categories = schema.categorical or [f"category {k}" for k in range(len(model.embeddings))]
    return [
        *(Column(name, ("numeric",), place) for place, name in enumerate(numbers)),
        *(Column(name, ("categorical",), place) for place, name in enumerate(categories)),
        *(Column(" and ".join(one.columns), tuple(one.paddings)) for one in schema.padded),
    ]


def explained_alone(columns: Sequence[Column], survey: Survey) -> dict[Column, float]:
    """For each number and category, the share of a label's variation that it accounts for by itself."""
    neighbours, values = Neighbours(survey.y), (*survey.numbers.T, *survey.codes.T)
    return dict(zip(columns, map(neighbours.explained_by, values), strict=False))


def importance(model: Ensemble, batches: Sequence[Any], columns: Sequence[Column]) -> dict[str, float]:
    """How much the loss rises when a column is shuffled among the rows, largest first.

    A wide table's columns are first shuffled in groups, of which the half that matters less is left out.
    """
    while len(columns) > _MOST_SHUFFLED:
        groups = [columns[start::_MOST_SHUFFLED] for start in range(_MOST_SHUFFLED)]
        order = _rises(model, batches[: len(batches) // 4 + 1], groups).argsort(descending=True, stable=True)
        columns = [column for place in order[: _MOST_SHUFFLED // 2] for column in groups[place]]
    rises = zip(columns, _rises(model, batches, [[column] for column in columns]).tolist(), strict=True)
    return {column.name: rise for column, rise in sorted(rises, key=lambda pair: -pair[1])}


def _rises(model: Ensemble, batches: Sequence[Any], groups: Sequence[Sequence[Column]]) -> Tensor:
    objective, device = Objective(LossForm(None), Meaning(model, provenance_of(model).task)), device_of(model)
    totals, rows = torch.zeros(1 + len(groups), dtype=torch.float64), 0
    with evaluating(model):
        for batch in batches:
            x, y, *w = moved(batch, device)
            x = model.usual_form(x)
            for place, group in enumerate([(), *groups]):
                outcome = objective(model.outputs_for(_shuffled(x, group)), y, w[0] if w else None, y)
                totals[place] += outcome.loss.item() * len(y)
            rows += len(y)
    return (totals[1:] - totals[0]) / rows


def _shuffled(x: dict[str, Tensor], columns: Sequence[Column]) -> dict[str, Tensor]:
    """The rows are in random order, so each may take its neighbour's value."""
    changed = {key: x[key].clone() for key in {key for column in columns for key in column.keys}}
    for _, keys, place in columns:
        for key in keys:
            where = ... if place is None else (slice(None), place)
            changed[key][where] = x[key][where].roll(1, 0)
    return x | changed
