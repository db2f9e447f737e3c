"""zstd, xz and bzip2: by their own frames where they have small ones, and otherwise from a copy."""

import bz2
import gzip
import lzma
import shutil
import struct
import subprocess
from types import SimpleNamespace

import pyarrow as pa
import pytest

from rowfeed import DataError, DataWarning
from rowfeed.storage import cache
from rowfeed.storage.files import local_file
from rowfeed.storage.packed import frames
from rowfeed.storage.packed.file import readable_text
from tests.storage.packed.writers import KINDS, assert_reads_as, pieces, text_of
from tests.storage.test_unpacking import PACKERS

NO_OTHER_WARNING = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
TEXT = text_of("numbers", 400_000)
SKIPPABLE = struct.pack("<II", 0x184D2A5E, 3) + b"abc"


def joined(pack, between=b""):
    return lambda text: b"".join(pack(piece) + between for piece in pieces(text, 30_000))


def zstd_streamed(text):
    """Its frame has a window, and no size."""
    with pa.CompressedOutputStream(stored := pa.BufferOutputStream(), "zstd") as content:
        content.write(text)
    return stored.getvalue().to_pybytes()


def xz_in_blocks(text):
    if not shutil.which("xz"):
        pytest.skip("xz is not installed")
    command = ["xz", "-0", "-T2", "--block-size=30000"]
    return subprocess.run(command, input=text, capture_output=True, check=True).stdout


FRAMED = {
    "zstd frames": joined(PACKERS["zst"]),
    "seekable zstd": joined(zstd_streamed, SKIPPABLE),
    "xz streams": joined(lambda text: lzma.compress(text, preset=0), bytes(8)),
    "xz blocks": xz_in_blocks,
    "bzip2 blocks": lambda text: bz2.compress(text, 1),
    "bzip2 streams": joined(bz2.compress),
}
UNFRAMED = {
    "zstd": PACKERS["zst"],
    "xz": lzma.compress,
    "zip": PACKERS["zip"],
    "zstd, small frames first": lambda text: (
        FRAMED["zstd frames"](text[:70_000]) + zstd_streamed(text[70_000:])
    ),
    "xz, a small stream first": lambda text: lzma.compress(text[:999]) + lzma.compress(text[999:]),
    "bzip2 with padding": joined(bz2.compress, bytes(4)),
}


@pytest.fixture(autouse=True)
def small_frames(monkeypatch):
    monkeypatch.setattr(frames, "MOST_FRAME_BYTES", 150_000)


def cached_bytes():
    return sum(entry.bytes for entry in cache.entries())


@pytest.mark.long
@NO_OTHER_WARNING
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "repeats"])
@pytest.mark.parametrize("name", FRAMED)
def test_own_frames_are_read_in_place(write, name, kind):
    text = text_of(kind, 250_000)
    file = assert_reads_as(write(FRAMED[name](text)), text)
    assert len(file.span_starts(0, file.size)) > 2
    assert cached_bytes() < 5000 or kind == "long lines"


@NO_OTHER_WARNING
@pytest.mark.parametrize("name", UNFRAMED)
def test_otherwise_a_small_copy_is_made_once_and_said_so(write, name):
    path = write(UNFRAMED[name](TEXT))
    with pytest.warns(DataWarning, match="a copy of about its size"):
        assert_reads_as(path, TEXT)
    assert cached_bytes() < 1.5 * path.stat().st_size
    assert_reads_as(path, TEXT)


def test_another_encoding_is_copied_as_utf8(write):
    text = "数据,1\n" * 9000
    with pytest.warns(DataWarning, match="a copy"):
        assert_reads_as(write(gzip.compress(text.encode("gbk"))), text.encode(), "gbk")


def test_room_for_a_copy_is_checked_first(write, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match=r"Copying .* needs .*ROWFEED_CACHE"):
        assert_reads_as(write(lzma.compress(TEXT)), TEXT)


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize(
    ("name", "damage"),
    [(name, damage) for name in FRAMED for damage in ("cut", "later header")]
    + [(name, "late byte") for name in FRAMED if "zstd" not in name],  # pyarrow writes no checksum
)
def test_damage_after_good_frames_is_refused(write, name, damage):
    stored = FRAMED[name](TEXT[:200_000])
    late = len(stored) - 500
    ending = {
        "cut": stored[:late],
        "late byte": stored[:late] + bytes([stored[late] ^ 1]) + stored[late + 1 :],
        "later header": b"?" + stored[1:],
    }
    with pytest.raises(DataError, match="damaged or cut short"):
        readable_text(local_file(write(stored + ending[damage]))).size  # noqa: B018
