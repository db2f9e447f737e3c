"""Whether a loader drops, repeats or moves rows, be it given bare or held by a wrapper."""

from typing import Any, NamedTuple

from torch.utils.data import (
    DataLoader,
    IterableDataset,
    IterDataPipe,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from torch.utils.data.dataloader import _BaseDataLoaderIter
from torch.utils.data.graph import traverse_dps
from torch.utils.data.graph_settings import get_all_graph_pipes

from rowfeed.data.stream import Stream
from rowfeed.data.wrappers import held_by, innermost
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import loader_within
from rowfeed.train.loop.stock_loaders import changed_loader, count_steps, own_sampler, row_sampler, unprepared
from rowfeed.train.loop.stock_rows import Draw, digest_of, drawn, wanted

_REPEATS = "repeats rows, which it draws with replacement"


class Verdict(NamedTuple):
    """Each fault is worded to follow "This loader"."""

    loader: Any  # to read in place of the one that was judged
    miscounts: str | None = None
    moves: str | None = None
    given: Draw | None = None  # by a sampler, if that is known
    whole: Draw | None = None  # what it should give


def judged(loader: Any, *, is_held: bool = False, steps: int | None = None) -> Verdict:
    """Of a `Loader`, a `DataLoader` or a `Stream`, as it is read on this rank, for at most `steps` batches.

    One that `is_held` is never replaced.
    """
    if isinstance(loader, Stream):
        return Verdict(loader, moves=_shuffle_of(loader))
    is_cut = steps is not None and (count_steps(loader) or steps + 1) > steps
    if isinstance(loader, Loader):
        settings = loader.settings
        if settings.balance or settings.weights is not None:
            return Verdict(loader, _REPEATS)
        drops = settings.drop_last and not is_cut
        return Verdict(
            loader,
            _loss_of(loader.data, settings.batch_size * loader.world_size) if drops else None,
            "shuffles" if settings.shuffle or settings.bucket else _shuffle_of(loader.data),
        )
    sampler = row_sampler(loader)
    if type(sampler) in (RandomSampler, WeightedRandomSampler) and sampler.replacement:
        return Verdict(loader, _REPEATS)
    if getattr(loader, "skip_batches", 0):
        return Verdict(loader, "skips its first batches")
    return Verdict(loader) if is_cut else _of_stock(loader, is_held)


def miscount(draws: list[Draw], whole: Draw) -> str | None:
    """None if each row comes equally often, as it does too where groups of ranks read alike."""
    count = sum(draw.count for draw in draws)
    times, rest = divmod(count, max(1, whole.count))
    if not rest and (times or not whole.count):
        is_distinct = len(draws) == 1 and (draws[0].ascends or draws[0].digest is None)
        if is_distinct and whole.digest is None:
            return None
        if (sum(map(digest_of, draws)) - times * digest_of(whole)) % (1 << 64) == 0:
            return None
    where = f" over {len(draws)} ranks" if len(draws) > 1 else ""
    if count == whole.count or any(draw.count > whole.count for draw in draws):
        return f"repeats some of its {whole.count:,} rows{where}"
    return f"gives {count:,} rows{where} for the {whole.count:,} that it has"


def held_loaders(data: Any) -> list[tuple[Any, list[Any], bool]]:
    """Each iterable of the user's own within `data`, such as a progress bar, that holds loaders or streams.

    With it come those, and whether it holds them itself.
    """
    found = []
    for holder in innermost(data):
        is_map_style = hasattr(holder, "__getitem__") and not isinstance(holder, IterableDataset)
        if is_map_style or isinstance(holder, Stream):
            continue
        held, is_direct = ([holder], True) if _has_order(holder) else held_by(holder, _has_order)
        if held:
            found.append((holder, [loader_within(_loader_of(part)) for part in held], is_direct))
    return found


def shuffles_as_pipe(rows: Any) -> bool:
    pipes = get_all_graph_pipes(traverse_dps(rows)) if isinstance(rows, IterDataPipe) else []
    return any(hasattr(type(pipe), "set_shuffle") and vars(pipe).get("_enabled") for pipe in pipes)


def _of_stock(loader: DataLoader[Any], is_held: bool) -> Verdict:
    rows, inner = loader.dataset, unprepared(loader)
    is_iterable, workers = isinstance(rows, IterableDataset), inner.num_workers
    moves = None
    if is_held:  # a bare one is read with these mended
        interleaves = workers > 1 and (is_iterable or not getattr(inner, "in_order", True))
        moves = "interleaves its workers' rows" if interleaves else _shuffle_of(rows)
    if is_iterable:
        fault = _loss_of(rows, inner.batch_size or 1, workers) if inner.drop_last else None
        # A `Stream` keeps Accelerate from padding.
        if getattr(rows, "num_processes", 1) > 1 and not held_by(rows, lambda x: isinstance(x, Stream))[0]:
            fault = fault or "is padded by Accelerate, so that some rows count twice"
        return Verdict(loader, fault, moves)
    if (length := count_steps(rows)) is None:
        return Verdict(loader, None, moves)
    whole, sampler = wanted(loader, length), row_sampler(loader)
    if own_sampler(loader):
        moves = "has a training order"
    loader, given = drawn(loader, length, is_held=is_held)
    if isinstance(sampler, SubsetRandomSampler) or (given and not given.ascends):
        moves = moves or "shuffles, sorts or repeats its rows"
    if given and given.count == length != whole.count and given.ascends:
        whole = Draw(length)
    return Verdict(loader, miscount([given], whole) if given else None, moves, given, whole)


def _loss_of(rows: Any, batch_size: int, workers: int = 0) -> str | None:
    """Under `drop_last=True`, where each worker drops its own."""
    length = count_steps(rows)
    return "drops its last rows" if length is None or length % batch_size or workers > 1 else None


def _shuffle_of(rows: Any) -> str | None:
    return "shuffles" if getattr(rows, "shuffle_seed", None) is not None or shuffles_as_pipe(rows) else None


def _has_order(part: object) -> bool:
    return isinstance(part, Loader | Stream | DataLoader | _BaseDataLoaderIter)


def _loader_of(part: Any) -> Any:
    """For a `DataLoader`'s iterator, a loader like the one that made it."""
    if not isinstance(part, _BaseDataLoaderIter):
        return part
    return changed_loader(
        DataLoader(part._dataset, None),
        batch_size=getattr(part._index_sampler, "batch_size", None),
        drop_last=part._drop_last,
        num_workers=part._num_workers,
        collate_fn=part._collate_fn,
        worker_init_fn=getattr(part, "_worker_init_fn", None),
        in_order=getattr(part, "_in_order", True),
        **{"batch_sampler" if part._auto_collation else "sampler": part._index_sampler},
    )
