import gzip
import io
import multiprocessing
import os
import pickle
import tarfile
import zipfile

import numpy as np
import psutil
import pytest
from PIL import Image

import rowfeed as rf
from rowfeed.storage.files import find_files
from tests.storage.remote.rows import csv_text, numbers, rows_at

pytestmark = pytest.mark.filterwarnings("ignore:A compressed .* cannot be read in place")

ZIPS = {"stored": zipfile.ZIP_STORED, "deflated": zipfile.ZIP_DEFLATED, "lzma": zipfile.ZIP_LZMA}


def archive(path, kind, members):
    """Returns its protocol."""
    if kind in ZIPS:
        with zipfile.ZipFile(path, "w", ZIPS[kind]) as file:
            for name, content in members.items():
                file.writestr(name, content)
        return "zip"
    with tarfile.open(path, "w:" + kind.partition(".")[2]) as file:
        for name, content in members.items():
            info, content = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            info.size = len(content)
            file.addfile(info, io.BytesIO(content))
    return "tar"


def array(start, stop):
    np.save(content := io.BytesIO(), np.arange(start, stop, dtype="f4").repeat(8).reshape(-1, 8))
    return content.getvalue()


def picture(shade):
    Image.new("L", (4, 4), shade).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.fixture(params=["stored", "deflated", "tar", "tar.gz"])
def packed(request, tmp_path):
    """`packed(members)` writes an archive, and returns what makes the URL of a path in it."""

    def write(members, name="a"):
        path = tmp_path / f"{name}.{'zip' if request.param in ZIPS else request.param}"
        protocol = archive(path, request.param, members)
        return lambda inner, outer=f"{tmp_path}/": f"{protocol}://{inner}::{outer}{path.name}"

    return write


@pytest.mark.parametrize("link", ["", "simplecache::"])
def test_a_shuffled_epoch_of_several_members_has_each_row_once(packed, link):
    at = packed({"0.npy": array(0, 40_000), "1.npy": array(40_000, 41_000), "2.npy": array(41_000, 80_000)})
    data = pickle.loads(pickle.dumps(rf.read_npy(link + at("*.npy"))))
    assert numbers(data) == list(range(80_000))


def test_images_of_several_archives(packed, tmp_path):
    one, other = (packed({f"{n}.png": picture(n + more) for n in range(60)}, f"a{more}") for more in (0, 60))
    for shade in range(120):
        (tmp_path / f"{shade}.png").write_bytes(picture(shade))
    far = rf.read_images([at(f"{n}.png") for at in (one, other) for n in range(60)], size=4)
    near = rf.read_images([tmp_path / f"{shade}.png" for shade in range(120)], size=4)
    assert [batch.tolist() for batch in rf.Loader(far, 16, shuffle=True)] == [
        batch.tolist() for batch in rf.Loader(near, 16, shuffle=True)
    ]


def test_folders_and_globs(packed):
    names = ["./d/a.csv", "./d/e/b.csv", "./c.csv", "./d/.f.csv", "./__MACOSX/d/a.csv"]
    at = packed({name: csv_text([number]) for number, name in enumerate(names)})
    wanted = {"": [0, 1, 2], "d": [0, 1], "d/*.csv": [0], "**/b.csv": [1], "./c.csv": [2], "/d/e/": [1]}
    assert {path: rows_at(at(path)) for path in wanted} == wanted
    for absent in ("x.csv", "x/*.csv"):
        with pytest.raises(FileNotFoundError):
            rows_at(at(absent))


@pytest.mark.parametrize("link", ["", "simplecache::"])
def test_a_replaced_archive_is_read_anew(packed, link):
    for count in (10, 30):
        assert rows_at(link + packed({"a.csv": csv_text(range(count))})("a.csv")) == list(range(count))


def test_an_archive_that_is_replaced_while_it_is_open_is_an_error(tmp_path):
    archive(tmp_path / "a.zip", "stored", {"a.csv": csv_text(range(10))})
    data = rf.read_csv(f"zip://a.csv::{tmp_path}/a.zip")
    archive(tmp_path / "a.zip", "stored", {"a.csv": csv_text(range(10, 30))})
    with pytest.raises(rf.DataError, match="changed since"):
        numbers(data)


@pytest.mark.skipif(os.name == "nt", reason="no descriptors to count")
def test_members_hold_no_descriptors(packed):
    at, before = packed({f"{n}.csv": csv_text([n]) for n in range(100)}), psutil.Process().num_fds()
    data = rf.read_csv(at("*.csv"), standardize=False)
    assert numbers(data) == list(range(100))
    assert psutil.Process().num_fds() < before + 10


