"""The text of a compressed file, as a `File` that is read where it lies."""

import math
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import printable, warn
from rowfeed.recent import Recent, per_process
from rowfeed.storage.cache import Draft, found
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.packed.frames import FRAME_BYTES
from rowfeed.storage.packed.spans import SpanIndex, SpanText, Survey, load_index, texts_of
from rowfeed.storage.sharing import Recipe
from rowfeed.storage.unpacking import (
    checked_packing,
    codec_name,
    opened_for_unpacking,
    readable_in_place,
    unpacked_stream,
)
from rowfeed.threads import in_turns

KEPT_BYTES = 24 << 20  # of text, in a process
_VERSION = 1  # of the index
_BYTES_AT_ONCE = 6 * FRAME_BYTES
_NEAR_BYTES = 32 << 10
_HOPELESS_WASTE = 100  # bytes unpacked for each that is used
_JUDGED_BYTES = 512 << 20


def readable_text(file: File, encoding: str | None = None) -> File:
    """The file's content as UTF-8, under the same name."""
    packing = checked_packing(file)
    return PackedFile(file, packing, codec_name(encoding)) if packing else readable_in_place(file, encoding)


class PackedFile(File):
    """Its index is made as far as it is read. So a first pass in order unpacks the file only once.

    Asking for `size` completes the index.
    """

    def __init__(self, original: File, packing: str, codec: str) -> None:
        self._original, self._packing, self._codec = original, packing, codec
        self.name, self.location, self.version = original.name, original.location, original.version
        self.concurrency, self.found_in = original.concurrency, original.found_in
        self._key, self._token = [_VERSION, FRAME_BYTES, codec], secrets.token_bytes(8)
        self._load = partial(load_index, file=original)
        self._index = found("spans", self._key, self._load, [original])
        self._survey: Survey | None = None
        self._draft: Draft | None = None
        self._lock = RLock()
        self._bytes_used = self._bytes_unpacked = 0
        self._has_warned = False

    @property
    def size(self) -> int:  # type: ignore[override]
        return int(self._starts(math.inf)[-1])

    @property
    def stored_size(self) -> int:
        return self._original.size

    @property
    def identity(self) -> str:
        return f"{self._original.identity}|{self._key}"

    @property
    def index_recipe(self) -> Recipe[SpanIndex]:
        def build(folder: Path) -> None:
            self._survey_to(math.inf)
            self._begun().save(folder)

        return Recipe("spans", self._key, build, self._load, [self._original])

    def adopt_index(self, write: Callable[[Path], object]) -> None:
        """Use the index that another process has made, which `write` puts into a folder."""
        with self._lock:
            self._index = self._index or replace(self.index_recipe, build=write).result()

    def reach(self, offset: int) -> int:
        return min(offset, int(self._starts(offset)[-1]))

    def has_bytes(self) -> bool:
        return super().has_bytes() if self._index else bool(self.head(1))

    def head(self, length: int) -> bytes:
        """Without beginning an index, which ten thousand shards could not all do at once."""
        if self._index:
            return super().head(length)
        with opened_for_unpacking(self._original, FRAME_BYTES) as stored:
            return unpacked_stream(stored, self.name, self._codec).read(length)

    def span_starts(self, start: int, stop: int) -> Indices:
        starts = self._starts(stop)
        return starts[slice(*starts.searchsorted([start, stop]))]

    def check_unchanged(self) -> None:
        self._original.check_unchanged()

    def check_whole(self) -> None:
        if self._survey:
            self._starts(math.inf)

    def _read_into(self, offsets: Indices, lengths: Indices, out: Bytes) -> int:
        ranges = np.column_stack([offsets, offsets + lengths, lengths.cumsum() - lengths])[lengths > 0]
        if (end := int(ranges[:, 1].max())) > (starts := self._starts(end))[-1]:
            return 0
        if not self.concurrency:
            self.check_unchanged()  # even if all that is wanted is in memory
        # A range is listed for each span that it touches.
        firsts = starts.searchsorted(ranges[:, 0], "right") - 1
        counts = starts.searchsorted(ranges[:, 1]) - firsts
        spans = _core.expand_ranges(firsts, counts)
        order = np.argsort(spans, kind="stable")
        spans, ranges = spans[order], np.repeat(ranges, counts, axis=0)[order]
        distinct, edges = np.unique(spans, return_index=True)
        wanted = dict(zip(distinct.tolist(), np.split(ranges, edges[1:]), strict=True))
        for span, text in self._texts(list(wanted), starts):
            own, start = wanted[span], int(starts[span])
            _core.copy_overlaps(text.own, start, own, out)
            _core.copy_overlaps(text.tail, start + len(text.own), own, out)
            if own[0, 0] > start + _NEAR_BYTES or own[-1, 1] < start + text.size - _NEAR_BYTES:
                self._keep(span, text)  # the rest of it may be asked for next
        self._bytes_used += len(out)
        self._warn_of_waste()
        return len(out)

    def _warn_of_waste(self) -> None:
        if self._bytes_unpacked < _JUDGED_BYTES:
            return
        is_hopeless = self._bytes_unpacked > _HOPELESS_WASTE * self._bytes_used
        self._bytes_used = self._bytes_unpacked = 0  # or the scan would outweigh all that follows
        if is_hopeless and not self._has_warned:
            self._has_warned = True
            warn(
                f"{printable(self.name)}: reading scattered rows of a compressed file is slow, as each costs "
                "half a megabyte or more. Use rf.Loader(data, shuffle=True), or data.cache() for any order."
            )

    def _texts(self, spans: list[int], starts: Indices) -> Iterator[tuple[int, SpanText]]:
        lacking = []
        for span in spans:
            if text := _recent().get((self._token, span)):
                yield span, text
            else:
                lacking.append(span)
        sizes = [int(starts[span + 1] - starts[span]) for span in lacking]
        self._bytes_unpacked += sum(sizes)
        for some in in_turns(lacking, sizes, _BYTES_AT_ONCE):
            texts = texts_of(self._notes(np.array(some)), self._original, self._packing)
            yield from zip(some, texts, strict=True)

    def _keep(self, span: int, text: SpanText) -> None:
        _recent().put((self._token, span), text, max(text.size, FRAME_BYTES // 4))

    def _notes(self, spans: Indices) -> list[Bytes]:
        if self._index:
            return self._index.notes_of(spans)
        with self._lock:
            return (self._index or self._begun().so_far()).notes_of(spans)

    def _starts(self, offset: float) -> Indices:
        """Those of the spans up to `offset` at least, and then where the last of them ends."""
        if (survey := self._survey) and survey.starts[-1] >= offset:
            return survey.starts
        if self._index:
            return self._index.starts
        with self._lock:
            if not self._index and offset < math.inf and self._survey_to(offset):
                return self._begun().starts
            self._index = self._index or self._completed()
            return self._index.starts

    def _begun(self) -> Survey:
        if self._survey is None:
            self._draft = Draft("spans", self._key, [self._original])
            self._survey = Survey(self._original, self._packing, self._codec, self._draft.path)
        return self._survey

    def _survey_to(self, offset: float) -> bool:
        """False if the text ends before that."""
        survey = self._begun()
        try:
            with suppress(StopIteration):
                while survey.starts[-1] < offset:
                    self._keep(len(survey.starts) - 1, next(survey))
        except BaseException:
            self._end_survey()  # or it would go on as if the text had ended here
            raise
        return bool(survey.starts[-1] >= offset)

    def _completed(self) -> SpanIndex:
        try:
            return self.index_recipe.result()
        finally:
            self._end_survey()

    def _end_survey(self) -> None:
        if self._survey:
            self._survey.close()
        self._survey = self._draft = None

    def __getstate__(self) -> dict[str, Any]:
        self._starts(math.inf)
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())


@per_process
def _recent() -> Recent[SpanText]:
    return Recent(KEPT_BYTES)
