"""`Stream.split`."""

import pickle
import random

import numpy as np
import pytest
import torch

import rowfeed as rf
from tests.table.events import KINDS, QUIET, events, numbers, opened, saved

pytestmark = QUIET
every_stream = pytest.mark.parametrize("kind", [kind for kind in KINDS if "streamed" in kind])


def rows_of(stream, **options):
    return sorted(numbers(stream, **options)[:, 0].astype(int).tolist())


def two_files(folder, kind, count=2000):
    return [
        saved(events(count)[start : start + count // 2], folder, kind, f"p{start}")
        for start in (0, count // 2)
    ]


@every_stream
def test_parts_share_no_row_and_are_the_same_in_any_epoch_on_any_ranks(tmp_path, kind):
    parts = opened(two_files(tmp_path, kind), kind, label="y").split(0.7, 0.2, 0.1)
    rows = [rows_of(part) for part in parts]
    assert sorted(row for own in rows for row in own) == [*range(2000)]
    assert [len(own) / 2000 for own in rows] == pytest.approx([0.7, 0.2, 0.1], abs=0.04)
    for seed, block_size in enumerate((700, 5000)):
        options = {"shuffle": True, "seed": seed, "block_size": block_size, "world_size": 3}
        assert sorted(row for rank in range(3) for row in rows_of(parts[1], rank=rank, **options)) == rows[1]
    assert rows_of(pickle.loads(pickle.dumps(parts[2]))) == rows[2]


@every_stream
@pytest.mark.parametrize("how", [{"by": "at", "at": "2024-03-07"}, {"groups": "item"}, {}])
def test_statistics_come_from_the_first_part(tmp_path, kind, how):
    stream = opened(two_files(tmp_path, kind, 600), kind, label="y", missing="mean")
    train, val = stream.split(*([] if "by" in how else [0.5, 0.5]), **how)
    first, second = (events().iloc[rows_of(part)] for part in (train, val))
    assert train.schema == val.schema
    assert train.schema.numbers[0].mean == pytest.approx(first.row.mean())
    assert len(first) + len(second) == 600
    if "by" in how:
        assert first.equals(events().query("`at` < '2024-03-07'"))
    if "groups" in how:
        assert {*first.item}.isdisjoint(second.item)


def test_a_part_can_be_split_again_and_filtered_rows_stay_out(tmp_path):
    stream = rf.read_csv(
        saved(events(), tmp_path, "csv"), derive={"h": "hour(at)"}, where="y = 1", streaming=True
    )
    early, late = stream.split(by="h", at=12)
    halves = late.split(0.5, 0.5)
    assert halves[0].schema == early.schema
    quarters = halves[0].split(0.5, 0.5)
    rows = [rows_of(part) for part in (*quarters, halves[1])]
    assert all(rows)
    frame = events()
    assert (
        sorted(row for own in rows for row in own)
        == frame.index[(frame.y == 1) & (frame["at"].dt.hour >= 12)].tolist()
    )


def test_the_rows_of_a_part_never_change(write):
    """Saved runs rely on it."""
    stream = rf.read_csv(write("a\n" + "".join(f"{row}\n" for row in range(20))), streaming=True)
    assert rows_of(stream.split(0.7, 0.3)[1]) == [0, 1, 2, 10, 11, 13, 14, 16]
    assert rows_of(stream.split(0.7, 0.3, groups="a", seed=1)[1]) == [0, 10, 16, 19]


def test_a_state_of_another_part_is_refused(tmp_path):
    train, val = rf.read_csv(saved(events(), tmp_path, "csv"), streaming=True).split(0.5, 0.5)
    next(iter(loader := rf.Loader(train, 8)))
    with pytest.raises(ValueError, match="state"):
        rf.Loader(val, 8).load_state_dict(loader.state_dict())


def test_a_gap_in_the_column_is_a_bad_row(write):
    _, late = rf.read_csv(write("a,day\n1,1\n2,\n3,9\n"), drop="day", streaming=True).split(by="day", at=5)
    with pytest.raises(rf.DataError, match='line 3, column "day": there is no value'):
        rows_of(late)


@pytest.mark.parametrize("batched", [False, True])
def test_a_generator_is_split_by_content_whatever_its_order(batched):
    def samples():
        for row in random.Random().sample(range(400), 400):
            x = torch.tensor([float(row)])
            yield (x[None], np.array([row])) if batched else (x, row)

    train, val = rf.from_generator(samples, batched=batched).split(0.75, 0.25)
    assert rows_of(val) == rows_of(val)
    assert 70 < len(rows_of(val)) < 130
    assert sorted(rows_of(train) + rows_of(val)) == [*range(400)]
    assert all(len(y) for _, y in rf.Loader(val))


def test_what_cannot_be_split(write):
    stream = rf.read_csv(write("a\n1\n2\n"), streaming=True)
    for call, message in [
        (lambda: stream.split(1, 1), "fractions that add up to 1"),
        (lambda: stream.split(0.5, 0.5, by="a", at=2), "by= and at="),
        (lambda: rf.mix([stream, stream]).split(0.5, 0.5), "Split that first"),
        (lambda: rf.from_generator(iter([1])).split(0.5, 0.5), "only once"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
