"""A scheduler's signal reaches every process of a job. Each job here has a session of its own."""

import json
import os
import signal
import sys
import time

import psutil
import pytest
import torch

from tests.torchrun import job, torchrun_command
from tests.train.loop import preempted_script

pytestmark = pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preempted")
    for name, rows in [("train", 160), ("val", 60)]:
        lines = "".join(f"{row % 7 / 7},{row % 11 / 11},{row % 2}\n" for row in range(rows))
        (folder / f"{name}.csv").write_text(f"a,b,y\n{lines}")
    return folder


def command(ranks, *arguments, forked=True):
    arguments = [preempted_script.__file__, *arguments]
    return torchrun_command(ranks, *arguments, forked=forked) if ranks > 1 else [sys.executable, *arguments]


def finished(folder, case, ranks):
    if not (folder / "result.json").exists():
        with job(command(ranks, folder, case, "never")) as process:
            _, errors = process.communicate()
        assert process.returncode == 0, errors[-6000:]
    return json.loads((folder / "result.json").read_text())


def preempt(folder, case, phase, ranks, send):
    """Returns what the job printed, once none of its processes is left."""
    with job(command(ranks, folder, case, phase, forked=send is not terminate_one_rank)) as process:
        while len(list(folder.glob("waiting-*"))) < ranks:
            assert process.poll() is None, process.communicate()[1][-6000:]
            time.sleep(0.02)
        send(process)
        (folder / "signalled").touch()
        # The pipes end only when every worker has gone too.
        return process.communicate(timeout=120)


def terminate_all(process):
    os.killpg(process.pid, signal.SIGTERM)


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def terminate_one_rank(process):
    """The usual launcher starts each rank in a new session, which its workers share."""
    os.killpg(psutil.Process(process.pid).children()[-1].pid, signal.SIGTERM)


@pytest.mark.parametrize(
    ("ranks", "case", "phase", "send"),
    [
        (2, "dataset", "training", terminate_all),
        (2, "dataset", "validation", terminate_one_rank),
        (2, "stream", "training", terminate_all),
        (2, "stream", "validation", terminate_all),
        (1, "stock", "training", press_ctrl_c),
        (1, "stock", "validation", terminate_all),
        (1, "forkserver", "starting", terminate_all),
    ],
)
def test_a_signalled_job_saves_and_resumes_to_the_bit(ranks, case, phase, send, root):
    folder = root / f"{case}-{phase}"
    printed, errors = preempt(folder, case, phase, ranks, send)
    assert "and saved" in printed, errors[-6000:]
    saved = torch.load(folder / "checkpoint.pt")
    assert (saved["epoch"], len(saved["ranks"])) == (1, ranks)
    position = saved["ranks"][0]["position"]
    assert position["over"] if phase == "validation" else position["step"] == 8
    assert not list(folder.glob("validated-*"))
    assert finished(folder, case, ranks) == finished(root / case, case, ranks)
