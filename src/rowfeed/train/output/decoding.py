"""From a model's outputs to classes, probabilities, amounts or texts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import torch
from torch import Tensor

from rowfeed.errors import listed, warn
from rowfeed.schema.features.target import Target
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.step.transcripts import Transcripts

Columns: TypeAlias = dict[str, Any]
"""By name: an Arrow array of predictions, or a list of an input column's values."""


class OutputDecoder:
    """What a model's outputs mean. Those for a window are a row for each of its `future` steps."""

    def __init__(
        self,
        meaning: Meaning,
        probabilities: bool,
        target: Target | None = None,
        future: int | None = None,
        transcripts: Transcripts | None = None,
    ) -> None:
        if probabilities and transcripts:
            raise ValueError("probabilities=True needs classes, and this model writes transcripts.")
        self._meaning, self._task = meaning, meaning.task
        self._names = target.outputs if target else ("prediction",)
        self._classes = target.classes if target else ()
        self._probabilities, self._future, self._transcripts = probabilities, future, transcripts
        if probabilities and self._task == "regression":
            raise ValueError("probabilities=True needs classes, and this model was trained for regression.")

    @property
    def _given(self) -> bool:
        return self._meaning.gives_probabilities

    def with_doubts_named(self, pieces: Iterable[Tensor], *, is_decoded: bool) -> Iterator[Tensor]:
        """Without `is_decoded`, the user gets the outputs as they are."""
        if is_decoded and self._meaning.outputs == "other":
            warn(
                "This model's outputs are not in the labels' terms: its loss took them for something else, "
                "such as a log rate or an embedding. Add that last step to the model, as in "
                'nn.Sequential(model, head). If they need none, say so with outputs="logits", '
                '"probabilities" or "amounts".'
            )
        yield from pieces
        self._meaning.name_doubts()

    def as_tensor(self, output: Tensor) -> Tensor:
        if not self._probabilities:
            return output
        chances = self._chances(self._by_step(output))
        return chances.reshape(len(output), self._future, -1) if self._future else chances

    def as_columns(self, output: Tensor) -> Columns:
        if self._transcripts:
            return {self._transcripts.text.name: pa.array(self._transcripts.texts(output), pa.string())}
        output = self._by_step(output)
        names_class = self._task == "classification" or (self._probabilities and self._task != "multilabel")
        if names_class and sum(size > 1 for size in output.shape[1:]) > 1:
            raise ValueError(
                f"A file has one class for each row, and the model's output has the shape "
                f"{list(output.shape)}, with scores for several places in a row. Leave out= out to get them."
            )
        output = output.reshape(len(output), -1)
        output = output.float() if output.dtype in (torch.float16, torch.bfloat16) else output
        if self._task == "multilabel":
            names, chances = self._names_for(output), self._chances(output)
            columns = _columns(names, (chances > 0.5).long())
        elif self._task == "classification" or self._probabilities:
            chances = self._chances(output)
            classes = self._classes_for(chances)
            names, chances = [str(label) for label in classes], chances[:, : len(classes)]
            columns = {self._names[0]: _class_array(classes).take(chances.argmax(1).numpy())}
        else:
            return _columns(self._names_for(output), output)
        if self._probabilities:
            columns |= _columns([f"probability_{name}" for name in names], chances)
        return columns

    def _by_step(self, output: Tensor) -> Tensor:
        if self._future is None:
            return output
        if output.ndim == 3 and self._task == "classification":
            fitting = [axis for axis in (-1, 1) if output.shape[-axis] == self._future]
            output = output.movedim(self._meaning.axis_of(output, fitting or [-1]), -1)
        width, rest = divmod(output[0].numel(), self._future)
        if rest or (output.ndim > 2 and output.shape[1] != self._future):
            raise ValueError(
                f"Each window has {self._future:,} future steps, and the model's output has the shape "
                f"{list(output.shape)}. For outputs of another kind, leave out= and probabilities= out."
            )
        return output.reshape(-1, width)

    def _chances(self, output: Tensor) -> Tensor:
        """One for each class, even from one logit; or one for each label."""
        self._meaning.check_probabilities(output)
        self._meaning.see_values(output)
        if self._task != "multilabel" and output.numel() > len(output):
            if output.shape[axis := self._class_axis(output)] > 1:
                return output if self._given else output.softmax(axis)
            yes = output if self._given else output.sigmoid()
            return torch.cat([1 - yes, yes], axis)
        yes = output if self._given else output.sigmoid()
        return yes if self._task == "multilabel" else torch.stack([1 - yes.flatten(), yes.flatten()], 1)

    def _class_axis(self, output: Tensor) -> int:
        """Where training has not settled it, the sizes may."""
        if output.ndim == 2 or self._meaning.class_axis:
            return self._meaning.class_axis or -1
        count = len(self._classes)
        fitting = [axis for axis in (-1, 1) if output.shape[axis] >= max(2, count)]
        exact = [axis for axis in fitting if output.shape[axis] == count]
        return self._meaning.axis_of(output, exact or fitting or [-1])

    def _classes_for(self, chances: Tensor) -> Sequence[Any]:
        if len(self._classes) > chances.shape[1]:
            raise ValueError(f"The model has too few outputs for the classes {listed(self._classes)}.")
        return self._classes or range(chances.shape[1])

    def _names_for(self, output: Tensor) -> Sequence[str]:
        width = output.shape[1]
        return self._names if len(self._names) == width else [f"{self._names[0]}_{k}" for k in range(width)]


def _class_array(classes: Sequence[Any]) -> pa.Array:
    """As text where no one type holds them, as with ids past int64, or "01" beside 10."""
    try:
        return pa.array(classes)
    except (OverflowError, pa.ArrowException):
        return pa.array([str(label) for label in classes])


def _columns(names: Sequence[str], values: Tensor) -> Columns:
    return {name: pa.array(column) for name, column in zip(names, values.T.contiguous().numpy(), strict=True)}
