"""Data that gives each row once and in its place, or a refusal: all that `predict` can tell beforehand."""

from typing import Any, NamedTuple

from torch.utils.data import ChainDataset, DataLoader, IterableDataset, SubsetRandomSampler, default_collate
from torch.utils.data.dataloader import _BaseDataLoaderIter

from rowfeed.data.stream import Stream
from rowfeed.data.streams.generators import _sharding_call
from rowfeed.data.wrappers import held_by, innermost, wrapped_by
from rowfeed.errors import warn
from rowfeed.loader.loader import Loader
from rowfeed.loader.ranks import find_ranks
from rowfeed.loader.stock import loader_within
from rowfeed.train.loop.batches import count_steps, holds_samples
from rowfeed.train.loop.stock_loaders import changed_loader, own_sampler, row_sampler, unprepared
from rowfeed.train.loop.stock_rows import can_be_tried, drawn, wanted
from rowfeed.train.output.collate_order import OrderKept

_SHARE = "gives each rank only a share of the rows"


class Ordered(NamedTuple):
    """With `is_plain`, each tensor's first axis is the rows. `collated` is what a `collate_fn` draws on."""

    data: Any
    total: int | None = None  # of the rows, where it is known
    is_plain: bool = False
    collated: Any = None


def in_row_order(data: Any) -> Ordered:
    """`data`, or a loader like it that keeps the order. The user's own is not changed."""
    if isinstance(data, DataLoader):
        return _stock(data)
    rows = data.data if isinstance(data, Loader) else data
    _check_hidden(rows)
    if not holds_samples(rows):
        return Ordered(data)
    if _divides_itself(rows):
        raise _refusal(rows, "divides itself among the ranks", "Call predict in one process.")
    count = None if isinstance(rows, IterableDataset) else len(rows)
    collate = data.settings.collate_fn if isinstance(data, Loader) else None
    if collate is not None:
        data = data._varied(collate_fn=OrderKept(collate, counts=count is None))
    has_maps = hasattr(rows, "recipe") and rows.recipe.transforms.maps
    return Ordered(data, count, collate is None and not has_maps, None if collate is None else rows)


def _stock(given: DataLoader[Any]) -> Ordered:
    loader, count, fault = _judged(given)
    if fault:
        raise _refusal(loader, fault, "Pass its data set, or for some rows of it Subset(data, rows).")
    _check_hidden(loader.dataset)
    changes: dict[str, Any] = {} if getattr(loader, "in_order", True) else {"in_order": True}
    if isinstance(loader.dataset, IterableDataset) and loader.num_workers > 1:
        changes["num_workers"] = 1
        if not all(isinstance(part, Stream) for part in innermost(loader.dataset)):
            warn(
                f"Several workers would interleave or repeat the rows of {type(loader.dataset).__name__}, so "
                "predict reads it with one, which must get all of them. Pass num_workers=1 to say so."
            )
    is_collated = loader.batch_sampler is not None
    is_plain = is_collated and loader.collate_fn is default_collate
    if is_collated and not is_plain:
        changes["collate_fn"] = OrderKept(loader.collate_fn, counts=count is None)
    collated = loader.dataset if "collate_fn" in changes else None
    return Ordered(changed_loader(loader, **changes) if changes else loader, count, is_plain, collated)


def _judged(given: DataLoader[Any]) -> tuple[DataLoader[Any], int | None, str | None]:
    """The loader to read, its count of rows, and what keeps it from giving each in its place."""
    loader = unprepared(given)
    if getattr(given, "skip_batches", 0):
        return loader, None, "skips its first batches"
    if own_sampler(loader):
        return loader, None, "has a training order"
    if isinstance(loader.dataset, IterableDataset):
        return loader, None, _fault_of_iterable(loader)
    (loader, draw), whole = drawn(loader), wanted(loader)
    if isinstance(row_sampler(loader), SubsetRandomSampler) or (draw and not draw.ascends):
        return loader, None, "shuffles, sorts or repeats its rows"
    if draw is None or whole is None:
        warn(
            "This DataLoader's sampler does not give row numbers that can be checked, so the outputs are in "
            "the sampler's order, whatever that is. For that of the rows, pass its data set."
        )
        return loader, None, None
    if draw.count != whole.count:
        return loader, None, f"drops rows: it gives {draw.count:,} of {whole.count:,}"
    if draw.count != (length := count_steps(loader.dataset)):
        warn(
            f"This DataLoader's sampler lists {draw.count:,} of {length:,} rows, and only those get an "
            "output. Pass Subset(data, rows) to say so."
        )
    return loader, draw.count if draw.is_batched else None, None


