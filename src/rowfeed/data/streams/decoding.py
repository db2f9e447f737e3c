"""What all streams of tables share: a decoder from a sample, and a policy for the rows that break it."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Sequence
from copy import copy
from typing import Generic, Self, TypeVar

from rowfeed.batch.pictures import gets_pictures
from rowfeed.data.streams.late_faults import Decoded, FaultLog
from rowfeed.data.streams.media import MediaDecoding
from rowfeed.data.streams.source import Chunks, Cursor, Position, StreamPass, StreamSource
from rowfeed.table.bad_rows import OnError
from rowfeed.table.sampled import SampledDecoder, Tally
from rowfeed.table.table import RowLocation

Decoder = TypeVar("Decoder", bound=SampledDecoder)


class DecodingSource(StreamSource, Generic[Decoder]):
    _augments, _gives_pictures = True, False

    def __init__(self, decoder: Decoder, on_error: OnError, digest: str) -> None:
        """`digest` is a fingerprint of the input."""
        self._on_error, self._digest = on_error, digest
        self._use(decoder)

    @abstractmethod
    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]: ...

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        if not self.schema.media_columns:
            return self._stored_chunks(stream_pass, position)
        stored, tallies = copy(self), deque[Tally]()
        stored._faults = self._faults.telling(tallies.append)
        media = MediaDecoding(self.decoder.decoder, self._location, self._augments, self._gives_pictures)
        pieces = media.pieces(Cursor(stored._stored_chunks, stream_pass, position), stream_pass, tallies)
        return self._faults.unfiltered().settled(pieces, stream_pass, position)

    def _stored_chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        """The rows in their final order, with any pictures and clips still as they are stored."""
        return self._faults.settled(self._pieces(stream_pass, position), stream_pass, position)

    def _location(self, row_id: int) -> RowLocation:
        """For a broken picture or clip that has no name of its own."""
        return RowLocation(self.name, None)

    def without_augmentation(self) -> Self:
        changed = copy(self)
        changed._augments = False
        return changed

    def for_transform(self, is_given: bool) -> Self:
        changed = copy(self)
        changed._gives_pictures = is_given and gets_pictures(self.schema)
        return changed

    def with_decoder(self, decoder: Decoder) -> Self:
        changed = copy(self)
        changed._use(decoder)
        return changed

    def keeping(self, names: Sequence[str], receive: Callable[[Tally], None]) -> Self:
        """These rows, whose columns `names` go to `receive` in their order, before the rows come."""
        changed = copy(self)
        changed.decoder, changed._faults = self.decoder.keeping(names), self._faults.telling(receive)
        return changed

    def _use(self, decoder: Decoder) -> None:
        self.decoder, self._faults = decoder, FaultLog(self._on_error, self.name, decoder.filters)
        self.schema, self.bad_rows = decoder.decoder.schema, self._faults.bad_rows
        self.fingerprint = f"{self._digest}, {decoder.key}"

    def __copy__(self) -> Self:
        """A pipe leaves its content out of a pickle, and not out of a copy."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other
