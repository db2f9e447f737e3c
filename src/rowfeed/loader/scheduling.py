"""What a loader does where its rows do not divide evenly among ranks."""

from rowfeed.errors import counted, warn
from rowfeed.loader.settings import Settings
from rowfeed.order.shares import Deal, Schedule


def scheduled(deal: Deal, rank: int, settings: Settings) -> Schedule:
    """This rank's remaining batches. Rows that cannot go round are refused, or after a resume left out."""
    shares = deal.shares
    if settings.evaluation:
        return deal.unequal_schedule(rank, settings.batch_size)
    if not settings.drop_last and not deal.goes_round(settings.batch_size):
        extra = counted(shares.total % shares.parts, "row")
        if not deal.past and not deal.progress:
            raise ValueError(
                f"{counted(shares.total, 'row')} in batches of {settings.batch_size} cannot give "
                f"{shares.parts} ranks equally many steps. Pass drop_last=True to leave {extra} out, "
                f"or use {'larger batches' if shares.shortest else 'fewer ranks'}."
            )
        warn(f"This epoch's last {extra} cannot go round {shares.parts} ranks, and will be left out.")
    return deal.schedule(rank, settings.batch_size, drop_last=settings.drop_last)
