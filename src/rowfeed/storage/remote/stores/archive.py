"""The members of a zip or tar archive, wherever that lies.

fsspec's own file systems for them share one file position, keep the directory that they first saw, and
inflate a member from its start for each range. Here a member is a stretch of the archive's `File`.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

from rowfeed.errors import DataError
from rowfeed.storage.archives.directory import Member, Method
from rowfeed.storage.archives.limits import MAX_HELD_BYTES, MAX_MEMBER_BYTES
from rowfeed.storage.archives.member_files import SMALL_BYTES, Inflated, LongMember, hold_all
from rowfeed.storage.archives.stretch import Stretch
from rowfeed.storage.archives.tar import normal, tar_stream
from rowfeed.storage.archives.zip_members import (
    EXTRACT,
    HEADER_BYTES,
    content_of,
    header_bytes,
    problem_in,
    refusal_of,
)
from rowfeed.storage.file import WHOLE_BYTES, File, Unreadable
from rowfeed.storage.folders.hidden import is_hidden, visible_to
from rowfeed.storage.remote.copies import PIECE_BYTES, local_copy
from rowfeed.storage.remote.failures import missing
from rowfeed.storage.remote.store import Store
from rowfeed.storage.remote.stores.members import directory_of
from rowfeed.storage.remote.urls import ESCAPED_COLON, links_of, redacted
from rowfeed.storage.unpacking import packing_of, stream_of
from rowfeed.threads import in_turns

_AS_THEY_ARE = (Method.STORED, Method.TARRED)


class ArchiveStore(Store):
    def __init__(self, kind: str, archive: File, encoding: str | None = None) -> None:
        self._kind, self._archive = kind, _plain_tar(archive) if kind == "tar" else archive
        self._directory = directory_of(kind, self._archive, encoding)
        self.guessed_name = self._directory.guessed

    def path_of(self, url: str) -> str:
        path = normal(links_of(url)[1].partition("://")[2])
        return path.replace(ESCAPED_COLON, ":") if ESCAPED_COLON in path and not self._has(path) else path

    def is_pattern(self, url: str) -> bool:
        return super().is_pattern(url) and not self._has(self.path_of(url))

    def is_folder(self, url: str) -> bool:
        if not self._has(self.path_of(url)):
            raise missing(redacted(url))
        return self._member(url) is None

    def listings(self, folders: Sequence[str], start: str = "", typed: bool = True) -> list[list[str]]:
        return [list(self._directory.names.children(self._top(url))) for url in folders]

    def walk(self, folder: str, enters: Callable[[str], bool], depth: int | None, start: str) -> list[str]:
        return list(self._under(self._top(folder), start))

    def visible(self, folder: str) -> Iterator[str]:
        """The visible files under a folder, relative to it, in the order of a local walk."""
        is_visible, last, is_shown = visible_to(""), "", True
        for path in self._under(self._top(folder), ""):
            above, slash, name = path.rpartition("/")
            if above != last:
                last, is_shown = above, is_visible(above + slash)
            if is_shown and not is_hidden(name):
                yield path

    def open(self, urls: Sequence[str]) -> list[File]:
        members = [*map(self._readable, urls)]
        heads = self._stored(members, [*map(_head_bytes, members)])
        files = [*map(self._opened, urls, members, heads)]
        large = {
            at: one for at, one in enumerate(files) if isinstance(one, Inflated) and one.size > SMALL_BYTES
        }
        if large and not hold_all([*large.values()]):
            return [_copied(large[at]) if at in large else file for at, file in enumerate(files)]
        return files

    def check(self, url: str) -> None:
        """Raise `DataError` for a member that `open` would have to extract, or whose damage it would miss."""
        member, name = self._readable(url), redacted(url)
        if member.method not in _AS_THEY_ARE and member.size > MAX_HELD_BYTES:
            raise DataError(f"{_too_large(member.size, MAX_HELD_BYTES)}.", path=name)
        if member.method == Method.STORED and member.size <= MAX_HELD_BYTES:
            for _ in Inflated(self.open([url])[0], member).pieces():
                pass

    def contents(self, urls: Sequence[str]) -> Iterator[bytes | File | Unreadable | None]:
        """Members are read a few at a time, and each is inflated when its turn comes."""
        wanted = [(url, member, _wanted_bytes(member)) for url in urls for member in [self._member(url)]]
        budget = PIECE_BYTES if self._archive.concurrency else WHOLE_BYTES
        for some in in_turns(wanted, (length for _, _, length in wanted), budget):
            found = [(member, length) for _, member, length in some if member]
            stored = self._stored([member for member, _ in found], [length for _, length in found])
            yield from (
                self._content(url, member, next(stored)) if member else None for url, member, _ in some
            )

    def versions(self, urls: Sequence[str]) -> Sequence[object]:
        identity = self._archive.identity
        return [identity if self._member(url) else None for url in urls]

    def _member(self, url: str) -> Member | None:
        return self._directory.member(self.path_of(url))

    def _has(self, path: str) -> bool:
        return self._directory.has_folder(path) or self._directory.member(path) is not None

    def _top(self, folder: str) -> str:
        if not self._directory.has_folder(path := self.path_of(folder)):
            raise missing(redacted(folder))
        return path and f"{path}/"

    def _under(self, top: str, start: str) -> Iterator[str]:
        names = self._directory.names
        paths = (names[index][len(top) :] for index in names.starting(top + start))
        return (path for path in paths if path and path[-1] != "/")

    def _readable(self, url: str) -> Member:
        if self.is_folder(url) or not (member := self._member(url)):
            raise DataError("this is a folder, and a file is needed here.", path=redacted(url))
        if refusal := refusal_of(member.method):
            raise DataError(f"{refusal}.", path=redacted(url))
        return member

    def _stored(self, members: list[Member], lengths: list[int]) -> Iterator[memoryview]:
        """So many of each member's first bytes."""
        data = self._archive.read_ranges([member.start for member in members], lengths).data
        return (data[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0)))

    def _opened(self, url: str, member: Member, head: memoryview) -> File:
        start = member.start + header_bytes(head, member, name := redacted(url))
        stored = Stretch(self._archive, name, self._place(url), start, member.stored)
        return stored if member.method in _AS_THEY_ARE else Inflated(stored, member)

    def _content(self, url: str, member: Member, stored: memoryview) -> bytes | File | Unreadable:
        if problem := _problem_of(member):
            return Unreadable(problem)
        try:  # nothing in here reads from the store
            skip = header_bytes(stored, member)
            if _is_long(member):
                return LongMember(self._archive, redacted(url), self._place(url), member.start + skip, member)
            return content_of(stored[skip : skip + member.stored], member)
        except DataError as error:
            return Unreadable(problem_in(error))

    def _place(self, url: str) -> str:
        return f"{self._kind}://{self.path_of(url)}"


