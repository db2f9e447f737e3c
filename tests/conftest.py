import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.leftovers import running

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("rowfeed", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("rowfeed")

# The models here are tiny, and test processes run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
torch.set_num_threads(1)

# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slowest files should not be left to run alone at the end."""
    slow = (
        "test_preemption.py",
        "test_ranks.py",
        "test_model_commands.py",
        "test_contract.py",
        "test_stream_contract.py",
    )
    items.sort(key=lambda item: item.path.name not in slow)


def pytest_collection_finish():
    """Each full collection would otherwise walk all of torch, and a fork would copy it."""
    gc.freeze()
    gc.set_threshold(50_000)  # the usual 700 spends a twentieth of the run on collections


def pytest_runtest_setup():
    """A caught error's traceback may hold an earlier test's iterator, and with it workers or threads."""
    if running():
        gc.collect()


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, and every test process must arrive at the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def session_cache_folder(tmp_path_factory):
    """Keeps fixtures of wider scope out of the user's own cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROWFEED_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield tmp_path_factory.mktemp("caches")


@pytest.fixture(scope="session", autouse=True)
def no_waits_for_the_disk():
    """Each cache entry is synced, against a loss of power that no test can bring about."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def cache_folder(session_cache_folder, monkeypatch):
    folder = Path(tempfile.mkdtemp(dir=session_cache_folder))  # pytest's own would list all earlier ones
    monkeypatch.setenv("ROWFEED_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data files, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture
def write(tmp_path):
    """`write(text_or_bytes, name)` makes a file and returns its path."""

    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
