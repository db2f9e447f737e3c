"""What Hugging Face's `datasets` adds to Arrow: names for classes, and the folder of `save_to_disk`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from rowfeed.errors import DataError, listed
from rowfeed.formats.arrow.columns import is_bytes
from rowfeed.formats.arrow.schemas import CLASSES, leaf_fields
from rowfeed.storage.files import Options, find_files, is_folder, joined, walk
from rowfeed.storage.remote.urls import redacted

_STATE, _SPLITS = "state.json", "dataset_dict.json"
_KINDS = {"Image": "image", "Audio": "audio", "ClassLabel": "classes"}
_UNKNOWN_FORM = "its Hugging Face metadata has an unknown form"


def class_labels(metadata: Mapping[bytes, bytes] | None) -> dict[str, dict[bytes, str]]:
    """For each `ClassLabel` column, the metadata that gives its field those classes."""
    try:
        return {
            column: {CLASSES: json.dumps([str(name) for name in feature["names"]])}
            for column, feature in _features(metadata).items()
            if feature.get("_type") == "ClassLabel"
        }
    except (KeyError, TypeError):
        raise ValueError(_UNKNOWN_FORM) from None


def with_classes(schema: pa.Schema, metadata: Mapping[bytes, bytes] | None) -> pa.Schema:
    classes = class_labels(metadata)
    return pa.schema(pa.field(field.name, field.type, True, classes.get(field.name)) for field in schema)


def column_kinds(schema: pa.Schema) -> dict[str, str]:
    """Each column, with "image", "audio", "classes", "bytes" or ""."""
    features: dict[str, Any] = {}
    with suppress(ValueError):
        features = _features(schema.metadata)

    def kind_of(field: pa.Field) -> str:
        inner = dict(leaf_fields([field]))
        content = inner.get((field.name, "bytes")) if (field.name, "path") in inner else None
        has_bytes = is_bytes(inner.get((field.name,), pa.null())) or (content and is_bytes(content))
        return _KINDS.get(str(features.get(field.name, {}).get("_type")), "bytes" if has_bytes else "")

    return {field.name: kind_of(field) for field in schema}


def _features(metadata: Mapping[bytes, bytes] | None) -> dict[str, dict[str, Any]]:
    try:
        features = json.loads((metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features")
        return {column: feature for column, feature in (features or {}).items() if isinstance(feature, dict)}
    except AttributeError:
        raise ValueError(_UNKNOWN_FORM) from None


def saved_files(path: str, storage_options: Options) -> list[str]:
    """The shards of a saved data set, beside which `map` leaves files of other rows. Else just `path`."""
    names = list(walk(path, storage_options)) if is_folder(path, storage_options) else []
    saved = [name.removesuffix(_STATE) for name in names if name.rpartition("/")[2] == _STATE]
    if _SPLITS in names or saved[1:]:
        raise DataError(
            f"this folder holds the data sets {listed([name.rstrip('/') for name in saved])}, such as the "
            "splits of one. Pass the folder of one, or a list of those that belong together.",
            path=redacted(path),
        )
    if not saved:
        return [path]
    (state,) = find_files(joined(path, saved[0] + _STATE), None, storage_options)
    try:
        shards = json.loads(state.read(0, state.size).tobytes())["_data_files"]
        return [joined(path, saved[0] + shard["filename"]) for shard in shards] or [path]
    except (ValueError, KeyError, TypeError):
        raise DataError(
            "it does not list the shards of a saved data set. Name the files, or pass a glob.",
            path=state.name,
        ) from None
