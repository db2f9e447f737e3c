"""The cache's cap, the entries that jobs hold, and folders that are shared."""

import gzip
import os
import pickle
import stat
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from rowfeed.storage import cache
from rowfeed.storage.cache import eviction, holds
from rowfeed.storage.cache.eviction import cache_limit
from rowfeed.storage.files import local_file
from rowfeed.storage.local import CachedFile

HOLDER = """
import sys
from tests.storage.test_eviction import entry
held = entry("held")
print("holding", flush=True)
sys.stdin.read()
"""
READER = """
import sys, warnings
import rowfeed as rf
from rowfeed.formats.lines import table
from rowfeed.storage.packed import file
warnings.simplefilter("ignore")
# So that every epoch needs the row index, the spans and the decoded rows on disk.
table._MOST_ROWS_KEPT = table.KEPT_BYTES = file.KEPT_BYTES = 0

def check(data):
    rows = [row for x, y in rf.Loader(data, 4096, shuffle=True) for row in zip(x[:, 0].tolist(), y.tolist())]
    assert sorted(rows) == [(row, row % 7) for row in range(20_000)]

kept = rf.read_csv(sys.argv[1], label="y")
both = kept, kept.cache()
print("holding", flush=True)
sys.stdin.readline()
for _ in range(5):
    for data in (*both, rf.read_csv(sys.argv[2], label="y").cache()):
        check(data)
print("right")
"""
FILLER = """
import itertools, sys
from tests.storage.test_eviction import entry
for number in itertools.count():
    entry(str(number), 60_000)
    if number == 20:
        print("full", flush=True)
"""


def entry(name, size=10_000, **options):
    """The entry's file, which holds it."""
    return cache.cached(
        "test",
        name,
        lambda folder: (folder / "value").write_bytes(bytes(size)),
        lambda folder: CachedFile(folder / "value"),
        about=name,
        **options,
    )


def used(*names, size=10_000):
    for name in names:
        entry(name, size)
        time.sleep(0.02)  # the times of files are coarse


def kept():
    return [each.about for each in cache.entries()]


@pytest.fixture(autouse=True)
def room_for_three(monkeypatch):
    monkeypatch.setenv("ROWFEED_CACHE_LIMIT", "35kB")


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(script, *arguments):
            command = [sys.executable, "-c", script, *arguments]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield started


@pytest.mark.parametrize(
    ("given", "size"),
    [("500MB", 5e8), ("1.5 g", 1.5e9), ("2GiB", 2 << 30), ("1_000", 1000), ("inf", float("inf"))],
)
def test_the_limit_as_people_write_it(monkeypatch, tmp_path, given, size):
    monkeypatch.setenv("ROWFEED_CACHE_LIMIT", given)
    assert cache_limit(tmp_path) == size


@pytest.mark.parametrize(("disk", "size"), [(40e9, 10e9), (4e12, 100e9)])
def test_the_default_limit_is_a_quarter_of_the_disk_up_to_100_gb(monkeypatch, tmp_path, disk, size):
    monkeypatch.delenv("ROWFEED_CACHE_LIMIT")
    monkeypatch.setattr(eviction.psutil, "disk_usage", lambda _: SimpleNamespace(total=disk))
    assert cache_limit(tmp_path) == size


@pytest.mark.parametrize("given", ["lots", "-1", "1,5GB", "10%"])
def test_another_limit_is_refused_before_building(monkeypatch, given):
    monkeypatch.setenv("ROWFEED_CACHE_LIMIT", given)
    with pytest.raises(ValueError, match="ROWFEED_CACHE_LIMIT must be a size"):
        entry("a")
    assert kept() == []


def test_the_least_recently_used_goes_first():
    used("a", "b", "c", "a", "d")
    assert kept() == ["c", "a", "d"]


def test_an_entry_larger_than_the_limit_is_kept_until_another_is_built():
    used("a", "huge", size=50_000)
    assert kept() == ["huge"]
    used("b")
    assert kept() == ["b"]


