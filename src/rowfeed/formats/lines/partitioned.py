"""Any format of lines, with the columns that the names of its files' folders hold."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.lines.format import Damage, Head, LineFormat
from rowfeed.formats.partitions import Partition
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.schema.values import Spelling
from rowfeed.storage.file import Bytes, File

_FRACTION = re.compile(r"-?\d+\.\d+")


@dataclass(frozen=True, kw_only=True)
class PartitionedFormat(LineFormat):
    """The columns of `inner`, and then those of the folders of the file at `path`."""

    inner: LineFormat
    path: str
    partitions: Mapping[str, Partition]  # of every file, by its name

    @classmethod
    def of(cls, inner: LineFormat, path: str, partitions: Mapping[str, Partition]) -> Self:
        """A column that the files hold themselves is read from them."""
        return cls(
            syntax=inner.syntax,
            names=(*inner.names, *(key for key in partitions[path] if key not in inner.names)),
            start=inner.start,
            first_line=inner.first_line,
            skip_rows=inner.skip_rows,
            inner=inner,
            path=path,
            partitions=partitions,
        )

    @cached_property
    def partition(self) -> Partition:
        return {key: self.partitions[self.path][key] for key in self.names[len(self.inner.names) :]}

    def for_file(self, head: Callable[[], Head], file: File | None = None) -> Self:
        head = cache(head)
        return self.of(self.inner.for_file(head, file), file.name if file else head().path, self.partitions)

    def for_all(self, files: Sequence[File], head: Callable[[File], Head], max_row_bytes: int) -> Self:
        return self.of(self.inner.for_all(files, head, max_row_bytes), self.path, self.partitions)

    @property
    def description(self) -> Mapping[str, Any]:
        return self.inner.description

    @property
    def column_types(self) -> Mapping[str, ColumnType]:
        return {**self.inner.column_types, **dict.fromkeys(self.partition, ColumnType())}

    @property
    def spelling(self) -> Spelling:
        return self.inner.spelling

    @cached_property
    def key(self) -> Any:
        return [self.inner.key, self.partition]

    def cells(self, text: Bytes, starts: Indices, limits: Indices, columns: Collection[int]) -> Cells:
        own = self.inner.cells(text, starts, limits, [at for at in columns if at < len(self.inner.names)])
        return own._replace(native=_core.with_constants(own.native, self._texts))

    def records(self, text: Bytes, starts: Indices, limits: Indices) -> list[dict[str, Any]]:
        return [record | self.partition for record in self.inner.records(text, starts, limits)]

    def doubts(self, text: Bytes, begin: int) -> Mapping[str, int]:
        return self.inner.doubts(text, begin)

    def damage(self, text: Bytes, starts: Indices, limits: Indices) -> Damage | None:
        return self.inner.damage(text, starts, limits)

    def is_totals_row(
        self, text: Bytes, starts: Indices, limits: Indices, facts_at: Callable[[int], ColumnSummary | None]
    ) -> bool:
        return self.inner.is_totals_row(text, starts, limits, facts_at)

    @cached_property
    def _texts(self) -> list[str]:
        """A folder's name has a decimal point, whatever the files have."""
        texts = ["" if value is None else str(value) for value in self.partition.values()]
        return [one.replace(".", self.spelling.decimal) if _FRACTION.fullmatch(one) else one for one in texts]
