import gzip
import struct
from itertools import pairwise

import fsspec
import numpy as np
import pytest

import rowfeed as rf
from tests.formats.tokens.writing import documents_of, joined, some_documents, write_flat, write_megatron

SEQUENCES = some_documents(6)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64"])
def test_the_index_gives_the_type_and_the_documents(tmp_path, dtype):
    assert documents_of(rf.read_tokens(write_megatron(tmp_path / "a", SEQUENCES, dtype=dtype))) == SEQUENCES


@pytest.mark.parametrize("read", [rf.read, rf.read_tokens])
@pytest.mark.parametrize("name", ["web.v1", "web.v1.bin", "web.v1.idx", "web*", "*.idx", "."])
def test_a_pair_goes_by_either_name_or_its_prefix(tmp_path, read, name):
    write_megatron(tmp_path / "web.v1", SEQUENCES)
    assert documents_of(read(tmp_path / name)) == SEQUENCES


@pytest.mark.parametrize(
    ("firsts", "edges"),
    [
        ([0, 2, 2, 5, 6], [0, 2, 2, 5, 6]),
        ([0, 6], [0, 6]),
        ([0, 4], [0, 4, 6]),
        ([0], range(7)),
        (None, range(7)),
    ],
)
def test_a_document_may_have_any_number_of_sequences(tmp_path, firsts, edges):
    data = rf.read_tokens(write_megatron(tmp_path / "a", SEQUENCES, firsts, has_documents=bool(firsts)))
    assert documents_of(data) == [joined(SEQUENCES[a:b]) for a, b in pairwise(edges)]


def test_a_long_index_is_read_in_runs(tmp_path):
    prefix = write_megatron(tmp_path / "a", [[5, 6], [7]] * 300_000, range(0, 600_001, 2))
    table = rf.read_tokens(prefix).origin.table
    assert table.token_counts(np.arange(len(table))).tolist() == [3] * 300_000


def test_shards_may_differ_in_type_and_lie_beside_megatrons_own_orders(tmp_path):
    write_megatron(tmp_path / "a", SEQUENCES[:2])
    write_megatron(tmp_path / "b", [])
    write_megatron(tmp_path / "c", [[70_000, 1]], dtype="int32")
    np.save(tmp_path / "a_shuffle_idx.npy", np.arange(5))
    data = rf.read_tokens(tmp_path, eos=5)
    assert (documents_of(data), data.schema.text.end_id) == ([*SEQUENCES[:2], [70_000, 1]], 5)


def test_a_shard_that_lacks_its_index_is_named(tmp_path):
    write_megatron(tmp_path / "a", SEQUENCES)
    write_flat(tmp_path / "d.bin", [5])
    with pytest.raises(rf.DataError, match=r"has an index, and .*d\.bin is one run"):
        rf.read_tokens(tmp_path, dtype="uint16")


def test_a_pair_may_be_remote_or_compressed(tmp_path, write):
    prefix = write_megatron(tmp_path / "a", SEQUENCES)
    for suffix in (".bin", ".idx"):
        fsspec.filesystem("memory").pipe(
            f"/{tmp_path.name}/a{suffix}", prefix.with_suffix(suffix).read_bytes()
        )
    for name in ("", "/a", "/a.bin", "/a.idx"):
        assert documents_of(rf.read_tokens(f"memory://{tmp_path.name}{name}")) == SEQUENCES
    write(gzip.compress(prefix.with_suffix(".bin").read_bytes()), "packed/a.bin.gz")
    folder = write(prefix.with_suffix(".idx").read_bytes(), "packed/a.idx").parent
    with pytest.warns(rf.DataWarning, match="unpacked once"):
        assert documents_of(rf.read_tokens(folder)) == SEQUENCES


def replaced(at, form, value):
    return lambda stored: stored[:at] + struct.pack(form, value) + stored[at + struct.calcsize(form) :]


@pytest.mark.parametrize(
    ("suffix", "damage", "problem"),
    [
        (".bin", lambda stored: stored[:-2], r"a\.bin: its index, .*a\.idx, describes .* cut short"),
        (".bin", lambda stored: stored + stored, "different data sets"),
        (".idx", lambda stored: stored[:-8], "the index needs .* cut short"),
        (".idx", lambda stored: stored[:-64], "the index needs .* cut short"),
        (".idx", lambda stored: stored[:20], "within its header"),
        (".idx", lambda stored: stored + bytes(6), "multimodal"),
        (".idx", lambda stored: b"TNTIDX\0\0" + stored, "dataset-impl mmap"),
        (".idx", lambda stored: stored[1:], "not the index of a Megatron"),
        (".idx", replaced(9, "<Q", 2), "version 2"),
        (".idx", replaced(17, "B", 77), "type code 77"),
        (".idx", replaced(17, "B", 6), "holds float64"),
        (".idx", replaced(18, "<Q", 2**60), "the index needs"),
        (".idx", replaced(34 + 24 + 16, "<q", 0), "sequence 2 does not start"),
        (".idx", replaced(34 + 72, "<q", 1), "out of order"),
        (".idx", replaced(34 + 72 + 16, "<q", 0), "out of order"),
        (".idx", replaced(34 + 72 + 48, "<q", 7), "out of order"),
    ],
)
def test_a_cut_or_mismatched_pair_is_an_error(tmp_path, suffix, damage, problem):
    path = write_megatron(tmp_path / "a", SEQUENCES).with_suffix(suffix)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(rf.DataError, match=problem):
        rf.read_tokens(tmp_path / "a")


def test_half_a_pair_is_named(tmp_path):
    prefix = write_megatron(tmp_path / "a", SEQUENCES)
    with pytest.raises(rf.DataError, match='its ids are uint16, and dtype= is "int32"'):
        rf.read_tokens(prefix, dtype="int32")
    prefix.with_suffix(".bin").rename(tmp_path / "b.bin")
    with pytest.raises(rf.DataError, match=r"no \.bin file of the same name"):
        rf.read_tokens(prefix)
    with pytest.raises(rf.DataError, match=r"no \.idx file lies beside it"):
        rf.read(tmp_path / "b.bin")
