"""Train PyTorch models straight from files too big for memory.

>>> import rowfeed as rf
>>> train, val = rf.read_csv("train.csv", label="target", standardize=True).split(0.9, 0.1)
>>> history = rf.fit(rf.models.default(train), train, val, epochs=10)
"""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that `rowfeed --help` does not wait for torch.
_HOMES = {
    "DataError": "errors",
    "DataWarning": "errors",
    "Schema": "schema.schema",
    "Dataset": "data.dataset",
    "Stream": "data.stream",
    "read": "readers.any_format",
    "read_csv": "readers.lines",
    "read_text": "readers.lines",
    "read_jsonl": "readers.records",
    "read_parquet": "readers.records",
    "read_arrow": "readers.records",
    "read_chat": "readers.chats",
    "read_tokens": "readers.tokens",
    "read_hdf5": "readers.arrays",
    "read_npy": "readers.arrays",
    "read_images": "readers.media.readers",
    "read_audio": "readers.media.readers",
    "from_frame": "readers.frames",
    "Join": "readers.joins",
    "from_dataset": "data.adopt",
    "from_generator": "data.streams.generators",
    "mix": "data.streams.mix",
    "pad_collate": "batch.padding",
    "Loader": "loader.loader",
    "BatchSampler": "loader.batch_sampler",
    "profile": "loader.profile.profile",
    "fit": "train.fit",
    "evaluate": "train.evaluate",
    "predict": "train.predict",
    "load": "train.output.saved",
    "save": "train.output.saved",
}
_MODULES = {"callbacks": "train.callbacks", "hf": "hf", "models": "train.models"}

__all__ = [
    "BatchSampler",
    "DataError",
    "DataWarning",
    "Dataset",
    "Join",
    "Loader",
    "Schema",
    "Stream",
    "callbacks",
    "evaluate",
    "fit",
    "from_dataset",
    "from_frame",
    "from_generator",
    "load",
    "mix",
    "models",
    "pad_collate",
    "predict",
    "profile",
    "read",
    "read_arrow",
    "read_audio",
    "read_chat",
    "read_csv",
    "read_hdf5",
    "read_images",
    "read_jsonl",
    "read_npy",
    "read_parquet",
    "read_text",
    "read_tokens",
    "save",
]

if TYPE_CHECKING:
    from rowfeed import hf as hf  # not in __all__, since it needs transformers
    from rowfeed.batch.padding import pad_collate
    from rowfeed.data.adopt import from_dataset
    from rowfeed.data.dataset import Dataset
    from rowfeed.data.stream import Stream
    from rowfeed.data.streams.generators import from_generator
    from rowfeed.data.streams.mix import mix
    from rowfeed.errors import DataError, DataWarning
    from rowfeed.loader.batch_sampler import BatchSampler
    from rowfeed.loader.loader import Loader
    from rowfeed.loader.profile.profile import profile
    from rowfeed.readers.any_format import read
    from rowfeed.readers.arrays import read_hdf5, read_npy
    from rowfeed.readers.chats import read_chat
    from rowfeed.readers.frames import from_frame
    from rowfeed.readers.joins import Join
    from rowfeed.readers.lines import read_csv, read_text
    from rowfeed.readers.media.readers import read_audio, read_images
    from rowfeed.readers.records import read_arrow, read_jsonl, read_parquet
    from rowfeed.readers.tokens import read_tokens
    from rowfeed.schema.schema import Schema
    from rowfeed.train import callbacks, models
    from rowfeed.train.evaluate import evaluate
    from rowfeed.train.fit import fit
    from rowfeed.train.output.saved import load, save
    from rowfeed.train.predict import predict
else:

    def __getattr__(name: str) -> Any:
        if (home := _HOMES.get(name) or _MODULES.get(name)) is None:
            raise AttributeError(f"module 'rowfeed' has no attribute {name!r}")
        state = random.getstate()  # importing rich draws a number, maybe after the user has seeded
        module = import_module(f"rowfeed.{home}")
        random.setstate(state)
        value = globals()[name] = module if name in _MODULES else getattr(module, name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
