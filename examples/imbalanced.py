"""What balanced batches and class weights do to the recall of a rare class.

Pass a CSV file whose last column is a label of two classes to try your own.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import rowfeed as rf


def write_screening(path, rows=6000):
    random = np.random.default_rng(0)
    ill = random.random(rows) < 0.025
    readings = random.normal(size=(rows, 4)) + ill[:, None]
    np.savetxt(path, np.column_stack([readings, ill]), fmt="%.4g", delimiter=",")
    return path


with tempfile.TemporaryDirectory() as folder:
    path = sys.argv[1] if len(sys.argv) > 1 else write_screening(Path(folder, "screening.csv"))
    train, val = rf.read_csv(path, label=-1, standardize=True).split(0.7, 0.3, stratify=True)
    print(f"{train.labels.mean():.1%} of the rows are positive.")
    for way, balance, class_weight in [
        ("as they come", False, None),
        ("balanced batches", True, None),
        ("class weights", False, "balanced"),
    ]:
        torch.manual_seed(0)
        model = rf.models.default(train)
        batches = rf.Loader(train, 128, shuffle=True, balance=balance)
        rf.fit(model, batches, epochs=5, class_weight=class_weight, verbose=False)
        figures = rf.evaluate(model, val, metrics=["recall", "precision", "auc"])
        print(f"{way:<17}", *(f" {name} {figures[name]:.2f}" for name in ("recall", "precision", "auc")))
