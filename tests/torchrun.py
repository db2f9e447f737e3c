"""Starts real `torchrun` jobs whose ranks talk over loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Importing these is most of a short job's time, so forked ranks find them loaded.
PRELOADED = "import torch._dynamo, torchmetrics; from torch.distributed.run import main; main()"


def torchrun(ranks, *arguments, cwd=ROOT, forked=False):
    """Returns the finished process, which must have succeeded. A `forked` job is given by its path."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = (
        ["-c", PRELOADED, "--start-method=fork", "--run-path"] if forked else ["-m", "torch.distributed.run"]
    )
    command = [sys.executable, *launcher, f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", *map(str, arguments)]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
    return done
