"""Tables of one picture or tensor a row, with labels beside it that mean what they do in any table."""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from math import prod
from numbers import Integral, Number
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowfeed.arrays import Indices, Ragged
from rowfeed.compat import old_rules
from rowfeed.errors import DataError, counted
from rowfeed.order.views import RowView
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.label_lists import WholeLists
from rowfeed.schema.features.target import Target
from rowfeed.schema.infer.alike import target_like
from rowfeed.schema.infer.drafting import requests_like
from rowfeed.schema.infer.labels import table_target
from rowfeed.schema.infer.options import (
    ColumnChoices,
    ColumnOptions,
    check_choices,
    column_options,
    na_values_of,
)
from rowfeed.schema.ops.cells import Cells, ColumnType, NativeColumn, native_rows, number_cells, text_cells
from rowfeed.schema.schema import Schema
from rowfeed.schema.values import EXACT_WHOLE
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening.steps import Opening
from rowfeed.table.opening.warnings import label_warnings
from rowfeed.table.queries import label_source
from rowfeed.table.source import TableSource, gathered_rows
from rowfeed.table.table import Table

RUN_VALUES = 1 << 19
TRUE_OR_FALSE = ColumnType("number", (False, True))
UNEVEN_LABELS = (
    "labels must be text, numbers, or lists of equally many numbers.\n"
    'Pass task="multilabel" if the lists name the classes that apply.'
)
Moments: TypeAlias = tuple[NDArray[Any], NDArray[Any]]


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


