"""How compressed files end, and packings that are rare: indexed, streamed and piped."""

import gzip
import lzma
import os
import threading
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
import torch

import rowfeed as rf
from tests.storage.packed.writers import bgzipped

pytestmark = [
    pytest.mark.filterwarnings("error::rowfeed.DataWarning"),
    pytest.mark.filterwarnings("ignore:.*(a copy of about its size|cannot be read in place)"),
]
FIRST, SECOND = (b"".join(b"%d.5\n" % n for n in part) for part in (range(5000), range(5000, 10_000)))
VALUES = [n + 0.5 for n in range(10_000)]
END_BYTES = 28


@pytest.fixture(params=["indexed", "streamed", "piped"])
def values(request, tmp_path):
    path = tmp_path / "a.csv.gz"

    def fill(content):
        with suppress(BrokenPipeError):
            path.write_bytes(content)

    def read(content):
        if request.param == "piped":
            if not hasattr(os, "mkfifo"):
                pytest.skip("there are no named pipes")
            path.unlink(missing_ok=True)
            os.mkfifo(path)
            threading.Thread(target=fill, args=(content,), daemon=True).start()
        elif not path.exists():
            fill(content)
        data = rf.read_csv(path, header=False, streaming=request.param != "indexed")
        return torch.cat(list(rf.Loader(data, 4096))).flatten().tolist()

    return read


@pytest.mark.parametrize("padding", [b"", bytes(512), b"\n"], ids=["none", "zeros", "line end"])
def test_whole_bgzf_is_not_doubted(values, padding):
    assert values(bgzipped(FIRST) + bgzipped(SECOND) + padding) == VALUES


@pytest.mark.parametrize("padding", [0, 512])
def test_bgzf_that_is_cut_between_blocks_is_named_each_time(values, padding):
    for _ in range(2):
        with pytest.warns(rf.DataWarning, match=r"a\.csv\.gz: .*BGZF.*cut short"):
            assert values(bgzipped(FIRST + SECOND)[:-END_BYTES] + bytes(padding)) == VALUES


def test_an_array_in_cut_bgzf_is_doubted_too(write, tmp_path):
    np.save(tmp_path / "a.npy", np.ones(3))
    path = write(bgzipped((tmp_path / "a.npy").read_bytes())[:-END_BYTES], "a.npy.bgz")
    for _ in range(2):
        with pytest.warns(rf.DataWarning, match="BGZF"):
            rf.read_npy(path)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"], ids=["lf", "crlf"])
def test_a_line_end_after_gzip_is_padding(values, end):
    assert values(gzip.compress(FIRST) + end + gzip.compress(SECOND) + end) == VALUES


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress])
def test_other_bytes_after_the_end_are_shown(values, pack):
    with pytest.raises(rf.DataError, match=r'other bytes follow the end of the data: "<html>'):
        values(pack(FIRST) + b"\n<html>Thank you</html>")


PACKERS = {
    "zstd": lambda text: pa.compress(text, "zstd", asbytes=True),
    "lz4": lambda text: pa.compress(text, "lz4", asbytes=True),
    "lzma": lambda text: lzma.compress(text, lzma.FORMAT_ALONE),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_joined_frames_are_read(values, kind):
    assert values(PACKERS[kind](FIRST) + PACKERS[kind](SECOND)) == VALUES


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize("lost", [3, 1000])
def test_a_cut_frame_is_refused(values, kind, lost):
    with pytest.raises(rf.DataError, match=f"{kind} data is damaged or cut short"):
        values(PACKERS[kind](FIRST)[:-lost])


def test_a_folder_gives_them_unless_by_the_old_rules(write, tmp_path):
    write(FIRST, "a.csv"), write(PACKERS["lz4"](SECOND), "b.csv.lz4")
    assert len(rf.read_csv(tmp_path, header=False)) == 10_000
    assert len(rf.read_csv(tmp_path, header=False, compat="0.1")) == 5000


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"\x1f\x9d\x90", "compress"),
        (b"LZIP\1", "lzip"),
        (b"\x89LZO\0", "lzop"),
        (b"\xff\6\0\0sNaPpY", "Snappy"),
    ],
)
def test_other_packings_are_named(values, start, name):
    with pytest.raises(rf.DataError, match=f"packed with {name}, .*Unpack it"):
        values(start + bytes(range(256)))


def test_a_long_zstd_window_is_named(values):
    header, block = b"\x28\xb5\x2f\xfd\0" + bytes([31 - 10 << 3]), (len(FIRST) << 3 | 1).to_bytes(3, "little")
    with pytest.raises(rf.DataError, match=r"window of over 128 MiB.*zstd -d --long=31"):
        values(header + block + FIRST)
