"""Starts real `torchrun` jobs whose ranks talk over loopback."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Importing these is most of a short job's time, so forked ranks find them loaded.
PRELOADED = "import torch._dynamo, torchmetrics; from torch.distributed.run import main; main()"


def torchrun(ranks, *arguments, cwd=ROOT, forked=False):
    """Returns the finished process, which must have succeeded. A `forked` job is given by its path."""
    command = torchrun_command(ranks, *arguments, forked=forked)
    done = subprocess.run(command, cwd=cwd, env=_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
    return done


def torchrun_command(ranks, *arguments, forked=False):
    launcher = (
        ["-c", PRELOADED, "--start-method=fork", "--run-path"] if forked else ["-m", "torch.distributed.run"]
    )
    command = [sys.executable, *launcher, f"--nproc-per-node={ranks}"]
    return [*command, "--master-addr=127.0.0.1", f"--master-port={free_port()}", *map(str, arguments)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def job(command, **variables):
    """A running process that leads a new session, so that its group may be signalled. None of it is left."""
    environment = _environment() | {"PYTHONPATH": str(ROOT)} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **pipes) as process:
        try:
            yield process
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise


def _environment():
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""}