class MediaTable(Table):
    """Column 0 is the picture or tensor, and `labels` follow."""

    holds_arrays = False  # then a record has them as such, and not as lists

    def __init__(self, name: str, media: str, labels: Mapping[str, LabelColumn]) -> None:
        self.name, self.labels, self._by_position = name, labels, dict(enumerate(labels.values(), 1))
        media = f"<{media}>" if media in labels else media
        self.columns = {media: ColumnType("object")} | {key: label.type for key, label in labels.items()}

    @abstractmethod
    def media(self, rows: Indices, out: Any) -> Any:
        """`Cells.values` of column 0."""

    @abstractmethod
    def label_moments(self) -> Moments:
        """The mean and deviation of each label, in all rows."""

    def native(self, rows: Indices, columns: Collection[int]) -> list[NativeColumn | None]:
        labels = self._by_position.items()
        return [None, *(label.native(rows) if at in columns else None for at, label in labels)]

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        labels = {at: label for at, label in self._by_position.items() if at in columns}
        loaders: dict[int, Any] = {at: partial(label.take, rows) for at, label in labels.items()}
        loaders[0] = partial(self.media, rows)
        yield Cells(native_rows(self.native(rows, columns), len(rows), self.spelling), loaders=loaders)

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any]:
        return self._by_position[column].take(rows)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = [{} for _ in rows]
        for column in range(1 + len(self.labels)) if columns is None else columns:
            values = self.stored_values(rows, column)
            as_arrays = values.ndim > 1 and self.holds_arrays
            for record, value in zip(records, values if as_arrays else values.tolist(), strict=True):
                record[self.column_names.names[column]] = value
        return records

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        width = sum(label.width for label in self.labels.values())
        return super().runs(rows, columns) if 0 in columns else rows.runs(max(1, RUN_VALUES // max(1, width)))


def open_media(
    table: MediaTable, feature: Feature, choices: ColumnChoices, like: Schema | None, on_error: OnError
) -> TableSource:
    """`feature` reads column 0. `choices` are those about the label."""
    check_choices(choices)
    names, known = _label_names(table), like.target if like else None
    kind = table.columns[next(iter(table.labels))] if names else ColumnType()
    in_tensor = kind.stored == "object"
    if in_tensor and (choices.get("label_map") or choices.get("classes") or choices.get("na_values")):
        raise ValueError(
            f"label_map=, classes= and na_values= take one label a row, and each has {len(names)}."
        )
    schema = Schema(features=[feature], na_values=na_values_of(choices, like.na_values if like else ()))
    with Opening(table, on_error) as opening:
        opening.positions = opening.positions | {feature.columns[0]: 0}
        if names and not (known or in_tensor):
            options = column_options({**choices, "label": names, "features": ()}, table.column_names)
            if options.task == "classification":  # sets of faces have millions
                options = replace(options, most_classes=len(table) + 1)
            as_integers = table.labels[names[0]].holds_integers and not old_rules()
            decoder = Decoder(_with_inferred_target(schema, options, opening, as_integers), opening.positions)
        else:
            target = _settled_target(names, known, choices, kind)
            positions = dict(zip(target.names if target else (), cycle(range(1, len(table.labels) + 1))))
            decoder = Decoder(schema.with_features([feature, target]), {feature.columns[0]: 0, **positions})
            decoder = opening.checked(decoder, {} if in_tensor else requests_like(decoder.schema, positions))
    source = opening.source(decoder)
    if decoder.schema.task != "regression" or known:
        return source
    as_stored = all(label.type.stored in ("number", "object") for label in table.labels.values())
    if as_stored and not (len(source.skipped) or choices.get("label_map")):
        schema = _scaled(decoder.schema, table.label_moments())
    else:
        schema = _refitted(source, opening.good)
    return replace(source, decoder=decoder.of(schema.features), refit=None if like else _refitted)


def _with_inferred_target(
    schema: Schema, options: ColumnOptions, opening: Opening, as_integers: bool
) -> Schema:
    opening.scan_for(options)
    target, spelling = partial(table_target, options, as_integers=as_integers), opening.table.spelling
    schema = opening.drafted(lambda tell: schema.with_feature(target(opening.facts, spelling, tell)))
    if schema.target and max(map(abs, schema.target.class_values), default=0) >= EXACT_WHOLE:
        raise DataError("numbers from 2^53 on cannot be told apart as classes. Give the labels as text.")
    opening.warnings += label_warnings(schema, options, opening.facts, opening.table, opening.good)
    return schema


def moments(runs: Iterable[NDArray[Any]]) -> Moments:
    """The mean and deviation by column."""
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for run in runs:
        run = run.reshape(len(run), -1).astype(np.float64)
        shift, share = run.mean(axis=0) - mean, len(run) / (count + len(run))
        squares = squares + run.var(axis=0) * len(run) + shift**2 * count * share
        count, mean = count + len(run), mean + shift * share
    return mean, np.sqrt(squares / count)


def _label_names(table: MediaTable) -> list[str]:
    widths = [(name, label.width) for name, label in table.labels.items()]
    return [f"{name}[{k}]" if width > 1 else name for name, width in widths for k in range(width)]


def _settled_target(
    names: list[str], known: Target | None, choices: ColumnChoices, kind: ColumnType
) -> Target | None:
    """The target where the labels' values have no say in it."""
    if not names:
        return None
    if known and len(known.names) != len(names):
        raise DataError(f"expected {counted(len(known.names), 'label')} a row, found {len(names)}.")
    if known:
        return target_like(known, choices, kind)
    if choices.get("task") == "classification":
        raise DataError(
            f'each row has {len(names)} labels, and task="classification" takes one. Pass '
            'task="multilabel" for 0/1 columns, or store class numbers.'
        )
    return Target(tuple(names), choices.get("task") or "regression")


def _refitted(source: TableSource, rows: RowView, _others: Sequence[RowView] = ()) -> Schema:
    labels = label_source(source)
    runs = source.table.runs(rows, labels.decoder.columns)
    return _scaled(source.decoder.schema, moments(gathered_rows(labels, run)["y"] for run in runs))


def _scaled(schema: Schema, found: Moments) -> Schema:
    assert schema.target
    mean, std = found[0].tolist(), np.where(found[1], found[1], 1.0).tolist()
    return schema.with_feature(replace(schema.target, mean=tuple(mean), std=tuple(std)))
