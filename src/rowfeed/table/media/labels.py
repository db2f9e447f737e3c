"""`LabelColumn`: labels from an array or a user's list, as cells that the core reads."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from numbers import Integral, Number
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowfeed.arrays import Indices, Ragged
from rowfeed.compat import old_rules
from rowfeed.errors import DataError
from rowfeed.schema.features.label_lists import WholeLists
from rowfeed.schema.ops.cells import ColumnType, NativeColumn, number_cells, text_cells
from rowfeed.schema.values import EXACT_WHOLE

TRUE_OR_FALSE = ColumnType("number", (False, True))
UNEVEN_LABELS = (
    "labels must be text, numbers, or lists of equally many numbers.\n"
    'Pass task="multilabel" if the lists name the classes that apply.'
)


class LabelColumn:
    """`values` gives the numbers of any rows: the labels themselves, or their places among `texts`."""

    def __init__(self, values: Any, texts: Sequence[str] = (), kind: ColumnType | None = None) -> None:
        self.values, self.width = values, prod(values.shape[1:])
        self._texts = np.array(texts, str)
        self._utf8 = Ragged.of_bytes([text.encode(errors="backslashreplace") for text in texts])
        self.type = kind or ColumnType("name" if texts else "object" if self.width > 1 else "number")
        if not self.width or (texts and self.width > 1):
            raise DataError(f"labels must be numbers or one text a row, not of shape {values.shape[1:]}.")

    @classmethod
    def of_texts(cls, cells: Iterable[str], kind: ColumnType | None = None) -> Self:
        codes: dict[str, int] = {}
        values = np.fromiter((codes.setdefault(cell, len(codes)) for cell in cells), np.int32)
        return cls(values, [*codes], kind)

    @classmethod
    def of(cls, given: ArrayLike) -> Self:
        """From a user's numbers or strings, in which None and NaN are gaps."""
        try:
            values = np.asarray(given)
            values = np.array(values.tolist() if values.dtype == object else values)  # a copy
            if values.ndim == 1 and values.dtype.kind in "fO" and _has_long_ids(given):
                digits = ("" if is_gap(cell) else str(cell) for cell in np.asarray(given, object))
                return cls.of_texts(digits, ColumnType())
            if values.dtype.kind in "biuf":
                values = values.reshape(len(values), -1) if values.size > len(values) else values.ravel()
                has_both = values.ndim == 1 and values.dtype == bool and values.std()
                return cls(values, kind=TRUE_OR_FALSE if has_both else None)
            cells = np.asarray(given, object)
            if cells.size > len(cells) or all(isinstance(cell, Number | None) for cell in cells.flat):
                return cls(cells.astype(np.float64))
        except (ValueError, TypeError):
            raise DataError(UNEVEN_LABELS) from None
        texts = (cell.decode() if isinstance(cell, bytes) else cell for cell in cells.flat)
        return cls.of_texts("" if is_gap(text) else str(text) for text in texts)

    @property
    def holds_integers(self) -> bool:
        return self.values.dtype.kind in "iu" and not len(self._texts)

    def take(self, rows: Indices, out: None = None) -> NDArray[Any]:
        values: NDArray[Any] = self.values[rows]
        return self._texts[values] if len(self._texts) else values

    def native(self, rows: Indices) -> NativeColumn | None:
        if len(self._texts):
            return text_cells(self._utf8[self.values[rows].ravel()].compact())
        if self.width > 1:
            return None
        values = self.values[rows].ravel()
        if values.dtype != np.uint64:
            return number_cells(values)
        if values.max(initial=0) < 2**63:
            return number_cells(values.view(np.int64))
        return text_cells(Ragged.of_bytes(values.astype(bytes).tolist()))


def lists_as_text(given: Any, whole: WholeLists) -> Any:
    """A user's labels, with each row's list as the text of a cell if it is to be read `whole`."""
    is_plain_array = whole == "uneven" and getattr(given, "dtype", object) != object  # noqa: E721
    if whole == "none" or is_plain_array or not isinstance(given, Iterable) or isinstance(given, str):
        return given
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in given]
    lists = [row for row in rows if isinstance(row, list | tuple | set)]
    is_even = len({*map(len, lists)}) == 1 and not any(isinstance(item, str) for item in lists[0])
    if not lists or (is_even and whole == "uneven"):
        return given
    as_text = partial(json.dumps, ensure_ascii=False, default=str)
    return [as_text([*row]) if isinstance(row, list | tuple | set) else row for row in rows]


def _has_long_ids(given: Any) -> bool:
    """Whether Python's integers would lose digits as floats."""
    if getattr(given, "dtype", object) != object or old_rules():  # noqa: E721
        return False
    return any(isinstance(cell, Integral) and abs(int(cell)) >= EXACT_WHOLE for cell in given)


def is_gap(label: object) -> bool:
    return not isinstance(label, str | bytes | Number) or label != label
