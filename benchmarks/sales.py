"""Daily sales of 1,000 stores, in series order or in time order."""

import numpy as np

SERIES = 1000


def write_sales(inputs, path, by_time=False):
    import polars as pl

    series, days = min(SERIES, inputs.rows(SERIES)), 2000
    random, (store, day) = np.random.default_rng(0), np.divmod(np.arange(series * days), days)
    promo = (random.random(len(day)) < 0.2).astype(np.int64)
    frame = pl.DataFrame(
        {
            "store": pl.Series([f"store {number}" for number in range(series)]).gather(store),
            "day": np.datetime64("2019-01-01") + day,
            "price": random.uniform(1, 20, len(day)),
            "promo": promo,
            "temperature": 10 + 10 * np.sin(day / 58) + random.normal(0, 3, len(day)),
            "visitors": random.poisson(200, len(day)),
            "sales": 50 + 10 * np.sin(day * 2 * np.pi / 7) + 20 * promo + random.normal(0, 5, len(day)),
        }
    )
    (frame.sort("day", maintain_order=True) if by_time else frame).write_csv(path, float_precision=2)
