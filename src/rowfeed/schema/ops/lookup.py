"""`Lookup`: the columns of a joined table, held in memory and found by key."""

import base64
import json
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import xxhash

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError, printable, quoted, warn
from rowfeed.schema.ops.cells import ColumnType, NativeColumn
from rowfeed.schema.ops.typed import arrow_indices, native_column, null_rows, numpy_values, typed_rows

MOST_SAVED_BYTES = 16 << 20  # of one join's keys and columns, as they are in memory
_MOST_CODED_TEXTS = 1 << 16  # each call of the core starts a table of this size


class Load(Protocol):
    def arrays(self, names: Sequence[str]) -> Sequence[pa.Array]:
        """Whole columns. Those of the key go by `key_name`."""

    def place(self, row: int) -> str: ...


class Key(NamedTuple):
    """The name that it has in the main table, and whether both sides are compared as text."""

    name: str
    as_text: bool


class Lookup:
    """It pickles, and is safe on threads. Columns are loaded when they are first asked for.

    `source` is JSON from which a reader can open the table again.
    """

    def __init__(
        self, name: str, on: Sequence[Key], columns: Mapping[str, ColumnType], load: Load | None, source: Any
    ) -> None:
        self.name, self.on, self.columns, self.source = name, tuple(on), dict(columns), source
        self._load, self._held = load, dict[str, pa.Array]()
        self._native: dict[str, NativeColumn] = {}
        self._digests: dict[str, bytes] = {}

    @cached_property
    def _keys(self) -> list[str]:
        return [key_name(number) for number in range(len(self.on))]

    def arrays(self, names: Collection[str]) -> list[pa.Array]:
        """Each ends in one more value, a null, for the rows that find no match."""
        if lacking := [name for name in names if name not in self._held]:
            loaded = self._load.arrays(lacking) if self._load else self._reopened(lacking)
            self._held = self._held | dict(zip(lacking, map(_with_null, loaded), strict=True))
        return [self._held[name] for name in names]

    def __len__(self) -> int:
        return len(self.arrays(self._keys)[0]) - 1

    def find(self, keys: Sequence[pa.Array]) -> Indices:
        """The row of each key, or `len(self)`."""
        rows = self._index.find(typed_rows([*map(_key_column, keys)], len(keys[0])))
        rows[rows < 0] = len(self)
        return rows

    def check_keys(self) -> None:
        if self._load is None:
            return
        keys = self.arrays(self._keys)
        firsts = self.find(keys)[:-1]
        if len(repeats := np.flatnonzero(firsts < np.arange(len(firsts)))):
            row, first = int(repeats[0]), int(firsts[repeats[0]])
            shown = ", ".join(
                f"{quoted(key.name)} = {quoted(one[row].as_py())}"
                for key, one in zip(self.on, keys, strict=True)
            )
            raise DataError(
                f"{self._load.place(row)}: the key {shown} is here again, after {self._load.place(first)}. "
                f"A join takes one row for each key, and this table has {len(repeats):,} too many.\n"
                "Pass join=rf.Join(...) with more columns in on=, or with a where= that keeps one of each."
            )

    def values(self, name: str, rows: Indices) -> pa.Array:
        return _plain(self.arrays([name])[0].take(arrow_indices(rows)))

    def rows(self, names: Sequence[str | None], rows: Indices) -> _core.Rows:
        """With no copy. A column that has None for its name is empty."""
        for name in names:
            if name is not None and name not in self._native:
                self._native[name] = native_column(*self.arrays([name]))
        return typed_rows(
            [None if name is None else self._native[name] for name in names], len(self) + 1, rows
        )

    def release_all_but(self, names: Collection[str]) -> None:
        if self._load:
            self._held = {name: self._held[name] for name in (*self._keys, *names) if name in self._held}
            self._native = {}

    def only(self, names: Collection[str]) -> Self:
        """These columns, apart from the table that they came from."""
        chosen = {*names}
        columns = {name: kind for name, kind in self.columns.items() if name in chosen}
        if self._load is None and len(columns) == len(self.columns):
            return self
        part, own = type(self)(self.name, self.on, columns, None, self.source), [*self._keys, *columns]
        part._held = dict(zip(own, self.arrays(own), strict=True))
        part._digests = self._digests
        return part

    def digest_of(self, names: Collection[str]) -> str:
        """Of the keys and these columns' values."""
        own = [*self._keys, *names]
        lacking = [name for name in own if name not in self._digests]
        self._digests |= zip(lacking, map(_digest, self.arrays(lacking)), strict=True)
        parts = [json.dumps([self.on, [*names]]).encode(), *(self._digests[name] for name in own)]
        return xxhash.xxh3_128_hexdigest(b"".join(parts))

    @cached_property
    def digest(self) -> str:
        return self.digest_of(self.columns)

    @cached_property
    def stored(self) -> dict[str, Any]:
        """JSON, with the values themselves unless they are too many."""
        columns = {name: [kind.stored, kind.classes] for name, kind in self.columns.items()}
        stored = {"name": self.name, "on": self.on, "columns": columns, "digest": self.digest}
        if not self._held or sum(array.nbytes for array in self._held.values()) > MOST_SAVED_BYTES:
            if self._held and self.source is None:
                warn(
                    f"{printable(self.name)} is joined, and is too large to be saved with the schema. "
                    "Pass it as join= again, beside like=, or join a file, whose path is saved."
                )
            return stored | {"source": self.source}
        names, sink = [*self._keys, *self.columns], pa.BufferOutputStream()
        batch = pa.record_batch(self.arrays(names), names=[*map(str, range(len(names)))])
        with pa.ipc.new_stream(
            sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
        ) as writer:
            writer.write_batch(batch)
        return stored | {"values": base64.b64encode(sink.getvalue()).decode()}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        columns = {
            name: ColumnType(kind, tuple(classes)) for name, (kind, classes) in stored["columns"].items()
        }
        lookup = cls(stored["name"], [Key(*key) for key in stored["on"]], columns, None, stored.get("source"))
        if "values" in stored:
            batch = pa.ipc.open_stream(base64.b64decode(stored["values"])).read_next_batch()
            batch.validate(full=True)
            lookup._held = dict(zip([*lookup._keys, *columns], batch.columns, strict=True))
            if lookup.digest != stored["digest"]:
                raise ValueError("the values of a join are damaged")
        lookup.digest = stored["digest"]
        return lookup

    def _reopened(self, names: Sequence[str]) -> list[pa.Array]:
        again = "Pass join= again, beside like=, with the table to use."
        if self.source is None:
            raise DataError(f"{self.name}, which was joined in training, was too large to be saved. {again}")
        # Only the readers can open a file, and they lie above this folder.
        reopen = import_module("rowfeed.readers.joins").reopened
        try:
            whole: Lookup = reopen(self.source, self.on)
        except FileNotFoundError:
            raise DataError(
                f"{printable(self.name)}, which was joined in training, is gone. {again}"
            ) from None
        if not whole.columns.keys() >= self.columns.keys() or whole.digest_of(self.columns) != self.digest:
            raise DataError(f"{printable(self.name)} has changed since it was joined in training. {again}")
        self._held = whole.only(self.columns)._held
        return [_plain(self._held[name][:-1]) for name in names]

    @cached_property
    def _index(self) -> _core.KeyIndex:
        return _core.KeyIndex(typed_rows([*map(_key_column, self.arrays(self._keys))], len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lookup) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_index", "stored")}
        return state | {"_native": {}}


def key_name(number: int) -> str:
    """No column's name has a NUL."""
    return f"\0{number}"


def _digest(array: pa.Array) -> bytes:
    array = _plain(array)
    hashed = xxhash.xxh3_128(null_rows(array).data)
    if not pa.types.is_string(array.type):
        hashed.update(numpy_values(array.drop_null()))
        return hashed.digest()
    offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1)
    hashed.update(offsets.data)
    hashed.update((array.buffers()[2] or b"")[: offsets[-1]])
    return hashed.digest()


def _key_column(array: pa.Array) -> NativeColumn:
    return native_column(array.view(pa.int64()) if pa.types.is_timestamp(array.type) else array)


def _with_null(array: pa.Array) -> pa.Array:
    array = pa.concat_arrays([array, pa.nulls(1, array.type)])
    if not pa.types.is_string(array.type):
        return array
    coded = array.dictionary_encode()
    return coded if 0 < len(coded.dictionary) <= min(_MOST_CODED_TEXTS, len(array) // 2) else array


def _plain(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
