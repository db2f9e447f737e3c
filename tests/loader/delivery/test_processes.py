"""Workers and signals. Each job here has a session of its own, whose pipes end with its last process."""

import gc
import multiprocessing
import os
import signal
import sys
import time

import pytest

import rowfeed as rf
from rowfeed.loader.delivery import processes
from tests.sources import numbered
from tests.torchrun import job

pytestmark = pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")

LOOP = """
import signal, sys, time
import rowfeed as rf

class Stuck:
    def __len__(self):
        return 100

    def __getitem__(self, row):
        time.sleep(1000 * (row > 0))
        return row

if __name__ == "__main__":
    if sys.argv[2] == "handled":
        signal.signal(signal.SIGTERM, print)
    for batch in rf.Loader(Stuck(), 1, num_workers=1, multiprocessing_context=sys.argv[1]):
        print("begun", flush=True)
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "handling", "send", "number"),
    [
        ("fork", "unhandled", "killpg", "SIGTERM"),
        ("forkserver", "unhandled", "kill", "SIGTERM"),
        ("fork", "handled", "kill", "SIGKILL"),
    ],
)
def test_even_a_busy_worker_ends_with_its_parent(method, handling, send, number, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    with job([sys.executable, tmp_path / "loop.py", method, handling]) as process:
        assert process.stdout.readline() == "begun\n"
        getattr(os, send)(process.pid, signal.Signals[number])
        process.communicate(timeout=60)
    assert process.returncode == -signal.Signals[number]


@pytest.mark.long
def test_workers_that_outlast_fit_end_quietly_at_exit(tmp_path):
    script = """
import sys
from torch.utils.data import DataLoader
from tests.sources import numbered
from tests.train.resuming import train
loader = DataLoader(numbered(40, classes=3), 8, num_workers=2, persistent_workers=True)
train(sys.argv[1], data=loader, epochs=1)
assert loader.worker_init_fn is None and loader.multiprocessing_context is None
"""
    with job([sys.executable, "-W", "ignore", "-c", script, tmp_path]) as process:
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")


def test_an_error_that_is_kept_keeps_no_worker():
    with pytest.raises(ZeroDivisionError) as caught:
        list(rf.Loader(numbered(40).with_transform(lambda x: 1 / 0), 8, num_workers=1))
    assert caught.tb
    assert not multiprocessing.active_children()


def test_a_forked_worker_frees_none_of_its_parents_garbage():
    freed = []

    class LikeACudaTensor:
        def __del__(self):
            freed.append(os.getpid())

    def collected(batch):
        gc.collect()
        return len(freed)

    gc.disable()
    try:
        garbage = LikeACudaTensor()
        garbage.cycle = garbage
        del garbage
        loader = rf.Loader(numbered(8).map(collected), 8, num_workers=1, multiprocessing_context="fork")
        assert list(loader) == [0]
    finally:
        gc.enable()


@pytest.mark.parametrize("hung", [1, 2])
def test_a_worker_that_hangs_in_the_fork_is_started_again(hung, monkeypatch):
    fork, children = os.fork, []

    def hanging_at_first():
        children.append(fork())
        if not children[-1] and len(children) <= hung:
            time.sleep(30)
            os._exit(1)
        return children[-1]

    monkeypatch.setattr(os, "fork", hanging_at_first)
    monkeypatch.setattr(processes, "_SECONDS_TO_FORK", (0.2, 0.2))
    loader = rf.Loader(list(range(8)), 4, num_workers=2, multiprocessing_context="fork", timeout=20)
    assert [batch.tolist() for batch in loader] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    for child in children[:hung]:
        with pytest.raises(ProcessLookupError):
            os.kill(child, 0)
