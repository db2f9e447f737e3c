"""A row's values as messages in the form that chat templates read."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from rowfeed.errors import listed, quoted

Message: TypeAlias = dict[str, Any]

ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "ipython")},
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model"), "assistant"),
    "observation": "tool",
    "function": "tool",
    "function_call": "function_call",  # an answer whose text is a tool call
}
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_PYTHON_MESSAGES = re.compile(r"\[\{'(role|content|from|value)': ")  # as pandas writes lists to CSV
_NAME_THE_PROMPT = 'columns={"prompt": ...} if the prompt is in another column'


class BadChat(Exception):
    """`advice` follows "Pass". `part` is the one whose column has the fault."""

    def __init__(self, reason: str, advice: str = "", part: str = "") -> None:
        self.reason, self.advice, self.part = reason, advice, part


class Conversation(NamedTuple):
    """`learnt` has the numbers of the messages that are answers to learn."""

    messages: list[Message]
    learnt: list[int]
    tools: list[Any] | None


class PlainText(NamedTuple):
    """Text for no template. With no `prompt`, that is what it shares with the other of a pair."""

    prompt: str | None
    answer: str


class ChatRow:
    """One row, whose `values` are by part."""

    def __init__(self, values: Mapping[str, Any], roles: Mapping[str, str]) -> None:
        self._values, self._roles = values, roles

    def chats(self, has_template: bool) -> list[Conversation] | list[PlainText]:
        """One, or the chosen and the rejected."""
        values = self._values
        if "instruction" in values:
            answer = {"role": "assistant", "content": self._text("output")}
            return [self._conversation([*self._asked("instruction"), answer], 0, "output")]
        if part := next((part for part in ("messages", "conversations") if part in values), None):
            return [self._conversation(self._messages(_parsed(values[part], part), part), 0, part)]
        sides = ["chosen", "rejected"] if "chosen" in values else ["completion"]
        answers = [values[side] for side in sides]
        if sides[1:]:  # two whole chats, as UltraFeedback has beside a prompt that is text
            answers = _all_parsed(answers)
        prompt, *answers = _all_parsed([values.get("prompt"), *answers])
        if prompt is None and not sides[1:]:
            raise BadChat("the prompt is missing.", part="prompt")
        is_text = isinstance(prompt, str | None) and all(isinstance(one, str) for one in answers)
        if is_text and (prompt is None or not has_template):
            return self._plain(prompt and self._request("prompt"), dict(zip(sides, answers, strict=True)))
        if isinstance(prompt, list | dict | None):
            self._refuse(("input", "history"), "this goes only with a prompt that is text.")
            start = [] if prompt is None else self._turns(prompt, "prompt", "user")
        else:
            start = self._asked("prompt")
        chats = [self._turns(answer, side, "assistant") for answer, side in zip(answers, sides, strict=True)]
        # An answer's column may hold the whole chat, with the prompt once more.
        if isinstance(prompt, list | dict):
            chats = [chat if start == chat[: len(start)] else start + chat for chat in chats]
        else:
            chats = [chat if chat[0]["role"] in ("system", "user") else start + chat for chat in chats]
        shared = len(start) if isinstance(prompt, list | dict) else 0
        if sides[1:] and not shared:
            pairs = enumerate(zip(*chats, strict=False))
            shared = next((n for n, (one, other) in pairs if one != other), min(map(len, chats)) - 1)
            if not shared:
                raise BadChat("the chosen and the rejected chat share no prompt.", _NAME_THE_PROMPT)
        return [self._conversation(chat, shared, side) for chat, side in zip(chats, sides, strict=True)]

    def _plain(self, prompt: str | None, answers: Mapping[str, str]) -> list[PlainText]:
        extras = ("system", "tools", "history", *["input"] * (not prompt))
        self._refuse(extras, "this row is read as plain text, which has no place for this.")
        if blank := next((side for side, answer in answers.items() if not answer.strip()), None):
            raise BadChat("the answer is empty.", part=blank)
        if prompt is None and len({answer.split(None, 1)[0][0] for answer in answers.values()}) > 1:
            raise BadChat("the chosen and the rejected text share no prompt.", _NAME_THE_PROMPT)
        return [PlainText(prompt, answer) for answer in answers.values()]

    def _refuse(self, parts: Sequence[str], reason: str) -> None:
        if extra := next((part for part in parts if self._values.get(part)), None):
            raise BadChat(reason, f"columns={{{quoted(extra)}: None}} to leave it out", extra)

    def _request(self, part: str) -> str:
        text, more = self._text(part), self._text("input", "")
        return "\n\n".join(filter(str.strip, (text, more))) if more.strip() else text

    def _asked(self, part: str) -> list[Message]:
        """Any earlier turns, and the user's last."""
        history = _parsed(self._values.get("history") or [], "history")
        if not isinstance(history, list) or not all(isinstance(p, list) and len(p) == 2 for p in history):
            raise BadChat(
                f"expected pairs of a question and an answer, found {_shown(history)}.", "", "history"
            )
        turns = enumerate([*(text for pair in history for text in pair), self._request(part)])
        return self._messages(
            [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in turns], "history"
        )

    def _text(self, part: str, default: str | None = None) -> str:
        value = default if self._values.get(part) is None else self._values[part]
        if type(value) not in (str, int, float):
            raise BadChat(f"expected text, found {_shown(value)}.", part=part)
        return str(value)

    def _turns(self, value: Any, part: str, role: str) -> list[Message]:
        if isinstance(value, list | dict):
            return self._messages([value] if isinstance(value, dict) else value, part)
        return [{"role": role, "content": self._text(part)}]

    def _messages(self, given: Any, part: str) -> list[Message]:
        if not isinstance(given, list) or not given:
            raise BadChat(f"expected a list of messages, found {_shown(given)}.", part=part)
        messages: list[Message] = []
        try:
            for message in given:
                messages.append(_message(message, self._roles))
        except BadChat as bad:
            raise BadChat(f"message {len(messages) + 1}: {bad.reason}", bad.advice, part) from None
        return messages

    def _conversation(self, messages: list[Message], start: int, part: str) -> Conversation:
        """Answers are learnt from message number `start` on."""
        if (system := self._text("system", "")) and messages[0]["role"] != "system":
            messages, start = [{"role": "system", "content": system}, *messages], start + 1
        answers = [n for n in range(start, len(messages)) if messages[n]["role"] == "assistant"]
        learnt = [number for number in answers if messages[number].get("weight", 1)]
        if not any(_says_something(messages[number]) for number in learnt):
            why = "the answer is empty" if learnt else "no message is the assistant's"
            why = "every answer has the weight 0" if answers and not learnt else why
            raise BadChat(
                f"there is no answer to learn: {why}{' after the prompt' * (start > 1)}.", part=part
            )
        tools = _parsed(self._values.get("tools") or None, "tools") or None
        if tools is not None:
            tools = [_parsed(tool, "tools") for tool in (tools if isinstance(tools, list) else [tools])]
            if strays := [tool for tool in tools if not isinstance(tool, dict)]:
                raise BadChat(f"expected an object for each tool, found {_shown(strays[0])}.", part="tools")
        return Conversation(messages, learnt, tools)


