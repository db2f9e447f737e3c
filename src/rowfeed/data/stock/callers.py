"""Which other library's trainer is asking for rows, and where it stands.

None of them tells its data all that "each row once" needs: the epoch after a resume, that it has fetched
ahead, or that it will share the rows among ranks itself. So that is read from the call stack, once a pass.
A forked worker still has its parent's stack. No trainer is imported.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, dropwhile
from traceback import walk_stack
from types import FrameType
from typing import Any
from weakref import ref

from torch.utils.data import DataLoader

from rowfeed.errors import warn

_TRAINERS = {"accelerate", "keras", "lightning", "lightning_fabric", "pytorch_lightning", "transformers"}
_EPOCHS_AHEAD = "rowfeed_epochs_ahead"


@dataclass
class Caller:
    """What a trainer wants of the pass that it is starting."""

    epoch: int
    only_counts: bool = False  # its epoch is a count of passes, which a resume starts again
    updates: int = 0  # tells the epochs of one run from those of the next
    batches_done: int = 0  # before a resume, and which it will not skip itself
    peeks: bool = False  # at one batch, and then starts again
    evaluates: bool = False
    is_direct: bool = True  # no code of a user's stands in between, which might make many passes for one
    prefetcher: Callable[[], Any] | None = None  # a weak reference to Lightning's
    accelerate_loader: Any = None
    transformers_trainer: Any = None
    data_loader: Any = None  # the `DataLoader` that it iterates over, if that is still on the stack

    @property
    def skips(self) -> int:
        """The batches that it will throw away, to resume."""
        return int(getattr(self.accelerate_loader, "skip_batches", 0))

    @property
    def slicer(self) -> Any:
        """Accelerate's wrapper that gives each rank a slice of an iterable, if there is one."""
        dataset = getattr(self.accelerate_loader, "dataset", None)
        return dataset if _is_a(dataset, "IterableDatasetShard") else None

    @property
    def dispatcher(self) -> Any:
        """Accelerate's loader that reads on rank 0 alone, if it serves several ranks."""
        loader = self.accelerate_loader
        return loader if _is_a(loader, "DataLoaderDispatcher") and loader.state.num_processes > 1 else None

    def warn_of_a_lost_peek(self) -> None:
        """For data that can be read only once."""
        if self.peeks:
            warn(
                "Keras reads a batch to build the model and then starts again, which a pipe or a generator "
                "object cannot do, so those rows are lost. Pass a file, or the generator's function."
            )

    def carry_skip_over_epochs(self, count_batches: Callable[[int, int], int]) -> None:
        """Make `Trainer` resume in the right epoch of data that has no length.

        It would skip all the steps so far in the first epoch, and then begin the second from its start.
        `count_batches(epoch, most)` need not count past `most`.
        """
        trainer = self.transformers_trainer
        if trainer is None or not self.skips or hasattr(trainer.state, _EPOCHS_AHEAD):
            return
        per_update = trainer.args.gradient_accumulation_steps
        left = self.skips
        for epoch in count():
            batches = count_batches(epoch, left + 1)
            if batches > left or not batches:
                break
            # An epoch's last update may have had fewer batches.
            left -= -(-batches // per_update) * per_update
        self.epoch, self.accelerate_loader.skip_batches = epoch, left
        setattr(trainer.state, _EPOCHS_AHEAD, epoch)


class FetchedAhead:
    """True while a trainer has taken a batch that it has not trained on. A pickled one never is."""

    def __init__(self, caller: Caller | None = None) -> None:
        self._prefetcher = caller and caller.prefetcher

    def __bool__(self) -> bool:
        return bool(self._prefetcher and getattr(self._prefetcher(), "batches", None))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


def find_caller() -> Caller | None:
    """The nearest trainer on the stack, if it is reading its data and not running a user's hook."""
    # Not this frame: it would hold itself, and so keep a finished iterator's workers alive.
    frames = [frame for frame, _ in walk_stack(sys._getframe(1))]
    places = (at for at, frame in enumerate(frames) if _module(frame).partition(".")[0] in _TRAINERS)
    nearest = next(places, None)
    caller = None if nearest is None else _caller(frames[nearest:])
    if caller is None:
        return None
    caller.is_direct = all(_module(frame).startswith(("rowfeed.", "torch.")) for frame in frames[:nearest])
    if caller.data_loader is None:
        owners = (_self(frame) for frame in frames[:nearest] if _module(frame) == DataLoader.__module__)
        caller.data_loader = next((owner for owner in owners if isinstance(owner, DataLoader)), None)
    return caller


def _caller(frames: list[FrameType]) -> Caller | None:
    module = _module(frames[0])
    if module in ("accelerate.data_loader", "transformers.trainer"):
        return _hugging_face(frames)
    if module.endswith(".utilities.combined_loader"):
        return _lightning(frames)
    if module.endswith("fabric.wrappers") and hasattr(wrapper := _self(frames[0]), "_num_iter_calls"):
        return Caller(wrapper._num_iter_calls - 1, only_counts=True)
    if module.startswith("keras.") and module.endswith(".epoch_iterator"):
        return _keras(frames)
    return None


def _hugging_face(frames: list[FrameType]) -> Caller | None:
    loaders = (_self(frame) for frame in frames if _module(frame) == "accelerate.data_loader")
    loader = next((each for each in loaders if hasattr(each, "skip_batches")), None)
    caller = Caller(
        getattr(loader, "iteration", 0), only_counts=True, accelerate_loader=loader, data_loader=loader
    )
    loading = ("accelerate.data_loader", "torch.utils.data.", "multiprocessing.")
    for frame in dropwhile(lambda frame: _module(frame).startswith(loading), frames):
        if _module(frame) != "transformers.trainer":
            break
        if frame.f_code.co_name == "evaluation_loop":
            caller.evaluates = True
            break
        if "epoch" in frame.f_locals:
            trainer = caller.transformers_trainer = _self(frame)
            caller.epoch = frame.f_locals["epoch"] + getattr(trainer.state, _EPOCHS_AHEAD, 0)
            caller.only_counts = False
            return caller
    return None if loader is None else caller


def _lightning(frames: list[FrameType]) -> Caller | None:
    fetching = (".utilities.combined_loader", ".loops.fetchers")
    loop = next((frame for frame in frames if not _module(frame).endswith(fetching)), None)
    if loop is None or not _module(loop).endswith((".loops.fit_loop", ".loops.training_epoch_loop")):
        return None
    trainer = _self(loop).trainer
    fetcher = next((_self(frame) for frame in frames if _module(frame).endswith(fetching[1])), None)
    epochs, batches = trainer.fit_loop.epoch_progress.current, trainer.fit_loop.epoch_loop.batch_progress
    # On a resume it starts to read before it has brought `current_epoch` up to date.
    caller = Caller(epochs.processed, prefetcher=None if fetcher is None else ref(fetcher))
    if loop.f_code.co_name == "setup_data" and epochs.started > epochs.processed:
        if batches.is_last_batch:
            caller.epoch += 1
        else:
            caller.batches_done = batches.current.processed
    return caller


def _keras(frames: list[FrameType]) -> Caller | None:
    calls = (frame for frame in frames if _module(frame).startswith("keras."))
    call = next((frame for frame in calls if frame.f_code.co_name in ("fit", "evaluate", "predict")), None)
    if call is None or call.f_code.co_name != "fit":
        return None
    if "epoch" not in call.f_locals:
        return Caller(0, peeks=True)
    return Caller(call.f_locals["epoch"], updates=int(getattr(_self(call).optimizer, "iterations", 0)))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _self(frame: FrameType) -> Any:
    return frame.f_locals.get("self")


def _is_a(value: object, name: str) -> bool:
    # By `type`, since Accelerate's loaders give `DataLoader` as their `__class__`.
    return any(kind.__name__ == name for kind in type(value).__mro__)
