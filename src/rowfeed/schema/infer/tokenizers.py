"""From a user's `tokenizer=` to a `Text`, with the settings that lie outside the tokenizer's own JSON."""

from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from rowfeed.arrays import Ragged
from rowfeed.compat import old_rules
from rowfeed.errors import listed, warn
from rowfeed.schema.features.text import PAD, Text
from rowfeed.schema.features.texts.backend import (
    TokenizerFile,
    as_tokenizer,
    backend_of,
    own_settings,
    runnable,
    written,
)
from rowfeed.schema.features.texts.pretrained import NATIVE_NAMES, pretrained
from rowfeed.schema.features.texts.target import TextTarget, has_target_mode

_NO_LIMIT = 10**6  # transformers gives a huge `model_max_length` where a model has none
_PROBE = "Is this, at 12, a target?"


def loaded(tokenizer: Any) -> Any:
    """`tokenizer=`, once any file, folder or name on the Hub that it gives has been read."""
    if not isinstance(tokenizer, str | Path) or tokenizer in NATIVE_NAMES:
        return tokenizer
    if str(tokenizer).endswith(".json"):
        return TokenizerFile(Path(tokenizer).expanduser().read_text("utf-8"))
    return pretrained(tokenizer)


def text_column(name: str, tokenizer: Any, max_length: int | None, pad_to: int | None) -> Text:
    """The column for a user's `tokenizer=`. A native one has no vocabulary yet, and may still be "auto"."""
    tokenizer = loaded(tokenizer)
    if tokenizer is None or isinstance(tokenizer, str):
        return Text(name, tokenizer, max_length=max_length, pad_to=pad_to)
    backend = as_tokenizer(tokenizer)
    function = backend if isinstance(tokenizer, TokenizerFile) else tokenizer
    text = Text(name, "callable", max_length=max_length, pad_to=pad_to, function=function)
    if max_length is None and getattr(tokenizer, "model_max_length", _NO_LIMIT) < _NO_LIMIT:
        text = replace(text, max_length=tokenizer.model_max_length, limit_is_tokenizers=True)
    text = replace(text, pad_id=getattr(tokenizer, "pad_token_id", None) or PAD)
    if not old_rules():
        text = _with_attributes(text, tokenizer)
    if backend is not None:
        vocabulary = runnable(backend).get_vocab()
        if not hasattr(tokenizer, "backend_tokenizer"):
            text = _with_own_settings(text, backend, vocabulary)
        text = _stored(text, backend, vocabulary, written(backend, tokenizer))
    elif callable(tokenizer):
        text = _called(text, tokenizer)
    else:
        raise TypeError(
            'tokenizer= must be "char", "word", None, a Hugging Face tokenizer or a function of a list of '
            f"strings, not {type(tokenizer).__name__}."
        )
    warn_of_sampling(text)
    return text


def target_column(name: str, tokenizer: Any, max_length: int | None, pad_to: int | None) -> TextTarget:
    """The same for `text_target=`. It leaves a tokenizer that has two modes in the one for inputs."""
    has_mode = has_target_mode(tokenizer)
    if has_mode and getattr(tokenizer, "tgt_lang", "") is None:
        warn(
            "The tokenizer has no tgt_lang, so the targets are marked as in the language of the texts. For a "
            "translation, pass AutoTokenizer.from_pretrained(name, src_lang=..., tgt_lang=...) as tokenizer=."
        )
    expected = tokenizer(text_target=[_PROBE], padding=False)["input_ids"][0] if has_mode else None
    try:
        if has_mode:
            tokenizer._switch_to_target_mode()
        text = text_column(name, tokenizer, max_length, pad_to)
    finally:
        if has_mode:
            tokenizer._switch_to_input_mode()
    target = replace(TextTarget(**vars(text)), prefix=TextTarget.prefix)
    if has_mode and target.tokenizer == "huggingface":
        (found,) = target.tokenized([Ragged.of_bytes([_PROBE.encode()])], with_types=False)
        if found.values.tolist() != expected:
            raise ValueError(
                f"text_target= cannot store how {type(tokenizer).__name__} tokenizes targets. Read the "
                "columns with tokenizer=None, and call it on each batch in a map."
            )
    return target


