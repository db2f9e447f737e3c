"""Rows that are never scanned: a schema from a sample of them, and a decoder that expects bad ones."""

import warnings
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Indices, allocate, take
from rowfeed.errors import DataError, DataWarning, counted, printable, warn
from rowfeed.order.views import Listed
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.features.chat import Chat
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.ops.lookup import Lookup
from rowfeed.schema.ops.ops import Ops, OpsRequest
from rowfeed.schema.records import value_at
from rowfeed.table.bad_rows import OnError
from rowfeed.table.prepared.opening import TableRequest, all_rows, keeps_nothing, opened, prepared
from rowfeed.table.queries import record_keys
from rowfeed.table.source import TableSource
from rowfeed.table.table import Table
from rowfeed.table.waiting_files import WaitingFiles

SAMPLE_BYTES = 2 << 20
_FEWEST_KEPT = 1000  # rows of a sample, below which a filter leaves its statistics rough


class Sample(Table):
    is_sample = True
    ids: Indices  # of its rows, as the stream will give them


class Selection(Protocol):
    """The rows of one part of a split. A row's id is the same in every epoch and on every rank."""

    @property
    def key(self) -> str: ...

    @property
    def columns(self) -> Sequence[int]: ...

    @property
    def is_even(self) -> bool:
        """Whether its rows are sure to lie evenly along the data."""

    def __call__(self, cells: Cells, ids: Indices) -> tuple[NDArray[np.bool_], list[Fault]]:
        """Which rows it has, and those that it cannot place."""


@dataclass
class Tally:
    """What decoding some rows found besides. The counts are by the name of the joined table.

    But `cut` counts the chats that lose a part of their answers, by the option that cuts them.
    Where they are asked for, `inputs` has each row's columns, and `skipped` whether it was bad.
    """

    tried: Counter[str] = field(default_factory=Counter)
    unmatched: Counter[str] = field(default_factory=Counter)
    cut: Counter[str] = field(default_factory=Counter)
    inputs: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[bool] = field(default_factory=list)

    def add(self, later: "Tally") -> None:
        for name, values in vars(later).items():
            vars(self)[name] += values


class GoodRows(NamedTuple):
    """`bad` has each other row that was not filtered out, with what is wrong with it."""

    arrays: Arrays
    bad: list[tuple[int, FaultMessage]]
    tally: Tally


