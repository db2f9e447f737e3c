"""Opening the data of `rowfeed train` as its checkpoint had it."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rowfeed.cli.holding_out import Parts
from rowfeed.compat import FIRST_RELEASE
from rowfeed.errors import DataWarning
from rowfeed.loader.loader import Loader
from rowfeed.loader.state import may_be_of_old_rules
from rowfeed.schema.schema import Schema
from rowfeed.train.output.checkpoint import read_checkpoint

Opener = Callable[[dict[str, Any]], Sequence[Parts]]


def open_as_saved(open_with: Opener, flags: dict[str, Any], folder: Path | None) -> Sequence[Parts]:
    """By today's rules, unless only those of release 0.1 give the data of the checkpoint in `folder`."""
    state = read_checkpoint(folder) if folder else None
    if state is None:
        return open_with(flags)
    try:
        parts = open_with(flags)
    except ValueError:
        if old := _by_old_rules(open_with, flags, state):
            return old
        raise
    return parts if _is_of(state, parts[0][0]) else _by_old_rules(open_with, flags, state) or parts


def _by_old_rules(open_with: Opener, flags: dict[str, Any], state: dict[str, Any]) -> Sequence[Parts] | None:
    with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(ValueError):
        parts = open_with(flags | {"compat": FIRST_RELEASE})
        return parts if _is_of(state, parts[0][0]) else None
    return None


def _is_of(state: dict[str, Any], training: Any) -> bool:
    saved = state["schema"] and Schema.from_json(state["schema"])
    if not saved or saved.difference(training.schema) or saved.vocab_size != training.schema.vocab_size:
        return False
    identity = Loader(training).state_dict()["order"]
    return not may_be_of_old_rules(state["ranks"][0]["position"]["loader"], identity)
