"""Every public option refuses a value of the wrong kind, by name."""

import inspect
import math
import re
from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from pyarrow import feather

import rowfeed as rf
from tests.every_format import hdf5_file
from tests.readers.chats.tiny import ChatTokenizer, numbered, write_chats
from tests.released.interface.signatures import parameters
from tests.schema.features.sound.clips import encoded, tone

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
TABLE = {"a": [0.5, 1.5, 2.5, 3.5], "t": ["x y", "y", "x", "y y"], "y": [0, 1, 0, 1]}
# They are given data and no options, or are called by rowfeed alone.
WITHOUT_OPTIONS = {
    *("DataError", "DataWarning", "Dataset", "Stream", "Schema", "read", "models.default"),
    *("Dataset.plan", "Dataset.column", "Dataset.subset", "Dataset.records", "Loader.load_state_dict"),
    "Stream.with_source",
}
DATA = {"data", "train", "val", "dataset", "parts", "loader", "path", "samples", "*", "**"}
TAKES_ANY_WORD = {"sep", "names", "na_values", "checkpoint", "out", "trace", "monitor", "root"}
TAKES_ANY_WORD |= {"filepath", "filename", "log_dir", "escape", "prefix"}


class Junk:
    pass


def calls_join(**options):
    return rf.from_frame(TABLE, join=rf.Join(**options))


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """By public name, a call that works."""
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text("a,t,y\n0.5,x y,0\n1.5,y,1\n2.5,x,0\n3.5,y y,1\n")
    Path("d.txt").write_text("x y\t0\ny\t1\n")
    Path("d.jsonl").write_text('{"a": 0.5, "t": "x", "y": 0}\n{"a": 1.5, "t": "y", "y": 1}\n')
    pq.write_table(pa.table(TABLE), "d.parquet")
    feather.write_feather(pa.table(TABLE), "d.arrow")
    np.save("x.npy", np.eye(4))
    np.save("ids.npy", np.arange(9))
    np.save("y.npy", TABLE["y"])
    Image.new("RGB", (4, 4)).save("0.png")
    Path("images.csv").write_text("file,y\n0.png,a\n0.png,b\n")
    Path("0.wav").write_bytes(encoded(tone(440, 0.01)))
    Path("clips.csv").write_text("file,y\n0.wav,a\n0.wav,b\n")
    data, stream = (rf.read_csv("d.csv", label="y", drop="t", streaming=on) for on in (False, True))
    model, table = torch.nn.Linear(1, 2), {"label": "y", "text": "t"}
    return {
        "read_csv": partial(rf.read_csv, "d.csv", **table),
        "read_jsonl": partial(rf.read_jsonl, "d.jsonl", **table),
        "read_parquet": partial(rf.read_parquet, "d.parquet", **table),
        "read_arrow": partial(rf.read_arrow, "d.arrow", **table),
        "read_text": partial(rf.read_text, "d.txt", label=-1),
        "read_chat": partial(
            rf.read_chat, write_chats(Path("c.jsonl"), numbered(3)), tokenizer=ChatTokenizer()
        ),
        "read_tokens": partial(rf.read_tokens, "ids.npy"),
        "Dataset.pack": partial(rf.read_text("d.txt").pack, n=4),
        "Stream.pack": partial(rf.read_text("d.txt", streaming=True).pack, n=4),
        "read_npy": partial(rf.read_npy, "x.npy", label="y.npy"),
        "read_hdf5": partial(rf.read_hdf5, hdf5_file(tmp_path), features="x", label="y", task="regression"),
        "read_images": partial(rf.read_images, "images.csv", features="file", label="y"),
        "read_audio": partial(rf.read_audio, "clips.csv", features="file", label="y"),
        "from_dataset": partial(rf.from_dataset, data),
        "from_generator": partial(rf.from_generator, function=lambda: [1]),
        "mix": partial(rf.mix, [data, data]),
        "pad_collate": partial(rf.pad_collate, [[1], [1, 2]]),
        "Dataset.split": partial(data.split, 2, 2),
        "Dataset.folds": partial(data.folds, k=2),
        "Dataset.windows": partial(data.windows, past=1, future=1),
        "Stream.split": partial(stream.split, 0.5, 0.5),
        "from_frame": partial(rf.from_frame, frame=TABLE, **table),
        "Join": lambda **given: calls_join(**{"source": {"a": [0.5], "b": [1]}, "on": "a"} | given),
        "Dataset.map": partial(data.map, function=len),
        "Dataset.with_transform": partial(data.with_transform, transform=None),
        "Stream.map": partial(stream.map, function=len),
        "Stream.with_transform": partial(stream.with_transform, transform=None),
        "Stream.shuffle": stream.shuffle,
        "Loader": partial(rf.Loader, data),
        "BatchSampler": partial(rf.BatchSampler, data),
        "Loader.for_evaluation": partial(rf.Loader.for_evaluation, data),
        "Stream.set_epoch": partial(stream.set_epoch, epoch=1),
        "Loader.set_epoch": partial(rf.Loader(data).set_epoch, epoch=1),
        "profile": partial(rf.profile, rf.Loader(data), seconds=0.001, verbose=False),
        "fit": partial(rf.fit, model=model, train=data, verbose=False),
        "models.train": partial(rf.models.train, data, data, verbose=False),
        "evaluate": partial(rf.evaluate, model=model, data=data),
        "predict": partial(rf.predict, model=model, data=data),
        "load": partial(rf.load, "."),
        "save": partial(rf.save, model=model, path="saved"),
        "callbacks.RayCheckpoint": rf.callbacks.RayCheckpoint,
        "callbacks.EarlyStopping": rf.callbacks.EarlyStopping,
        "callbacks.ReduceLROnPlateau": rf.callbacks.ReduceLROnPlateau,
        "callbacks.ModelCheckpoint": partial(rf.callbacks.ModelCheckpoint, filepath="m.pt"),
        "callbacks.CSVLogger": partial(rf.callbacks.CSVLogger, filename="log.csv"),
        "callbacks.TensorBoard": rf.callbacks.TensorBoard,
    }


