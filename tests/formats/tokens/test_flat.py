import gzip
import pickle
import shutil

import fsspec
import numpy as np
import pytest
import torch

import rowfeed as rf
from rowfeed.storage.local import LocalFile
from tests.formats.tokens.writing import documents_of, joined, some_documents, write_flat, write_llmc

IDS = np.random.default_rng(0).zipf(1.2, 20_000) % 50_257


@pytest.fixture
def bytes_read(monkeypatch):
    counts, read = [], LocalFile._read_into

    def counting(file, offsets, lengths, out):
        counts.extend(lengths.tolist() * (".bin" in file.name))
        return read(file, offsets, lengths, out)

    monkeypatch.setattr(LocalFile, "_read_into", counting)
    return counts


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", ">u2", "int32", "uint32", ">i8", "uint64"])
def test_documents_end_with_their_end_token(tmp_path, dtype):
    documents = [*some_documents(eos=2), [2], [7, 8]]
    data = rf.read_tokens(write_flat(tmp_path / "a.bin", joined(documents), dtype), dtype=dtype, eos=2)
    assert documents_of(data) == documents_of(pickle.loads(pickle.dumps(data))) == documents
    assert data.records([-1, 0]) == [{"input_ids": documents[-1]}, {"input_ids": documents[0]}]
    assert data.schema.text.end_id == 2


@pytest.mark.parametrize("dtype", [np.int32, torch.int32, np.dtype("int32")])
def test_a_type_may_be_numpys_or_torchs(tmp_path, dtype):
    assert documents_of(rf.read_tokens(write_flat(tmp_path / "a", [5, 6], "int32"), dtype=dtype)) == [[5, 6]]


def test_each_file_is_a_document_and_none_crosses_files(tmp_path):
    for name, ids in {"a": [5, 0, 6], "b": [], "c": [7, 0]}.items():
        write_flat(tmp_path / "shards" / f"{name}.bin", ids)
    (tmp_path / "shards" / "meta.json").write_text('{"vocab": 9}')
    for path in (tmp_path / "shards", tmp_path / "shards" / "*.bin"):
        assert documents_of(rf.read_tokens(path, dtype="uint16")) == [[5, 0, 6], [7, 0]]
        assert documents_of(rf.read_tokens(path, dtype="uint16", eos=0)) == [[5, 0], [6], [7, 0]]


def test_end_tokens_are_found_once_in_a_long_file(tmp_path, bytes_read):
    ids = np.random.default_rng(0).integers(0, 5000, 9_000_000)
    path = write_flat(tmp_path / "a.bin", ids)
    rf.read_tokens(path, dtype="uint16")
    assert sum(bytes_read) < 0.03 * path.stat().st_size
    rf.read_tokens(path, dtype="uint16", eos=0)
    bytes_read.clear()
    data = rf.read_tokens(path, dtype="uint16", eos=0)
    assert sum(bytes_read) < 0.05 * path.stat().st_size
    counts = data.origin.table.token_counts(np.arange(len(data)))
    assert np.cumsum(counts).tolist() == [*(np.flatnonzero(ids == 0) + 1), len(ids)]


@pytest.mark.parametrize("seed", range(4))
def test_spans_may_overlap_be_empty_and_come_in_any_order(tmp_path, seed):
    random, shards = np.random.default_rng(seed), [IDS[:9000], IDS[9000:9050], IDS[9050:]]
    for number, (ids, dtype) in enumerate(zip(shards, ("<u2", ">i4", "<u2" if seed else "<u8"), strict=True)):
        np.save(tmp_path / f"{number}.npy", ids.astype(dtype))
    table = rf.read_tokens(tmp_path).origin.table
    rows = np.sort(random.integers(0, 3, 60))
    starts = random.integers(0, table.token_counts(rows))
    counts = random.integers(0, np.minimum(table.token_counts(rows) - starts, 10**seed) + 1)
    wanted = [shards[row][start:][:count] for row, start, count in zip(rows, starts, counts, strict=True)]
    assert table.token_spans(rows, starts, counts).tolist() == joined(wanted)


