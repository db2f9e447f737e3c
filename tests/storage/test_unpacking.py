import bz2
import gzip
import io
import lzma
import shutil
import tarfile
import zipfile
from types import SimpleNamespace

import pyarrow as pa
import pytest

from rowfeed import DataError, DataWarning
from rowfeed.storage import cache
from rowfeed.storage.files import local_file
from rowfeed.storage.unpacking import as_utf8, open_sequential, plain_suffix, readable_in_place

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")

TEXT = "".join(f"{number},数据\n" for number in range(3000)).encode()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("a.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"d/": "", "d/a.csv": data, "d/.DS_Store": "x", "__MACOSX/d/._a.csv": "x"}),
}


def content_of(path, encoding=None):
    copy = readable_in_place(local_file(path), encoding)
    assert copy.name == str(path)
    with open_sequential(local_file(path), encoding) as stream:
        content = stream.read()
    assert content == copy.read(0, copy.size).tobytes()
    return content


@pytest.mark.parametrize("kind", PACKERS)
def test_each_packing_gives_the_content(write, kind):
    assert content_of(write(PACKERS[kind](TEXT), f"a.csv.{kind}")) == TEXT
    assert plain_suffix(f"a.CSV.{kind}") == ".csv"


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zst"])
def test_joined_members_are_all_read(write, kind):
    assert content_of(write(PACKERS[kind](TEXT[:999]) + PACKERS[kind](TEXT[999:]))) == TEXT


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zst"])
def test_a_later_member_that_is_damaged_is_refused(write, kind):
    with pytest.raises(DataError, match="damaged or cut short"):
        content_of(write(PACKERS[kind](TEXT[:999]) + b"?" + PACKERS[kind](TEXT[999:])[1:]))


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz"])
def test_padding_between_members_is_passed_over(write, kind):
    assert content_of(write(PACKERS[kind](TEXT[:999]) + bytes(8) + PACKERS[kind](TEXT[999:]))) == TEXT


@pytest.mark.parametrize("kind", PACKERS)
def test_a_cut_file_is_refused_and_not_cached(write, kind):
    packed = PACKERS[kind](TEXT)
    with pytest.raises(DataError, match="damaged or cut short"):
        content_of(write(packed[: len(packed) // 2]))
    assert cache.entries() == []


def test_a_plain_file_with_a_packed_name_is_read_in_place(write):
    file = local_file(write(TEXT, "a.csv.gz"))
    assert readable_in_place(file, "utf-8-sig") is file


def test_unpacking_happens_once_and_says_so(write, recwarn):
    path = write(gzip.compress(TEXT))
    copies = [readable_in_place(local_file(path)) for _ in range(2)]
    assert [warning.category for warning in recwarn] == [DataWarning]
    assert content_of(write(gzip.compress(b"new"))) == b"new"
    with pytest.raises(DataError, match="changed since"):
        copies[0].check_unchanged()


def test_room_is_checked_before_writing(write, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=len(TEXT) - 1))
    with pytest.raises(OSError, match=r"Unpacking .* needs"):
        content_of(write(gzip.compress(TEXT)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": "1", "b.csv": "2"}), r'holds "a\.csv", "b\.csv"'),
        (zipped({}), "holds none"),
        (zipped({"xl/workbook.xml": "", "[Content_Types].xml": ""}), "Save the sheet as CSV"),
        (tarred(TEXT), "tar archive"),
    ],
    ids=["two files", "no file", "workbook", "tar"],
)
def test_other_archives_are_named(write, content, message):
    with pytest.raises(DataError, match=message):
        content_of(write(content))


@pytest.mark.parametrize(
    ("encoding", "text"), [("gbk", "数据\n"), ("cp1252", "café €\n"), ("utf-16", "数据😀\n")]
)
def test_other_encodings_become_utf8(write, encoding, text):
    assert content_of(write(text.encode(encoding)), encoding) == text.encode()
    assert content_of(write(gzip.compress(text.encode(encoding)), "a.gz"), encoding) == text.encode()


@pytest.mark.parametrize("piece", [1, 3, 7, 1000])
@pytest.mark.parametrize(
    ("encoding", "content"),
    [
        ("gbk", "数据\n数据\n数".encode("gbk") + b"\xff\xff\n"),
        ("gbk", "数据\r数据\r数".encode("gbk")[:-1]),
        ("utf-16", "\ufeff上\n上\n".encode("utf-16-be") + b"\xdc\x00\x00\n"),
    ],
)
def test_bytes_that_do_not_decode_give_their_line(encoding, content, piece):
    pieces = [content[start : start + piece] for start in range(0, len(content), piece)]
    with pytest.raises(DataError, match="encoding=") as caught:
        list(as_utf8(pieces, encoding, "a.csv"))
    assert caught.value.line == 3


@pytest.mark.parametrize("encoding", ["utf-16", "klingon", "hex"])
def test_a_wrong_encoding_names_the_option(write, encoding):
    with pytest.raises(ValueError, match="encoding="):
        content_of(write("a,b\n"), encoding)
