"""Which tokenizer a text column has, and the way from its decoded rows to a model's inputs."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Ragged
from rowfeed.errors import check_choice, import_extra, quoted
from rowfeed.schema.parts import PAD, TextColumn

# Thai to Myanmar, Khmer, the CJK scripts, and Hangul, whose spaced words are too many to count.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7a3\uf900-\ufaff]")
_NO_LIMIT = 10**6  # transformers gives a huge `model_max_length` where a model has none


def text_column(name: str, tokenizer: Any, max_length: int | None, pad_to: int | None) -> TextColumn:
    """The column for a user's `tokenizer=`. A native one has no vocabulary yet, and may still be "auto"."""
    if isinstance(tokenizer, str | Path) and str(tokenizer).endswith(".json"):
        tokenizer = import_extra("tokenizers", "tokenizers").Tokenizer.from_str(
            Path(tokenizer).read_text("utf-8")
        )
    if tokenizer is None or isinstance(tokenizer, str):
        check_choice("tokenizer", tokenizer, ("auto", "char", "word", None))
        return TextColumn(name, tokenizer, max_length=max_length, pad_to=pad_to)
    if max_length is None and getattr(tokenizer, "model_max_length", _NO_LIMIT) < _NO_LIMIT:
        max_length = tokenizer.model_max_length
    pad_id = getattr(tokenizer, "pad_token_id", None)
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "encode_batch") and hasattr(backend, "to_str"):
        if backend is tokenizer:
            pad_id = (backend.padding or {}).get(
                "pad_id", backend.token_to_id("[PAD]") or backend.token_to_id("<pad>")
            )
            max_length = max_length or (backend.truncation or {}).get("max_length")
        # Calls to a tokenizer change these two settings, and the schema must not change with them.
        plain = type(backend).from_str(backend.to_str())
        plain.no_padding()
        plain.no_truncation()
        kind, size, definition = "huggingface", plain.get_vocab_size(), plain.to_str()
    elif callable(tokenizer):
        kind, definition = "callable", getattr(tokenizer, "__qualname__", type(tokenizer).__qualname__)
        size = len(tokenizer) if hasattr(tokenizer, "__len__") else getattr(tokenizer, "vocab_size", None)
    else:
        raise TypeError(
            'tokenizer= must be "char", "word", None, a Hugging Face tokenizer or a function of a list of '
            f"strings, not {type(tokenizer).__name__}."
        )
    return TextColumn(name, kind, (), max_length, pad_to, size, pad_id or PAD, definition, tokenizer)


def suited_tokenizer(sample: Sequence[str]) -> str:
    """Characters for scripts that put no spaces between words, and words for the rest."""
    text = "".join(sample)
    return "char" if len(_UNSPACED.findall(text)) > 0.2 * sum(map(str.isalpha, text)) else "word"


def text_inputs(column: TextColumn, rows: Ragged) -> dict[str, Any]:
    """`input_ids` and `attention_mask`, or `text` (a list of strings) where there is no tokenizer."""
    if not column.is_native:
        whole, spans = rows.values.data, zip(rows.starts.tolist(), rows.lengths.tolist(), strict=True)
        texts = [str(whole[start : start + length], "utf-8") for start, length in spans]
        if column.tokenizer is None:
            return {"text": texts}
        rows = _token_rows(column, texts)
    longest = int(rows.lengths.max(initial=1))
    width = column.pad_to or min(longest, column.max_length or longest)
    ids, mask = np.empty((2, len(rows), width), np.int64)
    _core.pad(rows.values, rows.starts, rows.lengths, column.pad_id, ids, mask)
    return {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(mask)}


def _token_rows(column: TextColumn, texts: list[str]) -> Ragged:
    if column.tokenizer == "huggingface":
        encoded = _huggingface(column.definition, column.most_tokens).encode_batch(texts)
        sequences = [encoding.ids for encoding in encoded]
    else:
        sequences = _called(column, texts)
    sequences = [sequence[: column.most_tokens] for sequence in sequences]
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    return Ragged.packed(np.fromiter(chain.from_iterable(sequences), np.int32), lengths)


@lru_cache(maxsize=8)
def _huggingface(definition: str, most_tokens: int | None) -> Any:
    tokenizer = import_extra("tokenizers", "tokenizers").Tokenizer.from_str(definition)
    if most_tokens:
        tokenizer.enable_truncation(most_tokens)  # which, unlike a slice, keeps the closing special token
    return tokenizer


def _called(column: TextColumn, texts: list[str]) -> list[list[int]]:
    if column.function is None:
        raise ValueError(
            f"This text was tokenized by the function {quoted(column.definition)}, which a saved schema "
            "cannot hold. Read the data with like= and pass the function as tokenizer= again."
        )
    result, masks = column.function(texts), None
    if isinstance(result, Mapping):
        result, masks = result["input_ids"], result.get("attention_mask")
    rows = [np.asarray(getattr(row, "ids", row)) for row in result]
    if len(rows) != len(texts) or any(
        row.ndim != 1 or (row.size and row.dtype.kind not in "iu") for row in rows
    ):
        raise TypeError(
            f"tokenizer= is called with a list of {len(texts)} strings, and must return as many lists of "
            'token ids, or a dict that has them under "input_ids".'
        )
    if masks is not None:
        rows = [row[np.asarray(mask, bool)] for row, mask in zip(rows, masks, strict=True)]
    return [row.tolist() for row in rows]
