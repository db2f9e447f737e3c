import warnings
from pathlib import Path

import fsspec
import pytest

import rowfeed as rf


@pytest.fixture(autouse=True)
def no_other_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", rf.DataWarning)
        yield


@pytest.fixture(params=["local", "http", "memory"])
def at(request, tmp_path):
    """`at(name)` is the path or URL of what `write` has written so far. A folder's name ends in "/"."""
    if request.param == "local":
        yield lambda name: f"{tmp_path}/{name}"
    elif request.param == "http":
        yield request.getfixturevalue("server").url
    else:
        memory = fsspec.filesystem("memory")

        def uploaded(name):
            for file in filter(Path.is_file, tmp_path.rglob("*")):
                memory.pipe(f"/bucket/{file.relative_to(tmp_path).as_posix()}", file.read_bytes())
            return f"memory://bucket/{name}"

        yield uploaded
        memory.rm("/bucket", recursive=True)
