"""`fit` under launchers that, unlike `torchrun`, leave only their own variables."""

import json
import socket
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.torchrun import free_port, job

SCRIPT = """
import json, os, torch
import rowfeed as rf
from tests.sources import numbered
from tests.training import network, weights

rows, model = [], network(2, inputs=3, seed=os.getpid())

def step(model, batch):
    rows.extend(batch[0][:, 0].long().tolist())
    return torch.nn.functional.cross_entropy(model(batch[0] / 50), batch[1])

rf.fit(model, numbered(50), batch_size=4, step=step, verbose=False)
print(json.dumps([rows, weights(model).tolist(), os.environ["MASTER_PORT"]]))
"""


def slurm():
    """With no MASTER_PORT, the port follows from the job's number, so that is chosen for a free one."""
    for port in range(20_000, 30_000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            break
    shared = {"SLURM_NTASKS": "2", "SLURM_STEP_ID": "0", "SLURM_JOB_ID": str(1_000_000 + port)}
    return port, [shared | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]


def mpi():
    port = free_port()
    shared = {"OMPI_COMM_WORLD_SIZE": "2", "MASTER_PORT": str(port)}
    return port, [shared | {"OMPI_COMM_WORLD_RANK": rank} for rank in "01"]


@pytest.mark.long
@pytest.mark.parametrize("launcher", [slurm, mpi])
def test_the_tasks_share_the_rows_and_train_one_model(launcher):
    port, tasks = launcher()
    with ExitStack() as stack:
        command = [sys.executable, "-c", SCRIPT]
        processes = [stack.enter_context(job(command, MASTER_ADDR="127.0.0.1", **task)) for task in tasks]
        printed = [process.communicate(timeout=200) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], printed
    rows, weights, ports = zip(*(json.loads(output) for output, _ in printed), strict=True)
    assert sorted(rows[0] + rows[1]) == list(range(50))
    assert weights[0] == weights[1]
    assert ports == (str(port),) * 2
