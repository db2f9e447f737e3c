"""Text in any encoding, as a stream of UTF-8."""

import codecs
from collections.abc import Iterable, Iterator

from rowfeed.errors import DataError, quoted


def codec_name(encoding: str | None) -> str:
    """Python's own name for `encoding`. A BOM is left to the parser, so "utf-8-sig" is "utf-8"."""
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(
            f'encoding= must name a text encoding, such as "utf-8", "gbk", "cp1252" or "utf-16", '
            f"not {quoted(encoding)}."
        ) from None
    return codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")


def as_utf8(pieces: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    """Transcode the pieces of the file `name`. Bytes that do not decode raise `DataError` with their line."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line_feeds = returns = 0
    remaining = iter(pieces)
    piece = b"start"
    while piece:
        piece, state = next(remaining, b""), decoder.getstate()
        try:
            text = decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            found, good = str(error), ""
            if isinstance(error, UnicodeDecodeError) and error.reason != "Stream does not start with BOM":
                found = f"found the bytes {error.object[error.start : error.end].hex(' ')}"
                decoder.setstate(state)
                good = decoder.decode(piece[: max(0, error.start + len(piece) - len(error.object))])
            raise DataError(
                f"the text is not {encoding} ({found}). Pass the file's own encoding as encoding=.",
                path=name,
                line=1 + (line_feeds + good.count("\n") or returns + good.count("\r")),
            ) from None
        line_feeds += text.count(b"\n")
        returns += 0 if line_feeds else text.count(b"\r")
        yield text
