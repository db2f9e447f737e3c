"""Shards as a stream."""

import io
import json
import pickle
import random
import warnings

import numpy as np
import pyarrow as pa
import pytest
import torch

import rowfeed as rf
from tests.formats.tar.writing import members_of, numbered_samples, picture, write_shards, write_tar
from tests.leftovers import rowfeed_threads
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("ignore:.*(within a buffer|process group):rowfeed.DataWarning")

SAMPLES = numbered_samples(60)
EVERY = list(range(60))
SHUFFLED = {"shuffle": True, "window": 16_000, "block_size": 12_000}


def stream(path, **options):
    return rf.read_images(path, **{"size": 8, "label": "n", "task": "regression", **options}, streaming=True)


def numbers(batches):
    return [int(n) for _, y in batches for n in y]


@pytest.fixture(params=[".tar", ".tar.gz"])
def shards(request, tmp_path):
    return write_shards(tmp_path, SAMPLES, 5, request.param)


def test_a_stream_has_the_rows_of_the_index(shards, tmp_path, cache_folder):
    streamed = [*rf.Loader(stream(shards), 7)]
    assert not [*cache_folder.iterdir()]
    indexed = rf.read_images(
        write_shards(tmp_path / "plain", SAMPLES, 2), size=8, label="n", task="regression"
    )
    torch.testing.assert_close(streamed, [*rf.Loader(indexed, 7)], rtol=0, atol=0)


def test_zstd_by_url(tmp_path):
    plain = write_tar(tmp_path / "a", members_of(SAMPLES)).read_bytes()
    (tmp_path / "a.tar.zst").write_bytes(pa.compress(plain, "zstd", asbytes=True))
    with FaultyServer(tmp_path) as server:
        assert numbers(rf.Loader(stream(server.url("a.tar.zst")), 7)) == EVERY


def test_a_url_has_the_order_of_the_disk(shards, tmp_path):
    with FaultyServer(tmp_path) as server:
        remote = pickle.loads(pickle.dumps(stream(shards.replace(f"{tmp_path}/", server.url()))))
        assert numbers(rf.Loader(remote, 7, **SHUFFLED)) == numbers(rf.Loader(stream(shards), 7, **SHUFFLED))


def test_epochs_have_every_sample_and_batches_mix_shards(shards):
    loader = rf.Loader(stream(shards), 12, **SHUFFLED)
    first, second = numbers(loader), numbers(loader)
    assert sorted(first) == sorted(second) == EVERY
    assert first != second
    assert len({n // 12 for n in first[:12]}) > 2


@pytest.mark.parametrize(("count", "ranks"), [(1, 3), (2, 4), (5, 2), (12, 5)])
@pytest.mark.parametrize("where", [None, "n < 30"])
def test_ranks_get_nearly_equal_shares(tmp_path, count, ranks, where):
    data = stream(write_shards(tmp_path, SAMPLES, count), where=where)
    shares = [numbers(rf.Loader(data, 4, rank=rank, world_size=ranks, **SHUFFLED)) for rank in range(ranks)]
    assert sorted(n for share in shares for n in share) == EVERY[: 30 if where else None]
    assert np.ptp([*map(len, shares)]) <= 4


@pytest.mark.parametrize("options", [{"block_size": 12_000}, SHUFFLED | {"rank": 1, "world_size": 2}])
def test_a_resume_from_any_step_is_exact(shards, options):
    data = stream(shards, augment=True)
    loader = rf.Loader(data, 9, **options)
    steps = [(batch, json.dumps(loader.state_dict())) for batch in loader]
    for done, (_, state) in enumerate(steps[:-1], 1):
        resumed = rf.Loader(data, 9, **options)
        resumed.load_state_dict(json.loads(state))
        torch.testing.assert_close([*resumed], [batch for batch, _ in steps[done:]], rtol=0, atol=0)


def test_a_split_is_the_same_in_any_order(shards):
    train, val = stream(shards).split(0.7, 0.3)
    parts = [numbers(rf.Loader(part, 8)) for part in (train, val)]
    assert sorted(parts[0] + parts[1]) == EVERY
    assert sorted(numbers(rf.Loader(val, 8, **SHUFFLED))) == parts[1] != []


def test_bad_samples_are_met_on_the_way(tmp_path):
    samples = [
        *SAMPLES[:50],
        {"__key__": "lone", "jpg": picture(0)},
        SAMPLES[50] | {"jpg": b"?"},
        *SAMPLES[51:],
    ]
    shards = write_shards(tmp_path, samples, 2)
    with pytest.raises(rf.DataError, match=r'(?s)train-0001\.tar.*sample "lone" has no member.*\.json'):
        numbers(rf.Loader(stream(shards), 8))
    data = stream(shards, on_error="skip")
    with pytest.warns(rf.DataWarning, match="Skipped"):
        assert numbers(rf.Loader(data, 8)) == [n for n in EVERY if n != 50]
    assert sorted(row.path.partition("::")[0] for row in data.bad_rows) == ["tar://0050.jpg", "tar://lone.*"]


def test_members_that_lie_apart_are_explained(tmp_path):
    members = members_of(SAMPLES)
    random.Random(0).shuffle(members)
    with pytest.raises(rf.DataError, match="tar --sort=name"):
        numbers(rf.Loader(stream(write_tar(tmp_path / "a.tar", members)), 8))


def test_a_cut_shard_is_named(shards, tmp_path):
    (path,) = tmp_path.glob("train-0003.*")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 1024 * 512])
    with pytest.raises(rf.DataError, match=r"train-0003\.tar.*damaged or cut short"):
        numbers(rf.Loader(stream(shards, on_error="skip"), 8))


