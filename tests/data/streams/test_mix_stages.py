import itertools
import json
from functools import partial

import numpy as np
import pytest
from torch.utils.data import DataLoader

import rowfeed as rf
from tests import streams
from tests.sources import numbered, row_numbers, rows_of

pytestmark = pytest.mark.filterwarnings("ignore:The ranks of a stream:rowfeed.DataWarning")
LATER = 1000  # the second part's rows are numbered from here
STAGES = {0: [1, 0], 240: [3, 1], 720: [0, 1]}


def two_parts(first=600, second=360, **options):
    whole = numbered(2 * LATER, width=2, **options)
    return [whole.subset(range(first)), whole.subset(range(LATER, LATER + second))]


def generated():
    return [rf.from_generator(partial(streams.samples, 10**9, first)) for first in (0, LATER)]


MIXES = {
    "counted": lambda: rf.mix(two_parts(), STAGES),
    "repeated": lambda: rf.mix(two_parts(50, 20), STAGES, repeat=True),
    "generators": lambda: rf.mix(generated(), STAGES),
}


def later_rows(*batches):
    return sum(row >= LATER for row in rows_of(batches))


def on_ranks(mixed, world_size, size, state=None, **options):
    options |= {"world_size": world_size}
    loaders = [rf.Loader(mixed, size, rank=rank, **options) for rank in range(world_size)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


@pytest.mark.parametrize("world_size", [1, 2, 3])
@pytest.mark.parametrize("kind", MIXES)
def test_a_stage_begins_at_the_same_step_on_any_ranks(kind, world_size):
    loaders = on_ranks(MIXES[kind](), world_size, 120 // world_size, shuffle=kind != "generators")
    for _ in range(2):
        steps = itertools.islice(zip(*loaders, strict=True), 8)
        assert [later_rows(*batches) for batches in steps] == [0, 0, 30, 30, 30, 30, 120, 120]


@pytest.mark.parametrize("kind", ["counted", "repeated"])
def test_the_workers_of_a_stock_loader_go_through_the_stages_together(kind):
    batches = itertools.islice(DataLoader(MIXES[kind](), 60, num_workers=2), 16)
    assert list(map(later_rows, batches)) == [0] * 4 + [15] * 8 + [60] * 4


@pytest.mark.parametrize("kind", MIXES)
def test_a_resume_goes_on_in_its_stage(kind):
    (loader,) = on_ranks(MIXES[kind](), 1, 80)
    whole, states = zip(
        *((row_numbers(one), loader.state_dict()) for one in itertools.islice(loader, 11)), strict=True
    )
    for done, state in enumerate(states, 1):
        (resumed,) = on_ranks(MIXES[kind](), 1, 80, state)
        assert list(map(row_numbers, itertools.islice(resumed, 11 - done))) == list(whole[done:])


@pytest.mark.parametrize("options", [{}, {"max_tokens": 100}, {"max_tokens": 100, "bucket": True}])
def test_ranks_stay_in_one_stage_after_a_resume_on_others(options):
    mixed, state, steps = rf.mix(two_parts(601, 367, text=True), {0: [1, 0], 601: [0, 1]}), None, []
    for world_size, count in [(2, 9), (5, 4), (3, 7), (4, None)]:
        loaders = on_ranks(mixed, world_size, 7, state, shuffle=True, **options)
        steps += zip(*(list(itertools.islice(loader, count)) for loader in loaders), strict=True)
        state = loaders[0].state_dict()
    assert sorted(rows_of(itertools.chain(*steps))) == [*range(601), *range(LATER, LATER + 367)]
    shares = [later_rows(*step) / len(rows_of(step)) for step in steps]
    assert shares == sorted(shares)
    assert sum(0 < share < 1 for share in shares) <= 2


def test_the_length_is_that_of_every_epoch_when_shares_are_not_whole_rows():
    mixed = rf.mix(two_parts(100, 100), {0: [2, 1], 50: [1, 6], 61: [1, 1]})
    loader = rf.Loader(mixed, 1, shuffle=True)
    for _ in range(4):
        later = np.array(rows_of(loader)) >= LATER
        assert [later[:50].sum(), later[50:61].sum(), later[61:].sum()] == [17, 9, 65]
        assert len(later) == len(loader) == 191


def test_a_state_of_stages_is_pinned():
    mixed = MIXES["counted"]()
    state = on_ranks(mixed, 1, 10, shuffle=True)[0].state_dict() | {"position": [[2, 150], [3, 20]]}
    assert state["order"]["data"] == (
        "d3eaed4ddd6264b8 mixed 1.0, 0.0, then 0.75, 0.25 from row 240, then 0.0, 1.0 from row 720 by seed 0"
    )
    assert rows_of(itertools.islice(on_ranks(mixed, 2, 4, state, shuffle=True)[1], 2)) == [
        477,
        220,
        1217,
        460,
        1049,
        472,
        343,
        336,
    ]


def test_one_stage_is_a_plain_list_and_a_part_with_no_weight_is_left_out():
    plain = rf.Loader(rf.mix(two_parts(), [3, 1]), shuffle=True)
    staged = rf.Loader(rf.mix([*two_parts(), two_parts(0)[0]], {0: [3, 1, 0]}), shuffle=True)
    assert staged.state_dict() == plain.state_dict()
    assert rows_of(staged) == rows_of(plain)


def test_a_state_of_other_stages_is_refused():
    state = rf.Loader(MIXES["counted"]()).state_dict()
    with pytest.raises(rf.DataError, match=r"from row 240.*from row 250"):
        rf.Loader(rf.mix(two_parts(), {0: [1, 0], 250: [1, 1]})).load_state_dict(state)


def test_a_stage_that_is_never_reached_is_named():
    weights = {0: [1, 1], 40: [0, 1], 5_000: [1, 0]}
    with pytest.warns(rf.DataWarning, match="ends after 380 rows.*weights= at 5_000\\."):
        rf.mix(two_parts(), weights)
    with pytest.warns(rf.DataWarning, match="ends after 40 rows.*weights= at 40 or 5_000\\."):
        rf.mix(two_parts(600, 20), weights)
    mixed = rf.mix([streams.Counting(100), streams.Counting(50)], weights)
    with pytest.warns(rf.DataWarning, match="ends after 70 rows.*weights= at 5_000\\."):
        list(mixed)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({}, "no key 0"),
        ({10: [1, 1]}, "no key 0"),
        ({0: [1, 1], -5: [1, 1]}, "the key -5"),
        ({0: [1, 1], 0.5: [1, 1]}, "the key 0.5"),
        ({0: [1, 1], "100": [1, 1]}, 'the key "100"'),
        ({0: [1, 1], float("inf"): [1, 1]}, "the key inf"),
        ({0: [1, 1], 1000: [1]}, "at 1_000 has 1 number for 2 parts"),
        ({0: [1, 1], 1e3: [0, 0]}, "at 1_000 must be 0 or more, and not all 0"),
        ({0: 0, 1: 1}, "a list for each stage"),
        ({0: 0.9, 1: 0.1}, "weights= must be"),
    ],
)
def test_bad_stages_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        rf.mix(two_parts(), weights)


def test_stages_within_a_counted_mix_are_refused():
    with pytest.raises(ValueError, match="Mix all of the parts in one call"):
        rf.mix([MIXES["counted"](), two_parts()[0]])
