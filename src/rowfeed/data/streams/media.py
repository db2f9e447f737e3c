"""The last stage of a stream that has pictures or clips: decoding them, in the order of delivery."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Arrays, Seeds, allocate, take
from rowfeed.batch.pictures import PictureSamples, but_image, originals
from rowfeed.batch.rows import ArrayRows, RowBuffer, SampleRows
from rowfeed.data.streams.late_faults import Decoded, LateFault
from rowfeed.data.streams.source import Cursor, Position, StreamPass
from rowfeed.order.seeds import derive
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault
from rowfeed.schema.ops.cells import Cells
from rowfeed.stages import stage
from rowfeed.table.bad_rows import LocatedFault, located
from rowfeed.table.sampled import Tally
from rowfeed.table.table import RowLocation
from rowfeed.table.waiting_files import ROW_ID, WaitingFiles
from rowfeed.threads import ordered_map

_ROWS_AT_ONCE = 16  # positions refer to such pieces


@dataclass(frozen=True)
class MediaDecoding:
    """`locate` places a row by its id. With `gives_pictures`, rows are samples for a user's transform."""

    decoder: Decoder
    locate: Callable[[int], RowLocation]
    augments: bool
    gives_pictures: bool

    def pieces(self, cursor: Cursor, stream_pass: StreamPass, tallies: deque[Tally]) -> Generator[Decoded]:
        """`tallies` fills as `cursor` reads, with the columns that are kept beside predictions."""
        waiting, kept = WaitingFiles(self.decoder), Tally()

        def jobs() -> Iterator[tuple[Arrays, Position]]:
            while rows := cursor.take_ready(_ROWS_AT_ONCE):
                yield cast(ArrayRows, rows).arrays, cursor.place

        threads = max(stream_pass.threads, self.decoder.root.concurrency(""))
        decode = partial(self._decoded, waiting, derive(stream_pass.seed, "augment"))
        with cursor, closing(ordered_map(decode, jobs(), threads)) as results:
            for piece in results:
                yield piece._replace(tally=_inputs_of(piece.tally.skipped, _gathered(kept, tallies)))
        if _gathered(kept, tallies).skipped:
            yield Decoded(SampleRows([]), [], cursor.place, Tally(inputs=kept.inputs, skipped=kept.skipped))

    def _decoded(self, waiting: WaitingFiles, seed: int, job: tuple[Arrays, Position]) -> Decoded:
        (arrays, cells), ids, after = waiting.parted(job[0]), job[0][ROW_ID], job[1]
        seeds = _core.hash_indices(ids, seed) if self.augments else None
        with stage("decode", len(ids)):
            make = self._as_samples if self.gives_pictures else self._as_arrays
            rows, faults = make(waiting.last, arrays, cells, seeds)
        late = []
        for fault in faults:
            message, row = waiting.last.message(fault, cells), int(ids[fault.row])
            where = located(fault, self.locate(row), message)
            late.append(LateFault((fault.path or where.location.path, row), message, partial(_same, where)))
        return Decoded(rows, late, after, Tally(skipped=_marked(len(ids), faults).tolist()))

    def _as_arrays(
        self, decoder: Decoder, arrays: Arrays, cells: Cells, seeds: Seeds
    ) -> tuple[RowBuffer, list[Fault]]:
        arrays, faults = _with_decoded(decoder, arrays, cells, seeds)
        arrays = {name: arrays[name] for name in self.decoder.fields()}
        good = np.flatnonzero(~_marked(len(cells.native), faults))
        return ArrayRows(take(arrays, good) if faults else arrays), faults

    def _as_samples(
        self, decoder: Decoder, arrays: Arrays, cells: Cells, seeds: Seeds
    ) -> tuple[RowBuffer, list[Fault]]:
        image = decoder.schema.image
        assert image
        arrays, faults = _with_decoded(decoder.of(but_image(decoder.schema.features)), arrays, cells, seeds)
        pictures = list(originals(image, decoder, cells, seeds))
        faults = sorted({one.row: one for one in (*faults, *pictures) if isinstance(one, Fault)}.values())
        samples = PictureSamples(self.decoder.schema.features, arrays)
        good = np.flatnonzero(~_marked(len(pictures), faults)).tolist()
        return SampleRows([samples.sample(row, pictures[row]) for row in good]), faults


def _with_decoded(decoder: Decoder, arrays: Arrays, cells: Cells, seeds: Seeds) -> tuple[Arrays, list[Fault]]:
    out = allocate(decoder.fields(), len(cells.native))
    faults = decoder.decode(cells, out, seeds)
    return arrays | out, faults


def _marked(count: int, faults: list[Fault]) -> NDArray[np.bool_]:
    return np.isin(np.arange(count), [fault.row for fault in faults])


def _same(where: LocatedFault) -> LocatedFault:
    return where


def _gathered(kept: Tally, tallies: deque[Tally]) -> Tally:
    while tallies:
        kept.add(tallies.popleft())
    return kept


def _inputs_of(are_bad: list[bool], kept: Tally) -> Tally:
    """Take a piece's rows out of `kept`, with those among them that were skipped before."""
    skipped: list[bool] = []
    for is_bad in are_bad if kept.skipped else ():
        skipped += [True] * (kept.skipped.index(False, len(skipped)) - len(skipped)) + [is_bad]
    inputs = kept.inputs[: len(skipped)]
    del kept.inputs[: len(skipped)], kept.skipped[: len(skipped)]
    return Tally(inputs=inputs, skipped=skipped)
