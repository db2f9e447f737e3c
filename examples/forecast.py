"""Forecast the next 12 hours of benzene in a city's air, from the file as it was published.

Pass the path of AirQualityUCI.csv: the Air Quality data of the UCI Machine Learning Repository, as the
GitHub repository Gcosx-js/purelyzerApp_folder has it. Without one, a made-up file of the same form is used.
"""

import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import torch

import rowfeed as rf


def write_readings(path, hours=2400):
    random = np.random.default_rng(0)
    with open(path, "w") as file:
        print("Date;Time;C6H6(GT);T;RH", file=file)
        for hour in range(hours):
            time, day = datetime(2004, 10, 15) + timedelta(hours=hour), np.sin(hour * np.pi / 12)
            readings = np.array([10 + 6 * day, 12 + 4 * day, 50]) + random.normal(size=3)
            cells = [f"{reading:.1f}".replace(".", ",") for reading in readings]
            print(f"{time:%d/%m/%Y;%H.%M.%S}", *cells, sep=";", file=file)
    return path


with tempfile.TemporaryDirectory() as folder:
    path = sys.argv[1] if len(sys.argv) > 1 else write_readings(Path(folder, "readings.csv"))
    rows = rf.read_csv(
        path,
        label="C6H6(GT)",
        na_values=-200,
        on_error="skip",  # two lines are damaged
        derive={
            "at": "strptime(Date || ' ' || Time, '%d/%m/%Y %H.%M.%S')",
            "hour": "hour(at)",
            "weekday": "dayofweek(at)",
        },
        where='"C6H6(GT)" is not null',  # no window crosses the hours that this leaves out
        features=["T", "RH", "hour", "weekday"],
        categorical=["hour", "weekday"],
        standardize=True,
    )
    windows = rows.windows(past=48, future=12, time="at", known=["hour", "weekday"])
    train, val = windows.split(by="at", at="2005-01-01")
    torch.manual_seed(0)
    model = rf.models.default(train)
    rf.fit(model, train, epochs=5, batch_size=64, verbose=False)

    x, y = val[:]
    target = train.schema.target
    last = x["past"][:, -1, -1:] * target.std[0] + target.mean[0]  # the label is the last column, scaled
    print(f"Trained on {len(train):,} windows of 2004. Errors over the {len(val):,} windows of 2005:")
    for name, forecasts in (("the last value", last), ("the model", rf.predict(model, val))):
        errors = forecasts - y
        print(f"{name:<15} rmse {errors.square().mean().sqrt():.2f}  mae {errors.abs().mean():.2f}")
