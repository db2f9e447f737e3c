"""Lines of JSON: parsed together by pyarrow where they are as expected, and singly by `json` if not."""

import json
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rowfeed.arrays import Indices
from rowfeed.errors import quoted
from rowfeed.formats.arrow.leaves import Leaf, misfit
from rowfeed.schema.faults import Fault
from rowfeed.storage.file import Bytes

_LARGEST_SPELLED_WHOLE = 1e18  # as the core spells a stored number


class JsonLines(NamedTuple):
    """Line `i` starts at `starts[i]`, and only blank lines lie between its end and `limits[i]`."""

    text: Bytes
    starts: Indices
    limits: Indices

    def as_batch(self, schema: pa.Schema, *, other_keys: str) -> pa.RecordBatch | None:
        """None unless each line is one object that fits `schema`. `other_keys` is "ignore" or "error"."""
        if not len(self.starts) or not len(schema):
            return None
        lines = pc.ascii_trim_whitespace(self._strings())
        # pyarrow pays no heed to line ends. With these braces, and as many objects as lines, they agree.
        if not (pc.all(pc.starts_with(lines, "{")).as_py() and pc.all(pc.ends_with(lines, "}")).as_py()):
            return None
        _, offsets, joined = lines.buffers()
        size = int(np.frombuffer(offsets, np.int64)[len(lines)])
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(
                pa.BufferReader(joined.slice(0, size)),
                pyarrow.json.ReadOptions(use_threads=False, block_size=size + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_keys),
            )
            if len(table) == len(lines):
                return table.combine_chunks().to_batches()[0]
        return None

    def as_objects(self) -> tuple[list[dict[str, Any]], list[Fault]]:
        """A line that is not an object gives an empty one, and a fault."""
        objects, faults = [], []
        for row, line in enumerate(self._lines()):
            value, problem = _parsed(line)
            objects.append(value)
            if problem:
                faults.append(Fault(row, -1, "json", problem))
        return objects, faults

    def _strings(self) -> pa.Array:
        edges = np.append(self.starts, self.limits[-1])
        every = None
        if (self.limits[:-1] != self.starts[1:]).any():
            edges = np.union1d(self.starts, self.limits)
            every = edges.searchsorted(self.starts)
        spans = pa.LargeStringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(self.text))
        return spans if every is None else spans.take(every)

    def _lines(self) -> Iterator[str]:
        for start, limit in zip(self.starts.tolist(), self.limits.tolist(), strict=True):
            # Files that were joined have a byte order mark at each seam.
            yield str(self.text.data[start:limit], "utf-8", "replace").removeprefix("\ufeff").strip()


def spelled_cells(objects: list[dict[str, Any]], leaf: Leaf, as_floats: bool) -> pa.Array:
    """What `cells_of` would give, as text. A value of the wrong form fills each cell that it displaces."""
    cells: list[bytes | None] = []

    def add(value: Any, shape: tuple[int, ...]) -> None:
        if not shape or not isinstance(value, list):
            cells.extend([_spelled(value, as_floats)] * prod(shape))
        elif len(value) == shape[0]:
            for element in value:
                add(element, shape[1:])
        else:
            cells.extend([misfit(len(value), shape[0]).encode() if value else None] * prod(shape))

    value: Any
    for value in objects:
        for key in leaf.keys:
            value = value.get(key) if isinstance(value, dict) else value
        if leaf.place is not None and isinstance(value, list):
            value = value[leaf.place] if leaf.place < len(value) else None
        add(value, leaf.shape)
    return pa.array(cells, pa.binary()).view(pa.string())


def _parsed(line: str) -> tuple[dict[str, Any], str]:
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        found = quoted(line[error.pos :], 30) if error.pos < len(line) else "the end of the line"
        return (
            {},
            f"this is not valid JSON. {error.msg.removesuffix(' at')} at character {error.pos + 1}: {found}.",
        )
    except (RecursionError, ValueError):
        return {}, "this JSON is nested too deeply, or has a number that is too long."
    if isinstance(value, dict):
        return value, ""
    return {}, f"expected a JSON object, found {quoted(line)}."


def _spelled(value: Any, as_floats: bool) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="replace")
    if value is None or value != value or value in ([], {}):
        return None
    if as_floats and type(value) is int:
        value = float(str(value))
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_SPELLED_WHOLE:
        value = int(value)
    text = repr(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace")
