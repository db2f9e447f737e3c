"""What a loader does where its rows do not divide evenly among ranks."""

from rowfeed.errors import counted, warn
from rowfeed.loader.settings import Settings
from rowfeed.order.shares import RankShares, Schedule


def scheduled(rank_shares: RankShares, rank: int, settings: Settings) -> Schedule:
    """This rank's remaining batches. Rows that cannot go round are refused, or after a resume left out."""
    shares = rank_shares.shares
    if settings.evaluation:
        return rank_shares.unequal_schedule(rank, settings.batch_size)
    if not settings.drop_last and not rank_shares.goes_round(settings.batch_size):
        extra = counted(shares.total % shares.parts, "row")
        if not rank_shares.past and not rank_shares.progress:
            raise ValueError(
                f"{counted(shares.total, 'row')} in batches of {settings.batch_size} cannot give "
                f"{shares.parts} ranks equally many steps. Pass drop_last=True to leave {extra} out, "
                f"or use {'larger batches' if shares.shortest else 'fewer ranks'}."
            )
        warn(f"This epoch's last {extra} cannot go round {shares.parts} ranks, and will be left out.")
    return rank_shares.schedule(rank, settings.batch_size, drop_last=settings.drop_last)
