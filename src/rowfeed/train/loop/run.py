"""One call of `fit`: all that happens between its steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from time import perf_counter
from typing import Any

from rowfeed.errors import counted, warn
from rowfeed.loader.loader import Loader
from rowfeed.train.evaluate import checked_figures, score
from rowfeed.train.loop.idleness import Idleness
from rowfeed.train.loop.interrupts import Interrupted, Interrupts
from rowfeed.train.loop.ranks import Alarm, RankGroup
from rowfeed.train.loop.run_state import RunState, Validation
from rowfeed.train.metrics.progress import Progress
from rowfeed.train.objective.outcome import Outcome
from rowfeed.train.output.saved import save_run
from rowfeed.train.step.calling import unwrapped

_TICK = 0.15  # seconds between looks at the clock's duties: the display and the memory peaks
_STOP = 1  # in a vote, where any higher bit is that of a signal's number


@dataclass(kw_only=True)
class TrainingRun(RunState):
    """The duties round the loop, in the order that `fit` calls them."""

    interrupts: Interrupts
    progress: Progress
    checkpoint_every: int | None

    def __post_init__(self) -> None:
        self.idleness = Idleness(self.trainer, may_steer=self.hooks.each_batch)
        if keeper := self.hooks.keeper:
            if self.folder:
                raise ValueError(
                    "RayCheckpoint keeps the checkpoints in Ray's storage_path, so leave checkpoint= out. To "
                    "save within an epoch, pass RayCheckpoint(every=N)."
                )
            self.folder, self.checkpoint_every = Path(mkdtemp(prefix="rowfeed-")), keeper.every

    def begin(self) -> None:
        """Start, or go on from the checkpoint."""
        self._polls = self.folder is not None or self.hooks.each_batch
        self._asked = self._steps_here = 0
        self._next_tick = 0.0
        self.model.stop_training = False
        if self.meaning.task or self.step.own:
            self._announce()
        state = self.rank_group.on_leader(self.read) if self.folder else None
        self.hooks.call("on_train_begin", {})
        self.trainer.begin(self.last_epoch, self.epochs.length)
        self.modes.begin()
        if self.folder:
            self.check_savable()
        if state:
            self.resume(state)
            if self.stopped and self.epoch < self.last_epoch != state.get("last_epoch", self.last_epoch):
                warn(
                    f"A callback stopped this run after epoch {self.epoch}, so more epochs train no further. "
                    "Give EarlyStopping more patience=, or train the model from rf.load with another "
                    "checkpoint=."
                )
            step = self.epochs.step
            place = f"at step {step:,} of epoch {self.epoch + 1}" if step else f"after epoch {self.epoch}"
            self.progress.say(f"Resuming {place}.")

    def begin_epoch(self) -> None:
        if not self.epochs.step:
            self.enter_epoch()
            self.idleness.begin_epoch(self.epoch)
            self.learning_rate = self.trainer.learning_rate
            self.monitor.begin_epoch()

    def batches(self) -> Iterator[Any]:
        """The rest of the epoch. If a signal has killed their source, what was done is still saved."""
        try:
            yield from self.epochs.rest_of_epoch()
        except Exception:
            if self.rank_group.size == 1 and not self.trainer.pending and self.epochs.survives_failure:
                self._obey(self.interrupts.received)
            raise

    def before_step(self) -> None:
        self.hooks.call("on_train_batch_begin", self.epochs.step - 1, {})

    def after_step(self, batch: Any, outcome: Outcome) -> bool:
        """Count the batch and do what is due. Returns whether the epoch goes on."""
        epoch_metrics, monitor = self.epoch_metrics, self.monitor
        epoch_metrics.add(outcome)
        self.latest_batch = batch
        self.steps += 1
        self._steps_here += 1
        monitor.rows += outcome.rows
        if epoch_metrics.spoiled:
            self.check_loss()
        if self._steps_here == monitor.next_sample:
            monitor.sample()
        if perf_counter() > self._next_tick:
            self._tick()
        return self._poll() if self._polls else True

    def finish_steps(self) -> dict[str, float]:
        """The figures of the epoch's training."""
        self.trainer.finish_steps()
        self.rank_group.close_vote()
        self.check_weights()
        self.idleness.finish_epoch(self.epoch)
        self.meaning.name_doubts()
        return {"learning_rate": self.learning_rate, **self.monitor.figures(self.epochs.waited)}

    def validate(self) -> dict[str, float]:
        if (validation := self.validation) is None:
            return {}
        self.progress.show_validation(self.epoch)
        # A resumed run validates from the start, so it is saved as it was then.
        before = self.own_state() | {"stopping": bool(self.model.stop_training)} if self.folder else None
        if before and self.hooks.listen_to("on_test_begin"):
            self.save(before)  # the hook may change anything, as by swapping in averaged weights
            before = None
        self.hooks.call("on_test_begin", {})
        if number := self._score(validation):
            if before:
                self.save(before)
            self._leave(number)
        figures = checked_figures(
            validation.epoch_metrics, self.rank_group, validation.batches, "validation data"
        )
        self.hooks.call("on_test_end", figures)
        return {f"val_{name}": value for name, value in figures.items()}

    def finish_epoch(self, measured: dict[str, float]) -> None:
        figures = {"epoch": self.epoch + 1, **self.epoch_metrics.figures(self.rank_group), **measured}
        self.progress.finish_epoch(self.epoch, figures, self.monitor.elapsed)
        self.mark_model()
        if self.trainer.schedule:
            self.trainer.schedule.finish_epoch(figures)
        self.hooks.call("on_epoch_end", self.epoch, figures)
        self.history.record(figures)
        self.epochs.next_epoch()
        self.epoch += 1
        number = max(self.rank_group.share(self.interrupts.received))
        self.stopped = any(self.rank_group.share(self.model.stop_training))
        self._obey(number)
        if self.folder:
            self.save()

    def end(self) -> None:
        if self.stopped:
            self.progress.say(f"Stopped early, after epoch {self.epoch}.")
        self.hooks.call("on_train_end", self.history.last)
        self.rank_group.copy_buffers(self.model)
        if folder := self.folder:
            self.rank_group.on_leader(lambda: save_run(folder, self.model, self.history))
        if self.hooks.listen_to("on_train_end"):  # which may have brought back the best weights
            self.hand_over()

    def close(self) -> None:
        self.progress.close()
        self.epochs.close()
        if self.hooks.keeper and self.folder:
            rmtree(self.folder, ignore_errors=True)
        for module in (self.model, unwrapped(self.model)):
            vars(module).pop("stop_training", None)

    def _announce(self) -> None:
        weights = counted(sum(weight.numel() for weight in self.weights()), "parameter")
        ranks = f", {self.rank_group.size} ranks" if self.rank_group.size > 1 else ""
        setting = f"{type(unwrapped(self.model)).__name__}, {weights}, on {self.step.device.type}{ranks}."
        self.progress.announce(
            self.meaning.task, self.schema, setting, self.epoch_metrics.positive_class.note
        )

    def _tick(self) -> None:
        if not self._next_tick:
            self._announce()
            self.mark_model()
        epochs, elapsed = self.epochs, self.monitor.elapsed
        self.monitor.watch(epochs.waited)
        rate, pace = self.monitor.rows * self.rank_group.size / elapsed, elapsed / epochs.step
        self.progress.show(self.epoch, epochs.step, epochs.length, self.epoch_metrics.loss, rate, pace)
        self._next_tick = perf_counter() + _TICK

    def _score(self, validation: Validation) -> int:
        """Returns the number of the signal that cut it short on any rank, or 0."""
        self.rank_group.copy_buffers(self.model)
        batches, step, epoch_metrics = validation.batches, validation.step, validation.epoch_metrics
        if isinstance(batches, Loader):
            batches.set_epoch(self.epoch)  # which seeds a user's transform
        rank_group = self.rank_group if self.folder else RankGroup(alone=True)
        alarm = Alarm(rank_group, lambda: self.interrupts.received)
        try:
            if not alarm.rings():
                score(self.model, batches, step, epoch_metrics, validation.limit, alarm.rings)
        except Exception:
            if not self.interrupts.received:  # or else the signal has killed the source of the batches
                raise
        return alarm.finish()

    def _poll(self) -> bool:
        """All ranks must stop and save at the same step, and only between updates."""
        if self.hooks.each_batch:
            self.hooks.call("on_train_batch_end", self.epochs.step - 1, {"loss": self.epoch_metrics.loss})
        received = self.interrupts.received
        self._asked |= self.rank_group.vote((received and 1 << received) | bool(self.model.stop_training))
        if self.trainer.pending:
            return True
        if self._asked & _STOP:
            return False
        # A request to stop that is still being voted on goes first, or the checkpoint would lose it.
        if self._asked and not any(self.rank_group.share(self.model.stop_training)):
            self._obey(self._asked.bit_length() - 1)
        every = self.checkpoint_every
        if every and self.steps // every > self.saved_at // every:
            self.save()
        return True

    def _obey(self, number: int) -> None:
        if number:
            self.save()
            self._leave(number)

    def _leave(self, number: int) -> None:
        self.progress.close()
        self.progress.say(f"Interrupted at step {self.steps:,}, and saved. The same call goes on from there.")
        raise Interrupted(number)