def test_neighbouring_spans_are_one_read(tmp_path, bytes_read):
    table = rf.read_tokens(write_flat(tmp_path / "a.bin", IDS), dtype="uint16").origin.table
    bytes_read.clear()
    found = table.token_spans(np.zeros(10, np.int64), np.arange(10) * 100, np.full(10, 101))
    assert (bytes_read, found.dtype) == ([2002], np.uint16)


@pytest.mark.parametrize(("magic", "dtype"), [(20240520, "<u2"), (20240801, "<u4"), (20240520, "<u4")])
def test_llmcs_header_is_not_tokens(tmp_path, magic, dtype):
    path = write_llmc(tmp_path / "a.bin", [5, 6, 7], magic, dtype)
    assert documents_of(rf.read(path)) == documents_of(rf.read_tokens(path, dtype=dtype)) == [[5, 6, 7]]
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(rf.DataError, match=r"header counts 3 tokens.*cut short"):
        rf.read_tokens(path)


@pytest.mark.parametrize("dtype", ["<u2", ">u2", ">i8"])
def test_npy_is_a_run_or_has_a_document_in_each_row(tmp_path, dtype):
    np.save(tmp_path / "run.npy", np.array([5, 1, 6], dtype))
    assert documents_of(rf.read_tokens(tmp_path / "run.npy", eos=1)) == [[5, 1], [6]]
    np.save(tmp_path / "rows-a.npy", np.array([[1, 2], [3, 4]], dtype))
    np.save(tmp_path / "rows-b.npy", np.zeros((0, 9), dtype))
    np.save(tmp_path / "rows-c.npy", np.array([[5, 1, 7]], dtype))
    assert documents_of(rf.read_tokens(tmp_path / "rows-*", eos=1)) == [[1, 2], [3, 4], [5, 1, 7]]
    with pytest.raises(rf.DataError, match=r"has a document in each row, and .*run\.npy is one run"):
        rf.read_tokens(tmp_path)


def test_a_bare_file_may_be_named_npy(tmp_path):
    assert documents_of(rf.read_tokens(write_flat(tmp_path / "a.npy", [5, 6]), dtype="uint16")) == [[5, 6]]


@pytest.mark.parametrize(
    ("array", "problem"),
    [
        (np.zeros(4, "float32"), "whole numbers, and this file holds float32"),
        (np.zeros((2, 2, 2), "uint16"), r"shape \(2, 2, 2\)"),
        (np.zeros((2, 3), "uint16").T, "ascontiguousarray"),
        (np.zeros(4, "int32"), 'its ids are int32, and dtype= is "uint16"'),
        (np.zeros(0, "uint16"), "no tokens"),
    ],
)
def test_an_array_that_is_no_tokens_is_refused(tmp_path, array, problem):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(rf.DataError, match=problem):
        rf.read_tokens(tmp_path / "a.npy", dtype="uint16")


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("uint32", "uint16"),
        ("int64", "uint16"),
        ("int64", "uint32"),
        ("uint16", "uint32"),
        ("uint16", "int64"),
        ("uint32", "int64"),
        ("uint16", "int16"),
    ],
)
def test_a_wrong_type_is_named_with_the_right_one(tmp_path, written, given):
    path = write_flat(tmp_path / "a.bin", IDS, written)
    with pytest.raises(rf.DataError, match=f'cannot be {given}(.|\n)*look like "{written}"'):
        rf.read_tokens(path, dtype=given)


@pytest.mark.parametrize("top", [2, 4, 16, 65, 256, 32_000, 65_536, 262_144])
@pytest.mark.parametrize("dtype", ["uint16", "uint32", "int64"])
def test_a_right_type_is_not_doubted(tmp_path, top, dtype):
    ids = np.random.default_rng(top).integers(0, min(top, np.iinfo(dtype).max), 5000)
    assert documents_of(rf.read_tokens(write_flat(tmp_path / "a", ids, dtype), dtype=dtype)) == [ids.tolist()]


