import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import keras
from torch import distributed

from tests.trainers.jobs.cases import EPOCHS, Case

CASES = [
    Case(data, workers, rows)
    for data in ("stream", "loader", "stream loader")
    for workers, rows in [(0, 99), (2, 90)]
]


def train(case, folder, saves, resume):
    if "RANK" in os.environ and not distributed.is_initialized():
        distributed.init_process_group("gloo")
    steps, epochs = [], []

    class Noting(keras.Sequential):
        def train_step(self, batch):
            steps.append((epochs[-1], batch[0][:, 0].long().tolist()))
            return super().train_step(batch)

    def save(epoch, _):
        if not resume:
            path = Path(folder, f"{epoch}-{os.environ.get('RANK', 0)}.weights.h5")
            model.save_weights(path)
            saves[len(steps)] = path, epoch + 1

    model = Noting([keras.Input([1]), keras.layers.Dense(2)])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    path, first = resume or (None, 0)
    if resume:
        model.optimizer.build(model.trainable_variables)
        model.load_weights(path)
    watching = keras.callbacks.LambdaCallback(lambda epoch, _: epochs.append(epoch), save)
    options = {"shuffle": False, "verbose": 0, "callbacks": [watching]}
    model.fit(case.batches(folder), epochs=EPOCHS, initial_epoch=first, **options)
    return steps
