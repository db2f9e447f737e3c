import numpy as np
import pytest

import rowfeed as rf
from tests.sources import numbered, rows_of

OPTIONS = [
    {},
    {"shuffle": "full"},
    {"shuffle": True, "window": 56 * 100, "block_size": 12},
    {"shuffle": True, "bucket": True},
]


def ranks_of(data, size, world_size, **options):
    return [rf.Loader(data, size, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("count", [3, 601, 623])
def test_ranks_take_equal_steps_and_share_no_row(count, options):
    loaders = ranks_of(numbered(count, text=True), 10, 3, **options)
    shares = [list(loader) for loader in loaders]
    assert len({*map(len, shares), *map(len, loaders)}) == 1
    assert sorted(row for share in shares for row in rows_of(share)) == list(range(count))


@pytest.mark.parametrize("options", [*OPTIONS, {"balance": True}])
def test_a_run_saved_on_two_ranks_resumes_on_three_and_then_on_one(options):
    data, seen, state = numbered(1001, text=True), [], None
    for world_size, size, steps in [(2, 16, 9), (3, 10, 7), (1, 25, 1001)]:
        loaders = ranks_of(data, size, world_size, **options)
        for loader in loaders:
            if state:
                loader.load_state_dict(state)
            seen += rows_of(batch for _, batch in zip(range(steps), loader, strict=False))
        state = loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
    assert sorted(seen) == sorted(rows_of(rf.Loader(data, 10, **options)))
    assert state["epoch"] == 1


def test_a_rank_reads_only_its_share():
    data = numbered(30_000)
    rows = rows_of(rf.Loader(data, 100, shuffle=True, rank=1, world_size=3))
    assert set(np.concatenate(data.origin.table.reads)) == set(rows)


@pytest.mark.parametrize(("count", "size"), [(2, 4), (10, 1)])
def test_where_steps_cannot_be_equal_the_refusal_names_drop_last(count, size):
    for loader in ranks_of(numbered(count), size, 3):
        with pytest.raises(ValueError, match="drop_last=True"):
            list(loader)
    assert {len(list(loader)) for loader in ranks_of(numbered(count), size, 3, drop_last=True)} == {
        count // 3
    }


def test_a_tail_too_short_for_the_new_ranks_is_counted_in_a_warning():
    alone = rf.Loader(numbered(10), 8)
    next(iter(alone))
    for loader in ranks_of(numbered(10), 8, 3):
        loader.load_state_dict(alone.state_dict())
        with pytest.warns(rf.DataWarning, match="last 2 rows"):
            assert list(loader) == []
        assert loader.state_dict()["epoch"] == 1


def test_the_rank_is_read_when_an_epoch_starts(monkeypatch):
    loader, whole = rf.Loader(numbered(10), 5), rf.Loader(numbered(10), 5, world_size=1)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (len(loader), rows_of(loader)) == (1, [5, 6, 7, 8, 9])
    assert rows_of(whole) == list(range(10))
    assert (loader.world_size, whole.world_size) == (2, 1)


@pytest.mark.parametrize("count", [2, 25])
def test_evaluation_keeps_file_order_and_every_row(count):
    loaders = ranks_of(numbered(count, augment=True), 4, 3, shuffle=True, drop_last=True)
    batches = [batch for loader in loaders for batch in rf.Loader.for_evaluation(loader)]
    assert rows_of(batches) == list(range(count))
    assert all((x[:, 2] == x[:, 0] + 2).all() for x, _ in batches)
