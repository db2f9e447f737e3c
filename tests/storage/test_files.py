import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from rowfeed import DataError
from rowfeed.storage.atomic import replacing
from rowfeed.storage.files import find_files, local_file
from rowfeed.storage.fingerprint import sampled_fingerprint


def found(path, root, suffixes=(".csv",)):
    return [os.path.relpath(file.name, root).replace(os.sep, "/") for file in find_files(path, suffixes)]


def test_ranges_lie_end_to_end(write):
    file = pickle.loads(pickle.dumps(local_file(write(b"0123456789"))))
    out = np.zeros(20, np.uint8)
    assert file.read_ranges([7, 0, 3], [3, 2, 0], out).tobytes() == b"78901"
    assert out[:6].tobytes() == b"78901\0"
    with pytest.raises(DataError, match="ends too soon"):
        file.read(8, 3)


def test_the_file_object_seeks(write):
    with local_file(write(b"one\ntwo\n")).open() as stream:
        assert stream.readline() == b"one\n"
        stream.seek(-2, os.SEEK_END)
        assert (stream.read(), stream.read()) == (b"o\n", b"")


@pytest.mark.parametrize("change", ["grown", "cut", "rewritten", "deleted"])
def test_a_changed_file_is_never_read(write, change):
    path = write(b"0123456789")
    os.utime(path, (1, 1))
    file = local_file(path)
    if change == "deleted":
        path.unlink()
    else:
        path.write_bytes({"grown": b"0123456789+", "cut": b"01", "rewritten": b"abcdefghij"}[change])
    for action in (lambda: file.read(0, 5), file.check_unchanged):
        with pytest.raises(DataError, match="since it was opened"):
            action()


def test_a_relative_path_survives_a_change_of_folder(write, tmp_path, monkeypatch):
    write("abc")
    monkeypatch.chdir(tmp_path)
    file = local_file("data.csv")
    monkeypatch.chdir(tmp_path.parent)
    assert (file.name, file.read(0, 3).tobytes()) == ("data.csv", b"abc")


def test_a_folder_gives_its_visible_files_in_order(write, tmp_path):
    wanted = ["a/1.csv", "a-b.csv", "b.CSV.gz"]
    for name in [
        *wanted,
        "_SUCCESS",
        "notes.txt",
        "._b.csv",
        ".git/x.csv",
        "__MACOSX/x.csv",
        "_temporary/x.csv",
    ]:
        write("x", name)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert found(tmp_path, tmp_path) == wanted


def test_a_list_keeps_its_order_and_a_glob_is_sorted(write, tmp_path):
    for name in ("b1.csv", "b0.csv", "a.csv", ".b2.csv"):
        write("x", name)
    assert found([tmp_path / "*b*", tmp_path / "a.csv"], tmp_path) == ["b0.csv", "b1.csv", "a.csv"]


def test_names_as_people_have_them(write, tmp_path, monkeypatch):
    path = write("x", "data [old]/a[1].csv")
    write("x", "data [old]/a1.csv")
    monkeypatch.setenv("HOME", str(tmp_path))
    for spelling in (path, "~/data [old]/a[1].csv", f"file://{path}"):
        assert found(spelling, path.parent) == ["a[1].csv"]
    assert found(path.parent / "*.csv", path.parent) == ["a1.csv", "a[1].csv"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("trian.txt", r"Did you mean .*train\.txt"),
        ("*.tsv", "no file matches"),
        ("", r'ends in ".csv".*train\.txt'),
    ],
)
def test_nothing_found_says_what_there_is(write, tmp_path, name, message):
    write("x", "train.txt")
    with pytest.raises(FileNotFoundError, match=message):
        find_files(tmp_path / name, [".csv"])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_names_streaming(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DataError, match="streaming=True"):
        find_files(tmp_path / "pipe")


def test_a_local_file_needs_no_heavy_import(write):
    code = (
        "import sys; from rowfeed.storage import files, unpacking;"
        "unpacking.readable_in_place(files.find_files(sys.argv[1])[0]);"
        "print(sorted({'torch', 'pyarrow', 'fsspec', 'filelock'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, write("a,b")], text=True).strip() == "[]"


def test_the_fingerprint_follows_content_and_not_names(write):
    content = np.random.default_rng(0).bytes(1 << 20)
    versions = [content, content, content[:-1] + b"!", b"!" + content[1:]]
    prints = [sampled_fingerprint([local_file(write(data, f"{i}.bin"))]) for i, data in enumerate(versions)]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3


def test_a_failed_write_keeps_the_old_file(write, tmp_path):
    path = write("old")
    with pytest.raises(OSError, match="disk full"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("disk full")
    assert path.read_text() == "old"
    with replacing(path) as draft:
        draft.write_text("new")
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]
