"""The footer of a file that is made up of pages of a real one. Fields are numbered as in parquet.thrift."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from rowfeed.errors import DataError
from rowfeed.formats.parquet.chunks import Footer
from rowfeed.formats.parquet.pages import CODECS
from rowfeed.formats.parquet.thrift import (
    BINARY,
    I32,
    I64,
    LIST,
    STRUCT,
    Reader,
    Value,
    binary,
    field,
    integer,
    listed,
    struct,
)
from rowfeed.storage.file import Bytes, File

MAGIC = b"PAR1"
_TYPES = ("BOOLEAN", "INT32", "INT64", "INT96", "FLOAT", "DOUBLE", "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")
_SCHEMA_FIELD, _SCHEMA_BYTES = 2, 16 << 10
_ARROW_SCHEMA = b"ARROW:schema"
_CHUNK_BEGINNING = field(2, integer(I64, 0)) + field(1, Value(STRUCT, b""))


class Placement(NamedTuple):
    """A column chunk of `size` bytes from `offset` on, which begin with any dictionary."""

    offset: int = len(MAGIC)
    dictionary_bytes: int = 0
    size: int = 0
    values: int = 0

    def stored(self, rows: int) -> bytes:
        """The rest of its description. pyarrow 17 reads as many rows as some other column has values."""
        facts = field(1, integer(I64, max(self.values, rows)))
        facts += 2 * field(1, integer(I64, self.size))  # unpacked, which is not looked at, and as stored
        facts += field(2, integer(I64, self.offset + self.dictionary_bytes))
        if self.dictionary_bytes:
            facts += field(2, integer(I64, self.offset))
        return facts + b"\0\0"


class MadeUpFooter:
    """It has the real file's schema, and one row group."""

    def __init__(self, footer: Footer, group: int, schema: bytes) -> None:
        self.columns = footer.num_columns
        # The encodings and the path are required, but pyarrow does not look at them.
        self._beginnings = [
            _CHUNK_BEGINNING
            + field(1, integer(I32, _TYPES.index(chunk.physical_type)))
            + field(1, listed(I32, []))
            + field(1, listed(BINARY, []))
            + field(1, integer(I32, CODECS.get(chunk.compression, (0,))[0]))
            for chunk in map(footer.row_group(group).column, range(self.columns))
        ]
        # The stored Arrow schema has time zones and the like, and the writer's name selects pyarrow's fixes.
        arrow_schema = (footer.metadata or {}).get(_ARROW_SCHEMA, b"")
        pairs = [struct({1: binary(_ARROW_SCHEMA), 2: binary(arrow_schema)})] if arrow_schema else []
        self._before = {1: integer(I32, 1), _SCHEMA_FIELD: Value(LIST, schema)}
        self._after = {5: listed(STRUCT, pairs), 6: binary((footer.created_by or "").encode())}
        self.nbytes = len(schema) + len(arrow_schema) + 256 * self.columns

    def with_chunks(self, chunks: Mapping[int, Placement], rows: int) -> bytes:
        """All that follows the pages. The other columns are empty."""
        empty = Placement().stored(rows)
        every = [
            Value(STRUCT, beginning + (chunks[number].stored(rows) if number in chunks else empty))
            for number, beginning in enumerate(self._beginnings)
        ]
        group = struct({1: listed(STRUCT, every), 2: integer(I64, 0), 3: integer(I64, rows)})
        footer = struct({**self._before, 3: integer(I64, rows), 4: listed(STRUCT, [group]), **self._after})
        return footer.stored + len(footer.stored).to_bytes(4, "little") + MAGIC


def stored_schema(file: File) -> Bytes:
    """As the footer has it. It comes before the row groups, which are not worth reading."""
    end = file.size - 4 - len(MAGIC)
    size, length = int.from_bytes(file.read(end, 4).data, "little"), _SCHEMA_BYTES
    while True:
        stored = file.read(end - size, min(length, size))
        reader = Reader(stored.data)
        with suppress(IndexError):
            for number, kind in reader.fields():
                start = reader.position
                reader.value(kind)
                if number == _SCHEMA_FIELD:
                    return stored[start : reader.position]
        if length >= size:
            raise DataError("its footer is damaged.", path=file.name)
        length *= 8
