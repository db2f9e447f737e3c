"""`global_batch_size=`. Every format goes through it in the contract test."""

import json
from itertools import chain, islice
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import xxhash
from PIL import Image

import rowfeed as rf

PINNED = Path(__file__).with_name("lanes_states.json")
ROWS = 60_000


def numbered(path, first, count):
    """Each row's label is its number."""
    path.write_text("x,y\n" + "".join(f"{row + 0.5},{row}\n" for row in range(first, first + count)))
    return rf.read_csv(path, label="y", task="regression")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lanes")


@pytest.fixture(scope="module")
def data(folder):
    return numbered(folder / "a.csv", 0, 1003)


@pytest.fixture(scope="module")
def other(folder):
    return numbered(folder / "b.csv", 5000, 300)


def labels(batch):
    return batch[1].long().flatten().tolist()


def steps_of(data, world_size=1, state=None, count=None, read=labels, **options):
    """Each step over all ranks, and the state after them."""
    options = {"global_batch_size": 24, "shuffle": True, "window": 1600} | options
    loaders = [rf.Loader(data, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    by_rank = [[*map(read, islice(loader, count))] for loader in loaders]
    state, *others = (loader.state_dict() for loader in loaders)
    assert all(one == state for one in others)
    return [[*chain(*step)] for step in zip(*by_rank, strict=True)], state


def same_on_any_ranks(data, count=None, **options):
    unbroken, _ = steps_of(data, count=count, **options)
    assert steps_of(data, 8, count=count, **options)[0] == unbroken
    start, state = steps_of(data, 2, count=2, **options)
    middle, state = steps_of(data, 3, state, 1, **options)
    assert start + middle + steps_of(data, 4, state, count and count - 3, **options)[0] == unbroken
    return unbroken


def entropy(classes):
    shares = np.bincount(classes) / len(classes)
    return -(shares[shares > 0] @ np.log(shares[shares > 0])) / np.log(10)


pytestmark = pytest.mark.filterwarnings("ignore:.*(poorly mixed|a batch of no rows)")


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"shuffle": "full"}, {"window": None}])
def test_each_row_comes_once_and_only_the_last_step_is_short(data, options):
    steps = same_on_any_ranks(data, **options)
    assert [*map(len, steps)] == [24] * 41 + [19]
    assert sorted(chain(*steps)) == list(range(1003))


def test_drop_last_leaves_the_short_step_out(data):
    assert same_on_any_ranks(data, drop_last=True) == steps_of(data)[0][:-1]


def test_one_lane_without_a_shuffle_is_the_files_order(data):
    assert [*chain(*steps_of(data, shuffle=False, lanes=1)[0])] == list(range(1003))


def test_epochs_and_seeds_have_orders_of_their_own(data):
    first, state = steps_of(data)
    second, _ = steps_of(data, 3, state)
    assert first != second == steps_of(data, 1, state)[0]
    assert first != steps_of(data, seed=1)[0]


def test_balanced_steps_are_the_same_and_even(folder):
    (folder / "c.csv").write_text("x,y\n" + "".join(f"{row},{int(row < 30)}\n" for row in range(600)))
    data = rf.read_csv(folder / "c.csv", label="y", features=["x"])
    steps = same_on_any_ranks(data, balance=True, read=lambda batch: batch[0].flatten().tolist())
    assert {sum(row < 30 for row in step) for step in steps} == {12}


def noise(x):
    return x + torch.rand(1)


def features(batch):
    return batch[0].flatten(1).tolist()


def test_a_transform_draws_the_same_for_each_row(data, other):
    for noisy in (
        data.with_transform(noise),
        rf.mix([data.with_transform(noise), other]),
        rf.mix([data, other]).with_transform(noise),
    ):
        steps = same_on_any_ranks(noisy, 6, read=features)
        assert len({value % 1 for (value,) in chain(*steps)}) > 60


def test_pictures_are_augmented_alike(tmp_path):
    (tmp_path / "a").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (100, 12, 12, 3), np.uint8)):
        Image.fromarray(pixels).save(tmp_path / "a" / f"{number}.png")
    pictures = rf.read_images(tmp_path, size=4, augment=True)
    same_on_any_ranks(pictures, read=features, window=None)
    steps = same_on_any_ranks(rf.mix([pictures.subset(range(5))], repeat=True), 4, read=features, window=None)
    assert len({*map(tuple, chain(*steps))}) > 50  # a row that comes again is cut anew


@pytest.fixture(scope="module")
def texts(folder):
    (folder / "a.txt").write_text("".join(f"w{n} " * (1 + n * 7 % 60) + "\n" for n in range(3000)))
    return rf.read_text(folder / "a.txt")


def test_packed_blocks_and_a_mix_of_them(texts):
    blocks = texts.pack(64)
    read = lambda batch: batch[1].tolist()  # noqa: E731
    steps = same_on_any_ranks(blocks, read=read, window=None)
    assert sorted(chain(*steps)) == sorted(blocks[:][1].tolist())
    same_on_any_ranks(rf.mix(blocks.split(0.7, 0.3), [0.7, 0.3]), read=read, window=None)