def sampling_setting(text: Text) -> str | None:
    """That which makes its ids random. Tokenizers draw from generators that Python cannot seed."""
    if text.tokenizer == "huggingface":
        return f"dropout={dropout:g}" if (dropout := text.stored_tokenizer().dropout) else None
    samples = (getattr(text.function, "sp_model_kwargs", None) or {}).get("enable_sampling")
    return "enable_sampling=True" if samples else None


def warn_of_sampling(text: Text) -> None:
    if setting := sampling_setting(text):
        warn(
            f"The tokenizer has {setting}, so it splits a text at random, whatever the seed. Its ids differ "
            "in every pass, in evaluation and prediction too, and a run cannot be repeated or resumed "
            "exactly. Turn that off in the tokenizer for ids that stay the same."
        )


def _with_attributes(text: Text, tokenizer: Any) -> Text:
    """Transformers keeps these beside its backend, which has only what the latest call asked for."""
    end = getattr(tokenizer, "eos_token_id", None)
    return replace(
        text,
        truncation_side=getattr(tokenizer, "truncation_side", "right"),
        padding_side=getattr(tokenizer, "padding_side", "right"),
        split_special_tokens=bool(getattr(tokenizer, "split_special_tokens", False)),
        end_id=int(end) if isinstance(end, Integral) else None,
    )


def _with_own_settings(text: Text, tokenizer: Any, vocabulary: dict[str, int]) -> Text:
    """Those of a bare `tokenizers.Tokenizer`. The reader's lengths go before its own."""
    (padding, truncation), limit = own_settings(tokenizer), text.max_length
    pad_id = padding.get("pad_id", vocabulary.get("[PAD]") or vocabulary.get("<pad>"))
    text = replace(text, pad_id=pad_id or PAD)
    if truncation and not limit:
        text = replace(text, max_length=truncation["max_length"], limit_is_tokenizers=True)
    if old_rules():
        return text
    length = padding.get("length") or 1
    return replace(
        text,
        truncation_side=truncation.get("direction", text.truncation_side),
        padding_side=padding.get("direction", text.padding_side),
        split_special_tokens=getattr(tokenizer, "encode_special_tokens", False),
        min_width=min(length, limit or length),
        width_multiple=padding.get("pad_to_multiple_of") or 1,
    )


def _stored(text: Text, backend: Any, given: dict[str, int], definition: str) -> Text:
    # Calls to a tokenizer change its padding and truncation, and the schema must not change with them.
    stored = backend_of(definition, text.split_special_tokens)
    plain = stored.tokenizer
    vocabulary, size = plain.get_vocab(), plain.get_vocab_size()
    if lost := sorted(token for token, code in given.items() if vocabulary.get(token) != code):
        warn(
            f"The tokens {listed(lost, 6)} get other ids here, since the tokenizer loses theirs when it is "
            "saved. Give each token an id of its own, or pass a function that calls the tokenizer."
        )
    if alpha := getattr(backend.model, "alpha", None):
        warn(
            f"The tokenizer samples with alpha={alpha:g}, which it loses when it is saved, so every text "
            "gets its likeliest split here. To sample, pass a function that calls the tokenizer."
        )
    if not old_rules():  # ids may have gaps, and a template may add ones that the vocabulary lacks
        size = max(size, 1 + max(text.pad_id, text.end_id or 0, *vocabulary.values(), *plain.encode("").ids))
    return replace(text, tokenizer="huggingface", vocab_size=size, definition=stored.definition())


def _called(text: Text, function: Any) -> Text:
    name = getattr(function, "__qualname__", type(function).__qualname__)
    size = len(function) if hasattr(function, "__len__") else getattr(function, "vocab_size", None)
    if hasattr(function, "num_special_tokens_to_add") and not old_rules():  # one of transformers', in Python
        size = max(size or 0, 1 + max(function.get_vocab().values()))
        text = replace(text, cuts_itself=function.num_special_tokens_to_add() > 0)
    return replace(text, vocab_size=size, definition=name)
