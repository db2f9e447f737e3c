"""The callbacks by which `models.train` steers `fit`: the learning rate, and the weights that count."""

from collections.abc import Callable
from typing import Any

from rowfeed.train.callbacks import Callback, Logs

_AVERAGED_STEPS = 200


class RateSchedule(Callback):
    """Scales the rate by `share_at` the part of the run that is done. It marks a checkpoint as the recipe's.

    It goes by epochs and not by a count of steps, which would mean something else on other ranks. It only
    multiplies, so a user's callback may change the rate too. Epochs of unknown length keep theirs.
    """

    def __init__(self, share_at: Callable[[float], float]) -> None:
        self._share_at, self.share = share_at, 1.0

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._epoch = epoch
        self.on_train_batch_begin(0, logs)

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        if steps := self.params["steps"]:
            share = self._share_at((self._epoch + min(batch, steps - 1) / steps) / self.params["epochs"])
            for group in self.optimizer.param_groups:
                group["lr"] *= share / self.share
            self.share = share

    def state_dict(self) -> dict[str, Any]:
        return {"share": self.share}


class ReleasedRecipe(Callback):
    """Marks the later checkpoints of a run that release 0.1 began, and which goes on by its recipe."""


class MeanWeights(Callback):
    """Between the steps of two epochs, and so at the end, the model has a running mean of its weights.

    That takes the noise out of every epoch, as a falling learning rate does only for the last.
    """

    def on_train_begin(self, logs: Logs) -> None:
        self._weights = [weight.detach() for weight in self.model.parameters()]
        self._aside, self._steps, self._has_means = [weight.clone() for weight in self._weights], 0, False

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._give(means=False)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._steps += 1
        share = max(1 / _AVERAGED_STEPS, 4 / (self._steps + 3))  # at first, of the last quarter of the steps
        for mean, weight in zip(self._aside, self._weights, strict=True):
            mean.lerp_(weight, share)

    def on_test_begin(self, logs: Logs) -> None:
        self._give(means=True)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self._give(means=True)

    def state_dict(self) -> dict[str, Any]:
        return {"aside": self._aside, "steps": self._steps, "has_means": self._has_means}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for aside, saved in zip(self._aside, state["aside"], strict=True):
            aside.copy_(saved)
        self._steps, self._has_means = state["steps"], state["has_means"]

    def _give(self, *, means: bool) -> None:
        if means != self._has_means:
            for aside, weight in zip(self._aside, self._weights, strict=True):
                held = weight.clone()
                weight.copy_(aside)
                aside.copy_(held)
        self._has_means = means
