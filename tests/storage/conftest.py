import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from rowfeed.storage.remote import store
from tests.storage.http_server import FaultyServer

TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"
KEY, SECRET = "dummy-key", "dummy-secret"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(store, "FIRST_WAIT", 0.001)


@pytest.fixture
def server(tmp_path):
    """Serves the folder that `write` writes to."""
    with FaultyServer(tmp_path) as running:
        yield running


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    rclone = shutil.which("rclone") or shutil.which("rclone", path=TOOLS)
    if not rclone:
        pytest.skip("rclone is not installed: micromamba create -p .tools -c conda-forge rclone")
    root, log = tmp_path_factory.mktemp("s3"), []
    command = [rclone, "serve", "s3", root, "--addr", "127.0.0.1:0", "--auth-key", f"{KEY},{SECRET}"]
    command += [
        "--config",
        os.devnull,
        "--dir-cache-time",
        "0s",
        "--cache-dir",
        tmp_path_factory.mktemp("rclone"),
    ]
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            for line in process.stderr:
                log.append(line)
                if address := re.search(r"http://127\.0\.0\.1:\d+", line):
                    break
            assert address, log
            yield root, {"key": KEY, "secret": SECRET, "endpoint_url": address[0]}
        finally:
            process.kill()


@pytest.fixture
def bucket(s3_server, tmp_path):
    """A new bucket: its `url`, the `options` that reach it, and the `folder` that holds its objects."""
    root, options = s3_server
    folder = root / re.sub(r"[^a-z0-9]", "", tmp_path.name.lower())
    folder.mkdir()
    return SimpleNamespace(url=f"s3://{folder.name}", options=options, folder=folder)
