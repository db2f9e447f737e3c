"""From a batch to new weights: the backward pass, accumulation, clipping, loss scaling and the schedule."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from torch import Tensor, nn

from rowfeed.errors import warn
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.objective.outcome import Outcome
from rowfeed.train.step import updating
from rowfeed.train.step.averaging import Averaging, check_whole, explaining_reentry
from rowfeed.train.step.devices import loss_scaler
from rowfeed.train.step.modes import BATCH_NORMS, running_statistics
from rowfeed.train.step.optimizers import OptimizerOptions, name_other_settings, settings_of
from rowfeed.train.step.schedules import Schedule
from rowfeed.train.step.step import Step
from rowfeed.train.step.trained import TrainedWeights, weights_of


class Trainer:
    """Trains on one batch at a time. `pending` counts the batches whose gradients await an update.

    An update has the gradient that its batches, of all ranks, would have as one. `stand_in` returns a batch
    to run if this rank's part of a global one has no rows, since the others wait for its backward pass.
    `has_equal_mass` says whether the batch at hand is known to count alike on all ranks, so none need ask.
    """

    def __init__(
        self,
        model: nn.Module,
        step: Step,
        recipe: OptimizerOptions,
        rank_group: RankGroup,
        stand_in: Callable[[], Any] | None,
        has_equal_mass: Callable[[], bool],
    ) -> None:
        if rank_group.size > 1:
            check_whole(model)
        self.optimizer, scheduler = recipe.build(model)
        self.schedule = (
            None if scheduler is None else Schedule(scheduler, recipe.scheduler_interval, self.optimizer)
        )
        self.trained = TrainedWeights(model, step.objective.loss.function, self.optimizer)
        self.pending = 0
        self._group, self._clipnorm = recipe.gradient_accumulation_steps, recipe.clipnorm
        self._first_mass = self._pending_mass = 0.0
        self._is_sum = self._has_updated = False
        self._rank_group, self._has_equal_mass = rank_group, has_equal_mass
        self._stand_in = stand_in if rank_group.size > 1 else None
        if self._stand_in and any(isinstance(module, BATCH_NORMS) for module in model.modules()):
            warn(
                "This model's BatchNorm sees only its rank's rows, so with global_batch_size= the steps are "
                "the same on any number of ranks, but the weights are not. On GPUs, convert it with "
                "nn.SyncBatchNorm.convert_sync_batchnorm(model); or use GroupNorm or LayerNorm."
            )
        self._scaler = loss_scaler(step.half, step.device)
        self._norms = [module for module in model.modules() if _normalises_alone(module, rank_group)]
        self._averaging = Averaging(model, step, rank_group) if rank_group.size > 1 else None
        self._compute = self._averaging.compute if self._averaging else partial(step, model)
        self._is_alone = self._group == 1 and self._averaging is None
        if step.own:
            step.own.shares_updates = not self._is_alone
        self._groups = len(self.optimizer.param_groups)
        model.zero_grad()
        self.optimizer.zero_grad()

    def begin(self, epochs: int, steps: int | None) -> None:
        """Note how this call sets out. `steps` are the batches of an epoch."""
        self.trained.begin()
        self._settings = settings_of(self.optimizer.param_groups)
        if self.schedule:
            self.schedule.begin(epochs, steps and -(-steps // self._group))

    def train_on(self, batch: Any) -> Outcome:
        if len(self.optimizer.param_groups) != self._groups:
            self._take_new_groups()
        if (averaging := self._averaging) is None:
            outcome = self._add_gradients(batch)
        else:
            averaging.equalise(weights_of(self.optimizer))
            with (
                averaging.postponed() if self.pending + 1 < self._group else nullcontext(),
                explaining_reentry(),
            ):
                outcome = self._add_gradients(batch)
        self.pending += 1
        if self.pending == self._group:
            self._update()
        return outcome

    def finish_steps(self) -> None:
        """Apply the gradients of an epoch's last batches, which were too few for a whole update."""
        if self.pending:
            self._update()

    @property
    def learning_rate(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"])

    def join_states(self) -> None:
        """All ranks call this before the leader's `state_dict`: ZeRO gives each a part of the optimizer's."""
        if hasattr(self.optimizer, "consolidate_state_dict"):
            self.optimizer.consolidate_state_dict()

    def state_dict(self) -> dict[str, Any]:
        parts = self._stateful()
        if not hasattr(scheduler := parts.get("scheduler", self), "state_dict"):
            raise TypeError(
                f"With checkpoint=, the scheduler must have state_dict and load_state_dict, and this "
                f"{type(scheduler).__name__} has not."
            )
        return {
            **{name: [type(part).__name__, part.state_dict()] for name, part in parts.items()},
            "trained": self.trained.state_dict(),
            "settings": self._settings,
            "schedule": self.schedule and self.schedule.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any], first_rate: float) -> None:
        """`first_rate` stands for the settings in a state of release 0.1."""
        parts, optimizer = self._stateful(), self.optimizer
        for name in ("optimizer", "scheduler"):
            saved = state[name][0] if name in state else None
            given = type(parts[name]).__name__ if name in parts else None
            if saved != given:
                raise ValueError(f"its {name} is {saved}, and this run's is {given}.")
        is_new = self.schedule and self.schedule.resume(state["scheduler"][1], state.get("schedule"))
        new_groups = [dict(group) for group in optimizer.param_groups]
        if "trained" in state:
            self.trained.load_state_dict(state["trained"])
        optimizer.load_state_dict(state["optimizer"][1])
        if "trained" not in state:
            self.trained.name_what_was_not_saved(set(optimizer.state))
        last = settings_of(optimizer.param_groups)
        first = state.get("settings") or [{"lr": first_rate}]
        if is_new:  # the numbers are now this call's, but the saved state depends on the switches
            for group, new in zip(optimizer.param_groups, new_groups, strict=False):
                group.update(
                    {key: value for key, value in new.items() if key != "params" and type(value) is not bool}
                )
            first = [
                own | {key: value for key, value in saved.items() if type(value) is bool}
                for own, saved in zip(self._settings, first, strict=False)
            ]
        name_other_settings(first, last, self._settings)
        self._settings = first if "settings" in state else self._settings
        if self.schedule:
            self.schedule.note_rates()
        if self._scaler and "scaler" in state:
            self._scaler.load_state_dict(state["scaler"][1])

    def _stateful(self) -> dict[str, Any]:
        scheduler = self.schedule and self.schedule.scheduler
        parts = {"optimizer": self.optimizer, "scheduler": scheduler, "scaler": self._scaler}
        return {name: part for name, part in parts.items() if part is not None}

    def _take_new_groups(self) -> None:
        """Nothing has cleared the gradients that their weights have gathered since the run began."""
        for group in self.optimizer.param_groups[self._groups :]:
            for weight in group["params"]:
                weight.grad = None
        self._groups = len(self.optimizer.param_groups)

    def _add_gradients(self, batch: Any) -> Outcome:
        stand_in = self._stand_in() if self._stand_in else None
        batch = batch if stand_in is None else stand_in
        if self._norms and count_rows(batch) == 1:
            with running_statistics(self._norms):
                outcome = self._compute(batch)
        else:
            outcome = self._compute(batch)
        if stand_in is not None:
            outcome = Outcome(outcome.loss, 0, 0, is_sum=outcome.is_sum)
        loss, mass = outcome[0], outcome[2]
        if self._is_alone:
            # A look at a mass on the device would wait for it.
            self._first_mass = self._pending_mass = 1 if isinstance(mass, Tensor) else mass
        else:
            loss = loss * self._share(float(mass), is_sum=outcome.is_sum)
        (loss if self._scaler is None else self._scaler.scale(loss)).backward()  # type: ignore[no-untyped-call]
        return outcome

    def _share(self, mass: float, *, is_sum: bool) -> float:
        """A batch's part in an update, if the others prove to be as large as the first.

        Ranks differ in size, and must all scale the shared gradient alike: by their mean.
        """
        # A rank whose first batch had no labels has not seen yet that a user's loss sums.
        mean, sums = (mass, is_sum) if self._has_equal_mass() else self._rank_group.means(mass, is_sum)
        self._first_mass, self._is_sum = self._first_mass or mean, sums > 0
        self._pending_mass += mean
        if not mass:
            return 0
        return self._rank_group.size if self._is_sum else mass / (self._first_mass * self._group)

    def _update(self) -> None:
        """Batches in which no label counts make none: momentum and decay would still move the weights."""
        if self._averaging:
            self._averaging.finish(weights_of(self.optimizer), was_postponed=self.pending < self._group)
        if self._pending_mass:
            self._apply()
        updating.zero_grad(self.optimizer)
        self.pending, self._first_mass, self._pending_mass = 0, 0, 0

    def _apply(self) -> None:
        optimizer, scaler = self.optimizer, self._scaler
        if self._pending_mass != self._first_mass * self._group and not self._is_sum:
            for weight in weights_of(optimizer):
                if weight.grad is not None:
                    weight.grad.mul_(self._first_mass * self._group / self._pending_mass)
        if not self._has_updated:
            self._has_updated = True
            self.trained.check_gradients()
        if self._clipnorm is not None:
            if scaler is not None:
                scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(weights_of(optimizer), self._clipnorm)
        if scaler is None:
            updating.step(optimizer)
        else:
            scaler.step(optimizer)
            scaler.update()
        if self.schedule and self.schedule.interval == "step":
            self.schedule.step()


def _normalises_alone(module: nn.Module, rank_group: RankGroup) -> bool:
    return isinstance(module, BATCH_NORMS) or (isinstance(module, nn.SyncBatchNorm) and rank_group.size == 1)
