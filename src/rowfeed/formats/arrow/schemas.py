"""The columns of several columnar files, which may differ in order and in the width of their types."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, listed, printable, quoted
from rowfeed.formats.arrow.columns import (
    array_at,
    cells_of,
    is_bytes,
    is_list,
    length_counts,
    plain,
    plain_type,
    stored_type,
)
from rowfeed.formats.arrow.leaves import Leaf, RequestedColumns, list_leaf
from rowfeed.formats.arrow.vectors import FIELDS, is_vector
from rowfeed.schema.naming import loosely

SAMPLE_ROWS = 1024
CLASSES = b"rowfeed.classes"  # in a field's metadata, a JSON list of what its numbers stand for
_LEAST_FILE_BYTES = 1024  # values that are this long on average are not read to see whether they are text
_AS_FILES = "If they are pictures or clips, pass image={0} or audio={0}"
_LISTS = "each row has a list of files, and one is needed. Store one picture or clip a row."
_SAMPLES = (
    "it holds decoded samples, not files. Save the data set again after "
    "cast_column(..., datasets.Audio()), or read the samples with sequences=."
)

Keys = tuple[str, ...]
Sampler = Callable[[Keys], Iterator[pa.RecordBatch]]


class ArrowSchemas:
    """`schemas` pairs each different schema with a file that has it. `sample` reads one column in order.

    A vector of Spark's is a list of numbers, unless one of its own fields is `requested`.
    `row_bytes` gives the mean size of a column's values without reading them.
    """

    def __init__(
        self,
        schemas: Sequence[tuple[pa.Schema, str]],
        sample: Sampler,
        requested: RequestedColumns,
        row_bytes: Callable[[Keys], float] = lambda _: 0,
    ) -> None:
        self._requested, self._row_bytes = requested, row_bytes
        self._sample, self._schemas, self._sequences = sample, schemas, requested.sequences
        self._of_chats = bool(requested.chats)
        self.conflicts: dict[Keys, DataError] = {}  # raised only if the column is read
        paths = {name.partition("[")[0] for name in (*requested.named, *requested.trained)}

        def is_whole(keys: Keys) -> bool:
            return not old_rules() and paths.isdisjoint(".".join((*keys, field)) for field in FIELDS)

        found = [(list(leaf_fields(schema, is_whole)), path) for schema, path in schemas]
        repeats = Counter[Keys]()
        for fields, _ in found:
            repeats |= Counter(keys for keys, _ in fields)
        types = [(dict(fields), path) for fields, path in found]
        self._types = {keys: kind for fields, _ in found for keys, kind in fields if kind != pa.null()}
        self._all_keys = repeats.keys()
        self.leaves = [
            leaf
            for keys, count in repeats.items()
            for leaf in [self._leaf(keys, [(own.get(keys), path) for own, path in types], count)] * count
        ]

    def _leaf(self, keys: Keys, types: list[tuple[pa.DataType | None, str]], count: int) -> Leaf:
        present = [(kind, path) for kind, path in types if kind is not None]
        kind, path = min(present, key=lambda pair: pa.types.is_null(_innermost(pair[0])[0]))
        for other, other_path in types:
            if other is None or not _agree(kind, other):
                name = ".".join(keys)
                found = "this file lacks it" if other is None else f"it is {printable(str(other))} here"
                advice = f"Pass drop=[{quoted(name)}], or name the other columns in features=."
                advice = "Read the files apart, and mix() them." if self._of_chats else advice
                self.conflicts[keys] = DataError(
                    f"{found}, and it is {printable(str(kind))} in {printable(path)}.\n{advice}",
                    path=other_path,
                    column=name,
                )
                return Leaf(keys)
        value_type, depth = _innermost(kind)
        stored = stored_type(value_type)
        if count == 1 and (leaf := self._part_of_files(keys, kind)):
            return leaf
        if count > 1 or pa.types.is_null(value_type):
            return Leaf(keys, unusable="it is empty" if depth else "")
        if stored is None or (depth and stored != "number"):
            not_media = _LISTS if depth else ""
            return Leaf(keys, unusable=f"its type is {printable(str(kind))[:80]}", not_media=not_media)
        if depth:
            items = {_innermost(own)[0] for own, _ in present} - {pa.null()}
            return replace(list_leaf(keys, self._lengths(keys, depth)), dtype=_dtype(items))
        if is_bytes(value_type) and (self._is_left_unread(keys) or not self._is_text(keys)):
            return _of_bytes(keys, keys)
        is_code = pa.types.is_integer(kind) and not keys[1:]
        kinds = {plain_type(own) for own, _ in present} - {pa.null()}
        classes = self._classes(keys) if is_code else ()
        return Leaf(keys, stored, classes=classes, dtype=_dtype(kinds), has_bytes=is_bytes(value_type))

    def _part_of_files(self, keys: Keys, kind: pa.DataType) -> Leaf | None:
        """A field of one of the structs in which Hugging Face keeps pictures and clips."""
        requested, struct = self._requested, keys[:-1]
        content, path = (*struct, "bytes"), (*struct, "path")
        if not struct or requested.raw or old_rules():
            return None
        if keys[-1] == "array" and is_list(kind) and requested.names_media(struct):
            return Leaf(keys, not_media=_SAMPLES)
        if not ({content, path} <= self._all_keys and is_bytes(self._types.get(content, pa.binary()))):
            return None
        if keys == content and (requested.names_media(keys) or not requested.uses(keys)):
            return replace(_of_bytes(keys, struct), path_keys=path)
        if keys == path and not requested.uses(keys):
            return Leaf(keys, "text", unusable="it holds the names of files", dtype="object")
        return None

    def _is_left_unread(self, keys: Keys) -> bool:
        requested = self._requested
        if requested.names_media(keys):
            return True
        uses_all = requested.raw and not requested.named
        may_be_used = requested.uses(keys) or uses_all or requested.chats or old_rules()
        return not may_be_used and self._row_bytes(keys) >= _LEAST_FILE_BYTES

    def _classes(self, keys: Keys) -> tuple[str, ...]:
        (first, first_path), *others = [
            (json.loads((schema.field(keys[0]).metadata or {}).get(CLASSES, "[]")), path)
            for schema, path in self._schemas
        ]
        for classes, path in others:
            if classes != first:
                self.conflicts[keys] = DataError(
                    f"its numbers stand for the classes [{listed(classes)}] here, and for "
                    f"[{listed(first)}] in {printable(first_path)}. Open the files apart, with like=.",
                    path=path,
                    column=keys[0],
                )
        return tuple(first)

    def _filled(self, keys: Keys) -> Iterator[pa.Array]:
        arrays = (plain(array_at(batch, keys)).drop_null() for batch in self._sample(keys))
        return (array for array in arrays if len(array))

    def _lengths(self, keys: Keys, depth: int) -> list[Counter[int]]:
        """Of the first lists. The scan finds any later one that differs."""
        lengths = [Counter[int]() for _ in range(depth)]
        is_sequence = loosely(".".join(keys)) in self._sequences  # whose lists may have any length
        for array in () if is_sequence else self._filled(keys):
            for counts in lengths:
                counts += length_counts(array)
                array = array if counts is lengths[-1] else plain(array.flatten())
            if lengths[0].total() - lengths[0][0] >= SAMPLE_ROWS:
                break
        return lengths

    def _is_text(self, keys: Keys) -> bool:
        with suppress(DataError):
            if (first := next(self._filled(keys), None)) is not None:
                cells_of(first, Leaf(keys))
            return True
        return False


def leaf_fields(
    fields: Iterable[pa.Field], is_whole: Callable[[Keys], bool] = bool, keys: Keys = ()
) -> Iterator[tuple[Keys, pa.DataType]]:
    """`is_whole` says which of Spark's vectors are lists. The others are structs like any."""
    for field in fields:
        kind = plain_type(field.type)
        if is_vector(kind) and is_whole((*keys, field.name)):
            yield (*keys, field.name), pa.list_(pa.float64())
        elif pa.types.is_struct(kind):
            yield from leaf_fields(kind, is_whole, (*keys, field.name))
        else:
            yield (*keys, field.name), kind


def _of_bytes(keys: Keys, column: Keys) -> Leaf:
    advice = _AS_FILES.format(quoted(".".join(column)))
    return Leaf(keys, unusable=f"it holds bytes that are not text. {advice}", has_bytes=True)


def _dtype(kinds: Collection[pa.DataType]) -> str:
    """One that holds the values of all the files."""
    if not all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return "bytes" if any(map(is_bytes, kinds)) else "object"
    names = (f"float{kind.bit_width}" if pa.types.is_floating(kind) else str(kind) for kind in kinds)
    return np.result_type(*names).name


def _innermost(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """The type within any lists, and how deep it lies."""
    depth = 0
    while is_list(kind):
        kind, depth = plain_type(kind.value_type), depth + 1
    return kind, depth


def _agree(kind: pa.DataType, other: pa.DataType) -> bool:
    (ours, our_depth), (theirs, their_depth) = _innermost(kind), _innermost(other)
    if pa.types.is_null(theirs):
        return their_depth in (0, our_depth)
    # A time is read as seconds, and the unit of a plain number is not known.
    units_agree = pa.types.is_temporal(ours) == pa.types.is_temporal(theirs) or old_rules()
    return our_depth == their_depth and stored_type(ours) == stored_type(theirs) and units_agree
