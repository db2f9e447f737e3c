"""When a scheduler steps, and how it goes on from a checkpoint under this call's settings."""

import math
import warnings
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Literal, TypeAlias

from torch import Tensor
from torch.optim import Optimizer, lr_scheduler

from rowfeed.errors import counted, warn

Interval: TypeAlias = Literal["epoch", "step"] | None

_STEPPED_EACH_BATCH = (lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)
_LENGTHS = ("T_max", "total_iters")
# In the states of torch's schedulers, the optimizer's rates and how far the schedule has come.
_NO_SETTINGS = {"base_lrs", "max_lrs", "_last_lr", "last_epoch", "_step_count", "T_cur", "T_i"}
_NO_SETTINGS |= {"best", "num_bad_epochs", "cooldown_counter", "_schedulers"}


class Schedule:
    """`interval` is None for torch's scheduler that follows the loss."""

    def __init__(self, scheduler: Any, interval: Interval, optimizer: Optimizer) -> None:
        self.scheduler, self._is_chosen, self._optimizer = scheduler, interval is not None, optimizer
        each_batch = any(isinstance(part, _STEPPED_EACH_BATCH) for part in _parts(scheduler))
        self.interval: Interval = interval or ("step" if each_batch else "epoch")
        self._has_stepped = False
        if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
            self.interval = None
            if scheduler.mode == "max":
                raise ValueError(
                    'This ReduceLROnPlateau has mode="max", and fit would give it the loss. To follow a '
                    'figure that rises, pass callbacks=[rf.callbacks.ReduceLROnPlateau("val_accuracy")] in '
                    "its place."
                )

    def begin(self, epochs: int, updates: int | None) -> None:
        """`updates` are those of an epoch."""
        self._first = deepcopy(self.scheduler.state_dict()) if hasattr(self.scheduler, "state_dict") else {}
        self._steps_an_epoch = updates if self.interval == "step" else 1
        self._left, self._was_steered = self._rates(), False
        if self.interval != "epoch" or self._is_chosen or updates == 1:
            return
        total = updates and updates * epochs
        if any(_counts_updates(part, total) for part in _parts(self.scheduler)):
            warn(
                "This schedule seems to count updates, and fit steps it once an epoch. Pass "
                'scheduler_interval="step", or scheduler_interval="epoch" if that is meant.'
            )

    def step(self) -> None:
        self._was_steered |= self._rates() != self._left
        if self._has_stepped:
            self.scheduler.step()
        else:
            # A scheduler warns of calls out of order if the first updates were skipped, as by a loss scaler.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"Detected call of `lr_scheduler\.step\(\)` before")
                self.scheduler.step()
        self._left, self._has_stepped = self._rates(), True

    def finish_epoch(self, figures: dict[str, float]) -> None:
        if self.interval is None:
            self.scheduler.step(figures.get("val_loss", figures["loss"]))
        elif self.interval == "epoch":
            self.step()

    def state_dict(self) -> dict[str, Any]:
        was_steered = self._was_steered or self._rates() != self._left
        return {"first": self._first, "steps an epoch": self._steps_an_epoch, "was steered": was_steered}

    def resume(self, saved: dict[str, Any], own: dict[str, Any] | None) -> bool:
        """Go on from the scheduler's `saved` state and this class's `own`, which release 0.1 lacks.

        With other settings, it is stepped up to the same place, since most rates follow from the last.
        Returns whether it was, and so has set the optimizer's rates.
        """
        first = own["first"] if own else saved
        changed = _changed_settings(first, saved, self._first)
        place, start = _place(saved), _place(self.scheduler.state_dict())
        differs = changed or _parts_differ(self.scheduler, first, saved, self._first)
        if not own and self.interval == "step" and isinstance(self.scheduler, lr_scheduler.LambdaLR):
            differs = False  # as in that release, the new function takes over after one update
        old, new = own and own["steps an epoch"], self._steps_an_epoch
        if differs and self.interval and place is not None and start is not None and start <= place:
            for _ in range((round(place * new / old) if old and new else place) - start):
                self.step()
            if own and own["was steered"]:
                warn(
                    "The schedule has other settings than the saved run's, in which a callback had changed "
                    "rates or added a group. The schedule's own rates replace those changes, and an added "
                    "group keeps its last rate. To change that, set self.optimizer.param_groups in "
                    "on_epoch_begin."
                )
            return True
        if old and new and old != new:
            warn(
                f"The schedule took {counted(old, 'step')} an epoch in the saved run, and takes {new:,} now. "
                "It goes on from the step that it had reached, so give it a length that suits the new count, "
                "or keep the batch size, the ranks, the accumulation and scheduler_interval=."
            )
        self.scheduler.load_state_dict(saved | changed if own or self.interval is None else saved)
        self._first = first | changed if own else self._first
        self._was_steered = bool(own and own["was steered"])
        return False

    def note_rates(self) -> None:
        """Take the optimizer's rates for the schedule's own, as after a resume."""
        self._left = self._rates()

    def _rates(self) -> list[Any]:
        """A rate that is a tensor is changed in place, and a look at it may wait for the device."""
        return [
            None if isinstance(rate := group.get("lr"), Tensor) else rate
            for group in self._optimizer.param_groups
        ]


def _parts(scheduler: Any) -> Iterator[Any]:
    """It, and those within a `ChainedScheduler` or `SequentialLR`."""
    yield scheduler
    for inner in getattr(scheduler, "_schedulers", ()):
        yield from _parts(inner)


def _counts_updates(scheduler: Any, updates: int | None) -> bool:
    functions = (one.func for one in getattr(scheduler, "lr_lambdas", ()) if isinstance(one, partial))
    is_transformers = any(str(function.__module__).startswith("transformers.") for function in functions)
    return is_transformers or bool(updates and updates in (getattr(scheduler, n, None) for n in _LENGTHS))


def _place(state: Mapping[str, Any]) -> int | None:
    inner = state.get("_schedulers")
    return state.get("last_epoch", _place(inner[0]) if inner else None)  # type: ignore[no-any-return]


def _changed_settings(
    first: Mapping[str, Any], saved: Mapping[str, Any], new: Mapping[str, Any]
) -> dict[str, Any]:
    """Of the `new` call. A setting is what the saved run had from `first` to last."""
    keys = (first.keys() & saved.keys() & new.keys()) - _NO_SETTINGS
    return {key: new[key] for key in keys if plain(first[key]) == plain(saved[key]) != plain(new[key])}


def _parts_differ(scheduler: Any, first: Any, saved: Any, new: Any) -> bool:
    """In an inner schedule's settings, or in a function, which no state holds."""
    inner = [
        getattr(scheduler, "_schedulers", ()),
        *(state.get("_schedulers", ()) for state in (first, saved, new)),
    ]
    if len(set(map(len, inner))) > 1:
        return True
    if any(_changed_settings(*part[1:]) or _parts_differ(*part) for part in zip(*inner, strict=True)):
        return True
    if not isinstance(scheduler, lr_scheduler.LambdaLR) or saved["last_epoch"] < 1:
        return False
    if any(saved["lr_lambdas"]):  # objects, whose attributes the state holds
        return False
    rates = zip(scheduler.lr_lambdas, saved["base_lrs"], saved["_last_lr"], strict=False)
    place = saved["last_epoch"]
    return not all(math.isclose(base * share(place), last, rel_tol=1e-6) for share, base, last in rates)


def plain(value: Any) -> Any:
    """As lists, dicts and numbers, which compare as a whole."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
