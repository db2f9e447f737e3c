"""JSON objects, whose keys are the columns: one a line, or in a document that is rewritten so."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, quoted
from rowfeed.formats.json.columns import JsonChoices, JsonColumns, columns_of
from rowfeed.formats.json.document import DocumentSyntax, rows_start
from rowfeed.formats.json.lines import JsonLines, JsonSyntax
from rowfeed.formats.json.shape import Shape, TooManyKeys
from rowfeed.formats.json.whole_tables import AS_RECORDS, IF_ONE_OBJECT, whole_table
from rowfeed.formats.lines.format import HEAD_BYTES, Damage, Head, LineFormat, limits_of
from rowfeed.formats.lines.rewritten import packed_text
from rowfeed.formats.lines.scan import CHUNK_BYTES
from rowfeed.schema.naming import loosely
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.sharing import Pieces, Recipe, cached_together, in_pieces
from rowfeed.table.table import CACHE_VERSION
from rowfeed.threads import usable_cores

SUFFIXES = (".jsonl", ".ndjson", ".json")
_SYNTAX = JsonSyntax(lines=False)  # a CR cannot lie inside a JSON string, so it may end a line


@dataclass(frozen=True, kw_only=True)
class JsonlFormat(LineFormat):
    columns: JsonColumns
    choices: JsonChoices

    @property
    def description(self) -> Mapping[str, Any]:
        return {
            **super().description,
            **({} if self.choices.field is None else {"field": self.choices.field}),
        }

    @property
    def column_types(self) -> Mapping[str, ColumnType]:
        return self.columns.types

    @cached_property
    def key(self) -> Any:
        return [type(self).__name__, self.columns.digest, self.start]

    def for_file(self, head: Callable[[], Head], file: File | None = None) -> Self:
        return replace(self, **_beginning(head(), self.choices))

    def for_all(self, files: Sequence[File], head: Callable[[File], Head], max_row_bytes: int) -> Self:
        def recipe(only: list[str], file: File) -> Recipe[Shape]:
            start = cache(lambda: _beginning(head(file), self.choices)["start"])
            shapes = _chunk_shapes(file, start, only, self.choices.deepest, max_row_bytes)

            def build(folder: Path) -> None:
                (folder / "shape.json").write_bytes(Shape.merged(shapes.results()).dump())

            def load(folder: Path) -> Shape:
                return Shape.loaded((folder / "shape.json").read_bytes())

            key = [CACHE_VERSION, self.skip_rows, max_row_bytes, only, self.choices.deepest]
            if packed := packed_text(file):
                return Recipe("keys", key, build, load, [file], by_products=[packed.index_recipe])
            return Recipe("keys", key, build, load, [file], passes=[shapes])

        def whole_shape(only: list[str]) -> Shape:
            return Shape.merged(cached_together([recipe(only, file) for file in files], files[0].concurrency))

        columns = columns_of(whole_shape, self.choices, files[0].name)
        return replace(self, columns=columns, names=columns.names)

    def cells(self, text: Bytes, starts: Indices, limits: Indices, columns: Collection[int]) -> Cells:
        return Cells(
            JsonLines(text, starts, limits).native_rows(self.columns.wanted(columns), len(self.names))
        )

    def records(self, text: Bytes, starts: Indices, limits: Indices) -> list[dict[str, Any]]:
        return JsonLines(text, starts, limits).objects()

    def damage(self, text: Bytes, starts: Indices, limits: Indices) -> Damage | None:
        lines = [] if self.syntax.rows_are_lines else JsonLines(text, starts, limits).parsed()
        for row, line in enumerate(lines):
            if line.invalid_at is not None:
                why = "It cannot be skipped, since the rows after it cannot be told apart. Mend the file."
                return Damage(row, line.invalid_at, f"{line.problem}\n{why}")
        return None


def detect_jsonl(head: Head, choices: JsonChoices, like: Schema | None = None, **_: object) -> JsonlFormat:
    """The columns that `head` shows. A scan goes on to take them from every row."""
    if like:  # whose columns leave out those that the folders' names give
        own = {*like.columns}
        choices = replace(choices, optional=tuple(name for name in choices.optional if name in own))
    beginning = _beginning(head, choices)
    syntax = beginning["syntax"]
    lines = JsonLines(head.buffer, *head.rows(syntax, beginning["start"]))
    if not len(lines.starts):
        raise DataError(_no_rows(head, choices.field), path=head.path)
    is_one_row = head.is_whole and len(lines.starts) == 1

    def shape_of(only: list[str]) -> Shape:
        try:
            shape = lines.shape(only, choices.deepest)
        except TooManyKeys as error:
            raise TooManyKeys(f"{error} {IF_ONE_OBJECT}" if is_one_row else error) from None
        if not shape.objects:
            (first,) = lines.parsed([0])
            line = 1 + syntax.count_lines(head.text[: lines.starts[0] + (first.invalid_at or 0)])
            is_list = head.text.startswith(b"[", lines.starts[0])
            advice = AS_RECORDS if is_list else "Each row must be one JSON object."
            raise DataError(f"{first.problem}\n{advice}", path=head.path, line=line)
        if is_one_row:
            beginning["problem_if_alone"] = _as_whole_table(shape, choices, head.path)
        return shape

    columns = columns_of(shape_of, choices, head.path)
    return JsonlFormat(
        names=columns.names, columns=columns, choices=choices, skip_rows=choices.skip_rows, **beginning
    )


def _beginning(head: Head, choices: JsonChoices) -> dict[str, Any]:
    """The fields of a format that differ from file to file."""
    start = head.after_lines(choices.skip_rows, _SYNTAX)
    if choices.by_old_rules or (opened := rows_start(head.text, start, choices.field)) is None:
        return {"syntax": _SYNTAX, "start": start, "first_line": choices.skip_rows + 1}
    syntax = DocumentSyntax(lines=False)
    return {"syntax": syntax, "start": opened, "first_line": 1 + syntax.count_lines(head.text[:opened])}


def _no_rows(head: Head, field: str | None) -> str:
    if field is None:
        return "there are no rows."
    lacking = f"there is no list of rows under the key {quoted(field)} at the top of the file"
    if head.is_whole:
        return f"{lacking}. Leave field= out to see what it holds."
    return f"{lacking}, within its first {len(head.text):,} bytes. Raise max_row_bytes= to look further."


def _as_whole_table(shape: Shape, choices: JsonChoices, path: str) -> str:
    """What a file's one object seems to be. Raises unless it may be a row: to predict, or of many files."""
    if choices.by_old_rules or choices.field is not None or not (table := whole_table(shape)):
        return ""
    requested, paths = choices.requested, {leaf.path for leaf, _ in shape.leaves() if not leaf.unusable}
    if any(name.partition("[")[0] in paths for name in requested.trained):
        return ""
    if any(loosely(leaf.path) in requested.sequences for leaf, _ in shape.leaves()):
        return ""
    if not {*map(loosely, requested.chats)}.isdisjoint(map(loosely, shape.fields)):
        return ""
    named = {re.split(r"[.\[]", name)[0] for name in (*requested.named, *requested.trained)}
    if table.is_sure or (named and named.isdisjoint(shape.fields)):
        raise DataError(table.problem, path=path)
    return table.problem


