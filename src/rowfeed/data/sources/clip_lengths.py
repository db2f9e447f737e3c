"""The lengths of whole clips, from their headers. A window of decoded ones would hold too few to bucket."""

from typing import Self

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.data.sources.decoded import DecodedSource
from rowfeed.schema.features.media.audio import FIELD
from rowfeed.schema.schema import Schema
from rowfeed.table.source import Source, TableSource, clip_sizes
from rowfeed.threads import default_threads, ordered_map

_CLIPS_AT_ONCE = 16


class ClipLengths:
    """Each header is read once, and later epochs use what it said."""

    def __init__(self, source: TableSource | DecodedSource, threads: int | None) -> None:
        self._source, self._threads = source, threads or max(default_threads(), source.layout.concurrency)
        self._known = np.zeros(len(source), np.uint32)  # whose pages cost nothing until they are written

    @classmethod
    def of(cls, source: Source, schema: Schema, threads: int | None) -> Self | None:
        """None without whole clips, and where one header would cost a whole block."""
        if schema.audio is None or schema.audio.duration or source.layout.whole_blocks:
            return None
        return cls(source, threads) if isinstance(source, TableSource | DecodedSource) else None

    def __call__(self, rows: Indices) -> Indices:
        if len(new := np.unique(rows[self._known[rows] == 0])):
            runs = np.array_split(new, min(len(new), max(self._threads, len(new) // _CLIPS_AT_ONCE)))
            self._known[new] = np.concatenate([*ordered_map(self._read, runs, self._threads)])
        return self._known[rows].astype(np.int64)

    def _read(self, rows: Indices) -> Indices:
        source = self._source
        if isinstance(source, DecodedSource):
            return source.lengths(rows, FIELD)
        return clip_sizes(source.table, source.decoder, rows)[:, 0]
