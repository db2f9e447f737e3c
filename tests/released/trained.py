"""The recorded models and runs: their data, and how each was made."""

from collections.abc import Callable
from typing import NamedTuple

import torch

import rowfeed as rf
from tests.released.case import Case
from tests.released.cases import CASES, csv, hdf5, images, npy
from tests.released.networks import TableNetwork, linear


class Trained(NamedTuple):
    """Read by itself, `other` is encoded differently from `training`."""

    training: Case
    other: Case
    build: Callable | None = None  # None for the default model
    encodes_records: bool = False  # then the schema keeps an encoder, which `torch.save` stores too


_COLUMNS = {"features": ["size", "amount", "city"], "label": "kind", "standardize": True}
_WITH_TEXT = _COLUMNS | {"features": ["size", "amount", "city", "note"], "text": "note"}
_table_with_text = csv("table.csv", **_WITH_TEXT), csv("other.csv", **_WITH_TEXT)
_pictures = images("classes", size=8), images("pictures/*.png", size=9)
_squares = npy("squares.npy", label="y.npy").but(needed_again=("label",))

SAVED = {
    "table": Trained(csv("table.csv", **_COLUMNS), csv("other.csv", **_COLUMNS)),
    "text": Trained(CASES["text: word"], CASES["text: char"]),
    "images": Trained(*_pictures),
    "arrays": Trained(_squares, npy("x.npy")),
    "own_table": Trained(*_table_with_text, TableNetwork),
}
PICKLED = {
    "table": Trained(*_table_with_text, TableNetwork),
    "images": Trained(images("classes", size=2), images("pictures/*.png", size=3), linear),
    "arrays": Trained(hdf5("group/chunked", label="words"), hdf5(label="words"), linear),
    "table_with_encoder": Trained(*_table_with_text, TableNetwork, encodes_records=True),
    "default_arrays": Trained(_squares, npy("x.npy")),
}
RUNS = {
    "table": Trained(*_table_with_text, TableNetwork),
    "stream": Trained(csv("table.csv", **_WITH_TEXT, streaming=True), _table_with_text[1], TableNetwork),
    "arrays": PICKLED["arrays"],
}
STEPS, STEPS_BEFORE_THE_STOP = 15, 7  # of three epochs, so the checkpoint lies within the second


class Stopped(Exception):
    pass


class Steps(rf.callbacks.Callback):
    """Counts the batches, and breaks the run off before the one after `most`."""

    def __init__(self, most=None):
        self.count, self.most = 0, most

    def on_train_batch_begin(self, batch, logs=None):
        if self.count == self.most:
            raise Stopped
        self.count += 1


def fit(model, data, **options):
    return rf.fit(
        model,
        data,
        epochs=3,
        batch_size=5,
        seed=7,
        learning_rate=0.01,
        scheduler=lambda optimizer: torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5),
        device="cpu",
        verbose=False,
        **options,
    )
