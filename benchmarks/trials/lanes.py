"""`global_batch_size=`: its speed, what one rank reads, how well steps are mixed, and planning at scale."""

import math
import tracemalloc
from itertools import islice
from statistics import median

import numpy as np
import psutil

import rowfeed as rf
from benchmarks.files.inputs import CLASSES
from benchmarks.harness.measuring import empty_cache, epoch_rate, peak_mb, timed
from rowfeed.order.lanes import LaneOrder, Steps
from rowfeed.order.layout import Layout
from rowfeed.order.plan import Plan
from rowfeed.order.views import AllRows

BATCH, RANKS, PAIRS = 1024, 8, 5


def _opened(path, form):
    data = rf.read(path, label="label")
    return {"file": lambda: data, "cached": data.cache, "mix": lambda: rf.mix(data.split(0.7, 0.3), [7, 3])}[
        form
    ]()


def _bytes_read(loader):
    before = psutil.Process().io_counters().read_chars
    sum(1 for _ in loader)
    return psutil.Process().io_counters().read_chars - before


def beside_plain(path, form="file"):
    """Whole epochs of both loaders in turn. A rank's share is an eighth of what an unshuffled one reads."""
    with empty_cache():
        data = _opened(path, form)
        plain = rf.Loader(data, BATCH, shuffle=True)
        options = {"global_batch_size": BATCH, "shuffle": True}
        laned = rf.Loader(data, **options)
        rates = [[epoch_rate(lambda one=one: one) for one in (plain, laned)] for _ in range(PAIRS)]
        whole, shuffled = _bytes_read(rf.Loader(data, BATCH)), _bytes_read(plain)
        # Each rank opens the data, or it would go on from where another's decoders stand.
        ranks = (rf.Loader(_opened(path, form), rank=n, world_size=RANKS, **options) for n in range(RANKS))
        read = [*map(_bytes_read, ranks)]
        counts = np.array([np.bincount(y, minlength=CLASSES) for _, y in islice(laned, len(laned) - 1)])
    shares = counts / BATCH
    entropy = -(shares * np.log(shares + (shares == 0))).sum(1) / math.log(np.count_nonzero(counts.sum(0)))
    return {
        "plain rows/s": median(pair[0] for pair in rates),
        "rows/s": median(pair[1] for pair in rates),
        "of plain": median(ours / theirs for theirs, ours in rates),
        "most of a share": max(read) * RANKS / whole,
        "mean of a share": sum(read) / whole,
        "plain, of the whole": shuffled / whole,
        "mean entropy": entropy.mean(),
        "least entropy": entropy.min(),
        "peak MB": peak_mb(),
    }


def planning(block_rows, whole_blocks):
    """Up to the first request of one rank of 1,024, halfway through an epoch of ten billion rows."""
    total, ranks = 10**10, 1024
    files = 1 + whole_blocks * (total // 10**6 - 1)
    layout = Layout((total // files,) * files, (block_rows,) * files, 100, whole_blocks)

    def first_request():
        steps = Steps(total, 64 * ranks, ranks, rank=700, world_size=ranks)
        order = LaneOrder(Plan(AllRows(total), layout, 112, shuffle=True), 0, ranks)
        return next(order.requests_for(steps, steps.count // 2, 0))

    seconds, _ = timed(first_request)
    tracemalloc.start()
    first_request()
    return {"plan s": seconds, "plan MB": tracemalloc.get_traced_memory()[1] / 1e6}
