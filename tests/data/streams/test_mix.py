import itertools
from functools import partial

import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from tests import streams
from tests.sources import numbered, row_numbers, rows_of

LATER = 1000  # the second part's rows are numbered from here


def two_parts(first=700, second=300, **options):
    whole = numbered(2 * LATER, width=2, **options)
    return [whole.subset(range(first)), whole.subset(range(LATER, LATER + second))]


def later_rows(batch):
    return sum(row >= LATER for row in row_numbers(batch))


@pytest.mark.parametrize("shuffle", [False, True])
def test_every_batch_has_the_proportions(shuffle):
    loader = rf.Loader(rf.mix(two_parts(), weights=[7, 3]), 50, shuffle=shuffle)
    assert len(loader) == 20
    assert [later_rows(batch) for batch in loader] == [15] * 20


def test_a_data_set_mixes_with_a_generator():
    mixed = rf.mix(
        [numbered(700, width=2), rf.from_generator(partial(streams.samples, 10**9, LATER))], [7, 3]
    )
    assert [later_rows(batch) for batch in rf.Loader(mixed, 50)][:20] == [15] * 20


def test_the_epoch_ends_with_the_first_part():
    rows = rows_of(rf.Loader(rf.mix(two_parts(700, 30)), 16))
    assert sorted(rows) == [*range(30), *range(LATER, LATER + 30)]


def test_repeat_starts_a_part_again_in_a_new_order():
    loader = rf.Loader(rf.mix(two_parts(700, 30), repeat=True), 60, shuffle=True)
    rounds = [[row for row in row_numbers(batch) if row >= LATER] for batch in itertools.islice(loader, 40)]
    assert all(sorted(rows) == list(range(LATER, LATER + 30)) for rows in rounds)
    assert len(set(map(tuple, rounds))) == 40


def test_repeating_an_empty_stream_is_an_error_and_not_a_hang():
    with pytest.raises(rf.DataError, match="no rows"):
        list(rf.mix([streams.Counting(5), streams.Counting(0)], repeat=True))


def test_the_seed_decides_the_order():
    first, again, other = (rows_of(rf.Loader(rf.mix(two_parts(), seed=seed))) for seed in (1, 1, 2))
    assert first == again != other


def test_a_part_of_weight_zero_is_left_out():
    assert rows_of(rf.Loader(rf.mix(two_parts(20), weights=[1, 0]))) == list(range(20))


def test_each_part_keeps_its_own_transform_and_map():
    first, second = two_parts(20, 20)
    mixed = rf.mix([first.with_transform(lambda x: -x), second.map(lambda batch: (2 * batch[0], batch[1]))])
    expected = [*range(-19, 1), *range(2 * LATER, 2 * LATER + 40, 2)]
    for loader in (rf.Loader, DataLoader):
        assert sorted(rows_of(loader(mixed, 8))) == expected


def test_text_is_padded_alike_whether_or_not_a_part_is_transformed():
    first, second = two_parts(40, 40, text=True)
    plain, transformed = rf.mix([first, second]), rf.mix([first, second.with_transform(dict)])
    for loader in (rf.Loader(transformed, 12), DataLoader(plain, 12)):
        for (x, _), (expected, _) in zip(loader, rf.Loader(plain, 12), strict=True):
            assert all(torch.equal(x[key], expected[key]) for key in expected)


def test_evaluation_turns_augmentation_off():
    mixed = rf.mix(two_parts(20, 20, augment=True))
    ((augmented, _),), ((plain, _),) = rf.Loader(mixed, 40), rf.Loader.for_evaluation(mixed, 40)
    assert (augmented[:, 1] < 1).all()
    assert torch.equal(plain[:, 1], plain[:, 0] + 1)


def test_a_mix_of_data_sets_resumes_on_other_ranks_with_equal_steps():
    mixed, rows, state = rf.mix(two_parts(701, 301), weights=[701, 301]), [], None
    for world_size, steps in [(2, 9), (3, 4), (4, None)]:
        loaders = [
            rf.Loader(mixed, 10, shuffle=True, rank=rank, world_size=world_size) for rank in range(world_size)
        ]
        taken = []
        for loader in loaders:
            if state:
                loader.load_state_dict(state)
            taken.append(list(itertools.islice(loader, steps)))
        assert len(set(map(len, taken))) == 1
        assert all(abs(later_rows(batch) - 3) <= 2 for batches in taken for batch in batches[:-1])
        rows += rows_of(itertools.chain(*taken))
        state = loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
    assert sorted(rows) == [*range(701), *range(LATER, LATER + 301)]


def test_a_state_from_other_weights_is_refused():
    state = rf.Loader(rf.mix(two_parts(), [0.7, 0.3])).state_dict()
    with pytest.raises(rf.DataError, match=r"0\.7, 0\.3.*0\.5, 0\.5"):
        rf.Loader(rf.mix(two_parts())).load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"width": 4}, r"the numeric columns.*x3"),
        ({"classes": 3}, "the classes"),
        ({"classes": 0}, "a label"),
    ],
)
def test_schemas_that_differ_are_refused(options, difference):
    with pytest.raises(rf.DataError, match=f"{difference}.*like="):
        rf.mix([numbered(9), numbered(9, **options)])


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, float("nan")]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights="):
        rf.mix(two_parts(), weights=weights)
