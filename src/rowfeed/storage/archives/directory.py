"""`Directory`: where the members of an archive lie."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed.storage.archives.tar import DEAD_LINK, SPARSE, members_of
from rowfeed.storage.file import File
from rowfeed.storage.folders.sorted_names import SortedNames, key_of


class Method(IntEnum):
    """How a member is stored. Those from 0 on are the numbers that a zip uses."""

    STORED = 0
    DEFLATED = 8
    DEFLATE64 = 9
    BZIP2 = 12
    LZMA = 14
    ZSTD = 93
    TARRED = -1
    PASSWORD = -2
    ZIPPED_LINK = -3
    DEAD_LINK = -4
    SPARSE = -5


class Member(NamedTuple):
    """It lies within `start` and `stop`. In a zip it starts with a header, and its `stored` bytes follow."""

    start: int
    stop: int
    stored: int
    size: int
    crc: int
    method: int


MEMBER = np.dtype([*zip(Member._fields, ["i8", "i8", "i8", "i8", "u4", "i4"], strict=True)])
_TAR_METHODS = {"": Method.TARRED, DEAD_LINK: Method.DEAD_LINK, SPARSE: Method.SPARSE}


class Directory:
    """Of two members with one name, the later counts, as it would if they were extracted.

    `guessed` is any name whose encoding was not known.
    """

    def __init__(self, keys: Sequence[bytes], members: NDArray[Any], guessed: str = "") -> None:
        self.guessed = guessed
        given = np.array(keys, object)
        order = given.argsort(kind="stable")
        ordered = given[order]
        is_last = np.append(ordered[:-1] != ordered[1:], True)[: len(keys)]
        self.names, self._members = SortedNames(ordered[is_last].tolist()), members[order[is_last]]

    @property
    def nbytes(self) -> int:
        return self.names.nbytes + len(self._members) * MEMBER.itemsize

    def member(self, path: str) -> Member | None:
        index = self.names.find(path) if path else None
        return None if index is None else Member(*self._members.item(index))

    def has_folder(self, path: str) -> bool:
        return not path or bool(self.names.starting(f"{path}/"))


def tar_directory(archive: File) -> Directory:
    found = members_of(archive)
    members = (
        (one.start, one.start + one.size, one.size, one.size, 0, _TAR_METHODS[one.problem])
        for one in found.values()
    )
    return Directory([*map(key_of, found)], np.fromiter(members, MEMBER, len(found)))
