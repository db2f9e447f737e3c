"""How wide a batch must be to hold a row, which is what `max_tokens` counts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.batch.batches import BatchRecipe
from rowfeed.data.dataset import Dataset
from rowfeed.data.tokens.lengths import token_lengths
from rowfeed.errors import DataError, counted, printable
from rowfeed.loader.settings import Settings
from rowfeed.order.token_batches import Budget
from rowfeed.schema.features.packing import Packing
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.text import Text
from rowfeed.schema.infer.tokenizers import sampling_setting
from rowfeed.schema.schema import Schema

_ROWS_AT_ONCE = 1 << 18


def with_tokens(schema: Schema) -> list[Text | SequenceFeature]:
    """The features that give padded tensors."""
    return [*(text for text in schema.texts if text.tokenizer), *schema.sequences]


class Widths:
    """The padded widths of the rows of a data set or stream, which may be a mix."""

    def __init__(self, recipe: BatchRecipe, name: str, settings: Settings) -> None:
        assert settings.max_tokens
        self.budget = Budget(settings.max_tokens, None if settings.keeps_batches else settings.batch_size)
        self._name, schemas = printable(name), list(_schemas(recipe))
        if any(schema.audio and not schema.audio.duration for schema in schemas):
            raise ValueError(
                f"max_tokens= counts tokens, and would not bound the clips of {self._name}. Pass "
                "batch_size=, with bucket=True for less padding."
            )
        if not all(map(with_tokens, schemas)):
            raise ValueError(
                f"max_tokens= counts the tokens of texts or the items of sequences, and "
                f"{'a part of ' * bool(recipe.parts)}{self._name} has none. Open it with text= and a "
                "tokenizer=, or pass batch_size= alone."
            )
        features = [feature for schema in schemas for feature in with_tokens(schema)]
        self._least = max(feature.pad_to or 1 for feature in features)
        self._paddings = {padding for one in features if not one.pad_to for padding in one.paddings.values()}
        if packing := recipe.schema.feature(Packing):
            self._least, self._paddings = packing.length, set()
        if (least := int(self.of(np.zeros(1, np.int64))[0])) > settings.max_tokens:
            raise ValueError(
                f"max_tokens={settings.max_tokens:_} cannot hold one row of {self._name}, which is padded or "
                f"packed to {counted(least, 'token')}. Raise it, or lower pad_to= or the length of a block."
            )

    def as_rows(self, settings: Settings) -> Settings | None:
        """Where all rows have one width, the settings that give the same batches by a count of rows."""
        if self._paddings:
            return None
        rows = int(self.budget.caps(np.array([self._least]))[0])
        return replace(settings, batch_size=rows, keeps_batches=False, max_tokens=None, bucket=False)

    def of(self, lengths: Indices) -> Indices:
        """For rows of so many tokens."""
        widths = np.maximum(lengths, self._least, dtype=np.int64)
        for least, multiple in {(padding.min_width, padding.multiple) for padding in self._paddings}:
            if least > 1 or multiple > 1:
                np.maximum(
                    widths, -(-np.maximum(lengths, least, dtype=np.int64) // multiple) * multiple, out=widths
                )
        return widths

    def checked(self, lengths: Indices) -> Indices:
        """The same, for a stream's rows as they arrive."""
        widths = self.of(lengths)
        if (widest := int(widths.max(initial=0))) > self.budget.max_tokens:
            raise DataError(f"{self._name} has a row of {self._too_wide(widest)}")
        return widths

    def by_source_row(self, data: Dataset) -> "WidthTable":
        if setting := next(filter(None, map(sampling_setting, data.schema.texts)), None):
            raise ValueError(
                f"The tokenizer has {setting}, so the lengths of the rows change, and max_tokens= cannot "
                "plan their batches. Turn that off, or pass streaming=True."
            )
        lengths, limit = token_lengths(data), self.budget.max_tokens
        widest = int(self.of(np.array([lengths.max(initial=0)]))[0])
        if widest > limit:
            count = counted(int((self.of(lengths) > limit).sum()), "row")
            raise DataError(
                f"{printable(data.origin.name)} has {count} too long for a batch. The longest, at index "
                f"{int(lengths.argmax()):,}, has {self._too_wide(widest)}"
            )
        table = np.zeros(len(data.source), np.min_scalar_type(widest))
        for number, rows in enumerate(data.view.runs(_ROWS_AT_ONCE)):
            table[rows] = self.of(lengths[number * _ROWS_AT_ONCE :][: len(rows)])
        return WidthTable(table)

    def _too_wide(self, width: int) -> str:
        limit = self.budget.max_tokens
        most = min(limit - limit % padding.multiple for padding in self._paddings)
        return (
            f"{counted(width, 'token')}, which is more than max_tokens={limit:_}. Raise that, or open "
            f"the data with max_length={most:_} to cut such rows."
        )


class WidthTable:
    """The width of each row of a source, in two bytes as a rule."""

    def __init__(self, widths: Indices) -> None:
        self._widths = widths

    def __call__(self, rows: Indices) -> Indices:
        return self._widths[rows].astype(np.int64)


def _schemas(recipe: BatchRecipe) -> Iterator[Schema]:
    yield recipe.schema
    for part in recipe.parts:
        yield from _schemas(part)
