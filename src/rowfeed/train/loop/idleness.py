"""Naming an epoch that changes no weight."""

from rowfeed.errors import warn
from rowfeed.train.step.optimization import Trainer


class Idleness:
    """One warning a run. With `may_steer`, a callback may set the rate at any batch.

    `before` sums up the weights as the epoch began.
    """

    def __init__(self, trainer: Trainer, *, may_steer: bool) -> None:
        self._trainer, self._may_steer = trainer, may_steer
        self.before: list[float] | None = None
        self._is_named = False

    def begin_epoch(self, epoch: int) -> None:
        self.check_rate(epoch)
        self.before = self._trainer.trained.summary()

    def check_rate(self, epoch: int) -> None:
        """An epoch may take hours, so a rate that cannot change in it is named now."""
        schedule = self._trainer.schedule
        if not (self._may_steer or (schedule and schedule.interval == "step")) and self._has_no_rate():
            self._name(f"Epoch {epoch + 1} runs at a learning rate of 0, and so changes no weight.")

    def finish_epoch(self, epoch: int) -> None:
        if self.before and self.before == self._trainer.trained.summary():
            cause = (
                "Its learning rate was 0."
                if self._has_no_rate()
                else "Are they frozen, is their gradient 0, or is the rate too small for their precision?"
            )
            self._name(f"Epoch {epoch + 1} changed no weight. {cause}")

    def _has_no_rate(self) -> bool:
        return all(group.get("lr") == 0 for group in self._trainer.optimizer.param_groups)

    def _name(self, message: str) -> None:
        if (schedule := self._trainer.schedule) and self._has_no_rate():
            message += " Is the schedule shorter than the run?"
            if schedule.interval == "epoch":
                message += ' If it counts updates, pass scheduler_interval="step".'
        if not self._is_named:
            warn(message)
        self._is_named = True