def test_many_shards_do_not_each_look_through_the_cache(monkeypatch):
    monkeypatch.setenv("ROWFEED_CACHE_LIMIT", "1GB")
    looks, entries_in = [], eviction.entries_in
    monkeypatch.setattr(eviction, "_FEW_ENTRIES", 4)
    monkeypatch.setattr(eviction, "entries_in", lambda folder: looks.append(1) or entries_in(folder))
    for number in range(100):
        entry(str(number), 1)
    assert len(looks) < 12


def test_a_held_entry_stays_for_as_long_as_any_copy_of_its_holder():
    held = pickle.loads(pickle.dumps(entry("held")))
    used("a", "b", "c", "d")
    assert kept() == ["held", "c", "d"]
    assert {each.about for each in cache.clear()} == {"c", "d"}
    del held
    assert [each.about for each in cache.clear()] == ["held"]


def test_an_entry_of_an_older_version_stays_while_it_is_held(write):
    held = entry("old", files=[local_file(write("1"))])
    file = local_file(write("22"))
    entry("new", files=[file])
    assert sorted(kept()) == ["new", "old"]
    del held
    entry("newer", files=[file])
    assert sorted(kept()) == ["new", "newer"]


def test_another_job_holds_an_entry_until_it_is_killed(start):
    holder = start(HOLDER)
    assert holder.stdout.readline() == "holding\n"
    used("a", "b", "c")
    assert kept() == ["held", "b", "c"]
    holder.kill()
    holder.wait()
    used("d")
    assert kept() == ["b", "c", "d"]


def test_a_job_on_a_host_whose_locks_are_not_seen_holds_while_its_lease_is_fresh(cache_folder):
    used("far")
    (far,) = cache.entries()
    lease = far.path.with_name(f"{'0' * 8}-{'1' * 16}.lease")
    for path in (lease, far.path / f"held-by-{lease.stem}-22222222"):
        path.touch()
    assert cache.clear() == []
    os.utime(lease, (0, time.time() - holds._FRESH_SECONDS - 1))
    assert len(cache.clear()) == 1
    assert not list(cache_folder.iterdir())


def test_the_entries_of_the_first_release_are_left_alone(cache_folder):
    old = cache_folder / "entries-v1" / ("a" * 32) / f"scan-{'b' * 16}-{'c' * 32}" / "rows"
    old.parent.mkdir(parents=True)
    old.write_bytes(bytes(100_000))
    used("a", "b", "c", "d")
    assert old.exists()
    assert len(cache.clear()) == 4
    assert not old.exists()


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
@pytest.mark.parametrize(
    ("folder_mode", "file_mode"), [(None, 0o600), (0o700, 0o600), (0o2770, 0o640), (0o777, 0o644)]
)
@pytest.mark.parametrize("umask", [0, 0o077])
def test_entries_are_shared_as_the_folder_is(monkeypatch, tmp_path, folder_mode, file_mode, umask):
    monkeypatch.setenv("ROWFEED_CACHE", str(folder := tmp_path / "cache"))
    if folder_mode:
        folder.mkdir()
        folder.chmod(folder_mode)
    before = os.umask(umask)
    try:
        used("a")
    finally:
        os.umask(before)
    (made,) = cache.entries()
    modes = [
        stat.S_IMODE(path.stat().st_mode) for path in (made.path.parent, made.path, *made.path.iterdir())
    ]
    assert modes == [folder_mode or 0o700] * 2 + [file_mode] * 2


@pytest.mark.long
def test_two_jobs_share_a_small_cache_while_a_third_fills_it(write, start, monkeypatch):
    monkeypatch.setenv("ROWFEED_CACHE_LIMIT", "300kB")
    stored = gzip.compress(b"x,y\n" + b"".join(b"%d.0,%d\n" % (row, row % 7) for row in range(20_000)))
    a, b, shared = (write(stored, f"{name}.csv.gz") for name in ("a", "b", "shared"))
    readers, filler = [start(READER, own, shared) for own in (a, b)], start(FILLER)
    assert [job.stdout.readline() for job in (*readers, filler)] == ["holding\n", "holding\n", "full\n"]
    for reader in readers:
        print(file=reader.stdin, flush=True)
    assert [reader.communicate()[0] for reader in readers] == ["right\n", "right\n"]
    assert filler.poll() is None
    filler.kill()
    filler.wait()
    used("last")
    assert sum(each.bytes for each in cache.entries()) <= 300_000
