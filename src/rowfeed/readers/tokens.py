"""`read_tokens`."""

from dataclasses import replace
from typing import Any, Literal, Unpack, overload

import numpy as np

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import WrongKind, quoted, whole_number
from rowfeed.formats.tokens.opening import open_tokens
from rowfeed.formats.tokens.table import COLUMN
from rowfeed.readers.options import FileOptions, check_names, like_schema
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.tokens import Tokens
from rowfeed.schema.schema import Schema
from rowfeed.storage.files import Paths, all_spelled
from rowfeed.table.source import TableSource


class TokenOptions(FileOptions, total=False):
    dtype: Any
    eos: int | None
    column: str | None
    vocab_size: int | None
    pad_id: int | None
    max_length: int | None
    pad_to: int | None
    where: str | None


@overload
def read_tokens(
    path: Paths, *, streaming: Literal[False] = False, **options: Unpack[TokenOptions]
) -> Dataset: ...
@overload
def read_tokens(path: Paths, *, streaming: bool, **options: Unpack[TokenOptions]) -> Stream: ...
@checked
def read_tokens(path: Paths, *, streaming: bool = False, **options: Unpack[TokenOptions]) -> Any:
    """Open text that is already token ids, with a document in each row. `.pack(n)` makes blocks of them.

    >>> blocks = rf.read_tokens("train.bin", dtype="uint16", eos=50256).pack(1024)
    """
    check_names(read_tokens, options, TokenOptions)
    paths, tokens = all_spelled(path), _feature(options)
    return _read_binary(paths, tokens, options)


def _feature(options: TokenOptions) -> Tokens:
    like = like_schema(options.get("like"))
    if not (tokens := like.feature(Tokens) if like else Tokens(COLUMN)):
        raise ValueError("like= must be a data set of read_tokens, or its schema.")
    least = {"eos": 0, "pad_id": 0, "vocab_size": 1, "max_length": 1, "pad_to": 1}
    numbers: dict[str, Any] = {
        "end_id" if name == "eos" else name: whole_number(name, value, least[name])
        for name, value in options.items()
        if name in least and value is not None
    }
    tokens = replace(tokens, name=options.get("column") or tokens.name, **numbers)
    for name, value in (("eos", tokens.end_id), ("pad_id", tokens.pad_id)):
        if value is not None and value >= tokens.id_limit:
            raise ValueError(f"{name}={value} is no token's id: they lie below {tokens.id_limit:,}.")
    return tokens


def _read_binary(paths: list[str], tokens: Tokens, options: TokenOptions) -> Dataset:
    dtype = _dtype(options.get("dtype"))
    table = open_tokens(paths, dtype, tokens.vocab_size, options.get("storage_options"))
    if table.is_flat and tokens.end_id is not None:
        table = table.ended_by(tokens.end_id)
    decoder = Decoder(Schema(features=[replace(tokens, name=COLUMN)]), {COLUMN: 0})
    return Dataset(TableSource(table, decoder, table.fingerprint), transform=options.get("transform"))


def _dtype(given: Any) -> np.dtype[Any] | None:
    """As NumPy or torch names it. Files are little-endian unless it says otherwise."""
    if given is None:
        return None
    try:
        dtype = np.dtype(str(given).removeprefix("torch.") if type(given).__module__ == "torch" else given)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None or dtype.kind not in "iu":
        raise WrongKind(f'dtype= must be a type of whole numbers, such as "uint16", not {quoted(given)}.')
    return dtype.newbyteorder("<") if dtype.byteorder == "=" else dtype
