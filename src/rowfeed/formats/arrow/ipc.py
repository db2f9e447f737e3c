"""Arrow IPC, also called Feather, in its file form and its stream form. A record batch is a row group."""

import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.buffers import CONTINUATION, HEADER_BYTES, BatchBuffers, Keys, has_values_apart
from rowfeed.formats.arrow.columns import without
from rowfeed.formats.arrow.flatbuffers import field_at, followed, number_at, value_of
from rowfeed.formats.arrow.huggingface import class_labels
from rowfeed.formats.arrow.media.batches import BatchValues
from rowfeed.formats.arrow.row_groups import Columns, GroupFormat, Slabs, blaming, combined, rows_in_slab
from rowfeed.formats.arrow.schemas import leaf_fields
from rowfeed.formats.arrow.takeable import takeable, takeable_type
from rowfeed.storage.cache import cached
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.watched import WatchedFile
from rowfeed.table.table import CACHE_VERSION, load_arrays, save_arrays

SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
_FILE_MARK = b"ARROW1"
_DICTIONARY, _RECORD_BATCH = 2, 3  # kinds of message
_HUGE_BYTES = 64 << 20
_MOST_PADDING = 72  # with the closing mark
_MESSAGE = np.dtype([(name, "<i8") for name in ("start", "stop", "kind", "rows", "dictionary", "extends")])


@dataclass(frozen=True)
class Contents:
    """Where a file's messages lie. The first of a stream is its schema."""

    schema: pa.Schema
    is_stream: bool
    messages: NDArray[Any]
    batches: NDArray[Any]
    in_use: WeakValueDictionary[Any, pa.Table] = field(default_factory=WeakValueDictionary)
    lock: Any = field(default_factory=Lock)

    @property
    def serialized_size(self) -> int:
        return self.messages.nbytes

    @cached_property
    def of_bytes(self) -> list[Keys]:
        """The columns and fields that may hold whole files."""
        return [keys for keys, kind in leaf_fields(self.schema) if has_values_apart(kind)]

    def buffers(self, file: File, group: int) -> Callable[[], BatchBuffers]:
        start, stop, *_ = self.batches[group].tolist()
        return partial(BatchBuffers, file, start, stop, self.schema)


class IpcFormat(GroupFormat):
    name = "Arrow"

    def footer(self, file: File) -> Contents:
        start = file.read(0, min(file.size, len(_FILE_MARK))).tobytes()
        if not start:
            raise DataError("the file is empty.", path=file.name)
        if start.startswith(b"FEA1"):
            raise DataError(
                "this is Feather version 1. Save it again with a writer from 2020 or later.", path=file.name
            )
        is_stream = start != _FILE_MARK

        def build(folder: Path) -> None:
            found = _stream_messages(watched) if is_stream else _file_messages(watched)
            save_arrays(folder, messages=np.fromiter(found, _MESSAGE))

        with _blaming(
            file, "this is not an Arrow file, or it was cut short", struct.error, IndexError
        ) as watched:
            messages = cached("messages", CACHE_VERSION, build, load_arrays, files=[file])["messages"]
            schema = (
                pa.ipc.read_schema(_read(watched, messages[[0]])) if is_stream else _opened(watched).schema
            )
        return Contents(schema, is_stream, messages, messages[messages["kind"] == _RECORD_BATCH])

    def contents(self, file: File, footer: Contents) -> tuple[pa.Schema, Indices, int]:
        with _blaming(file, "its schema is damaged", ValueError):
            stored, classes = footer.schema, class_labels(footer.schema.metadata)
            schema = pa.schema(
                pa.field(f.name, takeable_type(f.type), True, classes.get(f.name)) for f in stored
            )
            list(leaf_fields(schema))  # which decodes the inner names too
        return schema, footer.batches["rows"].copy(), file.size

    def stored_schema(self, file: File, footer: Contents) -> pa.Schema:
        return footer.schema

    def column_bytes(self, file: File, footer: Contents, group: int) -> dict[str, int]:
        with _blaming(file, f"record batch {group} is damaged", struct.error, IndexError) as watched:
            return footer.buffers(watched, group)().sizes()

    def values(self, file: File, footer: Contents, group: int, keys: Keys, caches: bool) -> BatchValues:
        return BatchValues(footer.buffers(file, group), keys)

    def slab_rows(self, file: File, footer: Contents, group: int, columns: Columns) -> int:
        start, stop, _, rows, *_ = footer.batches[group].tolist()
        return rows_in_slab(rows, max(stop - start, 4 * rows * len(columns or footer.schema)))

    def slabs(
        self,
        file: File,
        footer: Contents,
        groups: list[int],
        columns: Columns,
        rows: int,
        coded: bool = False,
    ) -> Slabs:
        """A record batch can only be decoded whole, so threads that need a huge one share it."""
        first, key = footer.batches[groups[0]], (*groups, columns)
        with footer.lock if first["stop"] - first["start"] > _HUGE_BYTES else nullcontext():
            if (table := footer.in_use.get(key)) is None:
                table = footer.in_use[key] = _decoded(file, footer, groups, columns)
        yield from filter(len, table.to_batches(rows))


