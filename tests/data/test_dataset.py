import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from rowfeed.batch.batches import BatchGroup, batches
from rowfeed.batch.rows import ArrayRows
from rowfeed.schema.features.tabular import NumberColumn
from rowfeed.table.source import gathered_rows
from tests.sources import numbered, row_numbers


def rows(data):
    return row_numbers(data[:])


def test_a_sample_is_a_plain_tuple_without_the_first_axis():
    sample = numbered(10)[3]
    assert type(sample) is tuple
    assert sample[0].tolist() == [3, 4, 5]
    assert (sample[1].shape, sample[1].dtype) == ((), torch.int64)
    assert numbered(10, classes=0)[3].tolist() == [3, 4, 5]
    assert isinstance(numbered(10, classes=0, text=True)[3], dict)


@pytest.mark.parametrize("index", [8, -1, np.int32(8), np.uint64(8), torch.tensor(-1)])
def test_indices_pass_over_skipped_rows(index):
    data = numbered(10, skipped=[2])
    assert len(data) == 9
    assert data[index][0][0] == 9
    assert [bad.row for bad in data.bad_rows] == [2]


@pytest.mark.parametrize(
    ("index", "error"),
    [(10, IndexError), (-11, IndexError), ([0, 10], IndexError), (1.0, TypeError), ("x0", TypeError)],
)
def test_bad_indices_are_refused(index, error):
    with pytest.raises(error, match=r"out of range for 10 rows|whole numbers|column"):
        numbered(10)[index]


def test_iteration_ends_at_the_last_row():
    assert [int(x[0]) for x, _ in numbered(4)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([5, 1, 1, -1], [5, 1, 1, 9]),
        (range(2, 5), [2, 3, 4]),
        (slice(None, None, -4), [9, 5, 1]),
        (np.arange(10) > 7, [8, 9]),
        (torch.tensor([3, 0]), [3, 0]),
    ],
)
def test_a_subset_keeps_the_given_order_in_every_method(indices, expected):
    data = numbered(10)
    part = data.subset(indices)
    assert rows(part) == row_numbers(data[indices]) == part.column("x0").tolist() == expected
    assert part.labels.tolist() == [row % 2 for row in expected]
    assert [record["x0"] for record in data.records(indices)] == expected
    assert rows(part.subset([-1, 0])) == [expected[-1], expected[0]]


def test_a_subset_does_not_follow_changes_to_the_callers_array():
    indices = np.array([1, 2])
    part = numbered(10).subset(indices)
    indices[0] = 7
    assert rows(part) == [1, 2]


def test_a_split_is_seeded_and_spread_over_the_file():
    data = numbered(10_000)
    train, val = data.split(0.9, 0.1, seed=1)
    assert (len(train), len(val)) == (9000, 1000)
    assert sorted(rows(train) + rows(val)) == list(range(10_000))
    assert np.ptp(np.bincount(np.array(rows(val)) // 1000)) <= 10
    assert rows(val) == rows(data.split([0.9, 0.1], seed=1)[1]) != rows(data.split(0.9, 0.1, seed=2)[1])
    assert len({data.fingerprint, train.fingerprint, val.fingerprint}) == 3
    assert len(pickle.dumps(val.view)) < 1000


def test_a_split_without_shuffle_cuts_in_order():
    assert [rows(part) for part in numbered(5).split(0.6, 0.4, shuffle=False)] == [[0, 1, 2], [3, 4]]


@pytest.mark.parametrize("stratify", [True, "y", "array"])
def test_stratify_gives_each_part_its_share_of_a_rare_class(stratify):
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [900, 80, 20]))
    by = np.array(["a", None, "c"], object)[labels] if stratify == "array" else stratify
    parts = numbered(1000, labels=labels).split(0.8, 0.1, 0.1, stratify=by)
    assert [np.bincount(part.labels).tolist() for part in parts] == [[720, 64, 16], [90, 8, 2], [90, 8, 2]]


