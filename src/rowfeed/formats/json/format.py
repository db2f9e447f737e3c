"""JSON Lines: one object a line, whose keys are the columns."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.leaves import Leaves, RequestedColumns
from rowfeed.formats.json.lines import JsonLeaf, JsonLines
from rowfeed.formats.json.shape import MOST_KEYS, Shape
from rowfeed.formats.lines.format import HEAD_BYTES, Head, LineFormat, Syntax, limits_of
from rowfeed.formats.lines.scan import CHUNK_BYTES
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.storage.cache import cached
from rowfeed.storage.file import Bytes, File, overlapped
from rowfeed.table.table import CACHE_VERSION
from rowfeed.threads import ordered_map, usable_cores

SUFFIXES = (".jsonl", ".ndjson", ".json")
_SYNTAX = Syntax(lines=False)  # a CR cannot lie inside a JSON string, so it may end a line
_LINE_END = re.compile(rb"[\r\n]")
_ONE_DOCUMENT = re.compile(rb"\s*(\[\s*\{|\{\s*[\r\n])")


class JsonColumns(Leaves):
    """The columns of objects of one `Shape`."""

    def __init__(self, shape: Shape, requested: RequestedColumns, path: str) -> None:
        if not 0 < len(shape.fields) <= MOST_KEYS:
            amount = f"more than {MOST_KEYS:,} different" if shape.fields else "no"
            raise DataError(f"the objects have {amount} keys. Each key must name a column.", path=path)
        found = list(shape.leaves())
        super().__init__([leaf for leaf, _ in found], requested)
        self._floats = {leaf.keys for leaf, inner in found if inner.holds_floats}
        described = [(astuple(leaf), leaf.keys in self._floats) for leaf in self.all]
        self.digest = xxhash.xxh3_128_hexdigest(json.dumps(described).encode())

    def wanted(self, columns: Collection[int]) -> dict[int, JsonLeaf]:
        return {at: JsonLeaf(leaf, leaf.keys in self._floats) for at, leaf in self.holding(columns).items()}


@dataclass(frozen=True, kw_only=True)
class JsonlFormat(LineFormat):
    columns: JsonColumns
    requested: RequestedColumns

    @property
    def column_types(self) -> Mapping[str, ColumnType]:
        return self.columns.types

    @cached_property
    def key(self) -> Any:
        return [type(self).__name__, self.columns.digest, self.start]

    def for_file(self, head: Callable[[], Head], file: File | None = None) -> Self:
        return replace(self, start=head().after_lines(self.skip_rows, self.syntax))

    def for_all(self, files: Sequence[File], head: Callable[[File], Head], max_row_bytes: int) -> Self:
        def shape_of(file: File) -> Shape:
            def build(folder: Path) -> None:
                start = head(file).after_lines(self.skip_rows, self.syntax)
                shape = _file_shape(file, start, max_row_bytes)
                (folder / "shape.json").write_text(json.dumps(shape.to_json()))

            def load(folder: Path) -> Shape:
                return Shape.from_json(json.loads((folder / "shape.json").read_text()))

            return cached("keys", [CACHE_VERSION, self.skip_rows, max_row_bytes], build, load, files=[file])

        whole = Shape()
        for shape in overlapped(shape_of, files, files[0].concurrency):
            whole.merge(shape)
        columns = JsonColumns(whole, self.requested, files[0].name)
        return replace(self, columns=columns, names=columns.names)

    def cells(self, text: Bytes, starts: Indices, limits: Indices, columns: Collection[int]) -> Cells:
        return Cells(
            JsonLines(text, starts, limits).native_rows(self.columns.wanted(columns), len(self.names))
        )

    def records(self, text: Bytes, starts: Indices, limits: Indices) -> list[dict[str, Any]]:
        return [line.value for line in JsonLines(text, starts, limits).parsed()]


def detect_jsonl(head: Head, skip_rows: int, requested: RequestedColumns) -> JsonlFormat:
    """The columns that `head` shows. A scan goes on to take them from every row."""
    start = head.after_lines(skip_rows, _SYNTAX)
    lines = JsonLines(head.buffer, *head.rows(_SYNTAX, start))
    shape, count = lines.shape(), len(lines.starts)
    if _ONE_DOCUMENT.match(head.text, start) and 2 * shape.objects <= count:
        raise DataError(
            "this is JSON that is not one object a line. Convert it to JSON Lines: with "
            "`jq -c '.[]'` if it is an array, or `jq -c .` if its objects span several lines.",
            path=head.path,
        )
    if not count:
        raise DataError("there are no rows.", path=head.path)
    if not shape.objects:
        line = 1 + _SYNTAX.count_lines(head.text[: lines.starts[0]])
        (first,) = lines.parsed([0])
        raise DataError(f"{first.problem}\nEach line must be one JSON object.", path=head.path, line=line)
    columns = JsonColumns(shape, requested, head.path)
    start_at: Any = {"start": start, "first_line": skip_rows + 1, "skip_rows": skip_rows}
    return JsonlFormat(syntax=_SYNTAX, names=columns.names, columns=columns, requested=requested, **start_at)


def _file_shape(file: File, start: int, max_row_bytes: int) -> Shape:
    def chunk_shape(chunk: tuple[int, int]) -> Shape:
        return _lines_between(file, *chunk, chunk[0] == start, max_row_bytes).shape()

    shape, threads = Shape(), max(usable_cores(), file.concurrency)
    for later in ordered_map(chunk_shape, file.chunks(start, CHUNK_BYTES), threads):
        shape.merge(later)
    return shape


def _lines_between(file: File, begin: int, stop: int, at_line_start: bool, max_row_bytes: int) -> JsonLines:
    """The lines that start in this range, less one that is too long, which the scan will refuse."""
    begin, overlap = begin - (not at_line_start), HEAD_BYTES
    while True:
        text = file.read(begin, file.reach(stop + overlap) - begin)
        found = _LINE_END.search(text.data)
        first = 0 if at_line_start else found.end() if found else len(text)
        if first >= stop - begin:
            return JsonLines(text, np.empty(0, np.int64), np.empty(0, np.int64))
        starts, end, _, _ = _SYNTAX.splitter.find(text, first, stop - begin, file.ends_at(begin + len(text)))
        if end >= stop - begin or overlap > max_row_bytes:
            return JsonLines(text, starts, limits_of(starts, end))
        overlap = min(8 * overlap, max_row_bytes + 1)
