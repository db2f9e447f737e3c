"""Data that gives each row once and in its place, or a refusal: all that `predict` can tell beforehand."""

from typing import Any

import numpy as np
from torch.utils.data import ChainDataset, DataLoader, IterableDataset, Subset, default_collate

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.generators import _sharding_call
from rowfeed.data.wrappers import innermost, wrapped_by
from rowfeed.errors import warn
from rowfeed.loader.loader import Loader
from rowfeed.loader.ranks import find_ranks
from rowfeed.train.loop.given import holds_samples
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.loop.stock_loaders import changed_loader, count_steps, has_own_loop, unprepared
from rowfeed.train.loop.stock_rows import Draw, wanted
from rowfeed.train.loop.verdicts import Verdict, held_loaders, judged, shuffles_as_pipe
from rowfeed.train.output.collate_order import OrderChangedError, OrderKept, check_first_batches
from rowfeed.train.output.output_checks import OutputCount

_SHARE = "gives each rank only a share of the rows"
_ROWS_COMPARED = 4096


def check_same_rows(data: Any, rank_group: RankGroup) -> None:
    """The ranks divide the rows by number, or leave them all to the first, so all must hold the same."""
    if rank_group.size == 1:
        return
    marks = rank_group.share(_mark_of(data))
    if any(mark and mark != marks[0] for mark in marks):
        advice = "Pass every rank all the rows, and predict shares out the work."
        raise _refusal(data, "holds other rows on each rank", advice)


def in_row_order(data: Any) -> tuple[Any, OutputCount]:
    """`data`, or a loader like it that keeps the order, and what its outputs must add up to."""
    if isinstance(data, DataLoader):
        return _stock(data)
    rows = data.data if isinstance(data, Loader) else data
    held = _check_held(rows)
    if not holds_samples(rows):
        return data, held or OutputCount()
    if _divides_itself(rows):
        raise _refusal(rows, "divides itself among the ranks", "Call predict in one process.")
    count = None if isinstance(rows, IterableDataset) else len(rows)
    if isinstance(data, Loader) and data.settings.collate_fn is not None:
        collate = OrderKept(data.settings.collate_fn, counts=count is None)
        return data._varied(collate_fn=collate), OutputCount(count, collated=rows, handed=collate.samples)
    has_maps = hasattr(rows, "recipe") and rows.recipe.transforms.maps
    return data, OutputCount(count, is_plain=not has_maps)


def _stock(given: DataLoader[Any]) -> tuple[Any, OutputCount]:
    if fault := _fault_of(verdict := judged(given)):
        raise _refusal(given, fault, "Pass its data set, or for some rows of it Subset(data, rows).")
    loader, count = unprepared(verdict.loader), _count_of(verdict)
    _check_held(loader.dataset)
    is_iterable = isinstance(loader.dataset, IterableDataset)
    changes: dict[str, Any] = {} if getattr(loader, "in_order", True) else {"in_order": True}
    if is_iterable and loader.num_workers > 1:
        changes["num_workers"] = 1
        if not all(isinstance(part, Stream) for part in innermost(loader.dataset)):
            warn(
                f"Several workers would interleave or repeat the rows of {type(loader.dataset).__name__}, so "
                "predict reads it with one, which must get all of them. Pass num_workers=1 to say so."
            )
    expected = OutputCount(count, is_plain=loader.batch_sampler is not None)
    if _has_own_collate(loader):
        if has_own_loop(loader):
            _check_collate(loader)
        changes["collate_fn"] = collate = OrderKept(loader.collate_fn, counts=is_iterable)
        expected = OutputCount(count, collated=loader.dataset, handed=collate.samples)
    return changed_loader(loader, **changes) if changes else loader, expected


def _check_held(data: object) -> OutputCount | None:
    """Judge the loaders that `data` holds. Returns the count to expect, if a `collate_fn` may drop rows."""
    advice, expected = "Pass predict the data set itself.", None
    if any(map(shuffles_as_pipe, innermost(data))):
        raise ValueError(
            "This DataPipe shuffles, so the outputs would not match the rows. Leave shuffle() out."
        )
    for holder, loaders, is_direct in held_loaders(data):
        faults = []
        for loader in loaders:
            fault = _fault_of(verdict := judged(loader, is_held=True))
            count = None if fault else _count_of(verdict)
            if not fault and _has_own_collate(loader):
                try:
                    _check_collate(loader)
                except OrderChangedError:
                    fault = "has a collate_fn that changes the order of rows, or drops some"
                if holder is data and len(loaders) == 1:
                    expected = OutputCount(held=(count_steps(loader), count))
            faults.append(fault)
        if fault := next(filter(None, faults), None):
            what = f"holds a loader or stream that {fault}"
            if is_direct and all(faults):
                raise _refusal(holder, what, advice)
            warn(
                f"This {type(holder).__name__} {what}. If its batches come from there, the outputs do not "
                f"match the rows. {advice}"
            )
    return expected