def test_a_continuous_column_is_stratified_by_quantile():
    values = np.random.default_rng(0).permutation(1000) + 0.5
    first, second = (numbered(1000).split(0.9, 0.1, stratify=values, seed=seed)[1] for seed in (0, 1))
    assert np.bincount((values[rows(first)] // 100).astype(int)).tolist() == [10] * 10
    assert rows(first) != rows(second)


@pytest.mark.parametrize("shuffle", [True, False])
def test_groups_stay_together(shuffle):
    groups = np.random.default_rng(0).integers(0, 100, 2000)
    train, val = numbered(2000).split(0.8, 0.2, groups=groups.astype(str), shuffle=shuffle)
    assert not set(groups[rows(train)]) & set(groups[rows(val)])
    assert len(train) + len(val) == 2000
    assert abs(len(val) - 400) < 20


def test_every_part_gets_a_group_however_uneven_they_are():
    parts = numbered(100).split(0.1, 0.1, 0.8, groups=[0] * 98 + [1, 2])
    assert sorted(map(len, parts)) == [1, 1, 98]


@pytest.mark.parametrize(
    ("fractions", "options", "message"),
    [
        ((0.5, 0.1), {}, "add up to 1"),
        ((1.2, -0.2), {}, "positive"),
        ((), {}, "positive"),
        ((0.99, 0.01), {}, "empty"),
        ((0.5, 0.5), {"groups": [1] * 10}, "1 distinct value"),
        ((0.5, 0.5), {"stratify": [1, 2]}, "each of the 10 rows"),
        ((0.5, 0.5), {"stratify": True, "groups": "y"}, "cannot go with"),
    ],
)
def test_impossible_splits_are_explained(fractions, options, message):
    with pytest.raises(ValueError, match=message):
        numbered(10).split(*fractions, **options)


def mean_row(source, rows, others):
    numbers = rows.rows()
    assert (np.diff(numbers) >= 0).all()
    return replace(source.decoder.schema, numbers=(NumberColumn("x0", mean=numbers.mean()),))


def test_statistics_come_from_the_first_part_alone():
    train, rest = numbered(100, width=1, refit=mean_row).split(0.5, 0.5, shuffle=False)
    val, test = rest.split(0.5, 0.5)
    assert [part.schema.numbers[0].mean for part in (train, rest, val, test)] == [24.5] * 4
    assert train.subset([4, 2, 0, 1]).split(0.5, 0.5, shuffle=False)[1].schema.numbers[0].mean == 3


def test_only_the_first_part_keeps_augmentation():
    train, val = numbered(10, augment=True).split(0.5, 0.5)
    assert train[0][0][-1] != train[0][0][-1]
    assert val[0][0][-1] == val[0][0][0] + 2
    assert not train.without_augmentation().origin.augments


def test_the_transform_runs_before_every_map_and_splits_keep_both():
    data = numbered(10)
    changed = data.map(lambda batch: (batch[0] + 1, batch[1])).with_transform(lambda x: x[:1] * 10)
    changed = changed.map(lambda batch: {"x": batch[0] * 2, "names": [f"n{y}" for y in batch[1].tolist()]})
    assert changed.split(0.5, 0.5, shuffle=False)[1][0] == {"x": torch.tensor([102.0]), "names": "n1"}
    assert changed.with_transform(None)[5]["x"].tolist() == [12, 14, 16]
    assert data[5][0].tolist() == [5, 6, 7]


def draws(_):
    return torch.tensor([random.random(), np.random.random(), torch.rand(1, dtype=torch.float64).item()])


def finish(data, numbers, seeds):
    numbers, seeds = np.array(numbers), np.array(seeds, np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    rows = ArrayRows(gathered_rows(data.source, numbers))
    return batches(data.recipe, BatchGroup(rows, [len(numbers)], numbers, seeds))[0]


def test_user_code_is_seeded_by_row_and_leaves_the_global_state_alone():
    data = numbered(10).with_transform(draws).map(lambda batch: (batch[0], draws(None)))
    states = pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))
    (x, of_batch), (other, _) = finish(data, [1, 2, 3], [1, 2, 3]), finish(data, [3, 1], [3, 4])
    assert torch.equal(x[2], other[0])
    assert torch.cat([x.flatten(), other[1], of_batch]).unique().numel() == 15
    assert torch.equal(of_batch, finish(data, [1, 2, 3], [1, 2, 3])[1])
    assert states == pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))


def test_errors_in_user_code_keep_their_type_and_name_the_row():
    with pytest.raises(ZeroDivisionError, match="index 7"):
        numbered(10).with_transform(lambda x: 1 / (int(x[0]) - 7))[5:9]
    with pytest.raises(RuntimeError, match="collate_fn="):
        numbered(10).with_transform(lambda x: torch.zeros(int(x[0])))[5:9]
    with pytest.raises(TypeError, match="returned None"):
        numbered(10).map(lambda batch: None)[0]
    with pytest.raises(TypeError, match="must be a function"):
        numbered(10).with_transform("flip")


def test_labels_need_a_label():
    with pytest.raises(ValueError, match="label="):
        _ = numbered(10, classes=0).labels


def test_repr_says_what_the_data_is():
    text = repr(numbered(2000).split(0.9, 0.1)[0].map(print))
    assert text.startswith('Dataset(numbered, 1,800 of 2,000 rows, numeric=["x0", "x1", "x2"], label="y"')
    assert text.endswith("1 map)")
