"""A cache entry as blocks of bytes, so that it can be copied to another host's cache folder."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

from rowfeed.storage.cache.contents import manifest
from rowfeed.storage.file import overlapped
from rowfeed.storage.sharing.messages import joined, parted

BLOCK_BYTES = 2 << 20
_BLOCKS_AT_ONCE = 3  # so that sending, receiving and writing overlap


def block_of(entry: Path, number: int) -> bytes:
    """The count of blocks, and then a stretch of the entry's files laid end to end, with the name of each."""
    stamps = manifest(entry)["files"]
    count = 1 + sum(size for size, _ in stamps.values()) // BLOCK_BYTES
    parts, start = [b"%d" % count], number * BLOCK_BYTES
    for name, (size, _) in stamps.items():
        if -BLOCK_BYTES < start < max(1, size):
            with (entry / name).open("rb") as file:
                file.seek(max(0, start))
                parts += [name.encode(), file.read(BLOCK_BYTES + min(0, start))]
        start -= size
    return joined(parts)


def all_blocks(entry: Path) -> list[bytes]:
    """For an entry that is known to be small."""
    first = block_of(entry, 0)
    return [first, *(block_of(entry, number) for number in range(1, _count(first)))]


def write_blocks(block_at: Callable[[int], bytes], folder: Path) -> None:
    first = block_at(0)
    later = overlapped(block_at, range(1, _count(first)), _BLOCKS_AT_ONCE)
    for block in chain([first], later):
        _, *parts = parted(block)
        for name, content in zip(parts[::2], parts[1::2], strict=True):
            # Only the last part of the name, so that nothing is written outside the folder.
            with (folder / Path(name.decode()).name).open("ab") as file:
                file.write(content)


def _count(block: bytes) -> int:
    return int(parted(block)[0])