def test_an_archive_in_a_store_is_fetched_about_once(packed, plain, tmp_path):
    np.save(content := io.BytesIO(), values := np.random.default_rng(0).random((100_000, 8), "f4"))
    at = packed({"x.npy": content.getvalue()})
    data = rf.read_npy(at("x.npy", f"plain://{tmp_path}/"))
    assert len(numbers(data)) == len(values)
    assert 0.8 * values.nbytes < plain.server.fetched < 1.2 * values.nbytes


def test_options_reach_the_store_of_an_archive_within_an_archive(s3, tmp_path):
    archive(tmp_path / "in.zip", "lzma", {"a.csv": csv_text(range(10))})
    archive(s3.folder / "out.tar", "tar", {"in.zip": (tmp_path / "in.zip").read_bytes()})
    assert rows_at(f"zip://a.csv::tar://in.zip::{s3.url}/out.tar", {"s3": s3.options}) == list(range(10))


@pytest.mark.parametrize("refused", range(1, 3))
def test_a_failure_of_the_store_is_not_taken_for_damage(packed, server, refused):
    at = packed({"a.csv": csv_text(range(10))})
    server.faults.extend([None] * refused + [403] * 100)
    with pytest.raises(PermissionError):
        rows_at(at("a.csv", server.url()))


def test_links_in_a_tar_are_followed(tmp_path):
    archive(path := tmp_path / "a.tar", "tar", {"d/a.csv": csv_text([1])})
    with tarfile.open(path, "a") as file:
        for name, kind, target in [
            ("e/hard.csv", tarfile.LNKTYPE, "d/a.csv"),
            ("e/soft.csv", tarfile.SYMTYPE, "../d/a.csv"),
            ("f/ring.csv", tarfile.SYMTYPE, "ring.csv"),
        ]:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            file.addfile(info)
    assert rows_at(f"tar://e::{path}") == [1, 1]
    with pytest.raises(rf.DataError, match=r"ring\.csv.*links to"):
        rows_at(f"tar://f::{path}")


@pytest.mark.parametrize("squeeze", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "harm", [lambda b: b[:1024], lambda b: b[:1100], lambda b: b[:1030] + b"?" + b[1031:]]
)
def test_a_tar_that_is_cut_or_damaged_between_members_is_an_error(tmp_path, harm, squeeze):
    archive(path := tmp_path / "a.tar", "tar", {"a.csv": csv_text([1]), "b.csv": csv_text([2])})
    path.write_bytes(squeeze(harm(path.read_bytes())))
    with pytest.raises(rf.DataError, match="damaged or cut short"):
        rows_at(f"tar://*.csv::{path}")


@pytest.mark.parametrize("rows", [100, 40_000])
def test_a_damaged_member_of_a_zip_is_an_error(tmp_path, rows):
    archive(path := tmp_path / "a.zip", "deflated", {"a.npy": array(0, rows)})
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(rf.DataError, match=r"a\.npy.*damaged"):
        rf.read_npy(f"zip://a.npy::{path}")


def head_of(file, sender):
    try:
        sender.send(file.head(2))
    except ValueError as error:
        sender.send(str(error))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_an_archive_that_is_given_as_an_open_file_is_not_shared_with_a_child(tmp_path):
    archive(path := tmp_path / "a.tar", "tar", {"x.npy": array(0, 40_000)})
    assert len(rf.read_npy("tar://x.npy", storage_options={"fo": str(path)})) == 40_000
    with open(path, "rb") as opened:
        assert numbers(rf.read_npy("tar://x.npy", storage_options={"fo": opened})) == list(range(40_000))
        (file,) = find_files("tar://x.npy", None, {"fo": opened})
        receiver, sender = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=head_of, args=(file, sender))
        child.start()
        assert receiver.poll(60) and "Give its path" in receiver.recv()
        child.join()


def test_a_members_own_suffix_tells_its_format(tmp_path):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "png")
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("t.tsv", "a\tb\n1\t2\n3\t4\n")
        for name in ("a/1.png", "b/2.png"):
            archive.writestr(name, picture.getvalue())
    assert rf.read(f"zip://t.tsv::{path}")[:].tolist() == [[1, 2], [3, 4]]
    assert len(rf.read_images(f"zip://*/*.png::{path}")) == 2
