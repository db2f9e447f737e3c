"""Labels and sample weights: the `y` and `w` of a batch."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, nan
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Seeds
from rowfeed.errors import printable
from rowfeed.schema.faults import SKIP_ROWS, Fault, FaultMessage, cell_message
from rowfeed.schema.features.feature import Feature, Positions, VocabularyLimits
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import TableSummary
from rowfeed.schema.values import EXACT_WHOLE, Spelling, tidy

Task: TypeAlias = Literal["classification", "regression", "multilabel", "segmentation"]
Label: TypeAlias = str | int | float | bool
_PLACE_IN_LIST = re.compile(r".*\[\d+\]")


@dataclass(frozen=True)
class Target(Feature, kind="target"):
    """The label or labels.

    For classification, `classes[i]` is class `i` as the user wrote it. If the file holds numbers,
    `class_values[i]` is the number that stands for it. For regression, `mean` and `std` describe each
    label, for a model to scale its output by: `y` itself is never scaled.
    """

    is_input = False

    names: tuple[str, ...]
    task: Task
    classes: tuple[Label, ...] = ()
    class_values: tuple[float, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    label_map: tuple[tuple[str, str], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names

    @property
    def outputs(self) -> tuple[str, ...]:
        """A name for each column of `y`."""
        return self.names

    @property
    def is_looked_up(self) -> bool:
        """Whether it takes a column's values, and not their range alone, to tell that they all fit."""
        return bool(self.task == "classification" or self.label_map)

    def knows(self, cell: str, spelling: Spelling) -> bool:
        """Whether the cell is a class, or is renamed."""
        by_text, by_value = self._outputs()
        return cell in by_text or spelling.number(cell) in by_value

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        shape = (len(self.names),) if len(self.names) > 1 or self.task == "multilabel" else ()
        return {"y": Field(np.dtype(np.int64 if self.task == "classification" else np.float32), shape)}

    def fit(self, summary: TableSummary, limits: VocabularyLimits) -> Self:
        if self.task != "regression" or self.label_map:
            return self
        means, stds = zip(*((summary[n].mean, summary[n].std or 1.0) for n in self.names), strict=True)
        return replace(self, mean=means, std=stds)

    def uses_statistics(self, summary: TableSummary) -> bool:
        return self.task == "regression" and not self.label_map

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        if self._lies_in_one_tensor(positions):
            return
        encoder.labels_are_classes = self.task == "classification"
        by_text, by_value = self._outputs()
        # The range in which any other number stands for itself, and the fault beyond it.
        bounds = {"classification": (1.0, 0.0, "unseen"), "multilabel": (0.0, 1.0, "not_binary")}
        rule = [*by_text.items()], [*by_value.items()], *bounds.get(self.task, (-inf, inf, ""))
        numeric = self.task != "classification" or bool(self.class_values)
        for name in self.names:
            encoder.add_label(positions[name], *rule, numeric, is_weight=False)

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        position, y = positions[self.names[0]], out["y"]
        if self._untidy_classes and position in cells.loaders:
            y[:] = [self._untidy_classes.get(*pair) for pair in zip(cells.values(position), y, strict=True)]
        if not self._lies_in_one_tensor(positions):
            return []
        values = cells.values(position).reshape(y.shape)
        with np.errstate(over="ignore"):
            y[...] = values
        fits = (y >= 0) & (y <= 1) if self.task == "multilabel" else np.isfinite(y)
        odd = [(int(row), values[row, fits[row].argmin()]) for row in np.flatnonzero(~fits.all(axis=1))]
        problem = "not_binary" if self.task == "multilabel" else "infinite"
        return [Fault(row, position, problem if v == v else "no_label", str(v)) for row, v in odd]

    def message(self, fault: Fault, column: str) -> FaultMessage:
        message = cell_message(fault, column, classes=self.classes)
        reason, is_multilabel = message.reason, self.task == "multilabel"
        if not _PLACE_IN_LIST.fullmatch(column):
            may_be_tags = fault.problem == "word" and fault.text.startswith("[") and len(self.names) == 1
        elif fault.text.startswith("a list of "):  # what a format puts in its cells
            may_be_tags, reason = True, f"the label is {printable(fault.text)}."
        else:
            may_be_tags = is_multilabel and fault.problem in ("not_binary", "no_label")
        if not may_be_tags:
            return message
        option = "classes=" if is_multilabel else 'task="multilabel"'
        return FaultMessage(
            reason, f"{option} if the lists name the classes that apply, or {SKIP_ROWS}", column
        )

    def traits(self) -> dict[str, Any]:
        classes = self.class_values or self.classes
        return {"the task": self.task, "the number of labels": len(self.names), "the classes": classes}

    def _lies_in_one_tensor(self, positions: Positions) -> bool:
        """Labels such as a mask may be a million wide, and the core reads a column at a time."""
        return len(self.names) > 1 and positions[self.names[0]] == positions[self.names[1]]

    @cached_property
    def _untidy_classes(self) -> dict[Label, int]:
        """A saved schema of images or arrays may tell classes apart by padding or Unicode form alone."""
        is_tidy = len({tidy(str(label)) for label in self.classes}) == len(self.classes)
        return {} if is_tidy or self.class_values else {label: n for n, label in enumerate(self.classes)}

    def _outputs(self) -> tuple[dict[str, float], dict[float, float]]:
        """The `y` for each known text, and for each known value."""
        number = Spelling().number
        by_value = {value: float(index) for index, value in enumerate(self.class_values)}
        by_text = {
            tidy(str(label)): float(index)
            for index, label in enumerate(self.classes)
            if not by_value or (isinstance(label, str) and number(label) is None)
        }

        def output(label: str) -> float | None:
            value = number(label)
            if self.task != "classification":
                return value
            return by_text.get(label, by_value.get(nan if value is None else value))

        for old, new in [(old, output(new)) for old, new in self.label_map]:
            if new is not None:
                by_text[old] = new
                value = number(old)
                if value is not None and (abs(value) < EXACT_WHOLE or self.class_values or not self.classes):
                    by_value[value] = new
        return by_text, by_value


@dataclass(frozen=True)
class Weight(Feature, kind="weight"):
    is_input = False

    name: str

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        return {"w": Field(np.dtype(np.float32))}

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        encoder.add_label(positions[self.name], [], [], 0, inf, "negative", True, is_weight=True)

    def traits(self) -> dict[str, Any]:
        return {}
