"""A batch that is one dict with `labels`, as transformers takes it, made into `(x, y)`."""

import inspect
from typing import Any

from torch import Tensor, nn

from rowfeed.data.stock.model_arguments import shifted
from rowfeed.data.stock.models import is_causal, is_encoder_decoder, is_transformers
from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.objective.outcome import signed
from rowfeed.train.step.calling import unwrapped


class NamedLabels:
    """For one model. `y` has the label of each of its outputs, so a causal model's are shifted here."""

    def __init__(self) -> None:
        self._shifts: bool | None = None
        self._passes = False

    def pair(self, model: nn.Module, batch: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        x, labels = dict(batch), batch["labels"]
        if not isinstance(labels, Tensor):
            return x, labels
        x["labels"] = labels = signed(labels)
        if self._shifts is None:
            self._settle(unwrapped(model), x.get("input_ids"), labels)
        if not self._passes:
            del x["labels"]
        return x, shifted(labels) if self._shifts else labels

    def _settle(self, model: nn.Module, ids: Tensor | None, labels: Tensor) -> None:
        """A decoder is given the labels, as it makes its inputs from them."""
        if is_transformers(model):
            self._shifts, self._passes = is_causal(model), is_encoder_decoder(model)
            return
        if ids is None or ids.shape != labels.shape or labels.ndim != 2:
            self._shifts = False
        elif (learnt := labels != IGNORED).any():
            # Labels that repeat the inputs can only be meant for the tokens before them.
            self._shifts = bool((labels == ids)[learnt].all())
        if parameter := inspect.signature(model.forward).parameters.get("labels"):
            self._passes = self._shifts is False or parameter.default is parameter.empty
