"""Code that runs at set points of `fit`, with Keras's names and hooks."""

import csv
import math
import os
import re
from pathlib import Path
from typing import Any, Literal, TypeAlias

from torch.optim import Optimizer

from rowfeed.checking import checked
from rowfeed.errors import check_counts, import_extra, listed, quoted, warn
from rowfeed.train.loop.ranks import is_leader
from rowfeed.train.output.checkpoint import check_storable
from rowfeed.train.output.saved import FILE_NAME, save_model
from rowfeed.train.output.weights import copied_weights, load_plain_state, plain_state
from rowfeed.train.step.trained import weights_beside

__all__ = [
    "CSVLogger",
    "Callback",
    "EarlyStopping",
    "ModelCheckpoint",
    "RayCheckpoint",
    "ReduceLROnPlateau",
    "TensorBoard",
]

Logs: TypeAlias = dict[str, float]
Mode: TypeAlias = Literal["auto", "min", "max"]

_BETTER_HIGH = re.compile("acc|auc|auroc|f1|precision|recall|r2|specificity|per_second|iou|dice|jaccard")
_BETTER_LOW = re.compile("loss|error|mse|mae")


class Callback:
    """Override the hooks you need. Epochs and batches count from 0, and every rank runs every hook.

    Set `self.model.stop_training = True` to end the run. What `state_dict` returns goes into checkpoints.

    >>> class Report(Callback):
    ...     def on_epoch_end(self, epoch, logs=None):
    ...         print(epoch, logs["val_loss"])
    """

    model: Any
    optimizer: Optimizer
    params: dict[str, Any]

    def on_train_begin(self, logs: Logs) -> None: ...
    def on_train_end(self, logs: Logs) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs) -> None: ...
    def on_batch_begin(self, batch: int, logs: Logs) -> None: ...
    def on_batch_end(self, batch: int, logs: Logs) -> None: ...
    def on_test_begin(self, logs: Logs) -> None: ...
    def on_test_end(self, logs: Logs) -> None: ...

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self.on_batch_end(batch, logs)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class _Watcher(Callback):
    """Follows one figure. `best` is its best value, and `wait` the epochs since."""

    def __init__(self, monitor: str, mode: Mode, min_delta: float) -> None:
        if mode == "auto":
            if not (_BETTER_LOW.search(monitor) or _BETTER_HIGH.search(monitor)):
                raise ValueError(f'Is {quoted(monitor)} better low or high? Pass mode="min" or mode="max".')
            mode = "min" if _BETTER_LOW.search(monitor) else "max"
        self.monitor, self.min_delta = monitor, abs(min_delta)
        self._sign = 1 if mode == "min" else -1
        self.best, self.wait = self._sign * math.inf, 0

    def on_train_begin(self, logs: Logs) -> None:
        self.best, self.wait = self._sign * math.inf, 0

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "wait": self.wait, "watched": self._watched}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (watched := state.get("watched", self._watched)) == self._watched:
            super().load_state_dict({key: part for key, part in state.items() if key != "watched"})
        else:
            warn(
                f"In the saved run, {type(self).__name__} watched for {watched}, and now it watches for "
                f"{self._watched}. So it forgets the best epoch so far."
            )

    @property
    def _watched(self) -> str:
        return f"a {'low' if self._sign > 0 else 'high'} {quoted(self.monitor, None)}"

    def _improved(self, logs: Logs) -> bool:
        if self.monitor not in logs:
            raise ValueError(
                f"{type(self).__name__} watches {quoted(self.monitor)}, which this run does not have. Pass "
                f"validation data or metrics= to fit, or one of these as monitor=: {listed(logs, 20)}."
            )
        improved = self._sign * logs[self.monitor] < self._sign * self.best - self.min_delta
        self.best, self.wait = (logs[self.monitor], 0) if improved else (self.best, self.wait + 1)
        return improved