def test_buckets_give_the_same_steps_with_little_padding(texts):
    def padding(**options):
        read = lambda x: x["attention_mask"].sum(1).tolist()  # noqa: E731
        steps = same_on_any_ranks(texts, read=read, window=None, **options)
        return 1 - sum(map(sum, steps)) / sum(max(step) * len(step) for step in steps)

    assert padding(bucket=True) < 0.15 < 0.4 < padding()


def test_a_mix_has_each_row_once_in_its_proportions(data, other):
    mixed = rf.mix([data, rf.mix([other])], [0.75, 0.25])
    rows = [*chain(*same_on_any_ranks(mixed))]
    assert len(set(rows)) == len(rows) == len(mixed.source) == 1200
    assert sum(row >= 5000 for row in rows) == 300


def test_the_stages_of_a_mix_begin_at_their_rows(data, other):
    mixed = rf.mix([data, other], {0: [1, 0], 500: [0, 1], 700: [1, 0]})
    rows = np.array([*chain(*same_on_any_ranks(mixed))])
    assert np.flatnonzero(rows >= 5000).tolist() == list(range(500, 700))


@pytest.mark.long
def test_a_repeated_mix_has_no_end_and_uses_each_row_evenly(data, other):
    mixed = rf.mix([data, other], repeat=True)
    rows = np.array([*chain(*same_on_any_ranks(mixed, 250))])
    counts = np.bincount(rows[rows >= 5000] - 5000)
    assert 9 <= counts.min() <= counts.max() <= 11
    tiny = same_on_any_ranks(rf.mix([data.subset(range(3)), other], repeat=True), 50)
    assert np.ptp(np.bincount([row for row in chain(*tiny) if row < 3])) <= 2
    with pytest.raises(TypeError, match="no len"):
        len(rf.Loader(mixed, global_batch_size=24))


@pytest.mark.parametrize("make", [lambda data: data, lambda data: rf.mix([data.with_transform(noise)])])
def test_a_rank_beyond_the_last_rows_gets_an_empty_batch_and_a_warning(data, make):
    few = make(data.subset(range(50)))
    assert len(same_on_any_ranks(few, global_batch_size=24, count=3)[-1]) == 2
    with pytest.warns(rf.DataWarning, match="2 rows for 8 ranks, so 6 of them"):
        *_, (x, y) = rf.Loader(few, global_batch_size=24, rank=0, world_size=8)
    assert (x.shape, y.shape, x.dtype) == ((0, 1), (0,), torch.float32)


def test_an_empty_batch_has_no_names_either():
    named = [(torch.zeros(2), f"n{row}", {"id": f"n{row}"}) for row in range(25)]
    *_, (x, names, more) = rf.Loader(rf.from_dataset(named), global_batch_size=24, rank=0, world_size=2)
    assert (x.shape, names, more) == ((0, 2), (), {"id": []})


def sorted_file(path):
    rows = np.arange(ROWS)
    table = {"y": rows * 10 // ROWS} | {f"x{n}": np.sin(rows + n).round(6) for n in range(12)}
    if path.suffix == ".parquet":
        pq.write_table(pa.table(table), path, row_group_size=500)
    else:
        np.savetxt(path, np.column_stack([*table.values()]), "%g", ",", header=",".join(table), comments="")
    return rf.read(path, label="y")


def bytes_read():
    return psutil.Process().io_counters().read_chars


@pytest.mark.skipif(not psutil.LINUX, reason="counts the bytes that Linux reports")
@pytest.mark.parametrize("name", ["sorted.csv", "sorted.parquet"])
def test_a_sorted_file_gives_mixed_steps_and_a_rank_reads_its_share(tmp_path, name):
    data, options = sorted_file(tmp_path / name), {"global_batch_size": 1024, "window": None}
    steps, _ = steps_of(data, 8, **options)
    assert min(map(entropy, steps[:-1])) > 0.97
    before = bytes_read()
    assert len(list(rf.Loader(data, shuffle=True, rank=3, world_size=8, **options))) == len(steps)
    assert 0.8 < (bytes_read() - before) / ((tmp_path / name).stat().st_size / 8) < 1.3


@pytest.mark.skipif(not psutil.LINUX, reason="counts the bytes that Linux reports")
def test_ranks_read_their_own_pages_of_long_unsorted_row_groups(tmp_path):
    path, values = tmp_path / "a.parquet", np.random.default_rng(0).random((8, 900_001))
    table = pa.table({f"x{n}": column for n, column in enumerate(values)})
    pq.write_table(table, path, row_group_size=450_100, use_dictionary=False, data_page_size=1 << 15)
    seen = []
    for rank in range(4):
        loader = rf.Loader(
            rf.read_parquet(path), global_batch_size=4096, shuffle=True, rank=rank, world_size=4
        )
        before = bytes_read()
        seen += [x[:, 0] for x in loader]
        assert bytes_read() - before < 1.5 * path.stat().st_size / 4  # from the start, it would be 2
    np.testing.assert_array_equal(np.sort(torch.cat(seen)), np.sort(values[0].astype(np.float32)))


def test_ranks_that_would_read_large_blocks_many_times_are_warned(tmp_path):
    pq.write_table(pa.table({"x": np.arange(ROWS) % 7 / 2}), tmp_path / "a.parquet", row_group_size=6000)
    data = rf.read_parquet(tmp_path / "a.parquet")
    with pytest.warns(rf.DataWarning, match="several times its share. Raise window= to 3_072_000"):
        next(iter(rf.Loader(data, global_batch_size=64, shuffle=True, window=48_000, rank=0, world_size=64)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"global_batch_size": 192, "rank": 0, "world_size": 3},
            "64 lanes equally. Pass lanes=48",
        ),
        ({"global_batch_size": 256, "rank": 0, "world_size": 3}, "global_batch_size=255 with lanes=51"),
        ({"global_batch_size": 24, "lanes": 5}, "lanes=5 must divide"),
        ({"global_batch_size": 0}, "global_batch_size="),
        ({"lanes": 4}, "Pass global_batch_size= too"),
        ({"global_batch_size": 24, "batch_size": 8}, "not both"),
        ({"global_batch_size": 24, "max_tokens": 100}, "call pack"),
    ],
)
def test_options_that_cannot_work_are_refused_at_the_call(data, options, message):
    with pytest.raises(ValueError, match=message):
        rf.Loader(data, **options)


