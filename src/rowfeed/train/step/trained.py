"""What is trained: all that the optimizer holds, as callbacks may change it, and how that is saved."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import UninitializedParameter, is_lazy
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
        self._first_flags = {name: weight.requires_grad for name, weight in self._named().items()}
        self._first_groups = self._groups()
        self._first_buffers = {name: buffer.clone() for name, buffer in self._loss_buffers().items()}
        self._changed: set[str] = set()
        self._was_regrouped = False

    def check_gradients(self) -> None:
        """After a backward pass, name what has a gradient and may be meant to train, but will not."""
        held = set(weights_of(self._optimizer))
        of_model, of_loss = (
            [
                name
                for name, weight in part.named_parameters()
                if weight.grad is not None and weight not in held
            ]
            for part in (self._model, self._loss)
        )
        beside = set(weights_beside(self._model, self._optimizer)) - set(self._loss.parameters())
        if of_model and any(weight.requires_grad and weight.grad is None for weight in beside):
            warn(
                "The optimizer holds weights that are not in use, and lacks the model's "
                f"{listed(of_model, 3)}, which are not trained. If a layer was replaced, make optimizer= "
                "after that."
            )
        elif of_loss:
            warn(
                f"The loss has parameters of its own, {listed(of_loss, 3)}, which the optimizer does not "
                "hold, so they are not trained. Pass optimizer=torch.optim.Adam([*model.parameters(), "
                "*loss.parameters()]), or freeze them with loss.requires_grad_(False)."
            )

    def summary(self) -> list[float]:
        """Two numbers for each weight that trains, which change when it does."""
        numbers = []
        for weight in weights_of(self._optimizer):
            if weight.requires_grad and not is_lazy(weight):
                values = weight.detach() if weight.layout == torch.strided else weight.detach().to_dense()
                dtype = torch.float32 if values.element_size() < 4 else None
                numbers += [values.sum(dtype=dtype), torch.linalg.vector_norm(values, dtype=dtype)]
        return [number.item() for number in numbers]

    def loss_state(self) -> dict[str, Any]:
        """What this rank's loss has gathered. A buffer that never changed, as class weights, is a setting."""
        first, state = self._first_buffers, self._loss.state_dict()
        buffers = self._loss_buffers().items()
        return {
            "buffers": {
                name: one.clone() for name, one in buffers if name not in first or not one.equal(first[name])
            },
            "extra": {key: deepcopy(part) for key, part in state.items() if key.endswith("_extra_state")},
        }

    def load_loss_state(self, state: dict[str, Any]) -> None:
        for name, value in state.get("buffers", {}).items():
            path, _, last = name.rpartition(".")
            with suppress(AttributeError):  # the new call may have another loss
                owner = self._loss.get_submodule(path)
                old = owner.get_buffer(last)
                setattr(owner, last, value if old is None else value.to(old.device))
        self._loss.load_state_dict(state.get("extra", {}), strict=False)

    def state_dict(self) -> dict[str, Any]:
        named, beside = self._named(), set(weights_beside(self._model, self._optimizer))
        return {
            "beside": {name: weight for name, weight in named.items() if weight in beside},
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
            if not is_lazy(value):
                if isinstance(weight := named[name], UninitializedParameter):
                    weight.materialize(value.shape)
                weight.detach().copy_(value)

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

    def _loss_buffers(self) -> dict[str, Tensor]:
        return {name: buffer for name, buffer in self._loss.named_buffers() if not is_lazy(buffer)}

    def _named(self) -> dict[str, Tensor]:
        names: dict[Tensor, str] = {one: f"loss/{name}" for name, one in self._loss.named_parameters()}
        names |= {one: name for name, one in self._model.named_parameters()}
        others = [weight for weight in weights_of(self._optimizer) if weight not in names]
        names |= {one: f"optimizer/{place}" for place, one in enumerate(others)}
        return {plain_name(name): weight for weight, name in names.items()}

    def _groups(self) -> list[list[str]]:
        names = {weight: name for name, weight in self._named().items()}
        return [[names[weight] for weight in group["params"]] for group in self._optimizer.param_groups]
