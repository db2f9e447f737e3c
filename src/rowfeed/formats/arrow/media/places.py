"""What a format says of a column of bytes, so that any value is read without its neighbours."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from rowfeed.arrays import Indices
from rowfeed.storage.file import File

NULL = -1  # in place of a length


class Unusual(Exception):
    """The bytes are not as expected. pyarrow then reads them, or says what is wrong."""


class Content(Protocol):
    """Some bytes of a file, as they are once unpacked."""

    def values(self, starts: Indices, lengths: Indices) -> Sequence[bytes | File]:
        """`starts` ascend."""


class Places(NamedTuple):
    """Where the values of a group's rows lie, from row `first` on: each in the content of its number.

    `in_memory` stands for the only content, if all of that was read to find them.
    """

    first: int
    contents: Sequence[Content]
    numbers: Indices | int
    starts: Indices
    lengths: Indices
    in_memory: Content | None = None


class GroupValues(Protocol):
    """A column of bytes in one group. It is safe on threads, and may raise `Unusual`."""

    def entry(self) -> tuple[int, str]:
        """How many rows are unpacked for the sake of one, and by which codec, if any."""

    def places(self, rows: Indices) -> Iterator[Places]:
        """Of these ascending rows, and of those that are found with them."""