def _decoded(file: File, footer: Contents, groups: list[int], columns: Columns) -> pa.Table:
    # A name may have dots of its own, so a path may lie in the field of any of its beginnings.
    paths = (path.split(".") for path in columns or ())
    beginnings = {".".join(keys[: count + 1]) for keys in paths for count in range(len(keys))}
    wanted = [at for at, name in enumerate(footer.schema.names) if name in beginnings]
    options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
    problem = f"record batch {groups[0]}{' or a later one' * (len(groups) > 1)} is damaged"

    def is_wanted(keys: Keys) -> bool:
        around = (".".join(keys[:count]) for count in range(1, len(keys)))
        return columns is None or ".".join(keys) in beginnings or any(path in columns for path in around)

    # pyarrow reads all of a stream's batch, and all of a struct's fields.
    spares = any(
        not is_wanted(keys) and (footer.is_stream or is_wanted(keys[:1])) for keys in footer.of_bytes
    )
    with _blaming(file, problem, struct.error, IndexError) as watched:
        if spares:
            table = pa.ipc.open_stream(_lean(watched, footer, groups, is_wanted), options=options).read_all()
        elif footer.is_stream:
            table = pa.ipc.open_stream(_read(watched, _needed(footer, groups)), options=options).read_all()
        else:
            table = _file_batches(watched, groups, options)
        table.validate(full=True)  # pyarrow trusts the offsets in a file, and so would the core
        table = takeable(table)
    if spares and len(table):
        emptied = [keys for keys in footer.of_bytes if not is_wanted(keys)]
        table = pa.Table.from_batches(without(batch, emptied) for batch in table.to_batches())
    return combined(table)


def _lean(file: File, footer: Contents, groups: list[int], is_wanted: Callable[[Keys], bool]) -> pa.Buffer:
    """A stream of these batches, without the buffers of other columns."""
    own = dict(zip(footer.batches["start"][groups].tolist(), groups, strict=True))
    if footer.is_stream:
        parts, messages = [], _needed(footer, groups)
    else:
        known = footer.messages[footer.messages["kind"] == _DICTIONARY]
        parts, messages = [footer.schema.serialize()], np.concatenate([known, footer.batches[groups]])

    def read(span: tuple[int, int]) -> Any:
        start, stop = span
        return (
            footer.buffers(file, own[start])().message(is_wanted)
            if start in own
            else file.read(start, stop - start)
        )

    parts += overlapped(read, messages[["start", "stop"]].tolist(), file.concurrency)
    return pa.py_buffer(b"".join(parts))


def _file_batches(file: WatchedFile, groups: list[int], options: pa.ipc.IpcReadOptions) -> pa.Table:
    try:
        return pa.Table.from_batches(map(_opened(file, options).get_batch, groups))
    except OSError:
        if file.failure or not options.included_fields:
            raise
    # Older versions of pyarrow cannot pick columns from a file in the format of before Arrow 0.15.
    whole = _opened(file, pa.ipc.IpcReadOptions(use_threads=False))
    return pa.Table.from_batches(map(whole.get_batch, groups)).select(options.included_fields)


