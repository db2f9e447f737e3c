"""Telling from the bytes around a place in delimited text whether it lies within quotes."""

import re
from collections.abc import Iterator

import numpy as np

from rowfeed.formats.lines.format import Syntax, limits_of

_MOST_ODD_LINES = 0.25  # a file may have some bad rows, and free text has hardly any that look right


class QuoteContext:
    """Quotes come doubled within a field, so only a run of odd length opens or closes one.

    After such a run that follows a plain character, no field is open, whatever came before. One that is
    followed by a plain character cannot close a field.
    """

    def __init__(self, syntax: Syntax) -> None:
        self._syntax, self.line_end = syntax, syntax.line_end
        self._separator = syntax.separator.encode()
        self._edges = b"\r\n \t" + self._separator
        quote = re.escape(syntax.quote.encode())
        escape, plain = re.escape(syntax.escape.encode()), re.escape(self._separator[:1])
        # At the very start, it is unknown how many escapes came before.
        escaped = b"^[%b%b]++%b?|%b[%b%b%b]" % (escape, quote, plain, escape, escape, quote, plain)
        self._escaped = re.compile(escaped) if escape else None
        self._odd_run = re.compile(b"%b(?<!%b%b)(?:%b%b)*(?!%b)" % ((quote,) * 6)) if quote else None

    def unquoted_place(self, text: bytes, cut: int) -> int | None:
        """A place before `cut` at which a quote shows that no field is open."""
        opening, text = None, self._without_escapes(text)
        for first, end in self._odd_runs(text):
            if end >= cut:
                break
            if text[first - 1] not in self._edges:
                return end
            if opening is None and self._opens(text, first, end):
                opening = first
        return opening

    def seems_unquoted(self, text: bytes, start: int, cut: int, stop: int) -> bool:
        """Whether the lines from `start` to `stop` look like rows, and no quote ends a field over `cut`."""
        text = self._without_escapes(text)
        run = next(self._odd_runs(text), None)
        if run and (run[0] < cut or not self._opens(text, *run)):
            return False
        return self._look_like_rows(text[start : min(stop, run[0]) if run else stop])

    def _without_escapes(self, text: bytes) -> bytes:
        """With as many plain characters in their place."""
        return self._escaped.sub(lambda found: b"_" * len(found[0]), text) if self._escaped else text

    def _odd_runs(self, text: bytes) -> Iterator[tuple[int, int]]:
        """All but one at the very start, whose length is unknown."""
        if self._odd_run and (first := text.find(self._syntax.quote.encode(), 1)) >= 0:
            yield from (run.span() for run in self._odd_run.finditer(text, first))

    def _opens(self, text: bytes, first: int, end: int) -> bool:
        return text[first - 1] in self._edges and end < len(text) and text[end] not in self._edges

    def _look_like_rows(self, text: bytes) -> bool:
        syntax, whole = self._syntax, text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
        expected = syntax.count_lines(whole) * (syntax.written_fields - 1)
        if syntax.ragged or whole.count(self._separator) == expected:
            return True
        buffer = np.frombuffer(whole, np.uint8)
        starts, end, _, _ = syntax.splitter.find(buffer, 0, len(buffer), True)
        rows = syntax.splitter.fields(buffer, starts, limits_of(starts, end))
        odd = sum(len(cells) not in (syntax.fields, syntax.written_fields) for cells, _ in rows)
        return odd <= _MOST_ODD_LINES * len(starts)
