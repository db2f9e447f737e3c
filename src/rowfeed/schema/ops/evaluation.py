"""Working out some values for a run of rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.schema.faults import SKIP_ROWS, Fault, FaultMessage
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.ops.typed import TypedReader, null_rows, numpy_values, spelled
from rowfeed.schema.ops.values import (
    DerivedValue,
    FileValue,
    JoinedValue,
    Match,
    Step,
    uses,
    with_all_they_use,
)
from rowfeed.schema.values import Spelling

Faults: TypeAlias = dict[int, Fault]  # by row


@dataclass
class Evaluated:
    """`unsplit` are the rows that are bad as a whole, which whoever reads the cells will find too."""

    arrays: dict[tuple[Step, bool], pa.Array]
    faults: list[Fault]
    unsplit: list[int]
    matches: dict[Match, Indices] = field(default_factory=dict)

    def array(self, value: Step, as_text: bool = False) -> pa.Array:
        if (value, as_text) not in self.arrays:
            if as_text:
                self.arrays[value, True] = spelled(self.array(value))
            else:
                assert isinstance(value, JoinedValue)
                self.arrays[value, False] = value.match.lookup.values(value.name, self.matches[value.match])
        return self.arrays[value, as_text]

    def holds(self, condition: DerivedValue) -> NDArray[np.bool_]:
        """A bad row stays too, so that it is reported."""
        truths = self.array(condition)
        mask: NDArray[np.bool_] = (numpy_values(truths) != 0) & ~null_rows(truths)
        mask[[*self.unsplit, *(fault.row for fault in self.faults)]] = True
        return mask


class Evaluation:
    """All that some steps need of the file is read in one pass. It pickles, and is safe on threads."""

    def __init__(
        self,
        wanted: Iterable[Step],
        types: Sequence[ColumnType],
        na_values: Sequence[str],
        spelling: Spelling,
    ) -> None:
        self._wanted = list(wanted)
        self.steps = with_all_they_use(self._wanted)
        reads = dict.fromkeys(pair for step in self.steps for pair in uses(step))
        self._reads = [(value, as_text) for value, as_text in reads if isinstance(value, FileValue)]
        self._typed = [
            (value.column, value.position, as_text) for value, as_text in self._reads if value.column
        ]
        self._reader_of = partial(TypedReader, types=types, na_values=na_values, spelling=spelling)
        self._reader = self._reader_of(self._typed)
        self.positions = self._reader.positions

    def __call__(self, cells: Cells) -> Evaluated:
        """A fault counts only where a wanted value depends on it."""
        arrays, faults = self._reader(cells) if self._reads else ([], [])
        found = Evaluated(
            dict(zip(self._reads, arrays, strict=True)), [], [f.row for f in faults if f.column < 0]
        )
        bad = self._bad_cells(cells) if len(faults) > len(found.unsplit) else {}
        found.unsplit += [f.row for f in cells.faults if f.column in self.positions]
        for step in self.steps:
            if isinstance(step, Match):
                found.matches[step] = step.lookup.find([found.array(*key) for key in uses(step)])
                # A word among the file's keys only finds no match.
                own = {
                    row: f
                    for key in step.keys
                    if not isinstance(key, FileValue)
                    for row, f in bad.get(key, {}).items()
                }
            elif isinstance(step, DerivedValue):
                own = _derive(step, found, bad, len(cells.native))
            else:
                own = bad.get(step.match, {}) if isinstance(step, JoinedValue) else {}
            bad |= {step: own} if own else {}
        first = {row: fault for step in reversed(self._wanted) for row, fault in bad.get(step, {}).items()}
        found.faults = [first[row] for row in sorted(first.keys() - found.unsplit)]
        return found

    def _bad_cells(self, cells: Cells) -> dict[Step, Faults]:
        """One pass tells only of each row's first."""
        pairs = (
            (value, one)
            for (value, as_text), one in zip(self._reads, self._typed, strict=True)
            if not as_text
        )
        return {
            value: {f.row: f for f in self._reader_of([one])(cells)[1] if f.column >= 0}
            for value, one in pairs
        }


def _derive(value: DerivedValue, found: Evaluated, bad: Mapping[Step, Faults], count: int) -> Faults:
    arrays = {read: found.array(operand, read.as_text) for read, operand in value.operands.items()}
    # As text, a cell of the file cannot be bad.
    operands = (
        pair for pair in value.operands.items() if not (pair[0].as_text and isinstance(pair[1], FileValue))
    )
    earlier = {read: bad[operand] for read, operand in operands if bad.get(operand)}
    found.arrays[value, False], failures = value.program.run(arrays, count, earlier)
    return {row: why if isinstance(why, Fault) else _fault(row, why, value) for row, why in failures}


def _fault(row: int, reason: str, value: DerivedValue) -> Fault:
    reason = reason if value.name else f"in where=, {reason}"
    message = FaultMessage(reason, SKIP_ROWS, value.name)
    return Fault(row, -1, "failed", "", message=message)
