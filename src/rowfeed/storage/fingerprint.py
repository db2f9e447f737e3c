"""A cheap hash of content, for formats that are never read whole when they are opened."""

from collections.abc import Sequence

import numpy as np
import xxhash

from rowfeed.storage.file import File, overlapped

SAMPLED_FILES = 32
SAMPLES = 16
SAMPLE_BYTES = 16 << 10


def sampled_fingerprint(files: Sequence[File]) -> str:
    """A hash of every file's size, and of 16 evenly spaced runs of 16 KiB in each of up to 32 files.

    Names and times play no part, so it survives moving, copying and uploading.
    """
    digest = xxhash.xxh3_128(np.array([file.size for file in files], "<i8").tobytes())
    chosen = [files[index] for index in evenly_spaced(len(files), SAMPLED_FILES)]
    for sample in overlapped(_sample, chosen, max((file.concurrency for file in chosen), default=0)):
        digest.update(sample)
    return digest.hexdigest()


def evenly_spaced(total: int, most: int) -> list[int]:
    """Up to `most` of `range(total)`, the first and the last among them."""
    count = min(total, most)
    return [step * (total - 1) // max(1, count - 1) for step in range(count)]


def _sample(file: File) -> bytes:
    if file.size <= SAMPLES * SAMPLE_BYTES:
        return file.read(0, file.size).tobytes()
    offsets = evenly_spaced(file.size - SAMPLE_BYTES + 1, SAMPLES)
    return file.read_ranges(offsets, [SAMPLE_BYTES] * SAMPLES).tobytes()
