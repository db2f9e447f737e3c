"""A chat on a terminal, with its learnt tokens marked."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from rowfeed.errors import counted, place, printable

Section = dict[str, Any]

_FIRST_CHARACTERS, _LAST_CHARACTERS = 320, 160  # of a long part
_FIRST_PARTS, _LAST_PARTS = 6, 5  # of a long chat


def print_chat(report: Section, console: Console) -> None:
    chat = report["chat"]
    marks = ("⟦", "⟧") if console.encoding.startswith("utf") else ("[[", "]]")
    where = place(None if chat["path"] == report["name"] else chat["path"], chat["line"], chat["row"], None)
    console.print(Text(f"The chat at {where}, as the model sees it. It learns {'this'.join(marks)}.", "bold"))
    for side in chat["sides"]:
        parts = side["parts"]
        learnt = sum(part["tokens"] for part in parts if part["learnt"])
        tokens = counted(sum(part["tokens"] for part in parts), "token")
        console.print(f"\n{side['side'].title() + ': ' if side['side'] else ''}{tokens}, {learnt:,} learnt")
        # The margin keeps a chat's lines from passing for the report's.
        for line in Text().join(_shown(parts, marks)).split():
            console.print(Text.assemble(("| ", "dim"), line), soft_wrap=True)
    shares = " and ".join(
        f"{side['learnt_share']:.1%} of the {side['side'] + ' ' if side['side'] else ''}tokens"
        for side in chat["sides"]
    )
    console.print(f"\nIn {'a sample of the' if chat['sampled'] else 'all'} chats, {shares} are learnt.\n")


def _shown(parts: list[Section], marks: tuple[str, str]) -> Iterator[Text]:
    if (hidden := parts[_FIRST_PARTS:-_LAST_PARTS])[1:]:
        yield from _shown(parts[:_FIRST_PARTS], marks)
        yield Text(f"\n(... {counted(sum(part['tokens'] for part in hidden), 'more token')} ...)\n", "dim")
        parts = parts[-_LAST_PARTS:]
    for part in parts:
        text = _shortened(part["text"], marks)
        yield Text.assemble(marks[0], text, marks[1], style="bold green") if part["learnt"] else text


def _shortened(text: str, marks: tuple[str, str]) -> Text:
    def plain(own: str) -> str:
        for mark in marks:
            own = own.replace(mark, ascii(mark)[1:-1] if len(mark) == 1 else "\\".join(mark))
        return "\n".join(map(printable, own.split("\n")))

    if (hidden := len(text) - _FIRST_CHARACTERS - _LAST_CHARACTERS) < _LAST_CHARACTERS:
        return Text(plain(text))
    gap = f" (... {hidden:,} more characters ...) ", "dim"
    return Text.assemble(plain(text[:_FIRST_CHARACTERS]), gap, plain(text[-_LAST_CHARACTERS:]))
