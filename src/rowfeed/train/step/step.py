"""The step: from a model and a batch to a loss. This is the part that `step=` replaces."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rowfeed.data.stock.model_arguments import refuse_preferences
from rowfeed.train.architectures.ensemble import Ensemble
from rowfeed.train.changed.sampling import changes_batches
from rowfeed.train.loop.given import schema_of
from rowfeed.train.objective.objective import Objective
from rowfeed.train.objective.outcome import Outcome
from rowfeed.train.step.calling import Forward, described
from rowfeed.train.step.devices import may_reuse_memory, moved
from rowfeed.train.step.members import by_member
from rowfeed.train.step.named_labels import NamedLabels
from rowfeed.train.step.own_step import OwnStep, UserStep
from rowfeed.train.step.transcripts import Transcripts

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
        self.objective, self.device, self.half = objective, device, half
        self.own = None if own is None else OwnStep(own, objective, device, half)
        self._forward, self._reused = Forward(), may_reuse_memory(data)
        self._labels, self._schema = NamedLabels(), schema_of(data)
        objective.to(device)
        objective.has_plain_labels = bool(self._schema and self._schema.target) and not changes_batches(data)

    @property
    def weighs_rows_alike(self) -> bool:
        """Whether batches of as many rows are sure to have the same mass."""
        is_weighed = self._schema and self._schema.weight
        return self.own is None and self.objective.counts_every_label and not is_weighed

    def __call__(self, model: nn.Module, batch: Any) -> Outcome:
        if self.own is not None:
            return self.own(model, moved(batch, self.device, self._reused))
        if not (isinstance(batch, tuple | list) and 2 <= len(batch) <= 3):
            transcripts = Transcripts.of(model, self._schema)
            if transcripts and isinstance(batch, Mapping) and "labels" in batch:
                return self._transcribed(transcripts, model, batch)
            batch = self._as_pair(model, batch)
        device, reused = self.device, self._reused
        x, y = moved(batch[0], device, reused), moved(batch[1], device, reused)
        if not (isinstance(y, Tensor) and y.ndim):
            raise TypeError(
                f"A batch's y must be a tensor with a label for each row, not {described(y)}. If these are "
                "single samples, pass rf.from_dataset(samples) or rf.from_generator(function). For labels of "
                "another kind, pass step=."
            )
        w = moved(batch[2], device, reused) if len(batch) == 3 else None
        if model.training and isinstance(model, Ensemble):
            return by_member(model, self.objective, self.half, x, y, w)
        if self.half is None:
            output = self._forward(model, x)
            if output.ndim == 3 and output.dtype in _HALVES and not y.is_floating_point():
                output = output.float()  # a softmax over a vocabulary needs the precision
        else:
            with torch.autocast(device.type, self.half):
                output = self._forward(model, x)
            output = output.float()
        return self.objective(output, y, w, batch[1] if isinstance(batch[1], Tensor) else y)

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
            f"{described(batch)}. Name the label with label= when reading, or pass step= to compute the "
            "loss yourself."
        )
