"""`Op`: a step between a format's cells and the features."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from rowfeed.schema.ops.cells import Cells, ColumnType


class Op(Protocol):
    """Adds columns to cells. It is never a user's Python, so it runs on any thread.

    `needs` and `adds` name columns, whose places are in the decoder's `positions`.
    """

    key: str  # differs wherever the result could
    needs: Sequence[str]
    adds: Mapping[str, ColumnType]

    def __call__(self, cells: Cells) -> Cells: ...
