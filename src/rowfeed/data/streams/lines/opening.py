"""`streaming=True`: the kind of stream that suits the input."""

import os
import warnings
from collections.abc import Sequence
from functools import partial

from rowfeed.batch.transforms import Function, Transforms
from rowfeed.data.stream import Stream
from rowfeed.data.streams.lines.blocks import BlockSource
from rowfeed.data.streams.lines.pipe import PipeSource
from rowfeed.data.streams.lines.sequential import SequentialSource, can_be_entered
from rowfeed.data.streams.source import StreamSource
from rowfeed.errors import DataError, DataWarning
from rowfeed.formats.lines.format import Head, LineFormat
from rowfeed.formats.lines.reading import LineReading, past_empty_files
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.files import Paths, all_spelled, is_pipe, spelled

EXACT_BYTES = 128 << 20  # up to this size, following every quote is quick enough for the first batch


def stream_lines(path: Paths, reading: LineReading, transform: Function | None) -> Stream:
    if isinstance(path, str | os.PathLike) and is_pipe(name := spelled(path)):
        return Stream(PipeSource(name, reading), Transforms(transform))
    path = all_spelled(path)
    found = reading.files(path)
    if not (files := [file for file in found if file.size]):
        raise DataError("the file is empty.", path=found[0].name)
    source = past_empty_files(files, lambda rest: _file_source(rest, reading.within(path, rest)))
    return Stream(source, Transforms(transform))


def _file_source(files: Sequence[File], reading: LineReading) -> StreamSource:
    """With `like=` the first rows are sample enough, unless their blank labels pass for those of all."""
    source = _sampled(files, reading, widely=not reading.like)
    if reading.like and reading.like.target and not source.schema.target:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # they were just given
            return _sampled(files, reading, widely=True)
    return source


def _sampled(files: Sequence[File], reading: LineReading, *, widely: bool) -> StreamSource:
    if not all(overlapped(partial(can_be_entered, reading=reading), files, files[0].concurrency)):
        return SequentialSource(files, reading, widely=widely)
    head = reading.head(files[0])
    form = reading.first_format(head)
    exact = sum(file.size for file in files) <= EXACT_BYTES and not files[0].concurrency
    if not exact and _has_quoted_line_break(form, head):
        return SequentialSource(files, reading, widely=widely)
    return BlockSource(files, form, head, reading, exact=exact, widely=widely)


def _has_quoted_line_break(form: LineFormat, head: Head) -> bool:
    syntax = form.syntax
    rows = syntax.splitter.fields(head.buffer, *head.rows(syntax, form.start)) if syntax.quote else []
    return any("\n" in cell or "\r" in cell for cells, _ in rows for cell in cells)
