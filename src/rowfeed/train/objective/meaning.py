"""What a model's output means. The loss, the figures, `predict` and the saved model share one answer."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from rowfeed.data.stock.models import is_transformers
from rowfeed.errors import warn
from rowfeed.schema.features.target import Label, Task
from rowfeed.train.architectures.network import Network
from rowfeed.train.objective.endings import ending_of
from rowfeed.train.objective.losses import LossForm, Takes
from rowfeed.train.provenance import ClassAxis, GivenOutputs, Outputs, provenance_of
from rowfeed.train.step.calling import unwrapped

_TELLING_COUNT = 24  # of values from 0 to 1. Fewer logits lie there by chance too often
_LONGEST_TIE = 100  # batches

_ROUNDING = 0.01
_AXIS_ADVICE = "Pass class_axis=1 for [batch, classes, ...], or class_axis=-1 for [batch, ..., classes]."


class Meaning:
    """`outputs` and `class_axis` come from the user, the loss, what the model remembers, or evidence.

    Until then they are None, the outputs are taken for logits, and any doubt is named.
    """

    def __init__(
        self,
        model: nn.Module,
        task: Task | None,
        classes: Sequence[Label] = (),
        outputs: GivenOutputs = None,
        class_axis: ClassAxis = None,
        *,
        trains: bool = False,
    ) -> None:
        known, model = provenance_of(model), unwrapped(model)
        self.task, self.classes = "regression" if outputs == "amounts" else task, classes
        self.outputs: Outputs = outputs or ("probabilities" if known.gives_probabilities else known.outputs)
        self.class_axis: int | None = class_axis or known.class_axis
        if trains and self.outputs == "other":
            self.outputs = None  # this run's loss will tell
        # These give logits, with the classes last for tokens or steps, and second for pixels.
        self._is_conventional = isinstance(model, Network) or is_transformers(model)
        if self._is_conventional:
            self.outputs = self.outputs or "logits"
        self._told, self._told_axis = outputs, class_axis
        self._low, self._high, self._values, self._ties = math.inf, -math.inf, 0, 0
        self._is_bound = False  # by a loss that takes nothing else
        self.is_of_model = True  # and not of what a user's step made of its output
        self._assumed_axis, self._is_named = -1, False

    @property
    def gives_probabilities(self) -> bool:
        return self.outputs == "probabilities"

    @property
    def is_told_of_classes(self) -> bool:
        return self._told in ("logits", "probabilities")

    def follow(self, loss: LossForm) -> None:
        """One of torch's losses decides the task, but for masks, and says what it takes."""
        if self.task != "segmentation":
            if loss.takes == "amounts":
                self.task = "regression"
            elif loss.wants_index:
                self.task = "classification"
            elif loss.wants_binary and self.task == "regression":
                self.task = None
        if loss.takes in (None, "amounts"):
            return
        self._is_bound = needs_probabilities = loss.takes == "probabilities"
        if self._told and self._told != ("probabilities" if needs_probabilities else "logits"):
            raise ValueError(
                f'outputs="{self._told}" does not suit this loss, which takes '
                f"{'probabilities' if needs_probabilities else 'logits or their like'}. Leave one of them "
                "out."
            )
        if needs_probabilities or self.gives_probabilities:
            self.outputs = "probabilities" if needs_probabilities else None

    def conclude(self, outputs: Outputs) -> None:
        """From evidence, which the user's own word overrules."""
        self.outputs = self._told or outputs

    def see_ending(self, output: Tensor, taken_as: Takes | None) -> None:
        """`taken_as` is what the loss takes the output for, as far as is known."""
        if self._told or self.task == "regression" or self.outputs == "other":
            return
        if taken_as == "probabilities":
            self.outputs = "probabilities"
        elif (ending := ending_of(output)) == "unbounded":
            self.outputs = "logits"
        elif ending and taken_as in (None, "amounts"):
            self.outputs = "probabilities"
        elif ending:
            self.outputs, self._is_named = None, True
            other = "pass loss=nn.BCELoss()" if ending == "Sigmoid" else "end it in LogSoftmax"
            warn(
                f"The model ends in {ending}, and the loss takes logits, so its output is squashed twice: "
                f"the training, the figures and the predictions will be wrong. Remove the {ending}, or "
                f'{other}, or pass outputs="probabilities" and no loss=. If this is meant, pass '
                'outputs="logits".'
            )

    def check_probabilities(self, output: Tensor) -> None:
        """What the model remembers may be out of date, as when its last layer has been removed."""
        if not self.gives_probabilities or self.task == "regression" or self._is_bound or not output.numel():
            return
        low, high = _bounds(output)
        if low < -_ROUNDING or high > 1 + _ROUNDING:
            if self._told:
                raise ValueError(
                    f'With outputs="probabilities" they must lie from 0 to 1, and they lie from {low:.3g} to '
                    f"{high:.3g}. For logits, leave that out."
                )
            self.outputs = "logits"

    def see_values(self, output: Tensor) -> None:
        """One value outside 0 to 1 shows that they are no probabilities, and spares the rest of the pass."""
        is_open = self.outputs in (None, "logits") and not (self._told or self._is_conventional)
        if is_open and self.task != "regression" and self._low >= 0 and self._high <= 1 and output.numel():
            low, high = _bounds(output)
            self._low, self._high = min(low, self._low), max(high, self._high)
            self._values += output.numel()
            self.outputs = "logits" if low < 0 or high > 1 else self.outputs

    def axis_of(self, output: Tensor, fitting: Sequence[int], on_a_tie: int = -1) -> int:
        """The class axis of an output whose shape allows those that are `fitting`."""
        if self._told_axis and self._told_axis not in fitting:
            raise ValueError(
                f"class_axis={self._told_axis} does not suit the shapes of the output and the labels, which "
                f"have the classes on axis {fitting[0]}."
            )
        if len(fitting) == 1:
            if self._ties and fitting[0] != self._assumed_axis:
                warn(
                    f"The classes lie on axis {fitting[0]} of the output, but the first shapes did not tell, "
                    f"and axis {self._assumed_axis} was taken for {self._ties:,} of the batches. Pass "
                    f"class_axis={fitting[0]}."
                )
            self.class_axis, self._ties = fitting[0], 0
        elif self.class_axis is None and self._is_conventional:
            self.class_axis = -1 if output.ndim == 3 else 1
        elif self.class_axis is None:
            self._ties, self._assumed_axis = self._ties + 1, on_a_tie
            if self._ties == _LONGEST_TIE:
                self._name_tie()
        return self.class_axis or on_a_tie

    def name_doubts(self) -> None:
        """Warn of what a whole pass has left open."""
        if self._ties:
            self._name_tie()
        low, high, count = self._low, self._high, self._values
        self._low, self._high, self._values = math.inf, -math.inf, 0
        # Known logits may lie there too, but would hardly fill the range and never leave it.
        is_odd = self.outputs is None or (self.outputs == "logits" and high - low > 0.8)
        if 0 <= low < high <= 1 and count >= _TELLING_COUNT and is_odd and not self._is_named:
            self._is_named = True
            warn(
                "All of the model's outputs lie from 0 to 1, as after a Sigmoid or Softmax, and they are "
                "taken for logits. If they are probabilities, the results are wrong: pass "
                'outputs="probabilities". Otherwise pass outputs="logits".'
            )

    def state_dict(self) -> dict[str, Any]:
        return {"outputs": self.outputs, "class_axis": self.class_axis}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """What this call has settled already wins."""
        self.outputs = self.outputs or state.get("outputs")
        self.class_axis = self.class_axis or state.get("class_axis")

    def _name_tie(self) -> None:
        self.class_axis, self._ties = self._assumed_axis, 0
        warn(
            "The output's shape does not tell whether its classes lie on axis 1 or on the last, and axis "
            f"{self._assumed_axis} is taken. {_AXIS_ADVICE}"
        )


def fitting_axes(output: Tensor, y: Tensor, *, is_exact: bool = False) -> list[int]:
    """Of 1 and -1, those that leave the labels' shape, or else their number."""
    rests = {-1: output.shape[:-1], 1: output.shape[:1] + output.shape[2:]}
    exact = [axis for axis, rest in rests.items() if rest == y.shape]
    if exact or is_exact:
        return exact
    return [axis for axis in rests if output.numel() == y.numel() * output.shape[axis]]


def _bounds(output: Tensor) -> tuple[float, float]:
    low, high = output.detach().aminmax()
    return low.item(), high.item()
