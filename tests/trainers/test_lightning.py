"""What Lightning cannot do exactly is named."""

import warnings

import pytest
from torch.utils.data import DataLoader

import rowfeed as rf
from tests import streams
from tests.sources import rows_of
from tests.trainers.jobs.cases import Case

pytestmark = pytest.mark.trainers
KINDS = ["stream", "loader", "stream loader"]


@pytest.fixture
def train(tmp_path):
    """Three epochs of five batches. It returns the checkpoint of each step."""
    from tests.trainers.jobs import by_lightning

    def train_case(kind, resume=None, **options):
        case, folder = Case(kind, rows=40, **options), tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        case.write(folder)
        by_lightning.train(case, folder, saves := {}, resume, always_saves=True)
        return saves

    return train_case


def one_device(**options):
    import lightning

    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return lightning.Trainer(accelerator="cpu", devices=1, **quiet, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_second_resume_is_exact_or_named(train, kind):
    first = train(kind)
    with warnings.catch_warnings(action="error", category=rf.DataWarning):
        assert len(train(kind, train(kind, first[3])[4])) == 8
        after_last_batch = train(kind, first[5])
    with pytest.warns(rf.DataWarning, match="starts this epoch again"):
        assert len(train(kind, after_last_batch[2])) == 10


@pytest.mark.parametrize("kind", KINDS)
def test_a_resume_with_several_loaders_is_named(train, kind):
    saves = train(kind, option="several")
    with pytest.warns(rf.DataWarning, match="several training loaders"):
        train(kind, saves[2], option="several")


def test_one_device_among_ranks_is_named(monkeypatch):
    from tests.trainers.jobs.by_lightning import Module

    trainer, data = (
        one_device(),
        rf.from_dataset(streams.Counting(9)).map(lambda batch: (batch[0][:, :1], batch[1])),
    )
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for batches in (DataLoader(data, 4), rf.Loader.for_evaluation(data)):
        with pytest.warns(rf.DataWarning, match="world_size=1"):
            trainer.validate(Module(), batches)
    with warnings.catch_warnings(action="error", category=rf.DataWarning):
        trainer.validate(Module(), rf.Loader(data, world_size=1))


def test_fabric_on_ranks_keeps_self_divided_rows_and_names_a_chain(monkeypatch):
    from lightning import Fabric

    fabric, counting = Fabric(accelerator="cpu", devices=1), rf.from_dataset(streams.Counting(9))
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    mixed = rf.mix([rf.from_dataset(streams.SelfSharding(8), sharded=True)] * 2)
    assert len(rows_of(fabric.setup_dataloaders(DataLoader(mixed, 4)))) == 16
    with pytest.warns(rf.DataWarning, match="may then hang"):
        assert rows_of(fabric.setup_dataloaders(DataLoader(counting + counting, 4))) == [0, 2, 4, 6, 8] * 2


def test_a_version_with_other_insides_is_named(train, monkeypatch):
    from rowfeed.data.stock import call_stack

    monkeypatch.setattr(call_stack, "_self", lambda frame: object())
    with pytest.warns(rf.DataWarning, match="does not know this version of lightning"):
        assert len(train("loader")) == 15
