"""Gives a draw to rowfeed, and records what comes of it. As a script, does so on each rank for many seeds."""

import os
import pickle
import sys
import traceback
import warnings
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch

import rowfeed as rf
from tests.train.drawn import losses, parts
from tests.train.drawn.draws import drawn, with_advice
from tests.train.drawn.reference import weights_of
from tests.train.resuming import AtStep, Crash

TIMEOUT = timedelta(seconds=30)


class Thaw(rf.callbacks.Callback):
    def __init__(self, draw):
        self.draw = draw

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == parts.THAW_EPOCH:
            parts.thaw(self.draw, self.model, self.optimizer)


@contextmanager
def data_warnings():
    """A list that holds their messages once the block has ended."""
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
    messages += [str(warning.message) for warning in caught if issubclass(warning.category, rf.DataWarning)]


def fitted(draw, folder, rank=0):
    """What `fit` and then `evaluate` gave on this rank, or their error."""
    try:
        with data_warnings() as warned:
            if draw.first_epochs:
                length = draw.first_epochs if draw.first_schedule_is_short else draw.epochs
                _fit(draw, folder, rank, draw.first_epochs, length)
            if draw.crash_after:
                with suppress(Crash):
                    _fit(draw, folder, rank, draw.epochs, draw.epochs, AtStep(draw.crash_after))
            model, loss, history = _fit(draw, folder, rank, draw.epochs, draw.epochs)
        with data_warnings() as warned_later:
            val, metrics = parts.batches_of(draw, rank, "val"), parts.metrics_of(draw)
            evaluated = rf.evaluate(model, val, loss=loss, metrics=metrics, **_repeated(draw))
    except Exception as error:
        refusal = str(error) if isinstance(error, ValueError) else ""
        return SimpleNamespace(error=traceback.format_exc(), refusal=refusal)
    return SimpleNamespace(
        error=None,
        weights=weights_of(model, loss),
        history=dict(history),
        evaluated=evaluated,
        warned=warned,
        warned_later=warned_later,
    )


def predicted(draw, folder):
    model, _ = rf.load(folder, model=parts.model_of(draw))
    x, probabilities = parts.batches_of(draw, 0, "val")[0][0], draw.task not in ("amounts", "signs", "counts")
    return rf.predict(model, x, probabilities=probabilities, **_repeated(draw))


def _fit(draw, folder, rank, epochs, length, *callbacks):
    model, loss, schedule = (
        parts.model_of(draw),
        losses.loss_of(draw),
        partial(parts.schedule_of, draw, length),
    )
    if draw.optimizer_is_built:
        optimizer = parts.optimizer_of(draw, model, loss)
        options = {"optimizer": optimizer, "scheduler": schedule(optimizer)}
    else:
        options = {"optimizer": parts.OPTIMIZERS[draw.optimizer], "learning_rate": parts.RATE}
        options["scheduler"] = schedule if draw.schedule else None
    history = rf.fit(
        model,
        parts.batches_of(draw, rank, "train"),
        parts.batches_of(draw, rank, "val"),
        epochs=epochs,
        loss=loss,
        class_weight=draw.class_weight,
        metrics=parts.metrics_of(draw),
        scheduler_interval=draw.interval,
        gradient_accumulation_steps=draw.accumulation,
        clipnorm=draw.clipnorm,
        callbacks=[Thaw(draw), *callbacks] if draw.thaw else callbacks,
        checkpoint=folder,
        checkpoint_every=draw.checkpoint_every,
        verbose=False,
        **options | _about_outputs(draw),
    )
    return model, loss, history


def _about_outputs(draw):
    return {name: getattr(draw, name) for name in ("outputs", "class_axis") if getattr(draw, name)}


def _repeated(draw):
    return _about_outputs(draw) if draw.repeats_options else {}


def fit_on_ranks(folder, seeds):
    """Each run gets its own process group, so that an error on one rank spoils no later draw."""
    torch.set_num_threads(1)
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    for seed in seeds:
        for attempt, draw in enumerate(with_advice(drawn(seed, ranks))):
            run = folder / f"{seed}-{attempt}"
            store = torch.distributed.FileStore(f"{run}.store", ranks)
            store.set(str(rank), "here")
            store.wait([str(other) for other in range(ranks)])  # another may be waiting out the last timeout
            torch.distributed.init_process_group(
                "gloo", store=store, rank=rank, world_size=ranks, timeout=TIMEOUT
            )
            Path(f"{run}-{rank}.pickle").write_bytes(pickle.dumps(fitted(draw, run, rank)))
            torch.distributed.destroy_process_group()


if __name__ == "__main__":
    fit_on_ranks(Path(sys.argv[1]), map(int, sys.argv[2:]))
