"""Data that is pickled on one host and read on another, which has copies of the files and its own cache."""

import gc
import gzip
import os
import pickle
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.data.tokens.documents import END
from tests.every_format import COUNT, CSV, FORMATS, LABEL, at_the_scale_of, parquet_file, token_file
from tests.storage.http_server import FaultyServer
from tests.test_stream_contract import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
TEXT = "".join(["x,y\n", *CSV])


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The folder of the files, by a relative path."""
    (tmp_path / "first" / "rows").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "first")
    return Path("rows")


@pytest.fixture
def move(here, tmp_path, cache_folder, monkeypatch):
    """Makes this process another host: all files get new inodes and times, and the cache is another."""

    def to_another_host():
        gc.collect()
        first = tmp_path / "first"
        os.chdir(tmp_path)
        first.rename(tmp_path / "originals")
        shutil.copytree(tmp_path / "originals", first, copy_function=shutil.copyfile)
        shutil.rmtree(cache_folder)
        monkeypatch.setenv("ROWFEED_CACHE", str(tmp_path / "other cache"))
        return first / "rows"

    return to_another_host


def plain(value):
    if isinstance(value, dict):
        return {name: plain(part) for name, part in value.items()}
    if isinstance(value, tuple | list):
        return [*map(plain, value)]
    return value.tolist() if isinstance(value, torch.Tensor) else value


def epoch(data):
    batches = data if isinstance(data, rf.Loader) else rf.Loader(data, 16, shuffle=True)
    return plain(list(batches))


def csv_in(folder, name="a.csv", **options):
    (folder / name).write_text(TEXT)
    return rf.read_csv(folder / name, **LABEL, **options)


@pytest.mark.long
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_batches(name, here, move, tmp_path):
    with at_the_scale_of(name):
        data = FORMATS[name](here)
        parts = [data, *data.split(0.7, 0.3), data.subset([9, 3, 3, 120])]
        expected, sent = [*map(epoch, parts)], pickle.dumps(parts)
        fingerprints = [part.fingerprint for part in parts]
        del data, parts
        move()
        parts = pickle.loads(sent)
        assert [*map(epoch, parts)] == expected
        assert [part.fingerprint for part in parts] == fingerprints
    assert Path.cwd() == tmp_path


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_every_stream_gives_the_same_batches(kind, here, move):
    def write(content, name="data.csv"):
        (here / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return here / name

    stream = KINDS[kind](write)
    if kind in ("packed", "packed whole", "chats"):  # whose maps are lambdas, which only cloudpickle takes
        stream = rf.Stream(stream.source)
    sent, expected = pickle.dumps(stream), epoch(stream)
    del stream
    move()
    assert epoch(pickle.loads(sent)) == expected


def in_utf_16(at, **options):
    (at / "a.csv").write_text(TEXT, encoding="utf-16")
    return rf.read_csv(at / "a.csv", encoding="utf-16", **LABEL, **options)


def in_a_zip(at, **options):
    with zipfile.ZipFile(at / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(parquet_file(at), "a.parquet")
    return rf.read_parquet(f"zip://a.parquet::{at / 'a.zip'}", **LABEL, **options)


def in_a_packed_tar(at, **options):
    (at / "a.csv").write_text(TEXT)
    with tarfile.open(at / "a.tar.gz", "w:gz") as archive:
        archive.add(at / "a.csv", "a.csv")
    return rf.read_csv(f"tar://a.csv::{at / 'a.tar.gz'}", **LABEL, **options)


def packed_array(at):
    np.save(at / "a.npy", np.arange(COUNT)[:, None])
    (at / "a.npy.gz").write_bytes(gzip.compress((at / "a.npy").read_bytes()))
    return rf.read_npy(at / "a.npy.gz")


def joined_with_a_file(at):
    (at / "more.csv").write_text("y,z\n" + "".join(f"{row},{2 * row}.5\n" for row in range(COUNT)))
    return csv_in(at, join={"y": at / "more.csv"}, where="z > 20")


def flat_tokens_packed_whole(at):
    token_file(at)
    return rf.read_tokens(at / "a.bin", dtype="uint16").pack(8, whole=True, eos=END)


def windows_like_others(at):
    (at / "a.csv").write_text("step,y\n" + "".join(f"{n},{n}\n" for n in range(COUNT)))
    windows = rf.read_csv(at / "a.csv", **LABEL).windows(past=2, future=1, time="step")
    return rf.read_csv(at / "a.csv", like=windows)


def loader_within_an_epoch(at):
    data = csv_in(at, standardize=True).split(0.8, 0.2)[0].cache()
    first, loader = (rf.Loader(data, 16, shuffle=True) for _ in range(2))
    next(iter(first))
    loader.load_state_dict(first.state_dict())
    return loader


OTHERS = {
    "utf-16": in_utf_16,
    "utf-16 stream": lambda at: in_utf_16(at, streaming=True),
    "zip": in_a_zip,
    "zip stream": lambda at: in_a_zip(at, streaming=True),
    "tar.gz": in_a_packed_tar,
    "part of a tar.gz stream": lambda at: in_a_packed_tar(at, streaming=True).split(0.5, 0.5)[1],
    "npy.gz": packed_array,
    "join": joined_with_a_file,
    "iterator of paths": lambda at: csv_in(at) and rf.read(at.glob("*.csv"), **LABEL),
    "like": lambda at: csv_in(at, "b.csv", like=csv_in(at, standardize=True)),
    "windows by like": windows_like_others,
    "flat tokens": flat_tokens_packed_whole,
    "mix": lambda at: rf.mix([csv_in(at).cache(), csv_in(at, "b.csv"), csv_in(at, "c.csv", streaming=True)]),
    "loader": loader_within_an_epoch,
}


@pytest.mark.parametrize("name", OTHERS)
def test_data_that_is_made_in_steps_gives_the_same_batches(name, here, move):
    data = OTHERS[name](here)
    sent, expected = pickle.dumps(data), epoch(data)
    del data
    move()
    passed_on = pickle.dumps(pickle.loads(sent))
    assert epoch(pickle.loads(passed_on)) == expected


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("prefix", ["", "simplecache::"])
def test_a_url_gives_the_same_batches(prefix, streaming, here, move, tmp_path):
    (tmp_path / "a.csv").write_text(TEXT)
    with FaultyServer(tmp_path) as server:
        data = rf.read_csv(prefix + server.url("a.csv"), streaming=streaming, **LABEL)
        sent, expected = pickle.dumps(data), epoch(data)
        del data
        move()
        assert epoch(pickle.loads(sent)) == expected


def test_the_cache_is_rebuilt_on_the_same_host_too(here, cache_folder):
    data = csv_in(here).cache()
    sent, expected = pickle.dumps(data), epoch(data)
    del data
    shutil.rmtree(cache_folder)
    assert epoch(pickle.loads(sent)) == expected


def test_options_are_kept_as_they_were_at_the_call(here, move):
    csv_in(here)
    (path,), derived = here.glob("*.csv"), {"twice": "x * 2"}
    data = rf.read_csv(path, **LABEL, derive=derived, features=derived.keys())
    derived["twice"] = "x * 3"
    sent, expected = pickle.dumps(data), epoch(data)
    del data
    move()
    assert epoch(pickle.loads(sent)) == expected


def uncompressed_parquet(at):
    return rf.read_parquet(parquet_file(at, compression="none"), **LABEL)


@pytest.mark.parametrize(
    "read",
    [csv_in, lambda at: csv_in(at).cache(), lambda at: csv_in(at, streaming=True), uncompressed_parquet],
    ids=["csv", "cached", "stream", "parquet"],
)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (None, "it is missing. Every host needs the same file at"),
        (lambda content: content + b"1.0,1\n", r"it has [\d,]+ bytes, not"),
        (lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:], "its content differs"),
    ],
    ids=["missing", "longer", "edited"],
)
def test_a_missing_or_different_file_is_named_at_the_first_read(read, change, cause, here, move):
    sent = pickle.dumps(read(here))
    (file,) = move().iterdir()
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    data = pickle.loads(sent)
    with pytest.raises(rf.DataError, match=rf"{file.name}.*{cause}"):
        epoch(data)


def test_a_copy_that_changes_after_its_first_read_is_refused(here, move):
    sent = pickle.dumps(uncompressed_parquet(here))
    (file,) = move().iterdir()
    data = pickle.loads(sent)
    epoch(data)
    os.utime(file, (0, 0))
    with pytest.raises(rf.DataError, match="has changed since it was opened"):
        epoch(data)


def test_options_that_do_not_pickle_matter_only_where_the_cache_is_missing(here, move):
    class Names(tuple):
        def __reduce__(self):
            raise TypeError("these stay here")

    data = csv_in(here, drop=Names())
    sent = pickle.dumps(data)
    assert epoch(pickle.loads(sent)) == epoch(data)
    move()
    with pytest.raises(rf.DataError, match="options of read_csv could not be pickled: these stay here"):
        epoch(pickle.loads(sent))


def test_a_pickle_does_not_grow_with_the_rows(here):
    np.savetxt(here / "a.csv", np.random.default_rng(0).random((100_000, 2)), fmt="%.3f", delimiter=",")
    train, _ = rf.read_csv(here / "a.csv", label=-1, standardize=True).split(0.9, 0.1)
    assert len(pickle.dumps(rf.Loader(train.cache(), 32, shuffle=True))) < 20_000


@pytest.mark.long
def test_a_spawned_worker_is_not_sent_the_readers_options(here):
    class Names(tuple):
        def __reduce__(self):
            pickled.append(self)
            return tuple, ()

    pickled, data = [], csv_in(here, drop=Names())
    batches = DataLoader(data, COUNT, num_workers=1, multiprocessing_context="spawn")
    assert [y.tolist() for _, y in batches] == [list(range(COUNT))]
    assert not pickled
