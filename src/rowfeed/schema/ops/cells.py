"""`Cells`, the one form in which every format hands its rows over."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices, Ragged, forced_portable
from rowfeed.schema.faults import Fault
from rowfeed.schema.values import Spelling

NativeColumn: TypeAlias = tuple[str, Any, Any, Any, int, int, Any]
"""One column of `_core.arrow_rows`."""


StoredType: TypeAlias = Literal["number", "text", "date", "name", "object", "list"]


class ColumnType(NamedTuple):
    """What a file says of a column. Where `stored` is None, the cells decide.

    A "name" is text that stands for a class even if it spells a number, as a folder's name does. The core
    cannot read an "object", such as a picture or a tensor: it comes through `Cells.values`. A "list" is one
    that a sequence reads; to all else it is its text, as JSON has it.
    """

    stored: StoredType | None = None
    classes: tuple[str | bool, ...] = ()  # in their order; in a column of numbers, `i` means `classes[i]`
    unusable: str = ""  # why it cannot be a feature
    repeated: bool = False  # whether a header had its name twice
    dtype: str = ""  # NumPy's name for the type of its single values, or "object" if they are no numbers
    is_absent: bool = False  # a key of JSON that `like=` reads, and that was seen in no row


class Cells(NamedTuple):
    """Some rows, not parsed yet, with every column at its position in the table.

    `faults` are those that the format itself found, such as a bad line in a list of images.
    `loaders` give the columns that the format holds as arrays or objects; for pictures and clips, a
    `MediaCell` or a path for each row. `picked` gives some of the rows, by their ascending places here, and
    `records` gives them all as the file has them.
    """

    native: _core.Rows
    faults: Sequence[Fault] = ()
    field_count: int = 0  # that a row of delimited text should have
    loaders: Mapping[int, Callable[[Any], Any]] = {}
    picked: Callable[[Indices], "Cells"] | None = None
    records: Callable[[], list[dict[str, Any]]] | None = None

    def values(self, column: int, out: NDArray[Any] | None = None) -> Any:
        """A value for each row. A tensor column is read straight into `out`, if that is given."""
        return self.loaders[column](out)


def native_rows(
    columns: Sequence[NativeColumn | None],
    count: int,
    spelling: Spelling,
    picks: Indices | None = None,
    lists: Sequence[tuple[int, Any, Any, int, int]] = (),
) -> _core.Rows:
    """The columns' `count` rows, or those of them that `picks` names."""
    return _core.arrow_rows(columns, count, picks, *spelling, forced_portable(), lists)


def number_cells(values: NDArray[Any]) -> NativeColumn:
    """NaN is a gap."""
    name, dtype = ("int64", np.int64) if np.can_cast(values.dtype, np.int64) else ("double", np.float64)
    return name, np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8), None, None, 0, 1, None


def text_cells(texts: Ragged) -> NativeColumn:
    """`texts` are UTF-8, and lie end to end."""
    offsets = np.append(texts.starts, len(texts.values)).astype(np.int32)
    return "string", offsets.view(np.uint8), np.append(texts.values, np.uint8(0)), None, 0, 1, None
