import shutil
import warnings

import pytest

import rowfeed as rf
from tests.released.inputs import write_inputs


@pytest.fixture(scope="session")
def released_inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    yield write_inputs(folder / "inputs")
    shutil.rmtree(folder)  # over 100 MB, which pytest would keep


@pytest.fixture(autouse=True)
def cache_folder(released_inputs, monkeypatch):
    """One cache for all these tests, so that each big input is scanned once."""
    monkeypatch.setenv("ROWFEED_CACHE", str(released_inputs.parent / "cache"))


@pytest.fixture(autouse=True)
def among_the_inputs(released_inputs, monkeypatch):
    """Cases name their files by relative paths, and their small windows draw warnings."""
    monkeypatch.chdir(released_inputs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.DataWarning)
        yield
