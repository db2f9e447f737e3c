"""Compressed files of several streams, through the readers."""

import bz2
import gzip
import lzma

import pytest
import torch

import rowfeed as rf

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*a copy of about its size"),
    pytest.mark.parametrize("streaming", [False, True], ids=["indexed", "streamed"]),
]
FIRST, SECOND = (b"".join(b"%d.5\n" % n for n in part) for part in (range(50), range(50, 100)))


def values(path, **options):
    return torch.cat(list(rf.Loader(rf.read_csv(path, header=False, **options), 64))).flatten().tolist()


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, gzip.compress], ids=["bz2", "xz", "gz"])
@pytest.mark.parametrize("at", [0, 30])
def test_a_damaged_second_stream_is_an_error(write, pack, at, streaming):
    second = bytearray(pack(SECOND))
    second[at] ^= 0xFF
    with pytest.raises(rf.DataError, match="damaged or cut short"):
        values(write(pack(FIRST) + second), streaming=streaming, on_error="skip")


@pytest.mark.parametrize(
    ("pack", "padding"), [(lzma.compress, 4), (lzma.compress, 2 << 20), (bz2.compress, 512)]
)
def test_padding_does_not_end_the_file(write, pack, padding, streaming):
    path = write(pack(FIRST) + bytes(padding) + pack(SECOND) + bytes(padding))
    assert values(path, streaming=streaming) == [n + 0.5 for n in range(100)]