class EarlyStopping(_Watcher):
    """Stop after `patience` epochs without improvement. The model ends with its best epoch's weights."""

    @checked
    def __init__(
        self,
        monitor: str = "val_loss",
        *,
        patience: int = 0,
        min_delta: float = 0.0,
        mode: Mode = "auto",
        restore_best_weights: bool = True,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience, self.restore_best_weights = patience, restore_best_weights
        self.best_epoch = 0
        self.best_weights: dict[str, Any] = {}
        self.best_beside: list[Any] = []  # of a loss's weights, which go with the model's
        self.has_stopped = False

    @property
    def goes_on(self) -> bool:
        """Whether it stopped the run from which it was resumed, and now has more patience."""
        return self.has_stopped and self.wait < self.patience

    def on_train_begin(self, logs: Logs) -> None:
        super().on_train_begin(logs)
        self.best_epoch, self.best_weights, self.best_beside, self.has_stopped = 0, {}, [], False

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.has_stopped = False
        if self._improved(logs):
            self.best_epoch, self.best_weights = epoch, {}
            if self.restore_best_weights:
                self.best_weights = copied_weights(self.model)
                self.best_beside = [weight.to("cpu", copy=True) for weight in self._beside()]
        elif self.wait >= self.patience:
            self.model.stop_training = self.has_stopped = True

    def on_train_end(self, logs: Logs) -> None:
        if self.best_weights and self.restore_best_weights:
            load_plain_state(self.model, self.best_weights, strict=False)
            for weight, best in zip(self._beside(), self.best_beside, strict=False):
                weight.copy_(best)

    def state_dict(self) -> dict[str, Any]:
        names = ("best_epoch", "best_weights", "best_beside", "has_stopped")
        return super().state_dict() | {name: getattr(self, name) for name in names}

    def _beside(self) -> list[Any]:
        """A loop of the user's own may have given it a model and no optimizer."""
        optimizer = getattr(self, "optimizer", None)
        return [weight.detach() for weight in weights_beside(self.model, optimizer)] if optimizer else []


class ModelCheckpoint(_Watcher):
    """Save the model for `rf.load` after each epoch, or after each that is the best so far.

    `filepath` may name figures, as in `"epoch-{epoch:02d}-{val_loss:.2f}.safetensors"`.
    A .pt or .pth file is a state dict that `torch.load` reads too. To resume a run, use `fit(checkpoint=)`.
    """

    @checked
    def __init__(
        self,
        filepath: str | os.PathLike[str],
        *,
        monitor: str = "val_loss",
        save_best_only: bool = False,
        mode: Mode = "auto",
    ) -> None:
        super().__init__(monitor, mode, 0.0)
        self.filepath, self.save_best_only = os.fspath(filepath), save_best_only

    def on_train_begin(self, logs: Logs) -> None:
        super().on_train_begin(logs)
        check_storable({"model": plain_state(self.model)})

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if (not self.save_best_only or self._improved(logs)) and is_leader():
            path = Path(self.filepath.format(**logs))
            save_model(self.model, path / FILE_NAME if path.is_dir() else path)


class ReduceLROnPlateau(_Watcher):
    """Multiply the learning rate by `factor` after `patience` epochs without improvement."""

    @checked
    def __init__(
        self,
        monitor: str = "val_loss",
        *,
        factor: float = 0.1,
        patience: int = 10,
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
        mode: Mode = "auto",
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        if not 0 < factor < 1:
            raise ValueError(f"factor= must be between 0 and 1, not {factor}.")
        self.factor, self.patience, self.cooldown, self.min_lr = factor, patience, cooldown, min_lr
        self.cooling = 0

    def on_train_begin(self, logs: Logs) -> None:
        super().on_train_begin(logs)
        self.cooling = 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.cooling:
            self.cooling, self.wait = self.cooling - 1, 0
        if self._improved(logs):
            return
        if self.cooling:
            self.wait = 0
        elif self.wait >= self.patience:
            for group in self.optimizer.param_groups:
                group["lr"] = min(group["lr"], max(group["lr"] * self.factor, self.min_lr))
            self.cooling, self.wait = self.cooldown, 0

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"cooling": self.cooling}


class CSVLogger(Callback):
    """Write a line of figures for each epoch. A resumed run has each epoch once."""

    @checked
    def __init__(
        self, filename: str | os.PathLike[str], *, separator: str = ",", append: bool = False
    ) -> None:
        if len(separator) != 1:
            raise ValueError(f'separator= must be one character, such as ";", not {quoted(separator)}.')
        self.path, self.separator, self.append = Path(filename), separator, append
        self.size = 0
        self.names: list[str] = []

    def on_train_begin(self, logs: Logs) -> None:
        self.size = self.path.stat().st_size if self.append and self.path.exists() else 0
        self.names = []

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if not is_leader():
            return
        self.names = self.names or list(logs)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path, "a", newline="", encoding="utf-8") as file:
            # Past `size` lies an earlier run, or an epoch that was logged and then lost in a crash.
            kept = file.truncate(min(self.size, file.tell()))
            writer = csv.DictWriter(file, self.names, extrasaction="ignore", delimiter=self.separator)
            if not kept:
                writer.writeheader()
            writer.writerow(logs)
        self.size = self.path.stat().st_size

    def state_dict(self) -> dict[str, Any]:
        return {"size": self.size, "names": self.names}


class TensorBoard(Callback):
    """Write each epoch's figures for TensorBoard. Needs `pip install "rowfeed[tensorboard]"`."""

    @checked
    def __init__(self, log_dir: str | os.PathLike[str] = "logs") -> None:
        self.log_dir = os.fspath(log_dir)
        self._library = import_extra("torch.utils.tensorboard", "tensorboard")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if not is_leader():
            return
        # A writer has a thread, which must not outlive a run that fails.
        with self._library.SummaryWriter(self.log_dir) as writer:
            for name, value in logs.items():
                if name != "epoch":
                    writer.add_scalar(name, value, epoch + 1)


class RayCheckpoint(Callback):
    """In a worker of Ray Train, report `fit`'s checkpoints and figures to Ray, and go on from Ray's latest.

    It takes the place of `checkpoint=`. The run is saved after each epoch, and `every` so many batches.
    Needs `pip install "rowfeed[ray]"`.

    >>> rf.fit(model, train, epochs=10, callbacks=[rf.callbacks.RayCheckpoint(every=1000)])
    """

    @checked
    def __init__(self, *, every: int | None = None) -> None:
        check_counts(every=every)
        import_extra("ray.train", "ray")
        self.every = every

    def fetch(self, folder: Path) -> None:
        """Put Ray's latest checkpoint, if it has one, into `folder`. Only rank 0 is asked to."""
        if checkpoint := import_extra("ray.train", "ray").get_checkpoint():
            checkpoint.to_directory(os.fspath(folder))

    def report(self, folder: Path, logs: Logs) -> None:
        """Hand over what rank 0 has just saved in `folder`. All ranks call this together."""
        train = import_extra("ray.train", "ray")
        train.report(logs, checkpoint=train.Checkpoint.from_directory(folder) if is_leader() else None)
