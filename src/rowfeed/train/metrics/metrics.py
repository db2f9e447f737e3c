"""`metrics=`: torchmetrics objects, given as they are or by name. Importing torchmetrics takes a second."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, TypeAlias

import torch
from torch import Tensor

from rowfeed.batch.seeding import random_state_kept
from rowfeed.errors import check_choice, quoted, warn
from rowfeed.schema.features.target import Task
from rowfeed.schema.naming import as_list
from rowfeed.train.metrics.inputs import MetricInputs
from rowfeed.train.metrics.objects import check_object, is_a, package_of, parts_of, receivers
from rowfeed.train.metrics.running import RunningMetric, flattened
from rowfeed.train.metrics.scores import USUAL_SCORES
from rowfeed.train.metrics.states import is_whole, set_state

MetricChoices: TypeAlias = Iterable[Any] | Mapping[str, Any]

_LIBRARY = "torchmetrics.classification"
_FOR_CLASSES = {
    "auc": "AUROC",
    "average_precision": "AveragePrecision",
    "f1": "F1Score",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
}
_FOR_AMOUNTS = (*USUAL_SCORES["regression"], "mse")
_FOR_MASKS = ("iou", "dice")


def named_metrics(choices: MetricChoices) -> dict[str, Any]:
    """Each choice under the name that its figure will have. A collection stands for its members."""
    pairs: list[tuple[str, Any]] = []
    if hasattr(choices, "items"):
        for name, choice in choices.items():
            members = choice.items() if is_a(choice, "MetricCollection") else ()
            pairs += [(f"{name}_{key}", member) for key, member in members] or [(name, choice)]
    else:
        several: list[Any] = [choices] if is_a(choices, "Metric") else as_list(choices)
        for choice in several:
            pairs += choice.items() if is_a(choice, "MetricCollection") else [(_name_of(choice), choice)]
    named = dict(pairs)
    if len(named) < len(pairs):
        raise ValueError("metrics= has two of the same name. Pass a dict to give each its own.")
    for name, choice in named.items():
        if isinstance(choice, str):
            check_choice("metrics", choice, ("accuracy", *_FOR_CLASSES, *_FOR_AMOUNTS, *_FOR_MASKS))
            if choice in _FOR_CLASSES:
                with random_state_kept():  # importing rich, as it may, draws a number
                    import_module(_LIBRARY)  # now, so that it does not count as the first epoch's time
        elif is_a(choice, "Metric"):
            check_object(name, choice)
        else:
            raise TypeError(f"metrics= takes names and torchmetrics objects, not {choice!r}.")
    return named


def are_for_masks(named: Mapping[str, Any]) -> bool:
    return any(isinstance(choice, str) and choice in _FOR_MASKS for choice in named.values())


def check_task(named: Mapping[str, Any], task: Task) -> None:
    for choice in (choice for choice in named.values() if isinstance(choice, str)):
        if (choice in _FOR_AMOUNTS) != (task == "regression") or (
            choice in _FOR_MASKS and task != "segmentation"
        ):
            raise ValueError(
                f"The metric {quoted(choice)} does not suit the task, which is {task}. If that is the "
                "wrong task, pass task= when reading the data."
            )


class Metrics:
    """This rank's copies of the metrics. Those that keep every row are left out of training.

    `takes_joined_batches` says whether the figures are the same if one `update` has several batches' rows.
    """

    def __init__(self, named: Mapping[str, Any], training: bool) -> None:
        self._named = {
            name: choice
            for name, choice in named.items()
            if not isinstance(choice, str) or choice in _FOR_CLASSES
        }
        self.takes_joined_batches = all(map(_ignores_grouping, self._named.values()))
        self._training = training
        self._running: dict[str, RunningMetric] = {}
        self._form: tuple[Task, int] | None = None
        self._rows = 0
        # Other ranks' states stay apart until the figures: once joined, some could not be added to.
        self._others: list[dict[str, Any]] = []

    def update(self, task: Task, output: Tensor, y: Tensor, gives_probabilities: bool) -> None:
        if not self._named or (self._form and not self._running):
            return
        inputs = MetricInputs(task, output, y, gives_probabilities)
        if self._form is None:
            self._build(inputs.task, inputs.width)
        for running in self._running.values():
            running.update(inputs, self._rows)
        self._rows += inputs.rows

    def state_dict(self) -> dict[str, Any]:
        states = {name: running.state() for name, running in self._running.items()}
        return {"form": self._form, "states": states, "rows": self._rows, "others": self._others}

    def load(self, states: Sequence[dict[str, Any]]) -> None:
        """Become the sum of these states."""
        states = [state for state in states if state["form"]]
        if not states:
            return
        self._build(*states[0]["form"])
        self._rows = sum(state.get("rows", 1) for state in states)
        first, *self._others = (
            part for state in states for part in (state["states"], *state.get("others", ()))
        )
        for name, running in self._running.items():
            if name in first and is_whole(running.metric, first[name]):
                set_state(name, running.metric, [first[name]])
            else:
                warn(
                    f"The checkpoint has no state of the metric {quoted(name)}, so this epoch's figure is of "
                    "the remaining batches only."
                )

    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        for name, running in self._running.items() if self._rows else ():
            others = [states[name] for states in self._others if name in states]
            others = [state for state in others if is_whole(running.metric, state)]
            set_state(name, metric := self._fresh(name).metric, [running.state(), *others])
            is_auc = isinstance(choice := self._named[name], str) and choice == "auc"
            own = flattened(name, _defined_auc(metric) if is_auc else metric.compute())
            if shared := figures.keys() & own.keys():
                raise ValueError(f"Two metrics give {quoted(min(shared))}. Pass a dict to name them apart.")
            figures |= own
        return figures

    def _build(self, task: Task, width: int) -> None:
        check_task(self._named, task)
        self._form = task, width
        for name in self._named:
            running = self._fresh(name)
            if self._training and any(
                is_a(part, "MinMaxMetric") for part in parts_of(running.metric).values()
            ):
                warn(
                    f"The metric {quoted(name)} starts afresh in each epoch, so its min and max are that "
                    "epoch's figure. For those of the run, take min() and max() of the history."
                )
            if not (self._training and running.keeps_rows):
                self._running[name] = running

    def _fresh(self, name: str) -> RunningMetric:
        assert self._form
        choice = self._named[name]
        return RunningMetric(name, _by_name(choice, *self._form) if isinstance(choice, str) else choice)


def _ignores_grouping(choice: Any) -> bool:
    """Any other may take a mean, a range or a random draw for each `update`."""
    return isinstance(choice, str) or all(
        package_of(part) in ("classification", "regression") and package_of(part, "compute")
        for part in receivers(choice)
    )


def _by_name(name: str, task: Task, width: int) -> Any:
    library, kind = import_module(_LIBRARY), _FOR_CLASSES[name]
    average = "none" if name == "auc" else "macro"
    if task == "multilabel" and width > 1:
        return getattr(library, f"Multilabel{kind}")(width, average=average, validate_args=False)
    if width > 2:
        return getattr(library, f"Multiclass{kind}")(width, average=average, validate_args=False)
    return getattr(library, f"Binary{kind}")(validate_args=False)


def _defined_auc(metric: Any) -> Tensor:
    """The mean over the classes that some rows have and some lack. torchmetrics counts any other as 0."""
    y = torch.cat(metric.target)
    with warnings.catch_warnings(action="ignore"):
        areas: Tensor = metric.compute().reshape(-1)
    if y.ndim == 1 and len(areas) > 1:
        counts = y.bincount(minlength=len(areas))
        return areas[(counts > 0) & (counts < len(y))].mean()
    return areas[((y == 1).any(0) & (y == 0).any(0)).reshape(-1)].mean()


def _name_of(choice: object) -> str:
    if isinstance(choice, str):
        return choice
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(choice).__name__).lower()
