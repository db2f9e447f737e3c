"""Tables of daily sales, and their windows as pandas makes them."""

import numpy as np
import pandas as pd

import rowfeed as rf

START = pd.Timestamp("2024-01-01")
OPTIONS = {"past": 5, "future": 3, "series": "store", "time": "day", "known": ["promo"]}


def sales(stores=4, days=40, *, seed=0, missing=0.0, by_time=False):
    """Each row's `sales` tells its store and day. With `missing`, series also start late."""
    random = np.random.default_rng(seed)
    store, day = np.divmod(np.arange(stores * days), days)
    frame = pd.DataFrame(
        {
            "store": [f"s{number}" for number in store],
            "day": START + pd.to_timedelta(day, "D"),
            "price": (random.normal(5, 2, len(day)) + day / 4).round(2),
            "promo": random.integers(0, 9, len(day)) / 8,
            "weather": random.choice(["rain", "sun", "wind"], len(day)),
            "sales": store * 1000 + day + 0.5,
        }
    )
    if missing:
        frame = frame[(random.random(len(day)) > missing) & (day >= random.integers(0, 9, stores)[store])]
    return (frame.sort_values("day", kind="stable") if by_time else frame).reset_index(drop=True)


def opened(frame, path, **options):
    if path.suffix == ".parquet":
        frame.to_parquet(path, index=False, row_group_size=37)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        frame.to_csv(path, index=False)
    if "like" not in options:
        options = {"label": "sales", "task": "regression", **options}
    return rf.read(path, **options)


def expected(frame, past, future, stride=1):
    """Each window's rows."""
    found = []
    for _, rows in frame.groupby("store", sort=False):
        for _, run in rows.groupby((rows.day.diff() != pd.Timedelta(days=1)).cumsum()):
            found += [
                run.iloc[at : at + past + future] for at in range(0, len(run) - past - future + 1, stride)
            ]
    return found


def firsts(batches):
    """The first label of each window, which tells them apart."""
    return [value for _, y in batches for value in y[:, 0].tolist()]