def texts_of(message: Message) -> list[str]:
    """Its content, or each part of that."""
    content = message.get("content", "")
    return [content] if isinstance(content, str) else [part["text"] for part in content]


def _says_something(answer: Message) -> bool:
    return any(map(str.strip, texts_of(answer))) or "tool_calls" in answer or bool(answer.get("thinking"))


def _message(given: Any, roles: Mapping[str, str]) -> Message:
    if not isinstance(given, dict) and not isinstance(given := _if_json(given), dict):
        raise BadChat(f"expected an object with a role and content, found {_shown(given)}.")
    # As transformers does, since templates test for keys, and would print a null.
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message and "from" in message:
        message = {
            {"from": "role", "value": "content"}.get(key, key): value for key, value in message.items()
        }
    if not isinstance(own := message.get("role"), str):
        raise BadChat(f'expected "role" or "from" with a name, found {_shown(given)}.')
    if (role := roles.get(own) or roles.get(own.strip().lower())) is None:
        advice = f'roles={{{quoted(own)}: "assistant"}}, or another of those, to say what it stands for'
        raise BadChat(f"the role {quoted(own)} is unknown. The roles are {listed(roles, 20)}.", advice)
    if role == "function_call":
        role, message["tool_calls"] = "assistant", message.pop("content", "")
    message["role"] = role
    if len(message) > 2 or type(message.get("content")) is not str:
        _complete(message)
    return message


