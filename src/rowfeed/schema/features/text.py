"""Text, its tokenizers, and the way from its decoded rows to a model's inputs."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Ragged
from rowfeed.errors import check_choice, import_extra, quoted
from rowfeed.schema.features.feature import Feature, Positions, VocabularyLimits
from rowfeed.schema.summaries import TableSummary

# Thai to Myanmar, Khmer, the CJK scripts, and Hangul, whose spaced words are too many to count.
LONGEST_TOKEN_BYTES = 256  # of a vocabulary's, whose size would otherwise follow the data
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7a3\uf900-\ufaff]")
_NO_LIMIT = 10**6  # transformers gives a huge `model_max_length` where a model has none
PAD = 0


@dataclass(frozen=True)
class Text(Feature, kind="text"):
    """Decoded as int32 token ids, or as UTF-8 where Python does the tokenizing. `tokens[i]` has id `i + 2`.

    `tokenizer` is "char" or "word"; "huggingface", with its JSON in `definition`; "callable", with its name
    there; or None for plain strings. `function` is the user's own object, which JSON does not keep.
    """

    name: str
    tokenizer: str | None
    tokens: tuple[str, ...] = field(default=(), repr=False)
    max_length: int | None = None
    pad_to: int | None = None
    vocab_size: int | None = None
    pad_id: int = PAD
    definition: str | None = field(default=None, repr=False)
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    prefix: str = ""  # of its keys in a batch, which sets several texts apart

    @property
    def is_native(self) -> bool:
        return self.tokenizer in ("char", "word")

    @property
    def most_tokens(self) -> int | None:
        """Where a row is cut."""
        return min(filter(None, (self.max_length, self.pad_to)), default=None)

    @property
    def columns(self) -> list[str]:
        return [self.name]

    @property
    def runs_user_code(self) -> bool:
        return bool(self.tokenizer) and not self.is_native

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        size = stored_row_bytes / 4 if self.tokenizer == "word" else stored_row_bytes
        size = min(size, self.most_tokens or size) if self.is_native else size
        dtype = np.dtype(np.int32 if self.is_native else np.uint8)
        return {f"{self.prefix}text": Field(dtype, (int(size) + 1,), ragged=True)}

    def fit(self, summary: TableSummary, limits: VocabularyLimits) -> Self:
        if not self.is_native:
            return self
        facts = summary[self.name]
        ranked = sorted(zip(facts.values, facts.counts, strict=True), key=lambda pair: (-pair[1], pair[0]))
        tokens = [token for token, count in ranked if count >= limits.min_count]
        del tokens[max(0, limits.max_vocab - 2) :]
        return replace(self, tokens=tuple(tokens), vocab_size=len(tokens) + 2)

    def uses_statistics(self, summary: TableSummary) -> bool:
        return self.is_native

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        rule = self.tokenizer or "", self.tokens, self.most_tokens or 0
        encoder.add_text(f"{self.prefix}text", positions[self.name], *rule)

    def collate(self, arrays: Arrays) -> Arrays:
        others = dict(arrays)
        inputs = self.inputs(others.pop(f"{self.prefix}text"))
        others.update({self.prefix + name: part for name, part in inputs.items()} if self.prefix else inputs)
        return others

    def inputs(self, rows: Ragged) -> dict[str, Any]:
        """`input_ids` and `attention_mask`, or `text` (a list of strings) where there is no tokenizer."""
        if not self.is_native:
            whole, spans = rows.values.data, zip(rows.starts.tolist(), rows.lengths.tolist(), strict=True)
            texts = [str(whole[start : start + length], "utf-8") for start, length in spans]
            if self.tokenizer is None:
                return {"text": texts}
            rows = _token_rows(self, texts)
        longest = int(rows.lengths.max(initial=1))
        width = self.pad_to or min(longest, self.max_length or longest)
        ids, mask = np.empty((2, len(rows), width), np.int64)
        _core.pad(rows.values, rows.starts, rows.lengths, self.pad_id, ids, mask)
        return {"input_ids": ids, "attention_mask": mask}

    def for_checking(self, skips: bool) -> None:
        return None

    def traits(self) -> dict[str, Any]:
        return {
            f"the {self.prefix}text column": self.name,
            f"the {self.prefix}tokenizer": (self.tokenizer, self.definition),
            f"the {self.prefix}vocabulary": self.tokens,
        }


def text_column(name: str, tokenizer: Any, max_length: int | None, pad_to: int | None) -> Text:
    """The column for a user's `tokenizer=`. A native one has no vocabulary yet, and may still be "auto"."""
    if isinstance(tokenizer, str | Path) and str(tokenizer).endswith(".json"):
        tokenizer = _from_json(Path(tokenizer).read_text("utf-8"))
    if tokenizer is None or isinstance(tokenizer, str):
        check_choice("tokenizer", tokenizer, ("auto", "char", "word", None))
        return Text(name, tokenizer, max_length=max_length, pad_to=pad_to)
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
    return Text(name, kind, (), max_length, pad_to, size, pad_id or PAD, definition, tokenizer)


def suited_tokenizer(sample: Sequence[str]) -> str:
    """Characters for scripts that put no spaces between words, and words for the rest."""
    text = "".join(sample)
    return "char" if len(_UNSPACED.findall(text)) > 0.2 * sum(map(str.isalpha, text)) else "word"


def _token_rows(column: Text, texts: list[str]) -> Ragged:
    if column.tokenizer == "huggingface":
        encoded = _huggingface(column.definition, column.most_tokens).encode_batch(texts)
        sequences = [encoding.ids for encoding in encoded]
    else:
        sequences = _called(column, texts)
    sequences = [sequence[: column.most_tokens] for sequence in sequences]
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    return Ragged.packed(np.fromiter(chain.from_iterable(sequences), np.int32), lengths)


def _from_json(definition: str) -> Any:
    return import_extra("tokenizers", "tokenizers").Tokenizer.from_str(definition)


@lru_cache(maxsize=8)
def _huggingface(definition: str, most_tokens: int | None) -> Any:
    tokenizer = _from_json(definition)
    if most_tokens:
        tokenizer.enable_truncation(most_tokens)  # which, unlike a slice, keeps the closing special token
    return tokenizer


def _called(column: Text, texts: list[str]) -> list[list[int]]:
    if column.function is None:
        raise ValueError(
            f"This text was tokenized by the function {quoted(column.definition)}, which a saved schema "
            "cannot hold. Read the data with like= and pass the function as tokenizer= again."
        )
    result, masks = column.function(texts), None
    if isinstance(result, Mapping):
        result, masks = result["input_ids"], result.get("attention_mask")
    rows = [np.asarray(getattr(row, "ids", row)) for row in result]
    if len(rows) != len(texts) or any(r.ndim != 1 or (r.size and r.dtype.kind not in "iu") for r in rows):
        raise TypeError(
            f"tokenizer= is called with a list of {len(texts)} strings, and must return as many lists of "
            'token ids, or a dict that has them under "input_ids".'
        )
    if masks is not None:
        rows = [row[np.asarray(mask, bool)] for row, mask in zip(rows, masks, strict=True)]
    return [row.tolist() for row in rows]
