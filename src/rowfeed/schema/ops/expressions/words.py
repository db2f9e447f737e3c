"""Cuts an expression into words, and decides which are columns, functions and literals.

sqlglot is then given placeholders for those. So a column may be named like a keyword, no function is
rewritten for a dialect, and every part keeps its place for messages.
"""

import re
import unicodedata
from math import isfinite
from typing import NamedTuple, NoReturn

from rowfeed.errors import DataError, quoted
from rowfeed.schema.ops.expressions import advice
from rowfeed.schema.ops.expressions.functions import CALLABLE
from rowfeed.schema.ops.expressions.syntax import Misuse, Node, Script
from rowfeed.schema.ops.expressions.times import interval

MOST_NESTING = 30
_LETTER = r"(?:\w|[^\x00-\x7f\s‘’“”„«»≤≥≠−–—×÷（），])"
_PART = rf"""(?:{_LETTER}++|"(?:[^"]|"")*+"|`(?:[^`]|``)*+`)"""
_DIGITS = r"[0-9]++(?:_[0-9]++)*+"
_WORD = re.compile(
    rf"""(?P<space>\s+|--(?!\S)[^\n]*|/\*.*?\*/)
    |(?P<text>'(?:[^']|'')*+')
    |(?P<number>(?>(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?)(?!{_LETTER}))
    |(?P<name>{_PART}(?:\.{_PART}|\[[0-9]+\])*+)
    |(?P<mark><=>|<<|>>|->|=>|=<|<=|>=|<>|!=|==|\|\||&&|\*\*|//|::|--|/\*.*|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r""""((?:[^"]|"")*)"|`((?:[^`]|``)*)`""")
_OPERATORS = {*["+", "-", "*", "/", "//", "%", "**", "^", "||", "=", "==", "!=", "<>", "<", "<=", ">", ">="]}
_KEYWORDS = {*["and", "or", "like", "ilike", "between", "escape", "when", "then", "else"]}
_CONSTANTS = {"null": None, "true": True, "false": False}
_INNER_WORDS = {"substring": ("from", "for"), "substr": ("from", "for"), "position": ("in",)}
_TYPES = {
    **dict.fromkeys(("bigint", "int", "integer", "smallint", "tinyint", "long", "int32", "int64"), "BIGINT"),
    **dict.fromkeys(("double", "float", "real", "float32", "float64"), "DOUBLE"),
    **dict.fromkeys(("text", "varchar", "string"), "TEXT"),
    **dict.fromkeys(("boolean", "bool"), "BOOLEAN"),
    **dict.fromkeys(("timestamp", "datetime", "timestamptz"), "TIMESTAMP"),
    "date": "DATE",
}


class Word(NamedTuple):
    kind: str
    text: str
    start: int
    end: int

    @property
    def lower(self) -> str:
        return self.text.lower()

    @property
    def content(self) -> str:
        """Of a text in single quotes."""
        return unicodedata.normalize("NFC", self.text[1:-1].replace("''", "'"))


