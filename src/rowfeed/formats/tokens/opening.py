"""From a user's paths to a table of tokens: which files are meant, and what kind each is."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rowfeed.errors import DataError, printable
from rowfeed.formats.tokens.flat import open_flat
from rowfeed.formats.tokens.megatron import MAGIC, MegatronIndex
from rowfeed.formats.tokens.shard import Shard
from rowfeed.formats.tokens.table import TokenTable
from rowfeed.schema.features.tokens import ID_LIMIT
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.files import Options, expanded, find_files
from rowfeed.storage.remote.store import READERS
from rowfeed.storage.remote.urls import is_url, own_name, redacted
from rowfeed.storage.unpacking import plain_suffix, readable_in_place

SUFFIXES = (".bin", ".idx", ".npy")
# With that of any compression, and before a URL's query or the archive that holds the file.
_OF_A_PAIR = re.compile(r"\.(bin|idx)(\.\w+)?(?=$|\?|::)")


def open_tokens(
    paths: Sequence[str],
    dtype: np.dtype[Any] | None,
    vocab_size: int | None,
    storage_options: Options,
) -> TokenTable:
    names = [(name, path) for path in paths for name in _names(path, storage_options)]
    opened = partial(_opened, dtype=dtype, vocab_size=vocab_size, storage_options=storage_options)
    found = list(overlapped(opened, _each_pair_once(names), READERS if is_url(paths[0]) else 0))
    shards = [one.shard if isinstance(one, MegatronIndex) else one for one in found]
    kinds = {_kind(one): shard.file.name for one, shard in zip(found, shards, strict=True)}
    if len(kinds) > 1:
        (kind, name), (other_kind, other) = list(kinds.items())[:2]
        raise DataError(
            f"this file {kind}, and {printable(other)} {other_kind}. Read each kind by itself, and mix them.",
            path=name,
        )
    indexes = [one for one in found if isinstance(one, MegatronIndex)]
    return TokenTable(shards, min(vocab_size or ID_LIMIT, ID_LIMIT), indexes)


def is_of_megatron(name: str, storage_options: Options) -> bool:
    """Whether `name` is either file of a pair."""
    index = _other(name, ".idx", storage_options) if _OF_A_PAIR.search(name) else None
    return index is not None and index.head(len(MAGIC)) == MAGIC


def is_prefix(missing: str, storage_options: Options) -> bool:
    """Whether a path at which nothing lies is what the names of a pair start with."""
    return _found(f"{missing}.idx", storage_options) is not None


def _names(path: str, storage_options: Options) -> list[str]:
    try:
        if (names := expanded(path, SUFFIXES, storage_options)) == [path] and not _OF_A_PAIR.search(path):
            find_files(path, None, storage_options)
    except FileNotFoundError:
        if not is_prefix(path, storage_options):
            raise
        return [f"{path}.idx"]
    if any(plain_suffix(redacted(name)) == ".idx" for name in names):
        # Megatron keeps its own shuffled orders as NPY, beside the data.
        return [name for name in names if plain_suffix(redacted(name)) != ".npy"]
    return names


def _each_pair_once(names: list[tuple[str, str]]) -> list[tuple[str, str]]:
    tokens = {_OF_A_PAIR.sub("", name) for name, _ in names if plain_suffix(redacted(name)) == ".bin"}
    return [
        (name, path)
        for name, path in names
        if plain_suffix(redacted(name)) != ".idx" or _OF_A_PAIR.sub("", name) not in tokens
    ]


def _opened(
    named: tuple[str, str], dtype: np.dtype[Any] | None, vocab_size: int | None, storage_options: Options
) -> Shard | MegatronIndex:
    name, path = named
    (file,), suffix = find_files(name, None, storage_options), plain_suffix(redacted(name))
    tokens = _other(name, ".bin", storage_options) if suffix == ".idx" else file
    if tokens is None:
        raise DataError("this is an index, and no .bin file of the same name lies beside it.", path=file.name)
    tokens.found_in = redacted(path)
    index = file if suffix == ".idx" else _other(name, ".idx", storage_options) if suffix == ".bin" else None
    if index is None:
        return open_flat(_unpacked(tokens), dtype, vocab_size)
    return MegatronIndex(_unpacked(index), _unpacked(tokens), dtype)


def _other(name: str, suffix: str, storage_options: Options) -> File | None:
    """The other file of a pair, compressed alike or not at all."""
    tried = dict.fromkeys(_OF_A_PAIR.sub(ending, name, 1) for ending in (rf"{suffix}\2", suffix))
    return next(filter(None, (_found(one, storage_options) for one in tried)), None)


def _found(name: str, storage_options: Options) -> File | None:
    if not is_url(name) and not os.path.isfile(name):
        return None
    with suppress(FileNotFoundError, PermissionError):  # a bucket that cannot be listed gives the second
        return find_files(name, None, storage_options)[0]
    return None


def _unpacked(file: File) -> File:
    """Only the name can say that a file is compressed: any first bytes may be ids."""
    is_packed = plain_suffix(file.name) != os.path.splitext(own_name(file.name).lower())[1]
    return readable_in_place(file) if is_packed else file


def _kind(found: Shard | MegatronIndex) -> str:
    if isinstance(found, MegatronIndex):
        return "has an index"
    return "is one run of ids" if found.width is None else "has a document in each row"
