"""The `tokenizers` library, whose versions 0 and 1 have different interfaces. Nothing else imports it."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import count, pairwise
from typing import Any

import numpy as np

from rowfeed.arrays import Ragged, concatenate
from rowfeed.errors import import_extra
from rowfeed.schema.features.texts.rows import id_rows, strings

# Of one call to the library, whose encodings take some 20 times the room of their text.
_CALL_BYTES = 2 << 20
_ROW_BYTES = 32  # the text whose tokens take as much room as an empty encoding


class Backend:
    """A stored tokenizer, ready to encode on any thread. It never pads, and cuts only pairs."""

    def __init__(self, definition: str, split_special_tokens: bool, cut: tuple[int, str] | None) -> None:
        self.editable = tokenizer = parsed(definition)
        self._compiles = hasattr(tokenizer, "compile")
        if self._compiles:
            tokenizer.padding = None
            tokenizer.truncation = cut and _library().Truncation(cut[0], direction=cut[1])
            self._options = {"encode_special_tokens": split_special_tokens}
        else:
            tokenizer.no_padding()
            tokenizer.enable_truncation(cut[0], direction=cut[1]) if cut else tokenizer.no_truncation()
            tokenizer.encode_special_tokens, self._options = split_special_tokens, {}
        self.tokenizer = runnable(tokenizer)

    def encode(self, texts: Sequence[Ragged], parts: Sequence[str] = ("ids",)) -> list[Ragged]:
        """The "ids" or "type_ids" of rows of UTF-8, or of the pairs that two such columns make."""
        whole = concatenate([self._encoded(piece, parts) for piece in _pieces(texts)])
        return [whole[part] for part in parts]

    def _encoded(self, texts: Sequence[Ragged], parts: Sequence[str]) -> dict[str, Ragged]:
        inputs = list(zip(*map(strings, texts), strict=True)) if texts[1:] else strings(texts[0])
        encode = getattr(self.tokenizer, "encode_batch_fast", self.tokenizer.encode_batch)  # without offsets
        encodings = encode(inputs, **self._options)
        if not (self._compiles and encodings):
            return {part: id_rows(getattr(one, part) for one in encodings) for part in parts}
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        arrays = ([np.from_dlpack(getattr(one, f"{part}_dlpack")) for one in encodings] for part in parts)
        joined = (Ragged.packed(np.concatenate(rows, dtype=np.int32), lengths) for rows in arrays)
        return dict(zip(parts, joined, strict=True))

    @cached_property
    def special_ids(self) -> tuple[list[int], list[int]]:
        """Those that it puts before a text, and after it."""
        added, library = self.tokenizer.encode("").ids, _library()
        own = next(code for code in count() if code not in added)
        probe = library.Tokenizer(library.models.WordLevel({"a": own}, unk_token="a"))
        if self.editable.post_processor is not None:
            probe.post_processor = self.editable.post_processor
        ids = runnable(probe).encode("a").ids
        return ids[: ids.index(own)], ids[ids.index(own) + 1 :]


def backend_of(definition: str, split_special_tokens: bool, cut: tuple[int, str] | None = None) -> Backend:
    """It is shared, and must not be changed. `cut` is the most tokens of a pair, and the side that is cut."""
    return _by_identity(id(definition), definition, split_special_tokens, cut)


@lru_cache(maxsize=8)
def _by_identity(_: int, *settings: Any) -> Backend:
    """A string keeps its hash, but an equal one's megabytes would be compared with it in each call."""
    return _by_value(*settings)


_by_value = lru_cache(maxsize=8)(Backend)


def parsed(definition: str) -> Any:
    """A new `tokenizers.Tokenizer`."""
    return _library().Tokenizer.from_str(definition)


def runnable(tokenizer: Any) -> Any:
    """What encodes for a `Tokenizer`, and knows its vocabulary."""
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _library() -> Any:
    return import_extra("tokenizers", "tokenizers")


def _pieces(texts: Sequence[Ragged]) -> Iterator[list[Ragged]]:
    """Runs of rows, of about equal size. There is one at least."""
    ends = np.cumsum(sum(rows.lengths for rows in texts) + _ROW_BYTES)
    if not len(ends) or ends[-1] <= _CALL_BYTES:
        yield list(texts)
        return
    stops = np.searchsorted(ends, np.linspace(0, ends[-1], ends[-1] // _CALL_BYTES + 2), "right")
    for start, stop in pairwise(np.unique(stops)):
        yield [rows[start:stop] for rows in texts]
