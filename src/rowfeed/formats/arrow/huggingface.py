"""What Hugging Face's `datasets` adds to Arrow: names for classes, and the folder of `save_to_disk`."""

import json
from collections.abc import Mapping

from rowfeed.errors import DataError, listed
from rowfeed.formats.arrow.schemas import CLASSES
from rowfeed.storage.files import Options, find_files, is_folder, joined, walk
from rowfeed.storage.remote.urls import redacted

_STATE, _SPLITS = "state.json", "dataset_dict.json"


def class_labels(metadata: Mapping[bytes, bytes] | None) -> dict[str, dict[bytes, str]]:
    """For each `ClassLabel` column, the metadata that gives its field those classes."""
    described = (metadata or {}).get(b"huggingface", b"{}")
    try:
        features = json.loads(described).get("info", {}).get("features") or {}
        return {
            column: {CLASSES: json.dumps([str(name) for name in feature["names"]])}
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (AttributeError, KeyError, TypeError):
        raise ValueError("its Hugging Face metadata has an unknown form") from None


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
