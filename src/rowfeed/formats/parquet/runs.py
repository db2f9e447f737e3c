"""Parquet's levels and dictionary indices, which are runs of one number repeated or of packed numbers."""

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.formats.parquet.thrift import Reader


def run_numbers(stored: bytes, width: int, count: int) -> Indices:
    """The first `count` numbers of `width` bits. It raises `IndexError` where there are too few."""
    numbers, reader, done = np.zeros(count, np.int64), Reader(memoryview(stored)), 0
    while done < count and width:
        runs, is_packed = divmod(reader.unsigned(), 2)
        part = stored[reader.position :][: runs * width if is_packed else -(-width // 8)]
        length = min(count - done, 8 * runs if is_packed else runs)
        if 8 * len(part) < (length if is_packed else 1) * width:
            raise IndexError
        if is_packed:
            bits = np.unpackbits(np.frombuffer(part, np.uint8), count=length * width, bitorder="little")
            numbers[done : done + length] = bits.reshape(length, width) @ (1 << np.arange(width))
        else:
            numbers[done : done + length] = int.from_bytes(part, "little")
        done, reader.position = done + length, reader.position + len(part)
    return numbers
