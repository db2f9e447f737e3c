"""Where the answers lie in a template's text.

A chat is rendered once more, with marks in its answers. They count only if the text without them is the plain
one, so neither a template that treats marked text otherwise, nor a chat that quotes itself, can mislead.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

from rowfeed.schema.features.chat.messages import REASONING_KEYS, BadChat, Conversation, Message, texts_of
from rowfeed.schema.features.chat.template import ChatTemplate, first_piece, is_tag

Span: TypeAlias = tuple[int, int]
Places: TypeAlias = dict[str, int]
"""Where each mark was, by its label: a letter for its kind, and the number of its message."""

_TEXT, _TEXT_END, _THOUGHT, _CALL, _LAST_CALL, _RESULT = "abcdef"
_PRIVATE_USE = range(0xE000, 0xF900)
_THINK, _THINK_END = "<think>", "</think>"
_NOT_SPACE = re.compile(r"\S")
# A template may drop the start of an answer. These are tried in turn: whether the first mark goes after any
# reasoning, and the characters that it goes after, where None is all white space.
_ATTEMPTS = ((False, ""), (True, ""), (True, "\n"), (True, None))


def rendered(template: ChatTemplate, chat: Conversation) -> tuple[str, list[Span]]:
    """The text, and the spans of its answers, each with its reasoning, tool calls and ending."""
    text = template.render(chat.messages, chat.tools)
    mark, tried = _free_mark(text), None
    for attempt in _ATTEMPTS:
        if (messages := _marked_chat(chat, mark, *attempt)) == tried:
            continue
        tried = messages
        with suppress(BadChat, LookupError):
            places = _places(template.render(messages, chat.tools), mark, text)
            finder = _Finder(template, text, places)
            return text, [span for number in chat.learnt for span in finder.spans(chat.messages, number)]
    raise BadChat(
        "the answers cannot be found in what the chat template makes of this chat, as it changes, repeats "
        "or leaves out one of them.",
        "another chat_template=",
    )


def _free_mark(text: str) -> str:
    for code in _PRIVATE_USE:
        if chr(code) not in text and _escaped(chr(code)) not in text:
            return chr(code)
    raise BadChat("this chat holds every private-use character, and one is needed to mark its answers.")


def _escaped(mark: str) -> str:
    """As JSON or Python may spell it."""
    return f"\\u{ord(mark):04x}"


def _marked_chat(chat: Conversation, mark: str, after_thought: bool, skipped: str | None) -> list[Message]:
    messages = list(chat.messages)
    for number in chat.learnt:
        messages[number] = _marked(messages[number], f"{mark}{{}}{number}{mark}", after_thought, skipped)
        if "tool_calls" in messages[number] and number + 1 < len(messages):
            result = messages[number + 1]
            text, bound = result.get("content"), f"{mark}{_RESULT}{number}{mark}"
            if result["role"] != "assistant" and isinstance(text, str) and text.strip():
                messages[number + 1] = result | {"content": _with(text, _after_space(text), bound)}
    return messages


def _marked(answer: Message, form: str, after_thought: bool, skipped: str | None) -> Message:
    """`form` makes a mark of a kind."""
    answer, texts = dict(answer), texts_of(answer)
    filled = [place for place, text in enumerate(texts) if text.strip()] or [0]
    first, last = filled[0], filled[-1]
    head, closer, body = texts[first].rpartition(_THINK_END) if after_thought else ("", "", texts[first])
    if (at := len(head) - len(head.lstrip().removeprefix(_THINK).lstrip())) < len(head):
        head = _with(head, at, form.format(_THOUGHT))
    texts[first] = head + closer + body
    if body.strip() or first < last or "tool_calls" not in answer:
        texts[first] = _with(texts[first], len(texts[first]) - len(body.lstrip(skipped)), form.format(_TEXT))
        texts[last] = _with(texts[last], len(texts[last].rstrip()), form.format(_TEXT_END))
    if texts[1:]:
        answer["content"] = [{"type": "text", "text": text} for text in texts]
    elif texts[0]:
        answer["content"] = texts[0]
    for key in REASONING_KEYS:
        if isinstance(thought := answer.get(key), str) and thought.strip():
            answer[key] = _with(thought, _after_space(thought), form.format(_THOUGHT))
    if calls := list(answer.get("tool_calls", ())):
        for place, kind in ((-1, _LAST_CALL), (0, _CALL)):
            function = calls[place]["function"]
            named = function | {"name": form.format(kind) + function["name"]}
            calls[place] = calls[place] | {"function": named}
        answer["tool_calls"] = calls
    return answer


def _after_space(text: str, place: int = 0) -> int:
    found = _NOT_SPACE.search(text, place)
    return found.start() if found else len(text)


def _with(text: str, place: int, mark: str) -> str:
    return f"{text[:place]}{mark}{text[place:]}"


def _places(marked: str, mark: str, plain: str) -> Places:
    pieces = marked.replace(_escaped(mark), mark).split(mark)
    if "".join(pieces[::2]) != plain:
        raise LookupError
    places: Places = {}
    place = 0
    for piece, label in zip(pieces[::2], pieces[1::2], strict=False):
        place += len(piece)
        # A tool's result may repeat its name, but of two copies of an answer neither is surely the one.
        if places.setdefault(label, place) != place and label[0] == _TEXT:
            raise LookupError
    return places


class _Finder:
    """Its methods raise `LookupError` for what is not where it should be."""

    def __init__(self, template: ChatTemplate, text: str, places: Places) -> None:
        self._template, self._text, self._places = template, text, places

    def spans(self, messages: Sequence[Message], number: int) -> list[Span]:
        """They may overlap."""
        places, calls, spans = self._places, messages[number].get("tool_calls"), []
        # Beside tool calls, some templates write no text.
        if not calls or f"{_TEXT}{number}" in places or f"{_TEXT_END}{number}" in places:
            spans.append((places[f"{_TEXT}{number}"], self._ended(places[f"{_TEXT_END}{number}"])))
        if calls:
            name = places[f"{_CALL}{number}"]
            start = spans[0][0] if spans and spans[0][0] < name else self._calls_start(name)
            spans.append((start, self._calls_end(places[f"{_LAST_CALL}{number}"], calls[-1], number)))
        if (thought := places.get(f"{_THOUGHT}{number}")) is not None:
            spans.append((self._thought_start(thought), min(spans)[1]))
        return spans

    def _thought_start(self, place: int) -> int:
        """With the tag that opens it."""
        for opening in filter(None, (self._template.thought_opening.strip(), _THINK)):
            start = self._text.rfind(opening, 0, place)
            if start >= 0 and _after_space(self._text, start + len(opening)) == place:
                return start
        return place

    def _ended(self, place: int) -> int:
        """`place`, or the end of the ending that follows it."""
        after = _after_space(self._text, place)
        for ending in self._template.endings:
            if self._text.startswith(ending, after):
                return after + len(ending)
        return place

    def _calls_start(self, name: int) -> int:
        style = self._template.calls
        assert style
        if self._text.endswith(style.opening, 0, name):
            return name - len(style.opening)
        # An id, or the arguments, may come before the name.
        earlier = max((place for place in self._places.values() if place < name), default=0)
        tag = first_piece(style.opening.lstrip())
        if not is_tag(tag) or (start := self._text.rfind(tag, earlier, name)) < 0:
            raise LookupError
        if any(ending in self._text[start:name] for ending in self._template.endings):
            raise LookupError
        return start

    def _calls_end(self, name: int, call: Message, number: int) -> int:
        style = self._template.calls
        assert style
        later = (at for label, at in self._places.items() if label[0] == _RESULT or int(label[1:]) > number)
        limit = min((place for place in later if place > name), default=len(self._text))
        arguments, ends = json.dumps(call["function"]["arguments"], ensure_ascii=False, default=str), []
        for ending in filter(None, (*self._template.endings, style.closing)):
            found = re.compile(re.escape(ending)).finditer(self._text, name, limit)
            ends += [one.end() for one in found][arguments.count(ending) :]  # which may hold its text
        if ends:
            end = min(ends)
            return self._ended(end) if style.closing and self._text.endswith(style.closing, 0, end) else end
        if limit < len(self._text) or self._template.last_ending:
            raise LookupError
        return len(self._text.rstrip())
