import json

import pytest
import torch

import rowfeed as rf
from rowfeed.order.layout import Layout
from tests.sources import numbered, row_numbers, rows_of


def after(steps, loader):
    for _ in zip(range(steps), loader, strict=False):
        pass
    return json.loads(json.dumps(loader.state_dict()))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "window": 56 * 70, "block_size": 12},
        {"shuffle": "full", "drop_last": True},
        {"shuffle": True, "bucket": True, "window": 56 * 70, "block_size": 12},
        {"balance": True, "bucket": True},
        {"weights": range(201), "rank": 1, "world_size": 2},
    ],
)
def test_a_state_from_any_step_goes_on_exactly(options):
    def values(loader):
        return [x["numeric"].tolist() for x, _ in loader]

    data = numbered(201, text=True, augment=True)
    loader = rf.Loader(data, 20, **options)
    states, batches = [loader.state_dict()], []
    for _ in range(2):
        for x, _ in loader:
            batches.append(x["numeric"].tolist())
            states.append(json.loads(json.dumps(loader.state_dict())))
    for step, state in enumerate(states[:-1]):
        resumed = rf.Loader(data, 20, **options)
        resumed.load_state_dict(state)
        assert (resumed.state_dict(), len(resumed)) == (state, len(loader))
        rest = values(resumed) + (values(resumed) if step < len(loader) else [])
        assert rest == batches[step:]


@pytest.mark.parametrize("bucket", [False, True])
def test_the_batch_size_may_change(bucket):
    data = numbered(200, text=True)
    resumed = rf.Loader(data, 7, shuffle=True, bucket=bucket)
    resumed.load_state_dict(after(3, rf.Loader(data, 20, shuffle=True, bucket=bucket)))
    assert rows_of(resumed) == rows_of(rf.Loader(data, 20, shuffle=True, bucket=bucket))[60:]


def test_naming_the_epoch_of_a_loaded_state_keeps_its_position():
    loader = rf.Loader(numbered(40), 10)
    for steps, rest in [(3, list(range(30, 40))), (4, [])]:
        loader.load_state_dict(after(steps, rf.Loader(numbered(40), 10)))
        loader.set_epoch(0)
        assert rows_of(loader) == rest
        assert loader.state_dict()["epoch"] == 1
    loader.load_state_dict(after(3, rf.Loader(numbered(40), 10)))
    loader.set_epoch(5)
    assert rows_of(loader) == list(range(40))


def test_a_resume_reads_one_window_of_what_came_before_at_most():
    data, options = numbered(20_000), {"shuffle": True, "window": 20 * 2000}
    loader = rf.Loader(data, 100, **options)
    loader.load_state_dict(after(175, rf.Loader(numbered(20_000), 100, **options)))
    assert len(rows_of(loader)) == 2500
    assert sum(map(len, data.origin.table.reads)) <= 4000


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (numbered(100), {"seed": 4}, "seed was 0 and is now 4"),
        (numbered(100), {"shuffle": "full"}, 'shuffle was True and is now "full"'),
        (numbered(100), {"window": 10**6}, "window was None and is now 1000000"),
        (numbered(100), {"balance": True}, "balance was False and is now True"),
        (numbered(101), {}, r"numbered-100 \(100 rows\).*numbered-101 \(101 rows\)"),
        (numbered(100).subset(range(99, -1, -1)), {}, "data was"),
        (numbered(100, block_rows=8), {}, "blocks of 16 rows.*blocks of 8 rows"),
    ],
)
def test_a_state_from_another_order_is_refused_with_both_values(data, options, message):
    state = after(2, rf.Loader(numbered(100), 10, shuffle=True))
    with pytest.raises(rf.DataError, match=message):
        rf.Loader(data, 10, **{"shuffle": True, **options}).load_state_dict(state)


def test_between_epochs_the_block_layout_may_change():
    loader = rf.Loader(numbered(100, block_rows=8), 10, shuffle=True)
    loader.load_state_dict(after(10, rf.Loader(numbered(100), 10, shuffle=True)))
    assert sorted(rows_of(loader)) == list(range(100))


def test_what_is_not_a_state_of_this_format_is_refused():
    loader = rf.Loader(numbered(10))
    with pytest.raises(rf.DataError, match=r"format 3.*up to format 2"):
        loader.load_state_dict({**loader.state_dict(), "format": 3})
    for wrong in ({}, None, {"model": torch.ones(1)}):
        with pytest.raises(rf.DataError, match="not a loader's state"):
            loader.load_state_dict(wrong)


# Saved runs depend on what follows. If one of these tests fails, the format's version must rise.

STORED_STATE = """
{"format": 1, "epoch": 2, "position": {"log": [[2, 40], [3, 16]], "group": null,
 "layout": "blocks of 16 rows, windows of 2,000 rows"}, "just_ended": false,
 "order": {"data": "numbered-10000 (10,000 rows)", "window": 40000, "block_size": null, "bucket": false,
 "balance": false, "weights": null, "seed": 7, "shuffle": true}}
"""


def test_a_stored_state_still_resumes():
    loader = rf.Loader(numbered(10_000), 4, shuffle=True, seed=7, window=40_000)
    loader.load_state_dict(json.loads(STORED_STATE))
    assert loader.state_dict() == json.loads(STORED_STATE)
    rows = rows_of(loader)
    assert (len(rows), rows[:4]) == (10_000 - 2 * 40 - 3 * 16, [9700, 8920, 121, 457])


@pytest.mark.parametrize(
    ("source", "options", "rows"),
    [
        ({}, {"shuffle": True}, [3713, 9562, 5223, 5231]),
        ({}, {"shuffle": True, "window": 40_000}, [2556, 9014, 1331, 9848]),
        (
            {"layout": Layout((10_000,), (9,), 1, whole_blocks=True)},
            {"shuffle": True, "window": 40_000},
            [3366, 8974, 1709, 9993],
        ),
        ({}, {"shuffle": "full"}, [6810, 5563, 6271, 8181]),
        ({}, {"balance": True}, [4593, 7656, 8350, 3439]),
        ({}, {"weights": range(10_000)}, [5288, 3304, 9796, 6895]),
        ({"text": True}, {"shuffle": True, "bucket": True}, [51, 5049, 510, 4811]),
    ],
)
def test_a_seed_still_gives_the_same_first_rows_in_format_1(source, options, rows):
    loader = rf.Loader(numbered(10_000, **source), 4, seed=7, **options)
    loader.load_state_dict(loader.state_dict() | {"format": 1})
    assert row_numbers(next(iter(loader))) == rows
