"""Small tables with a known rule."""

import numpy as np
import pandas as pd

import rowfeed as rf


def rentals(rows, seed=0):
    """`count` follows the hour, the weekday and the town. `noise` says nothing."""
    random = np.random.default_rng(seed)
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(3 * 365 * 24, size=rows), unit="h")
    town = random.choice(["Ayr", "Bath", "Cork"], rows)
    count = 10 * np.isin(time.hour, [8, 17]) + 4 * (time.day_of_week >= 5) + 2 * (town == "Bath")
    noise = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows).round(3))
    count = count + random.normal(0, 0.3, rows)
    return pd.DataFrame({"time": time, "town": town, "noise": noise, "count": count})


def trained(columns, label="y", reading=None, **options):
    """The model, its history, and the two parts of the data."""
    train, val = rf.from_frame(pd.DataFrame(columns), label=label, **reading or {}).split(0.8, 0.2)
    return *rf.models.train(train, val, **{"epochs": 8, "verbose": False} | options), train, val
