"""Opening a table of chats. One pass finds the bad rows, and leaves the others' ids in the cache."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed import __version__, _core
from rowfeed.arrays import Arrays, Indices, Ragged, Seeds
from rowfeed.errors import DataError, counted, place, printable, warn
from rowfeed.order.layout import BLOCK_BYTES, Layout
from rowfeed.order.views import RowView
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.chat import Chat
from rowfeed.schema.infer.roles import Role
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.local import CachedFile
from rowfeed.storage.sharing import Pieces, Recipe, cached_together
from rowfeed.storage.sharing.messages import packed_arrays, unpacked_arrays
from rowfeed.table.bad_rows import BadRows, Checker, OnError, skipping_report
from rowfeed.table.source import Report, TableSource
from rowfeed.table.table import CACHE_VERSION, Pass, RowLocation, Table, TableFiles, load_arrays, save_arrays
from rowfeed.table.token_store import TokenStore
from rowfeed.threads import usable_cores

_MOST_THREADS = 3  # templates hold the GIL, and the tokenizer has threads of its own
_ID, _OFFSET = np.dtype("<i4"), np.dtype("<i8")
_NEAR_BYTES = 2048  # reading this much more costs less than another system call


class ChatRequest(NamedTuple):
    """`names` are those that the columns of its chats may have. `feature` chooses among a table's."""

    names: tuple[str, ...]
    feature: Callable[[ColumnNames], Chat]


def open_chats(files: TableFiles, request: ChatRequest, on_error: OnError) -> TableSource:
    """A source whose chats have not been looked at."""
    columns = files.column_names
    chat = request.feature(columns)
    if isinstance(files, Table) and files.is_sample:
        table = files
    else:
        table = files.scan(SummaryRequest({}, (), files.spelling), on_error.skips)[0]
    if not len(table):
        raise DataError("there are no rows of data.", path=files.name)
    roles = dict.fromkeys(columns.names, Role("left out", "it is no part of the chat"))
    report = Report(files.description, roles | dict.fromkeys(chat.columns, Role("text")), {})
    decoder = Decoder(Schema(features=[chat], columns=columns.names), columns.positions)
    return TableSource(table, decoder, table.fingerprint, report=report)


def tokenized(source: TableSource, on_error: OnError) -> TableSource:
    """`source` with its bad rows settled, and its ids at hand."""
    table, chat = source.table, source.decoder.schema.feature(Chat)
    assert chat
    checker = Checker(table, source.decoder, on_error.skips)

    def settle(bad: Indices) -> str:
        (first,) = checker.explain(bad[:1])
        if not on_error.skips:
            raise first.error()
        return skipping_report(first, len(bad), len(table.kept), on_error.max_bad_fraction)

    if len(table.broken) and not on_error.skips:
        settle(table.broken)
    decoded = _decoding(source, chat)
    recipe = Recipe(
        "chats",
        [CACHE_VERSION, __version__, source.key, table.kept.key],
        lambda folder: _write_ids(folder, decoded, None if on_error.skips else settle),
        lambda folder: ChatTable(table, chat, folder),
        table.files,
        passes=[decoded],
        strictness=on_error.skips,
    )
    (store,) = cached_together([recipe])
    if len(store.bad):
        warn(settle(store.bad))
    if store.cut_count:
        (first,) = table.locations(np.array([store.first_cut]))
        report = cut_report(table.name, chat.limit, store.cut_count, len(table.kept) - len(store.bad))
        warn(f"{report} The first: {place(*first, None)}.")
    bad_rows = BadRows(checker, store.bad) if len(store.bad) else ()
    return ChatSource(store, source.decoder, source.fingerprint, store.bad, bad_rows, report=source.report)


def cut_report(name: str, limit: str, count: int, rows: int) -> str:
    return (
        f"{printable(name)}: {limit} cuts off some of the answers in {count:,} of "
        f"{counted(rows, 'chat')}. Pass a larger {limit.partition('=')[0]}= to learn all of them."
    )


def _decoding(source: TableSource, chat: Chat) -> Pieces[tuple[Indices, Cells], list[NDArray[Any]]]:
    """For each part of the kept rows: its ids, each chat's count of them, its bad rows and its cut ones."""
    table, decoder = source.table, source.decoder

    def parts(runs: Iterable[Indices]) -> Iterator[tuple[Indices, Cells]]:
        return (part for run in runs for part in table.numbered_cells(run, decoder.columns))

    def decode(part: tuple[Indices, Cells]) -> list[NDArray[Any]]:
        (rows, cells), arrays = part, Arrays()
        bad = rows[[fault.row for fault in decoder.decode(cells, arrays)]]
        tokens = _in_turns([arrays[name] for name in chat.field_names])
        return [tokens.values.astype(_ID, copy=False), tokens.lengths, bad, rows[chat.partly_cut(arrays)]]

    def pieces() -> Iterator[Iterator[tuple[Indices, Cells]]]:
        return map(parts, table.pieces(table.kept, decoder.columns))

    return Pieces(decode, pieces, packed_arrays, unpacked_arrays, min(usable_cores(), _MOST_THREADS))


