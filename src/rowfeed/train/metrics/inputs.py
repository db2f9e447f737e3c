"""A batch's outputs and labels, in the form that each torchmetrics object is defined on."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.target import Task
from rowfeed.train.metrics.objects import innermost, is_a, is_binary, package_of, parts_of, wrappers_of
from rowfeed.train.metrics.scores import class_numbers, is_yes_or_no
from rowfeed.train.objective.outcome import at_least_float32

# Their figures depend on the order of the scores alone.
_RANKING = (
    *(
        f"{task}{kind}"
        for task in ("Binary", "Multiclass", "Multilabel")
        for kind in ("AUROC", "AveragePrecision", "EER", "LogAUC")
    ),
    "MultilabelCoverageError",
    "MultilabelRankingAveragePrecision",
    "MultilabelRankingLoss",
)
# With one output, these take no notice of the rows and columns that the values lie in.
_SHAPELESS = ("MeanSquaredError", "MeanAbsoluteError", "MeanSquaredLogError", "PeakSignalNoiseRatio")
_OF_CLASSES = ("torchmetrics.classification.", "torchmetrics.clustering.", "torchmetrics.nominal.")


def takes_sequences(metric: Any) -> bool:
    """Whether tokens or pixels must stay in their rows, rather than each be a row."""
    return bool(
        getattr(metric, "takes_sequences", False)
        or getattr(metric, "multidim_average", None) == "samplewise"
        or is_a(metric, "MulticlassExactMatch")
    )


class Receiver:
    """`outer` is updated, and the batch ends in `metric`, which may be the same object."""

    def __init__(self, outer: Any) -> None:
        self.outer, self.metric, self.wrappers = outer, innermost(outer)[0], wrappers_of(outer)
        self.transforms_outputs = self._transforms("transform_pred")
        self.transforms_labels = self._transforms("transform_target")
        self.takes_amounts = package_of(self.metric) in ("regression", "image", "audio")
        # A user's metric may derive from, or hold, one of torchmetrics' that takes only whole labels.
        kinds = (kind for part in parts_of(self.metric).values() for kind in type(part).__mro__)
        self.counts_classes = any(kind.__module__.startswith(_OF_CLASSES) for kind in kinds)

    def _transforms(self, method: str) -> bool:
        given = (getattr(part, method) for part in self.wrappers if is_a(part, "MetricInputTransformer"))
        return any(getattr(each, "__qualname__", "") != f"MetricInputTransformer.{method}" for each in given)


class MetricInputs:
    """`task` is never "segmentation". `has_positions` says whether each token or pixel has a class.

    Classes are given as probabilities: torchmetrics would guess, batch by batch, whether it has logits.
    Labels are rounded only for the metrics that count classes.
    """

    def __init__(self, task: Task, output: Tensor, y: Tensor, gives_probabilities: bool) -> None:
        if output.is_floating_point():
            output = at_least_float32(output)
        self.task: Task = "classification" if task == "segmentation" else task
        self.has_positions = self.task == "classification" and output.ndim == y.ndim + 1 > 2
        self._given, self._raw_y = gives_probabilities, y
        self._has_one_output = False
        if self.task == "regression":
            if output.ndim == 2 and output.shape[1] == 1:
                output, y = output.squeeze(1), y.reshape(-1) if y.numel() == len(y) else y
        elif self.task == "multilabel":
            y = (y > 0.5).long()
        elif self.has_positions:
            self._has_one_output = output.shape[1] == 1
            output = self._as_two_classes(output[:, 0]) if self._has_one_output else output
        elif is_yes_or_no(task, output, y):
            output, y = self._as_two_classes(output.flatten()), y.flatten()
            self._has_one_output, self._raw_y = True, y
            y = (y > 0.5).long().masked_fill(y.long() == IGNORED, IGNORED)
        elif y.shape == output.shape:
            y = class_numbers(y)
        self._output, self._y = output, y

    @property
    def width(self) -> int:
        """The number of classes or labels."""
        return math.prod(self._output.shape[1:]) if self.task == "multilabel" else self._rows[0].shape[-1]

    @property
    def rows(self) -> int:
        """How many count. Each token or pixel is one."""
        return len(self._rows[1])

    def for_metric(self, receiver: Receiver) -> tuple[Tensor, Tensor]:
        """What to call its `update` with. Neither shares memory with the batch, as a metric may keep them."""
        metric, is_raw = receiver.metric, receiver.transforms_outputs
        if self.task == "regression":
            return self._rows
        if self.has_positions and takes_sequences(metric):
            scores, y = self._sequences(metric, is_raw)
        else:
            scores, y = self._rows[0] if is_raw else self._scores_for(receiver), self._labels_for(receiver)
            if self.task == "multilabel":
                return self._for_labels(receiver, scores, y)
            if is_a(metric, "Perplexity"):
                return scores[None], y[None]
        if is_raw or receiver.takes_amounts:
            return scores[:, 1] if self._has_one_output else scores, y
        return scores[:, 1] if is_binary(metric) and scores.shape != y.shape else scores, y

    def _scores_for(self, receiver: Receiver) -> Tensor:
        outer, metric = receiver.outer, receiver.metric
        if _ranks(metric) and (outer is metric or is_a(outer, "BootStrapper")):
            return self._ranking_scores
        if self.task == "multilabel":
            return self._probabilities
        if is_a(metric, "Perplexity"):
            return self._logits
        if package_of(metric) == "clustering":
            is_of_points = is_a(metric, "CalinskiHarabaszScore", "DaviesBouldinScore", "DunnIndex")
            return self._rows[0] if is_of_points else self._rows[0].argmax(1)
        if outer is metric and package_of(metric) and (getattr(metric, "top_k", None) or 1) > 1:
            return self._rows[0]  # the probabilities of the later classes may all be 0
        return self._probabilities

    def _labels_for(self, receiver: Receiver) -> Tensor:
        """A user's metric or transform gets whole numbers wherever that loses nothing."""
        whole = self._rows[1]
        if receiver.takes_amounts:
            return self._unrounded.to(self._output.dtype)
        if receiver.counts_classes and not receiver.transforms_labels:
            return whole
        given = self._unrounded
        if given.shape != whole.shape:  # a share for each class
            return given if receiver.transforms_labels else whole
        return whole if ((given == whole) | (given < 0)).all() else given

    @cached_property
    def _unrounded(self) -> Tensor:
        if self.task == "multilabel":
            return self._raw_y.clone(memory_format=torch.contiguous_format)
        return self._raw_y[self._y >= 0]

    @cached_property
    def _rows(self) -> tuple[Tensor, Tensor]:
        if self.task != "classification":
            output, y = (
                part.clone(memory_format=torch.contiguous_format) for part in (self._output, self._y)
            )
            return output, y
        counts = self._y >= 0
        return self._output.movedim(1, -1)[counts], self._y[counts]

    @cached_property
    def _probabilities(self) -> Tensor:
        output = self._rows[0]
        if self._given:
            return output
        return output.sigmoid() if self.task == "multilabel" else _class_probabilities(output)

    @cached_property
    def _logits(self) -> Tensor:
        return self._rows[0].log() if self._given else self._rows[0]

    @cached_property
    def _ranking_scores(self) -> Tensor:
        """From 0 to 1, in the order of the true probabilities, which in floats reach 1 from a logit of 17."""
        output = self._rows[0]
        if self._given:
            return output
        logits = (output.cpu() if output.is_mps else output).double()
        if self.task == "classification":
            # Rounded, as the last bit of an exponential can differ between rows that are equal.
            logits = _log_odds(logits).to(output.dtype).double()
        logits = logits.clamp(-1e300, 1e300)
        return 0.5 + 0.5 * logits / (1 + logits.abs())

    def _for_labels(self, receiver: Receiver, scores: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        metric = receiver.metric
        if (ignored := getattr(metric, "ignore_index", None)) is not None:
            y = y.masked_fill((self._raw_y == ignored) | (self._raw_y == IGNORED), ignored)
        elif receiver.transforms_labels or receiver.takes_amounts:
            counts = self._counted_labels(receiver)
            scores, y = scores[counts], y[counts]
            if counts.ndim > 1 or not len(y):
                return scores, y
        elif y.is_floating_point():
            y = y.clamp_min(0)  # as rounding does to an ignored label
        if (
            receiver.transforms_outputs
            or receiver.transforms_labels
            or package_of(metric) in ("image", "audio")
        ):
            return scores, y
        if scores.ndim > 2 and getattr(metric, "num_labels", self.width) != self.width:
            return scores, y  # labels are the second axis
        return scores.reshape(len(y), -1), y.reshape(len(y), -1)

    def _counted_labels(self, receiver: Receiver) -> Tensor:
        """A mask of the rows, or of the single labels if a row counts only in part."""
        metric, counts = receiver.metric, self._raw_y >= 0
        rows = counts.reshape(len(counts), -1).any(1)
        if counts[rows].all():
            return rows
        has_axes = (
            takes_sequences(metric)
            or getattr(metric, "num_outputs", 1) > 1
            or getattr(metric, "dim", None) is not None
            or any(is_a(part, "MultioutputWrapper") for part in receiver.wrappers)
        )
        if has_axes or not (is_binary(metric) or is_a(metric, *_SHAPELESS)):
            raise ValueError(
                f"Some of a row's labels are ignored, and this {type(metric).__name__} takes whole rows. "
                "Pass a metric that takes each value by itself, such as MeanSquaredError()."
            )
        return counts

    def _sequences(self, metric: Any, is_raw: bool) -> tuple[Tensor, Tensor]:
        """`[B, C, ...]` and `[B, ...]`. Labels that do not count are the metric's `ignore_index`."""
        output, y = self._output, self._y
        if getattr(metric, "multidim_average", None) == "global":  # or a row of padding would be a match
            counts = (y >= 0).flatten(1).any(1)
            output, y = output[counts], y[counts]
        ignored = getattr(metric, "ignore_index", None)
        y = y.masked_fill(y < 0, IGNORED if ignored is None else ignored)
        return output.clone() if self._given or is_raw else _class_probabilities(output), y

    def _as_two_classes(self, yes: Tensor) -> Tensor:
        return torch.stack([1 - yes if self._given else torch.zeros_like(yes), yes], 1)


def _ranks(metric: Any) -> bool:
    is_unchanged = package_of(metric) and package_of(metric, "compute")
    return bool(is_a(metric, *_RANKING) and is_unchanged and getattr(metric, "thresholds", None) is None)


def _class_probabilities(logits: Tensor) -> Tensor:
    if logits.shape[1] != 2:
        return logits.softmax(1)
    lead = logits[:, 1] - logits[:, 0]  # unlike a softmax, a sigmoid takes a logit that is infinite
    return torch.stack([(-lead).sigmoid(), lead.sigmoid()], 1)


def _log_odds(logits: Tensor) -> Tensor:
    """Of each class against all others, for `[N, C]`."""
    if logits.shape[1] == 2:
        return logits - logits.flip(1)
    top = logits.argmax(1, keepdim=True)
    logs = logits.log_softmax(1)
    # 1 - p has lost its digits only for the likeliest class.
    others = logs.scatter(1, top, -math.inf).logsumexp(1, keepdim=True)
    return logs - (-logs.exp()).log1p().scatter(1, top, others)
