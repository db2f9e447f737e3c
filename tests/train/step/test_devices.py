"""The choices that `fit` makes for an accelerator, with torch's answers about the machine made up."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from rowfeed.train.networks import TextBag
from rowfeed.train.step.devices import best_device, half_type, loss_scaler, may_reuse_memory, moved, place

TORCHRUN = {"RANK": "1", "WORLD_SIZE": "2", "LOCAL_RANK": "1"}
SRUN = {"SLURM_PROCID": "5", "SLURM_NTASKS": "8", "SLURM_LOCALID": "1", "SLURM_STEP_ID": "0"}
SRUN |= {"MASTER_ADDR": "127.0.0.1"}


class Placed(nn.Module):
    def __init__(self, device="cpu"):
        super().__init__()
        self.to(device)

    def to(self, device):
        self.weight = SimpleNamespace(device=torch.device(device))

    def parameters(self):
        yield self.weight


@pytest.fixture
def machine(monkeypatch):
    def make(variables, gpus=0, current=0):
        state = SimpleNamespace(current=current)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: state.current)
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(state, "current", device.index))
        return state

    return make


@pytest.mark.parametrize(
    ("variables", "gpus", "current", "expected"),
    [
        (TORCHRUN, 2, 0, 1),
        (SRUN, 4, 0, 1),
        (SRUN | {"CUDA_VISIBLE_DEVICES": "3"}, 1, 0, 0),  # one GPU for each task
        (TORCHRUN, 4, 3, 3),  # the script has chosen
        ({"SLURM_PROCID": "1", "SLURM_NTASKS": "2", "SLURM_LOCALID": "1"}, 2, 0, 0),  # a sweep
    ],
)
def test_each_rank_gets_its_gpu_as_the_current_one(variables, gpus, current, expected, machine):
    state, model = machine(variables, gpus, current), Placed()
    assert place(model, best_device()) == model.weight.device == torch.device("cuda", expected)
    assert state.current == expected


def test_a_model_that_is_on_a_ranks_gpu_already_makes_it_the_current_one(machine):
    state = machine(TORCHRUN, 2)
    assert place(Placed("cuda:1"), None) == torch.device("cuda", 1)
    assert state.current == 1


@pytest.mark.parametrize("variables", [TORCHRUN, SRUN])
def test_more_ranks_than_gpus_are_refused(variables, machine):
    machine(variables, 1)
    with pytest.raises(ValueError, match="cuda:1, but torch sees 1 GPU"):
        place(Placed(), "cuda")


def test_a_rank_that_is_not_told_its_place_on_the_host_says_so(machine):
    machine({"RANK": "1", "WORLD_SIZE": "2"}, 2)
    with pytest.warns(UserWarning, match="LOCAL_RANK"):
        assert place(Placed(), "cuda") == torch.device("cuda", 0)


@pytest.mark.parametrize(("variables", "expected"), [({}, "mps"), (TORCHRUN, "cpu"), (SRUN, "cpu")])
def test_ranks_do_not_choose_mps(variables, expected, machine, monkeypatch):
    machine(variables)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert best_device().type == expected


@pytest.mark.parametrize(("macos", "expected"), [(13, torch.float16), (14, torch.bfloat16)])
def test_mps_has_bfloat16_from_macos_14(macos, expected, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: macos >= major)
    assert half_type(True, torch.device("mps")) == expected


def test_float16_on_mps_is_refused_where_torch_cannot_scale_the_loss(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.7.1"))
    with pytest.raises(ValueError, match="bfloat16"):
        loss_scaler(torch.float16, torch.device("mps"))


def test_text_is_pooled_alike_on_mps_without_embedding_bag(monkeypatch):
    bag, ids = TextBag(50_000, 64, 4).eval(), torch.tensor([[49_999, 7, 3], [5, 40_000, 0]])
    expected = bag(ids, ids.sign())
    monkeypatch.setattr(torch.Tensor, "is_mps", True, raising=False)
    monkeypatch.delattr(nn.functional, "embedding_bag")
    torch.testing.assert_close(bag(ids, ids.sign()), expected)


@pytest.mark.parametrize(
    ("batches", "pinned", "waits"),
    [(iter(()), True, True), (iter(()), False, False), (DataLoader([0]), True, False)],
)
def test_a_pinned_buffer_that_may_be_written_over_is_copied_at_once(batches, pinned, waits, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda _: pinned)
    monkeypatch.setattr(torch.Tensor, "to", lambda *_, non_blocking: not non_blocking)
    batch = {"x": [torch.ones(1)]}
    assert moved(batch, torch.device("cuda", 0), may_reuse_memory(batches)) == {"x": [waits]}
