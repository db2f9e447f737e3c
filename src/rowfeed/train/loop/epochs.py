"""The training batches, cut into epochs, with a position that can be saved."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

import torch

from rowfeed.compat import COMPAT_ADVICE
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError, counted, quoted
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import loader_within
from rowfeed.train.loop.batches import no_batches
from rowfeed.train.loop.given import source_of
from rowfeed.train.loop.randomness import random_state, set_random_state
from rowfeed.train.loop.stock_loaders import (
    SampledBatches,
    close,
    count_passes,
    count_steps,
    first_epochs,
    generator_states,
    name_epoch,
    restore_loader,
    resumable,
    start,
)

_FINGERPRINT = "data fingerprint"


class Epochs:
    """An epoch is one pass over `batches`, or `steps_per_epoch` batches that go on where the last stopped.

    Batches with a `state_dict` resume through it. Others are read again from the start of their pass,
    under the random state that it had, and skipped.
    """

    def __init__(self, batches: Any, steps_per_epoch: int | None, device: torch.device) -> None:
        batches = resumable(batches)
        self.step = 0  # within the epoch
        self.waited = 0.0
        self.length = steps_per_epoch or count_steps(batches)
        self._batches, self._limit, self._device = batches, steps_per_epoch, device
        self._stateful = hasattr(batches, "state_dict") and hasattr(batches, "load_state_dict")
        own = loader_within(batches)
        self._pass = own.state_dict()["epoch"] if isinstance(own, Loader | SampledBatches) else 0
        self._first_epochs = first_epochs(batches)
        self._taken = 0  # within the pass
        self._over = False  # the epoch's batches, though not yet its validation
        self._random_at_start: dict[str, Any] | None = None
        self._generators_at_start: list[torch.Tensor] = []
        self._iterator: Iterator[Any] | None = None
        self._full_steps = 0  # of this pass

    def rest_of_epoch(self) -> Iterator[Any]:
        while not self._over and (self._limit is None or self.step < self._limit):
            asked = perf_counter()
            if self._iterator is None:
                self._iterator = self._open()
            for batch in self._iterator:
                self.waited += perf_counter() - asked
                self.step += 1
                self._taken += 1
                yield batch
                if self.step == self._limit:
                    return
                asked = perf_counter()
            if not self._taken:
                raise no_batches(self._batches, "training data")
            if self._limit is not None:
                self._check_not_piped()
            self._next_pass()
            self._over = self._limit is None

    def is_batch_full(self) -> bool:
        """Whether the latest is known to be whole on every rank."""
        return self._taken <= self._full_steps

    @property
    def survives_failure(self) -> bool:
        """Whether the state is still exact after a batch has failed to come."""
        return bool(self.step and self._taken) and (
            isinstance(self._batches, Loader | SampledBatches) or not self._stateful
        )

    def skip_rest(self) -> None:
        self._over = True

    def next_epoch(self) -> None:
        if self._limit is None and not self._over:  # the epoch was cut short
            self._next_pass()
        self.step, self.waited, self._over = 0, 0.0, False

    def close(self) -> None:
        if self._iterator is not None:
            close(self._iterator, self._batches)
        self._iterator = None

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "waited": self.waited,
            "over": self._over,
            "pass": self._pass,
            "first epochs": self._first_epochs,
            "taken": self._taken,
            "loader": self._batches.state_dict() if self._stateful else None,
            "identity": self._identity(self._taken),
            "random": self._random_at_start,
            "generators": self._generators_at_start if self._taken else self._generator_states(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._stateful != (state["loader"] is not None):
            raise ValueError("it was saved with another kind of loader.")
        for name, given in self._identity(state["taken"]).items():
            if (saved := state["identity"].get(name)) != given:
                advice = f" {COMPAT_ADVICE}" if name == _FINGERPRINT else ""
                raise ValueError(f"its {name} is {quoted(saved)}, and this run's is {quoted(given)}.{advice}")
        if self._stateful:
            self._batches.load_state_dict(state["loader"])
        self.step, self._pass, self._taken = state["step"], state["pass"], state["taken"]
        self.waited, self._over, self._random_at_start = state["waited"], state["over"], state["random"]
        self._generators_at_start = state.get("generators", [])
        self._first_epochs = state.get("first epochs", self._first_epochs)
        if not self._stateful:
            restore_loader(self._batches, self._generators_at_start, has_run=self._pass > 0)
            count_passes(self._batches, self._pass)

    def _generator_states(self) -> list[torch.Tensor]:
        return [] if self._stateful else generator_states(self._batches)

    def _identity(self, taken: int) -> dict[str, Any]:
        """What skipping `taken` batches rests on. Batches with a state check their own."""
        if self._stateful:
            return {}
        identity = {_FINGERPRINT: getattr(source_of(self._batches), "fingerprint", None)}
        return identity | ({"count of batches": count_steps(self._batches)} if taken else {})

    def _check_not_piped(self) -> None:
        """At the end of a pass, when the epoch needs more batches."""
        data = source_of(self._batches)
        if isinstance(data, Stream) and data.source.from_files and not data.source.repeatable:
            raise DataError(
                f"the pipe has ended after {counted(self._taken, 'step')}, and can be read only once. Ask "
                "for fewer epochs or steps, or leave steps_per_epoch= out to train on all of it as one "
                "epoch, or save it to a file.",
                path=data.source.name,
            )

    def _next_pass(self) -> None:
        self.close()
        self._pass, self._taken = self._pass + 1, 0

    def _open(self) -> Iterator[Any]:
        batches: Iterable[Any] = self._batches
        name_epoch(batches, self._first_epochs, self._pass)
        self._full_steps = _count_full_steps(batches)
        if self._stateful:
            return start(batches)
        now = random_state(self._device)
        self._generators_at_start = self._generator_states()
        if not self._taken or self._random_at_start is None:
            self._random_at_start = now
            return start(batches)
        set_random_state(self._random_at_start, self._device)
        iterator = start(batches)
        deque(islice(iterator, self._taken), maxlen=0)
        set_random_state(now, self._device)
        return iterator


def _count_full_steps(batches: object) -> int:
    """How many batches of the next pass are sure to be whole. A rank may divide its last but one."""
    if not (isinstance(batches, Loader) and isinstance(batches.data, Dataset)):
        return 0
    is_varied = batches.settings.max_tokens or batches.settings.bucket
    return 0 if is_varied or batches._is_within_epoch() else len(batches) - 2
