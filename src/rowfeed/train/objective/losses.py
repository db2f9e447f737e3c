"""What a loss takes, which labels it counts, and what it is a mean of."""

import copy
import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

from torch import Tensor, nn
from torch.nn import functional

from rowfeed.schema.features.media.mask import IGNORED
from rowfeed.train.objective.recording import Call, Recording, is_sum

Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]
Takes: TypeAlias = Literal["a score for each class", "logits", "probabilities", "amounts"]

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
        self.mean_of: Literal["rows", "labels", "counted labels"] = (
            "rows" if self.reduction == "batchmean" else "counted labels"
        )
        self._inner_weights: Tensor | None = None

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

    def learn(self, recording: Recording, result: Tensor, y: Tensor) -> None:
        self.is_unseen = False
        inner = inner_class_loss(recording)
        if inner and isinstance(ignored := inner.keywords.get("ignore_index"), int):
            self.ignored = ignored
        if inner and (inner.keywords["reduction"] == "mean" or recording.is_multiple(result, inner.result)):
            self._inner_weights = inner.keywords.get("weight")
        if result.ndim or not (last := recording.last_reduction(result, len(y))):
            return
        self.sums = self.sums or is_sum(last)
        if last.keywords.get("reduction") == "batchmean":
            self.mean_of = "rows"
        elif last.name == "mean" and not recording.picks(y):
            self.mean_of = "rows" if last.tensors[0].numel() == len(y) < y.numel() else "labels"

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


def inner_class_loss(recording: Recording) -> Call | None:
    """The first of torch's losses that was called with class numbers. They all take `ignore_index`."""
    calls = (call for call in recording.calls if {"ignore_index", "reduction"} <= call.keywords.keys())
    return next((call for call in calls if not call.tensors[-1].is_floating_point()), None)
