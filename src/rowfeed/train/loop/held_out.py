"""What can make the figures of held-out data wrong, where rowfeed does not choose its rows itself."""

from typing import Any

from torch.utils.data import DataLoader

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.wrappers import augments, for_evaluation, held_by, innermost
from rowfeed.errors import warn
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.loop.stock_loaders import changed_loader, rows_under
from rowfeed.train.loop.verdicts import Verdict, held_loaders, judged, miscount

_ADVICE = "Pass its data set, or for some rows of it Subset(data, rows), and each row counts once."


def unaugmented(loader: DataLoader[Any]) -> DataLoader[Any]:
    """`loader`, or one like it over data that is neither augmented nor a shuffled stream."""
    plain = for_evaluation(loader.dataset)
    return loader if plain is loader.dataset else changed_loader(loader, dataset=plain)


def warn_of_hidden_augmentation(data: object) -> None:
    rows = rows_under(data)
    for holder in innermost(rows):
        within = [holder, *(loader for _, held, _ in held_loaders(holder) for loader in held)]
        if not isinstance(holder, Dataset | Stream) and any(held_by(part, augments)[0] for part in within):
            warn(
                f"This {type(holder).__name__} holds data that is augmented at random, which cannot be "
                "turned off from outside it, so the results may differ each time. Build it over "
                "data.without_augmentation()."
            )
            return


def with_rows_checked(data: Any, rank_group: RankGroup, steps: int | None) -> Any:
    """Warn unless each row counts alike, over all the ranks, which must all call this. Returns what to read.

    A loader within an iterable of the user's own, such as a progress bar, is read as it was made.
    """
    held = [loader for _, loaders, _ in held_loaders(rows_under(data)) for loader in loaders]
    verdicts = [judged(loader, is_held=True, steps=steps) for loader in held]
    if isinstance(data, DataLoader):
        verdicts.insert(0, judged(data, steps=steps))
        data = verdicts[0].loader
    verdict = next((one for one in verdicts if one.miscounts), verdicts[0] if verdicts else Verdict(None))
    fault, draws = verdict.miscounts, rank_group.share(verdict.given)
    # Where each rank has a list or a data set of its own, it need only give all of that.
    if fault and verdict.given and verdict.given.digest is not None and verdict.whole:
        fault = miscount([draw for draw in draws if draw], verdict.whole)
    if fault and verdict.loader is data:
        warn(f"This DataLoader {fault}, so the figures are not those of the data. {_ADVICE}")
    elif fault:
        warn(
            f"This {type(data).__name__} holds a loader that {fault}. If its batches come from there, the "
            f"figures are not those of the data. {_ADVICE}"
        )
    return data
