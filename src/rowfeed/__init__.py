"""Train PyTorch models straight from files too big for memory.

>>> import rowfeed as rf
>>> train, val = rf.read_csv("train.csv", label="target", standardize=True).split(0.9, 0.1)
>>> history = rf.fit(rf.models.default(train), train, val, epochs=10)
"""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `rowfeed --help` does not wait for torch.
_HOMES = {
    "DataError": "errors",
    "DataWarning": "errors",
    "Schema": "schema.schema",
    "Dataset": "data.dataset",
    "Stream": "data.stream",
    "read": "data.read_any",
    "read_csv": "data.read_tables",
    "read_text": "data.read_tables",
    "read_jsonl": "data.read_records",
    "read_parquet": "data.read_records",
    "read_hdf5": "data.read_arrays",
    "read_npy": "data.read_arrays",
    "read_images": "data.read_images",
    "from_dataset": "data.adopt",
    "from_generator": "data.generators",
    "mix": "data.mix",
    "pad_collate": "data.padding",
    "Loader": "loader.loader",
    "profile": "loader.profile",
    "fit": "train.fit",
    "evaluate": "train.evaluate",
    "predict": "train.predict",
    "load": "train.saved",
}
_MODULES = {"callbacks": "train.callbacks", "models": "train.models"}

__all__ = [
    "DataError",
    "DataWarning",
    "Dataset",
    "Loader",
    "Schema",
    "Stream",
    "callbacks",
    "evaluate",
    "fit",
    "from_dataset",
    "from_generator",
    "load",
    "mix",
    "models",
    "pad_collate",
    "predict",
    "profile",
    "read",
    "read_csv",
    "read_hdf5",
    "read_images",
    "read_jsonl",
    "read_npy",
    "read_parquet",
    "read_text",
]

if TYPE_CHECKING:
    from rowfeed.data.adopt import from_dataset
    from rowfeed.data.dataset import Dataset
    from rowfeed.data.generators import from_generator
    from rowfeed.data.mix import mix
    from rowfeed.data.padding import pad_collate
    from rowfeed.data.read_any import read
    from rowfeed.data.read_arrays import read_hdf5, read_npy
    from rowfeed.data.read_images import read_images
    from rowfeed.data.read_records import read_jsonl, read_parquet
    from rowfeed.data.read_tables import read_csv, read_text
    from rowfeed.data.stream import Stream
    from rowfeed.errors import DataError, DataWarning
    from rowfeed.loader.loader import Loader
    from rowfeed.loader.profile import profile
    from rowfeed.schema.schema import Schema
    from rowfeed.train import callbacks, models
    from rowfeed.train.evaluate import evaluate
    from rowfeed.train.fit import fit
    from rowfeed.train.predict import predict
    from rowfeed.train.saved import load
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