class SampledDecoder:
    """It pickles, and is safe on threads."""

    def __init__(self, sample: Sample, request: TableRequest) -> None:
        # Bad rows are reported when the stream reaches them, whether or not the sample held them.
        request = replace(request, on_error=OnError(skips=True, max_bad_fraction=1))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipped ", DataWarning)
            table, self.ops = _prepared(sample, request)
            source = opened(table, request)
        self.source: TableSource | None = source  # only in the process that opened it
        self._ids, self._names = sample.ids, source.table.column_names
        self.stored_row_bytes = source.layout.stored_row_bytes
        self._use(source.decoder)
        self._classes_are_sampled = request.like is None and request.choices.get("classes") is None
        self._selections: tuple[Selection, ...] = ()
        self._kept: dict[str, str] | None = None
        self._made = self.decoder.columns

    @property
    def key(self) -> str:
        """For a stream's fingerprint."""
        condition = self.ops.condition
        chosen = [*([f"where {condition.text}"] if condition else []), *(one.key for one in self._selections)]
        return ", ".join([f"schema {self.decoder.schema.digest}", *chosen])

    @property
    def filters(self) -> bool:
        return bool(self.ops.condition or self._selections)

    @property
    def is_even(self) -> bool:
        """Whether equal shares of the data are sure to give about as many rows."""
        return not self.ops.condition and all(selection.is_even for selection in self._selections)

    @property
    def columns(self) -> list[int]:
        """Those of the file that `good_rows` looks at."""
        return self.ops.needs([*self._made, *self._selecting], filters=True)

    def part(self, selection: Selection) -> Self:
        part = copy(self)
        part._selections = (*self._selections, selection)
        return part

    def fitted_to(self, selection: Selection) -> Self:
        """With the statistics and vocabularies of those of the sample's rows that `selection` has."""
        if (source := self.source) is None or source.refit is None:
            return self
        part, chosen = self.part(selection), []
        for own, cells in source.table.numbered_cells(source.usable.rows(), part._selecting):
            chosen.append(own[part._selected(cells, self._ids[own])[0]])
        if not len(rows := np.concatenate(chosen)):
            raise DataError(
                "a stream takes its statistics from a sample, and none of that lies in the first part. Leave "
                "streaming= out, or read each part with where=, and the later ones with like=.",
                path=source.name,
            )
        fitted = copy(self)
        fitted.source = source.refitted(Listed(rows), ())
        fitted._use(fitted.source.decoder)
        return fitted

    def keeping(self, names: Sequence[str]) -> Self:
        """It gives each row's values of these columns in its `Tally`."""
        keeping = copy(self)
        keeping._kept = record_keys(self._names, names)
        positions = (self._names.positions[name] for name in self._names.resolve("keep", names))
        keeping._made = sorted({*self._made, *positions})
        return keeping

    def good_rows(self, cells: Cells, ids: Indices) -> GoodRows:
        tally, rows, unplaced = Tally(), np.arange(len(ids)), list[Fault]()
        if self.filters:
            mask, unplaced = self._chosen(cells, ids, tally)
            if not mask.all():
                assert cells.picked
                cells = cells.picked(rows := np.flatnonzero(mask))
                unplaced = [fault._replace(row=int(rows.searchsorted(fault.row))) for fault in unplaced]
        found = self.ops.evaluation(self._made)(cells)
        for match, places in found.matches.items():
            if match.lookup.name not in tally.tried:
                _count(tally, match.lookup, places)
        cells = self.ops.beside(cells, self._made, found)
        cells = cells._replace(faults=[*cells.faults, *unplaced])

        arrays = allocate(self.fields, len(rows))
        if self._waiting:
            faults = self._waiting.decode(cells, arrays, ids[rows])
        else:
            faults = self.decoder.decode(cells, arrays)
        arrays, is_bad = {name: arrays[name] for name in self.fields}, np.zeros(len(rows), np.bool_)
        if faults:
            is_bad[[fault.row for fault in faults]] = True
            arrays = take(arrays, np.flatnonzero(~is_bad))
        if chat := self.decoder.schema.feature(Chat):
            tally.cut[chat.limit] += len(chat.partly_cut(arrays))
        if self._kept is not None:
            records = cells.records() if self._kept and cells.records else [{}] * len(rows)
            tally.inputs = [{name: value_at(one, key) for name, key in self._kept.items()} for one in records]
            tally.skipped = is_bad.tolist()
        return GoodRows(
            arrays, [(int(rows[fault.row]), self._message(fault, cells)) for fault in faults], tally
        )

    def _use(self, decoder: Decoder) -> None:
        self.decoder, self._waiting = decoder, WaitingFiles(decoder) if decoder.media_columns else None
        self.fields = (self._waiting or decoder).fields(self.stored_row_bytes)

    @property
    def _selecting(self) -> list[int]:
        return [position for selection in self._selections for position in selection.columns]

    def _chosen(self, cells: Cells, ids: Indices, tally: Tally) -> tuple[NDArray[np.bool_], list[Fault]]:
        """A row that cannot be judged is chosen, and its fault is given."""
        mask, faults = np.ones(len(ids), np.bool_), list[Fault]()
        if condition := self.ops.condition:
            found = self.ops.evaluation((), filters=True)(cells)
            mask, faults = found.holds(condition), found.faults
            for match, places in found.matches.items():
                _count(tally, match.lookup, places)
        if self._selections:
            columns = self._selecting
            selected, unplaced = self._selected(
                self.ops.beside(cells, columns, self.ops.evaluation(columns)(cells)), ids
            )
            mask, faults = mask & selected, [*unplaced, *faults]
        return mask, [fault for fault in faults if mask[fault.row]]

    def _selected(self, cells: Cells, ids: Indices) -> tuple[NDArray[np.bool_], list[Fault]]:
        mask, faults = np.ones(len(ids), np.bool_), list[Fault]()
        for selection in self._selections:
            own, unplaced = selection(cells, ids)
            mask, faults = mask & own, [*faults, *unplaced]
        return mask, [*faults, *cells.faults]

    def _message(self, fault: Fault, cells: Cells) -> FaultMessage:
        message = self.decoder.message(fault, cells)
        if fault.path:  # which says more than the row's place
            message = message._replace(reason=f"{printable(fault.path)}: {message.reason}")
        if fault.problem != "unseen" or not self._classes_are_sampled:
            return message
        advice = "classes= to list them all, since a stream knows only those of its sample"
        return message._replace(advice=f"{advice}, or {message.advice}")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other


def _count(tally: Tally, lookup: Lookup, places: Indices) -> None:
    tally.tried[lookup.name] += len(places)
    tally.unmatched[lookup.name] += int(np.count_nonzero(places == len(lookup)))


def _prepared(sample: Sample, request: TableRequest) -> tuple[Table, Ops]:
    if not request.ops:
        return sample, Ops(OpsRequest(), sample.column_names, {}, (), sample.spelling)
    table = prepared(sample, request, all_rows)
    kept, condition = len(table.kept), table.ops.condition
    if condition and not kept and sample.is_whole:
        raise keeps_nothing(sample.name, condition.text)
    if kept < min(_FEWEST_KEPT, len(sample) / 10) and not (sample.is_whole or request.like or request.raw):
        used = "those few" if kept else "all of the sample"
        warn(
            f"{printable(sample.name)}: where= keeps {kept:,} of the {counted(len(sample), 'row')} that this "
            f"stream sampled, and its statistics and categories come from {used}. "
            "Leave streaming= out, or pass like=."
        )
    return table if kept else prepared(sample, request, lambda *_: None), table.ops
