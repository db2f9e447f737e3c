"""`Stream.split`: each row's part follows from the row alone, so no epoch, rank or worker changes it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import isclose
from numbers import Real
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.batch.rows import BatchRows, SampleRows
from rowfeed.data.cuts import cut_values, part_numbers
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.data.streams.source import Chunk, Chunks, Position, StreamPass, StreamSource
from rowfeed.errors import listed, printable
from rowfeed.order.seeds import derive
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.ops.typed import TypedColumn, native_column, null_rows, typed_rows
from rowfeed.schema.values import Spelling, conventions
from rowfeed.table.sampled import Selection
from rowfeed.table.source import TableSource
from rowfeed.table.typed_columns import columns_of, typed_reader

_GROUP_BUCKETS = 1 << 62


@dataclass(frozen=True)
class Share:
    """The rows whose hash, as a fraction, lies from `low` up to `high`."""

    low: float
    high: float
    seed: int

    def has(self, ids: Indices) -> NDArray[np.bool_]:
        drawn = (_core.hash_indices(ids, self.seed) >> np.uint64(11)) / 2.0**53
        return (self.low <= drawn) & (drawn < self.high)

    @property
    def key(self) -> str:
        return f"part {self.low:.9g} to {self.high:.9g} by {self.seed}"


@dataclass(frozen=True)
class RandomRows:
    share: Share
    columns = ()
    is_even = True

    @property
    def key(self) -> str:
        return self.share.key

    def __call__(self, cells: Cells, ids: Indices) -> tuple[NDArray[np.bool_], list[Fault]]:
        return self.share.has(ids), []


class _ByColumn:
    is_even = False

    def __init__(self, source: TableSource, column: TypedColumn, key: str) -> None:
        self._name, self.key = column.name, f"{key} of {column.name}"
        self._reader = typed_reader(source.table, [column], source.decoder.schema.na_values)
        self.columns = self._reader.positions


class RandomGroups(_ByColumn):
    """Gaps are one group."""

    def __init__(self, source: TableSource, column: TypedColumn, share: Share) -> None:
        super().__init__(source, column, share.key)
        self._share = share

    def __call__(self, cells: Cells, ids: Indices) -> tuple[NDArray[np.bool_], list[Fault]]:
        (values,), faults = self._reader(cells)
        # The hash of a category, which never changes from one release to the next.
        encoder, codes = _core.Encoder(conventions((), Spelling())), np.empty(len(ids), np.int64)
        encoder.add_category(0, (), _GROUP_BUCKETS, False)
        encoder.encode(typed_rows([native_column(values)], len(ids)), {"categorical": codes})
        mask = self._share.has(codes)
        mask[[fault.row for fault in faults]] = True
        return mask, faults


class ValueRange(_ByColumn):
    """The rows that have reached `number` of the `cuts`."""

    def __init__(self, source: TableSource, column: TypedColumn, cuts: Sequence[Any], number: int) -> None:
        super().__init__(source, column, f"part {number} at {cuts!a}")
        self._cuts, self._number = cuts, number

    def __call__(self, cells: Cells, ids: Indices) -> tuple[NDArray[np.bool_], list[Fault]]:
        (values,), faults = self._reader(cells)
        gaps = null_rows(values)
        message = FaultMessage(
            "there is no value, so the row belongs to no part of the split.",
            'where= with "is not null", or on_error="skip" to leave such rows out.',
            self._name,
        )
        told = {fault.row for fault in faults}
        faults += [
            Fault(row, -1, "gap", "", message=message)
            for row in np.flatnonzero(gaps).tolist()
            if row not in told
        ]
        return (part_numbers(values, self._cuts) == self._number) | gaps, faults


class GeneratedPart(StreamSource):
    """A generator may make its samples in any order, so they go by their content."""

    def __init__(self, whole: StreamSource, share: Share) -> None:
        self._whole, self._share, self.fingerprint = whole, share, f"{whole.fingerprint}, {share.key}"
        for name in ("name", "from_files", "is_generated", "batched", "makes_own_share", "finds_own_share"):
            setattr(self, name, getattr(whole, name))

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        with closing(self._whole.chunks(stream_pass, position)) as chunks:
            for rows, after in chunks:
                assert isinstance(rows, SampleRows | BatchRows)
                hashes = np.array([*map(_content_hash, rows.samples)], np.uint64).view(np.int64)
                yield Chunk(rows.reordered(np.flatnonzero(self._share.has(hashes))), after)


class SplitsItself(ABC):
    """A source whose rows are counted, and so need no hash."""

    @abstractmethod
    def parts(self, fractions: Sequence[float], **options: Any) -> list[StreamSource]: ...


def split_source(
    source: StreamSource,
    fractions: Sequence[Any],
    seed: int,
    groups: str | None,
    by: str | None,
    at: Any,
    *,
    refits: bool,
) -> list[StreamSource]:
    """With `refits`, the statistics come from the first part."""
    name, is_by_value = printable(source.name), by is not None or at is not None
    if is_by_value and (by is None or at is None or fractions or groups is not None):
        raise ValueError('by= and at= go together, and alone, as in split(by="day", at="2024-03-07").')
    if not source.repeatable:
        raise ValueError(f"{name} can be read only once, so it cannot be split. Pass a file or a function.")
    # Salted, so that a part which is split again is not cut along the same line.
    shares = (
        [] if is_by_value else _shares(fractions, derive(seed, "split", source.fingerprint.count(", part ")))
    )
    if isinstance(source, SplitsItself):
        return source.parts(fractions, seed=seed, groups=groups, by=by, at=at)
    if isinstance(source, DecodingSource):
        decoder = source.decoder
        selections = _selections(decoder.source, shares, groups, by, at)
        decoder = decoder.fitted_to(selections[0]) if refits else decoder
        return [source.with_decoder(decoder.part(selection)) for selection in selections]
    if not source.is_generated:
        raise ValueError(
            f"{name} is a mix or is packed. Split that first, and then call mix(), or pack() in place of "
            "pack=. Or read each part with where=."
        )
    if is_by_value or groups is not None:
        raise ValueError("A generator has no columns for by= or groups=. Give it fractions alone.")
    return [GeneratedPart(source, share) for share in shares]


def _shares(fractions: Sequence[Any], seed: int) -> list[Share]:
    are_numbers = all(isinstance(one, Real) and float(one) > 0 for one in fractions)
    if not (are_numbers and isclose(sum(fractions), 1, abs_tol=1e-6)):
        raise ValueError(
            "A stream's rows are not counted, so its split takes fractions that add up to 1, as in "
            f"split(0.9, 0.1), and not ({listed(fractions)})."
        )
    return [Share(low, high, seed) for low, high in pairwise([0, *accumulate(map(float, fractions[:-1])), 1])]


def _selections(
    sample: TableSource | None, shares: list[Share], groups: str | None, by: str | None, at: Any
) -> Sequence[Selection]:
    if by is None and groups is None:
        return [RandomRows(share) for share in shares]
    if sample is None:
        raise ValueError("A stream that was pickled has left its sample behind. Split it before that.")
    (column,) = columns_of(sample, "groups" if by is None else "by", [str(groups if by is None else by)])
    if by is None:
        return [RandomGroups(sample, column, share) for share in shares]
    cuts = cut_values(column, at, sample.table.columns[column.name].dtype)
    return [ValueRange(sample, column, cuts, number) for number in range(len(cuts) + 1)]


def _content_hash(sample: Any) -> int:
    hashed, waiting = xxhash.xxh3_64(), [sample]
    while waiting:
        match value := waiting.pop():
            case torch.Tensor():
                hashed.update(value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
            case np.ndarray() if not value.dtype.hasobject:
                hashed.update(value.tobytes())
            case Mapping():
                waiting += (value[key] for key in sorted(value, key=str))
            case list() | tuple() | np.ndarray():
                waiting += list(value)
            case None | str() | bytes() | int() | float() | np.generic():
                hashed.update(
                    f"{value!s},".encode(errors="surrogatepass") if not isinstance(value, bytes) else value
                )
            case _ if hasattr(value, "tobytes"):  # as a picture has
                hashed.update(value.tobytes())
            case _ if hasattr(value, "__dict__"):
                waiting.append(vars(value))
            case _ if " at 0x" not in repr(value):
                hashed.update(repr(value).encode())
            case _:
                raise TypeError(
                    f"A generator is split by content, which a {type(value).__name__} does not show."
                )
    return hashed.intdigest()
