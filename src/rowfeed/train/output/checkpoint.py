"""The checkpoint: one file of tensors and plain values, replaced whole or not at all."""

import os
import pickle
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rowfeed.errors import DataError, check_format, quoted
from rowfeed.storage.atomic import replacing

FORMAT_VERSION = 1
FILE_NAME = "checkpoint.pt"


def prepare_folder(folder: Path) -> None:
    """Make the folder, and remove the drafts that a killed run left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    for draft in folder.glob(".*.partial.*"):
        if draft.name.split(".")[1] in ("checkpoint", "model", "schema", "history"):
            draft.unlink(missing_ok=True)


def write_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    state = {"format": FORMAT_VERSION, **_plain(state, "")}
    try:
        with replacing(folder / FILE_NAME) as draft, open(draft, "wb") as file:
            torch.save(state, file)
    except (OSError, RuntimeError) as error:
        # torch buries a failed write under its own complaint about the unfinished archive.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        problem = (
            f"{cause.strerror or cause}. The last good checkpoint is kept, and the same call goes on from it"
        )
        raise OSError(cause.errno, problem, os.fspath(folder)) from None


def read_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The saved state, or None if there is none yet. No code in the file is run."""
    path = folder / FILE_NAME
    if not path.exists():
        return None
    try:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = state["format"]
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        OSError,
    ) as error:
        if isinstance(error, PermissionError):
            raise
        raise DataError(
            "this is damaged, or is not a rowfeed checkpoint. Delete it to start again, or pass another "
            "folder as checkpoint=.",
            path=str(path),
        ) from error
    check_format("checkpoint", version, FORMAT_VERSION, str(path))
    return state


def _plain(value: Any, where: str) -> Any:
    """`value` in the types that load without running code. Any other is refused now, not at the resume."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, torch.Tensor | torch.dtype | bool | int | float | str | bytes):
        return value
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    if hasattr(value, "_metadata") or isinstance(
        value, Counter
    ):  # a module's state; a scheduler's milestones
        return value
    if isinstance(value, Mapping):
        return {key: _plain(item, f"{where}/{key}") for key, item in value.items()}
    if isinstance(value, tuple | list | set):
        kind = next(kind for kind in (tuple, list, set) if isinstance(value, kind))
        return kind(_plain(item, where) for item in value)
    raise TypeError(
        f"A checkpoint holds tensors, numbers, text, lists and dicts, so that loading it runs no code. "
        f"The state at {quoted(where)} is a {type(value).__name__}."
    )
