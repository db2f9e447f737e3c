"""JSON Lines: one object a line, whose keys are the columns."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.columns import array_at, cells_of, core_rows, is_list
from rowfeed.formats.arrow.leaves import Leaf, Leaves, RequestedColumns
from rowfeed.formats.json.lines import JsonLines, spelled_cells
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
    """The columns of objects of one `Shape`, and what pyarrow is to expect in each."""

    def __init__(self, shape: Shape, requested: RequestedColumns, path: str) -> None:
        if not 0 < len(shape.fields) <= MOST_KEYS:
            amount = f"more than {MOST_KEYS:,} different" if shape.fields else "no"
            raise DataError(f"the objects have {amount} keys. Each key must name a column.", path=path)
        found = list(shape.leaves())
        super().__init__([leaf for leaf, _ in found], requested)
        self._arrow_types = {leaf.keys: kind for leaf, kind in found}
        described = [(astuple(leaf), str(self._arrow_types[leaf.keys])) for leaf in self.all]
        self.digest = xxhash.xxh3_128_hexdigest(json.dumps(described).encode())

    def schema(self, leaves: Collection[Leaf], depth: int = 0) -> pa.Schema:
        """For these leaves alone."""
        by_key: dict[str, list[Leaf]] = {}
        for leaf in leaves:
            by_key.setdefault(leaf.keys[depth], []).append(leaf)
        return pa.schema(
            (key, self._arrow_types[inner[0].keys])
            if len(inner[0].keys) == depth + 1
            else (key, pa.struct(self.schema(inner, depth + 1)))
            for key, inner in by_key.items()
        )

    def holds_floats(self, leaf: Leaf) -> bool:
        kind = self._arrow_types[leaf.keys]
        while is_list(kind):
            kind = kind.value_type
        return bool(kind == pa.float64())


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
        lines, leaves = JsonLines(text, starts, limits), self.columns.holding(columns)
        # Lines must be checked even where none of their keys is wanted.
        schema = self.columns.schema(leaves.values()) if leaves else pa.schema({"": pa.bool_()})
        if (batch := lines.as_batch(schema, other_keys="ignore")) is not None:
            arrays = {at: cells_of(array_at(batch, leaf.keys), leaf) for at, leaf in leaves.items()}
            return Cells(core_rows(arrays, len(starts), len(self.names)))
        (objects, faults), holds_floats = lines.as_objects(), self.columns.holds_floats
        arrays = {at: spelled_cells(objects, leaf, holds_floats(leaf)) for at, leaf in leaves.items()}
        return Cells(core_rows(arrays, len(starts), len(self.names)), faults)

    def records(self, text: Bytes, starts: Indices, limits: Indices) -> list[dict[str, Any]]:
        return JsonLines(text, starts, limits).as_objects()[0]


def detect_jsonl(head: Head, skip_rows: int, requested: RequestedColumns) -> JsonlFormat:
    """The columns that `head` shows. A scan goes on to take them from every row."""
    start = head.after_lines(skip_rows, _SYNTAX)
    lines = JsonLines(head.buffer, *head.rows(_SYNTAX, start))
    objects, faults = lines.as_objects()
    if _ONE_DOCUMENT.match(head.text, start) and 2 * len(faults) >= len(objects):
        raise DataError(
            "this is JSON that is not one object a line. Convert it to JSON Lines: with "
            "`jq -c '.[]'` if it is an array, or `jq -c .` if its objects span several lines.",
            path=head.path,
        )
    if not objects:
        raise DataError("there are no rows.", path=head.path)
    if len(faults) == len(objects):
        line = 1 + _SYNTAX.count_lines(head.text[: lines.starts[0]])
        raise DataError(f"{faults[0].text}\nEach line must be one JSON object.", path=head.path, line=line)
    columns = JsonColumns(Shape.of_values(objects), requested, head.path)
    start_at: Any = {"start": start, "first_line": skip_rows + 1, "skip_rows": skip_rows}
    return JsonlFormat(syntax=_SYNTAX, names=columns.names, columns=columns, requested=requested, **start_at)


def _file_shape(file: File, start: int, max_row_bytes: int) -> Shape:
    """pyarrow confirms that a chunk is like those before it. One that is not goes through `json`."""

    def chunk_shape(task: tuple[int, int, pa.Schema]) -> Shape:
        begin, stop, schema = task
        lines = _lines_between(file, begin, stop, begin == start, max_row_bytes)
        batch = lines.as_batch(schema, other_keys="error")
        if batch is None:
            return Shape.of_values(lines.as_objects()[0])
        return Shape.of_array(batch.to_struct_array())

    def tasks() -> Iterator[tuple[int, int, pa.Schema]]:
        for begin in range(start + HEAD_BYTES, file.size, CHUNK_BYTES):
            yield begin, begin + CHUNK_BYTES, pa.schema(shape.arrow_type if shape.form is dict else [])

    shape = chunk_shape((start, start + HEAD_BYTES, pa.schema([])))
    for later in ordered_map(chunk_shape, tasks(), max(usable_cores(), file.concurrency)):
        shape.merge(later)
    return shape


def _lines_between(file: File, begin: int, stop: int, at_line_start: bool, max_row_bytes: int) -> JsonLines:
    """The lines that start in this range, less one that is too long, which the scan will refuse."""
    begin, stop, overlap = begin - (not at_line_start), min(stop, file.size), HEAD_BYTES
    while True:
        text = file.read(begin, min(stop + overlap, file.size) - begin)
        found = _LINE_END.search(text.data)
        first = 0 if at_line_start else found.end() if found else len(text)
        if first >= stop - begin:
            return JsonLines(text, np.empty(0, np.int64), np.empty(0, np.int64))
        starts, end, _, _ = _SYNTAX.splitter.find(text, first, stop - begin, begin + len(text) == file.size)
        if end >= stop - begin or overlap > max_row_bytes:
            return JsonLines(text, starts, limits_of(starts, end))
        overlap = min(8 * overlap, max_row_bytes + 1)