def test_streams_are_refused(data, folder):
    stream = rf.read_csv(folder / "a.csv", like=data, streaming=True)
    for given in (stream, rf.mix([data, stream]), rf.mix([data, rf.mix([data], repeat=True)])):
        with pytest.raises(ValueError, match="is a stream"):
            rf.Loader(given, global_batch_size=24)


def test_the_state_keeps_the_lanes(data):
    unbroken, (_, state) = steps_of(data, lanes=6)[0], steps_of(data, count=5, lanes=6)
    rest, at_the_end = steps_of(data, 3, state)
    assert rest == unbroken[5:]
    assert steps_of(data, 2, at_the_end)[0] == steps_of(data, 1, at_the_end, lanes=6)[0]
    for saved in (state, at_the_end):
        with pytest.raises(ValueError, match="4 ranks cannot share 6 lanes"):
            steps_of(data, 4, saved)
    assert len(steps_of(data, 4, at_the_end, lanes=12)[0]) == 42
    assert len(steps_of(data, 4, at_the_end, global_batch_size=48)[0]) == 21


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lanes": 12}, "lanes was 24 and is now 12"),
        ({"global_batch_size": 48}, "global_batch_size was 24 and is now 48"),
        ({"global_batch_size": None, "batch_size": 24}, "within an epoch with global_batch_size=24"),
    ],
)
def test_other_steps_are_refused_only_within_an_epoch(data, options, message):
    with pytest.raises(rf.DataError, match=message):
        steps_of(data, 1, steps_of(data, count=5)[1], **options)
    steps, state = steps_of(data, 1, steps_of(data)[1], **options)
    assert len({*chain(*steps)}) == 1003
    assert state["epoch"] == 2


def test_a_plain_state_is_refused_within_an_epoch(data):
    _, state = steps_of(data, count=5, global_batch_size=None)
    with pytest.raises(rf.DataError, match="without global_batch_size="):
        steps_of(data, 1, state)


def test_a_loader_tells_its_ranks_part(data):
    loader = rf.Loader(data, global_batch_size=24, rank=1, world_size=3)
    assert (loader.batch_size, len(loader)) == (8, 42)
    assert "global_batch_size=24, lanes=24" in repr(loader)
    assert labels(next(iter(rf.Loader.for_evaluation(loader)))) == list(range(335, 343))


def pinned_kinds(data, other, texts):
    return {
        "data set": (data, {}),
        "full": (data, {"shuffle": "full"}),
        "mix": (rf.mix([data, other], [0.8, 0.2]), {}),
        "repeated mix": (rf.mix([data, other], repeat=True), {}),
        "buckets": (texts, {"bucket": True, "window": None, "read": lambda x: x["input_ids"][:, 0].tolist()}),
    }


def digest_of(steps):
    return xxhash.xxh3_64_hexdigest(json.dumps(steps).encode())


def test_pinned_states_go_on_with_the_same_rows(data, other, texts):
    pinned = json.loads(PINNED.read_text())
    for name, (given, options) in pinned_kinds(data, other, texts).items():
        steps, _ = steps_of(given, 2, pinned[name]["state"], 30, **options)
        assert digest_of(steps) == pinned[name]["rows"], name
