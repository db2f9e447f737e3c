import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import rowfeed as rf
from tests.leftovers import running
from tests.sources import NumberedTable, numbered, rows_of


@pytest.fixture(params=["native", "transform", "workers", "device"])
def loader(request):
    data = numbered(60_000 if request.param in ("native", "device") else 600)
    if request.param in ("transform", "workers"):
        data = data.with_transform(abs)
    options = {"workers": {"num_workers": 1}, "device": {"device": "meta"}}.get(request.param, {})
    return rf.Loader(data, 100, shuffle=True, window=20 * 5000, **options)


def test_a_break_leaves_nothing_running(loader):
    for _ in loader:
        assert running()
        break
    assert not running()
    assert sum(1 for _ in loader) == len(loader)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_exception_in_the_loop_leaves_nothing_running(loader, error):
    with pytest.raises(error):
        for _ in loader:
            raise error
    assert not running()


def test_close_ends_iterators_that_are_still_held(loader):
    first, second = iter(loader), iter(loader)
    next(first), next(second)
    loader.close()
    assert not running()
    assert list(first) == []


def test_nothing_runs_once_the_last_batch_is_handed_over(loader):
    batches = iter(loader)
    for _ in range(len(loader)):
        next(batches)
    assert not running()


class Faulty(NumberedTable):
    def cells(self, rows, columns):
        if 4000 in rows:
            self.fault()
        return super().cells(rows, columns)


def test_a_failed_read_reaches_the_loop_and_the_state_stays_good():
    def fault():
        raise rf.DataError("the file has changed")

    data, seen = numbered(5000, table=Faulty), []
    data.origin.table.fault = fault
    loader = rf.Loader(data, 10)
    with pytest.raises(rf.DataError, match="has changed"):
        for batch in loader:
            seen.append(batch)
    assert not running()
    data.origin.table.fault = lambda: None
    loader.load_state_dict(loader.state_dict())
    assert rows_of(seen) + rows_of(loader) == list(range(5000))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_while_waiting_for_rows_leaves_nothing_running():
    data = numbered(5000, table=Faulty)
    data.origin.table.fault = lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(rf.Loader(data, 10))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not running()


@pytest.mark.long
def test_the_interpreter_exits_quietly_with_iterators_open():
    script = """
import rowfeed as rf
from tests.sources import numbered
workers = iter(rf.Loader(numbered(10_000).with_transform(abs), 8, num_workers=1))
threads = iter(rf.Loader(numbered(20_000_000), 8, shuffle=True))
next(workers), next(threads)
"""
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
