"""Compressed files as various programs write them, and a check of what is read from them."""

import pickle
import struct
import zlib

import numpy as np

from rowfeed.storage.files import local_file
from rowfeed.storage.packed.file import readable_text

KINDS = ["numbers", "words", "repeats", "noise", "long lines"]


def text_of(kind, size, seed=0):
    random = np.random.default_rng(seed)
    if kind == "noise":
        return random.bytes(size)
    if kind == "repeats":
        lengths = random.integers(1, 3000, size // 500 + 1)
        return b"".join(random.bytes(random.integers(1, 20)) * length for length in lengths)[:size]
    if kind == "numbers":
        return "".join(f"{x:.6f},{y:.3f}\n" for x, y in random.normal(size=(size // 14 + 1, 2))).encode()[
            :size
        ]
    # Rare words give long codes.
    words = [random.bytes(length).hex() for length in random.integers(1, 9, 400)]
    words += ["\r\n" if kind == "words" else " "]
    return "".join(words[-rank % len(words)] for rank in random.zipf(1.3, size // 2 + 1)).encode()[:size]


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)] or [b""]


def deflated(text, level=6, strategy=0, memory=8, flush=zlib.Z_NO_FLUSH, every=1 << 30):
    """With a flush it is as pigz writes it."""
    packer = zlib.compressobj(level, zlib.DEFLATED, -15, memory, strategy)
    stored = (packer.compress(piece) + packer.flush(flush) for piece in pieces(text, every))
    return b"".join(stored) + packer.flush()


def member(text, stored, *, extra=b"", name=b"", comment=b"", header_crc=False):
    flags = 2 * header_crc + 4 * bool(extra) + 8 * bool(name) + 16 * bool(comment)
    header = b"\x1f\x8b\x08" + bytes([flags]) + bytes(6)
    header += struct.pack("<H", len(extra)) + extra if extra else b""
    header += b"".join(field + b"\0" for field in (name, comment) if field)
    header += struct.pack("<H", zlib.crc32(header) & 0xFFFF) if header_crc else b""
    return header + stored + struct.pack("<II", zlib.crc32(text), len(text))


def bgzipped(text):
    """Its members have their size in an extra field, and the last is empty."""
    parts = [(piece, deflated(piece)) for piece in [*pieces(text, 0xFF00), b""]]
    return b"".join(member(own, z, extra=b"BC\2\0" + struct.pack("<H", len(z) + 25)) for own, z in parts)


def in_one_block(text):
    """Some quick writers never start another. These are literals in the fixed code."""
    codes = [f"{48 + byte:08b}" if byte < 144 else f"{256 + byte:09b}" for byte in range(256)]
    bits = np.frombuffer(("110" + "".join(map(codes.__getitem__, text)) + "0" * 7).encode(), np.uint8)
    return member(text, np.packbits(bits & 1, bitorder="little").tobytes())


def assert_reads_as(path, text, encoding=None):
    """While the index is made, from the cache, and in another process."""
    random = np.random.default_rng(0)
    first = readable_text(local_file(path), encoding)
    assert b"".join(first.read(a, b - a).tobytes() for a, b in first.chunks(0, 30_000)) == text
    assert first.size == len(text)
    for file in (readable_text(local_file(path), encoding), pickle.loads(pickle.dumps(first))):
        starts = random.integers(0, len(text) + 1, 30)
        lengths = np.minimum(random.choice([0, 1, 200, 20_000], 30), len(text) - starts)
        wanted = b"".join(text[start : start + length] for start, length in zip(starts, lengths, strict=True))
        assert file.read_ranges(starts, lengths).tobytes() == wanted
    return first
