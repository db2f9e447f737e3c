"""One script for any number of processes. Stop it, and run it again on more or fewer: it goes on.

python examples/distributed.py runs/spread
torchrun --nproc-per-node 2 examples/distributed.py runs/spread
"""

import os
import sys
from pathlib import Path

import numpy as np

import rowfeed as rf

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/spread")
rank = int(os.environ.get("RANK", 0))

# Stands in for files that are there already. Each rank makes its own copy: the content is what counts.
files = folder / f"data-{rank}"
files.mkdir(parents=True, exist_ok=True)
random = np.random.default_rng(0)
for part, rows in enumerate([5000, 700, 2301]):
    x = random.normal(size=(rows, 2))
    table = np.column_stack([x, x[:, 0] * x[:, 1] > 0])
    np.savetxt(files / f"{part}.csv", table, fmt="%.4g", delimiter=",", header="a,b,y", comments="")

train, val = rf.read_csv(files, label="y").split(0.9, 0.1)
model = rf.models.default(train)
rf.fit(model, train, val, epochs=3, batch_size=64, checkpoint=folder, checkpoint_every=50)

figures = rf.evaluate(model, val)  # every rank calls it, and each does a share
if rank == 0:
    print(f"Accuracy: {figures['accuracy']:.3f}")
