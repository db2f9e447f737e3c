import warnings

import pytest
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.data import ranks
from tests import streams
from tests.sources import numbered, rows_of

SRUN = {"SLURM_PROCID": 1, "SLURM_NTASKS": 2, "SLURM_LOCALID": 1}
JOB = {"SLURM_PROCID": 0, "SLURM_NTASKS": 4, "SLURM_LOCALID": 0, "SLURM_TASK_PID": 9, "ENVIRONMENT": "BATCH"}
SECOND_OF_TWO = {
    "srun": SRUN,
    "a step with fewer tasks than its job": JOB | SRUN | {"SLURM_NTASKS": 4, "SLURM_STEP_NUM_TASKS": 2},
    "Open MPI": {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_LOCAL_RANK": 1},
    "MPICH in a SLURM job": JOB | {"PMI_RANK": 1, "PMI_SIZE": 2, "MPI_LOCALRANKID": 1},
    "MVAPICH": {"MV2_COMM_WORLD_RANK": 1, "MV2_COMM_WORLD_SIZE": 2, "MV2_COMM_WORLD_LOCAL_RANK": 1},
}


@pytest.fixture
def launch(monkeypatch):
    ranks._has_warned[0] = 0
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    return lambda variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


@pytest.mark.parametrize("variables", SECOND_OF_TWO.values(), ids=SECOND_OF_TWO)
def test_tasks_that_train_together_share_the_rows(launch, variables):
    launch(variables | {"MASTER_ADDR": "127.0.0.1"})
    assert rows_of(rf.Loader(numbered(10), 5)) == [5, 6, 7, 8, 9]
    assert rows_of(DataLoader(rf.from_dataset(streams.Counting(6)), 2)) == [1, 3, 5]
    assert ranks.launched().local_rank == 1


@pytest.mark.parametrize("variables", SECOND_OF_TWO.values(), ids=SECOND_OF_TWO)
def test_separate_tasks_read_all_and_are_warned_once(launch, variables):
    launch(variables)
    with pytest.warns(rf.DataWarning, match="SLURM.*MASTER_ADDR") as caught:
        for _ in range(2):
            assert rows_of(rf.Loader(numbered(10), 5)) == list(range(10))
            assert rows_of(DataLoader(rf.from_dataset(streams.Counting(6)), 2)) == list(range(6))
    assert len(caught) == 1


def test_workers_do_not_warn_again_in_each_epoch(launch):
    launch(SRUN)
    stream = rf.from_dataset(streams.Counting(6))
    loader = DataLoader(stream, 2, num_workers=1, multiprocessing_context="fork")
    with warnings.catch_warnings(action="error", category=rf.DataWarning):
        with pytest.raises(rf.DataWarning, match="SLURM"):
            rows_of(loader)
        assert rows_of(loader) == list(range(6))


@pytest.mark.parametrize("address", [{}, {"MASTER_ADDR": "127.0.0.1"}])
@pytest.mark.parametrize(
    "variables",
    [JOB, JOB | {"SLURM_STEP_ID": 4294967290, "SLURM_STEP_NUM_TASKS": 1}, {"PMI_RANK": 0, "PMI_SIZE": 1}],
    ids=["a batch script", "salloc's shell", "one task"],
)
def test_a_process_that_runs_alone_reads_all_in_silence(launch, variables, address):
    launch(variables | address)
    with warnings.catch_warnings(action="error"):
        assert rows_of(rf.Loader(numbered(10), 5)) == list(range(10))


def test_torchrun_under_srun_has_the_last_word(launch):
    launch(SRUN | {"MASTER_ADDR": "127.0.0.1", "RANK": 2, "WORLD_SIZE": 5})
    assert rows_of(rf.Loader(numbered(10), 5)) == [4, 5]


def test_nothing_is_said_before_an_epoch_or_with_a_world_size(launch):
    launch(SRUN)
    with warnings.catch_warnings(action="error"):
        assert len(rf.Loader(numbered(10), 5).as_dataloader()) == 2
        assert rows_of(rf.Loader(numbered(10), 5, world_size=1)) == list(range(10))
