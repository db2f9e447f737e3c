"""The `tokenizers` library, whose versions 0 and 1 have different interfaces. Nothing else imports it."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from rowfeed.arrays import Ragged, concatenate
from rowfeed.errors import import_extra, quoted
from rowfeed.schema.features.texts.rows import id_rows, strings

# Of one call to the library, whose encodings take some 20 times the room of their text.
_CALL_BYTES = 2 << 20
_ROW_BYTES = 32  # the text whose tokens take as much room as an empty encoding
_PADDING = ("pad_id", "direction", "length", "pad_to_multiple_of")


class TokenizerFile(NamedTuple):
    """The text of a `tokenizer.json`."""

    text: str


class Backend:
    """A stored tokenizer, ready to encode on any thread. It never pads, and cuts only pairs."""

    def __init__(self, definition: str, split_special_tokens: bool, cut: tuple[int, str] | None) -> None:
        self.editable = tokenizer = parsed(definition)
        self._written, self._compiles = definition, _compiles(tokenizer)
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

    def definition(self) -> str:
        """Its JSON, without padding and truncation."""
        return self._written if self._compiles else self.editable.to_str()

    @property
    def dropout(self) -> float:
        """The chance that a merge is left out, where that makes ids random."""
        dropout = getattr(self.editable.model, "dropout", None) or 0.0
        return dropout if dropout < 1 else 0.0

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
    library = _library()
    try:
        return library.Tokenizer.from_str(definition)
    except Exception as error:  # version 0 raises a bare one
        advice = "Pass a tokenizer.json, as tokenizer.save() writes it."
        if "tokenizer version" in str(error):
            advice = "A later version wrote it. Run: pip install --upgrade tokenizers"
        raise ValueError(
            f"tokenizers {library.__version__} cannot read this JSON: {quoted(str(error), 200)}. {advice}"
        ) from None


def as_tokenizer(given: Any) -> Any:
    """The `tokenizers.Tokenizer` that `given` is, has or was made from, or else None."""
    if isinstance(given, TokenizerFile):
        return parsed(given.text)
    if type(given).__name__ == "CompiledTokenizer":  # whose JSON only its pickle has
        return parsed(given.__reduce__()[1][0].decode())
    inner = getattr(given, "backend_tokenizer", given)
    return (
        inner if hasattr(inner, "to_str") and (hasattr(inner, "encode_batch") or _compiles(inner)) else None
    )


def written(tokenizer: Any, given: Any) -> str:
    """The JSON of `as_tokenizer(given)`. A file keeps its form, since version 0 cannot read what 1 writes."""
    if not _compiles(tokenizer):
        return tokenizer.to_str()  # type: ignore[no-any-return]
    whole = json.loads(given.text if isinstance(given, TokenizerFile) else tokenizer.to_str())
    return json.dumps(
        whole | {"truncation": None, "padding": None}, ensure_ascii=False, separators=(",", ":")
    )


def own_settings(tokenizer: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """A `Tokenizer`'s padding and truncation, each empty if it has none."""

    def as_dict(part: Any, names: Sequence[str]) -> dict[str, Any]:
        return (
            dict(part or {}) if not part or isinstance(part, dict) else {n: getattr(part, n) for n in names}
        )

    return as_dict(tokenizer.padding, _PADDING), as_dict(tokenizer.truncation, ("max_length", "direction"))


def runnable(tokenizer: Any) -> Any:
    """What encodes for a `Tokenizer`, and knows its vocabulary."""
    try:
        return tokenizer.compile() if _compiles(tokenizer) else tokenizer
    except ValueError as error:
        raise ValueError(
            f"tokenizers 1 cannot run this tokenizer: {quoted(str(error), 200)}. If an earlier version "
            'could, run: pip install "tokenizers<1"'
        ) from None


def library_version() -> str:
    return str(_library().__version__)


def _compiles(tokenizer: Any) -> bool:
    """Whether it is of version 1."""
    return hasattr(tokenizer, "compile")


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
