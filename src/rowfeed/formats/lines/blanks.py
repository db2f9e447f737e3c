"""Blank lines that may be meant as rows: an empty text, or a gap in a table of one column."""

import re
from collections.abc import Iterable

from rowfeed.errors import place, warn
from rowfeed.formats.lines.format import LineFormat, Syntax
from rowfeed.formats.lines.runs import LineRun, runs_of
from rowfeed.storage.file import File

_BLANK_LINES = re.compile(rb"\n(?:[ \t\r]*+\n)++")
_BLANK_LAST_LINE = re.compile(rb"\n[ \t\r]*\n\Z")
_RUN_BYTES = 4 << 20


class BlankLineWatch:
    """Is shown one file's runs from its start, and warns of the first blank line that a row follows."""

    def __init__(self, form: LineFormat) -> None:
        self.is_done, self._lead = not may_mean_rows(form), min(1, form.start)
        preamble = _with_line_feeds(getattr(form, "preamble", b""))
        is_under_header = form.syntax.header and _BLANK_LAST_LINE.search(preamble)
        self._line = form.first_line - 1 if is_under_header else None

    def see(self, run: LineRun) -> bool:
        """Whether it has warned now."""
        if self.is_done:
            return False
        lead, self._lead = self._lead, 1
        # The run begins a line, unless with the LF of a CRLF.
        opening = b" " if lead and run.text[:2] == b"\r\n" else b"\n"
        is_followed = len(run.starts) > 0
        if self._line is None:
            for blank in _BLANK_LINES.finditer(opening + _with_line_feeds(run.text)[lead : run.end]):
                start, end = blank.start() + lead, blank.end() + lead - 1
                row = int(run.starts.searchsorted(end))
                is_followed = row < len(run.starts)
                if end == (run.starts[row] if is_followed else run.end):  # if not, it lies within quotes
                    self._line = run.line_at(start)
                    break
        if self._line is None or not is_followed:
            return False
        self.is_done = True
        gap = "some text" if run.form.syntax.lines else '""'
        warn(
            f"{place(run.path, self._line, None, None)}: a blank line is no row and gets no prediction, so "
            f"later ones are not in step with the file's lines. Write {gap} on each such line, or remove it."
        )
        return True


def may_mean_rows(form: LineFormat) -> bool:
    """A row of JSON, or of several columns, is never written as nothing."""
    return type(form.syntax) is Syntax and (form.syntax.lines or form.syntax.fields == 1)


def warn_of_blank_lines(files: Iterable[tuple[File, LineFormat]]) -> None:
    """Reads these files of plain UTF-8, up to the first such line."""
    for file, form in files:
        if not may_mean_rows(form):
            return
        watch, start = BlankLineWatch(form), (form.start, form.first_line)
        with file.open(_RUN_BYTES) as content:
            content.seek(max(0, form.start - 1))
            # The rows' own reader holds them to their limit.
            runs = runs_of(content.read, form, file.name, start, size=_RUN_BYTES, max_row_bytes=file.size)
            if any(watch.see(run) for run, _ in runs):
                return


def _with_line_feeds(text: bytes) -> bytes:
    """In place of carriage returns, where those alone end the lines."""
    return text if b"\n" in text else text.replace(b"\r", b"\n")