class Outline:
    """`pieces` are SQL, each with the word that it stands for. The placeholder `v3` is `leaves[3]`."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.pieces: list[tuple[str, Word]] = []
        self.leaves: list[Node] = []
        found = _WORD.finditer(script.text)
        words = [Word(str(m.lastgroup), m[0], *m.span()) for m in found if m.lastgroup != "space"]
        self._end = Word("end", "", len(script.text), len(script.text))
        self._waiting = words[::-1]
        self._open: list[tuple[Word, int | None]] = []  # each bracket or `case`, and the leaf that it calls
        wants_value = True
        while self._waiting or wants_value:
            wants_value = self._value(self._take()) if wants_value else self._operator(self._take())
        if self._open:
            word = self._open[-1][0]
            self._refuse(
                word, "this bracket is never closed." if word.text == "(" else "this case has no end."
            )

    def mistake(self, word: Word, problem: str) -> DataError:
        return self.script.mistake(Node("", word.start, word.end), problem)

    def _refuse(self, word: Word, problem: str) -> NoReturn:
        raise self.mistake(word, problem) from None

    def _peek(self, ahead: int = 1) -> Word:
        return self._waiting[-ahead] if len(self._waiting) >= ahead else self._end

    def _take(self) -> Word:
        return self._waiting.pop() if self._waiting else self._end

    def _takes(self, *texts: str) -> bool:
        found = all(self._peek(ahead).lower == text for ahead, text in enumerate(texts, 1))
        if found:
            del self._waiting[-len(texts) :]
        return found

    def _leaf(self, word: Word, node: Node) -> None:
        quote = "'" * (bool(self.pieces) and self.pieces[-1][0] == "escape")  # only text may follow that
        self.pieces.append((f"{quote}v{len(self.leaves)}{quote}", word._replace(end=node.end)))
        self.leaves.append(node)

    def _literal(self, word: Word, value: object, last: Word | None = None) -> None:
        self._leaf(word, Node("literal", word.start, (last or word).end, value=value))

    def _opens(self, word: Word, leaf: int | None = None) -> None:
        if len(self._open) == MOST_NESTING:
            self._refuse(word, advice.TOO_DEEP)
        self._open.append((word, leaf))
        self.pieces.append((word.text, word))

    def _called(self) -> str:
        leaf = self._open[-1][1] if self._open else None
        return "" if leaf is None else self.leaves[leaf].op

    def _value(self, word: Word) -> bool:
        """Takes what stands where a value belongs. Returns whether one is still wanted."""
        lower, following = word.lower, self._peek()
        starts_value = following.kind in ("name", "text", "number") and following.lower not in (
            *_KEYWORDS, "is", "in", "end", "as", "not"
        )  # fmt: skip
        if word.kind == "text":
            self._literal(word, word.content)
        elif word.kind == "number":
            self._literal(word, self._number(word, 1))
        elif lower == "-" and following.kind == "number" and self._peek(2).text not in ("**", "^", "::"):
            self._literal(word, self._number(self._take(), -1), following)
        elif lower in _CONSTANTS:
            self._literal(word, _CONSTANTS[lower])
        elif lower in ("-", "+", "not"):
            if sum(sql in ("-", "+", "not") for sql, _ in self.pieces[-10:]) == 10:
                self._refuse(word, advice.TOO_DEEP)
            self.pieces.append((lower, word))
            return True
        elif lower == "(":
            self._opens(word)
            return True
        elif lower == "case" and (starts_value or following.lower in ("when", "(", "-", "not")):
            self._opens(word)
            if self._takes("when"):
                self.pieces.append(("when", following))
            return True
        elif lower in ("select", "with") and (starts_value or following.text in ("*", "(")):
            self._refuse(word, advice.NO_QUERIES)
        elif lower == "where" and starts_value:
            self._refuse(word, "give the condition alone, without the word where.")
        elif lower == "interval" and (following.kind in ("text", "number") or following.text == "("):
            self._interval(word)
        elif _TYPES.get(lower) in ("DATE", "TIMESTAMP") and following.kind == "text":
            text = Node("literal", following.start, following.end, value=self._take().content)
            self._leaf(word, Node("cast", word.start, text.end, (text,), _TYPES[lower].lower()))
        elif word.kind != "name" or lower in ("and", "or", "then", "else"):
            self._refuse(word, advice.for_mark(word.text) or advice.no_value(word.text))
        elif following.text == "(":
            return self._call(word)
        else:
            name = _QUOTED.sub(lambda m: m[0][1:-1].replace(m[0][0] * 2, m[0][0]), word.text)
            self._leaf(word, Node("column", word.start, word.end, value=name))
        return False

    def _number(self, word: Word, sign: int) -> int | float:
        digits = word.text.replace("_", "")
        if digits.isdigit() and len(digits) < 100 and -(2**63) <= sign * int(digits) < 2**63:
            return sign * int(digits)
        if not isfinite(float(digits)):
            self._refuse(word, "this number is too large.")
        return sign * float(digits)

    def _interval(self, word: Word) -> None:
        last = amount = self._take()
        text = amount.content if amount.kind == "text" else amount.text
        if not re.search("[a-zA-Z]", text):
            text += " " + (last := self._take()).text
        try:
            self._literal(word, interval(text), last)
        except Misuse as misuse:
            self._refuse(word._replace(end=last.end), str(misuse))

    def _call(self, word: Word) -> bool:
        name = word.lower
        if name not in CALLABLE:
            self._refuse(word, advice.for_function(word.text, self.script.text[word.start :], CALLABLE))
        self._leaf(word, Node(name, word.start, word.end))
        self._opens(self._take(), len(self.leaves) - 1)
        if name == "extract" and self._peek(2).lower == "from":
            unit = self._take()
            self._literal(unit, unit.text.strip("'"))
            self.pieces.append((",", self._take()))
        return self._peek().text != ")"

    def _operator(self, word: Word) -> bool:
        """Takes what follows a value. Returns whether another is wanted."""
        lower, called = word.lower, self._called()
        if lower in (")", "end"):
            self._closes(word)
            return False
        if lower == "::":
            self.pieces.append((f":: {self._type(named := self._take())}", word._replace(end=named.end)))
            return False
        if lower == "as" and called in ("cast", "try_cast"):
            self.pieces.append((",", word))
            self._leaf(word, Node("type", word.start, word.end, value=self._type(self._take()).lower()))
            if self._peek().text != ")":
                self._refuse(self._peek(), "a closing bracket belongs here.")
            return False
        if lower == "is":
            return self._is(word)
        if lower in _INNER_WORDS.get(called, ()) or (lower == "," and self._open):
            self.pieces.append((",", word))
            return True
        if lower == "not" and self._peek().lower in ("in", "like", "ilike", "between"):
            self.pieces.append((lower, word))
            return self._operator(self._take())
        if lower == "in" and (self._peek().text != "(" or self._peek(2).text == ")"):
            self._refuse(self._peek(), "in takes one or more values in round brackets: x in ('a', 'b').")
        if lower not in _OPERATORS and lower not in _KEYWORDS and lower != "in":
            before = self.pieces[-1][1]
            self._refuse(word, advice.for_mark(lower) or advice.no_operator(before.text, word.text))
        self.pieces.append(("*" if lower == "%" else lower, word))  # before 30.18, sqlglot binds % like +
        return True

    def _closes(self, word: Word) -> None:
        if not self._open:
            self._refuse(word, f"this {quoted(word.text)} closes nothing.")
        opener, leaf = self._open.pop()
        if (opener.text == "(") != (word.text == ")"):
            self._refuse(word, f"{'a closing bracket' if opener.text == '(' else 'end'} belongs before this.")
        if leaf is not None:
            self.leaves[leaf] = self.leaves[leaf]._replace(end=word.end)
        self.pieces.append((word.text, word))

    def _is(self, word: Word) -> bool:
        self.pieces.append(("is not" if self._takes("not") else "is", word))
        if self._takes("distinct", "from"):
            self.pieces.append(("distinct from", word))
            return True
        if (what := self._take()).lower not in _CONSTANTS:
            self._refuse(
                what, "after is comes null, true, false or distinct from. A gap is found by: is null."
            )
        self.pieces.append((what.lower, what))
        return False

    def _type(self, word: Word) -> str:
        if word.lower not in _TYPES or self._peek().text == "(":
            sized = " with a size" * (word.lower in _TYPES)
            self._refuse(word, f"there is no cast to {quoted(word.text)}{sized}. {advice.TYPES}")
        if word.lower == "double":
            self._takes("precision")
        return _TYPES[word.lower]
