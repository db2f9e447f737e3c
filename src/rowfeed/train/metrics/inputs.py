"""A batch's outputs and labels, in the form that each torchmetrics object is defined on."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from rowfeed.schema.features.media.mask import IGNORED
from rowfeed.schema.features.target import Task
from rowfeed.train.metrics.objects import innermost, is_a, is_binary, package_of
from rowfeed.train.metrics.scores import is_yes_or_no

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


def takes_sequences(metric: Any) -> bool:
    """Whether tokens or pixels must stay in their rows, rather than each be a row."""
    return bool(
        getattr(metric, "takes_sequences", False)
        or getattr(metric, "multidim_average", None) == "samplewise"
        or is_a(metric, "MulticlassExactMatch")
    )


class MetricInputs:
    """`task` is never "segmentation". `has_positions` says whether each token or pixel has a class.

    Classes are given as probabilities: torchmetrics would guess, batch by batch, whether it has logits.
    """

    def __init__(self, task: Task, output: Tensor, y: Tensor, gives_probabilities: bool) -> None:
        if output.is_floating_point():
            output = output.to(torch.promote_types(output.dtype, torch.float32))
        self.task: Task = "classification" if task == "segmentation" else task
        self.has_positions = self.task == "classification" and output.ndim == y.ndim + 1 > 2
        self._given, self._raw_y = gives_probabilities, y
        if self.task == "regression":
            if output.ndim == 2 and output.shape[1] == 1:
                output, y = output.squeeze(1), y.reshape(-1) if y.numel() == len(y) else y
        elif self.task == "multilabel":
            y = (y > 0.5).long()
        elif self.has_positions:
            output = self._as_two_classes(output[:, 0]) if output.shape[1] == 1 else output
        elif is_yes_or_no(task, output, y):
            output, y = self._as_two_classes(output.flatten()), y.flatten()
            y = (y > 0.5).long().masked_fill(y.long() == IGNORED, IGNORED)
        elif y.shape == output.shape:
            y = y.argmax(1)
        self._output, self._y = output, y

    @property
    def width(self) -> int:
        """The number of classes or labels."""
        return math.prod(self._output.shape[1:]) if self.task == "multilabel" else self._rows[0].shape[-1]

    @property
    def rows(self) -> int:
        """How many count. Each token or pixel is one."""
        return len(self._rows[1])

    def for_metric(self, receiver: Any) -> tuple[Tensor, Tensor]:
        """What to call its `update` with. Neither shares memory with the batch, as a metric may keep them."""
        metric = innermost(receiver)[0]
        if self.task == "regression":
            return self._rows
        ranks = _ranks(metric) and (receiver is metric or is_a(receiver, "BootStrapper"))
        if self.task == "multilabel":
            return self._for_labels(metric, ranks)
        if self.has_positions and takes_sequences(metric):
            scores, y = self._sequences(metric)
        elif is_a(metric, "Perplexity"):
            return self._logits[None], self._rows[1][None]
        elif package_of(metric) == "clustering":
            is_of_points = is_a(metric, "CalinskiHarabaszScore", "DaviesBouldinScore", "DunnIndex")
            return self._rows if is_of_points else (self._rows[0].argmax(1), self._rows[1])
        elif receiver is metric and package_of(metric) and (getattr(metric, "top_k", None) or 1) > 1:
            scores, y = self._rows  # the probabilities of the later classes may all be 0
        else:
            scores, y = self._ranking_scores if ranks else self._probabilities, self._rows[1]
        return scores[:, 1] if is_binary(metric) else scores, y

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

    def _for_labels(self, metric: Any, ranks: bool) -> tuple[Tensor, Tensor]:
        scores, y = self._ranking_scores if ranks else self._probabilities, self._rows[1]
        if (ignored := getattr(metric, "ignore_index", None)) is not None:
            y = y.masked_fill((self._raw_y == ignored) | (self._raw_y == IGNORED), ignored)
        if scores.ndim > 2 and getattr(metric, "num_labels", self.width) != self.width:
            return scores, y  # labels are the second axis
        return scores.reshape(len(y), -1), y.reshape(len(y), -1)

    def _sequences(self, metric: Any) -> tuple[Tensor, Tensor]:
        """`[B, C, ...]` and `[B, ...]`. Labels that do not count are the metric's `ignore_index`."""
        output, y = self._output, self._y
        if getattr(metric, "multidim_average", None) == "global":  # or a row of padding would be a match
            counts = (y >= 0).flatten(1).any(1)
            output, y = output[counts], y[counts]
        ignored = getattr(metric, "ignore_index", None)
        y = y.masked_fill(y < 0, IGNORED if ignored is None else ignored)
        return output.clone() if self._given else _class_probabilities(output), y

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
