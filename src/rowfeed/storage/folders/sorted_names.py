"""`SortedNames`: the paths under one folder, in little memory."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate


def key_of(path: str) -> bytes:
    """Keys sort as a walk does, level by level. A folder's own path ends in "/"."""
    return path.replace("/", "\0").encode(errors="surrogatepass")


class SortedNames:
    """Paths joined by "/", made from their sorted keys. They lie end to end: no Python object for each."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._ends = array("q", accumulate(map(len, keys), initial=0))
        self._text = bytearray()
        for key in keys:  # `join` would first take 80 bytes for each
            self._text += key

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> str:
        return self._key(index).decode(errors="surrogatepass").replace("\0", "/")

    @property
    def nbytes(self) -> int:
        return len(self._text) + self._ends.itemsize * len(self._ends)

    def find(self, path: str) -> int | None:
        index = self._place_of(key := key_of(path))
        return index if index < len(self) and self._key(index) == key else None

    def starting(self, start: str) -> range:
        """The numbers of the paths that begin so."""
        key = key_of(start)
        return range(self._place_of(key), self._place_of(key + b"\xff"))  # no UTF-8 has that byte

    def children(self, top: str) -> Iterator[str]:
        """The names in the folder `top`, which is empty or ends in "/", as those of its subfolders do."""
        inside = self.starting(top)
        index = inside.start
        while index < inside.stop:
            name, slash, _ = self[index][len(top) :].partition("/")
            index = self.starting(top + name + slash).stop if slash else index + 1
            if name:
                yield name + slash

    def _key(self, index: int) -> bytearray:
        return self._text[self._ends[index] : self._ends[index + 1]]

    def _place_of(self, key: bytes) -> int:
        return bisect_left(range(len(self)), bytearray(key), key=self._key)
