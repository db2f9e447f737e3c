"""Data for language models: telling chats and token ids from other tables, and what to say of them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rowfeed.errors import DataError

ADVICE = {
    "chat": "these rows are chats. To see them as a model would, pass --tokenizer with the model's name on "
    "the Hugging Face Hub, or its folder.",
    "tokens": "these rows hold token ids. Pass --format tokens to read them as such.",
}
_OF_TABLES = {"label", "features", "text", "sequences", "raw", "format", "compat", "past"}
_OWN_TOKENIZERS = (None, "auto", "char", "word")


def asked_format(path: Any, flags: Mapping[str, Any]) -> str | None:
    """The format "chat" or "tokens", if flags that would mean nothing to a table ask for that."""
    from rowfeed.readers.any_format import CHATS_ONLY

    if flags.keys() & CHATS_ONLY:
        return "chat"
    if flags.get("tokenizer") in _OWN_TOKENIZERS and "pack" not in flags:
        return None
    return apparent_format(path, flags)


def apparent_format(path: Any, flags: Mapping[str, Any]) -> str | None:
    """The same, if the first rows hold those, and no flag says what else to make of them."""
    from rowfeed.readers.any_format import FORMAT_OPTIONS, are_chats, first_records
    from rowfeed.schema.features.chat.columns import NAMES

    records, first = [], path[0] if isinstance(path, list) else str(path)
    if not flags.keys() & _OF_TABLES:
        with suppress(ValueError, OSError):  # the reader itself will say what is wrong
            # CSV is seldom of chats, and is not opened once more unless there is a tokenizer for them.
            kinds = [
                kind
                for kind in FORMAT_OPTIONS
                if kind != "csv" or flags.get("tokenizer") not in _OWN_TOKENIZERS
            ]
            records = first_records(first, flags, [*NAMES, "input_ids"], kinds)
    if are_chats(records):
        return "chat"
    return "tokens" if any(isinstance(record.get("input_ids"), list) for record in records) else None


def overlooked_format(path: Any, flags: Mapping[str, Any]) -> str | None:
    """The `apparent_format`, where these flags would have the rows read as a table."""
    from rowfeed.readers.any_format import CHATS_ONLY, TOKENS_ONLY

    is_asked = (
        flags.keys() & {"pack", *CHATS_ONLY, *TOKENS_ONLY} or flags.get("tokenizer") not in _OWN_TOKENIZERS
    )
    return None if is_asked else apparent_format(path, flags)


def advised(error: DataError, kind: str | None) -> DataError:
    """For chats or ids, as `kind` says, that failed to open as a table."""
    if kind and error.problem.startswith("no column is left"):
        return DataError(f"{ADVICE[kind]}\nTo read them as a table, name columns in --text.", path=error.path)
    if kind:
        error.add_note(f"Also, {ADVICE[kind]}")
    return error
