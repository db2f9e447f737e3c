"""Train from a CSV that is sorted by label: the order on which a shuffle buffer fails."""

import tempfile
from pathlib import Path

import numpy as np

import rowfeed as rf

ROWS, FEATURES, CLASSES = 50_000, 12, 10

random = np.random.default_rng(0)
labels = np.sort(random.integers(CLASSES, size=ROWS))
features = random.normal(size=(CLASSES, FEATURES))[labels] + random.normal(size=(ROWS, FEATURES))

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "sorted.csv"
    header = ",".join([*(f"x{number}" for number in range(FEATURES)), "kind"])
    np.savetxt(path, np.column_stack([features, labels]), fmt="%g", delimiter=",", header=header, comments="")

    data = rf.read_csv(path, label="kind", standardize=True)
    print(data)
    train, val = data.split(0.9, 0.1)
    history = rf.fit(rf.models.default(train), train, val, epochs=3, batch_size=256)

print(f"Validation accuracy: {history['val_accuracy'][-1]:.1%}")
