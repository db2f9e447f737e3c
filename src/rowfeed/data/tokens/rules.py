"""What `pack` makes of a schema, for data sets and streams alike: its tokens, its end token, its warnings."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Indices, Lengths, Ragged
from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.transforms import Transforms
from rowfeed.errors import counted, listed, printable, quoted, warn, whole_number
from rowfeed.schema.features.packing import Packing
from rowfeed.schema.features.text import Text
from rowfeed.schema.schema import Schema

MOST_BLOCK_TOKENS = 1 << 24
_END = "<end>"  # of a native vocabulary. Neither tokenizer can make it of any text


@dataclass(frozen=True)
class PackingRules:
    """`text` has a `max_length` only if the user gave one: a tokenizer's own limit is its model's block."""

    name: str
    text: Text
    packing: Packing
    columns: tuple[str, ...]

    @classmethod
    def of(
        cls, recipe: BatchRecipe, name: str, length: int, whole: bool, eos: int | str | None
    ) -> "PackingRules":
        length, name = whole_number("the length of pack()", length), printable(name)
        if length > MOST_BLOCK_TOKENS:
            raise ValueError(f"A block holds {MOST_BLOCK_TOKENS:,} tokens at most, not {length:,}.")
        _check_unchanged(recipe, name)
        text = _only_text(recipe.schema, name)
        limit = text.pad_to if text.limit_is_tokenizers and not text.marks_answers else text.most_tokens
        text, end = _with_end(replace(text, max_length=limit, pad_to=None), eos, name)
        return cls(
            name,
            text,
            Packing(length, whole, end, not text.marks_answers, text.pad_id),
            recipe.schema.columns,
        )

    @property
    def schema(self) -> Schema:
        return Schema(features=[self.text, self.packing], columns=self.columns)

    @property
    def end(self) -> int | None:
        """As a block holds it. After a chat it only parts two documents, and is not learnt."""
        eos = self.packing.eos
        return ~eos if eos is not None and self.text.marks_answers else eos

    def ids(self, arrays: Arrays) -> Ragged:
        """Of decoded rows, not yet cut to `max_length`."""
        (name,) = self.text.field_names
        ids: Ragged = replace(self.text, max_length=None).with_ids({name: arrays[name]})[name]
        return ids

    def lack_end(self, lasts: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Whether documents with these last tokens are still to get the end token."""
        eos = self.packing.eos
        return np.zeros(len(lasts), bool) if eos is None else (lasts != eos) & (lasts != ~eos)

    def sizes(self, ids: Ragged) -> Indices:
        """Each document's tokens, with its end token. An empty one has none."""
        sizes, filled = ids.lengths.copy(), np.flatnonzero(ids.lengths)
        sizes[filled] += self.lack_end(ids.values[ids.starts[filled] + sizes[filled] - 1])
        return sizes

    def cuts(self, by_max_length: NDArray[Any], sizes: Lengths) -> Indices:
        """How many documents `max_length` cuts, and how many a block does."""
        too_long = self.packing.whole and sizes > self.packing.length
        return np.array([np.count_nonzero(by_max_length), np.count_nonzero(too_long)])

    def warn_of_cuts(self, cuts: Indices, documents: str) -> None:
        """`documents` says among which these were counted."""
        to_max_length, to_block = cuts.tolist()
        if to_max_length and not self.text.marks_answers:  # read_chat has counted those
            warn(
                f"{self.name}: {to_max_length:,} of {documents} are cut to max_length="
                f"{self.text.max_length:,} before they are packed. Leave it out to keep all their tokens."
            )
        if to_block:
            length = self.packing.length
            advice = "Pack them without whole=True to keep all their tokens."
            if self.text.marks_answers:
                advice = f"Read them with max_length={length}, which finds any that so lose their answer."
            warn(
                f"{self.name}: {to_block:,} of {documents} are longer than a block of "
                f"{counted(length, 'token')}, and are cut to it. {advice}"
            )


def _check_unchanged(recipe: BatchRecipe, name: str) -> None:
    if recipe.schema.feature(Packing) or recipe.collate:
        raise ValueError(f"{name} is packed already. Call pack() on its documents.")
    if recipe.transforms != Transforms():
        raise ValueError(
            f"{name} has a transform or a map, which works on rows and not on blocks. Call pack() first, "
            "and then with_transform() or map(). To change the text, use derive=."
        )
    for part in recipe.parts:
        _check_unchanged(part, name)
        _only_text(part.schema, name)


def _only_text(schema: Schema, name: str) -> Text:
    text = schema.text
    if text is None or text.tokenizer is None:
        raise ValueError(
            f"pack() needs tokens, and {name} has none. Pass text= and a tokenizer=, or use read_tokens."
        )
    if len(schema.texts) > 1 or len(text.field_names) > 1:
        names = listed([column for one in schema.texts for column in one.columns])
        raise ValueError(
            f"pack() takes one text or chat a row, and {name} has several, in {names}. To batch these with "
            "little padding, pass max_tokens= and bucket=True to the Loader."
        )
    return text


def _with_end(text: Text, eos: int | str | None, name: str) -> tuple[Text, int | None]:
    """Chats end their own turns, and stored ids need no end. rowfeed's vocabularies gain one."""
    if eos is None and text.is_native:
        if _END not in text.tokens:
            text = replace(text, tokens=(*text.tokens, _END), vocab_size=(text.vocab_size or 0) + 1)
        eos = _END
    if eos is not None:
        end = _token_id(text, eos)
        return text if text.marks_answers else replace(text, end_id=end), end
    if text.marks_answers:
        return text, None
    known = getattr(text.function, "eos_token_id", None) if text.end_id is None else text.end_id
    if isinstance(known, Integral):
        return replace(text, end_id=int(known)), int(known)
    if text.tokenizer in ("huggingface", "callable"):
        raise ValueError(
            f"The tokenizer of {name} has no end token, so a model could not learn where a document ends. "
            'Pass eos= with the token or its id, as in pack(512, eos="[SEP]").'
        )
    return text, None


def _token_id(text: Text, eos: int | str) -> int:
    if not isinstance(eos, str):
        size = text.vocab_size or 1 << 31
        if whole_number("eos", eos, 0) >= size:
            raise ValueError(f"eos={eos} is no token's id: those go up to {size - 1:,}.")
        return int(eos)
    if text.is_native:
        found = text.tokens.index(eos) + text.special_ids if eos in text.tokens else None
    elif text.tokenizer == "huggingface":
        found = text.backend().token_to_id(eos)
    else:
        raise ValueError(f"eos={quoted(eos)} cannot be looked up, as there is no vocabulary. Pass its id.")
    if found is None:
        raise ValueError(f"eos={quoted(eos)} is not one token of the vocabulary. Pass one that is, or an id.")
    return int(found)
