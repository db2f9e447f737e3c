"""Streams from a user's generator function, generator object or `IterableDataset`."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from typing import Any

from torch.utils.data import IterableDataset

from rowfeed.batch.rows import BatchRows, SampleRows, snapshot
from rowfeed.batch.seeding import OwnRandomState
from rowfeed.batch.transforms import Function, Transforms
from rowfeed.checking import checked
from rowfeed.data.stream import Stream
from rowfeed.data.streams.shuffle_buffer import buffer_warning, shuffled_in_buffers
from rowfeed.data.streams.source import Chunk, Chunks, Position, Shard, StreamPass, StreamSource
from rowfeed.errors import DataError, counted, warn
from rowfeed.order.seeds import derive

_ENDED = "ended"


@checked
def from_generator(
    function: Callable[..., Iterable[Any]] | Iterable[Any],
    *,
    batched: bool = False,
    transform: Function | None = None,
) -> Stream:
    """A stream of the samples that `function()` yields, or with `batched`, of the rows of its batches.

    If `function` has a `shard` parameter, it gets `(index, count)` and must make only that share.
    Otherwise each process runs all of it and keeps every `count`-th item, so all must make the same items.

    >>> def squares(shard):
    ...     index, count = shard
    ...     for n in range(index, 1000, count):
    ...         yield torch.tensor([float(n)]), float(n * n)
    >>> loader = rf.Loader(rf.from_generator(squares), 32, num_workers=2)
    """
    if isinstance(function, str | bytes) or not (callable(function) or isinstance(function, Iterable)):
        raise TypeError(f"from_generator takes a generator function, not {type(function).__name__}.")
    return Stream(GeneratorSource(function, batched=batched), Transforms(transform))


def stream_of(dataset: IterableDataset[Any], *, sharded: bool = False) -> Stream:
    """A user's `IterableDataset` of samples. With `sharded`, it divides itself among workers and ranks."""
    return dataset if isinstance(dataset, Stream) else Stream(GeneratorSource(dataset, sharded=sharded))


