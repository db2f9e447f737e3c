"""What stands under each row of a sheet: its label and its texts, read back from the batch."""

import textwrap
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from rowfeed.errors import printable
from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.target import Target
from rowfeed.schema.features.text import Text
from rowfeed.schema.schema import Schema
from rowfeed.train.step.transcripts import spelled

_LINE_LENGTH, _LINES_A_TEXT = 28, 2


def caption(schema: Schema, x: Mapping[str, Any], y: Tensor | None, row: int) -> list[str]:
    """Its lines."""
    texts = [_label(schema.target, y[row])] if schema.target and y is not None else []
    texts += [_words(text, x, row) for text in schema.texts]
    shown = (printable(" ".join(text.split())) for text in texts)
    options: dict[str, Any] = {"width": _LINE_LENGTH, "max_lines": _LINES_A_TEXT, "placeholder": "…"}
    return [line for text in shown for line in textwrap.wrap(text, **options)]


def _label(target: Target, y: Tensor) -> str:
    if target.classes:
        return str(target.classes[int(y)])
    values = y.flatten().tolist()
    if target.task == "multilabel":
        names = getattr(target, "tags", ()) or target.outputs
        return ", ".join(str(name) for name, value in zip(names, values, strict=True) if value > 0.5)
    return ", ".join(f"{value:,.6g}" for value in values)


def _words(text: Text, x: Mapping[str, Any], row: int) -> str:
    if text.tokenizer is None:
        return str(x[f"{text.prefix}text" if text.is_input else "text_target"][row])
    if text.is_input:
        ids = x[f"{text.prefix}input_ids"][row][x[text.mask_key][row].bool()].tolist()
    else:
        ids = [one for one in x["labels"][row].tolist() if one != IGNORED]
    if text.is_native:  # whose last id only parts a pair, or ends a target
        ids = [one for one in ids if one != Text.special_ids + len(text.tokens)]
    return spelled(text, ids)