def _blaming(file: File, problem: str, *others: type[Exception]) -> AbstractContextManager[WatchedFile]:
    """Bad bytes give errors of every kind here: a damaged size even looks like a lack of memory."""
    return blaming(file, problem, pa.ArrowException, *others)


def _opened(file: File, options: pa.ipc.IpcReadOptions | None = None) -> pa.ipc.RecordBatchFileReader:
    return pa.ipc.open_file(pa.OSFile(file.path) if file.path else file.open(), options=options)


def _read(file: File, messages: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(file.read_ranges(messages["start"], messages["stop"] - messages["start"]))


def _needed(footer: Contents, groups: list[int]) -> NDArray[Any]:
    """A stream of these batches alone: the schema, and each dictionary from where it was last replaced."""
    batches, known = footer.batches[groups], footer.messages[footer.messages["kind"] == _DICTIONARY]
    known = known[known["start"] < batches["start"][-1]]
    earlier = known[(known["start"] < batches["start"][0]) & (known["extends"] == 0)]
    since = dict(earlier[["dictionary", "start"]].tolist())
    known = known[known["start"] >= [since.get(number, 0) for number in known["dictionary"].tolist()]]
    return np.sort(np.concatenate([footer.messages[:1], known, batches]), order="start")


# pyarrow tells neither where a batch lies nor how many rows it has without reading it, so the few numbers
# that say so are taken from the messages' flatbuffers. Fields are numbered as in Message.fbs and File.fbs.


def _stream_messages(file: File) -> Iterator[tuple[int, ...]]:
    """Without its closing mark, a stream that was cut between two batches would look whole."""
    start = 0
    while (message := _message(file, start))[2]:
        yield message
        start = message[1]
    if message[1] != file.size:
        raise DataError(f"more follows the end of the Arrow stream, at byte {message[1]:,}.", path=file.name)


def _file_messages(file: File) -> list[tuple[int, ...]]:
    """The dictionaries and batches that the footer lists. Only padding may lie between them and it."""
    _opened(file)  # which checks the footer
    size = number_at(file.read(file.size - 10, 4), 0, "<i")
    footer, messages = file.read(file.size - 10 - size, size), []
    for blocks in filter(None, (field_at(footer, followed(footer, 0), number) for number in (2, 3))):
        first = followed(footer, blocks)
        starts = (number_at(footer, first + 4 + 24 * at) for at in range(number_at(footer, first, "<I")))
        messages += [_message(file, start) for start in starts]
    if messages and max(stop for _, stop, *_ in messages) < file.size - 10 - size - _MOST_PADDING:
        raise DataError("its footer is damaged: it does not list the last batches.", path=file.name)
    return messages


def _message(file: File, start: int) -> tuple[int, ...]:
    """A `_MESSAGE`, whose kind is 0 for a stream's closing mark."""
    head = file.read(start, min(HEADER_BYTES, file.size - start)) if 0 <= start < file.size else b""
    skip = 8 if number_at(head, 0, "<i") == CONTINUATION else 4
    size, after = number_at(head, skip - 4, "<I"), start + skip
    if not size:
        return start, after, 0, 0, 0, 0
    if after + size > file.size:
        raise IndexError(f"the message at byte {start:,} is not whole")
    header = head[skip:] if skip + size <= len(head) else file.read(after, size)
    root = followed(header, 0)
    kind, body = value_of(header, root, 1, "B"), value_of(header, root, 3)
    inner = followed(header, field_at(header, root, 2) or size)
    first = value_of(header, inner, 0) if kind in (_DICTIONARY, _RECORD_BATCH) else 0
    if not (0 < kind <= _RECORD_BATCH and 0 <= body <= file.size - after - size and first >= 0):
        raise IndexError(f"the message at byte {start:,} is not whole")
    if kind == _DICTIONARY:
        return start, after + size + body, kind, 0, first, value_of(header, inner, 2, "B")
    return start, after + size + body, kind, first, 0, 0
