"""Some rows from within a row group. pyarrow cannot skip, so it is given a file made up of their pages."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.row_groups import blaming
from rowfeed.formats.arrow.takeable import takeable
from rowfeed.formats.parquet.chunks import READ_OPTIONS, Footer, extent, is_coded
from rowfeed.formats.parquet.footers import MAGIC, MadeUpFooter, Placement, stored_schema
from rowfeed.formats.parquet.pages import CODECS, CODED, OFFSET, ROW, VALUES, page_tables
from rowfeed.order.shares import Span
from rowfeed.storage.cache import cached
from rowfeed.storage.file import File
from rowfeed.table.table import CACHE_VERSION, load_arrays, save_arrays
from rowfeed.threads import in_turns

_EXCERPT_BYTES, _BYTES_A_COLUMN = 5 << 20, 64 << 10  # each excerpt's footer lists every column


class _Piece(NamedTuple):
    """The pages of one column that hold some runs of rows. The first range is its dictionary, or empty."""

    number: int
    offsets: list[int]
    lengths: list[int]
    values: int
    rows: int
    places: list[int]  # of each run's first row, among these rows


def paged_group(
    file: File, footer: Footer, group: int, numbers: list[int], caches: bool
) -> "PagedGroup | None":
    """The chunks of these `numbers`, if they can be entered."""
    chunks = [footer.row_group(group).column(number) for number in numbers]
    if not all(chunk.compression in CODECS and chunk.total_compressed_size > 0 for chunk in chunks):
        return None

    def find() -> dict[str, Any]:
        tables = page_tables(file, footer, group, numbers) or [np.empty(0, np.int64)]
        return {"pages": np.concatenate(tables), "schema": stored_schema(file)}

    def build(folder: Path) -> None:
        save_arrays(folder, **find())

    key = [CACHE_VERSION, group, numbers]
    found = cached("pages", key, build, load_arrays, files=[file]) if caches else find()
    if not len(found["pages"]):
        return None
    made_up = MadeUpFooter(footer, group, found["schema"].tobytes())
    return PagedGroup(file, group, dict(zip(numbers, chunks, strict=True)), found["pages"], made_up)


class PagedGroup:
    """`pages` are the tables of `chunks`, end to end. pyarrow's footer, which may be large, is not kept."""

    def __init__(
        self, file: File, group: int, chunks: dict[int, Any], pages: Indices, footer: MadeUpFooter
    ) -> None:
        self._file, self._group, self._pages, self._footer = file, group, pages, footer
        self._numbers, self._coded = list(chunks), [number for number in chunks if is_coded(chunks[number])]
        self._starts = np.array([extent(chunk)[0] for chunk in chunks.values()])
        is_first = pages[:, ROW] == 0
        self._dictionary_bytes = pages[is_first, OFFSET] - self._starts
        # With each column's rows numbered on from the last one's, one search serves all columns.
        step = pages[-1, ROW] + 1
        self._keys, self._bases = (
            pages[:, ROW] + step * (is_first.cumsum() - 1),
            step * np.arange(len(chunks)),
        )
        sizes = np.diff(pages, axis=0)[~is_first[1:]]
        self.entry_rows = int(np.average(sizes[:, ROW], weights=sizes[:, OFFSET]))
        self.nbytes = 2 * pages.nbytes + footer.nbytes

    def read(self, runs: Sequence[Span], coded: bool) -> list[pa.RecordBatch]:
        """A few columns at a time, since each may bring a dictionary far larger than these rows."""
        pieces = self._pieces(*np.array(runs).T)
        budget = max(_EXCERPT_BYTES, _BYTES_A_COLUMN * self._footer.columns)
        parts: list[list[pa.RecordBatch]] = [[] for _ in runs]
        for some in in_turns(pieces, [sum(piece.lengths) for piece in pieces], budget):
            for places, batch in self._decoded(some, coded):
                for own, place, (start, stop) in zip(parts, places, runs, strict=True):
                    own.append(batch.slice(place, stop - start))
        named = (
            [pair for part in own for pair in zip(part.schema.names, part.columns, strict=True)]
            for own in parts
        )
        return [pa.record_batch(_merged(pairs)) for pairs in named]

    def _pieces(self, starts: Indices, stops: Indices) -> list[_Piece]:
        firsts = self._keys.searchsorted(self._bases[:, None] + starts, "right") - 1  # [columns, runs]
        lasts = self._keys.searchsorted(self._bases[:, None] + stops)
        firsts[:, 1:] = np.maximum(firsts[:, 1:], lasts[:, :-1])  # two runs may share a page
        first = self._pages[firsts]
        sizes = self._pages[lasts] - first
        totals = sizes.sum(axis=1)
        facts = (
            np.column_stack([self._starts, first[..., OFFSET]]),
            np.column_stack([self._dictionary_bytes * (totals[:, CODED] > 0), sizes[..., OFFSET]]),
            totals[:, VALUES],
            totals[:, ROW],
            sizes[..., ROW].cumsum(axis=1) - sizes[..., ROW] + starts - first[..., ROW],
        )
        return list(map(_Piece, self._numbers, *(fact.tolist() for fact in facts)))

    def _decoded(self, pieces: Sequence[_Piece], coded: bool) -> Iterator[tuple[list[int], pa.RecordBatch]]:
        """The columns whose pages hold the same rows, with the places of the runs among those."""
        chunks, size = {}, len(MAGIC)
        alike: dict[tuple[int, ...], list[int]] = {}
        for number, _, lengths, values, rows, places in pieces:
            chunks[number] = Placement(size, lengths[0], sum(lengths), values)
            size += sum(lengths)
            alike.setdefault((rows, *places), []).append(number)
        ending = self._footer.with_chunks(chunks, max(piece.rows for piece in pieces))
        content = np.empty(size + len(ending), np.uint8)
        content.data[: len(MAGIC)], content.data[size:] = MAGIC, ending
        ranges = np.array([(piece.offsets, piece.lengths) for piece in pieces])
        self._file.read_ranges(ranges[:, 0].ravel(), ranges[:, 1].ravel(), content[len(MAGIC) :])
        problem, reader = f"row group {self._group} is damaged", pq.ParquetReader()
        with blaming(self._file, problem):
            reader.open(
                pa.BufferReader(pa.py_buffer(content)), read_dictionary=self._coded * coded, **READ_OPTIONS
            )
            for (rows, *places), numbers in alike.items():
                table = reader.read_row_group(0, numbers, use_threads=False)
                if len(table) != rows:
                    raise DataError(
                        f"{problem}: its pages have other rows than they say.", path=self._file.name
                    )
                (batch,) = takeable(table).combine_chunks().to_batches()
                yield places, batch


def _merged(columns: list[tuple[str, pa.Array]]) -> dict[str, pa.Array]:
    """Fields of one struct that were read apart come together again."""
    whole: dict[str, pa.Array] = {}
    for name, array in columns:
        if (known := whole.get(name)) is not None:
            fields = _merged(
                [(field.name, own.field(field.name)) for own in (known, array) for field in own.type]
            )
            array = pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=array.is_null())
        whole[name] = array
    return whole