def _write_ids(folder: Path, decoding: Pieces[Any, Any], refuse: Callable[[Indices], Any] | None) -> None:
    """The ids of each kept row's chats, end to end, and where each chat starts."""
    bad, total, cut_count, first_cut = [np.empty(0, np.int64)], 0, 0, 0
    decoded = decoding.results()
    with closing(decoded), (folder / "ids").open("wb") as ids, (folder / "offsets").open("wb") as offsets:
        offsets.write(np.zeros(1, _OFFSET).data)
        for tokens, lengths, faulty, cut in decoded:
            if len(faulty) and refuse:
                refuse(faulty)
            ids.write(tokens.data)
            offsets.write((total + np.cumsum(lengths)).astype(_OFFSET).data)
            bad.append(faulty)
            first_cut = int(cut[0]) if len(cut) and not cut_count else first_cut
            total, cut_count = total + len(tokens), cut_count + len(cut)
    save_arrays(folder, bad=np.concatenate(bad), cut=[cut_count, first_cut])


def _in_turns(sides: Sequence[Ragged]) -> Ragged:
    """The first row of each, then the second of each, and so on, end to end."""
    if not sides[1:]:
        return sides[0]
    shifts = np.cumsum([0, *(len(side.values) for side in sides)])
    starts = np.column_stack([side.starts + shift for side, shift in zip(sides, shifts, strict=False)])
    lengths = np.column_stack([side.lengths for side in sides])
    return Ragged(np.concatenate([side.values for side in sides]), starts.ravel(), lengths.ravel()).compact()


class ChatTable(TokenStore):
    """The rows of `inner`, whose ids lie in a cache entry. It keeps nothing in memory for a good row."""

    def __init__(self, inner: Table, chat: Chat, folder: Path) -> None:
        self.inner, self._sides = inner, len(chat.sides)
        self.name, self.columns, self.spelling = inner.name, inner.columns, inner.spelling
        self.files, self.fingerprint, self.key = inner.files, inner.fingerprint, inner.key
        self.description, self.broken = inner.description, inner.broken
        self.stores_numbers = inner.stores_numbers
        self._ids, self._offsets = CachedFile(folder / "ids"), CachedFile(folder / "offsets")
        found = load_arrays(folder)
        self.bad: Indices = found["bad"]
        self.cut_count, self.first_cut = found["cut"].tolist()
        # Ids are read from anywhere alike, whatever blocks the files have.
        row_bytes = max(1.0, self._ids.size / len(inner.kept))
        self.layout = Layout((len(inner),), (max(1, int(BLOCK_BYTES / row_bytes)),), row_bytes)

    def __len__(self) -> int:
        return len(self.inner)

    def ids(self, rows: Indices) -> list[Ragged]:
        """For each of a row's chats."""
        bounds = self._bounds(rows)
        values, starts = _ranges(self._ids, _ID, bounds[:, 0], bounds[:, -1])
        shifts, lengths = (bounds - bounds[:, :1]).T, np.diff(bounds).T.copy()
        return [Ragged(values, starts + shifts[side], lengths[side]) for side in range(self._sides)]

    def token_counts(self, rows: Indices) -> Indices:
        """Of the longer chat, where a row has two."""
        counts: Indices = np.diff(self._bounds(rows)).max(axis=1)
        return counts

    def token_spans(self, rows: Indices, starts: Indices, counts: Indices) -> NDArray[Any]:
        firsts = self._bounds(rows)[:, 0] + starts
        return self._ids.read_ranges(firsts * _ID.itemsize, counts * _ID.itemsize).view(_ID)

    def _bounds(self, rows: Indices) -> Indices:
        """[rows, sides + 1]"""
        firsts = self.kept.rank(rows) * self._sides
        values, starts = _ranges(self._offsets, _OFFSET, firsts, firsts + self._sides + 1)
        bounds: Indices = values[starts[:, None] + np.arange(self._sides + 1)]
        return bounds

    @property
    def kept(self) -> RowView:
        return self.inner.kept

    @property
    def threads(self) -> int:
        return self.inner.threads

    @property
    def column_names(self) -> ColumnNames:
        return self.inner.column_names

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        return self.inner.cells(rows, columns)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        return self.inner.records(rows, columns)

    def locations(self, rows: Indices) -> list[RowLocation]:
        return self.inner.locations(rows)

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        return self.inner.runs(rows, columns)

    def pieces(self, rows: RowView, columns: Collection[int]) -> Iterable[Iterable[Indices]]:
        return self.inner.pieces(rows, columns)

    def summarize(self, rows: RowView, request: SummaryRequest) -> _core.Summary:
        return self.inner.summarize(rows, request)

    def remembered(
        self, kind: str, key: Any, columns: Collection[int], compute: Callable[[], bytes], *passes: Pass
    ) -> bytes:
        return self.inner.remembered(kind, key, columns, compute, *passes)


def _ranges(file: CachedFile, dtype: np.dtype[Any], starts: Indices, ends: Indices) -> tuple[Any, Indices]:
    """Values that hold these ascending ranges of a file's, and where each range starts in them."""
    size = dtype.itemsize
    offsets, lengths, places = _core.coalesce(starts * size, ends * size, _NEAR_BYTES)
    return file.read_ranges(offsets, lengths).view(dtype), places // size


@dataclass(frozen=True, eq=False)
class ChatSource(TableSource):
    """It reads the ids that opening left, and renders nothing."""

    table: ChatTable

    def read(self, rows: Indices, out: Arrays, seeds: Seeds = None) -> None:
        out.update(zip(self.fields, self.table.ids(rows), strict=True))