def _fault_of(verdict: Verdict) -> str | None:
    loader, has_ranks = verdict.loader, find_ranks().world_size > 1
    if isinstance(loader, DataLoader):
        rows = loader.dataset
        is_sliced = getattr(rows, "num_processes", 1) > 1  # by Accelerate
        is_share = is_sliced or _divides_itself(rows) or (has_ranks and _has_stream(rows))
    else:
        is_share = loader.world_size > 1 if isinstance(loader, Loader) else has_ranks
    return _SHARE if is_share else verdict.moves or verdict.miscounts


def _count_of(verdict: Verdict) -> int | None:
    """The rows of a loader that has no fault, with a warning unless they are known to be all its data's."""
    given, rows = verdict.given, getattr(verdict.loader, "dataset", verdict.loader)
    if isinstance(rows, IterableDataset):
        return None
    if isinstance(verdict.loader, Loader):
        return len(rows)
    if given is None:
        warn(
            "This DataLoader's sampler does not give row numbers that can be checked, so the outputs are in "
            "the sampler's order, whatever that is. For that of the rows, pass its data set."
        )
    elif given.count != len(rows):
        warn(
            f"This DataLoader's sampler lists {given.count:,} of {len(rows):,} rows, and only those get an "
            "output. Pass Subset(data, rows) to say so."
        )
    return given.count if given and given.is_batched else None


def _has_own_collate(loader: Any) -> bool:
    if isinstance(loader, DataLoader):
        return loader.batch_sampler is not None and loader.collate_fn is not default_collate
    return isinstance(loader, Loader) and loader.settings.collate_fn is not None


def _check_collate(loader: Any) -> None:
    """An iterable may not give its first rows twice."""
    rows = loader.dataset
    if not isinstance(rows, IterableDataset) and (length := count_steps(rows)):
        size = loader.batch_size or -(-length // (count_steps(loader) or max(1, length // 2)))
        check_first_batches(loader.settings if isinstance(loader, Loader) else loader, rows, size)


def _mark_of(data: Any) -> list[Any]:
    """The length and the chosen rows of each data set in it that is read by index."""
    if isinstance(data, Loader | DataLoader):
        mark = _mark_of(data.dataset)
        is_indexed = mark and not isinstance(data.dataset, IterableDataset)
        listed = wanted(data, mark[0]).digest if isinstance(data, DataLoader) and is_indexed else None
        return mark if listed is None else [*mark, listed]
    if isinstance(data, IterableDataset) or not hasattr(data, "__getitem__"):
        return [mark for _, held, _ in held_loaders(data) for loader in held for mark in _mark_of(loader)]
    chosen = Draw()
    if isinstance(data, Subset) and (rows := np.asarray(data.indices)).dtype.kind in "iu":
        chosen.add(rows.astype(np.int64).ravel())
    elif isinstance(data, Dataset):
        chosen.add(data.subset(slice(None, None, 1 + len(data) // _ROWS_COMPARED)).view.rows())
    length = count_steps(data)
    return [length, chosen, *map(_mark_of, wrapped_by(data))] if length else []


def _has_stream(rows: object) -> bool:
    return isinstance(rows, Stream) or (
        isinstance(rows, ChainDataset) and any(map(_has_stream, wrapped_by(rows)))
    )


def _divides_itself(rows: object) -> bool:
    """Only the first rank reads a stream, so it would see no more than its share."""
    if find_ranks().world_size == 1 or not isinstance(rows, IterableDataset):
        return False
    if isinstance(rows, ChainDataset):
        return _has_stream(rows)
    says_so = isinstance(rows, Stream) and rows.source.finds_own_share
    return says_so or any(_sharding_call(part) == "get_rank" for part in innermost(rows))


def _refusal(data: object, fault: str, advice: str) -> ValueError:
    return ValueError(
        f"This {type(data).__name__} {fault}, so the outputs would not match the rows. {advice}"
    )
