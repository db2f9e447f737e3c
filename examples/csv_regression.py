"""Learn house prices from a CSV file, then write predictions for a second file."""

import tempfile
from pathlib import Path

import numpy as np

import rowfeed as rf


def write_houses(path, rows, seed):
    random = np.random.default_rng(seed)
    with open(path, "w") as file:
        print("id,area,age,district,price", file=file)
        for row in range(rows):
            area, age = random.uniform(30, 200), random.integers(80)
            district = random.choice(["harbour", "centre", "hills"])
            price = area * (5200 if district == "centre" else 3500) - 900 * age + random.normal(0, 20_000)
            print(f"H{row},{area:.1f},{age},{district},{price:.0f}", file=file)
    return path


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    data = rf.read_csv(write_houses(folder / "sold.csv", 4000, 0), label="price", drop="id", standardize=True)
    train, val = data.split(0.9, 0.1)
    rf.models.train(train, val, epochs=5, checkpoint=folder / "run")

    # Later, perhaps on another machine: like= encodes the new file as the training file was.
    model, schema = rf.load(folder / "run")
    offered = rf.read_csv(write_houses(folder / "offered.csv", 5, 1), like=schema)
    print(rf.predict(model, offered, out=folder / "prices.csv", keep=["id", "area"]).read_text())
