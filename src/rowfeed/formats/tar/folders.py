"""The classes of pictures or clips that lie in folders, and have no other members."""

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple, Self

from rowfeed.schema.naming import folder_classes
from rowfeed.schema.values import tidy


def telling_folders(folders: Iterable[str]) -> list[str]:
    """The folders, as far as the first level at which they differ."""
    paths = {tuple(folder.split("/")) for folder in folders if folder}
    shared = len([*takewhile(lambda level: len({*level}) == 1, zip(*paths, strict=False))])
    return sorted({"/".join(path[: shared + 1]) for path in paths})


class ClassFolders(NamedTuple):
    """The classes lie so many folders deep, since those that hold everything only wrap them."""

    depth: int
    names: tuple[str, ...]

    @classmethod
    def of(cls, folders: Iterable[str]) -> Self:
        paths = [folder.split("/") for folder in telling_folders(folders)]
        depth = max(map(len, paths), default=1) - 1
        return cls(depth, folder_classes({path[depth] for path in paths if path[depth:]}))

    def class_of(self, key: str) -> str:
        """Empty for a key that is in no such folder."""
        parts = key.split("/")
        return tidy(parts[self.depth]) if len(parts) > self.depth + 1 else ""
