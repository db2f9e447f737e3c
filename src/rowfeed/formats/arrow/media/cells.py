"""A column of bytes, with any paths beside them, as the cells of pictures or clips."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.formats.arrow.leaves import Leaf, Leaves
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.schema.ops.cells import Cells

_NULL = "there is no file: the value is null"


class HoldsMedia(Protocol):
    leaves: Leaves

    def media(self, rows: Indices, column: int) -> Iterator[MediaCell | str]: ...


def media_cells(contents: Iterable[Any], paths: Iterable[Any]) -> Iterator[MediaCell | str]:
    """A row without bytes is read from its path. With them, the path is only a name."""
    for content, path in zip(contents, paths, strict=False):
        if content is None:
            yield str(path) if path else MediaCell(None, problem=_NULL)
        else:
            yield content if isinstance(content, str) else MediaCell(content, member=str(path or ""))


def with_media(cells: Cells, rows: Indices, columns: Sequence[int], table: HoldsMedia) -> Cells:
    """`cells`, which are of these `rows`, with a loader for each of `columns`. None reads twice."""
    if not columns:
        return cells

    @cache
    def loaded(column: int, _: None) -> list[MediaCell | str]:
        return [*table.media(rows, column)]

    def picked(some: Indices) -> Cells:
        assert cells.picked
        return with_media(cells.picked(some), rows[some], columns, table)

    def records() -> list[dict[str, Any]]:
        assert cells.records
        found = cells.records()
        for at in columns:
            add_to_records(found, table.leaves.media[at], loaded(at, None))
        return found

    return cells._replace(loaders={at: partial(loaded, at) for at in columns}, picked=picked, records=records)


def stored_files(cells: Iterable[MediaCell | str]) -> NDArray[Any]:
    return np.array([*map(_stored, cells)], object)


def add_to_records(records: Iterable[dict[str, Any]], leaf: Leaf, cells: Iterable[MediaCell | str]) -> None:
    """In the form that the table has them."""
    for record, cell in zip(records, cells, strict=True):
        for key in leaf.keys[:-1]:
            record[key] = inner = record.get(key) or {}
            record = inner
        is_path = isinstance(cell, str)
        record[leaf.keys[-1]] = None if is_path and leaf.path_keys else _stored(cell)
        if leaf.path_keys:
            record[leaf.path_keys[-1]] = cell if isinstance(cell, str) else cell.member or None


def _stored(cell: MediaCell | str) -> bytes | str | None:
    return cell if isinstance(cell, str) else cell.read()
