"""A scheduler's signal reaches every process of a job. Each job here has a session of its own."""

import json
import os
import signal
import sys
import time
from contextlib import ExitStack

import pytest
import torch

from tests.torchrun import free_port, job, torchrun_command
from tests.train.loop import preempted_script

pytestmark = pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preempted")
    for name, rows in [("train", 160), ("val", 60)]:
        lines = "".join(f"{row % 7 / 7},{row % 11 / 11},{row % 2}\n" for row in range(rows))
        (folder / f"{name}.csv").write_text(f"a,b,y\n{lines}")
    return folder


def started(stack, launcher, *arguments):
    """The job's sessions. Forked ranks share their launcher's group, which also passes a signal on."""
    arguments = [preempted_script.__file__, *arguments]
    if launcher.endswith("torchrun"):
        return [stack.enter_context(job(torchrun_command(2, *arguments, forked=launcher != "torchrun")))]
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    tasks = [shared | {"RANK": rank} for rank in "01"] if launcher == "ranks apart" else [{}]
    return [stack.enter_context(job([sys.executable, *arguments], **task)) for task in tasks]


def finished(folder, case, ranks):
    if ranks == 1:
        preempted_script.main(folder, case, "never")
    elif not (folder / "result.json").exists():
        with ExitStack() as stack:
            (process,) = started(stack, "forked torchrun", folder, case, "never")
            _, errors = process.communicate()
        assert process.returncode == 0, errors[-6000:]
    return json.loads((folder / "result.json").read_text())


def preempt(folder, launcher, case, phase, number):
    """Signals the last session's whole group, and returns what the first printed."""
    with ExitStack() as stack:
        processes = started(stack, launcher, folder, case, phase)
        while len(list(folder.glob("waiting-*"))) < (1 if launcher == "alone" else 2):
            assert processes[0].poll() is None, processes[0].communicate()[1][-6000:]
            time.sleep(0.02)
        os.killpg(processes[-1].pid, number)
        (folder / "signalled").touch()
        # The pipes end only when every worker has gone too.
        printed = [process.communicate(timeout=120) for process in processes]
    return printed[0]


@pytest.mark.long
@pytest.mark.parametrize(
    ("launcher", "case", "phase", "name"),
    [
        ("forked torchrun", "dataset", "training", "SIGTERM"),
        ("ranks apart", "dataset", "validation", "SIGTERM"),
        ("forked torchrun", "stream", "training", "SIGTERM"),
        ("torchrun", "stream", "validation", "SIGTERM"),
        ("alone", "stock", "training", "SIGINT"),
        ("alone", "stock", "validation", "SIGTERM"),
        ("alone", "forkserver", "starting", "SIGTERM"),
    ],
)
def test_a_signalled_job_saves_and_resumes_to_the_bit(launcher, case, phase, name, root):
    folder, ranks = root / f"{case}-{phase}", 1 if launcher == "alone" else 2
    printed, errors = preempt(folder, launcher, case, phase, signal.Signals[name])
    assert "and saved" in printed, errors[-6000:]
    saved = torch.load(folder / "checkpoint.pt")
    assert (saved["epoch"], len(saved["ranks"])) == (1, ranks)
    position = saved["ranks"][0]["position"]
    assert position["over"] if phase == "validation" else position["step"] == 8
    assert not list(folder.glob("validated-*"))
    assert finished(folder, case, ranks) == finished(root / case, case, ranks)
