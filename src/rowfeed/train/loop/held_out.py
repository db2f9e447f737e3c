"""What can make the figures of held-out data wrong, where rowfeed does not choose its rows itself."""

from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.wrappers import augments, for_evaluation, held_by, innermost
from rowfeed.errors import warn
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import loader_within
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.loop.stock_loaders import changed_loader, unprepared
from rowfeed.train.loop.stock_rows import Draw, drawn, wanted

_ADVICE = "Pass its data set, or for some rows of it Subset(data, rows), and each row counts once."


def unaugmented(loader: DataLoader[Any]) -> DataLoader[Any]:
    """`loader`, or one like it over data that is neither augmented nor a shuffled stream."""
    plain = for_evaluation(loader.dataset)
    return loader if plain is loader.dataset else changed_loader(loader, dataset=plain)


def warn_of_hidden_augmentation(data: object) -> None:
    rows = data.data if isinstance(data, Loader) else data.dataset if isinstance(data, DataLoader) else data
    for holder in innermost(rows):
        if not isinstance(holder, Dataset | Stream) and held_by(holder, augments)[0]:
            warn(
                f"This {type(holder).__name__} holds data that is augmented at random, which cannot be "
                "turned off from outside it, so the results may differ each time. Build it over "
                "data.without_augmentation()."
            )
            return


def warn_of_hidden_loader(batches: object) -> None:
    """One within an iterable of the user's own, such as a progress bar, is read as it was made."""
    for part in map(loader_within, held_by(batches, lambda part: isinstance(part, Loader | DataLoader))[0]):
        settings = part.settings if isinstance(part, Loader) else part
        draws = isinstance(part, Loader) and (settings.balance or settings.weights is not None)
        if settings.drop_last or draws:
            warn(
                f"This {type(batches).__name__} holds a loader that drops or repeats rows. If its batches "
                f"come from there, the figures are not those of the data. {_ADVICE}"
            )
            return


def with_rows_checked(loader: DataLoader[Any]) -> DataLoader[Any]:
    """Warn unless each row counts alike, over all the ranks. Returns the loader to read."""
    if isinstance(loader.dataset, IterableDataset):
        _check_iterable(loader)
        return loader
    rank_group = RankGroup()
    (loader, own), whole = drawn(loader), wanted(loader)
    shares = rank_group.share((own, whole))
    draws = [draw for draw, _ in shares if draw]
    # Where each rank has a list or a data set of its own, it need only give all of that.
    if whole is None or len(draws) < len(shares) or all(_is_all([a], b) for a, b in shares if a and b):
        return loader
    if not _is_all(draws, whole):
        count = sum(draw.count for draw in draws)
        where = f" over {len(draws)} ranks" if len(draws) > 1 else ""
        if count == whole.count or any(draw.count > whole.count for draw in draws):
            fault = f"repeats some of its {whole.count:,} rows{where}"
        else:
            fault = f"gives {count:,} rows{where} for the {whole.count:,} that it has"
        warn(f"This DataLoader {fault}, so the figures are not those of the data. {_ADVICE}")
    return loader


def _is_all(draws: list[Draw], whole: Draw) -> bool:
    """Whether each row comes equally often, as it does too where groups of ranks read alike."""
    times, rest = divmod(sum(draw.count for draw in draws), max(1, whole.count))
    is_alike = (sum(draw.digest for draw in draws) - times * whole.digest) % (1 << 64) == 0
    return is_alike and not rest and (times > 0 or not whole.count)


def _check_iterable(loader: DataLoader[Any]) -> None:
    if unprepared(loader).drop_last:
        warn(f"With drop_last=True, this DataLoader's last rows are left out of the figures. {_ADVICE}")
    elif getattr(loader.dataset, "num_processes", 1) > 1 and not held_by(loader.dataset, _is_stream)[0]:
        warn(f"Accelerate repeats rows to fill this DataLoader's last step, and they count twice. {_ADVICE}")


def _is_stream(part: object) -> bool:
    """A `Stream` keeps Accelerate from padding."""
    return isinstance(part, Stream)
