"""Walking a tar's headers. The oracle is Python's `tarfile`."""

import io
import random
import shutil
import subprocess
import tarfile
from contextlib import suppress

import pytest

from rowfeed import DataError
from rowfeed.storage.archives.tar import (
    DEAD_LINK,
    SPARSE,
    content_of,
    members_of,
    opened_tar,
    read_in_order,
    tar_members,
)
from rowfeed.storage.files import find_files, local_file
from tests.formats.tar.writing import write_tar

MEMBERS = {
    "empty.txt": b"",
    "block.bin": b"b" * 512,
    f"{'folder/' * 18}long.txt": b"long",
    "蚂蚁 é.txt": b"a" * 40_000,
    "zeros.bin": bytes(2048),
}


def contents(path):
    with opened_tar(local_file(path)) as read:
        return {one.name: content_of(one, read, "a.tar") for one in tar_members(read, "a.tar")}


def names_in(stored):
    return [one.name for one in tar_members(read_in_order(io.BytesIO(stored)), "a.tar")]


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tar.xz"])
@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_each_format_gives_its_members(tmp_path, form, suffix):
    given = {f"./{name}": content for name, content in MEMBERS.items()}
    assert contents(write_tar(tmp_path / f"a{suffix}", given, form)) == MEMBERS


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_sizes_past_8_gib(form):
    info = tarfile.TarInfo("huge")
    info.size = 9 << 30
    first = next(tar_members(read_in_order(io.BytesIO(info.tobuf(form))), "a.tar"))
    assert (first.name, first.size) == ("huge", 9 << 30)


def test_links_are_followed_or_have_a_problem(tmp_path):
    links = {
        "a/hard": (tarfile.LNKTYPE, "a/file"),
        "b/soft": (tarfile.SYMTYPE, "../a/hard"),
        "dead": (tarfile.SYMTYPE, "nothing"),
        "loop": (tarfile.SYMTYPE, "loop"),
    }
    found = members_of(local_file(write_tar(tmp_path / "a.tar", {**links, "a/file": b"abc"})))
    assert found["a/hard"][1:3] == found["b/soft"][1:3] == found["a/file"][1:3]
    assert found["dead"].problem == found["loop"].problem == DEAD_LINK


@pytest.mark.parametrize("form", ["gnu", "posix"])
def test_a_sparse_member_has_a_problem_and_the_next_is_found(tmp_path, form):
    if not shutil.which("tar") or b"GNU" not in subprocess.check_output(["tar", "--version"]):
        pytest.skip("GNU tar is not installed")
    with open(tmp_path / "holes", "wb") as file:
        for part in range(30):
            file.seek(part << 16)
            file.write(b"x")
    (tmp_path / "next").write_bytes(b"next")
    options = [f"--format={form}", "--sparse", "--hole-detection=raw"]
    subprocess.run(["tar", *options, "-cf", "a.tar", "holes", "next"], cwd=tmp_path, check=True)
    if not tarfile.is_tarfile(path := tmp_path / "a.tar") or path.stat().st_size > 1 << 20:
        pytest.skip("this file system keeps no holes")
    assert members_of(local_file(path))["holes"].problem == SPARSE
    assert contents(path)["next"] == b"next"


def test_a_cut_at_any_block_or_within_one_is_an_error(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"a.bin": b"a" * 700, "zeros.bin": bytes(1500), "b.txt": b"b"})
    whole, end = path.read_bytes(), members_of(local_file(path))["b.txt"].after
    for size in range(0, end + 512, 128):
        path.write_bytes(whole[:size])
        for walk in (lambda: members_of(local_file(path)), lambda: names_in(path.read_bytes())):
            with pytest.raises(DataError, match=r"a\.tar: the tar data is damaged or cut short"):
                walk()


def test_joined_tars_give_all_members_and_wiped_headers_are_damage(tmp_path):
    first, second = (write_tar(tmp_path / name, {name: b"x" * 5000}).read_bytes() for name in "ab")
    assert names_in(first + second) == ["a", "b"]
    with pytest.raises(DataError, match="no header"):
        names_in(first + bytes(1536) + second[1536:])


def test_any_changed_bytes_give_members_or_a_data_error(tmp_path):
    whole, draw = (
        write_tar(tmp_path / "a.tar", {**MEMBERS, "蚂蚁 é.txt": b"a"}).read_bytes(),
        random.Random(0),
    )
    refused = 400
    for _ in range(400):
        changed = bytearray(whole)
        for _ in range(3):
            changed[draw.randrange(7000)] = draw.choice(b"\0 -09=\n\xff")
        with suppress(DataError):
            refused -= len(names_in(bytes(changed))) == len(MEMBERS)
    assert 200 < refused < 400


@pytest.mark.parametrize(
    ("size", "count", "most_requests", "share"), [(20_000, 200, 8, 1), (1 << 20, 8, 10, 0.02)]
)
def test_a_server_is_asked_little(tmp_path, server, size, count, most_requests, share):
    path = write_tar(tmp_path / "a.tar", {f"{n}.jpg": bytes(size) for n in range(count)})
    (file,) = find_files(server.url("a.tar"))
    server.requests = server.bytes_sent = 0
    assert len(members_of(file)) == count
    assert server.requests <= most_requests
    assert server.bytes_sent <= share * path.stat().st_size
