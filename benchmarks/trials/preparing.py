"""The mixed table with a filter that keeps half, two derived columns, and a join to its 20,000 items."""

import math

import numpy as np

from benchmarks.harness.measuring import first_rate, rate
from benchmarks.trials.first_pass import opened
from rowfeed import Loader

WHERE = "x0 > 0"
DERIVE = {"rate": "n0 / (n1 + 1)", "hour": "hour(time)"}
ITEMS = 20_000


def items_for(path):
    """A price, a rating and one of 200 brands for each item."""
    items, random = path.with_name("items.csv"), np.random.default_rng(0)
    if not items.exists():
        rows = zip(
            random.random(ITEMS) * 100, random.random(ITEMS) * 5, random.integers(0, 200, ITEMS), strict=True
        )
        lines = (f"i{n},{price:.2f},{rating:.1f},b{brand}\n" for n, (price, rating, brand) in enumerate(rows))
        items.write_text("item,price,rating,brand\n" + "".join(lines))
    return items


def _shuffled(path, streaming=False):
    data = opened(path, where=WHERE, derive=DERIVE, join={"item": items_for(path)}, streaming=streaming)
    return Loader(data, 1024, shuffle=True)


def epoch(path):
    loader = _shuffled(path)
    return rate(lambda: loader, math.inf)


def first_epoch(path):
    items_for(path)
    return first_rate(lambda: _shuffled(path))


def streamed_epoch(path):
    items_for(path)
    return rate(lambda: _shuffled(path, streaming=True), math.inf)
