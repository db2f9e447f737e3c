"""Run by `torchrun FILE`: writes beside FILE what each rank ended with."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import rowfeed as rf
from tests.train.resuming import AtStep, Crash


def run(path, verbose=False, **options):
    train, val = rf.read_csv(path, label="count").split(0.9, 0.1)
    model, history = rf.models.train(train, val, epochs=8, verbose=verbose, **options)
    weights = sum(weight.sum().item() for weight in model.parameters())
    return {"weights": weights, "report": asdict(history.report)}


if __name__ == "__main__":
    path = Path(sys.argv[1])
    with suppress(Crash):
        run(path, checkpoint=path.with_name("run"), checkpoint_every=4, callbacks=[AtStep(23)])
    results = {"resumed": run(path, checkpoint=path.with_name("run")), "unbroken": run(path, verbose=True)}
    path.with_name(f"{os.environ['RANK']}.json").write_text(json.dumps(results))
