"""WebDataset's tar shards, for `read_images` and `read_audio`."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rowfeed.batch.transforms import Transforms
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.tar_shards import ShardSource
from rowfeed.errors import DataWarning
from rowfeed.formats.json.columns import JsonChoices
from rowfeed.formats.tar.columns import ShardRequest
from rowfeed.formats.tar.heads import ShardHeads
from rowfeed.formats.tar.indexed import ShardTable
from rowfeed.formats.tar.names import MEDIA
from rowfeed.readers.opening import finished, requested_columns
from rowfeed.recent import Recent
from rowfeed.schema.infer.media.options import MEDIA_OPTIONS
from rowfeed.schema.infer.options import named_columns
from rowfeed.schema.naming import as_list
from rowfeed.storage.file import File
from rowfeed.storage.files import Options, Paths, all_spelled, expanded, find_files
from rowfeed.storage.fingerprint import evenly_spaced
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import plain_suffix
from rowfeed.table.prepared.opening import TableRequest, open_source

SUFFIXES = (".tar", ".tgz", ".tbz2", ".txz", ".tzst")
_SHARDS_LOOKED_AT, _MEMBERS_LOOKED_AT, _BYTES_LOOKED_AT = 8, 512, 2 << 20
_MEMBERS_OF_A_LONE_TAR = 20_000
_REMEMBERED = 16
_CLASS = "cls"


class ShardColumns(NamedTuple):
    """What the first members of some shards show. `pictures` and `clips` are among the `names`.

    Unless members are grouped, each picture or clip is a row, with a "label" if they lie in folders.
    """

    names: tuple[str, ...]
    is_grouped: bool
    pictures: tuple[str, ...]
    clips: tuple[str, ...]
    suffixes: tuple[str, ...]  # in lower case, with jpeg as jpg
    shards: int


def shard_columns(path: Paths, storage_options: Options = None) -> ShardColumns:
    """Only a few shards are opened, and their first members are read once for each version of them."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # which the reader will give
        found = [(one, expanded(one, SUFFIXES, storage_options)) for one in all_spelled(path)]
    names = [name for one, own in found for name in own if _is_shard(name, one)] or found[0][1]
    shards = find_files(
        [names[at] for at in evenly_spaced(len(names), _SHARDS_LOOKED_AT)], None, storage_options
    )
    known, key = _known_columns(os.getpid()), tuple(shard.identity for shard in shards)
    if (columns := known.get(key)) is None:
        known.put(key, columns := _first_columns(shards), 1)
    return columns._replace(shards=len(names))


def tar_rows(path: Paths, request: TableRequest, options: Mapping[str, Any], streaming: bool) -> Any:
    """A `Dataset`, or a `Stream`."""
    shards, wanted = _shards(path, options.get("storage_options")), _shard_request(request)
    request = _with_task(request, shards)
    data: Dataset | Stream
    if streaming:
        data = Stream(ShardSource(shards, request, wanted), Transforms(options.get("transform")))
    else:
        data = Dataset(open_source(ShardTable(shards, wanted), request), transform=options.get("transform"))
    return finished(data, request, None)


@cache
def _known_columns(pid: int) -> Recent[ShardColumns]:
    return Recent(_REMEMBERED)


def _first_columns(shards: Sequence[File]) -> ShardColumns:
    heads = ShardHeads(shards, ShardRequest(), len(shards), _MEMBERS_LOOKED_AT, _BYTES_LOOKED_AT)
    has_media = any(one.kind in MEDIA for one in heads.sample_columns.members.values())
    is_unsure = heads.grouping == "none" or not has_media
    if is_unsure and not heads.is_whole and len(shards) == 1 and not shards[0].concurrency:
        # `tar cf a.tar *.jpg *.cls` has all its pictures first.
        heads = ShardHeads(shards, ShardRequest(), 1, _MEMBERS_OF_A_LONE_TAR, _BYTES_LOOKED_AT)
    members, suffixes = heads.sample_columns.members, tuple(heads.sample_columns.suffixes)
    pictures, clips = (tuple(name for name in members if members[name].kind == kind) for kind in MEDIA)
    return ShardColumns(
        tuple(heads.columns), heads.grouping != "none", pictures, clips, suffixes, len(shards)
    )


def _shards(path: Paths, storage_options: Options) -> list[File]:
    found = find_files(path, SUFFIXES, storage_options)
    return [one for one in found if _is_shard(one.name, one.found_in)] or found


def _is_shard(name: str, found_in: str) -> bool:
    """A glob such as "train-*" may take in the .idx or .parquet that lies beside each shard."""
    return plain_suffix(redacted(name)) in SUFFIXES or name == found_in or not is_pattern(redacted(found_in))


def _with_task(request: TableRequest, shards: Sequence[File]) -> TableRequest:
    """A `.cls` is WebDataset's member for a class's number, however many classes there are."""
    choices = request.choices
    is_settled = request.like or request.raw or choices.get("task") or choices.get("label_map")
    if is_settled or as_list(choices.get("label")) != [_CLASS] or _CLASS in request.ops.derived:
        return request
    heads = ShardHeads(
        shards,
        ShardRequest(),
        1,
        _MEMBERS_LOOKED_AT // _SHARDS_LOOKED_AT,
        _BYTES_LOOKED_AT // _SHARDS_LOOKED_AT,
    )
    if _CLASS not in heads.sample_columns.members or not len(heads):
        return request
    cells = (
        one[_CLASS] for one in heads.records(np.arange(len(heads)), [heads.column_names.positions[_CLASS]])
    )
    if all(re.fullmatch(r"\s*-?\d*\s*", cell or "") for cell in cells):
        return replace(request, choices=choices | {"task": "classification"})
    return request


def _shard_request(request: TableRequest) -> ShardRequest:
    choices: Mapping[str, Any] = request.choices
    like = request.like
    media = {option: choices.get(option) for option in MEDIA_OPTIONS.values()}
    named = [*named_columns({**choices, "drop": None}), *request.ops.names]
    if like:
        for feature in (one for one in like.features if type(one) in MEDIA_OPTIONS):
            option = MEDIA_OPTIONS[type(feature)]
            media[option] = feature.media_columns[0] if media[option] is None else media[option]
        named += [name for name in like.used_columns if name not in like.media_columns]
    of_media = [name for name in media.values() if isinstance(name, str)]
    if any(not isinstance(name, str | None) for name in media.values()):
        raise TypeError(
            'In tar shards, pictures and clips go by name, such as "image" or "jpg", not by position.'
        )
    derived = {*request.ops.derived} - {*request.ops.names}
    return ShardRequest(
        named=(*dict.fromkeys(name for name in (*named, *of_media) if name not in derived),),
        media=(*of_media,),
        uses_all=like is None and choices.get("features") is None,
        dropped=(*as_list(choices.get("drop")),),
        json=JsonChoices(requested_columns(request), na_values=request.na_values),
        classes=(*map(str, like.target.classes if like.target else ()),) if like else None,
    )
