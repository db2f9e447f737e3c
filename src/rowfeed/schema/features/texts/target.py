"""`text_target=`: the text that a model is to write, such as a translation or a summary."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Indices, Ragged, Seeds
from rowfeed.schema.faults import SKIP_ROWS, Fault, FaultMessage
from rowfeed.schema.features.feature import IGNORED, Padding, Positions, VocabularyLimits
from rowfeed.schema.features.text import Text, strings
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import TableSummary
from rowfeed.schema.values import TRIMMED, tidy, unsplit_rows

if TYPE_CHECKING:
    from rowfeed.schema.schema import Schema

_WRITTEN = "text_target as written"  # an array that only `decode` sees
_SPACE_STARTS = np.frombuffer(TRIMMED.encode(), np.uint8)


@dataclass(frozen=True)
class TextTarget(Text, kind="text_target"):
    """Gives `labels`, which are not shifted. A row without it is bad.

    With "char" and "word" it has the inputs' vocabulary, whose last id ends each row.
    """

    is_input: ClassVar[bool] = False
    prefix: str = "text_target_"

    @property
    def mask_key(self) -> str:
        """No id is `IGNORED`, so the labels show their own padding."""
        return "labels"

    @property
    def paddings(self) -> dict[str, Padding]:
        return {"labels": self.padding._replace(pad_id=IGNORED)}

    def fit(self, summary: TableSummary, limits: VocabularyLimits) -> Self:
        fitted = super().fit(summary, limits)
        return replace(fitted, end_id=len(fitted.tokens) + 2) if self.is_native else fitted

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        super().add_rules(encoder, positions)
        if self.is_native:
            encoder.add_text(_WRITTEN, positions[self.name], "", (), 0)

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        if not (blank := _blank(out.pop(_WRITTEN) if self.is_native else out[self.field_names[0]])):
            return []
        # A row that cannot be split has no cells, and a better reason.
        broken = unsplit_rows(cells.native)
        return [Fault(row, positions[self.name], "no_target", "") for row in blank if row not in broken]

    def message(self, fault: Fault, column: str) -> FaultMessage:
        return FaultMessage("the target text is missing.", SKIP_ROWS, column)

    def for_checking(self, skips: bool) -> Self:  # type: ignore[override]
        return type(self)(self.name, None)

    def collate(self, arrays: Arrays) -> Arrays:
        others = dict(arrays)
        if (rows := others.pop(self.field_names[0], None)) is None:  # records are encoded without it
            return others
        if self.tokenizer is None:
            return others | {"text_target": strings(rows)}
        return others | {"labels": self.padded(self.token_rows(rows), IGNORED)[0]}

    def token_rows(self, rows: Ragged) -> Ragged:
        if not self.is_native:
            return super().token_rows(rows)
        lengths = self.token_counts({self.field_names[0]: rows}) - 1
        ids = Ragged(rows.values, rows.starts, lengths).compact().values
        return Ragged.packed(np.insert(ids, np.cumsum(lengths), len(self.tokens) + 2), lengths + 1)

    def token_counts(self, arrays: Arrays) -> Indices:
        counts: Indices = arrays[self.field_names[0]].lengths + self.is_native
        return counts.clip(max=self.most_tokens) if self.most_tokens else counts

    def _function(self) -> Callable[..., Any]:
        function = super()._function()
        if not has_target_mode(function):
            return function
        return lambda texts, **options: function(text_target=texts, **options)


def target_texts(schema: "Schema") -> list[str]:
    """The column of `text_target=`, if there is one."""
    return [text.name for text in schema.texts if isinstance(text, TextTarget)]


def without_target_text(schema: "Schema") -> "Schema":
    return schema.with_features(one for one in schema.features if not isinstance(one, TextTarget))


def has_target_mode(tokenizer: Any) -> bool:
    """Whether it treats targets in another way, as with mBART's language codes or Marian's second model."""
    return hasattr(tokenizer, "_switch_to_target_mode")


def _blank(rows: Ragged) -> list[int]:
    filled = np.flatnonzero(rows.lengths)
    spaced = filled[np.isin(rows.values[rows.starts[filled]], _SPACE_STARTS)]
    only_spaces = (
        row for row, text in zip(spaced.tolist(), strings(rows[spaced]), strict=True) if not tidy(text)
    )
    return [*np.flatnonzero(rows.lengths == 0).tolist(), *only_spaces]
