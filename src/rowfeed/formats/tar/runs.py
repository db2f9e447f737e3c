"""A shard that is read in order, in runs of samples whose members lie together."""

import io
from collections.abc import Callable, Generator
from typing import NamedTuple

from rowfeed.formats.tar.folders import telling_folders
from rowfeed.formats.tar.names import Grouping, grouping_of, is_data, parted
from rowfeed.formats.tar.samples import Holding, Members, Samples
from rowfeed.storage.archives.tar import opened_tar, tar_members
from rowfeed.storage.file import File


class Run(NamedTuple):
    """`after` is where the next run starts, or None at the shard's end."""

    samples: Samples
    grouping: Grouping
    folders: list[str]
    after: int | None


def runs_of(
    shard: File,
    grouping: Grouping | None,
    holding: Holding,
    start: int,
    is_enough: Callable[[int, int, int], bool],
) -> Generator[Run]:
    """`is_enough` gets a run's count of members, the bytes that it spans, and those that it holds.

    Without `grouping`, the first run's names decide it.
    """
    with opened_tar(shard) as read:
        held, after, last = io.BytesIO(), start, ""
        members, is_full = Members(shard, read, holding, held), False

        def run(after: int | None) -> Run:
            own = grouping or grouping_of(members.names)
            suffixes, places, folders = members.grouped(own)
            return Run(
                Samples(shard, suffixes, places, held.getvalue()), own, telling_folders(folders), after
            )

        for member in tar_members(read, shard.name, start):
            if is_data(member.name):
                if is_full := is_full or is_enough(len(members), after - start, held.tell()):
                    grouping = grouping or grouping_of(members.names)
                    if grouping == "none" or parted(member.name, grouping)[0] != parted(last, grouping)[0]:
                        yield run(after)
                        held, start, is_full = io.BytesIO(), after, False
                        members = Members(shard, read, holding, held)
                members.add(member)
                last = member.name
            after = member.after
        yield run(None)
