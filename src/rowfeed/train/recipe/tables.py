"""An `Ensemble` for a table, with its constants taken from the training rows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rowfeed.schema.schema import Schema
from rowfeed.train.architectures.ensemble import with_codes
from rowfeed.train.architectures.numbers import BinnedNumbers, Calendar
from rowfeed.train.changed.sampling import changes_batches
from rowfeed.train.default.sizing import embedding_size
from rowfeed.train.loop.given import schema_of
from rowfeed.train.networks import MLP, Ensemble
from rowfeed.train.provenance import provenance_of, remember
from rowfeed.train.recipe.familiarity import familiarity
from rowfeed.train.recipe.neighbours import Neighbours
from rowfeed.train.recipe.sizes import ensemble_sizes
from rowfeed.train.recipe.survey import Survey, survey

_CALENDAR_BINS = (24, 7, 4)  # even in a small table, each hour, weekday and season has its own
_STEEPEST = 1e30


def ensemble_for(data: Any, plain: nn.Module, *, is_balanced: bool) -> tuple[Ensemble, Survey] | None:
    """In place of `plain`, the data's `models.default`, if that is for a table that can be read twice."""
    if type(plain) is not MLP or not (plain.arguments["features"] or plain.embeddings):
        return None
    schema = schema_of_batches(data)
    inputs = _inputs(plain, schema)
    cardinalities = [count for count, _ in inputs["embeddings"]]
    found = survey(data, lambda x: with_codes(plain.usual_form(x), inputs), inputs["features"], cardinalities)
    if found is None:
        return None
    sizes, times = ensemble_sizes(found.rows, inputs["features"]), len(inputs["times"])
    usual = sizes["bins"]
    bins = [usual] * inputs["features"] + [
        max(usual, least) for least in _CALENDAR_BINS for _ in range(times)
    ]
    model = Ensemble(**inputs | sizes | {"bins": max(bins, default=usual)})
    model.outputs, model.sequences = plain.outputs, plain.sequences  # with their scales
    if not inputs["one_hot"]:
        model.trust = plain.trust
    for place, column in enumerate(schema.numbers if schema.missing == "mean" else ()):
        model.numbers.filler[place] = column.rule(schema.standardize, "mean")[2] or 0
    _set_calendar(model.calendar, schema)
    _set_bins(model.numbers, model.calendar(found.numbers), bins)
    _set_timeline(model, found, usual)
    model.familiarity.copy_(familiarity(found, cardinalities))
    if found.y.ndim == 1 and not found.y.is_floating_point() and not (is_balanced or inputs["flat"]):
        _start_at_shares(model, found.y)
    remember(model, provenance_of(plain))
    return model, found


def schema_of_batches(data: object) -> Schema:
    """An empty one after a user's code, which may have moved or changed any column."""
    return (not changes_batches(data) and schema_of(data)) or Schema()


def _inputs(plain: MLP, schema: Schema) -> dict[str, Any]:
    times = [place for place, column in enumerate(schema.numbers) if column.date_format]
    inputs = plain.arguments | {"times": times, "one_hot": bool(schema.one_hot and schema.categories)}
    if inputs["one_hot"]:
        inputs |= {
            "features": len(schema.numbers),
            "embeddings": [*map(embedding_size, schema.cardinalities)],
        }
    return inputs


def _set_calendar(calendar: Calendar, schema: Schema) -> None:
    for place, column in enumerate(calendar.columns):
        shift, scale, _ = schema.numbers[column].rule(schema.standardize, schema.missing)
        calendar.days_a_unit[place] = scale
        calendar.first_day[place], calendar.first_part[place] = divmod(shift, 1)


def _set_bins(numbers: BinnedNumbers, sample: Tensor, bins: list[int]) -> None:
    for place, column in enumerate(sample.T):
        if len(known := _known(column)):
            edges = _edges(known, bins[place])
            numbers.starts[place, : len(edges) - 1] = torch.from_numpy(edges[:-1])
            numbers.slopes[place, : len(edges) - 1] = torch.from_numpy(1 / np.diff(edges)).clamp_max(
                _STEEPEST
            )
            numbers.center[place] = np.median(known)
            spread = known.clip(*np.quantile(known, [0.01, 0.99])).std() or known.std()
            numbers.scale[place] = min(1 / spread, _STEEPEST) if len(edges) > 1 else 0


def _set_timeline(model: Ensemble, found: Survey, bins: int) -> None:
    """A time gets knots only if the label has detail for them to learn. Else they would learn noise."""
    for knots, column in zip(model.timeline.knots, found.numbers.T[model.calendar.columns], strict=True):
        if len(known := _known(column)) and Neighbours(found.y).has_detail(column, bins):
            edges = _edges(known, len(knots) - 1)
            knots[: len(edges)] = torch.from_numpy(edges)


def _start_at_shares(model: Ensemble, y: Tensor) -> None:
    logits = (y[y >= 0].long().bincount(minlength=len(model.outputs.shift)) + 1).log()
    model.outputs.shift.copy_(logits - logits.mean())


def _known(column: Tensor) -> Any:
    return column[column.isfinite()].double().numpy()


def _edges(values: Any, bins: int) -> Any:
    """Quantiles, in which a value that most rows have, such as 0, takes up one bin and not most of them."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    for _ in range(8):  # each round lowers the total, and so the most that a bin should hold
        counts = np.minimum(counts, counts.sum() / bins)
    places = np.searchsorted(counts.cumsum(), np.linspace(0, counts.sum(), bins + 1)[:-1])
    return np.unique([*distinct[places], distinct[-1]])
