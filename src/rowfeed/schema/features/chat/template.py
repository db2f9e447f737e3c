"""A chat template, and what a few made-up chats show of its habits."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product, takewhile
from typing import Any, NamedTuple

from rowfeed.errors import quoted
from rowfeed.schema.features.chat.messages import REASONING_KEYS, BadChat, Message, has_text_parts, texts_of
from rowfeed.schema.features.chat.sandbox import SandboxedTemplate

_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_PIECE = re.compile(rf"{_TAG}|\w+|.", re.DOTALL)
_QUESTION, _ANSWER, _NEXT, _NAME, _VALUE = (
    f"probe{word}" for word in ("ask", "say", "next", "name", "value")
)
_ARGUMENTS = {"key": _VALUE}
_TOOL = {"name": "tool", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}


class CallStyle(NamedTuple):
    """How a template takes tool calls, and writes them."""

    takes_dicts: bool  # as arguments
    takes_json: bool
    needs_content: bool
    opening: str  # from the end of the header to the first name
    closing: str  # the tag that ends a call, where no answer's ending does


class ChatTemplate:
    """`tokens` are the tokenizer's added ones, of which `eos` ends a text. It is safe on threads."""

    def __init__(self, template: SandboxedTemplate, tokens: Collection[str], eos: str, tools: bool) -> None:
        """With `tools`, it is one that only chats with tools go through."""
        self._template, self._tokens, self._eos = template, tokens, eos
        self._tools = [{"type": "function", "function": _TOOL}] if tools else None
        self._takes_parts = self._needs_parts = False
        self._start: list[Message] = []
        first = self._first_exchange()
        before, _, self._last_tail = first.partition(_ANSWER)
        self._before_question, _, self._lead = before.rpartition(_QUESTION)
        with suppress(BadChat):
            self._takes_parts = self._needs_parts or self._probed(_turns(_QUESTION, _ANSWER), True) == first
        self.last_ending, middle = self._endings()
        self.endings = sorted({self.last_ending, middle} - {""}, key=len, reverse=True)

    def render(self, messages: list[Message], tools: list[Any] | None) -> str:
        return self._rendered([self._adapted(message) for message in messages], tools)

    @cached_property
    def calls(self) -> CallStyle | None:
        """None if it does not write tool calls."""
        spelled = json.dumps(_ARGUMENTS, separators=(" , ", " : "))  # as no template would by itself
        for needs_content in (False, True):
            as_dict, as_json = (self._probed_call(given, needs_content) for given in (_ARGUMENTS, spelled))
            takes_json = spelled in as_json
            if text := as_dict or (as_json if takes_json else ""):
                opening = self._opening_of(_NAME, text)
                tail = text[max(text.rindex(_NAME), text.rindex(_VALUE)) :].rstrip()
                last = _PIECE.findall(tail)[-1]
                is_closing = is_tag(last) and not any(ending in tail for ending in self.endings)
                return CallStyle(bool(as_dict), takes_json, needs_content, opening, last * is_closing)
        return None

    @cached_property
    def thought_opening(self) -> str:
        """From the end of the header to an answer's reasoning."""
        question, answer = _turns(_QUESTION, _ANSWER)
        with suppress(BadChat):
            text = self._probed([question, answer | dict.fromkeys(REASONING_KEYS, _VALUE)])
            return self._opening_of(_VALUE, text) if _VALUE in text else ""
        return ""

    def _opening_of(self, word: str, text: str) -> str:
        """What comes before `word` in an answer, less the whole tags and words that a plain one has too."""
        own = text.partition(word)[0].rpartition(_QUESTION)[2]
        pairs = zip(_PIECE.findall(own), _PIECE.findall(self._lead), strict=False)
        return own[sum(len(piece) for piece, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)) :]

    def _adapted(self, message: Message) -> Message:
        if "tool_calls" in message:
            if (style := self.calls) is None:
                advice = "chat_template= with one that writes them"
                raise BadChat("this chat has tool calls, which the template leaves out or refuses.", advice)
            message = {
                **message,
                "tool_calls": [_adapted_call(call, style) for call in message["tool_calls"]],
            }
            message = {"content": "", **message} if style.needs_content else message
        elif "content" not in message:
            message = {**message, "content": ""}
        if isinstance(message.get("content"), str):
            return _in_parts(message) if self._needs_parts else message
        if has_text_parts(message) and not self._takes_parts:
            return {**message, "content": "".join(texts_of(message))}
        return message

    def _rendered(self, messages: list[Message], tools: list[Any] | None) -> str:
        try:
            return self._template.render(messages=messages, tools=tools)
        except Exception as error:  # a template can fail in any way that Python can
            raise BadChat(f"the chat template refuses this chat: {quoted(str(error), 300)}.") from None

    def _probed(self, messages: Sequence[Message], in_parts: bool = False) -> str:
        messages = [*self._start, *messages]
        if in_parts or self._needs_parts:
            messages = [_in_parts(message) if "content" in message else message for message in messages]
        return self._rendered(messages, self._tools)

    def _first_exchange(self) -> str:
        """Some templates need a system message, and those of models that also see images a list of parts."""
        problems = []
        for self._start, self._needs_parts in product(
            ([], [{"role": "system", "content": "S"}]), (False, True)
        ):
            try:
                text = self._probed(_turns(_QUESTION, _ANSWER))
            except BadChat as bad:
                problems.append(bad.reason)
                continue
            prints_parts = f"'text': '{_ANSWER}" in text
            if text.count(_ANSWER) == 1 and _QUESTION in text.partition(_ANSWER)[0] and not prints_parts:
                return text
            problems.append(f"it gives {quoted(text, 200)} for {_QUESTION} and {_ANSWER}.")
        raise ValueError(
            "Answers cannot be found in this chat template, which must write a question and then its answer, "
            f"once and unchanged. With one of each, {problems[0]}"
        )

    def _endings(self) -> tuple[str, str]:
        """What ends the last answer, and an earlier one. Neither has the next turn's header."""
        last, middle, asked = self._last_tail, "", ""
        with suppress(BadChat):
            text = self._probed(_turns(_QUESTION, _ANSWER, _NEXT, "Yes"))
            middle = text.partition(_ANSWER)[2].partition(_NEXT)[0]
        with suppress(BadChat):
            asked = self._probed(_turns(_QUESTION)).rpartition(_QUESTION)[2]
        found = self._tokens_in(last)
        # An answer may have a closing tag of its own, before the token that ends every turn.
        after_question = [
            *filter(is_tag, [first_piece(self._lead.lstrip())]),
            *self._tokens_in(self._lead)[:1],
        ]
        usual = [token for token in after_question if token in last and token in middle]
        if found:
            ending = "".join(last.partition((usual or found)[0])[:2]).strip()
        else:
            ending = last.strip() if middle.lstrip().startswith(last.strip()) else ""
        if ending and middle.lstrip().startswith(ending):
            return ending, ending
        token = next((one for one in self._tokens_in(middle) if middle.lstrip().startswith(one)), "")
        is_header = self._before_question.rstrip().endswith(middle.strip()) and not asked.lstrip().startswith(
            token
        )
        return ending, "" if is_header and token != self._eos else token

    def _tokens_in(self, text: str) -> list[str]:
        """The added tokens in their order, or if it has none, whatever looks like one."""
        own = sorted((token for token in self._tokens if token in text), key=len, reverse=True)
        return re.findall("|".join(map(re.escape, own)) or _TAG, text)

    def _probed_call(self, arguments: Any, with_content: bool) -> str:
        """Empty unless the call is written."""
        call = {"id": "call00001", "type": "function", "function": {"name": _NAME, "arguments": arguments}}
        answer = {"role": "assistant", **({"content": ""} if with_content else {}), "tool_calls": [call]}
        with suppress(BadChat):
            text = self._probed([*_turns(_QUESTION), answer])
            return text if _NAME in text and _VALUE in text else ""
        return ""


def is_tag(text: str) -> bool:
    return bool(re.fullmatch(_TAG, text))


def first_piece(text: str) -> str:
    return next(iter(_PIECE.findall(text)), "")


def _turns(*texts: str) -> list[Message]:
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def _in_parts(message: Message) -> Message:
    return {**message, "content": [{"type": "text", "text": message["content"]}]}


def _adapted_call(call: dict[str, Any], style: CallStyle) -> dict[str, Any]:
    """Most templates would write arguments that are JSON already as a string in quotes."""
    arguments = call["function"]["arguments"]
    if isinstance(arguments, dict) and not style.takes_dicts:
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    elif not isinstance(arguments, dict) and not style.takes_json:
        arguments = json.loads(arguments)
    return {**call, "function": {**call["function"], "arguments": arguments}}
