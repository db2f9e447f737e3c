"""One call of `fit`: all that happens between its steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from rowfeed.errors import counted
from rowfeed.train.calling import unwrapped
from rowfeed.train.evaluate import checked_figures, score
from rowfeed.train.interrupts import Interrupted, Interrupts
from rowfeed.train.objective import Outcome
from rowfeed.train.progress import Progress
from rowfeed.train.run_state import RunState
from rowfeed.train.saved import save_run
from rowfeed.train.step import Step
from rowfeed.train.tally import Tally

_TICK = 0.15  # seconds between looks at the clock's duties: the display and the memory peaks
_STOP = 1  # in a vote; any higher number is a signal's


@dataclass(frozen=True)
class Validation:
    batches: Iterable[Any]
    step: Step
    tally: Tally
    limit: int | None


@dataclass(kw_only=True)
class Run(RunState):
    """The duties round the loop, in the order that `fit` calls them."""

    validation: Validation | None
    interrupts: Interrupts
    progress: Progress
    checkpoint_every: int | None

    def begin(self) -> None:
        """Start, or go on from the checkpoint."""
        self._polls = self.folder is not None or self.hooks.each_batch
        self._asked = self._steps_here = 0
        self._next_tick = 0.0
        self.model.stop_training = False
        if self.step.objective.task or self.step.own:
            self._announce()
        state = self.team.on_leader(self.read) if self.folder else None
        self.hooks.call("on_train_begin", {})
        if state:
            self.resume(state)
            step = self.epochs.step
            place = f"at step {step:,} of epoch {self.epoch + 1}" if step else f"after epoch {self.epoch}"
            self.progress.say(f"Resuming {place}.")

    def begin_epoch(self) -> None:
        if not self.epochs.step:
            self.model.train()
            self.hooks.call("on_epoch_begin", self.epoch, {})
            self.learning_rate = self.trainer.learning_rate
            self.monitor.begin_epoch()

    def before_step(self) -> None:
        self.hooks.call("on_train_batch_begin", self.epochs.step - 1, {})

    def after_step(self, batch: Any, outcome: Outcome) -> bool:
        """Count the batch and do what is due. Returns whether the epoch goes on."""
        tally, monitor = self.tally, self.monitor
        tally.add(outcome)
        self.latest_batch = batch
        self.steps += 1
        self._steps_here += 1
        monitor.rows += outcome.rows
        if tally.spoiled:
            self.check_loss()
        if self._steps_here == monitor.next_sample:
            monitor.sample()
        if perf_counter() > self._next_tick:
            self._tick()
        return self._poll() if self._polls else True

    def finish_steps(self) -> dict[str, float]:
        """The figures of the epoch's training."""
        self.trainer.finish_steps()
        self.team.close_vote()
        self.check_weights()
        return {"learning_rate": self.learning_rate, **self.monitor.figures(self.epochs.waited)}

    def validate(self) -> dict[str, float]:
        if (validation := self.validation) is None:
            return {}
        self.progress.show_validation(self.epoch)
        self.hooks.call("on_test_begin", {})
        self.team.copy_buffers(self.model)
        validation.step.objective.task = self.step.objective.task
        batches, step, tally = validation.batches, validation.step, validation.tally
        score(self.model, batches, step, tally, validation.limit, lambda: self.interrupts.received)
        self._obey(max(self.team.share(self.interrupts.received)))
        figures = checked_figures(tally, self.team, batches, "validation data")
        self.hooks.call("on_test_end", figures)
        return {f"val_{name}": value for name, value in figures.items()}

    def finish_epoch(self, measured: dict[str, float]) -> None:
        figures = {"epoch": self.epoch + 1, **self.tally.figures(self.team), **measured}
        self.progress.finish_epoch(self.epoch, figures, self.monitor.elapsed)
        self.trainer.finish_epoch(figures)
        self.hooks.call("on_epoch_end", self.epoch, figures)
        self.history.record(figures)
        self.epochs.next_epoch()
        self.epoch += 1
        asked = max(self.team.share(self._wish()))
        self.stopped = any(self.team.share(self.model.stop_training))
        self._obey(asked)
        if self.folder:
            self.save()

    def end(self) -> None:
        if self.stopped:
            self.progress.say(f"Stopped early, after epoch {self.epoch}.")
        self.hooks.call("on_train_end", self.history.last)
        self.team.copy_buffers(self.model)
        if folder := self.folder:
            self.team.on_leader(lambda: save_run(folder, self.model, self.history))

    def close(self) -> None:
        self.progress.close()
        self.epochs.close()
        for module in (self.model, unwrapped(self.model)):
            vars(module).pop("stop_training", None)

    def _announce(self) -> None:
        weights = counted(sum(weight.numel() for weight in self.weights()), "parameter")
        ranks = f", {self.team.size} ranks" if self.team.size > 1 else ""
        setting = f"{type(unwrapped(self.model)).__name__}, {weights}, on {self.step.device.type}{ranks}."
        self.progress.announce(self.step.objective.task, self.schema, setting)

    def _tick(self) -> None:
        if not self._next_tick:
            self._announce()
            self.mark_model()
        epochs, elapsed = self.epochs, self.monitor.elapsed
        self.monitor.watch(epochs.waited)
        rate, pace = self.monitor.rows * self.team.size / elapsed, elapsed / epochs.step
        self.progress.show(self.epoch, epochs.step, epochs.length, self.tally.loss, rate, pace)
        self._next_tick = perf_counter() + _TICK

    def _wish(self) -> int:
        return self.interrupts.received or _STOP * bool(self.model.stop_training)

    def _poll(self) -> bool:
        """All ranks must stop and save at the same step, and only between updates."""
        if self.hooks.each_batch:
            self.hooks.call("on_train_batch_end", self.epochs.step - 1, {"loss": self.tally.loss})
        self._asked = max(self._asked, self.team.vote(self._wish()))
        if self.trainer.pending:
            return True
        self._obey(self._asked)
        if self._asked:
            return False
        every = self.checkpoint_every
        if every and self.steps // every > self.saved_at // every:
            self.save()
        return True

    def _obey(self, wish: int) -> None:
        if wish > _STOP:
            self.save()
            self.progress.close()
            self.progress.say(
                f"Interrupted at step {self.steps:,}, and saved. The same call goes on from there."
            )
            raise Interrupted(wish)
