"""Hashes of content: of a scan, and a cheap one for formats that are not read whole when they are opened."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xxhash

from rowfeed.storage.file import ContentHash, File, overlapped

SAMPLED_FILES = 32
SAMPLES = 16
SAMPLE_BYTES = 16 << 10
_QUICK_BYTES = 16 << 20  # so much local data is hashed in a few milliseconds
_PIECE_BYTES = 256 << 10


def sampled_fingerprint(files: Sequence[File]) -> str:
    """A hash of every file's size, and of 16 evenly spaced runs of 16 KiB in each of up to 32 files.

    Names and times play no part, so it survives moving, copying and uploading.
    """
    digest = xxhash.xxh3_128(np.array([file.size for file in files], "<i8").tobytes())
    chosen = [files[index] for index in evenly_spaced(len(files), SAMPLED_FILES)]
    samples = overlapped(_sample, chosen, max((file.concurrency for file in chosen), default=0))
    is_little = sum(file.size for file in files) <= _QUICK_BYTES
    for file, sample in zip(chosen, samples, strict=True):
        digest.update(sample)
        is_whole = len(sample) == file.size
        if is_little and file.path and not is_whole:
            whole = partial(_whole_digest, _PIECE_BYTES)
            file.content_hash = ContentHash(whole, whole(file), True)
        else:
            file.content_hash = ContentHash(_sample_digest, xxhash.xxh3_128_digest(sample), is_whole)
    return digest.hexdigest()


def scanned_fingerprint(files: Sequence[File], digests: bytes, chunk_bytes: int) -> str:
    """The fingerprint of files that a scan has read whole. `digests` has each one's, end to end."""
    again = partial(_whole_digest, chunk_bytes)
    for number, file in enumerate(files):
        file.content_hash = ContentHash(again, digests[16 * number : 16 * (number + 1)], True)
    return xxhash.xxh3_64_hexdigest(digests)


def evenly_spaced(total: int, most: int) -> list[int]:
    """Up to `most` of `range(total)`, the first and the last among them."""
    count = min(total, most)
    return [step * (total - 1) // max(1, count - 1) for step in range(count)]


def _whole_digest(chunk_bytes: int, file: File) -> bytes:
    """As a scan works it out: a hash of the hashes of the chunks."""
    digest = xxhash.xxh3_128()
    for start, stop in file.chunks(0, chunk_bytes):
        digest.update(xxhash.xxh3_128_digest(file.read(start, stop - start).data))
    return digest.digest()


def _sample_digest(file: File) -> bytes:
    return xxhash.xxh3_128_digest(_sample(file))


def _sample(file: File) -> bytes:
    if file.size <= SAMPLES * SAMPLE_BYTES:
        return file.read(0, file.size).tobytes()
    offsets = evenly_spaced(file.size - SAMPLE_BYTES + 1, SAMPLES)
    return file.read_ranges(offsets, [SAMPLE_BYTES] * SAMPLES).tobytes()