def _fault_of_iterable(loader: DataLoader[Any]) -> str | None:
    rows = loader.dataset
    is_sliced = getattr(rows, "num_processes", 1) > 1  # by Accelerate
    if is_sliced or _divides_itself(rows) or (find_ranks().world_size > 1 and _has_stream(rows)):
        return _SHARE
    length = count_steps(rows) if loader.drop_last else 0
    return "drops its last rows" if length is None or length % (loader.batch_size or 1) else None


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


def _check_hidden(data: object) -> None:
    """Look for a loader or a stream within an iterable of the user's own, such as a progress bar."""
    for holder in innermost(data):
        is_map_style = hasattr(holder, "__getitem__") and not isinstance(holder, IterableDataset)
        if is_map_style or isinstance(holder, Stream):
            continue
        held, is_direct = ([holder], True) if _has_order(holder) else held_by(holder, _has_order)
        faults = [_hidden_fault(part) for part in held]
        if fault := next(filter(None, faults), None):
            what = f"holds a loader or stream that {fault}"
            advice = "Pass predict the data set itself."
            if is_direct and all(faults):
                raise _refusal(holder, what, advice)
            warn(
                f"This {type(holder).__name__} {what}. If its batches come from there, the outputs do not "
                f"match the rows. {advice}"
            )


def _has_order(part: object) -> bool:
    return isinstance(part, Loader | Stream | DataLoader | _BaseDataLoaderIter)


def _hidden_fault(part: Any) -> str | None:
    """Such a one cannot be replaced by one that keeps the order."""
    part = loader_within(_loader_like(part) if isinstance(part, _BaseDataLoaderIter) else part)
    if isinstance(part, Stream):
        if part.shuffle_seed is not None:
            return "shuffles"
        return _SHARE if find_ranks().world_size > 1 else None
    if isinstance(part, Loader):
        settings = part.settings
        is_drawn = settings.balance or settings.weights is not None or settings.bucket
        if settings.shuffle or is_drawn or getattr(part.data, "shuffle_seed", None) is not None:
            return "shuffles"
        length = count_steps(part.data) if settings.drop_last else 0
        if length is None or length % settings.batch_size:
            return "drops its last rows"
        return _SHARE if part.world_size > 1 else None
    if part.num_workers > 1 and (
        isinstance(part.dataset, IterableDataset) or not getattr(part, "in_order", True)
    ):
        return "interleaves its workers' rows"
    if isinstance(part.dataset, IterableDataset):
        return _fault_of_iterable(part) or (_hidden_fault(part.dataset) if _has_order(part.dataset) else None)
    return _judged(part)[2] if can_be_tried(part) else None


def _loader_like(iterator: Any) -> DataLoader[Any]:
    loader = DataLoader(iterator._dataset, None)
    name = "batch_sampler" if iterator._auto_collation else "sampler"
    changes = {name: iterator._index_sampler, "in_order": getattr(iterator, "_in_order", True)}
    size = getattr(iterator._index_sampler, "batch_size", None)
    return changed_loader(
        loader, batch_size=size, drop_last=iterator._drop_last, num_workers=iterator._num_workers, **changes
    )


def _refusal(data: object, fault: str, advice: str) -> ValueError:
    return ValueError(
        f"This {type(data).__name__} {fault}, so the outputs would not match the rows. {advice}"
    )
