"""The checkpoint: one file of tensors and plain values, replaced whole or not at all."""

import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from rowfeed.errors import DataError, check_format, quoted, warn
from rowfeed.storage.atomic import replacing
from rowfeed.train.output.packing import JsonPacker, Packer, fits_safetensors, unpacked

FORMAT_VERSION = 2  # only where a value had to be taken apart; any other checkpoint has format 1
FILE_NAME = "checkpoint.pt"


def prepare_folder(folder: Path) -> None:
    """Make the folder, and remove the drafts that a killed run left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    for draft in folder.glob(".*.partial.*"):
        if draft.name.split(".")[1] in ("checkpoint", "model", "schema", "history"):
            draft.unlink(missing_ok=True)


def check_storable(state: Mapping[str, Any]) -> None:
    """Raise the TypeError of saving `state`, or its "model" for `rf.load`. Nothing is written."""
    packer = Packer()
    packer.pack(dict(state))
    others = {key: part for key, part in state.get("model", {}).items() if not fits_safetensors(part)}
    JsonPacker().pack(others, "/model")
    for where, kind in packer.simplified.items():
        warn(
            f"The state at {quoted(where, None)} is a {kind.__name__}, and will be loaded as a plain dict, "
            "list or tuple. Have state_dict or get_extra_state give it so, and rebuild it when it is loaded."
        )


def write_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    packer = Packer()
    packed = packer.pack(state)
    state = {"format": FORMAT_VERSION if packer.is_marked else 1, **packed}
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
        if version == FORMAT_VERSION:
            state = unpacked(state, {})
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
