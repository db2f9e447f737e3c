"""`text=`, `text_target=` and `sequences=`, with the lengths that each is given."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rowfeed.errors import listed, quoted
from rowfeed.schema.features.media.audio import Audio
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.text import Text
from rowfeed.schema.features.text_pair import TextPair
from rowfeed.schema.features.texts.pretrained import NATIVE_NAMES
from rowfeed.schema.infer.media.options import media_columns
from rowfeed.schema.infer.tokenizers import loaded, target_column, text_column
from rowfeed.schema.naming import ColumnNames, as_list, loosely


def lengths_of(choices: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """`max_length` and `pad_to`, where they are given for a feature that goes by any of `names`."""
    lengths, own = dict[str, Any](), set(map(loosely, names))
    for option in ("max_length", "pad_to"):
        if isinstance(given := choices.get(option), Mapping):
            found = {key: length for key, length in given.items() if loosely(str(key)) in own}
            if len({*found.values()}) > 1:
                raise ValueError(f"{option}= gives one column several lengths, as {listed(found)}. Keep one.")
            lengths |= {option: next(iter(found.values()))} if found else {}
        elif option in choices:
            lengths[option] = given
    return lengths


def names_of(feature: Text | SequenceFeature) -> list[str]:
    """What a dict of lengths may call it: its column, "first+second" for a pair, or its key in `text=`."""
    return [
        "+".join(feature.columns),
        *([feature.prefix[:-1]] if isinstance(feature, Text) and feature.prefix else []),
    ]


def check_lengths(choices: Mapping[str, Any], features: Sequence[Text | SequenceFeature]) -> None:
    pairs = {loosely(name): one for one in features if isinstance(one, TextPair) for name in one.columns}
    names = list(dict.fromkeys(name for feature in features for name in names_of(feature)))
    for option in ("max_length", "pad_to"):
        for key in given if isinstance(given := choices.get(option), Mapping) else ():
            if pair := pairs.get(loosely(str(key))):
                apart = ", ".join(f"{quoted(name, None)}: {quoted(name, None)}" for name in pair.columns)
                raise ValueError(
                    f"{option}= names {quoted(key)}, but a pair is one run of tokens, with one length for "
                    f"both texts. Pass that as a number, or under the key {quoted(names_of(pair)[0], None)}. "
                    f"To give each text its own, pass text={{{apart}}}, which encodes them apart."
                )
            if loosely(str(key)) not in map(loosely, names):
                known = f"Those are {listed(names)}." if names else "Name it in text= or sequences= too."
                raise ValueError(f"{option}= names {quoted(key)}, which is no text or sequence. {known}")


def text_of(column: str, names: Sequence[str], choices: Mapping[str, Any]) -> Text:
    """That of `column`, whose lengths may be given under any of `names`."""
    tokenizer, lengths = choices.get("tokenizer", "auto"), lengths_of(choices, names)
    return text_column(column, tokenizer, lengths.get("max_length"), lengths.get("pad_to"))


def values_of(given: Any) -> list[Any]:
    """Of an option that takes one value, a list or a dict."""
    return list(given.values()) if isinstance(given, Mapping) else as_list(given)


def text_features(choices: Mapping[str, Any], columns: ColumnNames) -> list[Text]:
    """Those of `text=`, and then that of `text_target=`."""
    target = columns.resolve_one("text_target", choices.get("text_target"))
    has_input, tokenizer = bool(values_of(choices.get("text"))), choices.get("tokenizer", "auto")
    if not has_input and target is None:
        return []
    if not (has_input or media_columns(choices)):
        raise ValueError("text_target= needs the text that it answers. Pass text= too, or audio= or image=.")
    # A model that listens can spell a word that it has never heard.
    is_spelled = not has_input and choices.get("audio") is not None and tokenizer == "auto"
    choices = {**choices, "tokenizer": "char" if is_spelled else loaded(tokenizer)}
    if target is None:
        return _input_texts(choices, columns)
    lengths = lengths_of(choices, [target, "text_target"])
    last = target_column(target, choices["tokenizer"], lengths.get("max_length"), lengths.get("pad_to"))
    texts = [*(_input_texts(choices, columns) if has_input else ()), last]
    if last.tokenizer not in NATIVE_NAMES:
        return texts
    shares = tuple(dict.fromkeys(name for text in texts for name in text.columns))
    return [replace(text, shares=shares) for text in texts]


def _input_texts(choices: Mapping[str, Any], columns: ColumnNames) -> list[Text]:
    given = choices.get("text")
    names = [str(columns.resolve_one("text", column)) for column in values_of(given)]
    if isinstance(given, Mapping):
        keyed = zip(given, names, strict=True)
        return [replace(text_of(name, [name, key], choices), prefix=f"{key}_") for key, name in keyed]
    if len(names) > 2:
        apart = ", ".join(f"{quoted(name, None)}: {quoted(name, None)}" for name in names)
        raise ValueError(
            f"text= takes one column or a pair, which is joined, not {len(names)} columns. "
            f"Pass text={{{apart}}} to encode each by itself."
        )
    text = text_of(names[0], ["+".join(names)], choices)
    return [TextPair.of(text, names[1]) if names[1:] else text]


def sequence_features(choices: Mapping[str, Any], columns: ColumnNames) -> list[SequenceFeature]:
    given = choices.get("sequences")
    shares: dict[str, str | None] = {}
    for column, owner in (given if isinstance(given, Mapping) else dict.fromkeys(as_list(given))).items():
        name = str(columns.resolve_one("sequences", column))
        shares[name] = columns.resolve_one("sequences", owner)
    for name, owner in shares.items():
        if owner is not None and shares.get(owner) is not None:
            raise ValueError(
                f"in sequences=, {quoted(name)} cannot share the vocabulary of {quoted(owner)}, which has "
                "none of its own. Name a categorical column, or a sequence whose own value is None."
            )
    return [
        SequenceFeature(name, shares=owner, **lengths_of(choices, [name])) for name, owner in shares.items()
    ]


def sharing_columns(sequences: Sequence[SequenceFeature], given: Mapping[str, list[str]]) -> list[str]:
    """The columns that share a vocabulary, and so are categorical."""
    names = [name for one in sequences if one.shares is not None for name in (one.shares, one.name)]
    for option in ("label", "drop", "numeric", "text", "dates", "sample_weight"):
        if both := [name for name in names if name in given[option]]:
            raise ValueError(
                f"{quoted(both[0])} cannot be in {option}=, since sequences= has it share a vocabulary, as "
                "only categorical features can. Pass sequences= as a list, for a vocabulary each."
            )
    return names


def check_batch_keys(features: Sequence[Text | SequenceFeature | Audio]) -> None:
    texts = [text for text in features if isinstance(text, Text) and text.tokenizer is None]
    keys = Counter(["numeric", "categorical", *(name for text in texts for name in text.field_names)])
    keys.update(key for feature in features if feature not in texts for key in feature.paddings)
    for key in (key for key, count in keys.items() if count > 1):
        raise ValueError(
            f"two parts of a batch would both be x[{quoted(key, None)}]. Rename the column in the file, or "
            "choose another key in text=."
        )
