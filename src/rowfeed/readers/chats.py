"""`read_chat`."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import WrongKind, check_choice, listed, printable, quoted, warn, whole_number
from rowfeed.readers.any_format import FORMAT_OPTIONS, format_of_records
from rowfeed.readers.lines import csv_rows
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.opening import table_request
from rowfeed.readers.options import DialectOptions, DocumentOptions, check_names, like_schema
from rowfeed.readers.records import arrow_rows, jsonl_rows, parquet_rows
from rowfeed.schema.features.chat import Chat, Preferences
from rowfeed.schema.features.chat.columns import NAMES, found_parts, named_parts, warn_of_unread
from rowfeed.schema.features.chat.messages import ROLES
from rowfeed.schema.features.text import Text
from rowfeed.schema.infer.tokenizers import text_column
from rowfeed.schema.naming import ColumnNames
from rowfeed.storage.files import PathLike, Paths, all_spelled
from rowfeed.table.chats import ChatRequest

_READERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "jsonl": ("JSON", jsonl_rows),
    "csv": ("CSV", csv_rows),
    "parquet": ("Parquet", parquet_rows),
    "arrow": ("Arrow", arrow_rows),
}


class ChatOptions(DocumentOptions, DialectOptions, total=False):
    """`docs/reference.md` has the meanings."""

    tokenizer: Any
    chat_template: PathLike | Literal[False] | None
    template_variables: Mapping[str, Any] | None
    today: str | date | None
    columns: str | Sequence[str] | Mapping[str, str | None] | None
    roles: Mapping[str, str] | None


@overload
def read_chat(
    path: Paths, *, streaming: Literal[False] = False, **options: Unpack[ChatOptions]
) -> Dataset: ...
@overload
def read_chat(path: Paths, *, streaming: Literal[True], **options: Unpack[ChatOptions]) -> Stream: ...
@checked
@takes_compat
def read_chat(path: Paths, *, streaming: bool = False, **options: Unpack[ChatOptions]) -> Any:
    """Open chats in JSON, CSV, Parquet or Arrow, to fine-tune a language model on their answers.

    A row has `messages`, ShareGPT's `conversations`, `prompt` and `completion`, Alpaca's columns, or `chosen`
    and `rejected`. The `tokenizer`'s chat template makes its text. A batch has `input_ids`, `attention_mask`
    and `labels`, which are -100 but for the answers, their tool calls and their end-of-turn tokens.

    >>> chats = rf.read_chat("sft.jsonl", tokenizer="HuggingFaceTB/SmolLM2-135M-Instruct", max_length=2048)
    """
    check_names(read_chat, options, ChatOptions)
    like = like_schema(options.get("like"))
    if like and not like.feature(Chat):
        raise ValueError("like= must be a data set of read_chat, or its schema.")
    known = like and like.feature(Chat)
    chat = _with_choices(_alike(known, options) if known else _fresh(options), options)
    named = named_parts(options.get("columns"))
    names = (*NAMES, *filter(None, named.values()), *chat.columns)
    choose = partial(_for_columns, chat, named, bool(named or options.get("where")))
    shared = {
        name: value for name, value in options.items() if name not in ("max_length", "pad_to", "tokenizer")
    }
    request = replace(table_request(shared, None), raw=True, chats=ChatRequest(names, choose))
    paths = all_spelled(path)
    return _reader(paths[0], options)(paths if paths[1:] else paths[0], request, shared, streaming, None)


def _reader(path: str, options: ChatOptions) -> Callable[..., Any]:
    """A pipe, or a file of no known format, is taken for JSON, unless an option of CSV is given."""
    known = None if path == "-" else format_of_records(path, options.get("storage_options"), [*_READERS])
    kind = known or ("csv" if options.keys() & {"sep", "header", "names"} else "jsonl")
    for other, names in FORMAT_OPTIONS.items():
        if given := [name for name in names if options.get(name) and name not in FORMAT_OPTIONS[kind]]:
            raise ValueError(f"{given[0]}= is for {_READERS[other][0]}, and this is {_READERS[kind][0]}.")
    return _READERS[kind][1]


def _fresh(options: ChatOptions) -> Chat:
    if (tokenizer := options.get("tokenizer")) is None:
        raise TypeError("read_chat() needs tokenizer=: a Hugging Face tokenizer, or its name or folder.")
    text = text_column("chat", tokenizer, None, None)
    if text.tokenizer != "huggingface":
        raise WrongKind(
            "read_chat() needs a fast Hugging Face tokenizer, or its name or folder, as tokenizer=, since "
            "only that tells which tokens an answer has."
        )
    own = text.function
    if getattr(own, "sanitize_control_tokens", False):
        warn("The tokenizer's sanitize_control_tokens is not applied: a special token's text is that token.")
    special = {
        name: _spelled(token) for name, token in (getattr(own, "special_tokens_map", None) or {}).items()
    }
    chat = Chat(
        **{one.name: getattr(text, one.name) for one in fields(Text)},
        templates=_templates(getattr(own, "chat_template", None), options.get("chat_template")),
        variables=_variables(special, options),
        today=str(_today(options) or Chat.today),
    )
    if not all(one.last_ending for one in chat.encoder().templates.values()):
        warn(
            "The chat template puts no end token after a chat's last answer, so a model may not learn when "
            "to stop. Pass chat_template= with one that does."
        )
    return replace(chat, function=None)


def _alike(known: Chat, options: ChatOptions) -> Chat:
    """The schema settles the ids. Its choices may be repeated, but not contradicted."""
    template = options.get("chat_template")
    asked = {
        "chat_template": template is not None
        and _templates(dict(known.templates), template) != known.templates,
        "template_variables": _variables(json.loads(known.variables), options) != known.variables,
        "today": str(_today(options) or known.today) != known.today,
    }
    if clashes := [option for option, differs in asked.items() if differs]:
        raise ValueError(f"{clashes[0]}= contradicts like=, which reads chats as the training data was read.")
    if (tokenizer := options.get("tokenizer")) is not None:
        given = text_column("chat", tokenizer, None, None)
        if given.tokenizer != "huggingface" or given.backend().get_vocab() != known.backend().get_vocab():
            warn("like= reads chats as in training, and so overrules tokenizer=, which has other tokens.")
    return known


def _with_choices(chat: Chat, options: ChatOptions) -> Chat:
    if (most := options.get("max_length")) is not None:
        chat = replace(chat, max_length=whole_number("max_length", most), limit_is_tokenizers=False)
        chat = replace(chat, min_width=min(chat.min_width, most))
    if (width := options.get("pad_to")) is not None:
        chat = replace(chat, pad_to=whole_number("pad_to", width))
    for role in (roles := options.get("roles") or {}).values():
        check_choice("roles", role, ROLES)
    return replace(chat, roles=tuple(sorted({**dict(chat.roles), **roles}.items())))


def _for_columns(chat: Chat, named: Mapping[str, str | None], is_chosen: bool, columns: ColumnNames) -> Chat:
    """A table that has the columns of `like=` is read by those. `is_chosen`: by `columns=` or `where=`."""
    if not named and chat.parts and all(map(columns.find, chat.columns)):
        parts = {part: columns.find(name) or name for part, name in chat.parts}
    else:
        parts = found_parts(named, columns)
        warn_of_unread(parts, named, columns)
        if "completion" in parts and not is_chosen and (label := columns.find("label")):
            warn(
                f"{printable(columns.path)}: every completion is learnt, whatever its {quoted(label)}. Pass "
                'where= to leave out the bad ones, or columns=["prompt", "completion"] to keep all.'
            )
    kind = Preferences if "chosen" in parts else Chat
    if chat.parts and type(chat) is not kind:
        raise ValueError("like= and this data must both be preference pairs, or neither.")
    if not chat.templates and parts.keys().isdisjoint(("completion", "chosen")):
        raise ValueError(
            "These chats need a chat template, and the tokenizer has none. Pass chat_template= with a "
            "template's text or file, or use the tokenizer of an instruction-tuned model."
        )
    lacking = tuple(part for part, name in parts.items() if name not in columns.positions)
    values = {one.name: getattr(chat, one.name) for one in fields(chat)}
    return replace(kind(**values), parts=tuple(parts.items()), lacking=lacking)


def _templates(own: Any, given: Any) -> tuple[tuple[str, str], ...]:
    """Those that may be used, by name. `own` is the tokenizer's: none, one, or a dict of them."""
    named = dict(own) if isinstance(own, Mapping) else {"default": own} if own else {}
    if given is False or (given is None and not named):
        return ()
    if given is None:
        if "default" not in named:
            raise ValueError(
                f"The tokenizer has no default template. Pass chat_template= with one of {listed(named)}."
            )
        return tuple((name, named[name]) for name in ("default", "tool_use") if name in named)
    if given in named:
        return (("tool_use", named[given]), ("default", named[given]))[given != "tool_use" :]
    if isinstance(given, str) and ("{{" in given or "{%" in given):
        return (("default", given),)
    if not os.path.isfile(given):
        raise ValueError(
            f"chat_template= takes a Jinja template, a file that holds one, or the name of one of the "
            f"tokenizer's, and {quoted(os.fspath(given))} is none of these."
        )
    return (("default", Path(given).read_text("utf-8-sig")),)


def _spelled(token: Any) -> str | list[str]:
    return list(map(str, token)) if isinstance(token, list | tuple) else str(token)


def _variables(own: Mapping[str, Any], options: ChatOptions) -> str:
    given = options.get("template_variables") or {}
    if taken := [name for name in ("messages", "tools") if name in given]:
        raise ValueError(f"template_variables= cannot have {quoted(taken[0])}, which comes from each row.")
    try:
        return json.dumps(dict(sorted({**own, **given}.items())))
    except (TypeError, ValueError) as error:
        raise WrongKind(
            f"template_variables= must hold what JSON can, since a schema stores it: {error}."
        ) from None


def _today(options: ChatOptions) -> date | None:
    try:
        return date.fromisoformat(str(given)[:10]) if (given := options.get("today")) else None
    except ValueError:
        raise ValueError(f'today= must be a date such as "2025-01-31", not {quoted(given)}.') from None
