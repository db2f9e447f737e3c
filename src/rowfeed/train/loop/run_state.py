"""A run's parts and its place in the training, and how all that goes to a checkpoint and comes back."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch.nn.parameter import is_lazy

from rowfeed.compat import COMPAT_ADVICE
from rowfeed.errors import DataError, quoted
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.epochs import Epochs
from rowfeed.train.loop.hooks import Hooks
from rowfeed.train.loop.idleness import Idleness
from rowfeed.train.loop.randomness import random_state, seed_all, set_random_state
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.loop.stock_loaders import generator_states, restore_loader
from rowfeed.train.metrics.epoch import EpochMetrics, counted_by_labels
from rowfeed.train.metrics.history import History
from rowfeed.train.metrics.monitor import Monitor
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.output.checkpoint import (
    FILE_NAME,
    check_storable,
    prepare_folder,
    read_checkpoint,
    write_checkpoint,
)
from rowfeed.train.output.saved import save_run
from rowfeed.train.output.weights import load_plain_state, plain_state
from rowfeed.train.provenance import provenance_of, remember
from rowfeed.train.step.divergence import likely_cause
from rowfeed.train.step.modes import Modes
from rowfeed.train.step.optimization import Trainer
from rowfeed.train.step.step import Step


def is_of_first_release(state: dict[str, Any]) -> bool:
    return "meaning" not in state


def first_rate(state: dict[str, Any]) -> float:
    """The learning rate that a checkpoint's run was given. Release 0.1 saved no settings."""
    trainer = state["trainer"]
    settings = trainer.get("settings", [{}])[0]
    in_use = state["history"].get("learning_rate", [state["learning_rate"]])[0]
    return float(settings.get("lr", trainer["optimizer"][1]["param_groups"][0].get("initial_lr", in_use)))


@dataclass(frozen=True)
class Validation:
    batches: Iterable[Any]
    step: Step
    epoch_metrics: EpochMetrics
    limit: int | None


