"""`MediaCell`: one picture or clip as it is stored, whatever holds it."""

import io
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import BinaryIO, NamedTuple, Self

from rowfeed import _core
from rowfeed.arrays import Ragged
from rowfeed.errors import printable
from rowfeed.schema.faults import Fault
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.values import Spelling, conventions
from rowfeed.storage.archives.member_files import LongMember
from rowfeed.storage.file import File, Unreadable
from rowfeed.storage.path_list import FileRoot

NO_PATH = "the path is missing"


class Unusable(Exception):
    """A picture or clip is a bad row. The text is a sentence without its full stop."""

    @classmethod
    def without_bytes(cls, content: bytes | None) -> Self:
        return cls("the file does not exist" if content is None else "the file is empty")


class MediaCell(NamedTuple):
    """A file's bytes. A long one may come as a `File`, so that only a part need be read.

    `name` is a path or an archive's member. It is empty for bytes in a table, whose row then says where they
    lie, and which may know them as `member`. Without `content`, the file does not exist, or has a `problem`.
    """

    content: bytes | File | None
    name: str = ""
    problem: str = ""
    member: str = ""

    @classmethod
    def of(cls, content: bytes | File | Unreadable | None, name: str = "") -> Self:
        """From what `FileRoot.contents` gives."""
        return cls(None, name, content.problem) if isinstance(content, Unreadable) else cls(content, name)

    def read(self) -> bytes | None:
        """None if there are no bytes, or they prove damaged. `fault` then says why."""
        content = self.content
        if isinstance(content, LongMember):
            return content.whole()
        return content.read(0, content.size).tobytes() if isinstance(content, File) else content

    def open(self) -> BinaryIO:
        return self.content.open() if isinstance(self.content, File) else io.BytesIO(self.content or b"")

    def fault(self, row: int, column: int, problem: str) -> Fault:
        """`problem` is a sentence. The container's own goes before it."""
        own = self.content.problem if isinstance(self.content, LongMember) else self.problem
        problem = f"{own}." if own else problem
        text = f"{printable(self.member)}: {problem}" if self.member else problem
        return Fault(row, column, "media", text, self.name or None)


def paths_in(rows: _core.Rows, column: int) -> list[str]:
    """As they are written, since a file's name need not be in NFC."""
    encoder = _core.Encoder(conventions((), Spelling()))
    encoder.add_text("path", column, "", (), 0)
    ((_, values, lengths),) = encoder.encode(rows, {})[1]
    text, paths = values.tobytes(), Ragged.packed(values, lengths)
    spans = zip(paths.starts.tolist(), (paths.starts + lengths).tolist(), strict=True)
    return [text[start:stop].decode(errors="replace").strip() for start, stop in spans]


def stored_media(cells: Cells, column: int) -> Iterable[MediaCell | str]:
    """A column's files, or their paths."""
    found: Iterable[MediaCell | str]
    found = cells.values(column) if column in cells.loaders else paths_in(cells.native, column)
    return found


def fetched(
    cells: Iterable[MediaCell | str], root: FileRoot, suffixes: tuple[str, ...] = ()
) -> Iterator[MediaCell]:
    """With each path replaced by its file. A path may lack one of `suffixes`."""
    given = (cell or MediaCell(None, problem=NO_PATH) for cell in cells)
    for are_paths, run in groupby(given, lambda cell: isinstance(cell, str)):
        if are_paths:
            paths = [*map(str, run)]
            yield from map(MediaCell.of, root.contents(paths, suffixes), map(root.name, paths))
        else:
            yield from run  # type: ignore[misc]
