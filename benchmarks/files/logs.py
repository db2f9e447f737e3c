"""Daily sales of 1,000 stores, and clicks with a history of up to 50 items."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SERIES, ITEMS, LONGEST = 1000, 20_000, 50
NUMBERS = ["price", "age", "hour", "dwell"]


def write_sales(inputs, path, by_time=False, days=2000):
    import polars as pl

    series = min(SERIES, inputs.rows(SERIES))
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


def write_clicks(inputs, path):
    """A few items are far more popular than the rest, and their ids have gaps."""
    import polars as pl

    random, count = np.random.default_rng(0), inputs.rows(1_000_000)
    ids = random.choice(50 * ITEMS, ITEMS, replace=False)

    def items(size):
        return ids[((ITEMS + 1) ** random.random(size)).astype(np.int64) - 1]

    ends = np.cumsum(random.integers(1, LONGEST + 1, count))
    columns = {name: random.standard_normal(count, np.float32) for name in NUMBERS}
    columns["item_id"] = items(count)
    columns["history"] = pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), items(ends[-1]))
    table = pa.table({**columns, "label": random.integers(0, 2, count)})
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".jsonl":
        pl.from_arrow(table).write_ndjson(path)
    else:
        joined = pl.col("history").cast(pl.List(pl.String)).list.join("|")
        pl.from_arrow(table).with_columns(joined).write_csv(path)
