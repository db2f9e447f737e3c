"""The column chunks that a Parquet file's footer lists, and how pyarrow is to read them."""

from typing import TypeAlias

import pyarrow.parquet as pq

from rowfeed.formats.arrow.row_groups import Columns, blaming
from rowfeed.storage.file import File

Footer: TypeAlias = pq.FileMetaData
READ_OPTIONS = {
    "pre_buffer": False,
    "coerce_int96_timestamp_unit": "us",  # nanoseconds would wrap round after the year 2262
    "page_checksum_verification": True,
}


def chunk_numbers(file: File, footer: Footer, group: int, columns: Columns) -> list[int]:
    numbers, chunk = range(footer.num_columns), footer.row_group(group).column
    if columns is None:
        return list(numbers)
    wanted = set(columns)

    def is_wanted(path: str) -> bool:
        return path in wanted or ("." in path and is_wanted(path.rpartition(".")[0]))

    with blaming(file, "its footer is damaged"):
        return [number for number in numbers if is_wanted(chunk(number).path_in_schema)]


def is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    """A writer gives a dictionary up once it is large, and plain text takes four bytes a value and more."""
    is_text = chunk.physical_type == "BYTE_ARRAY" and "." not in chunk.path_in_schema
    return is_text and chunk.has_dictionary_page and chunk.total_uncompressed_size < 4 * chunk.num_values


def extent(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(filter(None, (chunk.data_page_offset, chunk.dictionary_page_offset)), default=0)
    return start, start + chunk.total_compressed_size
