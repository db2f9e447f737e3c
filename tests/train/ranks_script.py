"""Run by `torchrun FOLDER`: trains, evaluates and predicts, and writes what each rank saw to FOLDER."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import TensorDataset

import rowfeed as rf
from rowfeed.train import predict
from tests.sources import numbered
from tests.train.resuming import AtStep, fresh_model, train
from tests.train.series import sales_windows
from tests.training import network, tensors, untimed, weights

METRICS = ["auc", "f1"]


def opened(folder):
    return rf.read_csv(folder / "data", label="y", features=["number", "a", "b"])


def noting(rows):
    def step(model, batch):
        x, y = batch
        rows.extend(x[:, 0].long().tolist())
        # A part of the model, called directly, as a step may do.
        return nn.functional.cross_entropy(model[-1](model[:-1](x / 100)), y)

    return step


def relay(folder, stop_at=None):
    """One leg of an epoch that changes its number of ranks. Only the last rank is told to stop."""
    rows = []
    is_last = int(os.environ.get("RANK", 0)) + 1 == int(os.environ.get("WORLD_SIZE", 1))
    stop = AtStep(stop_at or 0, lambda: is_last and signal.raise_signal(signal.SIGINT))
    options = {"batch_size": 4, "step": noting(rows), "callbacks": [stop], "verbose": False}
    try:
        history = rf.fit(fresh_model(), opened(folder), checkpoint=folder / "relay", **options)
    except KeyboardInterrupt:
        history = None
    return rows, history


def whole_run(folder, rank):
    rows, model = [], fresh_model(seed=rank)
    model.register_parameter("unused", nn.Parameter(torch.ones(1)))
    logger = rf.callbacks.CSVLogger(folder / "log.csv", append=True)
    options = {"batch_size": 8, "gradient_accumulation_steps": 4, "callbacks": [logger]}
    history = rf.fit(model, opened(folder), step=noting(rows), **options)
    return {"rows": rows, "weights": weights(model).tolist(), "history": history}


def resumes_to_the_bit(folder, rank):
    expected, history = train(model=fresh_model(rank), metrics=METRICS)
    try:
        stop = AtStep(2 + (rank == 0), lambda: signal.raise_signal(signal.SIGINT))
        train(folder, stop, model=fresh_model(rank), metrics=METRICS)
    except KeyboardInterrupt:
        model, resumed = train(folder, model=fresh_model(99), metrics=METRICS)
        return torch.equal(weights(model), weights(expected)) and untimed(resumed) == untimed(history)
    return False


def one_update(batch_size, gradient_accumulation_steps):
    model = network(3)
    options = {"optimizer": torch.optim.SGD, "learning_rate": 1.0, "verbose": False}
    options |= {"batch_size": batch_size, "gradient_accumulation_steps": gradient_accumulation_steps}
    rf.fit(model, TensorDataset(*tensors(96, 3)), **options)
    return weights(model).tolist()


def with_masks(folder, batch_size, name):
    """The weights after one update, the figures, and the predicted files."""
    torch.manual_seed(0)
    data, model = (
        rf.read_csv(folder / "masks.csv", image="photo", mask="mask", size=20),
        torch.nn.Conv2d(3, 3, 1),
    )
    rf.fit(model, data, batch_size=batch_size, optimizer=torch.optim.SGD, learning_rate=1, verbose=False)
    out = rf.predict(model, data, out=folder / f"masks-{name}")
    files = [len(path.read_bytes()) for path in sorted(out.glob("*.png"))]
    return [*model.weight.flatten().tolist(), *rf.evaluate(model, data).values(), *files]


def predict_prepared(folder, name):
    """Forecasts, and a filtered stream with kept columns."""
    windows = sales_windows(folder / "sales.csv")
    rf.predict(rf.models.default(windows), windows, out=folder / f"forecasts-{name}.csv", keep="returns")
    options = {"derive": {"sum": "a + b"}, "where": "a > 2", "streaming": True}
    stream = rf.read_csv(folder / "data", like=opened(folder), **options)
    rf.predict(fresh_model(), stream, out=folder / f"stream-{name}.csv", keep=["number", "sum"])


def main(folder):
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    predict.ROWS_A_ROUND = 20
    data, model = opened(folder), fresh_model()
    rf.predict(model, data, out=folder / f"predictions-{size}.csv", keep=["number"], probabilities=True)
    predict_prepared(folder, size)
    seen = {
        "figures": rf.evaluate(model, data, batch_size=7, metrics=METRICS),
        "one_row": rf.evaluate(model, numbered(1, classes=3), metrics=["f1"]),
        "outputs": rf.predict(model, data).tolist(),
        "whole": whole_run(folder, rank),
        "updates": [one_update(96 // size, 1), one_update(8, 12 // size), one_update(8, 100)],
        "exact": resumes_to_the_bit(folder / f"exact-{size}", rank),
        "masks": with_masks(folder, 6 // size, size),
        "relay": relay(folder, stop_at=2)[0],
    }
    if rank == 1:
        seen["alone"] = rf.evaluate(model, rf.Loader(data, world_size=1), metrics=METRICS)
    (folder / f"seen-{size}-{rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a forked rank has its launcher's
    main(Path(sys.argv[1]))
