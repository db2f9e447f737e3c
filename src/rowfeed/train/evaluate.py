"""`evaluate`: a model's figures over data that it does not learn from."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from torch import nn

from rowfeed.batch.long_rows import parts_of
from rowfeed.checking import checked
from rowfeed.data.stock.models import check_model, evaluating
from rowfeed.errors import warn, whole_number
from rowfeed.loader.stock import loader_within
from rowfeed.train.changed.sampling import check_not_raw
from rowfeed.train.loop.batches import evaluation_batches, no_batches
from rowfeed.train.loop.given import future_of, opened_like, schema_of
from rowfeed.train.loop.ranks import RankGroup, rank_group_for
from rowfeed.train.loop.stock_loaders import close, start
from rowfeed.train.metrics.epoch import EpochMetrics
from rowfeed.train.metrics.metrics import MetricChoices, named_metrics
from rowfeed.train.objective.losses import Loss, LossForm
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.objective.objective import Objective
from rowfeed.train.provenance import (
    ClassAxis,
    GivenOutputs,
    check_encoding,
    check_labelled,
    classes_of,
    provenance_of,
    warn_of_raw_inputs,
)
from rowfeed.train.step.calling import undistributed, unwrapped
from rowfeed.train.step.devices import Device, Precision, half_type, place
from rowfeed.train.step.own_step import UserStep
from rowfeed.train.step.step import Step


@checked
def evaluate(
    model: nn.Module,
    data: Any,
    *,
    batch_size: int | None = None,
    max_tokens: int | None = None,
    loss: Loss | None = None,
    outputs: GivenOutputs = None,
    class_axis: ClassAxis = None,
    metrics: MetricChoices = (),
    step: UserStep | None = None,
    steps: int | None = None,
    device: Device = None,
    mixed_precision: Precision = False,
    num_workers: int = 0,
) -> dict[str, float]:
    """The `loss`, and `accuracy` or `rmse`, `mae` and `r2`, as means over all the rows or tokens of `data`.

    >>> rf.evaluate(model, rf.read_csv("test.csv", like=train), metrics=["auc"])
    {'loss': 0.31, 'accuracy': 0.86, 'auc': 0.91}

    The options are those of `fit`. `steps` stops after that many batches, and the model stays on its device
    unless `device` is given. Under `torchrun` every rank must call this, and each gets the same figures.
    """
    known = provenance_of(model)
    data = opened_like(loader_within(data), known.schema)
    schema = schema_of(data)
    check_encoding(known.schema, data, "this data")
    warn_of_raw_inputs(known, data, "this data")
    if step is None:
        check_not_raw(schema, data, "Without step=, evaluate")
        check_labelled(known.schema, data, "This data")
        check_model(unwrapped(model), schema)
    if steps is not None:
        whole_number("steps", steps)
    device = place(model, device)
    task = known.task or (schema.task if schema else None)
    objective = Objective(LossForm(loss), Meaning(model, task, classes_of(schema), outputs, class_axis))
    if objective.meaning.outputs == "other" and loss is None and step is None:
        warn(
            "The model was trained by a loss that does not take its outputs as they are, so the task's usual "
            "loss may mean nothing for it. Pass that same loss=."
        )
    epoch_metrics = EpochMetrics(objective, named_metrics(metrics), training=False, future=future_of(schema))
    rank_group = rank_group_for(data)
    with evaluation_batches(
        data, device, batch_size, steps=steps, max_tokens=max_tokens, num_workers=num_workers
    ) as batches:
        scoring = Step(objective, device, half_type(mixed_precision, device), step, data)
        score(model, batches, scoring, epoch_metrics, steps)
        return checked_figures(epoch_metrics, rank_group, batches, "data")


def score(
    model: nn.Module,
    batches: Iterable[Any],
    step: Step,
    epoch_metrics: EpochMetrics,
    limit: int | None,
    should_stop: Callable[[], object] = bool,
) -> None:
    """Add this rank's batches to `epoch_metrics`."""
    model, iterator = undistributed(model), start(batches)
    try:
        with evaluating(model):
            for batch in islice(iterator, limit):
                for part in parts_of(batch):
                    epoch_metrics.add(step(model, part))
                if should_stop():
                    break
    finally:
        close(iterator, batches)


def checked_figures(
    epoch_metrics: EpochMetrics, rank_group: RankGroup, batches: object, what: str
) -> dict[str, float]:
    figures = epoch_metrics.figures(rank_group)
    if not figures:
        raise no_batches(batches, what)
    return figures
