"""Which epoch a loader is in, and where within it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rowfeed.data.stock.caller import Caller, FetchedAhead
from rowfeed.errors import warn, whole_number
from rowfeed.loader.feeds.feed import Feed, Position
from rowfeed.loader.ranks import Ranks
from rowfeed.loader.state import LoaderPosition
from rowfeed.loader.stock import check_caller


@dataclass(slots=True)
class Pass:
    """An iterator's epoch, and the mark of the last batch that it handed over; None at the end.

    `earlier` is the mark before that one, or None at the `start`, for a trainer that fetches ahead.
    If the last batch had no rows, `stand_in` is one of a row that is not to be learnt from.
    """

    epoch: int
    start: Position
    fetched_ahead: FetchedAhead
    is_peek: bool
    mark: Any = None
    earlier: Any = None
    stand_in: Any = None


@dataclass(frozen=True)
class Progress:
    """`epoch` is the next iterator's, and `latest` the last one's pass. Copies of a loader may share it."""

    epoch: int = 0
    loaded: LoaderPosition = field(default_factory=LoaderPosition)
    latest: Pass | None = None
    knows_epoch: bool = False

    @classmethod
    def at(cls, place: LoaderPosition) -> "Progress":
        return cls(place.epoch, place, knows_epoch=True)

    @property
    def start(self) -> Position:
        """Of the next iterator, if that gives only the rest of an epoch."""
        return self.loaded.position if self.epoch == self.loaded.epoch else None

    @property
    def is_spent(self) -> bool:
        """Whether the epoch named is one whose last batch came before the loaded state was saved."""
        return self.loaded.just_ended and self.epoch == self.loaded.epoch - 1

    def in_epoch(self, epoch: int) -> "Progress":
        return Progress(whole_number("epoch", epoch, 0), self.loaded, knows_epoch=True)

    def having_begun(self, this: Pass) -> "Progress":
        return self if this.is_peek else Progress(this.epoch + 1, latest=this, knows_epoch=True)

    def place(self, feed: Feed) -> LoaderPosition:
        """After the last batch that was trained on."""
        this = self.latest
        if this is None:
            is_as_loaded = self.epoch == self.loaded.epoch or self.is_spent
            return self.loaded if is_as_loaded else LoaderPosition(self.epoch)
        if this.fetched_ahead:
            position = this.start if this.earlier is None else feed.position(this.earlier)
            return LoaderPosition(this.epoch, position)
        if this.mark is None:
            return LoaderPosition(this.epoch + 1, just_ended=True)
        return LoaderPosition(this.epoch, feed.position(this.mark))

    def next_pass(self, caller: Caller | None) -> Pass:
        last = self.latest
        if caller and caller.only_counts and last and last.fetched_ahead and last.earlier is None:
            # The one batch of that pass was never trained on.
            return Pass(last.epoch, last.start, FetchedAhead(caller), is_peek=False)
        return Pass(self.epoch, self.start, FetchedAhead(caller), is_peek=bool(caller and caller.peeks))

    def following(self, caller: Caller, feed: Feed, ranks: Ranks) -> "Progress":
        """In the epoch that another library's trainer is in."""
        check_caller(caller, ranks, is_within_epoch=self.start is not None)
        caller.doubt_skipped_epoch(is_known=self.knows_epoch)
        last = self.latest
        if caller.learns_length and last and last.epoch == caller.epoch - 1 and last.mark is not None:
            warn(
                "Keras left the last epoch unfinished, as it takes the first epoch's length for that of all. "
                "Where lengths vary, call fit once for each epoch."
            )
        if caller.transformers_trainer is not None and caller.is_direct:
            if feed.repeatable and feed.steps(ranks) is None:
                caller.carry_skip_over_epochs(partial(feed.count_batches, ranks))
            return self.in_epoch(caller.epoch)
        if caller.only_counts or not caller.is_direct:
            return self
        hardly_begun = last and last.epoch == caller.epoch and last.earlier is None and last.mark is not None
        # Otherwise never back: a second run, or a cycle over this loader, must not repeat an order.
        return self.in_epoch(caller.epoch) if hardly_begun or caller.epoch > self.epoch else self

    def held(self) -> "Progress":
        """As it stands now, however far the latest iterator goes on."""
        return replace(self, latest=self.latest and replace(self.latest))
