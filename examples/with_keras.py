"""Train a Keras 3 model on its torch backend."""

import os
import tempfile

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np

import rowfeed as rf


def train(model, data, val):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    batches = rf.Loader(data, 32, shuffle=True).as_dataloader()
    held_out = rf.Loader(val, 256).as_dataloader()
    return model.fit(batches, validation_data=held_out, epochs=2, shuffle=False, verbose=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        x = np.random.default_rng(0).normal(size=(2000, 2))
        np.savetxt(f"{folder}/points.csv", np.column_stack([x, x.sum(1) > 0]), fmt="%.4g", delimiter=",")
        data = rf.read_csv(f"{folder}/points.csv", label=-1)
        layers = [keras.Input([data.schema.num_features]), keras.layers.Dense(len(data.schema.classes))]
        train(keras.Sequential(layers), *data.split(0.9, 0.1))
