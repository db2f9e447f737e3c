"""This process's place in a distributed job."""

import mmap
import os
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import distributed

from rowfeed.errors import warn

_host_groups: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
_has_warned = mmap.mmap(-1, 1)  # shared with forked workers, which are new in each epoch

# SLURM's come last, since `mpirun` within one of its jobs inherits values that are not about the ranks.
_TASK_VARIABLES = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
]
_LOCAL_RANK_VARIABLES = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PMI_LOCAL_RANK",
    "SLURM_LOCALID",
]


class Launch(NamedTuple):
    """`local_rank` is the place among the ranks of this host, where the launcher tells it."""

    rank: int
    world_size: int
    local_rank: int | None


def in_process_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank_and_world_size() -> tuple[int, int]:
    """What the process group says, else what the launcher left in the environment."""
    if in_process_group():
        return distributed.get_rank(), distributed.get_world_size()
    launch = launched()
    return (launch.rank, launch.world_size) if launch else (0, 1)


def launched() -> Launch | None:
    """The place that `torchrun` gave this process; or `srun` or `mpirun`, in a job that trains together."""
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    elif os.environ.get("MASTER_ADDR") and (task := _task()):
        rank, world_size = task
    else:
        return None
    local_rank = next((int(os.environ[name]) for name in _LOCAL_RANK_VARIABLES if name in os.environ), None)
    return Launch(rank, world_size, local_rank)


def warn_of_separate_tasks() -> None:
    """Call this as rows are about to be read, since a trainer may set `MASTER_ADDR` as late as that."""
    if _has_warned[0] or in_process_group() or launched() or not (task := _task()):
        return
    _has_warned[0] = 1
    warn(
        f"SLURM or MPI started this as task {task[0]} of {task[1]}, and MASTER_ADDR is not set, so it is "
        "taken for a run of its own and reads all the rows. To share them among the tasks, set MASTER_ADDR "
        "to the first task's host. For separate runs, rowfeed.Loader(data, world_size=1) gives no warning."
    )


def spans_all_ranks(group: Any) -> bool:
    return distributed.get_world_size(group) == distributed.get_world_size()


def host_group(purpose: str = "steps", within: Any = None) -> Any:
    """A group on the CPU, so that agreeing never waits for a device or falls among DDP's own collectives.

    Each `purpose` has a group of its own. With the ranks of `within` alone, the others need not take part.
    """
    is_part = within is not None and not spans_all_ranks(within)
    groups = _host_groups.setdefault(within if is_part else distributed.group.WORLD, {})
    if purpose not in groups:
        members = distributed.get_process_group_ranks(within) if is_part else None
        groups[purpose] = distributed.new_group(members, backend="gloo", use_local_synchronization=is_part)
    return groups[purpose]


def _task() -> tuple[int, int] | None:
    """This task's number and the count of tasks, if SLURM or an MPI launcher started several."""
    for number, count in _TASK_VARIABLES:
        if number in os.environ and count in os.environ:
            alone = int(os.environ[count]) == 1 or (count == "SLURM_NTASKS" and _in_batch_script())
            return None if alone else (int(os.environ[number]), int(os.environ[count]))
    return None


def _in_batch_script() -> bool:
    """SLURM calls the script task 0 of the job's tasks, though without `srun` no other is running."""
    # With neither mark, only the rank's variables were passed on, as into a container.
    marked = "SLURM_TASK_PID" in os.environ or os.environ.get("ENVIRONMENT") == "BATCH"
    return marked and "SLURM_STEP_ID" not in os.environ
