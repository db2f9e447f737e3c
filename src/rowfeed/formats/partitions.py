"""Columns that are kept in the names of folders, as in `sales/year=2024/part-0.parquet`."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import xxhash

from rowfeed.compat import old_rules
from rowfeed.storage.file import File
from rowfeed.storage.remote.urls import is_http, redacted

_NULL = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")

Partition = dict[str, str | int | None]


def partitions_of(files: Sequence[File], paths: Sequence[str], requested: Collection[str]) -> list[Partition]:
    """Each file's values. A folder that `paths` name for all files is no column, unless it is `requested`."""
    named = {pair for one in paths for pair in _pairs(f"{redacted(one)}/").items()}
    found = [_pairs(file.name) for file in files]
    partitions: list[Partition] = [{} for _ in files]
    for key in dict.fromkeys(key for pairs in found for key in pairs):
        values = {pairs.get(key, _NULL) for pairs in found}
        if len(values) == 1 and (key, *values) in named and key not in requested:
            continue
        kind = int if all(map(_PLAIN_INTEGER.fullmatch, values - {_NULL})) else str
        for partition, pairs in zip(partitions, found, strict=True):
            partition[key] = None if pairs.get(key, _NULL) == _NULL else kind(pairs[key])
    return partitions


def partitions_digest(partitions: Sequence[Mapping[str, Any]]) -> str:
    """What they add to a fingerprint, which is nothing if there are none."""
    return xxhash.xxh3_64_hexdigest(ascii(partitions).encode()) if any(partitions) else ""


def _pairs(path: str) -> dict[str, str]:
    """Writers escape a key and a value to make a folder's name, and a URL escapes that name again."""
    if "=" not in path and "%" not in path:
        return {}
    names = re.split(r"[/\\]", path)[:-1]
    folders = [
        (unquote(name) if is_http(path) and not old_rules() else name).partition("=") for name in names
    ]
    return {unquote(key): unquote(value) for key, equals, value in folders if key and equals}
