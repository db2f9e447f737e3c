import gc
import io
import os
import pickle
import struct
import sys
import unicodedata
import zipfile
import zlib

import numpy as np
import pytest

import rowfeed as rf
from rowfeed.storage.file import Unreadable
from rowfeed.storage.files import expanded, find_files, joined, walk
from rowfeed.storage.path_list import FileRoot
from tests.storage.archives.zips import DEFLATED, STORED, everything_in, on_disk, restate, zipped

THREE = {"a/1.bin": b"one" * 50, "a/2.bin": b"", "b/3.bin": b"three"}
ODD = [
    "a::b.bin",
    "c:",
    "d#e.bin",
    "f?g=h.bin",
    "100%.bin",
    "%3A",
    "i*.bin",
    "j[1].bin",
    "k@2x.bin",
    "{l,m}.bin",
]


def test_the_order_is_that_of_the_folder_on_disk(tmp_path):
    names = ["a.b", "a/b", "a b/c", "a-b/c/d", "a-b/c.d", "B", "é/1", "z/😀", "z/\uff21", "z/10", "z/9", "_f"]
    hidden = [".h", "a/.DS_Store", "__MACOSX/a/._b", "_logs/x", "z/.git/y"]
    members = {name: name.encode() for name in [*hidden, *names]}
    path, folder = zipped(tmp_path / "a.zip", {**members, "empty/": b""}), on_disk(tmp_path / "a", members)
    assert sorted(walk(str(folder))) == sorted(names)
    assert list(everything_in(path).items()) == [(name, name.encode()) for name in walk(str(folder))]
    assert list(walk(f"zip://a-b::{path}")) == ["c/d", "c.d"]


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("method", [STORED, DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_sizes_may_follow_the_data(tmp_path, method):
    (path := tmp_path / "a.zip").write_bytes(zipped(Pipe(), THREE, method).getvalue())
    assert b"PK\7\x08" in path.read_bytes() and everything_in(path) == THREE


@pytest.mark.parametrize("is_zip64", [False, True])
@pytest.mark.parametrize(
    ("before", "after"), [(b"#!/bin/sh\n" * 99, b""), (b"", b"\0" * 9000), (b"", b"\r\n")]
)
def test_other_bytes_may_lie_around_a_zip(tmp_path, monkeypatch, is_zip64, before, after):
    if is_zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 3)
    path = zipped(tmp_path / "a.zip", THREE)
    path.write_bytes(before + path.read_bytes() + after)
    assert (b"PK\6\6" in path.read_bytes()) == is_zip64 and everything_in(path) == THREE


@pytest.mark.parametrize(
    "comment", [b"x" * 65_535, b"PK\5\6" + bytes(18), b"PK\5\6 is how a zip ends, as we know"]
)
def test_a_comment_is_passed_over(tmp_path, comment):
    with zipfile.ZipFile(zipped(path := tmp_path / "a.zip", THREE), "a") as file:
        file.comment = comment
    assert everything_in(path) == THREE


def test_an_empty_zip_is_an_empty_folder(tmp_path):
    assert everything_in(zipped(tmp_path / "a.zip", {})) == {}


@pytest.mark.long
def test_very_many_members_are_no_python_objects(tmp_path):
    names = [f"class {number % 7}/a rather long name {number:05}.bin" for number in range(66_000)]
    path = zipped(tmp_path / "a.zip", zip(names, names, strict=True), STORED)
    gc.collect()
    before, root = sys.getallocatedblocks(), FileRoot(f"zip://::{path}")
    assert not root.lacks(names[-1]) and sys.getallocatedblocks() - before < 5000
    assert len(saved := pickle.dumps(root)) < 100 * len(names)
    assert [*pickle.loads(saved).contents(names[::999])] == [name.encode() for name in names[::999]]
    assert list(walk(f"zip://::{path}")) == sorted(names)


@pytest.mark.skipif(os.name == "nt", reason="the file would not be sparse")
@pytest.mark.parametrize("is_zip64", [True, False])
def test_offsets_past_4_gib(tmp_path, monkeypatch, is_zip64):
    if not is_zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1 << 40)
    with open(path := tmp_path / "a.zip", "wb") as raw, zipfile.ZipFile(raw, "w", DEFLATED) as file:
        for name, content in THREE.items():
            file.writestr(name, content)
            file.start_dir += 3 << 30
        if not is_zip64:  # as macOS writes it
            raw.seek(file.start_dir)
            for info in file.filelist:
                info.header_offset %= 1 << 32
            file.start_dir %= 1 << 32
            monkeypatch.setattr(raw, "seek", lambda _: None, raising=False)
            monkeypatch.setattr(raw, "tell", lambda tell=raw.tell: tell() % (1 << 32), raising=False)
    assert path.stat().st_size > 9 << 30 and everything_in(path) == THREE


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        ("é/ü.bin".encode(), "é/ü.bin"),
        ("é/ü.bin".encode("cp437"), "é/ü.bin"),
        (b"a\\b\\c.bin", "a/b/c.bin"),
        (b"./a//c.bin", "a/c.bin"),
        (b"/../../c.bin", "c.bin"),
    ],
)
def test_names_as_writers_store_them(tmp_path, stored, name):
    path = zipped(tmp_path / "a.zip", {"x" * len(stored): b"1", "yyyy": b""})
    path.write_bytes(path.read_bytes().replace(b"x" * len(stored), stored).replace(b"yyyy", b"dir\\"))
    assert everything_in(path) == {name: b"1"}


