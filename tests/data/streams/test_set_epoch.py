import pickle

import pytest
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.sources import numbered, rows_of


@pytest.fixture
def open_stream(write):
    path = write("n,y\n" + "".join(f"{row},{row % 2}\n" for row in range(200)))
    return lambda: rf.read_csv(path, features=["n"], label="y", streaming=True).shuffle()


def orders(stream, epochs, **options):
    loader = DataLoader(stream, 16, **options)
    return [(stream.set_epoch(epoch), rows_of(loader))[1] for epoch in epochs]


@pytest.mark.long
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_the_epoch_alone_chooses_the_order(open_stream, options):
    first, second, again = orders(open_stream(), [0, 5, 0], **options)
    assert sorted(first) == sorted(second) == list(range(200))
    assert first == again != second
    assert orders(open_stream(), [5], **options) == [second]


def test_ranks_that_know_the_epoch_get_other_rows_in_each(open_stream, monkeypatch):
    shares = []
    for rank in range(2):
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("RANK", str(rank))
        shares.append(orders(open_stream(), [0, 1]))
    assert [sorted(ours + theirs) for ours, theirs in zip(*shares, strict=True)] == [list(range(200))] * 2
    assert set(shares[0][0]) != set(shares[0][1])


def test_a_derived_or_pickled_stream_has_an_epoch_of_its_own(open_stream):
    stream = open_stream()
    (third,) = orders(stream, [3])
    derived, pickled = stream.with_transform(None), pickle.loads(pickle.dumps(stream))
    stream.set_epoch(4)
    assert rows_of(DataLoader(derived, 16)) == rows_of(DataLoader(pickled, 16)) == third


def test_workers_round_a_loader_are_refused():
    batches = rf.Loader(numbered(20), 5).as_dataloader().dataset
    with pytest.raises(ValueError, match="num_workers=N"):
        list(DataLoader(batches, None, num_workers=2))
