"""What is trained: all that the optimizer holds, as callbacks may change it, and how that is saved."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from rowfeed.errors import listed, warn
from rowfeed.train.step.calling import unwrapped


def weights_of(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def weights_beside(model: nn.Module, optimizer: Optimizer) -> list[Tensor]:
    """Those that are trained and are not the model's, such as a loss's."""
    own = set(model.parameters())
    return [weight for weight in weights_of(optimizer) if weight not in own]


def plain_name(name: str) -> str:
    return name.replace("_orig_mod.", "")


class TrainedWeights:
    """A checkpoint keeps what the run has changed. For all else, the call that resumes it wins."""

    def __init__(self, model: nn.Module, loss: object, optimizer: Optimizer) -> None:
        self._model, self._optimizer = unwrapped(model), optimizer
        self._loss = loss if isinstance(loss, nn.Module) else nn.Identity()

    def begin(self) -> None:
        named, held = self._named(), set(weights_of(self._optimizer))
        self._first_flags = {name: weight.requires_grad for name, weight in named.items()}
        self._first_groups = self._groups()
        self._first_buffers = {name: buffer.clone() for name, buffer in self._loss.named_buffers()}
        self._changed: set[str] = set()
        self._was_regrouped = False
        if lost := [
            name for name, one in self._loss.named_parameters() if one.requires_grad and one not in held
        ]:
            warn(
                f"The loss has parameters of its own, {listed(lost, 3)}, which the optimizer does not hold, "
                "so they are not trained. Pass optimizer=torch.optim.Adam([*model.parameters(), "
                "*loss.parameters()]), or freeze them with loss.requires_grad_(False)."
            )

    def check_gradients(self) -> None:
        """After a backward pass. An optimizer keeps the weights of a layer that has been replaced."""
        held = set(weights_of(self._optimizer))
        lost = [
            name for name, one in self._model.named_parameters() if one.grad is not None and one not in held
        ]
        beside = set(weights_beside(self._model, self._optimizer)) - set(self._loss.parameters())
        if lost and any(weight.requires_grad and weight.grad is None for weight in beside):
            warn(
                f"The optimizer holds weights that are not in use, and lacks the model's {listed(lost, 3)}, "
                "which are not trained. If a layer was replaced, make optimizer= after that."
            )

    def summary(self) -> list[float]:
        """Two numbers for each weight, which change when it does."""
        weights = [weight.detach() for weight in weights_of(self._optimizer) if not is_lazy(weight)]
        dtypes = (torch.promote_types(weight.dtype, torch.float32) for weight in weights)
        pairs = (
            (weight.sum(dtype=dtype), torch.linalg.vector_norm(weight, dtype=dtype))
            for weight, dtype in zip(weights, dtypes, strict=True)
        )
        return [number.item() for pair in pairs for number in pair]

    def state_dict(self) -> dict[str, Any]:
        named, beside = self._named(), set(weights_beside(self._model, self._optimizer))
        first = self._first_buffers
        return {
            "beside": {name: weight.detach() for name, weight in named.items() if weight in beside},
            "buffers": {
                name: buffer
                for name, buffer in self._loss.named_buffers()
                if name not in first or not torch.equal(buffer, first[name])
            },
            "trainable": {
                name: weight.requires_grad
                for name, weight in named.items()
                if name in self._changed or weight.requires_grad != self._first_flags.get(name)
            },
            "groups": self._groups(),
            "regrouped": self._was_regrouped or self._groups() != self._first_groups,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Before the optimizer's own state, which goes by the places of its weights."""
        named, groups = self._named(), state["groups"]
        if groups != self._groups():
            saved, held = ({name for group in one for name in group} for one in (groups, self._groups()))
            if not (state["regrouped"] and held <= saved <= named.keys()):
                what = (
                    f"differ in {listed(sorted(saved ^ held), 3)}"
                    if saved != held
                    else "are in another order"
                )
                raise ValueError(f"the weights that its optimizer holds and that this run's does {what}.")
            defaults = self._optimizer.defaults
            self._optimizer.param_groups[:] = [
                defaults | {"params": [named[n] for n in one]} for one in groups
            ]
        self._changed, self._was_regrouped = set(state["trainable"]), state["regrouped"]
        for name, flag in (self._first_flags | state["trainable"]).items():
            if name in named and not is_lazy(named[name]):
                named[name].requires_grad_(flag)
        for name, value in state["beside"].items():
            named[name].detach().copy_(value)
        self._loss.load_state_dict(state["buffers"], strict=False)

    def name_what_was_not_saved(self, stateful: set[Tensor]) -> None:
        """For a checkpoint of release 0.1, whose optimizer has a state for the `stateful` weights."""
        named = self._named()
        if thawed := [
            name for name, weight in named.items() if weight in stateful and not weight.requires_grad
        ]:
            warn(
                f"The saved run trained {listed(thawed, 3)}, which this run has frozen. If a callback thawed "
                "them in an earlier epoch, call requires_grad_(True) on them before fit."
            )
        if weights_beside(self._model, self._optimizer):
            warn("This checkpoint has only the model's weights, so the optimizer's others start afresh.")

    def _named(self) -> dict[str, Tensor]:
        names: dict[Tensor, str] = {one: f"loss/{name}" for name, one in self._loss.named_parameters()}
        names |= {one: name for name, one in self._model.named_parameters()}
        others = [weight for weight in weights_of(self._optimizer) if weight not in names]
        names |= {one: f"optimizer/{place}" for place, one in enumerate(others)}
        return {plain_name(name): weight for weight, name in names.items()}

    def _groups(self) -> list[list[str]]:
        names = {weight: name for name, weight in self._named().items()}
        return [[names[weight] for weight in group["params"]] for group in self._optimizer.param_groups]
