"""Pillow refuses a PNG whose text or colour profile unpacks to over a megabyte. That limit is global."""

import re
import zlib

from rowfeed.errors import import_extra

_SIGNATURE_BYTES = 8
# A chunk's kind, and all that comes before its compressed part.
_COMPRESSED = re.compile(rb"(zTXt|iCCP)[^\0]*\0\0|iTXt[^\0]*\0\x01\0[^\0]*\0[^\0]*\0")


def with_shorter_text(content: bytes) -> bytes:
    """The PNG with only the start of each such text, where an orientation would stand."""
    most = import_extra("PIL.PngImagePlugin", "images").MAX_TEXT_CHUNK // 2
    parts, start = [content[:_SIGNATURE_BYTES]], _SIGNATURE_BYTES
    while start < len(content):
        stop = start + 12 + int.from_bytes(content[start : start + 4])
        chunk, start = content[start:stop], stop
        if head := _COMPRESSED.match(chunk, 4):
            body = head[0] + zlib.compress(zlib.decompressobj().decompress(chunk[head.end() : -4], most), 1)
            chunk = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
        parts.append(chunk)
    return b"".join(parts)