class GeneratorSource(StreamSource):
    """A position is whose turn it is, and how far each process that runs the generator has come."""

    from_files, is_generated = False, True

    def __init__(self, origin: Any, *, batched: bool = False, sharded: bool = False) -> None:
        self._origin, self.batched = origin, batched
        self._is_function = callable(origin) and not isinstance(origin, IterableDataset)
        self._takes_shard = self._is_function and _has_shard_parameter(origin)
        self.makes_own_share, self.finds_own_share = sharded or self._takes_shard, sharded
        self.repeatable = isinstance(origin, IterableDataset) or not isinstance(origin, Iterator)
        named = origin.func if isinstance(origin, partial) else origin
        self.name = getattr(named, "__name__", type(origin).__name__)
        self.fingerprint = f"generated {'batches' if batched else 'samples'}"
        self._must_have_items = not self.repeatable

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        if not stream_pass.shuffle:
            return self._in_order(stream_pass, position)
        warning = buffer_warning(self.name, "have it yield in a random order and pass shuffle=False")
        return shuffled_in_buffers(self._in_order, stream_pass, position, warning)

    def _in_order(self, stream_pass: StreamPass, position: Position) -> Chunks:
        """A chunk from each process in turn. More than one helps only if each makes just its share."""
        processes = max(1, stream_pass.workers) if self.makes_own_share else 1
        turn, places = position or (0, (None,) * processes)
        if len(places) != processes:
            raise ValueError(
                f"this state was saved with num_workers={len(places)}, not {stream_pass.workers}. "
                f"{self.name} divides itself among the workers, so it can only go on with as many."
            )
        runner = _Runner(self, replace(stream_pass, in_workers=None), places)
        if stream_pass.in_workers and stream_pass.workers and self.repeatable:
            # Jobs go round from the first worker, so those whose turn has passed are given nothing to do.
            turns = chain([None] * turn, (job % processes for job in count(turn)))
            results = stream_pass.in_workers(runner, turns, processes)
        else:
            results = (runner(0) for _ in count())
        with closing(runner), closing(results):
            while any(place != _ENDED for place in places):
                if result := next(results):
                    process, chunk = result
                    places = (*places[:process], chunk.after, *places[process + 1 :])
                    yield Chunk(chunk.rows, ((process + 1) % processes, places))

    def run(self, stream_pass: StreamPass, place: Position) -> Chunks:
        """One process's chunks. A place is the count of items behind, and the generator's own state."""
        if place == _ENDED:
            return
        seed = derive(
            stream_pass.seed, "generator", stream_pass.shard.index if self.makes_own_share else "all"
        )
        random_state = OwnRandomState(seed) if stream_pass.own_random_state else nullcontext()
        made, own_state = place or (0, None)
        with random_state:
            items, keeper = self._started(stream_pass, own_state)
            if own_state is None:
                self._skip(items, made)
        if keeper is not None and place is None:
            yield Chunk(SampleRows([]), (0, deepcopy(keeper.state_dict())))
        index, shards = (0, 1) if self.makes_own_share else stream_pass.shard
        if shards > 1 and (call := _sharding_call(self._origin)):
            warn(
                f"{self.name} calls {call}. If it divides its rows among processes itself, they are divided "
                "twice and most are lost: pass from_dataset(..., sharded=True), or give a generator function "
                "a `shard` parameter."
            )
        wanted, copied = (1, BatchRows.copy_of) if self.batched else (stream_pass.chunk_rows, snapshot)
        while True:
            with random_state:
                # Whole rounds are read, so that the next chunk starts at a multiple of `shards`.
                kept, read = _kept_for_shard(items, wanted, index, shards, copied)
            made += read
            self._check_not_used_up(made)
            rows = kept[0] if self.batched and kept else SampleRows(kept)
            if read < wanted * shards:
                yield Chunk(rows, _ENDED)
                return
            yield Chunk(rows, (made, None if keeper is None else deepcopy(keeper.state_dict())))

    def _started(self, stream_pass: StreamPass, own_state: Any) -> tuple[Iterator[Any], Any]:
        """The items, and the object that keeps their state, if any does. It is loaded as early as can be."""
        keeper = None

        def restored(candidate: Any) -> Any:
            nonlocal keeper
            if keeper is None and hasattr(candidate, "state_dict") and hasattr(candidate, "load_state_dict"):
                keeper = candidate
                if own_state is not None:
                    keeper.load_state_dict(deepcopy(own_state))
            return candidate

        if stream_pass.epoch is not None and hasattr(self._origin, "set_epoch"):
            self._origin.set_epoch(stream_pass.epoch)
        iterable = restored(self._origin)
        if self._is_function:
            iterable = iterable(shard=stream_pass.shard) if self._takes_shard else iterable()
            if not isinstance(iterable, Iterable):
                raise TypeError(
                    f"{self.name}() must yield its items, but returned {type(iterable).__name__}."
                )
        items = restored(iter(restored(iterable)))
        if own_state is not None and keeper is None:
            raise ValueError(
                f"this state came from a generator with load_state_dict, which {self.name} lacks."
            )
        return items, keeper

    def _skip(self, items: Iterator[Any], made: int) -> None:
        found = sum(1 for _ in islice(items, made))
        if found < made:
            raise DataError(
                f"the state was saved after {counted(made, 'item')}, but {self.name} ended after {found:,}. "
                "To resume, it must make the same items again."
            )

    def _check_not_used_up(self, made: int) -> None:
        if not made and self._must_have_items:
            raise DataError(
                f"{self.name} is used up: a generator object can be read only once. Pass the generator "
                "function itself, as from_generator(fn) and not from_generator(fn()), so that each epoch "
                "starts it anew."
            )
        # A function that returns one generator object each time runs dry in the same way.
        self._must_have_items = not self.makes_own_share and made > 0


class _Runner:
    """Gives the next chunk of one process's share. Each worker has a copy, and is asked only for its own."""

    def __init__(self, source: GeneratorSource, stream_pass: StreamPass, places: Position) -> None:
        self._source, self._pass, self._places = source, stream_pass, places
        self._chunks: Chunks | None = None

    def __call__(self, process: int | None) -> tuple[int, Chunk] | None:
        if process is None:
            return None
        if self._chunks is None:
            (rank, ranks), processes = self._pass.shard, len(self._places)
            stream_pass = replace(self._pass, shard=Shard(rank * processes + process, ranks * processes))
            self._chunks = self._source.run(stream_pass, self._places[process])
        chunk = next(self._chunks, None)
        return chunk and (process, chunk)

    def close(self) -> None:
        if self._chunks:
            self._chunks.close()


def _kept_for_shard(
    items: Iterator[Any], rounds: int, index: int, shards: int, copied: Function
) -> tuple[list[Any], int]:
    """A copy of item `index` of each of so many rounds of `shards` items, and how many items there were."""
    kept, read = [], 0
    for read, item in enumerate(islice(items, rounds * shards), 1):
        if (read - 1) % shards == index:
            kept.append(copied(item))
    return kept, read


def _has_shard_parameter(function: Callable[..., Any]) -> bool:
    try:
        return "shard" in inspect.signature(function).parameters
    except ValueError:  # built-in functions have no signature
        return False


def _sharding_call(origin: Any) -> str | None:
    """The function that a data set's or generator's own code asks for its worker or rank, if any."""
    functions = [origin, *vars(type(origin)).values()]
    names = {name for each in filter(inspect.isfunction, functions) for name in each.__code__.co_names}
    return min(names & {"get_worker_info", "get_rank"}, default=None)
