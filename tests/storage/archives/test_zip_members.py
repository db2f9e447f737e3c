import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

import rowfeed as rf
from rowfeed.storage.archives.folders import check_table
from rowfeed.storage.archives.limits import MAX_HELD_BYTES, MAX_MEMBER_BYTES
from rowfeed.storage.cache import cache_folder
from rowfeed.storage.files import find_files
from rowfeed.storage.path_list import FileRoot
from tests.storage.archives.zips import DEFLATED, STORED, everything_in, flip, picture, restate, zipped
from tests.storage.remote.rows import csv_text, numbers

PICTURES = {f"{'ab'[number % 2]}/{number:02}.png": picture(number) for number in range(40)}
HARMS = {
    "checksum": flip,
    "not where": lambda path, name: flip(path, name, header=True),
    "limit is 512 MiB": lambda path, name: restate(path, name, size=MAX_MEMBER_BYTES + 1),
    "password": lambda path, name: restate(path, name, flags=1),
    "Deflate64": lambda path, name: restate(path, name, method=9),
}


@pytest.mark.parametrize(("method", "side"), [(STORED, 8), (DEFLATED, 8), (STORED, 600)])
@pytest.mark.parametrize("words", HARMS)
def test_a_bad_member_is_a_bad_row(tmp_path, method, side, words):
    path = zipped(tmp_path / "a.zip", PICTURES | {"b/07.png": picture(7, side, "BMP")}, method)
    HARMS[words](path, "b/07.png")
    with pytest.raises(rf.DataError, match=rf"zip://b/07\.png::.*a\.zip.*{words}"):
        list(rf.Loader(rf.read_images(f"zip://::{path}", size=4), 8))
    with pytest.warns(rf.DataWarning):
        data = rf.read_images(f"zip://::{path}", size=4, on_error="skip")
    assert len(data) == 39 and words in str(data.bad_rows[0])


@pytest.mark.parametrize("method", [DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_never_inflates_past_its_stated_size(tmp_path, method):
    restate(path := zipped(tmp_path / "a.zip", {"a.bin": bytes(24 << 20)}, method), "a.bin", size=1000)
    tracemalloc.start()
    try:
        assert "size and checksum" in everything_in(path)["a.bin"].problem
        with pytest.raises(rf.DataError, match="size and checksum"):
            find_files(f"zip://a.bin::{path}")[0].head(10)
        assert tracemalloc.get_traced_memory()[1] < 12 << 20  # LZMA's window is 8 MiB
    finally:
        tracemalloc.stop()


def test_a_member_cannot_reach_into_the_next(tmp_path):
    restate(path := zipped(tmp_path / "a.zip", {"a.bin": b"1" * 99, "b.bin": b"2" * 99}), "a.bin", stored=40)
    assert "not where" in everything_in(path)["a.bin"].problem


@pytest.mark.parametrize("method", [STORED, DEFLATED])
def test_each_remote_member_takes_one_request(tmp_path, server, method):
    path = zipped(tmp_path / "a.zip", PICTURES, method)
    root, wanted = FileRoot(f"zip://::{server.url('a.zip')}"), list(PICTURES)[::3]
    assert root.lacks("c.png") and not any(map(root.lacks, PICTURES)) and server.requests == 2
    server.requests = server.bytes_sent = 0
    assert [*root.contents(wanted)] == [PICTURES[name] for name in wanted]
    assert server.requests == len(wanted) and server.bytes_sent < path.stat().st_size / 3


def test_a_part_of_a_long_member_is_read_alone(tmp_path, server):
    zipped(tmp_path / "a.zip", {"a.wav": (content := np.random.default_rng(0).bytes(3 << 20))}, STORED)
    (file,) = FileRoot(f"zip://::{server.url('a.zip')}").contents(["a.wav"])
    assert file.read(2 << 20, 1000).tobytes() == content[2 << 20 :][:1000] and server.bytes_sent < 20_000


def test_a_failure_of_the_store_is_no_bad_member(tmp_path, server):
    zipped(path := tmp_path / "a.zip", PICTURES)
    far, near = FileRoot(f"zip://::{server.url('a.zip')}"), FileRoot(f"zip://::{path}")
    assert not (far.lacks("a/00.png") or near.lacks("a/00.png"))
    server.faults.extend([403] * 9)
    with pytest.raises(PermissionError):
        next(far.contents(["a/00.png"]))
    zipped(path, PICTURES, STORED)
    with pytest.raises(rf.DataError, match="changed since"):
        next(near.contents(["a/00.png"]))


def test_the_stores_options_need_not_name_it(tmp_path, server):
    zipped(tmp_path / "a.zip", PICTURES)
    server.authorization = "Bearer dummy"
    assert everything_in(server.url("a.zip"), {"headers": {"Authorization": "Bearer dummy"}}) == PICTURES


@pytest.mark.filterwarnings("error")
def test_a_compressed_table_is_not_extracted(tmp_path, server):
    path = zipped(tmp_path / "a.zip", {"t.csv": (text := csv_text(range(300_000)))})
    data = rf.read_csv(f"zip://t.csv::{server.url('a.zip')}", standardize=False)
    assert numbers(data) == list(range(300_000)) and server.bytes_sent < 1.1 * path.stat().st_size
    assert len(saved := pickle.dumps(data)) < len(text) / 4 and numbers(pickle.loads(saved)) == numbers(data)
    assert sum(one.stat().st_size for one in cache_folder().rglob("*") if one.is_file()) < len(text) / 2


def test_tables_that_do_not_fit_in_memory_are_copied(tmp_path, monkeypatch):
    monkeypatch.setattr("rowfeed.storage.archives.member_files.MAX_HELD_BYTES", 1 << 19)
    path = zipped(tmp_path / "a.zip", {"t.csv": csv_text(range(99_000))})
    with pytest.warns(rf.DataWarning, match="unpacked once into the cache"):
        assert numbers(rf.read_csv(f"zip://t.csv::{path}", standardize=False)) == list(range(99_000))


def test_a_table_that_is_too_large_or_damaged_is_refused(tmp_path):
    large, stored = (
        zipped(tmp_path / f"{n}.zip", {"t.csv": csv_text(range(99))}, n) for n in (DEFLATED, STORED)
    )
    check_table(f"zip://t.csv::{stored}")
    restate(large, "t.csv", size=MAX_HELD_BYTES + 1)
    flip(stored, "t.csv")
    for path, words in [(large, "limit is 256 MiB"), (stored, "checksum")]:
        with pytest.raises(rf.DataError, match=rf"t\.csv::.*{words}"):
            check_table(f"zip://t.csv::{path}")
