"""Token files as other programs write them."""

import struct

import numpy as np

import rowfeed as rf

CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float64": 6, "uint16": 8, "uint32": 9}


def some_documents(count=40, seed=0, eos=None, top=100):
    """Ids from 3 up, so that 0 to 2 are free to be end tokens."""
    random = np.random.default_rng(seed)
    ending = [] if eos is None else [eos]
    return [[*random.integers(3, top, size).tolist(), *ending] for size in random.integers(1, 30, count)]


def joined(documents):
    return [token for document in documents for token in document]


def write_flat(path, ids, dtype="uint16"):
    path.parent.mkdir(exist_ok=True)
    np.array(ids, dtype).tofile(path)
    return path


def write_llmc(path, ids, magic=20240520, dtype="<u2"):
    path.write_bytes(
        struct.pack("<3i", magic, 1, len(ids)).ljust(1024, b"\0") + np.array(ids, dtype).tobytes()
    )
    return path


def write_megatron(prefix, sequences, firsts=None, dtype="uint16", has_documents=True):
    """`firsts` has each document's first sequence, and then their count."""
    firsts = np.array(range(len(sequences) + 1) if firsts is None else firsts, "<i8")
    lengths = np.array([len(sequence) for sequence in sequences], "<i4")
    offsets = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    parts = [b"MMIDIDX\0\0", struct.pack("<QBQ", 1, CODES[dtype], len(lengths))]
    parts += [struct.pack("<Q", len(firsts))] * has_documents
    parts += [lengths.tobytes(), offsets.tobytes(), *[firsts.tobytes()] * has_documents]
    write_flat(prefix.with_name(f"{prefix.name}.bin"), joined(sequences), dtype)
    prefix.with_name(f"{prefix.name}.idx").write_bytes(b"".join(parts))
    return prefix


def documents_of(data):
    return [
        ids[mask.bool()].tolist()
        for batch in rf.Loader(data, 7)
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]