def _chunk_shapes(
    file: File, start: Callable[[], int], only: list[str], deepest: int, max_row_bytes: int
) -> Pieces[tuple[int, int], Shape]:
    """`start` reads the file's head, which is not needed if its keys are in the cache."""

    def chunk_shape(chunk: tuple[int, int]) -> Shape:
        return _lines_between(file, *chunk, chunk[0] == start(), max_row_bytes).shape(only, deepest)

    threads = max(usable_cores(), file.concurrency)
    return Pieces(
        chunk_shape, lambda: in_pieces(file.chunks(start(), CHUNK_BYTES)), Shape.dump, Shape.loaded, threads
    )


def _lines_between(file: File, begin: int, stop: int, at_line_start: bool, max_row_bytes: int) -> JsonLines:
    """The lines that start in this range, less one that is too long, which the scan will refuse."""
    begin, overlap = begin - (not at_line_start), HEAD_BYTES
    while True:
        text = file.read(begin, file.reach(stop + overlap) - begin)
        found = _SYNTAX.line_end.search(text.data)
        first = 0 if at_line_start else found.end() if found else len(text)
        if first >= stop - begin:
            return JsonLines(text, np.empty(0, np.int64), np.empty(0, np.int64))
        starts, end, _, _ = _SYNTAX.splitter.find(text, first, stop - begin, file.ends_at(begin + len(text)))
        if end >= stop - begin or overlap > max_row_bytes:
            return JsonLines(text, starts, limits_of(starts, end))
        overlap = min(8 * overlap, max_row_bytes + 1)