def _complete(message: Message) -> None:
    """Check and rewrite what a message has besides a role and a string."""
    if calls := _parsed(message.pop("tool_calls", None) or message.pop("function_call", None) or None):
        message["tool_calls"] = list(map(_call, calls if isinstance(calls, list) else [calls]))
    if reasoning := [message[key] for key in REASONING_KEYS if key in message]:
        if not isinstance(reasoning[0], str):
            raise BadChat(f"expected its reasoning as text, found {_shown(reasoning[0])}.")
        message.update(thinking=message.get("thinking", reasoning[0]), reasoning_content=reasoning[0])
    if message.get("weight", 1) not in (0, 1):
        raise BadChat(f"its weight must be 0 or 1, not {_shown(message['weight'])}.")
    content = message.get("content")
    if content is None and not (calls or reasoning):
        raise BadChat(f'it has no "content" or "value", only {listed(message)}.')
    if isinstance(content, list) and all(map(_is_text_part, content)):
        texts = [part["text"] for part in content]
        message["content"] = [{"type": "text", "text": t} for t in texts] if texts[1:] else "".join(texts)
    elif not isinstance(content, str | None) and message["role"] not in ("tool", "ipython"):
        if type(content) not in (int, float):
            raise BadChat(f"its content must be text or a list of text parts, not {_shown(content)}.")
        message["content"] = str(content)


def has_text_parts(message: Message) -> bool:
    content = message.get("content")
    return isinstance(content, list) and all(map(_is_text_part, content))


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type", "text") == "text" and isinstance(part.get("text"), str)


def _call(given: Any) -> dict[str, Any]:
    call = _parsed(given)
    if isinstance(call, dict) and call.get("function") is None:
        own = {key: value for key, value in call.items() if key not in ("id", "type", "function")}
        call = {**({"id": call["id"]} if call.get("id") else {}), "type": "function", "function": own}
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"]:
        raise BadChat(f'expected a tool call with a "name" and "arguments", found {_shown(given)}.')
    arguments = function.get("arguments") or {}
    if not isinstance(_if_json(arguments), dict):
        raise BadChat(f"a tool call's arguments must be an object, or its JSON, not {_shown(arguments)}.")
    return {**call, "function": {**function, "arguments": arguments}}


def _all_parsed(values: list[Any]) -> list[Any]:
    """Text is taken for the JSON of messages only if all of it is, since an answer may be JSON itself."""
    texts = [value for value in values if isinstance(value, str)]
    if texts and all(map(_PYTHON_MESSAGES.match, texts)):
        raise BadChat(f"expected messages as JSON, found them as Python prints them: {_shown(texts[0])}.")
    if not all(text.startswith("[") and are_messages(_if_json(text)) for text in texts):
        return values
    return list(map(_if_json, values))


def are_messages(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(one, dict) and ("role" in one or "from" in one) for one in value)


def _if_json(value: Any) -> Any:
    with suppress(BadChat):
        return _parsed(value)
    return value


def _parsed(value: Any, part: str = "") -> Any:
    if not isinstance(value, str | bytes):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise BadChat(
            f"expected a list, an object, or their JSON, found {_shown(value)}.", part=part
        ) from None


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return quoted(value)
    return "nothing" if value is None else quoted(json.dumps(value, ensure_ascii=False, default=str))[1:-1]
