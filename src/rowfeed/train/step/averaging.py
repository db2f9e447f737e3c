"""How ranks come to one gradient."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.objective.outcome import Outcome
from rowfeed.train.step.step import Step

_SHARDING = ("torch.distributed.fsdp", "torch.distributed.tensor")
_VALUES_AT_ONCE = 1 << 23


def check_whole(model: nn.Module) -> None:
    """DDP would overwrite each rank's shard with the first rank's."""
    for part in (*model.modules(), *model.parameters()):
        if kind := next((kind for kind in type(part).__mro__ if kind.__module__.startswith(_SHARDING)), None):
            raise ValueError(
                "fit trains a whole model on every rank, and this one is sharded among them, as by FSDP or "
                f"fully_shard: it has a {kind.__name__}. Pass the model without that, or train it in a loop "
                "of your own over rf.Loader."
            )


class Averaging:
    """DDP averages the weights that it was built with, while the backward pass goes on.

    All others that the optimizer holds are averaged before the update: a loss's, and those thawed later.
    """

    def __init__(self, model: nn.Module, step: Step, rank_group: RankGroup) -> None:
        self._rank_group = rank_group
        self.compute: Callable[[Any], Outcome] = partial(step, model)
        self._given = [part for part in model.modules() if isinstance(part, DistributedDataParallel)]
        self._alike: set[Tensor] = {weight for wrapper in self._given for weight in wrapper.parameters()}
        self._covered = {weight for wrapper in self._given for weight in _averaged_by(wrapper)}
        self._own: _ParallelStep | None = None
        if not self._given and any(weight.requires_grad for weight in model.parameters()):
            self.compute = self._own = _ParallelStep(model, step)
            self._alike, self._covered = set(model.parameters()), self._own.covered
        self.equalise(list(model.parameters()))

    def equalise(self, weights: list[Tensor]) -> None:
        """Give all ranks the leader's values of those that they have not trained together yet."""
        for weight in weights:
            if weight not in self._alike:
                distributed.broadcast(weight.detach(), 0)
                self._alike.add(weight)

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """For all but the last batch of an update."""
        with ExitStack() as stack:
            for wrapper in [self._own.wrapper] if self._own else self._given:
                stack.enter_context(wrapper.no_sync())
            yield

    def finish(self, weights: list[Tensor], *, was_postponed: bool) -> None:
        """Average what DDP has not. A weight with a gradient on no rank keeps None, or it would decay."""
        if was_postponed and self._own:
            self._own.wrap()
        weights = [
            one for one in weights if one.requires_grad and (was_postponed or one not in self._covered)
        ]
        if not weights:
            return
        sparse = self._rank_group.share([None if one.grad is None else one.grad.is_sparse for one in weights])
        bucket: list[Tensor] = []
        for weight, found in zip(weights, zip(*sparse, strict=True), strict=True):
            if set(found) == {None}:
                continue
            if weight.grad is None:
                weight.grad = (
                    torch.zeros_like(weight).to_sparse(1) if any(found) else torch.zeros_like(weight)
                )
            if bucket and not _goes_with(bucket, weight.grad):
                _average(bucket)
                bucket = []
            bucket.append(weight.grad)
        _average(bucket)


@contextmanager
def explaining_reentry() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "mark a variable ready only once" not in str(error):
            raise
        raise RuntimeError(
            "A weight got its gradient in a second backward pass, which the ranks cannot average. If the "
            "model uses torch.utils.checkpoint, pass use_reentrant=False to it."
        ) from error


def _averaged_by(wrapper: DistributedDataParallel) -> list[Tensor]:
    """Those that needed a gradient when it was built, and those that the user told it to leave alone."""
    buckets = wrapper.reducer._get_zeros_like_grad_buckets()
    left_alone = set(wrapper.parameters()).difference(wrapper._module_parameters)
    return [*left_alone, *(weight for bucket in buckets for weight in bucket.parameters())]


def _goes_with(bucket: list[Tensor], gradient: Tensor) -> bool:
    first = bucket[0]
    is_alike = (first.dtype, first.device) == (gradient.dtype, gradient.device)
    has_room = sum(map(Tensor.numel, bucket)) + gradient.numel() <= _VALUES_AT_ONCE
    return is_alike and has_room and not (first.is_sparse or gradient.is_sparse)


def _average(gradients: list[Tensor]) -> None:
    if gradients and gradients[0].is_sparse:
        distributed.all_reduce(gradients[0].div_(distributed.get_world_size()))
    elif gradients:
        joined = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(joined.div_(distributed.get_world_size()))
        parts = torch.split(joined, [gradient.numel() for gradient in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view(gradient.shape))


class _StepModule(nn.Module):
    def __init__(self, model: nn.Module, step: Step) -> None:
        super().__init__()
        self.model, self.step = model, step

    def forward(self, batch: Any) -> Outcome:
        return self.step(self.model, batch)


class _ParallelStep:
    """DDP wraps the whole step, so that a user's step gets their own model and may call any part of it.

    It looks for unused parameters, as a script that works alone must work on ranks. That also stops it from
    regrouping gradients after the first step, which would change the last bits of a resumed run.
    """

    def __init__(self, model: nn.Module, step: Step) -> None:
        self._module = _StepModule(model, step)
        self.covered: set[Tensor] = {weight for weight in model.parameters() if weight.requires_grad}
        self.wrap()

    def wrap(self) -> None:
        """Also after batches that it did not average: it would expect gradients for the weights they used."""
        flags = {weight: weight.requires_grad for weight in self._module.parameters()}
        for weight in flags:
            weight.requires_grad_(weight in self.covered)
        vars(self).pop("wrapper", None)  # with its buffers, before the next has its own
        self.wrapper = DistributedDataParallel(self._module, find_unused_parameters=True)
        self._has_searched = False
        for weight, flag in flags.items():
            weight.requires_grad_(flag)

    def __call__(self, batch: Any) -> Outcome:
        if self._has_searched:
            outcome: Outcome = self.wrapper(batch)
            return outcome
        self._has_searched = self.wrapper.require_backward_grad_sync
        # Where it finds none, DDP advises dropping an option that the user never passed. It writes that
        # straight to stderr, unless it runs inside a torch operator, which makes it a Python warning.
        warnings.filterwarnings("ignore", "find_unused_parameters=True was specified")
        outcomes: list[Outcome] = []

        def compute(_: float) -> float:
            outcomes.append(self.wrapper(batch))
            return 0.0

        torch.zeros(1, device="cpu").apply_(compute)
        return outcomes[0]
