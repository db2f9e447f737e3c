"""`LineReading`: a reader's options for files of lines, whether they are scanned or streamed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO, TypeVar

from rowfeed.compat import old_rules
from rowfeed.errors import DataError
from rowfeed.formats.lines.format import HEAD_BYTES, Detect, Head, LineFormat, read_head
from rowfeed.formats.lines.partitioned import PartitionedFormat
from rowfeed.formats.lines.rewritten import RewriteFor, RewrittenFile, rewritten_stream
from rowfeed.formats.lines.table import LineFiles, readable_files
from rowfeed.formats.partitions import Partition, partitions_of
from rowfeed.schema.naming import as_list, loosely
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.files import Options, Paths, all_spelled, find_files
from rowfeed.table.prepared.opening import TableRequest, open_source
from rowfeed.table.source import TableSource

Opened = TypeVar("Opened")


@dataclass(frozen=True)
class LineReading:
    """`detect` gives the first file's format. `suffixes` choose among the files of a folder."""

    detect: Detect
    suffixes: Collection[str]
    request: TableRequest
    encoding: str | None
    skip_rows: int
    max_row_bytes: int
    storage_options: Options
    lengthen: Callable[[Head, Callable[[int], Head]], Head] | None = None  # a head that ends above the rows
    rewrite_for: RewriteFor | None = None
    has_partitions: bool = True  # whether folders named `key=value` are columns
    partitions: Mapping[str, Partition] | None = None  # by the name of each file
    is_of_one_file: bool = True

    @property
    def like(self) -> Schema | None:
        return self.request.like

    def files(self, path: Paths) -> list[File]:
        return find_files(path, self.suffixes, self.storage_options)

    def head(self, file: File) -> Head:
        return self.enough(read_head(file, self.skip_rows, self.max_row_bytes), partial(Head.of, file))

    def enough(self, head: Head, of_size: Callable[[int], Head]) -> Head:
        return self.lengthen(head, of_size) if self.lengthen else head

    def within(self, path: Paths, files: Sequence[File]) -> "LineReading":
        """For these files, which `path` names."""
        found = self._partitions_of(files, all_spelled(path))
        return replace(self, is_of_one_file=len(files) == 1, partitions=found)

    def first_format(self, head: Head) -> LineFormat:
        if keys := self.partitions and self.partitions[head.path]:
            # A file without a header takes its names from like=, by their count.
            given = {*map(loosely, keys)}
            own = (name for name in (self.like.columns if self.like else ()) if loosely(name) not in given)
            like = self.like and replace(self.like, columns=tuple(own))
            form = self.detect(head, like=like)
        else:
            form = self.detect(head)
        if form.problem_if_alone and self.is_of_one_file:
            raise DataError(form.problem_if_alone, path=head.path)
        return PartitionedFormat.of(form, head.path, self.partitions) if self.partitions else form

    def _partitions_of(self, files: Sequence[File], paths: list[str]) -> dict[str, Partition] | None:
        """A schema that was made without them is read without them."""
        if old_rules() or not self.has_partitions:
            return None
        choices = self.request.choices
        named = [name for key in ("label", "features", "numeric") for name in as_list(choices.get(key))]
        trained = self.like.columns if self.like else ()
        found = partitions_of(files, paths, [*named, *trained, *self.request.ops.names])
        if not found[0] or (self.like and found[0].keys().isdisjoint(trained)):
            return None
        return dict(zip((file.name for file in files), found, strict=True))

    def as_lines(self, file: File) -> File:
        """`file` is plain UTF-8."""
        rewrite = self.rewrite_for and self.rewrite_for(file.head(HEAD_BYTES))
        return RewrittenFile(file, rewrite) if rewrite else file

    def stream_as_lines(self, content: BinaryIO) -> BinaryIO:
        return rewritten_stream(content, self.rewrite_for, self.skip_rows) if self.rewrite_for else content

    def scanned(self, path: Paths) -> TableSource:
        path = all_spelled(path)
        files = readable_files(self.files(path), self.encoding)
        files = list(overlapped(self.as_lines, files, files[0].concurrency))

        def opened(rest: Sequence[File]) -> TableSource:
            table = LineFiles(rest, self.within(path, rest).first_format, self.head, self.max_row_bytes)
            return open_source(table, self.request)

        try:
            return past_empty_files(files, opened)
        except DataError:
            # Damage in a compressed file looks like a bad row until its checksum is reached.
            for file in files:
                file.check_whole()
            raise


def past_empty_files(files: Sequence[File], open_files: Callable[[Sequence[File]], Opened]) -> Opened:
    """The format comes from the first file, which may turn out to be a shard without rows."""
    while True:
        try:
            return open_files(files)
        except DataError as error:
            is_empty = error.problem.startswith("there are no rows") and error.path == files[0].name
            if not is_empty or len(files) == 1:
                raise
            files = files[1:]