def public_options():
    """By public name, the options of each function, class and method that has any."""
    found = {name: getattr(rf, name) for name in rf.__all__}
    for module in ("callbacks", "models"):
        found |= {f"{module}.{name}": getattr(found[module], name) for name in found[module].__all__}
    for owner in ("Dataset", "Stream", "Loader"):
        methods = (name for name in vars(found[owner]) if not name.startswith("_"))
        found |= {f"{owner}.{name}": getattr(found[owner], name) for name in methods}
    chosen = (name for name in found.keys() - WITHOUT_OPTIONS if not inspect.ismodule(found[name]))
    options = {name: sorted({*(parameters(found[name]) or ())} - DATA - {"self"}) for name in sorted(chosen)}
    return {name: own for name, own in options.items() if own}


@pytest.mark.parametrize(("name", "options"), public_options().items(), ids=public_options())
def test_every_option_refuses_what_it_cannot_mean(calls, name, options):
    missed = {}
    for option in options:
        for wrong in (Junk(), *["minmax"] * (option not in TAKES_ANY_WORD)):
            try:
                calls[name](**{option: wrong})
                missed[option, wrong] = "accepted"
            except (TypeError, ValueError, FileNotFoundError) as error:
                if not re.search(rf"\b{option}\b|minmax|a path, a glob", str(error)):
                    missed[option, wrong] = error
    assert missed == {}


@pytest.mark.parametrize(
    ("name", "option", "value", "allowed"),
    [
        ("read_csv", "standardize", "minmax", 'True or False, not "minmax"'),
        ("read_parquet", "one_hot", ["t"], r"True or False, not \['t'\]"),
        ("read_images", "augment", 0.5, "True, False, .* not 0.5"),
        ("read_images", "mean", True, "a number"),
        ("read_jsonl", "streaming", "false", "True or False"),
        ("read_csv", "names", {"a": "b"}, "a list"),
        ("Loader", "shuffle", 1000, 'True, False or "full"'),
        ("Loader", "drop_last", 2, "True or False"),
        ("mix", "weights", ["1", "2"], r"a list \(each value a number\)"),
        ("mix", "seed", 0.5, "a whole number"),
        ("fit", "clipnorm", True, "a number or None"),
        ("fit", "learning_rate", math.nan, "a number or None"),
        ("callbacks.EarlyStopping", "patience", 0.5, "a whole number"),
    ],
)
def test_the_message_lists_what_is_allowed(calls, name, option, value, allowed):
    with pytest.raises(ValueError, match=f"{option}= must be .*{allowed}"):
        calls[name](**{option: value})


@pytest.mark.parametrize("value", [0, 1, None, np.True_, np.False_, np.int64(1)], ids=repr)
def test_what_serves_as_a_boolean(calls, value):
    assert calls["read_csv"](standardize=value).schema.standardize is bool(value)
    assert isinstance(calls["read_csv"](streaming=value), rf.Stream) is bool(value)
    loader = calls["Loader"](3, drop_last=value, shuffle=value, balance=value)
    assert len(loader) == 2 - bool(value)
    for option in ("stratify", "shuffle"):
        given, plain = (calls["Dataset.split"](**{option: one})[0] for one in (value, bool(value)))
        assert given.fingerprint == plain.fingerprint


def test_other_spellings_of_a_value(calls):
    for classes in ((1, 0), np.array([1, 0]), range(1, -1, -1), iter([1, 0]), OrderedDict({1: 0, 0: 1})):
        assert calls["read_csv"](classes=classes, max_length=np.int32(5)).labels.tolist() == [1, 0, 1, 0]
    assert len(calls["read_csv"](names=np.array([*"aty"]), header=np.True_, quote=False, encoding=None)) == 4
    assert calls["callbacks.EarlyStopping"](patience=2.0, min_delta=np.float32(0.5)).patience == 2
    assert calls["callbacks.EarlyStopping"](patience=math.inf).patience == math.inf
    assert len(calls["Loader"](np.int64(2), timeout=None, weights=torch.ones(4))) == 2
    assert len(rf.Loader(calls["mix"](torch.tensor([1.0, 1.0]), seed=None), np.uint8(8))) == 1
    history = calls["fit"](
        learning_rate=torch.tensor(0.1), class_weight=np.ones(2), checkpoint=Path("run"), verbose=2
    )
    assert history["epoch"] == [1]
