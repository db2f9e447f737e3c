"""`step=`: a user's function from the model and a batch to the loss."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from rowfeed.data.stock.models import logits_of
from rowfeed.errors import warn
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.objective.objective import Objective
from rowfeed.train.objective.outcome import Outcome, on_host
from rowfeed.train.step.calling import described

UserStep: TypeAlias = Callable[[Any, Any], Any]


class OwnStep:
    """With `shares_updates`, it matters to the weights what each batch's loss is a mean of."""

    def __init__(
        self, function: UserStep, objective: Objective, device: torch.device, half: torch.dtype | None
    ) -> None:
        self._function, self._objective, self._device, self._half = function, objective, device, half
        self._has_begun = self.shares_updates = False

    def __call__(self, model: nn.Module, batch: Any) -> Outcome:
        if self._has_begun:
            result = self._result(model, batch)
        else:
            with _noting_outputs(model) as places:
                result = self._result(model, batch)
            self._has_begun = True
            if isinstance(result, tuple) and len(result) == 3:
                self._objective.meaning.is_of_model = result[1].data_ptr() in map(Tensor.data_ptr, places)
        rows = count_rows(batch)
        if isinstance(result, tuple) and len(result) == 3:
            scored = self._objective.for_figures(*result[1:])
            return _outcome(result[0], rows, scored.mass)._replace(output=scored.output, y=scored.y)
        named: Any = {"loss": result} if isinstance(result, Tensor) else result
        if not (isinstance(named, Mapping) and isinstance(named.get("loss"), Tensor)):
            raise TypeError(
                'step= must return the loss, a dict of "loss" and other figures, or (loss, output, y), not '
                f"{described(result)}. It computes the loss only: fit does the backward pass and the update."
            )
        extras = {key: _detached(part) for key, part in named.items() if key != "loss" and _is_number(part)}
        if (count := extras.pop("mean_of", None)) is None and self.shares_updates:
            self._name_doubt(batch)
        # A batch's first tensor may be empty, and so not be its rows.
        return _outcome(named["loss"], rows, rows or 1 if count is None else count)._replace(
            extras=extras or None
        )

    def _result(self, model: nn.Module, batch: Any) -> Any:
        if self._half is None:
            return self._function(model, batch)
        with torch.autocast(self._device.type, self._half):
            return self._function(model, batch)

    def _name_doubt(self, batch: Any) -> None:
        parts = (
            batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, tuple | list) else ()
        )
        labels = (part for part in parts if isinstance(part, Tensor) and part.dtype == torch.int64)
        if any((part == IGNORED).any() for part in labels):
            self.shares_updates = False
            warn(
                f"Some labels are {IGNORED}, so the loss of step= may be a mean over the others, and batches "
                'are weighed by their rows in an update. Return {"loss": loss, "mean_of": count}, with the '
                "count of labels, or rows, that it is a mean of."
            )
        self.shares_updates &= self._device.type == "cpu"  # a look at each batch would wait for the device


def _outcome(loss: Tensor, rows: int, mass: float | Tensor) -> Outcome:
    """A mean over nothing is NaN, and counts for nothing."""
    loss, mass = loss.mean() if loss.ndim else loss, on_host(mass)
    return Outcome(loss if isinstance(mass, Tensor) or mass else loss.nan_to_num(), rows, mass)


@contextmanager
def _noting_outputs(model: nn.Module) -> Iterator[list[Tensor]]:
    outputs: list[Tensor] = []

    def note(_: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(main := logits_of(output), Tensor):
            outputs.append(main)

    with ExitStack() as stack:
        with suppress(RuntimeError):  # a scripted model takes no hook
            stack.enter_context(model.register_forward_hook(note))
        yield outputs


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) else value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, Tensor) and value.ndim == 0)
