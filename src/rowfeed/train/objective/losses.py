"""What a loss takes, which labels it counts, and what it is a mean of."""

import copy
import inspect
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.objective.divisors import divisor, is_sum
from rowfeed.train.objective.recording import Recording

Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]
Takes: TypeAlias = Literal["a score for each class", "logits", "probabilities", "amounts"]
MeanOf: TypeAlias = Literal["rows", "labels", "counted labels", "its own count"]
"""A loss that masks or weighs by hand has its own count, which is read from its calls on every batch."""

_TORCH_LOSSES: list[tuple[type[nn.Module], Any, Takes]] = [
    (nn.CrossEntropyLoss, functional.cross_entropy, "a score for each class"),
    (nn.NLLLoss, functional.nll_loss, "a score for each class"),
    (nn.BCEWithLogitsLoss, functional.binary_cross_entropy_with_logits, "logits"),
    (nn.BCELoss, functional.binary_cross_entropy, "probabilities"),
    (nn.MSELoss, functional.mse_loss, "amounts"),
    (nn.L1Loss, functional.l1_loss, "amounts"),
    (nn.SmoothL1Loss, functional.smooth_l1_loss, "amounts"),
    (nn.HuberLoss, functional.huber_loss, "amounts"),
]


class LossForm:
    """One of torch's usual losses tells it all at once, also as a subclass or a partial.

    Any other `is_own`, and tells it by the calls that it makes on its first batch: see `learn`. `given_as`
    is then what the loss of torch's takes to which it passes the output.
    """

    def __init__(self, loss: Loss | None) -> None:
        if isinstance(loss, type) or not (loss is None or callable(loss)):
            raise TypeError(f"loss= takes a function or an object such as nn.MSELoss(), not {loss!r}.")
        self.function = loss
        self._plain: Any = getattr(loss, "_orig_mod", loss)
        self._keywords = dict(loss.keywords) if isinstance(loss, partial) else {}
        core = loss.func if isinstance(loss, partial) else self._plain
        self.takes = self.given_as = takes_of(core)
        self.is_own = self.is_unseen = loss is not None and self.takes is None
        self.is_wrapped = loss is not None and not _is_torchs(self._plain)
        self.wants_index = self.takes == "a score for each class"
        self.wants_binary = self.takes in ("logits", "probabilities")
        self.reduction = self._setting("reduction") or "mean"
        self.sums = self.reduction == "sum"
        self.ignored: int = ignored if isinstance(ignored := self._setting("ignore_index"), int) else IGNORED
        self.mean_of: MeanOf = "rows" if self.reduction == "batchmean" else "counted labels"
        self.squashes = False  # the output itself, as by a sigmoid
        self._inner_weights: Tensor | None = None

    @property
    def is_watched(self) -> bool:
        return self.is_unseen or self.mean_of == "its own count"

    @property
    def counted_label(self) -> int:
        """One that it does not ignore."""
        return int(self.ignored == 0)

    @property
    def class_weights(self) -> Tensor | None:
        """Those by whose sum it divides."""
        weights: Tensor | None = self._setting("weight") if self.wants_index else self._inner_weights
        return weights

    @property
    def weights(self) -> dict[str, nn.Parameter]:
        """Its own parameters."""
        return dict(self._plain.named_parameters()) if isinstance(self._plain, nn.Module) else {}

    def unreduced(self, default: Loss) -> Loss:
        """The loss with `reduction="none"`, if it has that setting."""
        if self.function is None:
            return partial(default, reduction="none")  # type: ignore[call-arg]
        if hasattr(self._plain, "reduction") and not inspect.isroutine(self._plain):
            function = copy.copy(self._plain)
            function.reduction = "none"
            return function  # type: ignore[no-any-return]
        return partial(self._plain, reduction="none") if self._takes_reduction else self.function

    def learn(self, recording: Recording) -> None:
        """A loss of 0 or NaN tells too little, so the next batch is watched too."""
        result, inner = recording.result, recording.class_loss()
        self.is_unseen = not 0 < result.abs().sum() < math.inf
        if (padding := _padding(recording)) is not None:
            self.ignored = padding
        elif inner and isinstance(ignored := inner.keywords.get("ignore_index"), int):
            self.ignored = ignored
        if inner and (inner.keywords["reduction"] == "mean" or recording.is_multiple_of(inner.result)):
            self._inner_weights = inner.keywords.get("weight")
        if result.numel() > 1 or (result.ndim and len(recording.y) == 1):
            return
        if self.is_unseen:  # maybe no label counted
            counted = recording.y.masked_fill(recording.y == self.ignored, self.counted_label)
            self.sums = self.sums or is_sum(recording, counted)
        elif recording.calls:
            self.sums = is_sum(recording)
        self.mean_of = "counted labels" if self.sums else _mean_of(recording, self.mean_of)

    def _setting(self, name: str) -> Any:
        return self._keywords.get(name, getattr(self._plain, name, None))

    @cached_property
    def _takes_reduction(self) -> bool:
        is_function = not isinstance(self._plain, nn.Module)
        return is_function and "reduction" in inspect.signature(self._plain).parameters


def takes_of(loss: object) -> Takes | None:
    """A subclass with a `forward` of its own may do anything."""
    forward = getattr(type(loss), "forward", None)
    return next((takes for kind, own, takes in _TORCH_LOSSES if loss is own or forward is kind.forward), None)


def _is_torchs(loss: object) -> bool:
    return any(loss is function or type(loss) is kind for kind, function, _ in _TORCH_LOSSES)


def _mean_of(recording: Recording, otherwise: MeanOf) -> MeanOf:
    y, inner, count = recording.y, recording.class_loss(), divisor(recording)
    if count is None:
        return otherwise
    if inner and inner.keywords["reduction"] == "mean" and inner.tensors[-1].numel() == y.numel():
        return "its own count" if _masks(recording) else "counted labels"
    if isinstance(count, Tensor) or _masks(recording) or recording.has("item", "int"):
        return "its own count"
    if count in (y.numel(), recording.output.numel()):
        return "labels"
    return "rows" if count == len(y) else otherwise


def _masks(recording: Recording) -> bool:
    indexings = (call.arguments[1] for call in recording.calls if call.name == "getitem")
    parts = (part for index in indexings for part in (index if isinstance(index, tuple) else (index,)))
    is_masked = any(isinstance(part, Tensor) and part.dtype == torch.bool for part in parts)
    return is_masked or recording.has("masked_select", "nonzero")


def _padding(recording: Recording) -> int | None:
    """The class that `y != pad` leaves out, where the loss divides by the count of the others."""
    y, count = recording.y, divisor(recording)
    for call in recording.calls if count is not None and not y.is_floating_point() else ():
        is_of_labels = call.name == "ne" and call.arguments[0].data_ptr() == y.data_ptr()
        if is_of_labels and isinstance(call.number, int) and abs(call.result.sum() - count) < 0.5:
            return call.number
    return None
