"""A shard that is read in order, in runs of samples whose members lie together."""

import io
from collections.abc import Callable, Generator
from typing import NamedTuple

from rowfeed.formats.tar.folders import telling_folders
from rowfeed.formats.tar.names import Grouping, grouping_of, is_data, parted
from rowfeed.formats.tar.samples import MOST_SUFFIXES, Holding, Members, Samples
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
    with opened_tar(shard, sparingly=not holding.media_bytes) as read:
        held, after, last, alike = io.BytesIO(), start, "", set[str]()
        members = Members(shard, read, holding, held)

        def run(after: int | None) -> Run:
            own = grouping or grouping_of(members.names)
            suffixes, places, folders = members.grouped(own)
            return Run(
                Samples(shard, suffixes, places, held.getvalue()), own, telling_folders(folders), after
            )

        for member in tar_members(read, shard.name, start):
            if is_data(name := member.name):
                if grouping is None and is_enough(len(members), after - start, held.tell()):
                    grouping = grouping_of(members.names)
                    last = parted(members.names[-1], grouping)[0]
                key = parted(name, grouping or "first dot")[0]
                if begins := key != last or name in alike or len(alike) > MOST_SUFFIXES:
                    last, alike = key, set()
                if (begins or grouping == "none") and is_enough(len(members), after - start, held.tell()):
                    yield run(after)
                    held, start = io.BytesIO(), after
                    members = Members(shard, read, holding, held)
                members.add(member)
                alike.add(name)
            after = member.after
        yield run(None)
