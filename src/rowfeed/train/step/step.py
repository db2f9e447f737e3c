"""The step: from a model and a batch to a loss. This is the part that `step=` replaces."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from rowfeed.data.stock.model_arguments import refuse_preferences
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.train.architectures.ensemble import Ensemble
from rowfeed.train.changed.sampling import changes_batches
from rowfeed.train.loop.batches import schema_of
from rowfeed.train.objective.objective import Objective
from rowfeed.train.objective.outcome import Outcome
from rowfeed.train.step.calling import Forward
from rowfeed.train.step.devices import may_reuse_memory, moved
from rowfeed.train.step.named_labels import NamedLabels
from rowfeed.train.step.transcripts import Transcripts

UserStep: TypeAlias = Callable[[Any, Any], Any]

_HALVES = (torch.float16, torch.bfloat16)


class Step:
    """Runs the model on `x` and the objective on its output, or calls the user's function instead.

    `data` is where its batches will come from.
    """

    def __init__(
        self,
        objective: Objective,
        device: torch.device,
        half: torch.dtype | None,
        own: UserStep | None,
        data: object = None,
    ) -> None:
        self.objective, self.device, self.half, self.own = objective, device, half, own
        self._forward, self._reused = Forward(), may_reuse_memory(data)
        self._labels, self._schema = NamedLabels(), schema_of(data)
        objective.to(device)
        objective.has_plain_labels = bool(self._schema and self._schema.target) and not changes_batches(data)

    def __call__(self, model: nn.Module, batch: Any) -> Outcome:
        if self.own is not None:
            return self._call_own(self.own, model, batch)
        if not (isinstance(batch, tuple | list) and 2 <= len(batch) <= 3):
            transcripts = Transcripts.of(model, self._schema)
            if transcripts and isinstance(batch, Mapping) and "labels" in batch:
                return self._transcribed(transcripts, model, batch)
            batch = self._as_pair(model, batch)
        device, reused = self.device, self._reused
        x, y = moved(batch[0], device, reused), moved(batch[1], device, reused)
        if not (isinstance(y, Tensor) and y.ndim):
            raise TypeError(
                f"A batch's y must be a tensor with a label for each row, not {_described(y)}. If these are "
                "single samples, pass rf.from_dataset(samples) or rf.from_generator(function). For labels of "
                "another kind, pass step=."
            )
        w = moved(batch[2], device, reused) if len(batch) == 3 else None
        if model.training and isinstance(model, Ensemble):
            return self._by_member(model, x, y, w)
        if self.half is None:
            output = self._forward(model, x)
            if output.ndim == 3 and output.dtype in _HALVES and not y.is_floating_point():
                output = output.float()  # a softmax over a vocabulary needs the precision
        else:
            with torch.autocast(device.type, self.half):
                output = self._forward(model, x)
            output = output.float()
        return self.objective(output, y, w, batch[1] if isinstance(batch[1], Tensor) else y)

    def _by_member(self, model: Ensemble, x: Any, y: Tensor, w: Tensor | None) -> Outcome:
        """Each member answers for itself. By the loss of their mean they would be one wider network."""
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            outputs = model.each_member(model.usual_form(x))
        members, rows = outputs.shape[:2]
        if self.objective.loss.function is None and outputs.requires_grad:
            # As if each label had the deviation 1. Adam stalls on the gradients of amounts like 1e10 or 1e-6.
            scale = model.outputs.scale
            outputs.register_hook(lambda gradient: gradient / scale / scale)  # type: ignore[no-untyped-call]
        y, w = torch.cat([y] * members), None if w is None else torch.cat([w] * members)
        outcome = self.objective(outputs.flatten(0, 1), y, w, y)
        assert outcome.output is not None and outcome.y is not None
        mean = torch.unflatten(outcome.output.detach(), 0, (members, rows)).mean(0)
        return outcome._replace(rows=rows, mass=outcome.mass / members, output=mean, y=outcome.y[:rows])

    def _transcribed(self, transcripts: Transcripts, model: nn.Module, batch: Mapping[str, Any]) -> Outcome:
        if self.objective.loss.function is not None:
            raise ValueError(
                "A transcript is learnt by CTC, so leave loss= out. For another loss, pass step=."
            )
        x = moved(dict(batch), self.device, self._reused)
        labels = x.pop("labels")
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            logits = self._forward(model, x)
        return transcripts.outcome(logits, x, labels, is_scored=not model.training)

    def _as_pair(self, model: nn.Module, batch: Any) -> tuple[Any, Any]:
        if isinstance(batch, Mapping):
            refuse_preferences(batch, "Pass step= to compute it")
            if "labels" in batch:
                return self._labels.pair(model, moved(batch, self.device, self._reused))
        raise ValueError(
            f'Each batch must be (x, y) or (x, y, w), or a dict with "labels", and one is '
            f"{_described(batch)}. Name the label with label= when reading, or pass step= to compute the "
            "loss yourself."
        )

    def _call_own(self, own: UserStep, model: nn.Module, batch: Any) -> Outcome:
        batch = moved(batch, self.device, self._reused)
        if self.half is None:
            result = own(model, batch)
        else:
            with torch.autocast(self.device.type, self.half):
                result = own(model, batch)
        rows = count_rows(batch)
        mass = rows or 1  # its first tensor may be empty, and not the batch
        if isinstance(result, Tensor):
            return Outcome(result.mean() if result.ndim else result, rows, mass)
        if isinstance(result, Mapping) and isinstance(loss := result.get("loss"), Tensor):
            extras = {
                key: _detached(part) for key, part in result.items() if key != "loss" and _is_number(part)
            }
            return Outcome(loss.mean(), rows, mass, extras=extras)
        if isinstance(result, tuple) and len(result) == 3:
            loss, output, y = result
            scored = self.objective.for_figures(output, y)
            return Outcome(loss.mean(), rows, mass, scored.output, scored.y)
        raise TypeError(
            'step= must return the loss, a dict of "loss" and other figures, or (loss, output, y), '
            f"not {_described(result)}. It computes the loss only: fit does the backward pass and the update."
        )


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) else value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, Tensor) and value.ndim == 0)


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of the shape {list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"of the type {type(value).__name__}"
