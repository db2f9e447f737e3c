"""Two texts as one run of tokens, as a model that compares them takes it."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Indices, Ragged
from rowfeed.schema.features.feature import Padding
from rowfeed.schema.features.text import Text, are_ids, strings
from rowfeed.schema.features.texts.rows import cut_rows


@dataclass(frozen=True)
class TextPair(Text, kind="text_pair"):
    """The column `name`, and then `second`. `token_type_ids` tells their tokens apart.

    With "char" and "word" they have one vocabulary, whose last id is the separator between them.
    """

    special_ids: ClassVar[int] = 3
    second: str = ""

    @classmethod
    def of(cls, first: Text, second: str) -> Self:
        return cls(**{field.name: getattr(first, field.name) for field in fields(first)}, second=second)

    @property
    def columns(self) -> list[str]:
        return [self.name, self.second]

    @property
    def field_names(self) -> list[str]:
        return [f"{self.prefix}text", f"{self.prefix}text_pair"]

    @property
    def paddings(self) -> dict[str, Padding]:
        return super().paddings | {f"{self.prefix}token_type_ids": self.padding._replace(pad_id=0)}

    def inputs(self, *decoded: Ragged) -> dict[str, Any]:
        if self.tokenizer is None:
            return dict(zip(("text", "text_pair"), map(strings, decoded), strict=True))
        tokens, types = self._joined(*decoded) if self.is_native else self._ids_and_types(*decoded)
        ids, mask = self.padded(tokens, self.pad_id)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": self.padded(types, 0)[0]}

    def with_ids(self, arrays: Arrays) -> Arrays:
        """A user's tokenizer cuts and joins the two. The first field then has ids, and the second types."""
        if not self.runs_user_code:
            return arrays
        parts = self._ids_and_types(*(arrays[name] for name in self.field_names))
        return arrays | dict(zip(self.field_names, parts, strict=True))

    def token_counts(self, arrays: Arrays) -> Indices:
        first, second = (arrays[name].lengths for name in self.field_names)
        counts: Indices = first + 1 + second if self.is_native else first
        return counts.clip(max=self.most_tokens) if self.most_tokens else counts

    def _ids_and_types(self, *decoded: Ragged) -> list[Ragged]:
        parts = decoded if are_ids(decoded[0]) else self.tokenized(decoded, with_types=True)
        return [cut_rows(part, self.most_tokens, self.truncation_side) for part in parts]

    def traits(self) -> dict[str, Any]:
        return super().traits() | {f"the second {self.prefix}text column": self.second}

    def _joined(self, first: Ragged, second: Ragged) -> list[Ragged]:
        """Tokens and their types. The longer text is cut first."""
        ours, theirs = first.lengths, second.lengths
        if self.most_tokens:
            room = self.most_tokens - 1
            ours = np.minimum(ours, np.maximum(room - theirs, (room + (ours > theirs)) // 2))
            theirs = np.minimum(theirs, room - ours)
        lengths = ours + 1 + theirs
        tokens = Ragged.packed(np.full(lengths.sum(), len(self.tokens) + 2, np.int32), lengths)
        types = np.zeros_like(tokens.values)
        for text, kept, shift, kind in ((first, ours, 0, 0), (second, theirs, ours + 1, 1)):
            places = _core.expand_ranges(tokens.starts + shift, kept)
            tokens.values[places], types[places] = text.values[_core.expand_ranges(text.starts, kept)], kind
        return [tokens, Ragged(types, tokens.starts, lengths)]
