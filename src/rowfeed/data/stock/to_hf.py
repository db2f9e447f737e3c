"""`to_hf`: the samples as one of the `datasets` library's own, which are all that TRL's trainers take."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from rowfeed.data.dataset import Dataset
from rowfeed.data.stock.trl_rows import Row, rows_of
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import as_stream
from rowfeed.errors import import_extra, printable, warn
from rowfeed.schema.features.packing import Packing
from rowfeed.storage.cache import Draft, cached
from rowfeed.storage.cache.folder import explaining_a_full_disk
from rowfeed.storage.cache.holds import Hold

_KIND, _FILE_NAME = "to-hf", "rows.arrow"
_BYTES_AT_ONCE, _ROWS_AT_ONCE = 2 << 20, 1000
_TRL_MAX_LENGTH = 1024
# What is derived from a `datasets.Dataset` opens its file again by name, so these are never let go.
_HOLDS: dict[Path, Hold] = {}


def to_hf(data: Dataset | Stream) -> Any:
    """A `Dataset` is written to the cache folder, and mapped from there. A `Stream` is read as it goes.

    The rows are made in each call, and the fingerprint is their hash. So nothing that changes them, a
    user's own code included, can bring back what `datasets` cached for other rows.
    """
    datasets = import_extra("datasets", "datasets")
    if (packing := data.schema.feature(Packing)) and packing.length > _TRL_MAX_LENGTH:
        warn(
            f"By default TRL cuts rows at {_TRL_MAX_LENGTH:,} tokens, and then fails on these blocks of "
            f"{packing.length:,}. Pass max_length=None to SFTConfig."
        )
    if isinstance(data, Stream):
        from rowfeed.data.stock.hf_stream import HfStream  # its base is in `datasets`

        return HfStream.of(data)
    if not len(data):
        raise ValueError(f"to_hf() needs at least one row, and {printable(data.origin.name)} has none here.")
    draft, types, digest = Draft(_KIND, data.fingerprint, ()), dict[str, pa.DataType](), None
    try:
        with explaining_a_full_disk():
            while digest is None:
                digest = _write(as_stream(data), draft.path / _FILE_NAME, types)
        publish = (draft.path / _FILE_NAME).rename
        file = cached(_KIND, digest, lambda to: publish(to / _FILE_NAME), _held, about=data.origin.name)
    finally:
        draft.discard()
    return datasets.Dataset(datasets.table.MemoryMappedTable.from_file(str(file)), fingerprint=digest)


def _held(entry: Path) -> Path:
    _HOLDS[entry] = Hold(entry)
    return entry / _FILE_NAME


def _write(stream: Stream, file: Path, types: dict[str, pa.DataType]) -> str | None:
    """The hash of what was written, or None if later rows widened `types` and all must be written again."""
    with closing(_groups(rows_of(stream, 0))) as groups:
        first = _record_batch(next(groups), types)
        with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, first.schema) as writer:
            writer.write_batch(first)
            for rows in groups:
                if (batch := _record_batch(rows, types)).schema != first.schema:
                    for later in groups:  # so that one more pass is enough
                        _record_batch(later, types)
                    return None
                writer.write_batch(batch)
    digest = xxhash.xxh3_128()
    with open(file, "rb") as written:
        while piece := written.read(_BYTES_AT_ONCE):
            digest.update(piece)
    return digest.hexdigest()


def _groups(rows: Iterator[Row]) -> Generator[list[Row]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(
            len(value) if isinstance(value, str) else getattr(value, "nbytes", 0) for value in row.values()
        )
        if size > _BYTES_AT_ONCE or len(group) == _ROWS_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group


def _record_batch(rows: list[Row], types: dict[str, pa.DataType]) -> pa.RecordBatch:
    names = dict.fromkeys([*types, *(name for row in rows for name in row)])
    columns = {name: _column([row.get(name) for row in rows], types.get(name, pa.null())) for name in names}
    types.update({name: column.type for name, column in columns.items()})
    return pa.record_batch(columns)


def _column(values: list[Any], known: pa.DataType) -> pa.Array:
    """Of a type that holds `known` too. Objects stay JSON: as structs, each would get the keys of all."""
    if known != pa.json_():
        try:
            column = pa.array([one.tolist() if getattr(one, "ndim", 1) != 1 else one for one in values])
            both = [pa.schema({"": kind}) for kind in (known, column.type)]
            if not _has_objects(column.type):
                return column.cast(pa.unify_schemas(both, promote_options="permissive").types[0])
        except (pa.ArrowException, OverflowError):
            pass  # values of several kinds
    return pa.array([None if one is None else json.dumps(one, default=_plain) for one in values], pa.json_())


def _has_objects(kind: pa.DataType) -> bool:
    return _has_objects(kind.value_type) if pa.types.is_list(kind) else pa.types.is_struct(kind)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