@pytest.mark.parametrize(
    ("content", "dtype", "problem"),
    [
        (b"\x05\0\x06\0", None, "Pass dtype="),
        (b"\x05\0\x06", "uint16", "3 bytes are not a whole number of uint16"),
        (b"Once upon a time, there was.\n" * 8, "uint16", "this is text"),
        (b"", "uint16", "no tokens"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(write, content, dtype, problem):
    with pytest.raises(rf.DataError, match=problem):
        rf.read_tokens(write(content, "a.bin"), dtype=dtype)


@pytest.mark.parametrize(
    ("dtype", "wrong", "vocab_size"),
    [
        ("int8", -1, None),
        ("int32", -100, None),
        ("uint32", 2**31, None),
        ("int64", 2**32 + 5, None),
        ("uint16", 100, 100),
    ],
)
def test_a_wrong_id_is_an_error_with_its_place(tmp_path, dtype, wrong, vocab_size):
    write_flat(tmp_path / "a.bin", [5, 99], dtype)
    write_flat(tmp_path / "b.bin", [5, 0, 6, wrong, 7], dtype)
    data = rf.read_tokens(tmp_path, dtype=dtype, vocab_size=vocab_size)
    problem = rf"b\.bin: at token 3, found {wrong},"
    assert data[0]["input_ids"].tolist() == [5, 99]
    with pytest.raises(rf.DataError, match=problem):
        data.origin.table.token_spans(np.array([0, 1, 1]), np.array([1, 0, 2]), np.array([1, 1, 3]))
    with pytest.raises(rf.DataError, match=problem):
        rf.read_tokens(tmp_path, dtype=dtype, vocab_size=vocab_size, eos=0)


def test_a_long_file_is_not_a_row(tmp_path, bytes_read):
    path = write_flat(tmp_path / "a.bin", np.tile(IDS + 1, 60))
    data = rf.read_tokens(path, dtype="uint16")
    bytes_read.clear()
    with pytest.raises(rf.DataError, match=r"a\.bin: this file is one document(.|\n)*\.pack\(1024\).*eos="):
        next(iter(rf.Loader(data, 1)))
    assert not bytes_read
    with pytest.warns(rf.DataWarning, match="the id 0 never occurs"):
        rf.read_tokens(path, dtype="uint16", eos=0)


def test_only_its_name_says_that_a_file_is_compressed(tmp_path, write):
    ids = [0x8B1F, 8, 5, 6]  # as gzip starts
    path = write_flat(tmp_path / "a.bin", ids)
    assert documents_of(rf.read(path, dtype="uint16")) == [ids]
    with pytest.warns(rf.DataWarning, match="unpacked once"):
        data = rf.read_tokens(write(gzip.compress(path.read_bytes()), "b.bin.gz"), dtype="uint16")
    assert documents_of(data) == [ids]


def test_a_url_is_read(tmp_path):
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/a.bin", np.array([5, 0, 6], "uint16").tobytes())
    for url in (f"memory://{tmp_path.name}", f"memory://{tmp_path.name}/a.bin"):
        assert documents_of(rf.read_tokens(url, dtype="uint16", eos=0)) == [[5, 0], [6]]


def test_the_fingerprint_is_of_content(tmp_path):
    path = write_flat(tmp_path / "a.bin", [5, 0, 6, 1])
    others = [
        rf.read_tokens(path, dtype="uint16"),
        rf.read_tokens(path, dtype="int16"),
        rf.read_tokens(path, dtype="uint16", eos=0),
        rf.read_tokens(path, dtype="uint16", eos=6),
        rf.read_tokens(write_flat(tmp_path / "b.bin", [5, 0, 6, 2]), dtype="uint16"),
    ]
    assert len({data.fingerprint for data in others}) == len(others)
    copy = rf.read_tokens(shutil.copy(path, tmp_path / "c.bin"), dtype="uint16")
    assert copy.fingerprint == others[0].fingerprint


@pytest.mark.parametrize(
    ("kind", "save"),
    [
        ("torch.save", lambda ids, file: torch.save(torch.from_numpy(ids), file)),
        ("NPZ", lambda ids, file: np.savez(file, ids)),
        ("pickle", pickle.dump),
    ],
)
@pytest.mark.parametrize("dtype", [None, "int16"])
def test_a_containers_header_is_not_taken_for_ids(tmp_path, kind, save, dtype):
    with (tmp_path / "a.bin").open("wb") as file:
        save(np.arange(5000, dtype=np.int16), file)
    with pytest.raises(rf.DataError, match=kind):
        rf.read_tokens(tmp_path / "a.bin", dtype=dtype)