def test_shards_that_are_sorted_by_class_show_all_classes(tmp_path):
    names = ["ants", "bees", "wasps"]
    for name in names:
        write_tar(tmp_path / f"{name}.tgz", {f"data/{name}/a.{n}.jpg": picture(n) for n in range(5)})
    data = rf.read_images(f"{tmp_path}/*.tgz", size=8, streaming=True)
    assert (data.schema.classes, numbers(rf.Loader(data, 4))) == (names, [0] * 5 + [1] * 5 + [2] * 5)


@pytest.mark.long
def test_the_first_batch_needs_little_of_large_shards_and_a_break_leaves_no_thread(tmp_path):
    padded = [sample | {"jpg": sample["jpg"] + bytes(100_000)} for sample in SAMPLES]
    first = write_tar(tmp_path / "0.tar", members_of(padded))
    for number in range(1, 200):
        (tmp_path / f"{number}.tar").hardlink_to(first)
    with FaultyServer(tmp_path) as server:
        batches = iter(rf.Loader(stream(server.url() + "{0..199}.tar"), 4, shuffle=True))
        assert len(numbers([next(batches)])) == 4
        del batches
        assert server.bytes_sent < 200 * first.stat().st_size / 10
    assert not rowfeed_threads()


def test_samples_that_share_a_key_stay_apart(tmp_path):
    shards = write_shards(tmp_path, [sample | {"__key__": "same"} for sample in SAMPLES], 2)
    assert numbers(rf.Loader(stream(shards), 7, block_size=9000)) == EVERY


def test_long_clips_in_a_compressed_shard(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(stored := io.BytesIO(), np.full(300_000, 0.5), 8000, format="WAV")
    samples = [{"__key__": str(n), "wav": stored.getvalue(), "cls": n % 2} for n in range(8)]
    data = rf.read_audio(write_shards(tmp_path, samples, 8, ".tgz"), label="cls", duration=1, streaming=True)
    x, y = next(iter(rf.Loader(data, 8)))
    assert (y.tolist(), x["input_values"].mean().item()) == ([0, 1] * 4, pytest.approx(0.5, abs=0.01))


@pytest.mark.long
def test_a_sample_too_small_for_the_classes_says_so(tmp_path):
    samples = [{"__key__": f"{n:03}", "jpg": SAMPLES[0]["jpg"], "cls": n // 2 * 7 % 150} for n in range(300)]
    random.Random(0).shuffle(samples)
    write_shards(tmp_path, samples, 50)
    with FaultyServer(tmp_path) as server:
        urls = [server.url(path.name) for path in sorted(tmp_path.glob("*.tar"))]
        with pytest.warns(rf.DataWarning, match="there are likely more.*classes=range"):
            rf.read_images(urls, size=8, streaming=True)
        with warnings.catch_warnings(action="error", category=rf.DataWarning):
            data = rf.read_images(urls, size=8, classes=range(150), streaming=True)
        assert numbers(rf.Loader(data, 32)) == [sample["cls"] for sample in samples]
