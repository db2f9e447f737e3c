"""Where a run stands in its data, and how that goes into a checkpoint and comes back.

`Trainer` works its place out from its count of steps, which holds only for epochs of one known length. Here
the loader says when an epoch ends, and `Trainer` is told.
"""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerState

from rowfeed.errors import DataError, printable, warn
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import frozen, has_ended
from rowfeed.storage.atomic import replacing

FILE_NAME = "rowfeed_loader.json"
_TRAINERS_FILE = "trainer_state.json"  # the last that a checkpoint gets
_ROUNDING = 1e-9


class Progress(TrainerCallback):  # type: ignore[misc]
    """`epoch` is the loader's, and `done` counts its updates. It must hear of a step before the others."""

    loader: Loader

    def begin(self, loader: Loader, updates: int | None) -> None:
        """`updates` is the count in a whole epoch, if that is known."""
        self.loader, self._updates = loader, updates
        self.epoch, self.done = 0, 0.0
        loader.set_epoch(0)
        self._trained: Loader = frozen(loader)

    def resume(self, checkpoint: Path, args: Any, max_steps: int) -> int:
        """Go to the checkpoint's place. Returns the steps that the whole run will then have had."""
        saved = TrainerState.load_from_json(checkpoint / _TRAINERS_FILE)
        try:
            self.loader.load_state_dict(_read(checkpoint / FILE_NAME))
        except DataError as error:
            if not args.ignore_data_skip:
                raise DataError(
                    f"{error.problem} To go on with the weights, and start the epoch's data from its "
                    "beginning, pass ignore_data_skip=True.",
                    path=str(checkpoint),
                ) from None
            warn(f"{printable(str(checkpoint))} has no place in this data, so its epoch starts again.")
            saved.epoch = int(saved.epoch or 0)
            self.loader.set_epoch(saved.epoch)
        self.epoch, self._trained = self.loader.state_dict()["epoch"], frozen(self.loader)
        if self._updates is None:
            return max_steps
        self.done = round(max(0, saved.epoch - self.epoch) * self._updates, 4)
        if args.max_steps > 0:
            return max_steps
        left = (args.num_train_epochs - self.epoch) * self._updates - self.done
        total: int = saved.global_step + max(0, math.ceil(round(left, 4)))
        if total != max_steps:
            warn(
                f"This run was saved with another count of rows in a step, so its epochs now end at step "
                f"{total:,}, and the learning rate's schedule is fitted to that. To keep the schedule, keep "
                "the product of ranks, batch size and gradient_accumulation_steps, or pass max_steps=."
            )
        return total

    def state_dict(self) -> dict[str, Any]:
        """As of the last whole update. All ranks must call this together."""
        return self._trained.state_dict()

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.loader.set_epoch(self.epoch)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.done, self._trained = self.done + 1, frozen(self.loader)
        updates = self._updates
        share = 1 if has_ended(self.loader) else min(self.done, updates - 0.5) / updates if updates else 0
        state.epoch = float(self.epoch + share)
        if args.max_steps <= 0:
            # On another number of ranks, the rest of an epoch may take a step more or less than its share.
            is_last = state.epoch >= args.num_train_epochs - _ROUNDING
            state.max_steps = state.global_step if is_last else max(state.max_steps, state.global_step + 1)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not control.should_training_stop:
            self.epoch, self.done = self.epoch + 1, 0.0
            self.loader.set_epoch(self.epoch)
            self._trained = frozen(self.loader)


def write_state(folder: Path, state: dict[str, Any]) -> None:
    with replacing(folder / FILE_NAME) as draft:
        draft.write_text(json.dumps(state), encoding="utf-8")


def last_whole_checkpoint(folder: Path) -> Path | None:
    """A run that is killed as it saves leaves part of one."""
    found = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    for path in sorted(found, key=lambda path: -int(path.name.partition("-")[2])):
        with suppress(FileNotFoundError, ValueError):
            json.loads((path / _TRAINERS_FILE).read_bytes())
            return path
        warn(f"{printable(str(path))} was not saved to its end, and is passed over.")
    return None


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except FileNotFoundError:
        raise DataError(
            f"this checkpoint has no {FILE_NAME}, so it does not say which rows are done. It is from another "
            "Trainer, or was saved with save_only_model=True."
        ) from None
    except ValueError:
        raise DataError(f"this checkpoint's {FILE_NAME} is damaged.") from None
