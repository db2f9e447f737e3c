"""Text with one example a line, and perhaps a label on the other side of a tab."""

from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from rowfeed.errors import printable, warn
from rowfeed.formats.lines.format import Head, LineFormat, Syntax
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import File

SUFFIXES = (".txt", ".text", ".tsv")


@dataclass(frozen=True, kw_only=True)
class TextFormat(LineFormat):
    def for_file(self, head: Callable[[], Head], file: File | None = None) -> Self:
        if file and not self.skip_rows:
            start = len(BOM_UTF8) * (file.head(len(BOM_UTF8)) == BOM_UTF8)
            return self if start == self.start else replace(self, start=start)
        return replace(self, start=head().after_lines(self.skip_rows, self.syntax))


def detect_text(head: Head, label: int | None, skip_rows: int, like: Schema | None) -> TextFormat:
    """`label` is 0 for a line's start and -1 for its end. With `like`, lines with tabs are labelled."""
    start = head.after_lines(skip_rows, Syntax())
    if b"\n" not in head.text.rstrip() and head.text.count(b"\r") > 2:
        warn(f"{printable(head.path)}: a CR alone ends no line, so this is one line. Save it with LF.")
    text_name = like.text.name if like and like.text else "text"
    label_name = like.target.names[0] if like and like.target else "label"
    if label is None and like and like.target:
        lines = Syntax().splitter.fields(head.buffer, *head.rows(Syntax(), start))
        if 2 * sum("\t" in fields[0] for fields, _ in lines) > len(lines):
            label = 0 if like.columns[:1] == (label_name,) else -1
    if label is None:
        syntax, names = Syntax(), [text_name]
    else:
        syntax = Syntax(cut_at_first=label == 0, fields=2, written_fields=2, order=(0, 1))
        names = [label_name, text_name] if label == 0 else [text_name, label_name]
    return TextFormat(
        syntax=syntax, names=tuple(names), start=start, first_line=skip_rows + 1, skip_rows=skip_rows
    )
