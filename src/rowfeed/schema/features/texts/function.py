"""A user's function as a tokenizer: calling it, and checking what it returns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rowfeed.arrays import Ragged
from rowfeed.errors import quoted, warn


def called(
    function: Callable[..., Any], name: str, texts: list[list[str]], *, with_types: bool, **options: Any
) -> list[Ragged]:
    """The ids of one list of texts or of a pair of lists, without padding, and then maybe their types."""
    result, count, masks, types = function(*texts, **options), len(texts[0]), None, None
    if isinstance(result, Mapping):
        result, masks, types = result["input_ids"], result.get("attention_mask"), result.get("token_type_ids")
    elif isinstance(result, list) and any(0 in getattr(row, "attention_mask", ()) for row in result):
        # Not stripped, since saved models were trained with it, and their schemas cannot say so.
        warn(
            f"The function {quoted(name)} returns padded encodings, whose padding is read as "
            "tokens. Pass the tokenizer itself as tokenizer=, or call its no_padding()."
        )
    rows = [np.asarray(getattr(row, "ids", row)) for row in result]
    if len(rows) != count or any(r.ndim != 1 or (r.size and r.dtype.kind not in "iu") for r in rows):
        raise TypeError(
            f"tokenizer= is called with {'two lists' if texts[1:] else 'a list'} of {count} strings, and "
            'must return as many lists of token ids, or a dict that has them under "input_ids".'
        )
    parts = [rows]
    if with_types:
        parts.append(list(map(np.zeros_like, rows)) if types is None else list(map(np.asarray, types)))
    if masks is not None:
        parts = [
            [row[np.asarray(mask, bool)] for row, mask in zip(part, masks, strict=True)] for part in parts
        ]
    return list(map(_joined, parts))


def _joined(rows: list[Any]) -> Ragged:
    values = np.concatenate([*rows, []], dtype=np.int64, casting="unsafe")
    if ((narrow := values.astype(np.int32)) != values).any():
        raise OverflowError(f"tokenizer= gave the id {values[narrow != values][0]}, and ids have 32 bits.")
    return Ragged.packed(narrow, np.fromiter(map(len, rows), np.int64, len(rows)))
