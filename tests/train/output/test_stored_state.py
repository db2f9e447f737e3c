"""All that a model, a scheduler or a callback keeps comes back from a file as it was, or is refused."""

import cProfile
import json
import shutil
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from enum import Enum, IntEnum
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from torch import nn

import rowfeed as rf
from rowfeed.train.output.checkpoint import check_storable, read_checkpoint
from rowfeed.train.output.saved import save_model
from tests.train.resuming import AtStep, Crash, train
from tests.training import batched, tensors, weights

FIXTURES = Path(__file__).parent / "fixtures"
FILES = ["model.safetensors", "model.pt"]
Mode, Level = Enum("Mode", "FAST SLOW"), IntEnum("Level", "LOW HIGH")

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sparse", "ignore:TypedStorage", "ignore:.*quantiz.*deprecated"
)


class Keeper(nn.Linear):
    def __init__(self, kept=None):
        super().__init__(4, 1)
        nn.utils.vector_to_parameters(torch.linspace(-0.1, 0.1, 5), self.parameters())
        self.kept = kept

    def get_extra_state(self):
        return self.kept

    def set_extra_state(self, state):
        self.kept = state


class Tagged(torch.Tensor):
    pass


class Opaque(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError


def fit(model, **options):
    return rf.fit(model, batched(*tensors(32)), verbose=False, **options)


def pinned_values():
    """What the fixtures of format 2 hold."""
    grid = torch.eye(4)
    return {
        "atoms": [None, True, 2**100, float("inf"), "é", b"\xff", b"", bytearray(b"a"), 1j],
        "collections": [(1, [2]), {3}, frozenset({4}), range(1, 9, 2), deque([5], 3), torch.Size([2])],
        "mappings": [{1: 2, (3, 4): 5}, Counter(a=2), OrderedDict(b=1), defaultdict(list, c=[1])],
        "torch": [torch.bfloat16, torch.device("cpu"), torch.sparse_coo],
        "tensors": [grid, grid, grid.T[1], grid.to(torch.complex128), grid.to_sparse()],
        "compressed": [grid.to_sparse_csr(), grid.to_sparse_csc(), grid.to_sparse_bsr((2, 2))],
        "scalars": {np.float32(0.1): np.uint8(3), "day": np.datetime64("2020-01-02")},
        "arrays": [
            np.arange(6, dtype=np.uint32).reshape(2, 3).T,
            np.broadcast_to(np.float16(2), 3),
            np.array(1.5),
            np.zeros((0, 2)),
            np.array(["ab", "c"]),
            np.array([1, "a", None], object),
            np.array([(1, 2.0)], [("a", ">i2"), ("b", "f4")]),
            np.array(["2020-01-02"], "datetime64[s]"),
        ],
    }


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.writeable
    elif type(expected) in (dict, list):
        pairs = [part.items() if type(part) is dict else enumerate(part) for part in (found, expected)]
        for (key, item), (expected_key, expected_item) in zip(*pairs, strict=True):
            assert_same(key, expected_key)
            assert_same(item, expected_item)
    else:
        assert repr(found) == repr(expected)


def facts_of(file):
    if file.suffix == ".pt":
        return json.loads(torch.load(file, weights_only=True)._metadata["rowfeed"])
    with safe_open(file, "pt") as opened:
        return json.loads(opened.metadata()["rowfeed"])


def test_extra_state_comes_back_from_a_checkpoint_as_it_was(tmp_path):
    check_storable({"model": Keeper(pinned_values()).state_dict()})
    fit(Keeper(pinned_values()), checkpoint=tmp_path, callbacks=[rf.callbacks.EarlyStopping("loss")])
    fit(resumed := Keeper(), checkpoint=tmp_path)
    assert_same(resumed.kept, pinned_values())


@pytest.mark.parametrize("name", FILES)
def test_extra_state_comes_back_from_a_saved_model_as_it_was(name, tmp_path):
    fit(Keeper(pinned_values()), callbacks=[rf.callbacks.ModelCheckpoint(tmp_path / name)])
    assert_same(rf.load(tmp_path / name, model=Keeper())[0].kept, pinned_values())


def test_files_of_format_2_load(tmp_path):
    """They are from `fit(Keeper(pinned_values()), checkpoint=folder)`, with a ModelCheckpoint for the .pt."""
    for name in ("model-2.safetensors", "model-2.pt"):
        assert facts_of(FIXTURES / name)["format"] == 2
        assert_same(rf.load(FIXTURES / name, model=Keeper())[0].kept, pinned_values())
    shutil.copy(FIXTURES / "checkpoint-2.pt", tmp_path / "checkpoint.pt")
    assert read_checkpoint(tmp_path)["format"] == 2
    fit(resumed := Keeper(), checkpoint=tmp_path, epochs=2)
    fit(unbroken := Keeper(), epochs=2)
    assert_same(resumed.kept, pinned_values())
    torch.testing.assert_close(resumed.weight, unbroken.weight)


def test_an_ordinary_run_is_stored_in_format_1(tmp_path):
    train(
        tmp_path, rf.callbacks.ModelCheckpoint(tmp_path / "model.pt"), rf.callbacks.EarlyStopping(), epochs=1
    )
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["format"] == 1
    assert [facts_of(tmp_path / name)["format"] for name in FILES] == [1, 1]


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float64])
def test_milestones_in_an_array_resume(dtype, tmp_path):
    def scheduler(optimizer):
        return torch.optim.lr_scheduler.MultiStepLR(optimizer, np.array([4, 12], dtype), np.float32(0.3))

    with pytest.raises(Crash):
        train(tmp_path, AtStep(9), checkpoint_every=1, scheduler=scheduler)
    assert torch.equal(
        weights(train(tmp_path, scheduler=scheduler)[0]), weights(train(scheduler=scheduler)[0])
    )