@dataclass(kw_only=True)
class RunState:
    """`epoch` counts the finished epochs, and `steps` the batches of all epochs."""

    model: Any
    schema: Schema | None
    step: Step
    trainer: Trainer
    modes: Modes
    last_epoch: int
    epochs: Epochs
    epoch_metrics: EpochMetrics
    validation: Validation | None
    hooks: Hooks
    rank_group: RankGroup
    monitor: Monitor
    folder: Path | None
    idleness: Idleness = field(init=False)
    history: History = field(default_factory=History)
    epoch: int = 0
    steps: int = 0
    saved_at: int = 0
    stopped: bool = False
    learning_rate: float = 0.0  # at the epoch's start
    latest_batch: Any = None

    @property
    def meaning(self) -> Meaning:
        return self.step.objective.meaning

    def enter_epoch(self) -> None:
        with self.modes.training():
            self.hooks.call("on_epoch_begin", self.epoch, {})

    def check_savable(self) -> None:
        """Now, and not after the first epoch. All ranks call this together."""
        state = {"model": plain_state(self.model), "loss": self.trainer.trained.loss_state()}
        with suppress(Exception):  # a callback may have no state before its first epoch
            state["callbacks"] = self.hooks.state_dict()
        self.trainer.join_states()
        self.rank_group.on_leader(lambda: check_storable(state | {"trainer": self.trainer.state_dict()}))

    def own_state(self) -> dict[str, Any]:
        """This rank's part of a checkpoint. All ranks call this together."""
        return {
            "random": random_state(self.step.device),
            "tally": self.epoch_metrics.state_dict(),
            "position": self.epochs.state_dict(),
            "loss": self.trainer.trained.loss_state(),
            "pace": [self.monitor.rows, self.monitor.elapsed],
            "validation generators": generator_states(self.validation and self.validation.batches),
        }

    def save(self, own: dict[str, Any] | None = None) -> None:
        """All ranks call this together, between two updates. `own` is an earlier `own_state`."""
        self.check_weights()
        ranks = self.rank_group.collect(own or self.own_state())
        self.trainer.join_states()
        self.rank_group.on_leader(lambda: self._write(ranks))
        self.saved_at = self.steps
        self.hand_over()

    def hand_over(self) -> None:
        """Give what was just saved to the callback that keeps it, with the last whole epoch's figures."""
        if self.hooks.keeper and self.folder:
            self.hooks.keeper.report(
                self.folder, {"epoch": self.epoch, **self.history.last, "steps": self.steps}
            )

    def resume(self, state: dict[str, Any]) -> None:
        try:
            self._restore(state)
        except (ValueError, RuntimeError) as error:
            # Release 0.1 counted a tokenizer's tokens, which is too few where its ids have gaps.
            saved = state["schema"] and Schema.from_json(state["schema"])
            resized = saved and self.schema and saved.vocab_size != self.schema.vocab_size
            advice = f" {COMPAT_ADVICE}" if resized and COMPAT_ADVICE not in str(error) else ""
            if self.hooks.keeper:
                raise DataError(
                    f"this run cannot go on from Ray's checkpoint, as {error}{advice}\nTo start again, give "
                    "RunConfig another name=."
                ) from None
            raise DataError(
                f"this run cannot go on from the checkpoint here, as {error}{advice}\nTo start again, delete "
                "it or pass another folder as checkpoint=.",
                path=str(self.folder),
            ) from None

    def mark_model(self) -> None:
        """From its first step on, the model refuses data that is encoded differently."""
        known, meaning = provenance_of(self.model), self.meaning
        known = replace(known, schema=self.schema or known.schema, task=meaning.task, trained=True)
        if meaning.is_of_model:
            known = replace(known, gives_probabilities=meaning.gives_probabilities, **meaning.state_dict())
        remember(self.model, known)

    def weights(self) -> list[Any]:
        """A lazy layer has none before its first batch."""
        return [weight for weight in self.model.parameters() if not is_lazy(weight)]

    def check_loss(self) -> None:
        if spoiled := self.epoch_metrics.spoiled:
            step, loss = spoiled
            rate = self.trainer.learning_rate if self.epoch or step > 1 else None
            self._diverged(f"The loss became {str(loss).replace('nan', 'NaN')}", step, rate)

    def check_weights(self) -> None:
        """The last update can spoil the weights before any loss shows it, and they must not be saved."""
        self.epoch_metrics.settle()
        self.check_loss()
        if any(weight.isnan().any() for weight in self.weights()):
            self._diverged("The weights became NaN", self.epochs.step, self.trainer.learning_rate)

    def _diverged(self, what: str, step: int, learning_rate: float | None) -> None:
        cause = likely_cause(self.latest_batch, self.schema, learning_rate, self.step.half)
        raise FloatingPointError(f"{what} at step {step:,} of epoch {self.epoch + 1}. {cause}")

    def _write(self, ranks: list[dict[str, Any]]) -> None:
        assert self.folder
        state = {
            "epoch": self.epoch,
            "steps": self.steps,
            "stopped": self.stopped,
            "schema": self.schema and self.schema.to_json(),
            "last_epoch": self.last_epoch,
            "task": self.meaning.task,
            "meaning": self.meaning.state_dict() if self.meaning.is_of_model else {},
            "summary": self.idleness.before,
            "modes": self.modes.state_dict(),
            "learning_rate": self.learning_rate,
            "history": self.history,
            "model": plain_state(self.model),
            "trainer": self.trainer.state_dict(),
            "callbacks": self.hooks.state_dict(),
            "ranks": ranks,
        }
        write_checkpoint(self.folder, state)
        if not self.epochs.step:
            save_run(self.folder, self.model, self.history)

    def read(self) -> dict[str, Any] | None:
        assert self.folder
        prepare_folder(self.folder)
        if self.hooks.keeper:
            self.hooks.keeper.fetch(self.folder)
        return read_checkpoint(self.folder)

    def _check_schema(self, schema: Schema, saved: Schema) -> None:
        assert self.folder
        if saved.label != schema.label:
            raise ValueError(f"its label is {quoted(saved.label)}, and this run's is {quoted(schema.label)}.")
        if difference := saved.difference(schema):
            stored = f"torch.load({str(self.folder / FILE_NAME)!r})['schema']"
            raise ValueError(
                f"its data was encoded differently, in {difference}. To encode it as then, open it with "
                f"like=rf.Schema.from_json({stored}). {COMPAT_ADVICE}"
            )

    def _restore(self, state: dict[str, Any]) -> None:
        ranks, rank_group = state["ranks"], self.rank_group
        own = ranks[rank_group.rank % len(ranks)]
        if self.validation:
            generators = own.get("validation generators", [])
            restore_loader(self.validation.batches, generators, has_run=state["epoch"] > 0)
        self.epochs.load_state_dict(own["position"])
        if self.schema and state["schema"]:
            self._check_schema(self.schema, Schema.from_json(state["schema"]))
        self.epoch, self.steps, self.stopped = state["epoch"], state["steps"], state["stopped"]
        self.saved_at, self.learning_rate = self.steps, state["learning_rate"]
        self.monitor.begin_epoch(*own["pace"])
        if self.epochs.step:
            # Before the state is loaded, which has the hook's effects already: it must not apply twice.
            self.enter_epoch()
        load_plain_state(self.model, state["model"])
        self.trainer.load_state_dict(state["trainer"], first_rate(state))
        if not (is_old := is_of_first_release(state)):
            self.meaning.load_state_dict(state["meaning"])
            self.modes.load_state_dict(state["modes"], within_epoch=bool(self.epochs.step))
        if self.epochs.step:
            self.idleness.before = state.get("summary")
            self.idleness.check_rate(self.epoch)
        self.trainer.trained.load_loss_state(own.get("loss", {}))
        self.hooks.load_state_dict(state["callbacks"])
        self.stopped = self.stopped and not self.hooks.has_more_patience
        if any(rank.get("stopping") for rank in ranks):
            self.model.stop_training = True
            self.epochs.skip_rest()
        self.history.update(state["history"])
        self.meaning.task = self.meaning.task or state["task"]
        self.mark_model()
        self.epoch_metrics.load(
            [
                counted_by_labels(rank["tally"], rank["pace"][0]) if is_old else rank["tally"]
                for rank in ranks[rank_group.rank :: rank_group.size]
            ]
        )
        if rank_group.rank < len(ranks):
            set_random_state(own["random"], self.step.device)
        else:
            seed_all(self.steps, rank_group.rank)
