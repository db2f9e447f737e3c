"""What `mix` makes of its arguments: the stages of `weights=`, and the schema that its parts share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Any

from rowfeed.data.stream import Stream
from rowfeed.errors import DataError, WrongKind, counted, listed, printable, quoted
from rowfeed.order.mixing import Stage
from rowfeed.schema.features.packing import Packing
from rowfeed.schema.features.text import Text
from rowfeed.schema.features.tokens import Tokens
from rowfeed.schema.schema import Schema

_EXAMPLE = "as in weights={0: [0.9, 0.1], 1_000_000: [0.5, 0.5]}"
_MOST_ROWS = 1 << 53  # that a float can count


def stages_of(weights: Mapping[Any, Any] | Iterable[float] | None, parts: int) -> list[Stage]:
    if not isinstance(weights, Mapping):
        return [Stage(0, _shares([1.0] * parts if weights is None else weights, parts, "weights="))]
    for key, own in weights.items():
        if isinstance(key, bool) or not isinstance(key, Real) or not 0 <= float(key) <= _MOST_ROWS or key % 1:
            raise WrongKind(
                f"weights= has the key {quoted(key)}, but a key is the count of rows before its stage, "
                f"{_EXAMPLE}."
            )
        if not isinstance(own, Iterable):
            raise WrongKind(f"weights= needs a list for each stage, with a number for each part, {_EXAMPLE}.")
    if 0 not in weights:
        raise ValueError(
            f"weights= has no key 0, so the first rows have no weights. Add that stage, {_EXAMPLE}."
        )
    return [
        Stage(int(key), _shares(weights[key], parts, f"weights= at {int(key):_}")) for key in sorted(weights)
    ]


def _shares(given: Iterable[float], parts: int, option: str) -> list[float]:
    weights = [float(weight) for weight in given]
    if len(weights) != parts:
        raise ValueError(f"{option} has {counted(len(weights), 'number')} for {counted(parts, 'part')}.")
    if not all(isfinite(weight) and weight >= 0 for weight in weights) or not any(weights):
        raise ValueError(f"{option} must be 0 or more, and not all 0, but are [{listed(weights)}].")
    return [weight / sum(weights) for weight in weights]


def check_alike(streams: Sequence[Stream]) -> None:
    """Nothing is known of a user's own samples, so only readers' schemas are compared."""
    known = [(number, stream) for number, stream in enumerate(streams) if stream.schema != Schema()]
    # Stored ids go with any tokenizer, so the others are compared with one that has a tokenizer.
    known.sort(key=lambda pair: _are_packed_ids(pair[1].schema))
    for other in known[1:]:
        (first_number, first), (number, stream) = sorted([known[0], other], key=lambda pair: pair[0])
        if difference := _difference(first.schema, stream.schema):
            raise DataError(
                f"parts {first_number} ({printable(first.source.name)}) and {number} "
                f"({printable(stream.source.name)}) cannot be mixed, as they differ in {difference}"
            )


def shared_schema(first: Schema, schemas: Sequence[Schema]) -> Schema:
    """Packed parts need not have one schema. Their mix has any tokenizer among them, and room for all ids."""
    if not first.feature(Packing):
        return first
    chosen = min((schema for schema in schemas if schema.text), key=_are_packed_ids)
    size = max((schema.vocab_size for schema in schemas if schema.vocab_size), default=None)
    features = (replace(one, vocab_size=size) if isinstance(one, Text) else one for one in chosen.features)
    return chosen.with_features(features)


def _are_packed_ids(schema: Schema) -> bool:
    return bool(schema.feature(Packing) and schema.feature(Tokens))


def _difference(ours: Schema, theirs: Schema) -> str | None:
    """What sets their batches apart, and the remedy."""
    if ours.feature(Packing) or theirs.feature(Packing):
        return _difference_of_blocks(ours, theirs)
    traits: dict[str, Callable[[Schema], Any]] = {
        "having a label": lambda schema: schema.target is not None,
        "having sample_weight=": lambda schema: schema.weight is not None,
        "duration=": lambda schema: schema.audio and schema.audio.duration,
        "pad_to= or pack=": lambda schema: listed([one.pad_to for one in schema.padded]),
        # These are decoded whole, and a batch cuts all its rows at one length.
        "max_length=": lambda schema: listed(
            [text.most_tokens for text in schema.texts if text.marks_answers or isinstance(text, Tokens)]
        ),
    }
    others = (
        f"{what}: {of(ours)} against {of(theirs)}" for what, of in traits.items() if of(ours) != of(theirs)
    )
    difference = ours.difference(theirs) or next(others, None)
    return difference and f"{difference}. Open the one with like= the other."


def _difference_of_blocks(ours: Schema, theirs: Schema) -> str | None:
    """Nothing of a column is left in a block, but for what its ids mean."""
    first, second = ours.feature(Packing), theirs.feature(Packing)
    if not (first and second and ours.text and theirs.text):
        length = (first or second or Packing(0)).length
        which = "first" if first else "second"
        return f"being packed by .pack(): only the {which} is. Call .pack({length}) on both."
    if first.length != second.length:
        return f"the length of a block: {first.length:,} against {second.length:,}. Pack both to one length."
    if first.shifts != second.shifts:
        return (
            'their batches: packed chats are a dict with "labels", and packed texts are (x, y). Mix chats '
            "with chats, and texts with texts."
        )
    if _are_packed_ids(ours) or _are_packed_ids(theirs):
        return None
    meanings = ((text.tokenizer, text.definition, text.tokens) for text in (ours.text, theirs.text))
    if len(set(meanings)) > 1:
        return (
            "the tokenizer or its vocabulary. Give both one tokenizer=, or open the one with like= the other."
        )
    return None
