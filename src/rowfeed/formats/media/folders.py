"""The files in a folder, or in several that make up one, with the subfolders as their classes."""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rowfeed.errors import counted, listed, printable, warn
from rowfeed.formats.media.kinds import MediaKind
from rowfeed.formats.media.lists import FileList
from rowfeed.schema.naming import folder_classes
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.storage.archives.folders import children, walk_together
from rowfeed.storage.files import Options, joined, walk
from rowfeed.storage.folders.hidden import is_hidden, is_hidden_folder
from rowfeed.storage.folders.splits import splits_among
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.urls import is_in_archive, is_url, redacted
from rowfeed.storage.unpacking import plain_suffix
from rowfeed.table.media.labels import LabelColumn

_LOOSE = -1
_OTHERS_KEPT = 64  # of each suffix: there may be a caption for each picture


class FolderContents:
    """What one walk finds, less the files under `left_out`.

    `paths` are the files of this `kind`, and `others` has the first of the rest, by suffix.
    """

    def __init__(
        self, kind: MediaKind, folders: Sequence[str], storage_options: Options, left_out: str | None = None
    ) -> None:
        self.kind, self.folders, self.storage_options = kind, folders, storage_options
        self.name = redacted(folders[0]) + (f" and {len(folders) - 1:,} more" if folders[1:] else "")
        self.others: dict[str, list[str]] = defaultdict(list)
        self._left_out, self._codes, self._numbers = left_out, array("i"), dict[str, int]()
        self.paths = self._listed(self._walked())

    @property
    def has_classes(self) -> bool:
        """One subfolder makes no classes, nor do those that are named as splits are."""
        return len(self._numbers) > 1 and not self._are_splits

    @property
    def _are_splits(self) -> bool:
        return 2 * len(splits_among([*self._numbers])) > len(self._numbers)

    def unlabelled(self) -> FileList:
        """All the files, at any depth."""
        if not len(self.paths):
            raise FileNotFoundError(
                f"{printable(self.name)}: no file in the folder ends in {listed(self.kind.suffixes, 6)}."
                + (f" Its files end in {listed(sorted(self.others), 6)}." if self.others else "")
            )
        return FileList(self.kind, self.name, self.paths)

    def by_class(self, keep_empty: bool) -> FileList:
        """Each subfolder is a class. With `keep_empty`, one that has no files still takes a class number."""
        files, shown, noun = self.unlabelled(), printable(self.name), self.kind.noun
        if not (numbers := self._numbers):
            return files
        codes = np.frombuffer(self._codes, np.intc)
        if loose := int((codes == _LOOSE).sum()):
            warn(f"{shown}: {counted(loose, noun)} outside the class folders will be left out.")
            rows = np.flatnonzero(codes != _LOOSE)
            files = files._replace(paths=self._listed(map(self.paths.path, map(int, rows))))
            codes = codes[rows]
        if self._are_splits:
            warn(
                f"{shown}: the subfolders {listed(numbers)} are read as the classes. If they are "
                "splits, read each by itself, and pass like= to all but the first."
            )
        subfolders = {name for folder in self.folders for name in _subfolders(folder, self.storage_options)}
        unread = sorted(subfolders - {*numbers, (self._left_out or "").partition("/")[0]})
        if hidden := [name for name in unread if is_hidden_folder(name)]:
            warn(
                f'{shown}: left out {listed(hidden)}, as a folder that starts with "_" is not data. '
                "If it is a class, rename it."
            )
        empty = [name for name in unread if name not in hidden] if keep_empty else []
        if empty:
            warn(f"{shown}: there are no {noun}s in {listed(empty)}, but each folder is a class.")
        kind = ColumnType("name", folder_classes([*numbers, *empty]))
        return files._replace(labels={"label": LabelColumn(codes, [*numbers], kind)})

    def _listed(self, names: Iterator[str]) -> PathList:
        return PathList("" if self.folders[1:] else self.folders[0], names, self.storage_options)

    def _walked(self) -> Iterator[str]:
        numbers, are_several = self._numbers, len(self.folders) > 1
        if are_several:
            found = walk_together(self.folders, self.storage_options)
        else:
            found = ((name, self.folders[0]) for name in walk(self.folders[0], self.storage_options))
        for name, folder in found:
            if self._left_out and name.startswith(f"{self._left_out}/"):
                continue
            if self.kind.has(name):
                subfolder, inside, _ = name.partition("/")
                self._codes.append(numbers.setdefault(subfolder, len(numbers)) if inside else _LOOSE)
                yield joined(folder, name) if are_several else name
            elif len(alike := self.others[plain_suffix(name)]) < _OTHERS_KEPT:
                alike.append(joined(folder, name))


def _subfolders(folder: str, storage_options: Options) -> list[str]:
    if is_url(folder):
        return children(folder, storage_options)[0] if is_in_archive(folder) else []
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if entry.is_dir() and not is_hidden(entry.name)]
