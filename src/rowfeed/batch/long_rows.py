"""Rows so long that padding the rest of their batch to them would fill the memory."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from rowfeed.arrays import Arrays, Indices, Ragged
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.text import Text, are_ids

LongRows: TypeAlias = Literal["divide", "cut"] | None
"""What is done to a batch with such a row: it becomes a `Divided`, the row is cut, or nothing."""

# Of a padded tensor. The default model takes about 100 bytes for each.
_FEW_TOKENS = 1 << 18
_MOST_TOKENS = 1 << 20
_USUAL_WIDTH = 512
_MEDIANS = 8
_TOKEN_BYTES = 4  # a guess, for text that a user's tokenizer has yet to see


class Divided(NamedTuple):
    """One step's rows in order, as several batches that are padded apart."""

    batches: list[Any]


def parts_of(batch: Any) -> list[Any]:
    return batch.batches if isinstance(batch, Divided) else [batch]


def row_widths(features: Sequence[Feature], arrays: Arrays, count: int) -> Indices:
    """About how many tokens or items each row has in its longest text or sequence."""
    widths = np.zeros(count, np.int64)
    for feature, name in _padded_fields(features, arrays):
        rows = arrays[name]
        lengths = rows.lengths if are_ids(rows) else rows.lengths // _TOKEN_BYTES
        widths = np.maximum(widths, lengths.clip(max=feature.max_length) if feature.max_length else lengths)
    return widths


def fits(widths: Indices, batch_size: int) -> bool:
    """A quick test that no batch of these rows has a long one."""
    return bool(widths.max(initial=0) <= max(_USUAL_WIDTH, _FEW_TOKENS // batch_size))


def width_limit(widths: Indices) -> int:
    """For one batch: the width over which a row is long. The median keeps data of long documents whole."""
    tokens = _MEDIANS * int(np.median(widths)) * len(widths)
    return max(_USUAL_WIDTH, min(max(tokens, _FEW_TOKENS), _MOST_TOKENS) // len(widths))


def divided_sizes(widths: Indices) -> list[int]:
    """Runs of neighbours that are small when padded, or else are one row."""
    sizes, widest = [0], 0
    for width in widths.tolist():
        widest = max(widest, width)
        if sizes[-1] and (sizes[-1] + 1) * widest > _FEW_TOKENS:
            sizes.append(0)
            widest = width
        sizes[-1] += 1
    return sizes


def cut_to(features: Sequence[Feature], arrays: Arrays, limits: Indices) -> Arrays:
    """Each row within its limit. As with `max_length=`, a text keeps its start and a sequence its end."""
    cut = dict(arrays)
    for feature, name in _padded_fields(features, arrays):
        rows = arrays[name]
        if isinstance(feature, Text) and (feature.marks_answers or not feature.is_input):
            continue  # these hold the labels
        kept = np.minimum(rows.lengths, limits) if are_ids(rows) else _whole_characters(rows, limits)
        keeps_end = isinstance(feature, SequenceFeature)
        cut[name] = Ragged(rows.values, rows.starts + rows.lengths - kept if keeps_end else rows.starts, kept)
    return cut


def _whole_characters(rows: Ragged, limits: Indices) -> Indices:
    kept: Indices = np.minimum(rows.lengths, limits * _TOKEN_BYTES)
    for row in np.flatnonzero(kept < rows.lengths):
        while kept[row] and rows.values[rows.starts[row] + kept[row]] >> 6 == 0b10:  # within a character
            kept[row] -= 1
    return kept


def _padded_fields(
    features: Sequence[Feature], arrays: Arrays
) -> Iterator[tuple[Text | SequenceFeature, str]]:
    """The arrays that are padded to a batch's longest row."""
    for feature in features:
        if isinstance(feature, SequenceFeature) and not feature.pad_to and feature.field_name in arrays:
            yield feature, feature.field_name
        elif isinstance(feature, Text) and feature.tokenizer and not feature.pad_to:
            yield from ((feature, name) for name in feature.field_names if name in arrays)
