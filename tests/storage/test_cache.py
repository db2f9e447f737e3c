import errno
import os
import subprocess
import sys

import pytest

from rowfeed import DataWarning, read_csv
from rowfeed.storage import cache
from rowfeed.storage.files import local_file

BUILDER = """
import os, sys, time
from rowfeed.storage.cache import cached

def build(folder):
    print("built", flush=True)
    (folder / "value").write_text("half")
    time.sleep(float(sys.argv[1]))
    (folder / "value").write_text("whole")

print(cached("test", None, build, lambda folder: (folder / "value").read_text()))
"""


def builder(seconds):
    return subprocess.Popen([sys.executable, "-c", BUILDER, str(seconds)], stdout=subprocess.PIPE, text=True)


def fetch(value, key=None, **options):
    """`value` if the entry had to be built, and otherwise what it was built with."""
    return cache.cached(
        "test",
        key,
        lambda folder: (folder / "value").write_text(value),
        lambda folder: (folder / "value").read_text(),
        **options,
    )


def test_an_entry_is_built_once_for_a_key():
    assert [fetch("a", {"k": 1}), fetch("b", {"k": 1}), fetch("c", {"k": 2})] == ["a", "a", "c"]


def test_processes_at_once_build_once():
    processes = [builder(0.5) for _ in range(3)]
    lines = [line for process in processes for line in process.communicate()[0].split()]
    assert sorted(lines) == ["built", "whole", "whole", "whole"]


def test_a_running_build_is_not_cleared_and_a_killed_one_is_redone():
    with builder(60) as process:
        try:
            assert process.stdout.readline() == "built\n"
            assert cache.clear() == []
        finally:
            process.kill()
    assert [entry.about for entry in cache.entries()] == [""]
    assert fetch("again") == "again"
    assert len(cache.entries()) == 1


@pytest.mark.parametrize("name", ["value", "rowfeed-entry.json"])
@pytest.mark.parametrize("content", [None, b"", b"[1, 2]"])
def test_a_damaged_entry_is_rebuilt(cache_folder, name, content):
    fetch("first")
    (file,) = cache_folder.rglob(name)
    file.unlink() if content is None else file.write_bytes(content)
    assert fetch("second") == "second"


def test_a_load_may_declare_damage():
    def load(folder):
        if (value := (folder / "value").read_text()) == "bad":
            raise cache.DamagedEntry
        return value

    fetch("bad")
    assert cache.cached("test", None, lambda folder: (folder / "value").write_text("good"), load) == "good"


def test_entries_of_a_changed_file_do_not_pile_up(write):
    fetch("other", files=[local_file(write("x", "other.csv"))])
    for version in ("1", "22", "333"):
        file = local_file(write(version))
        assert [fetch(version, key, files=[file]) for key in "ab"] == [version, version]
    assert len(cache.entries()) == 3


def test_clear_removes_only_what_rowfeed_made(cache_folder):
    fetch("a", about="train.csv")
    own = [cache_folder / "notes.txt", cache.entries()[0].path.parent / "notes.txt"]
    for path in own:
        path.write_text("mine")
    assert [entry.about for entry in cache.clear()] == ["train.csv"]
    assert {path for path in cache_folder.rglob("*") if path.is_file()} == set(own)


def test_an_unwritable_folder_warns_and_works(write, monkeypatch):
    monkeypatch.setenv("ROWFEED_CACHE", str(write("a file") / "cache"))
    with pytest.warns(DataWarning, match="ROWFEED_CACHE"):
        assert [fetch("a"), fetch("b")] == ["a", "a"]


def test_a_full_disk_names_the_remedy_and_leaves_nothing():
    def build(folder):
        (folder / "value").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="ROWFEED_CACHE"):
        cache.cached("test", None, build, print)
    with pytest.raises(OSError, match=r"Unpacking a\.gz needs .*ROWFEED_CACHE"):
        cache.check_room(1 << 60, "Unpacking a.gz")
    assert cache.entries() == []


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_folder_without_locks_is_used(write, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    path = write("x\n0.5\n1.5\n")
    assert len(read_csv(path)) == len(read_csv(path)) == 2
    assert cache.entries()
