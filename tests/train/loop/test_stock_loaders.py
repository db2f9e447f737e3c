"""Stock loaders and torch's wrappers in `fit`, `evaluate` and `predict`."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import (
    BatchSampler,
    ChainDataset,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    StackDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

import rowfeed as rf
from rowfeed.train.loop.batches import evaluation_batches
from tests.sources import numbered
from tests.torchrun import torchrun
from tests.train.loop import stock_ranks_script
from tests.training import read_rows, write_shop

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning", "ignore:Training spent")

DATA = TensorDataset(torch.arange(11.0)[:, None], torch.zeros(11))


class Noting(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.seen = []

    def forward(self, x):
        self.seen += x[:, 0].tolist()
        return super().forward(x)


def trained_on(data, epochs=3, **options):
    rf.fit(model := Noting(), data, epochs=epochs, verbose=False, **options)
    return model.seen


class ByEpoch(IterableDataset):
    epoch = None

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        yield torch.tensor([float(self.epoch)]), 0.0


def test_each_epoch_is_named_to_a_sampler_at_any_depth():
    def sampler(epoch=0):
        (made := DistributedSampler(DATA, 1, 0)).set_epoch(epoch)
        return made

    expected = [row for epoch in range(3) for row in sampler(epoch)]
    assert trained_on(DataLoader(DATA, batch_sampler=BatchSampler(sampler(), 4, False))) == expected
    assert trained_on(DataLoader(DATA, None, sampler=BatchSampler(sampler(), 4, False))) == expected

    class Batches:
        row = 0

        def set_epoch(self, epoch):
            self.row = epoch

        def __iter__(self):
            yield [self.row]

    batches = Batches()
    assert trained_on(DataLoader(DATA, batch_sampler=batches)) == [0, 1, 2]
    batches.set_epoch(7)
    assert trained_on(DataLoader(DATA, batch_sampler=batches), 1) == [7]
    for epoch in range(3):
        batches = BatchSampler(sampler(epoch), 4, False)
        assert trained_on(DataLoader(DATA, batch_sampler=batches), 1) == list(sampler(epoch))


def test_epochs_count_on_from_the_users_own_also_over_a_resume(tmp_path):
    (data := ByEpoch()).set_epoch(5)
    assert trained_on(DataLoader(data), 2, checkpoint=tmp_path) == [5, 6]
    assert trained_on(DataLoader(data), 3, checkpoint=tmp_path) == [7]
    assert trained_on(DataLoader(ByEpoch()), 4, checkpoint=tmp_path) == [8]


def test_each_epoch_is_named_to_an_iterable_data_set():
    assert trained_on(DataLoader(ByEpoch())) == [0, 1, 2]
    assert trained_on(DataLoader(ChainDataset([ByEpoch(), ByEpoch()]))) == [0, 0, 1, 1, 2, 2]


def test_a_loader_in_stock_shape_goes_on_from_its_own_epoch():
    expected = trained_on(rf.Loader(DATA, 4, shuffle=True), 4)
    stock = rf.Loader(DATA, 4, shuffle=True).as_dataloader()
    rebuilt = DataLoader(stock.dataset, None)
    assert [*trained_on(stock, 1), *trained_on(stock, 1), *trained_on(rebuilt, 2)] == expected


def test_a_stream_in_a_stock_loader_counts_its_own_epochs_also_over_a_resume(write, tmp_path):
    path = write("x,y\n" + "".join(f"{row}.5,{row / 7}\n" for row in range(40)))

    def loader():
        return DataLoader(rf.read_csv(path, label="y", streaming=True).shuffle(), 8)

    by_hand, used = loader(), loader()
    epochs = [[row for x, _ in by_hand for row in x[:, 0].tolist()] for _ in range(4)]
    assert trained_on(used) == [*epochs[0], *epochs[1], *epochs[2]]
    assert [row for x, _ in used for row in x[:, 0].tolist()] == epochs[3] != epochs[2]
    trained_on(loader(), 2, checkpoint=tmp_path / "run")
    assert trained_on(loader(), 3, checkpoint=tmp_path / "run") == epochs[2]


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"drop_last": True}, "gives 8 rows for the 11"),
        ({"sampler": DistributedSampler(DATA, 2, 0)}, "gives 6 rows for the 11"),
        ({"sampler": RandomSampler(DATA, True, generator=torch.Generator().manual_seed(0))}, "repeats"),
        ({"sampler": WeightedRandomSampler(range(1, 12), 11)}, "repeats"),
        ({"sampler": RandomSampler(DATA, num_samples=15)}, "repeats"),
    ],
)
def test_held_out_rows_that_do_not_count_alike_are_named(options, fault):
    loader = DataLoader(DATA, 4, **options)
    with pytest.warns(rf.DataWarning, match=f"{fault}.*Pass its data set"):
        rf.evaluate(nn.Identity(), loader)
    with pytest.warns(rf.DataWarning, match=f"holds a loader that {fault}"):
        rf.evaluate(nn.Identity(), (batch for batch in loader))
    with pytest.warns(rf.DataWarning, match=fault):
        rf.fit(nn.Linear(1, 1), DATA, loader, verbose=False)
    assert rf.evaluate(nn.Identity(), loader.dataset)["mae"] == pytest.approx(5)


def test_rows_that_an_iterable_or_a_wrapped_loader_drops_are_named():
    with pytest.warns(rf.DataWarning, match="drops its last rows"):
        rf.evaluate(nn.Identity(), DataLoader(rf.from_generator(lambda: iter(DATA)), 4, drop_last=True))
    with pytest.warns(rf.DataWarning, match="holds a loader that drops"):
        rf.evaluate(nn.Identity(), iter(rf.Loader(DATA, 4, drop_last=True)))


def test_a_drop_last_that_drops_nothing_needs_no_warning():
    class Sized(IterableDataset):
        def __len__(self):
            return 11

        def __iter__(self):
            return iter(DATA)

    for make, data in [(DataLoader, DATA), (DataLoader, Sized()), (rf.Loader, DATA)]:
        for given in (make(data, 11, drop_last=True), iter(make(data, 11, drop_last=True))):
            assert rf.evaluate(nn.Identity(), given)["mae"] == pytest.approx(5)


def test_a_huge_sampler_is_neither_walked_nor_copied():
    class Uncopied(np.ndarray):
        def __deepcopy__(self, memo):
            pytest.fail("copied")

    class Holding:
        def __init__(self):
            self.parts = {"rows": np.zeros(1 << 17).view(Uncopied)}

        def __iter__(self):
            yield from range(11)

    class Unwalked:
        def __iter__(self):
            pytest.fail("walked")

    huge = TensorDataset(torch.ones(1, 1).expand(10**12, 1), torch.zeros(1).expand(10**12))
    assert rf.evaluate(nn.Identity(), DataLoader(huge, 4), steps=2)["mae"] == 1
    assert rf.evaluate(nn.Identity(), DataLoader(DATA, 4, sampler=Holding()))["mae"] == pytest.approx(5)
    with evaluation_batches(DataLoader(huge, 4, sampler=Unwalked()), torch.device("cpu"), None, steps=2):
        pass


def test_held_out_rows_in_any_order_or_listed_need_no_warning():
    for options, mean in [
        ({"shuffle": True}, 5),
        ({"sampler": (row for row in range(11))}, 5),
        ({"sampler": SubsetRandomSampler([1, 2, 9])}, 4),
        ({"sampler": [9, 1, 2]}, 4),
    ]:
        assert rf.evaluate(nn.Identity(), DataLoader(DATA, 2, **options))["mae"] == pytest.approx(mean)


def test_the_trial_of_a_sampler_moves_no_random_state_and_no_epoch():
    def loaders():
        torch.manual_seed(0)
        yield DataLoader(DATA, 4, shuffle=True)
        yield DataLoader(DATA, 4, shuffle=True, generator=torch.Generator().manual_seed(1))
        yield DataLoader(DATA, batch_sampler=rf.BatchSampler(DATA, 4, shuffle=True))

    model = Noting()
    for loader in loaders():
        rf.evaluate(model, loader)
    assert model.seen == [row for loader in loaders() for x, _ in loader for row in x[:, 0].tolist()]


class Forwarding(Subset):
    def __getattr__(self, name):
        return getattr(self.dataset, name)


class First(nn.Module):
    def forward(self, x):
        return x[0] if isinstance(x, list | tuple) else x


@pytest.mark.parametrize(
    "wrap",
    [
        lambda data: Subset(data, range(20)),
        lambda data: ConcatDataset([Subset(data, range(5)), Subset(Subset(data, range(20)), range(5, 20))]),
        lambda data: Forwarding(data, range(20)),
        lambda data: StackDataset(data, range(20)),
        lambda data: rf.from_dataset(Subset(data, range(20))),
    ],
)
def test_augmentation_is_off_under_torchs_wrappers_and_stays_on_in_them(wrap):
    data = numbered(20, augment=True)
    expected, wrapped = rf.predict(First(), data), wrap(data)
    for given in (wrapped, DataLoader(wrapped, 8), rf.Loader(wrapped, 8)):
        assert torch.equal(rf.predict(First(), given), expected)
    assert not torch.equal(First()(next(iter(DataLoader(wrapped, 20)))[0]), expected)


def test_held_out_figures_are_not_augmented_under_a_subset():
    data, model = numbered(20, augment=True, classes=3), nn.Linear(3, 3)
    for given in (Subset(data, range(20)), DataLoader(Subset(data, range(20)), 8)):
        (validated,) = rf.fit(model, data, given, verbose=False)["val_loss"]
        expected = rf.evaluate(model, data)["loss"]
        assert [validated, rf.evaluate(model, given)["loss"]] == pytest.approx([expected] * 2)


def test_augmentation_in_a_wrapper_of_ones_own_is_named():
    class Own(torch.utils.data.Dataset):
        def __init__(self, data):
            self.parts = {"rows": data}

        def __len__(self):
            return 20

        def __getitem__(self, index):
            return self.parts["rows"][index]

    data = numbered(20, augment=True)
    for given in (Own(data), DataLoader(Subset(Own(data), range(20)), 8)):
        with pytest.warns(rf.DataWarning, match=r"Own holds.*without_augmentation\(\)"):
            rf.predict(First(), given)
    for make in (DataLoader, rf.Loader):
        with pytest.warns(rf.DataWarning, match="augmented at random"):
            rf.predict(First(), iter(make(Subset(Subset(data, range(20)), range(20)), 8)))
    assert torch.equal(rf.predict(First(), Own(data.without_augmentation())), rf.predict(First(), data))


def test_the_encoding_of_a_concatenation_is_remembered_and_checked(tmp_path):
    options = {"label": "sold", "drop": ["id", "price"], "standardize": True}
    data = rf.read_csv(write_shop(tmp_path / "a.csv"), **options)
    other = write_shop(tmp_path / "b.csv", 60, seed=1)
    alike, unlike = rf.read_csv(other, like=data), rf.read_csv(other, **options)
    both = ConcatDataset([data, Subset(alike, range(30))])
    model = rf.models.default(data)
    rf.fit(model, both, both, verbose=False)
    assert {row["sold"] for row in read_rows(rf.predict(model, both, out=tmp_path / "p.csv"))} <= {
        "no",
        "yes",
    }
    for call in (rf.evaluate, rf.predict):
        with pytest.raises(rf.DataError, match="like="):
            call(model, DataLoader(ConcatDataset([unlike, unlike]), 8))
    for given in (ConcatDataset([alike, unlike]), rf.Loader(Subset(unlike, range(9)))):
        for call in (rf.fit, rf.evaluate, rf.predict):
            with pytest.raises(rf.DataError, match="like="):
                call(model, given)
    with pytest.warns(rf.DataWarning, match="parts of the training data.*like="):
        rf.fit(rf.models.default(data), ConcatDataset([alike, unlike]), verbose=False)


def test_each_module_gets_its_mode_back_through_its_own_train():
    class Merging(nn.Linear):
        is_merged = False

        def train(self, mode=True):
            self.is_merged = not mode
            return super().train(mode)

    learning, held, shared = Merging(1, 1), Merging(1, 1), Merging(1, 1)
    model = nn.Sequential(learning, held, nn.Sequential(shared), nn.Sequential(shared))
    model[2].eval()
    held.eval()
    modes = [module.training for module in model.modules()]
    for call in (rf.evaluate, rf.predict):
        call(model, DATA)
        assert [module.training for module in model.modules()] == modes
        assert [layer.is_merged for layer in (learning, held, shared)] == [False, True, True]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    (folder / "rows.csv").write_text("x\n" + "".join(f"{row}.5\n" for row in range(12)))
    torchrun(2, stock_ranks_script.__file__, folder, forked=True)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.long
def test_ranks_are_warned_only_of_rows_that_they_repeat(ranks):
    for seen in ranks:
        warned = {name: " ".join(found["warned"]) for name, found in seen.items() if found["warned"]}
        assert warned.keys() == {"fit whole", "evaluate padded", "evaluate held"}
        assert "Every rank reads all" in warned["fit whole"]
        for name in ("padded", "held"):
            assert "12 rows over 2 ranks for the 11" in warned[f"evaluate {name}"]
        means = [seen[f"evaluate {name}"]["result"] for name in ("even", "whole", "sampler", "on one")]
        assert means == pytest.approx([5.5, 5, 5, 5])


@pytest.mark.long
def test_all_ranks_get_all_predictions_or_the_same_refusal(ranks):
    for seen in ranks:
        for name in ("shared", "stream", "own shares", "wrapped"):
            assert "would not match the rows" in seen[f"predict {name}"]["result"]
        for name in ("subsets", "loader of subsets", "own subsets", "lists"):
            assert "other rows on each rank" in seen[f"predict {name}"]["result"]
        for name in ("short", "short on one"):
            assert "one output for each" in seen[f"predict {name}"]["result"]
        assert seen["predict whole"]["result"] == seen["predict data"]["result"] == list(range(12))