def _problem_of(member: Member) -> str:
    size = max(member.size, member.stored)
    return refusal_of(member.method) or (
        _too_large(size, MAX_MEMBER_BYTES) if size > MAX_MEMBER_BYTES else ""
    )


def _too_large(size: int, limit: int) -> str:
    return f"this member has {size:,} bytes, and the limit is {limit >> 20} MiB. {EXTRACT}"


def _is_long(member: Member) -> bool:
    return member.size > WHOLE_BYTES and member.method in _AS_THEY_ARE


def _head_bytes(member: Member) -> int:
    return 0 if member.method == Method.TARRED else min(HEADER_BYTES, member.stop - member.start)


def _wanted_bytes(member: Member | None) -> int:
    if member is None or _problem_of(member):
        return 0
    return _head_bytes(member) if _is_long(member) else member.stop - member.start


def _copied(file: Inflated) -> File:
    why = "A compressed member of an archive cannot be read in place, so it is unpacked"
    return local_copy(file, lambda: stream_of(file.pieces()), "member", why)


def _plain_tar(archive: File) -> File:
    if not (packing := packing_of(archive)):
        return archive
    why = "A compressed tar archive cannot be read in place, so it is unpacked"
    return local_copy(archive, lambda: tar_stream(archive, packing), "tar", why)
