"""Working out some values for a run of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.schema.faults import Fault, FaultMessage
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
        self.steps = with_all_they_use(wanted)
        reads = dict.fromkeys(pair for step in self.steps for pair in uses(step))
        self._reads = [(value, as_text) for value, as_text in reads if isinstance(value, FileValue)]
        typed = [(value.column, value.position, as_text) for value, as_text in self._reads if value.column]
        self._reader = TypedReader(typed, types, na_values, spelling)
        self.positions = self._reader.positions

    def __call__(self, cells: Cells) -> Evaluated:
        arrays, faults = self._reader(cells) if self._reads else ([], [])
        found = Evaluated(
            dict(zip(self._reads, arrays, strict=True)),
            [fault for fault in faults if fault.column >= 0],
            [fault.row for fault in faults if fault.column < 0],
        )
        for step in self.steps:
            if isinstance(step, Match):
                found.matches[step] = step.lookup.find([found.array(*key) for key in uses(step)])
            elif isinstance(step, DerivedValue):
                operands = {read: found.array(value, read.as_text) for read, value in step.operands.items()}
                found.arrays[step, False], failures = step.program.run(operands, len(cells.native))
                found.faults += [_fault(row, reason, step) for row, reason in failures]
        # Of a row's faults, the last is told, and the first is the cause.
        unsplit = set(found.unsplit)
        found.faults = [fault for fault in reversed(found.faults) if fault.row not in unsplit]
        return found


def _fault(row: int, reason: str, value: DerivedValue) -> Fault:
    reason = reason if value.name else f"in where=, {reason}"
    return Fault(
        row,
        -1,
        "failed",
        "",
        message=FaultMessage(reason, 'on_error="skip" to leave such rows out.', value.name),
    )