def test_a_name_in_unicode_may_lie_beside_a_local_one(tmp_path):
    info, name = zipfile.ZipInfo("xx.bin"), "猫.bin"
    extra = b"\1" + zlib.crc32(name.encode("gbk")).to_bytes(4, "little") + name.encode()
    info.extra = struct.pack("<HH", 0x7075, len(extra)) + extra
    path = zipped(tmp_path / "a.zip", [(info, b"1")])
    path.write_bytes(path.read_bytes().replace(b"xx.bin", name.encode("gbk")))
    assert everything_in(path) == {name: b"1"}


def test_a_decomposed_name_is_kept_and_found_in_either_form(tmp_path):
    path = zipped(tmp_path / "a.zip", {(name := unicodedata.normalize("NFD", "é/ü.bin")): b"1"})
    assert everything_in(path) == {name: b"1"}
    assert [*FileRoot(f"zip://::{path}").contents(["é/ü.bin"])] == [b"1"]


def test_of_two_members_with_one_name_the_later_counts(tmp_path):
    path = zipped(tmp_path / "a.zip", [("a", b"1"), ("b", b"2"), ("./a", b"3"), ("b", b"4")])
    assert everything_in(path) == {"a": b"3", "b": b"4"}


def test_any_name_has_a_url_that_opens_it(tmp_path):
    members = {f"{name}/{name}": name.encode() for name in ODD}
    path = zipped(tmp_path / "a.zip", members)
    assert everything_in(path) == members
    for name in ODD:
        url = FileRoot(folder := joined(f"zip://::{path}", name)).name(name)
        assert [file.head(99) for file in (*find_files(url), *find_files(folder))] == [name.encode()] * 2


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [("*/[12].bin", "12"), ("**/*.bin", "123"), ("a/**", "12"), ("**/b/**/?.bin", "3"), ("b*/*", "3")],
)
def test_a_local_zip_needs_no_fsspec(tmp_path, monkeypatch, pattern, wanted):
    for module in [name for name in sys.modules if name.startswith("fsspec")] or ["fsspec"]:
        monkeypatch.setitem(sys.modules, module, None)
    path = zipped(tmp_path / "a.zip", THREE)
    assert (
        "".join(url.partition(".bin")[0][-1] for url in expanded(f"zip://{pattern}::{path}", None)) == wanted
    )
    assert everything_in(path) == THREE


def test_a_cut_zip_is_named(tmp_path):
    inner = zipped(io.BytesIO(), THREE).getvalue()
    whole = zipped(io.BytesIO(), {"inner.zip": inner, "c.bin": b"3" * 99}, STORED).getvalue()
    for length in range(4, len(whole)):
        (path := tmp_path / f"{length}.zip").write_bytes(whole[:length])
        with pytest.raises(rf.DataError, match=rf"{length}\.zip: .*cut short"):
            everything_in(path)


def test_what_is_no_zip_or_only_a_part_is_refused(tmp_path):
    (page := tmp_path / "page.zip").write_text("<html>Sign in</html>")
    with pytest.raises(rf.DataError, match=r"page\.zip: this is not a zip"):
        everything_in(page)
    content = bytearray(zipped(part := tmp_path / "a.zip", THREE).read_bytes())
    content[-18] = content[-16] = 2
    part.write_bytes(content[50:])
    with pytest.raises(rf.DataError, match="one part of a split zip"):
        everything_in(part)


@pytest.mark.parametrize(("fields", "words"), [({"flags": 1}, "a password"), ({"method": 9}, "Deflate64")])
def test_a_zip_with_no_readable_member_is_refused_at_once(tmp_path, fields, words):
    restate(path := zipped(tmp_path / "a.zip", THREE), "a/1.bin", **fields)
    assert words in everything_in(path)["a/1.bin"].problem
    restate(path, "b/3.bin", **fields)
    with pytest.raises(rf.DataError, match=rf"a\.zip: no member can be read: .*{words}"):
        everything_in(path)


@pytest.mark.long
@pytest.mark.parametrize("method", [STORED, DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_no_damage_gives_wrong_bytes_or_another_error(tmp_path, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    whole, random = zipped(io.BytesIO(), THREE, method).getvalue(), np.random.default_rng(0)
    for at in range(len(whole)):
        content = bytearray(whole)
        content[at] ^= int(random.integers(1, 256))
        (path := tmp_path / f"{at}.zip").write_bytes(content)
        try:
            found = everything_in(path)
        except rf.DataError:
            continue
        assert all(isinstance(one, Unreadable) or one == THREE.get(name, one) for name, one in found.items())
        assert len(found) >= 2, at  # a name has no checksum
