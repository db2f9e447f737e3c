"""`metrics=`: torchmetrics objects, given as they are or by name. Importing torchmetrics takes a second."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, TypeAlias

import torch
from torch import Tensor

from rowfeed.batch.seeding import random_state_kept
from rowfeed.errors import check_choice, quoted
from rowfeed.schema.features.target import Task
from rowfeed.schema.naming import as_list
from rowfeed.train.metrics.scores import USUAL_SCORES, is_yes_or_no
from rowfeed.train.step.devices import moved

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
    """Each choice under the name that its figure will have."""
    if hasattr(choices, "items"):
        pairs = list(choices.items())
    else:
        several = [choices] if hasattr(choices, "metric_state") else as_list(choices)
        pairs = [(_name_of(choice), choice) for choice in several]
    named = dict(pairs)
    if len(named) < len(pairs):
        raise ValueError("metrics= has two of the same name. Pass a dict to give each its own.")
    for choice in named.values():
        if isinstance(choice, str):
            check_choice("metrics", choice, ("accuracy", *_FOR_CLASSES, *_FOR_AMOUNTS, *_FOR_MASKS))
            if choice in _FOR_CLASSES:
                with random_state_kept():  # importing rich, as it may, draws a number
                    import_module(_LIBRARY)  # now, so that it does not count as the first epoch's time
        elif not hasattr(choice, "metric_state"):
            raise TypeError(f"metrics= takes names and torchmetrics objects, not {choice!r}.")
        elif type(choice).__module__.startswith("torchmetrics.segmentation"):
            raise TypeError(
                f'{type(choice).__name__} cannot leave out ignored pixels. Pass "iou" or "dice", or one of '
                "torchmetrics.classification, such as MulticlassJaccardIndex, to which each pixel is a row."
            )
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
    """This rank's copies of the metrics. Those that keep every row are left out of training."""

    def __init__(self, named: Mapping[str, Any], training: bool) -> None:
        self._named = {
            name: choice
            for name, choice in named.items()
            if not isinstance(choice, str) or choice in _FOR_CLASSES
        }
        self._training = training
        self._metrics: dict[str, Any] = {}
        self._form: tuple[Task, int] | None = None

    def update(self, task: Task, output: Tensor, y: Tensor, gives_probabilities: bool) -> None:
        if not self._named:
            return
        if task == "segmentation":  # a row for each pixel that counts
            task, output, y = "classification", output.movedim(1, -1)[y >= 0].squeeze(1), y[y >= 0]
            if not len(y):
                return
        output, y = output.clone(), y.clone()  # a metric may keep them
        if task != "regression":
            output, y = _probabilities(task, output, y, gives_probabilities)
            if task == "classification":
                output, y = output[y >= 0], y[y >= 0]
        elif output.ndim == 2 and output.shape[1] == 1:
            output, y = output.squeeze(1), y.squeeze(1)
        if self._form is None:
            self._build(task, output.shape[-1], output.device)
        for metric in self._metrics.values():
            binary = any(kind.__name__.startswith("Binary") for kind in type(metric).__mro__)
            metric.to(output.device).update(
                output[:, 1] if binary and task == "classification" else output, y
            )

    def state_dict(self) -> dict[str, Any]:
        states = {name: metric.metric_state for name, metric in self._metrics.items()}
        return {"form": self._form, "states": moved(states, torch.device("cpu"))}

    def load(self, states: Sequence[dict[str, Any]]) -> None:
        """Become the sum of these states."""
        states = [state for state in states if state["form"]]
        if not states:
            return
        task, width = states[0]["form"]
        self._build(task, width, torch.device("cpu"))
        for name, metric in self._metrics.items():
            saved = [state["states"][name] for state in states if name in state["states"]]
            for key, reduce in metric._reductions.items() if saved else ():
                setattr(metric, key, _merged([part[key] for part in saved], reduce))
            metric._update_count = len(saved)

    def figures(self) -> dict[str, float]:
        figures = {}
        for name, metric in self._metrics.items():
            is_auc = isinstance(choice := self._named[name], str) and choice == "auc"
            value = _defined_auc(metric) if is_auc else metric.compute()
            if value.numel() == 1:
                figures[name] = float(value)
            else:
                figures |= {f"{name}_{k}": part for k, part in enumerate(value.flatten().tolist())}
        return figures

    def _build(self, task: Task, width: int, device: torch.device) -> None:
        check_task(self._named, task)
        self._form = task, width
        for name, choice in self._named.items():
            metric = _by_name(choice, task, width) if isinstance(choice, str) else choice.clone()
            metric.reset()
            metric.distributed_available_fn = bool  # says no: `load` joins the ranks, even those with no rows
            if not (self._training and any(isinstance(part, list) for part in metric.metric_state.values())):
                self._metrics[name] = metric.to(device)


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
    counts = y.bincount(minlength=len(areas)) if y.ndim == 1 and len(areas) > 1 else y.sum(0).reshape(-1)
    return areas[(counts > 0) & (counts < len(y))].mean()


def _probabilities(task: Task, output: Tensor, y: Tensor, given: bool) -> tuple[Tensor, Tensor]:
    """`[N, K]` with whole labels. torchmetrics would guess, batch by batch, whether it was given logits."""
    if is_yes_or_no(task, output, y):
        yes = output if given else output.sigmoid()
        if task == "multilabel":
            return yes.reshape(len(y), -1), (y > 0.5).long().reshape(len(y), -1)
        return torch.stack([1 - yes.flatten(), yes.flatten()], 1), (y > 0.5).long().flatten()
    return output if given else output.softmax(1), y.argmax(1) if y.shape == output.shape else y


def _merged(values: list[Any], reduce: Any) -> Any:
    if isinstance(values[0], list):
        return [part for value in values for part in value]
    if len(values) == 1:
        return values[0]
    return reduce(torch.stack(values)) if reduce else torch.stack(values)


def _name_of(choice: object) -> str:
    if isinstance(choice, str):
        return choice
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(choice).__name__).lower()
