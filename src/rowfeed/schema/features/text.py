"""`Text`, and the way from its decoded rows to a model's inputs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from operator import eq
from typing import Any, ClassVar, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Indices, Ragged
from rowfeed.errors import quoted
from rowfeed.schema.features.feature import IGNORED, Feature, Padding, Positions, VocabularyLimits
from rowfeed.schema.features.texts.backend import Backend, backend_of
from rowfeed.schema.features.texts.function import called
from rowfeed.schema.features.texts.rows import are_ids, cut_rows, strings
from rowfeed.schema.summaries import TableSummary, total_counts

__all__ = ["IGNORED", "LONGEST_TOKEN_BYTES", "PAD", "Text", "are_ids", "strings", "suited_tokenizer"]

LONGEST_TOKEN_BYTES = 256  # of a vocabulary's, whose size would otherwise follow the data
# Thai to Myanmar, Khmer, the CJK scripts, and Hangul, whose spaced words are too many to count.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7a3\uf900-\ufaff]")
PAD = 0


@dataclass(frozen=True)
class Text(Feature, kind="text"):
    """Decoded as int32 token ids, or as UTF-8 where Python does the tokenizing. `tokens[i]` has id `i + 2`.

    `tokenizer` is "char" or "word"; "huggingface", with its JSON in `definition`; "callable", with its name
    there; or None for plain strings. `function` is the user's own object, which JSON does not keep.
    """

    special_ids: ClassVar[int] = 2  # of a native vocabulary: padding, and an unknown token
    marks_answers: ClassVar[bool] = False  # by decoding each token that is not to be learnt as `~id`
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
    # The tokenizer's own settings, which `definition` does not hold.
    truncation_side: str = "right"
    padding_side: str = "right"
    min_width: int = 1  # of a batch. Unlike `pad_to`, it cuts nothing
    width_multiple: int = 1
    split_special_tokens: bool = False
    cuts_itself: bool = False  # `function` takes `max_length=`, and then keeps its special tokens
    end_id: int | None = None  # what packing puts after each document
    limit_is_tokenizers: bool = field(default=False, compare=False, repr=False)  # and so not for packing
    shares: tuple[str, ...] = ()  # all the columns of a native vocabulary that a target has too

    @property
    def is_native(self) -> bool:
        return self.tokenizer in ("char", "word")

    @property
    def most_tokens(self) -> int | None:
        """Where a row is cut."""
        return min(filter(None, (self.max_length, self.pad_to)), default=None)

    @property
    def padding(self) -> Padding:
        return Padding(self.pad_id, self.padding_side, self.min_width, self.width_multiple)

    @property
    def columns(self) -> list[str]:
        return [self.name]

    @property
    def field_names(self) -> list[str]:
        """Of its columns' decoded rows."""
        return [f"{self.prefix}text"]

    @property
    def mask_key(self) -> str:
        return f"{self.prefix}attention_mask"

    @property
    def paddings(self) -> dict[str, Padding]:
        """For each of its keys in a batch."""
        return {f"{self.prefix}input_ids": self.padding, self.mask_key: self.padding._replace(pad_id=0)}

    @property
    def runs_user_code(self) -> bool:
        return bool(self.tokenizer) and not self.is_native

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        size = stored_row_bytes / 4 if self.tokenizer == "word" else stored_row_bytes
        size = min(size, self.most_tokens or size) if self.is_native else size
        dtype = np.dtype(np.int32 if self.is_native else np.uint8)
        return dict.fromkeys(self.field_names, Field(dtype, (int(size) + 1,), ragged=True))

    def fit(self, summary: TableSummary, limits: VocabularyLimits) -> Self:
        if not self.is_native:
            return self
        counts = total_counts(summary[name] for name in self.shares or self.columns)
        ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        tokens = [token for token, count in ranked if count >= limits.min_count]
        special = 3 if self.shares else self.special_ids  # with the id that ends a target
        del tokens[max(0, limits.max_vocab - special) :]
        return replace(self, tokens=tuple(tokens), vocab_size=len(tokens) + special)

    def uses_statistics(self, summary: TableSummary) -> bool:
        return self.is_native

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:
        rule = self.tokenizer or "", self.tokens, self.most_tokens or 0
        for field_name, name in zip(self.field_names, self.columns, strict=True):
            encoder.add_text(field_name, positions[name], *rule)

    def collate(self, arrays: Arrays) -> Arrays:
        others = dict(arrays)
        inputs = self.inputs(*map(others.pop, self.field_names))
        others.update({self.prefix + name: part for name, part in inputs.items()} if self.prefix else inputs)
        return others

    def inputs(self, *decoded: Ragged) -> dict[str, Any]:
        """`input_ids` and `attention_mask`, or `text` (a list of strings) where there is no tokenizer."""
        if self.tokenizer is None:
            return {"text": strings(*decoded)}
        ids, mask = self.padded(self.token_rows(*decoded), self.pad_id)
        return {"input_ids": ids, "attention_mask": mask}

    def padded(self, rows: Ragged, filler: int) -> tuple[Indices, Indices]:
        """Rows of ids at a batch's width, and their mask."""
        padding, longest = self.padding, int(rows.lengths.max(initial=1))
        width = self.pad_to or padding.width(min(longest, self.max_length or longest))
        ids, mask = np.empty((2, len(rows), width), np.int64)
        _core.pad(rows.values, rows.starts, rows.lengths, filler, ids, mask)
        if padding.side == "left":
            real = mask.astype(bool)
            tokens, moved = ids[real], real[:, ::-1]
            ids[:], mask[:] = filler, moved
            ids[moved] = tokens
        return ids, mask

    def token_rows(self, rows: Ragged) -> Ragged:
        """The ids of decoded rows, or of those of `with_ids`, cut but not padded."""
        return self.cut(rows if are_ids(rows) else self.tokenized([rows], with_types=False)[0])

    def with_ids(self, arrays: Arrays) -> Arrays:
        """Decoded rows with int32 ids in place of its UTF-8, which `collate` takes as well.

        One text alone is not cut yet, so that the same ids can be packed. A "huggingface" tokenizer may run
        on any thread.
        """
        (name,) = self.field_names
        if self.tokenizer is None or are_ids(arrays[name]):
            return arrays
        return arrays | {name: self.tokenized([arrays[name]], with_types=False, cuts=False)[0]}

    def token_counts(self, arrays: Arrays) -> Indices:
        """For each row of `with_ids`, its tokens in the widest of its tensors, before any padding."""
        counts = np.maximum.reduce([arrays[name].lengths for name in self.field_names])
        return np.minimum(counts, self.most_tokens) if self.most_tokens else counts  # type: ignore[no-any-return]

    def cut(self, ids: Ragged) -> Ragged:
        """As the tokenizer cuts, which keeps the special tokens at both ends."""
        if not self.most_tokens or ids.lengths.max(initial=0) <= self.most_tokens:
            return ids
        return cut_rows(ids, self.most_tokens, self.truncation_side, self._special_ends())

    def _special_ends(self) -> tuple[int, int]:
        """How many tokens the tokenizer puts before a text, and after it."""
        if self.tokenizer == "huggingface":
            before, after = self.stored_tokenizer().special_ids
            return len(before), len(after)
        if not self.cuts_itself:
            return 0, 0
        (probes,) = self.tokenized([Ragged.of_bytes([b"", b"a"])], with_types=False, cuts=False)
        added, whole = (ids.tolist() for ids in np.split(probes.values, probes.starts[1:]))
        shared = len(list(takewhile(bool, map(eq, added, whole))))
        return shared, len(added) - shared

    def tokenized(self, decoded: Sequence[Ragged], *, with_types: bool, cuts: bool = True) -> list[Ragged]:
        """The ids that a user's tokenizer gives for one text or a pair, and then maybe their types.

        With `cuts` the tokenizer may cut them, where that is better done by it than by `cut`.
        """
        most = self.most_tokens if cuts else None
        if self.tokenizer == "huggingface":
            cut = (most, self.truncation_side) if most and decoded[1:] else None
            backend = backend_of(str(self.definition), self.split_special_tokens, cut)
            return backend.encode(decoded, ("ids", "type_ids")[: 1 + with_types])
        options = {"truncation": True, "max_length": most} if most and self.cuts_itself else {}
        texts = list(map(strings, decoded))
        return called(self._function(), str(self.definition), texts, with_types=with_types, **options)

    def _function(self) -> Callable[..., Any]:
        if self.function is None:
            raise ValueError(
                f"This text was tokenized by the function {quoted(self.definition)}, which a saved schema "
                "cannot hold. Read the data with like= and pass the function as tokenizer= again."
            )
        return self.function

    def stored_tokenizer(self) -> Backend:
        """That of `definition`, which neither cuts nor pads."""
        return backend_of(str(self.definition), self.split_special_tokens)

    def backend(self) -> Any:
        """The library's own object for `stored_tokenizer`. It is shared, and must not be changed."""
        return self.stored_tokenizer().tokenizer

    def for_digest(self) -> Self:
        """Without the fields that change no token of release 0.1's, so that its states still load."""
        return replace(self, end_id=None, cuts_itself=self.cuts_itself and bool(self.most_tokens))

    def for_checking(self, skips: bool) -> None:
        return None

    def traits(self) -> dict[str, Any]:
        return {
            f"the {self.prefix}text column": self.name,
            f"the {self.prefix}tokenizer": (self.tokenizer, self.definition),
            f"the {self.prefix}vocabulary": self.tokens,
            f"the {self.prefix}truncation side": self.truncation_side,
            f"the {self.prefix}padding side": self.padding_side,
            f"the {self.prefix}splitting of special tokens": self.split_special_tokens,
        }


def suited_tokenizer(sample: Sequence[str]) -> str:
    """Characters for scripts that put no spaces between words, and words for the rest."""
    text = "".join(sample)
    return "char" if len(_UNSPACED.findall(text)) > 0.2 * sum(map(str.isalpha, text)) else "word"
