"""Windows of time: what a forecasting model is given of each series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Field
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.features.target import Target


@dataclass(frozen=True)
class Windows(Feature, kind="windows"):
    """Gives `past`, `[N, past, F]`, and `known`, `[N, future, K]`, from the rows of the other features.

    `past_columns` and `known_columns` name the F and the K; a one-hot column is `name=value`. The last of
    the F are the labels' history, as `(y - history_mean) / history_std`. A class is there as its number.
    """

    past: int
    future: int
    stride: int = 1
    series: tuple[str, ...] = ()
    time: str | None = None
    step: str | float = "row"
    known: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    past_columns: tuple[str, ...] = ()
    known_columns: tuple[str, ...] = ()
    history_mean: tuple[float, ...] = ()
    history_std: tuple[float, ...] = ()

    @property
    def history(self) -> slice:
        """Where the labels lie on the last axis of `past`."""
        return slice(len(self.past_columns) - len(self.history_mean), len(self.past_columns))

    @property
    def columns(self) -> list[str]:
        return [*self.series, *([self.time] if self.time else []), *self.labels]

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        past, known = (self.past, len(self.past_columns)), (self.future, len(self.known_columns))
        shapes = {"past": past, "known": known}
        return {name: Field(np.dtype(np.float32), shape) for name, shape in shapes.items() if shape[1]}

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        raise TypeError(
            "This schema is of windows, which single rows cannot fill. Read the rows of each series with "
            "like= and without streaming=True; from_frame takes rows that are in memory."
        )

    def finish(self, tensors: dict[str, Any]) -> dict[str, Any]:
        past = tensors["past"]
        tensors.pop("numeric", None)
        if "known" not in tensors:
            tensors["known"] = past.new_empty((len(past), self.future, 0))
        if "categorical" not in tensors:
            tensors["categorical"] = past.new_empty((len(past), 0), dtype=torch.int64)
        return {"past": past, "known": tensors.pop("known"), **tensors}

    def traits(self) -> dict[str, Any]:
        """The stride says which windows there are, and not what one holds."""
        named = ("past", "future", "series", "time", "step", "known")
        scaling = tuple(np.array([*self.history_mean, *self.history_std], np.float32).tolist())
        traits = {f"the windows' {name}=": getattr(self, name) for name in named}
        return traits | {"the mean and deviation of the label's history": scaling}


@dataclass(frozen=True)
class WindowColumns(Feature, kind="window columns"):
    """The columns that rows must have to become windows. It decodes none, so labels may be blank."""

    names: tuple[str, ...]
    target: Target | None  # a table of plans has none
    known: tuple[str, ...]

    @property
    def columns(self) -> Sequence[str]:
        return self.names

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        return {}
