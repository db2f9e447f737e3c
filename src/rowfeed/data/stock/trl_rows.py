"""Samples as dicts with the columns that TRL's trainers read. They pad for themselves."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from rowfeed.arrays import Ragged
from rowfeed.data.stock.model_arguments import unshifted
from rowfeed.data.stock.models import has_target_text
from rowfeed.data.stock.passes import Reading
from rowfeed.data.stream import Stream
from rowfeed.errors import warn
from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.text import Text
from rowfeed.schema.schema import Schema

Row: TypeAlias = dict[str, Any]

_TOKEN_COLUMNS = ("input_ids", "attention_mask", "token_type_ids", "position_ids", "labels")
_SIDES = ("chosen", "rejected")


def rows_of(stream: Stream, epoch: int) -> Iterator[Row]:
    """All of them, in one order on every rank. Tensors become NumPy's arrays, or plain numbers."""
    schema, is_exact = stream.schema, True
    for sample in stream._pass(Reading(epoch=epoch, all_read_alike=True), 0, 1).samples():
        row = {name: _plain(value) for name, value in _named(sample, schema).items()}
        if schema.text and not schema.feature(Raw):
            row = _unpadded(row, schema)
            if "position_ids" in row:
                starts = np.flatnonzero(np.diff(row["position_ids"], prepend=-2) != 1)
                row["seq_lengths"] = np.diff(starts, append=len(row["position_ids"]))
            if "chosen_labels" in row:
                row, comes_back = _as_texts(row, schema.text)
                if is_exact and not (is_exact := comes_back):
                    warn(
                        "DPOTrainer takes only text, and this tokenizer gives other ids for some of that "
                        "than read_chat did. To have TRL apply the template, read the rows with raw=True."
                    )
        yield row


def _named(sample: Any, schema: Schema) -> Mapping[str, Any]:
    if not isinstance(sample, tuple):
        return sample if isinstance(sample, Mapping) else {"text" if isinstance(sample, str) else "x": sample}
    x, *others = sample
    x = _named(x, schema)
    if schema.text and not schema.target and len(others) == 1 and "input_ids" in x:
        others = [unshifted(x, others[0])]
    names = ("labels", "weight", *(f"part_{place}" for place in range(3, len(sample))))
    return {**x, **dict(zip(names, others, strict=False))}


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.numpy(force=True) if value.ndim else value.item()
    return value


def _unpadded(row: Row, schema: Schema) -> Row:
    """Padding that `pad_to=` or a user's code left would be read as tokens."""
    own_width = ("labels",) if has_target_text(schema) or schema.target else ()
    for prefix in [name.removesuffix("input_ids") for name in row if name.endswith("input_ids")]:
        real = np.flatnonzero(row.get(f"{prefix}attention_mask", ()))
        kept = slice(real[0], real[-1] + 1) if len(real) else slice(None)
        for name in (prefix + column for column in _TOKEN_COLUMNS if column not in own_width):
            if np.ndim(row.get(name, 0)) == 1 and np.asarray(row[name]).dtype.kind in "iu":
                row[name] = np.asarray(row[name][kept], np.int32)
    if has_target_text(schema) and isinstance(labels := row.get("labels"), np.ndarray):
        row["labels"] = labels[labels != IGNORED].astype(np.int32)
    return row


def _as_texts(row: Row, text: Text) -> tuple[Row, bool]:
    """`DPOTrainer` takes no ids, so a pair is spelled out, template and all, up to its last learnt tokens.

    Also returns whether those texts give the same ids again.
    """
    tokenizer, (opening, _) = text.backend(), text.stored_tokenizer().special_ids
    learnt = [np.flatnonzero(row[f"{side}_labels"] != IGNORED) for side in _SIDES]
    ids = [row[f"{side}_input_ids"][: at[-1] + 1].tolist() for side, at in zip(_SIDES, learnt, strict=True)]
    start = len(opening) if ids[0][: len(opening)] == opening else 0  # the tokenizer adds those again
    spans = (ids[0][start : min(at[0] for at in learnt)], *(own[start:] for own in ids))
    prompt, *wholes = (tokenizer.decode(span, skip_special_tokens=False) for span in spans)
    while not all(whole.startswith(prompt) for whole in wholes):  # a token may end within a character
        prompt = prompt[:-1]
    texts = {side: whole[len(prompt) :] for side, whole in zip(_SIDES, wholes, strict=True)}
    (again,) = text.stored_tokenizer().encode([Ragged.of_bytes([whole.encode() for whole in wholes])])
    return {"prompt": prompt, **texts}, again.compact().values.tolist() == ids[0] + ids[1]
