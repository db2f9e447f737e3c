"""Which layers are in training mode while a model trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from rowfeed.errors import listed, warn
from rowfeed.train.step.calling import unwrapped
from rowfeed.train.step.trained import plain_name

BATCH_NORMS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.LazyBatchNorm1d,
    nn.LazyBatchNorm2d,
    nn.LazyBatchNorm3d,
)


class Modes:
    """`model.train()`, but for the layers that the user has put in evaluation mode.

    That mode alone does not tell, as `from_pretrained` and `rf.load` give whole models so. It does in a part
    with frozen weights, while they are frozen, and in a BatchNorm or Dropout within a part that trains.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model, self._inner = model, unwrapped(model)
        self._frozen: set[nn.Module] = set()

    def begin(self) -> None:
        self._first_singled: set[nn.Module] = set()
        self._unclear: set[nn.Module] | None = set()
        for whole in filter(lambda part: part.training, self._inner.modules()):
            resting = [part for part in whole.children() if not part.training]
            parts = [part for part in resting if not _is_frozen(part)]
            if all(_keeps_statistics(part) or _is_bare(part) for part in resting):
                self._first_singled.update(parts)
            else:  # as when the layers of a loaded model are put in a new one
                self._unclear.update(inner for part in parts for inner in part.modules())
        self._singled = self._first_singled

    @contextmanager
    def training(self) -> Iterator[None]:
        """Round the hook that begins an epoch, which may thaw a layer."""
        self._note_frozen()
        self._singled = {part for part in self._singled if not part.training or not self._inner.training}
        self._model.train()
        for part in self._singled:
            part.eval()
        yield
        self._freeze()
        if self._unclear is not None:
            self._name_doubts(self._unclear)
            self._unclear = None

    def state_dict(self) -> dict[str, Any]:
        self._note_frozen()
        kinds = {
            "frozen": self._frozen,
            "released": self._first_singled - self._singled,
            "evaluating": {part for part in self._inner.modules() if not part.training},
        }
        return {
            kind: [name for name, part in self._named() if part in parts] for kind, parts in kinds.items()
        }

    def load_state_dict(self, state: dict[str, Any], *, within_epoch: bool) -> None:
        named = dict(self._named())
        found = {kind: {named[name] for name in names if name in named} for kind, names in state.items()}
        self._note_frozen()
        self._frozen |= found["frozen"]
        self._singled = self._singled - found["released"]
        for part in self._inner.modules() if within_epoch else ():  # parents first
            if part.training == (is_evaluating := part in found["evaluating"] or part in self._singled):
                part.train(not is_evaluating)
        self._freeze()

    def _freeze(self) -> None:
        for part in self._inner.modules():
            if part in self._frozen and part.training and _is_frozen(part):
                part.eval()
            if isinstance(part, nn.RNNBase) and part in self._frozen and not part.dropout:
                part.train()  # which changes no output, and which cuDNN needs for a backward pass

    def _named(self) -> Iterator[tuple[str, nn.Module]]:
        return ((plain_name(f"{name}."), part) for name, part in self._inner.named_modules())

    def _note_frozen(self) -> None:
        for whole in self._inner.modules():
            for part in whole.children():
                if (
                    not part.training
                    and _is_frozen(part)
                    and (_keeps_statistics(part) or (whole.training and not _recomputes(part)))
                ):
                    self._frozen.update(part.modules())

    def _name_doubts(self, unclear: set[nn.Module]) -> None:
        learning = [
            (name[:-1], part) for name, part in self._named() if part.training and _keeps_statistics(part)
        ]
        if names := [name for name, part in learning if _is_frozen(part)]:
            warn(
                f"The weights of {listed(names, 3)} are frozen, but in training mode their running "
                "statistics still change. To freeze those too, call eval() on the frozen part before fit."
            )
        elif names := [name for name, part in learning if part in unclear]:
            warn(
                "A part of the model was in evaluation mode, and fit trains it, with the running statistics "
                f"of {listed(names, 3)}. To keep those, call train() on the part and then eval() on each "
                "such layer. If all of it is to train, call model.train() before fit."
            )


@contextmanager
def running_statistics(norms: list[nn.Module]) -> Iterator[None]:
    """One value a channel has no variance, so a BatchNorm that gets no more uses its running statistics."""

    def choose_mode(norm: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        norm.training = inputs[0].numel() > inputs[0].shape[1]

    hooks = {norm: norm.register_forward_pre_hook(choose_mode) for norm in norms if norm.training}
    try:
        yield
    finally:
        for norm, hook in hooks.items():
            hook.remove()
            norm.training = True


def _is_frozen(part: nn.Module) -> bool:
    return {weight.requires_grad for weight in part.parameters()} == {False}


def _recomputes(part: nn.Module) -> bool:
    """transformers' gradient checkpointing works only in training mode."""
    return any(getattr(inner, "gradient_checkpointing", False) for inner in part.modules())


def _is_bare(part: nn.Module) -> bool:
    return next(part.parameters(), None) is None


def _keeps_statistics(part: nn.Module) -> bool:
    return getattr(part, "track_running_stats", False) is True
