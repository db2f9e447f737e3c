"""Token ids that a file already holds, as a binary run or as a list in each row."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Indices, Ragged, Seeds
from rowfeed.errors import quoted
from rowfeed.schema.faults import SKIP_ROWS, Fault, FaultMessage, cell_message
from rowfeed.schema.features.feature import Positions
from rowfeed.schema.features.text import Text
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import ListRule
from rowfeed.schema.values import Spelling, conventions

ID_LIMIT = 1 << 31  # ids are decoded as int32
_UNCUT = ListRule(most_items=ID_LIMIT).native
_MASK = "stored mask"
_EXACT = 1 << 24  # float32 holds every whole number up to this


@dataclass(frozen=True)
class Tokens(Text, kind="tokens"):
    """Gives `input_ids` and `attention_mask`, as a text does. Rows are decoded whole, and cut in a batch.

    `mask` is a column of lists whose zeros mark stored padding, which is left out.
    """

    special_ids: ClassVar[int] = 0
    tokenizer: str | None = "ids"
    mask: str | None = None

    @property
    def id_limit(self) -> int:
        return min(self.vocab_size or ID_LIMIT, ID_LIMIT)

    @property
    def columns(self) -> list[str]:
        return [self.name, self.mask] if self.mask else [self.name]

    @property
    def runs_user_code(self) -> bool:
        return False

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        size = int(stored_row_bytes / 2) + 1
        return dict.fromkeys(self.field_names, Field(np.dtype(np.int32), (size,), ragged=True))

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        for field, name in zip((*self.field_names, _MASK), self.columns, strict=False):
            encoder.add_number_sequence(field, _UNCUT, positions[name], 0, 1, None)

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        (field,), column = self.field_names, positions[self.name]
        if column in cells.loaders:
            out[field] = cells.values(column)
            return []
        rows = replace(out[field], values=_exactly(out[field].values, cells, column))
        faults = [Fault(row, column, "no_list", "") for row in _nulls(rows.lengths, cells, column)]
        if self.mask:
            rows, misfits = _unpadded(rows, out.pop(_MASK))
            faults = [Fault(row, positions[self.mask], "misfit", "") for row in misfits] + faults
        with np.errstate(invalid="ignore"):
            out[field] = replace(rows, values=(ids := rows.values.astype(np.int32)))
        wrong = np.flatnonzero((ids != rows.values) | (ids.view(np.uint32) >= self.id_limit))
        bad_rows, firsts = np.unique(rows.starts.searchsorted(wrong, "right") - 1, return_index=True)
        found = zip(bad_rows.tolist(), rows.values[wrong[firsts]], strict=True)
        return faults + [Fault(row, column, "no_id", str(value).removesuffix(".0")) for row, value in found]

    def for_checking(self, skips: bool) -> Self:  # type: ignore[override]
        return self

    def message(self, fault: Fault, column: str) -> FaultMessage:
        reasons = {
            "no_id": wrong_id(fault.text, self.id_limit),
            "no_list": "expected a list of token ids, found none.",
            "gap": "the list has a null in it.",
            "misfit": f"this list is not as long as that of {quoted(self.name)}.",
        }
        reasons |= dict.fromkeys(
            ("word", "infinite"), f"expected a whole number, found {quoted(fault.text)}."
        )
        if fault.problem in reasons:
            return FaultMessage(reasons[fault.problem], SKIP_ROWS, column)
        return cell_message(fault, column)

    def traits(self) -> dict[str, Any]:
        return {"the tokenizer": (self.tokenizer, None)}


def wrong_id(found: object, limit: int) -> str:
    bound = "vocab_size=" if limit < ID_LIMIT else "int32"
    return f"found {found}, and a token id is a whole number from 0 to {limit - 1:,}, as {bound} has it."


def _exactly(values: NDArray[Any], cells: Cells, column: int) -> NDArray[Any]:
    """The core gives float32. Ids too large for that to hold are read again, from a nearer origin."""
    if not len(values) or values.max() < _EXACT:
        return values
    exact, bands = values.astype(np.float64), np.where(values <= ID_LIMIT, np.rint(values / _EXACT), 0)
    for band in np.unique(bands[bands > 0]).tolist():
        encoder = _core.Encoder(conventions((), Spelling()))
        encoder.add_number_sequence("", _UNCUT, column, band * _EXACT, 1, None)
        ((_, shifted, _),), within = encoder.encode(cells.native, {})[1], bands == band
        exact[within] = shifted[within].astype(np.float64) + band * _EXACT
    return exact


def _unpadded(rows: Ragged, masks: Ragged) -> tuple[Ragged, list[int]]:
    """The tokens whose mask is not 0, and the rows that their mask does not fit. An absent one keeps all."""
    fits = masks.lengths == rows.lengths
    misfits: list[int] = np.flatnonzero(~fits & (masks.lengths > 0)).tolist()
    if masks.values.all():
        return rows, misfits
    is_kept = np.ones(len(rows.values), bool)
    is_kept[np.repeat(fits, rows.lengths)] = masks.values[np.repeat(fits, masks.lengths)] != 0
    before = np.append(0, np.cumsum(is_kept))
    lengths = before[rows.starts + rows.lengths] - before[rows.starts]
    return Ragged.packed(rows.values[is_kept], lengths), misfits


def _nulls(lengths: Indices, cells: Cells, column: int) -> list[int]:
    """The rows that have no list, which the core reads as it does an empty one."""
    if not len(empty := np.flatnonzero(lengths == 0)):
        return []
    own = cells.picked(empty) if cells.picked else cells
    texts = own.native.texts(column, conventions((), Spelling()))
    texts = texts if cells.picked else [texts[row] for row in empty]
    return [row for row, text in zip(empty.tolist(), texts, strict=True) if not text.startswith("[")]
