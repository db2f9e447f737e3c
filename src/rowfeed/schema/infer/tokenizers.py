"""From a user's `tokenizer=` to a `Text`, with the settings that lie outside the tokenizer's own JSON."""

from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from rowfeed.compat import old_rules
from rowfeed.errors import listed, warn
from rowfeed.schema.features.text import PAD, Text
from rowfeed.schema.features.texts.backend import backend_of, parsed
from rowfeed.schema.features.texts.pretrained import NATIVE_NAMES, pretrained

_NO_LIMIT = 10**6  # transformers gives a huge `model_max_length` where a model has none


def text_column(name: str, tokenizer: Any, max_length: int | None, pad_to: int | None) -> Text:
    """The column for a user's `tokenizer=`. A native one has no vocabulary yet, and may still be "auto"."""
    if tokenizer is None or (isinstance(tokenizer, str) and tokenizer in NATIVE_NAMES):
        return Text(name, tokenizer, max_length=max_length, pad_to=pad_to)
    if isinstance(tokenizer, str | Path):
        is_file = str(tokenizer).endswith(".json")
        tokenizer = parsed(Path(tokenizer).read_text("utf-8")) if is_file else pretrained(tokenizer)
    text = Text(name, "callable", max_length=max_length, pad_to=pad_to, function=tokenizer)
    if max_length is None and getattr(tokenizer, "model_max_length", _NO_LIMIT) < _NO_LIMIT:
        text = replace(text, max_length=tokenizer.model_max_length, limit_is_tokenizers=True)
    text = replace(text, pad_id=getattr(tokenizer, "pad_token_id", None) or PAD)
    if not old_rules():
        text = _with_attributes(text, tokenizer)
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "encode_batch") and hasattr(backend, "to_str"):
        text = _stored(_with_own_settings(text, backend) if backend is tokenizer else text, backend)
    elif callable(tokenizer):
        text = _called(text, tokenizer)
    else:
        raise TypeError(
            'tokenizer= must be "char", "word", None, a Hugging Face tokenizer or a function of a list of '
            f"strings, not {type(tokenizer).__name__}."
        )
    warn_of_sampling(text)
    return text


def warn_of_sampling(text: Text) -> None:
    """These draw from generators of their own, which Python cannot seed."""
    setting = None
    if text.tokenizer == "huggingface":
        dropout = getattr(text.stored_tokenizer().editable.model, "dropout", None) or 0
        setting = f"dropout={dropout:g}" if 0 < dropout < 1 else None
    elif (getattr(text.function, "sp_model_kwargs", None) or {}).get("enable_sampling"):
        setting = "enable_sampling=True"
    if setting:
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


def _with_own_settings(text: Text, tokenizer: Any) -> Text:
    """Those of a bare `tokenizers.Tokenizer`. The reader's lengths go before its own."""
    padding, truncation, limit = tokenizer.padding or {}, tokenizer.truncation or {}, text.max_length
    pad_id = padding.get("pad_id", tokenizer.token_to_id("[PAD]") or tokenizer.token_to_id("<pad>"))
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
        split_special_tokens=tokenizer.encode_special_tokens,
        min_width=min(length, limit or length),
        width_multiple=padding.get("pad_to_multiple_of") or 1,
    )


def _stored(text: Text, backend: Any) -> Text:
    # Calls to a tokenizer change these two settings, and the schema must not change with them.
    plain = backend_of(backend.to_str(), text.split_special_tokens).tokenizer
    vocabulary, size = plain.get_vocab(), plain.get_vocab_size()
    if lost := sorted(token for token, code in backend.get_vocab().items() if vocabulary.get(token) != code):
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
    return replace(text, tokenizer="huggingface", vocab_size=size, definition=plain.to_str())


def _called(text: Text, function: Any) -> Text:
    name = getattr(function, "__qualname__", type(function).__qualname__)
    size = len(function) if hasattr(function, "__len__") else getattr(function, "vocab_size", None)
    if hasattr(function, "num_special_tokens_to_add") and not old_rules():  # one of transformers', in Python
        size = max(size or 0, 1 + max(function.get_vocab().values()))
        text = replace(text, cuts_itself=function.num_special_tokens_to_add() > 0)
    return replace(text, vocab_size=size, definition=name)
