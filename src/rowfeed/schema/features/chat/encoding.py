"""Rows of chats as labelled ids."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from jinja2 import TemplateError

from rowfeed.arrays import Ragged, concatenate
from rowfeed.errors import quoted
from rowfeed.schema.features.chat.answers import Span, rendered
from rowfeed.schema.features.chat.labelling import labelled, unlearn_shared
from rowfeed.schema.features.chat.messages import BadChat, ChatRow, Conversation, PlainText
from rowfeed.schema.features.chat.sandbox import SandboxedTemplate
from rowfeed.schema.features.chat.template import ChatTemplate
from rowfeed.schema.features.texts.backend import Backend

_CALL_CHARACTERS = 1 << 18  # of one call to the tokenizer, whose results take a hundred bytes a token
_TEXT_CHARACTERS = 64  # that take as much room as an empty result


class _Text(NamedTuple):
    text: str
    spans: Sequence[Span] = ()
    plain: PlainText | None = None


class ChatEncoder:
    """It is safe on threads."""

    def __init__(
        self,
        backend: Backend,
        templates: tuple[tuple[str, str], ...],
        variables: str,
        date: str,
        end: int | None,
    ) -> None:
        """`templates` are by name, `variables` is JSON, and `end` is the id that ends plain text."""
        if not hasattr(backend.tokenizer.encode(""), "token_to_chars"):
            raise ImportError(
                "Chats need to know where in the text each token lies, which this version of tokenizers does "
                'not tell. Run: pip install "tokenizers<1"'
            )
        self._backend, self._end = backend, end
        self._added = {
            code: token.content for code, token in backend.editable.get_added_tokens_decoder().items()
        }
        given = {"documents": None, "add_generation_prompt": False, **json.loads(variables)}
        tokens, eos = [token for token in self._added.values() if token.strip()], given.get("eos_token", "")
        self.templates = {
            name: ChatTemplate(_compiled(source, given, date), tokens, eos, name == "tool_use")
            for name, source in templates
        }

    def encode(self, rows: Sequence[ChatRow], sides: int) -> tuple[list[Ragged], dict[int, BadChat]]:
        """The ids for each of the chats that a row has. A bad row has none, and is listed by its place."""
        faults: dict[int, BadChat] = {}
        parts = [self._ids(texts, sides) for texts in self._batches(rows, sides, faults)]
        ids = concatenate([{"ids": part} for part in parts])["ids"]
        return [ids[side::sides].compact() if sides > 1 else ids for side in range(sides)], faults

    def _batches(
        self, rows: Sequence[ChatRow], sides: int, faults: dict[int, BadChat]
    ) -> Iterator[list[_Text]]:
        texts, size = list[_Text](), 0
        for place, row in enumerate(rows):
            try:
                own = [self._text(chat) for chat in row.chats(bool(self.templates))]
            except BadChat as bad:
                faults[place], own = bad.with_traceback(None), [_Text("")] * sides
            texts += own
            size += sum(len(one.text) + _TEXT_CHARACTERS for one in own)
            if size > _CALL_CHARACTERS:
                yield texts
                texts, size = [], 0
        yield texts

    def _text(self, chat: Conversation | PlainText) -> _Text:
        if isinstance(chat, PlainText):
            if self._end is None:
                advice = "a tokenizer that has an eos_token_id"
                raise BadChat(
                    "this row is read as plain text, and there is no end token to close it.", advice
                )
            whole = (chat.prompt or "") + chat.answer
            made = _Text(whole, [(len(chat.prompt or ""), len(whole))], chat)
        elif template := self.templates.get("tool_use" if chat.tools else "") or self.templates.get(
            "default"
        ):
            made = _Text(*rendered(template, chat))
        else:
            raise BadChat("messages need a chat template, and there is none.", "chat_template= with one")
        try:
            made.text.encode()
        except UnicodeEncodeError as error:
            raise BadChat(f"this chat has half of a character: {quoted(made.text[error.start])}.") from None
        return made

    def _ids(self, texts: Sequence[_Text], sides: int) -> Ragged:
        # A template writes the special tokens itself.
        encodings = self._backend.tokenizer.encode_batch(
            [one.text for one in texts], add_special_tokens=False
        )
        ids = labelled(encodings, [one.spans for one in texts], self._added)
        if not any(one.plain for one in texts):
            return ids
        rows = [self._framed(row) if one.plain else row for row, one in zip(_split(ids), texts, strict=True)]
        for place in range(0, len(rows), sides):
            if (plain := texts[place].plain) and plain.prompt is None:
                unlearn_shared(*rows[place : place + 2])
        return Ragged.packed(np.concatenate(rows, dtype=np.int32), np.array([*map(len, rows)], np.int64))

    def _framed(self, row: Any) -> Any:
        """Plain text starts as the tokenizer starts a text, and has one end token."""
        before = np.array(self._backend.special_ids[0], np.int32)
        before = before[: len(before) * (not np.array_equal(~row[: len(before)], before))]
        return np.concatenate([~before, row, np.array([self._end] * (self._end not in row[-1:]), np.int32)])


encoder_of = lru_cache(maxsize=8)(ChatEncoder)


def _compiled(source: str, variables: Mapping[str, Any], date: str) -> SandboxedTemplate:
    try:
        return SandboxedTemplate(source, variables, date)
    except (TemplateError, RecursionError, SyntaxError) as error:
        line = f" at its line {error.lineno}" if hasattr(error, "lineno") else ""
        raise ValueError(f"The chat template cannot be read{line}: {quoted(str(error), 300)}.") from None


def _split(rows: Ragged) -> list[Any]:
    return np.split(rows.values, rows.starts[1:])
