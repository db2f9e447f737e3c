"""Features work together: each drawn combination gives the reference's rows, or a listed refusal.

`ROWFEED_DRAWS=1000` makes that many draws, and a tenth as many in a process group. `ROWFEED_DRAW=7` runs one.
"""

import multiprocessing
import os
import sys
import traceback
from dataclasses import replace
from datetime import timedelta

import pytest
from torch import distributed

from tests.seams.checking import check
from tests.seams.draws import all_values, drawn, values_in
from tests.seams.refusals import REFUSALS

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")

COUNT, ONLY = int(os.environ.get("ROWFEED_DRAWS", 0)), os.environ.get("ROWFEED_DRAW")
# Quick ones that reach every value, every refusal, and many pairs of values. A new value needs a seed here.
USUAL = [
    *(1329, 1339, 1478, 1524, 1590, 1765, 1770, 1795, 1820, 1845, 1869, 1871, 1924, 1977, 2009, 2036),
    *(2053, 2113, 2140, 2146, 2186, 2199, 2202, 2205, 2247, 2280, 2287, 2322, 2339, 2379, 2429, 2509),
    *(2510, 2546, 2582, 2657, 2672, 2729, 2730, 2738, 2787, 2819, 2881, 2959, 3022, 3104, 3128, 3146),
    *(3161, 3262, 3362, 3388, 3450, 3508, 3540, 3649, 3661, 3715),
    *(6604, 35352, 42037),  # the statistics of a stream's split
]
USUAL_IN_A_GROUP = [1331, 1367, 1507, 1524, 1660, 1777, 2380, 2436]
SEEDS = [int(ONLY)] if ONLY else sorted({*USUAL, *range(COUNT)})
SEEDS_IN_A_GROUP = [int(ONLY)] if ONLY else sorted({*USUAL_IN_A_GROUP, *range(COUNT // 10)})


@pytest.mark.timeout(300 + COUNT)
def test_draws_on_simulated_ranks(tmp_path):
    """One test, since only all draws together show what was served."""
    failures, served, refused = [], set(), set()
    for seed in SEEDS:
        try:
            draw, refusals = check(drawn(seed), tmp_path)
            served, refused = served | values_in(draw), refused | {one.message for one in refusals}
        except AssertionError:
            failures.append(traceback.format_exc())
    assert not failures, "\n\n".join(failures)
    if not ONLY:
        assert all_values() - served == set()
        assert {refusal.message for refusal in REFUSALS} - refused == set()


@pytest.mark.long
@pytest.mark.timeout(300 + COUNT)
def test_draws_in_a_process_group(tmp_path, monkeypatch):
    """Forked, since importing torch would take longer than the draws."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=as_a_rank, args=(rank, tmp_path)) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0, 0]


def as_a_rank(rank, folder):
    store = (folder / "store").as_uri()
    distributed.init_process_group("gloo", store, timedelta(seconds=60), world_size=2, rank=rank)
    for draw in map(drawn, SEEDS_IN_A_GROUP):
        resume, reopened = draw.resume.replace("other ranks", "same"), draw.reopened.partition(",")[0]
        check(replace(draw, ranks=2, resume=resume, reopened=reopened), folder)
