"""A schema, set up in the native core for a table whose columns lie in known places."""

from collections.abc import Mapping
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Ragged
from rowfeed.schema.encoding import Encoding
from rowfeed.schema.faults import Fault, FaultMessage, cell_message
from rowfeed.schema.features.target import y_field
from rowfeed.schema.parts import Target
from rowfeed.schema.values import Spelling, conventions, tidy


class TableEncoder:
    """Pickles, and is safe on threads. `positions` gives each of the schema's columns its place in a row."""

    def __init__(self, encoding: Encoding, positions: Mapping[str, int]) -> None:
        self.encoding, self.positions = encoding, {name: positions[name] for name in encoding.used_columns}
        self.columns = sorted(set(self.positions.values()))
        self._has_classes = bool(encoding.target and encoding.target.task == "classification")

    def fields(self, text_bytes: float = 0) -> dict[str, Field]:
        """The arrays that `encode` fills, given the typical size of a row's text."""
        encoding, fields = self.encoding, {}
        if encoding.float_width:
            fields["numeric"] = Field(np.dtype(np.float32), (encoding.float_width,))
        if encoding.categories and not encoding.one_hot:
            fields["categorical"] = Field(np.dtype(np.int64), (len(encoding.categories),))
        if text := encoding.text:
            size = text_bytes / 4 if text.tokenizer == "word" else text_bytes
            size = min(size, text.most_tokens or size) if text.is_native else size
            fields["text"] = Field(np.dtype(np.int32 if text.is_native else np.uint8), (int(size) + 1,), True)
        if encoding.target:
            fields["y"] = y_field(encoding.target)
        if encoding.weight:
            fields["w"] = Field(np.dtype(np.float32))
        return fields

    def encode(self, rows: _core.Rows, out: Arrays) -> list[Fault]:
        """Fill the arrays of `out`, and add the text. The rows with a fault hold no meaningful values."""
        faults, values, lengths = self._native.encode(rows, out, self._has_classes)
        if values is not None:
            out["text"] = Ragged.packed(values, lengths)
        return [Fault(*fault) for fault in faults]

    def message(self, fault: Fault) -> FaultMessage:
        """For a fault in one cell."""
        name = next(name for name, position in self.positions.items() if position == fault.column)
        formats = {column.name: column.date_format for column in self.encoding.numbers}
        return cell_message(fault, name, self.encoding.target, formats.get(name))

    @cached_property
    def _native(self) -> _core.Encoder:
        encoding, positions = self.encoding, self.positions
        spelling = Spelling(encoding.decimal, encoding.thousands)
        encoder = _core.Encoder(conventions(encoding.na_values, spelling), encoding.one_hot)
        for number in encoding.numbers:
            mean, std = (number.mean, number.std) if encoding.standardize else (0.0, 1.0)
            filler = {"mean": number.mean, "zero": 0.0, "nan": nan}.get(encoding.missing)
            fill = None if filler is None else (filler - mean) / std
            encoder.add_number(
                positions[number.name], number.date_format or "", number.origin + mean, std, fill
            )
        for category in encoding.categories:
            encoder.add_category(
                positions[category.name], category.values, category.buckets, category.all_numbers
            )
        if text := encoding.text:
            encoder.add_text(positions[text.name], text.tokenizer or "", text.tokens, text.most_tokens or 0)
        if encoding.target:
            rule = _label_rule(encoding.target)
            for name in encoding.target.names:
                encoder.add_label(positions[name], *rule, is_weight=False)
        if encoding.weight:
            encoder.add_label(positions[encoding.weight], [], [], 0, inf, "negative", True, is_weight=True)
        return encoder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}


_Rule = tuple[list[tuple[str, float]], list[tuple[float, float]], float, float, str, bool]


def _label_rule(target: Target) -> _Rule:
    """Outputs by text and by value, the range where a number stands for itself, and the fault beyond."""
    number = Spelling().number
    classified = target.task == "classification"
    by_value = {value: float(index) for index, value in enumerate(target.class_values)}
    by_text = {
        tidy(str(label)): float(index)
        for index, label in enumerate(target.classes)
        if not by_value or number(str(label)) is None
    }

    def output(label: str) -> float | None:
        value = number(label)
        return by_text.get(label, by_value.get(nan if value is None else value)) if classified else value

    for old, new in [(old, output(new)) for old, new in target.label_map]:
        if new is not None:
            by_text[old] = new
            if (value := number(old)) is not None:
                by_value[value] = new
    bounds = {"classification": (1.0, 0.0, "unseen"), "multilabel": (0.0, 1.0, "not_binary")}
    low, high, refusal = bounds.get(target.task, (-inf, inf, ""))
    numeric = not classified or bool(target.class_values)
    return list(by_text.items()), list(by_value.items()), low, high, refusal, numeric
