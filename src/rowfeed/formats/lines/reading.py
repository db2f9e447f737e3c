"""All that a reader of lines was told, for a scan or a stream to act on."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from rowfeed.formats.lines.format import Head, LineFormat
from rowfeed.formats.lines.table import LineFiles, readable_files
from rowfeed.schema.infer.choices import ColumnChoices
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import File
from rowfeed.storage.files import Options, Paths, find_files
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening import open_table
from rowfeed.table.source import TableSource
from rowfeed.table.table import TableFiles


@dataclass(frozen=True)
class LineReading:
    """`detect` gives the first file's format. `suffixes` choose among the files of a folder."""

    detect: Callable[[Head], LineFormat]
    suffixes: Collection[str]
    choices: ColumnChoices
    like: Schema | None
    on_error: OnError
    encoding: str | None
    skip_rows: int
    max_row_bytes: int
    storage_options: Options

    def files(self, path: Paths) -> list[File]:
        return find_files(path, self.suffixes, self.storage_options)

    def open(self, table: TableFiles) -> TableSource:
        return open_table(table, self.choices, self.like, self.on_error)

    def scanned(self, path: Paths) -> TableSource:
        files = readable_files(self.files(path), self.encoding)
        return self.open(LineFiles(files, self.detect, self.skip_rows, self.max_row_bytes))
