"""The inflater and its entry points, against zlib."""

import gzip
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowfeed import DataError
from rowfeed.storage import cache
from rowfeed.storage.files import local_file
from rowfeed.storage.packed import gzip as framing
from rowfeed.storage.packed.file import readable_text
from tests.storage.packed.writers import (
    KINDS,
    assert_reads_as,
    bgzipped,
    deflated,
    in_one_block,
    member,
    text_of,
)

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")  # a copy would warn
TEXT = text_of("words", 200_000)

texts = st.builds(
    text_of, st.sampled_from(KINDS), st.sampled_from([0, 1, 300, 8192, 120_000]), st.integers(0, 9)
)
packings = st.fixed_dictionaries(
    {
        "level": st.integers(0, 9),
        "strategy": st.sampled_from([0, 0, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED]),
        "memory": st.sampled_from([1, 8, 9]),
        "flush": st.sampled_from(
            [zlib.Z_NO_FLUSH, zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH]
        ),
        "every": st.sampled_from([100, 8192, 50_000]),
    }
)
fields = st.sampled_from([b"", b"a.csv", b"x" * 3000])
headers = st.fixed_dictionaries(
    {"extra": fields, "name": fields, "comment": fields, "header_crc": st.booleans()}
)


@pytest.mark.long
@given(st.lists(st.tuples(texts, packings, headers, st.sampled_from([0, 0, 3, 512])), min_size=1, max_size=4))
def test_any_range_of_any_members_is_as_zlib_has_it(tmp_path_factory, members):
    path = tmp_path_factory.mktemp("gzip") / "a.gz"
    path.write_bytes(
        b"".join(
            member(text, deflated(text, **how), **header) + bytes(pad) for text, how, header, pad in members
        )
    )
    assert_reads_as(path, gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pack", [gzip.compress, bgzipped, in_one_block])
def test_each_writer_is_entered_every_span(write, monkeypatch, pack, kind, portable):
    monkeypatch.setattr(framing, "forced_portable", lambda: portable)
    text = text_of(kind, 200_000)
    file = assert_reads_as(write(pack(text)), text)
    assert np.diff([*file.span_starts(0, file.size), file.size]).max() < 2 * 8192


def test_a_member_for_each_line(write):
    assert_reads_as(write(b"".join(map(gzip.compress, TEXT[:40_000].splitlines(True)))), TEXT[:40_000])


def test_a_long_run_of_empty_blocks_or_of_padding(write):
    stored = member(TEXT, b"\0\0\0\xff\xff" * 300_000 + deflated(TEXT)) + bytes(3 << 20)
    assert_reads_as(write(stored * 2), TEXT * 2)


@given(st.sampled_from(KINDS), st.sampled_from([0, 1, 6]), st.data())
def test_damage_is_refused_wherever_zlib_refuses_it(tmp_path_factory, kind, level, data):
    text, path = text_of(kind, 30_000), tmp_path_factory.mktemp("gzip") / "a.gz"
    stored = bytearray(gzip.compress(text, level, mtime=0) * 2)
    places = st.integers(10, 120) | st.integers(10, len(stored) - 1)
    for place in data.draw(st.lists(places, min_size=1, max_size=3)):
        stored[place % len(stored)] ^= data.draw(st.integers(1, 255))
    path.write_bytes(stored[: data.draw(st.just(len(stored)) | places)])
    with suppress(OSError, EOFError, zlib.error):
        assert_reads_as(path, gzip.decompress(path.read_bytes()))
        return
    with pytest.raises(DataError, match="damaged or cut short"):
        readable_text(local_file(path)).size  # noqa: B018


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored[:-8] + bytes(4) + stored[-4:], "checksum"),
        (lambda stored: stored[:-1] + b"\1", "checksum"),
        (lambda stored: stored[:-1], "ends too soon"),
        (lambda stored: stored + b"1,2\n" * 9, "damaged"),
    ],
    ids=["crc", "size", "cut", "appended text"],
)
def test_a_wrong_end_is_refused_and_leaves_no_index(write, change, message):
    file = readable_text(local_file(write(change(gzip.compress(TEXT)))))
    for _ in range(2):
        with pytest.raises(DataError, match=message):
            list(file.chunks(0, 50_000))
    del file
    assert cache.entries() == []


def test_a_change_that_the_file_system_hides_is_an_error(write):
    path = write(gzip.compress(TEXT, 0))
    assert_reads_as(path, TEXT)
    version = local_file(path).version
    path.write_bytes(gzip.compress(TEXT[:99_999] + b"?" + TEXT[100_000:], 0))
    file = local_file(path)
    file.version = version
    with pytest.raises(DataError, match="has changed since it was scanned"):
        readable_text(file).read(99_999, 1)
