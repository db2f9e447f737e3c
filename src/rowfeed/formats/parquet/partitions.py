"""Columns that are kept in the names of folders, as in `sales/year=2024/part-0.parquet`."""

import re
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from rowfeed.storage.file import File

_NULL = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")

Partition = dict[str, str | int | None]


def partitions_of(files: Sequence[File], paths: Sequence[str], requested: Collection[str]) -> list[Partition]:
    """Each file's values. A folder that `paths` name for all files is no column, unless it is `requested`."""
    named = {pair for one in paths for pair in _pairs(f"{one}/").items()}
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


def _pairs(path: str) -> dict[str, str]:
    folders = [folder.partition("=") for folder in re.split(r"[/\\]", path)[:-1]]
    return {unquote(key): unquote(value) for key, equals, value in folders if key and equals}