def test_numpy_values_among_a_modules_versions_and_attributes_of_tensors_load(tmp_path):
    noted = torch.ones(2)
    noted.note = Mode.FAST
    model = Keeper([noted, torch.ones(2).as_subclass(Tagged)])
    model._version = np.int64(3)
    model.register_buffer("scale", torch.ones(2).as_subclass(Tagged))
    fit(model, checkpoint=tmp_path)
    state = read_checkpoint(tmp_path)["model"]
    assert state._metadata[""]["version"] == 3
    assert_same([state["scale"], *state["_extra_state"]], [torch.ones(2)] * 3)
    model.scale.zero_()
    assert rf.load(tmp_path, model=model)[0].scale.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("value", "advice", "mended"),
    [
        (Mode.FAST, "its .name", "FAST"),
        (Level.LOW, "its .name", "LOW"),
        (Path("a"), r"str\(\) of it", "a"),
        (np.random.default_rng(0), "its values in a dict", np.random.default_rng(0).bit_generator.state),
        (np.ma.array([1], mask=[True]), "its values in a dict", {"mask": np.array([True])}),
        (torch.Tensor._make_wrapper_subclass(Opaque, (1,)), "a plain tensor", torch.ones(1)),
    ],
    ids=range(6),
)
def test_what_cannot_come_back_is_refused_by_its_place(value, advice, mended, tmp_path):
    with pytest.raises(TypeError, match=f"model/_extra_state/it.* is a {type(value).__name__}.*{advice}"):
        check_storable({"model": Keeper({"it": [value]}).state_dict()})
    fit(Keeper(mended), checkpoint=tmp_path)
    assert_same(rf.load(tmp_path, model=Keeper())[0].kept, mended)


def test_a_key_that_cannot_come_back_is_refused():
    with pytest.raises(TypeError, match=r"callbacks/Mode\.FAST"):
        check_storable({"callbacks": Counter([Mode.FAST])})


@pytest.mark.parametrize("value", [namedtuple("Pair", "a b")(1, 2), defaultdict(lambda: 1)])
def test_a_container_that_loses_its_class_is_named(value):
    with pytest.warns(rf.DataWarning, match=f"callbacks/it.* is a {type(value).__name__}"):
        check_storable({"callbacks": {"it": value}})


@pytest.mark.parametrize("name", FILES)
def test_a_lazy_layer_that_has_had_no_batch_is_stored(name, tmp_path):
    def lazy():
        return nn.ModuleList([nn.LazyLinear(1), nn.LazyLinear(2), nn.LazyBatchNorm1d()])

    model = lazy()
    check_storable({"model": model.state_dict()})
    model[0](torch.ones(1, 3))
    save_model(model, tmp_path / name)
    loaded = rf.load(tmp_path / name, model=lazy())[0]
    assert torch.equal(loaded[0].weight, model[0].weight)
    assert loaded[1].has_uninitialized_params()


@pytest.mark.parametrize("name", FILES)
def test_quantized_tensors_are_kept(name, tmp_path):
    values, scales = torch.linspace(-1, 1, 6).view(2, 3), torch.tensor([0.01, 0.03])
    kept = [
        torch.quantize_per_tensor(values, 0.01, 3, torch.qint8),
        torch.quantize_per_channel(values, scales, torch.tensor([0, 1]), 0, torch.qint8),
    ]
    save_model(Keeper(kept), tmp_path / name)
    loaded = rf.load(tmp_path / name, model=Keeper())[0].kept
    assert [torch.equal(*pair) for pair in zip(loaded, kept, strict=True)] == [True, True]


class Graph(Keeper):
    """Its extra state and its sparse buffer both count its steps, and change in place."""

    def __init__(self):
        super().__init__({"steps": np.zeros(1)})
        self.register_buffer("edges", torch.eye(4).to_sparse())

    def forward(self, x):
        self.kept["steps"] += 1
        self.edges.mul_(2)
        return super().forward(x)


@pytest.mark.parametrize("name", FILES)
def test_the_best_epochs_extra_state_and_sparse_buffer_are_restored_and_saved(name, tmp_path):
    stopping = rf.callbacks.EarlyStopping("epoch", mode="min", patience=2)
    saving = rf.callbacks.ModelCheckpoint(tmp_path / name, monitor="epoch", mode="min", save_best_only=True)
    history = fit(model := Graph(), epochs=5, callbacks=[stopping, saving])
    assert history["epoch"] == [1, 2, 3]
    for best in (model, rf.load(tmp_path / name, model=Graph())[0]):
        assert best.kept["steps"].tolist() == [2]
        assert torch.equal(best.edges.to_dense(), 4 * torch.eye(4))


def test_plain_containers_are_not_walked_item_by_item(tmp_path):
    def calls(size):
        words = {f"w{k}": k for k in range(size)}
        kept = [words, Counter(words), list(words), tuple(words), b""]
        with cProfile.Profile() as profile:
            fit(Keeper(kept), checkpoint=tmp_path / str(size))
            fit(resumed := Keeper(), checkpoint=tmp_path / str(size))
            loaded = rf.load(tmp_path / str(size), model=Keeper())[0]
        assert_same([resumed.kept, loaded.kept], [kept, kept])
        return sum(entry.callcount for entry in profile.getstats() if "packing.py" in str(entry.code))

    assert calls(1000) <= calls(10)
