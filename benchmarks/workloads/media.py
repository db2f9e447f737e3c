"""What is measured for pictures in containers and for sound, and what each figure must reach."""

from benchmarks.harness.targets import Workload, at_most, times, trial

_CONTAINERS = {
    "folder": ("pictures", False),
    "tar": ("shards", False),
    "tar, stream": ("shards", True),
    "zip, stored": ("stored.zip", False),
    "zip, deflated": ("pictures.zip", False),
    "Parquet": ("pictures.parquet", False),
    "Parquet, stream": ("pictures.parquet", True),
    "Parquet by pyarrow": ("pyarrow-pictures.parquet", False),
    "Parquet by polars": ("polars-pictures.parquet", False),
    "Arrow": ("saved-pictures", False),
}
_LIKE_A_FOLDER = ("zip, stored", "zip, deflated", "Parquet", "Parquet by pyarrow", "Parquet by polars")


def _trials(function, prefix=""):
    return {name: trial(function, prefix + file, streaming=way) for name, (file, way) in _CONTAINERS.items()}


MEDIA_WORKLOADS = {
    "containers": Workload(
        "JPEGs of about 500 by 375, cropped and flipped, in batches of 64, from the call on a new file",
        {
            **_trials("media.pictures"),
            "WebDataset": trial("peers.media.web_dataset", "shards"),
            "datasets": trial("peers.media.hugging_face", "pictures.parquet"),
        },
        [
            times("tar", ["WebDataset"], 1.7),
            times("tar, stream", ["WebDataset"]),
            *(times(name, ["folder"], 0.9) for name in _LIKE_A_FOLDER),
            times("Parquet", ["datasets"], 1.7),
        ],
    ),
    "audio": Workload(
        "FLAC clips of 2 to 8 seconds, resampled to 16 kHz, in padded batches of 32",
        {
            f"{name}, {kind}": trial(function, file)
            for kind, file in (("44.1 kHz", "clips"), ("48 kHz stereo", "stereo-clips"))
            for name, function in (("rowfeed", "media.clips"), ("soundfile", "peers.media.clips"))
        },
        [times(f"rowfeed, {kind}", [f"soundfile, {kind}"], 1.2) for kind in ("44.1 kHz", "48 kHz stereo")],
    ),
    "media-memory": Workload(
        "The process's memory, from the call to the end of a shuffled epoch of 2 GB of JPEGs",
        _trials("media.memory", "large-"),
        [at_most(name, "peak MB", 500) for name in _CONTAINERS],
        once=True,
        fresh=True,
    ),
}
