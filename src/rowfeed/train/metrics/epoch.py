"""An epoch's running figures, kept without waiting on the device each step."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rowfeed.errors import warn
from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.metrics.metrics import Metrics, are_for_masks, check_task
from rowfeed.train.metrics.positive_class import PositiveClass
from rowfeed.train.metrics.scores import USUAL_SCORES, added, class_numbers, is_yes_or_no, score_sums, scores
from rowfeed.train.objective.objective import Objective
from rowfeed.train.objective.outcome import Outcome
from rowfeed.train.objective.shaping import labels_outside

BUFFERED_BATCHES = 32
_CACHED_VALUES = 1 << 13  # more small batches are held, while they stay in the processor's cache
HELD_VALUES = 1 << 17
_MASS = ""  # a key that no figure has


class ScoreBuffer:
    """Gives `score` the rows of many batches at once, in buffers that it then writes over.

    On small batches, scoring each by itself would cost a tenth of the step.

    Keeping the batches' own tensors instead would fragment the heap, which slows the model's next steps.
    """

    def __init__(self, score: Callable[[Tensor, Tensor], None]) -> None:
        self._score = score
        self._form: object = None
        self._buffers: list[Tensor] = []
        self._slots: list[tuple[Tensor, Tensor]] = []
        self._count = 0

    def add(self, output: Tensor, y: Tensor) -> None:
        output, y = output.data, y.data if y.requires_grad else y  # quicker than `detach`
        form = output.shape, y.shape, y.dtype
        if form != self._form or not self._slots:
            self.flush()
            size = max(1, output.numel())
            room = min(max(BUFFERED_BATCHES, _CACHED_VALUES // max(32, size)), HELD_VALUES // size)
            is_repeat, self._form, self._slots = form == self._form, form, []
            if room < 2 or not is_repeat:
                self._score(output, y)
                return
            self._buffers = [part.new_empty((room, *part.shape)) for part in (output, y)]
            self._slots = list(zip(*map(torch.unbind, self._buffers), strict=True))
        output_slot, y_slot = self._slots[self._count]
        output_slot.copy_(output)
        y_slot.copy_(y)
        self._count += 1
        if self._count == len(self._slots):
            self.flush()

    def flush(self) -> None:
        if count := self._count:
            self._count = 0
            self._score(*(buffer[:count].flatten(0, 1) for buffer in self._buffers))


class EpochMetrics:
    """Means over rows, or over each `future` step of windows.

    `spoiled` is the first loss that was not finite, after its step.
    """

    def __init__(
        self, objective: Objective, metrics: Mapping[str, Any], *, training: bool, future: int | None = None
    ) -> None:
        self._meaning = meaning = objective.meaning
        if are_for_masks(metrics) and meaning.task in (None, "classification") and not meaning.classes:
            meaning.task = "segmentation"  # of a user's own data set, which has no schema to say so
        if meaning.task:
            check_task(metrics, meaning.task)
        self._objective, self._named, self._training = objective, metrics, training
        self._future, self.positive_class = future, PositiveClass(meaning, metrics)
        self.reset()

    def reset(self) -> None:
        self.spoiled: tuple[int, float] | None = None
        self._batches = 0
        self._is_unknown = False  # how the outputs answer the labels
        self._loss = self._mass = 0.0
        self._extras: dict[str, list[float]] = {}
        self._sums: Tensor | None = None
        self._metrics = Metrics(self._named, self._training)
        self._unread: list[dict[str, Any]] = []
        self._held = ScoreBuffer(self._score)

    @property
    def loss(self) -> float:
        """The mean so far. On a device it may be some batches behind."""
        return self._loss / self._mass if self._mass else math.nan

    def add(self, outcome: Outcome) -> None:
        loss, rows, mass, output, y, extras, is_sum = outcome
        if is_sum:
            loss, mass = loss.detach() / max(1, rows), rows
        if extras is None and loss.is_cpu:
            self._count(loss.item(), float(mass))
        else:
            self._unread.append({"loss": loss.detach(), _MASS: mass, **(extras or {})})
            if loss.is_cpu or len(self._unread) == BUFFERED_BATCHES:
                self._read()
        if output is None or y is None:
            return
        if self._metrics.takes_joined_batches:
            self._held.add(output, y)
        else:
            self._score(output.detach(), y.detach())

    def settle(self) -> None:
        """Wait for the device, and count all that was added."""
        self._read()
        self._held.flush()

    def state_dict(self) -> dict[str, Any]:
        self.settle()
        return {
            "task": self._meaning.task,
            "batches": self._batches,
            "unknown": self._is_unknown,
            "loss": self._loss,
            "mass": self._mass,
            "extras": self._extras,
            "sums": None if self._sums is None else self._sums.cpu(),
            "metrics": self._metrics.state_dict(),
        }

    def load(self, states: Sequence[dict[str, Any]]) -> None:
        """Become the sum of these states."""
        self.reset()
        self._metrics.load([state["metrics"] for state in states])
        for state in states:
            self._meaning.task = self._meaning.task or state["task"]
            self._batches = max(self._batches, state["batches"])
            self._is_unknown |= state.get("unknown", False)
            self._loss += state["loss"]
            self._mass += state["mass"]
            for name, (total, mass) in state["extras"].items():
                self._count_extra(name, total, mass)
            if state["sums"] is not None:
                self._sums = added(self._sums, state["sums"])

    def figures(self, rank_group: RankGroup) -> dict[str, float]:
        """The figures over all ranks, or none if no rank had a batch. The sums then start again."""
        self.load(rank_group.share(self.state_dict()))
        if not self._batches:
            return {}
        figures = {"loss": self.loss}
        figures |= {name: total / mass for name, (total, mass) in self._extras.items() if mass}
        if self._sums is not None and (task := self._meaning.task):
            found = scores(task, self._sums)
            check_task(self._named, task)
            figures |= {name: found[name] for name in USUAL_SCORES[task] if not self._is_unknown}
            figures |= {name: found[choice] for name, choice in self._named.items() if _is_in(choice, found)}
        elif self._named:
            raise ValueError(
                "metrics= needs an output that matches the labels. With step=, return (loss, output, y)."
            )
        if self._named and self._is_unknown:
            warn(
                "metrics= compares the outputs with the labels as they are, and this loss does not, so those "
                "figures may mean nothing. Have step= return (loss, output, y) with an output that answers "
                'y. If it does already, say so with outputs="logits", "probabilities" or "amounts".'
            )
        self._meaning.name_doubts()
        self.positive_class.name_doubt()
        figures |= self._metrics.figures()
        self.reset()
        return figures

    def _count(self, loss: float, mass: float) -> None:
        self._batches += 1
        self._loss += loss * mass
        self._mass += mass
        if not math.isfinite(loss) and self.spoiled is None:
            self.spoiled = self._batches, loss

    def _count_extra(self, name: str, total: float, mass: float) -> None:
        sums = self._extras.setdefault(name, [0.0, 0.0])
        sums[0] += total
        sums[1] += mass

    def _read(self) -> None:
        """Fetch the waiting numbers in one copy."""
        unread, self._unread = self._unread, []
        waiting = [value for entry in unread for value in entry.values() if _is_on_device(value)]
        fetched = iter(torch.stack([value.float() for value in waiting]).tolist() if waiting else ())
        for entry in unread:
            numbers = {name: next(fetched) if _is_on_device(v) else _number(v) for name, v in entry.items()}
            mass = numbers.pop(_MASS)
            self._count(numbers.pop("loss"), mass)
            for name, value in numbers.items():
                self._count_extra(name, value * mass, mass)

    def _score(self, output: Tensor, y: Tensor) -> None:
        task, given = self._meaning.task, self._meaning.gives_probabilities
        assert task
        if output.shape == y.shape and y.shape[1:2] == (self._future,):
            output, y = output.flatten(0, 1), y.flatten(0, 1)
        self._meaning.see_values(output)
        self._is_unknown |= self._meaning.outputs == "other"
        labels = y
        if task in ("classification", "multilabel"):
            are_answers = is_yes_or_no(task, output, y)
            self._check_labels(output, y, are_answers)
            if output.shape == y.shape and not are_answers:  # a share for each class
                labels = class_numbers(y)
            elif (ignored := self._objective.loss.ignored) >= 0:  # figures leave out the negative ones
                labels = y = y.masked_fill(y == ignored, IGNORED)
            self.positive_class.see(labels)
        if (sums := score_sums(task, output, labels, given)) is not None:
            self._sums = sums if self._sums is None else added(sums, self._sums)
        self._metrics.update(task, output, y, given)

    def _check_labels(self, output: Tensor, y: Tensor, are_answers: bool) -> None:
        loss = self._objective.loss
        if loss.is_own and (y.is_cpu or self._sums is None):
            # A user's loss may number them in any way. A negative class can only be one to ignore.
            outputs, labels = (1, y) if are_answers else (output.shape[1], y.clamp_min(0))
            self._is_unknown |= bool(len(labels_outside(labels, outputs, loss.ignored)))
        elif are_answers and y.is_cpu and self._meaning.task == "classification":
            self._objective.shaping.check_labels(y, 1)  # binary cross-entropy takes any number


def counted_by_labels(state: dict[str, Any], rows: int) -> dict[str, Any]:
    """Release 0.1 weighed the loss of several labels to a row by the `rows`, and not by the labels."""
    if state["sums"] is None or state["task"] not in ("regression", "multilabel") or state["extras"]:
        return state
    width = float(state["sums"][0].sum()) / max(1, rows)
    return state | {"loss": state["loss"] * width, "mass": state["mass"] * width}


def _is_on_device(value: object) -> bool:
    return isinstance(value, Tensor) and not value.is_cpu


def _number(value: Any) -> float:
    return float(value.item() if isinstance(value, Tensor) else value)


def _is_in(choice: object, found: Mapping[str, float]) -> bool:
    return isinstance(choice, str) and choice in found
