"""Inputs that are committed, since fingerprints hash their bytes and a library's version decides those."""

import gzip
import lzma

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.released.inputs import PICTURES
from tests.released.rows import COUNT, NFD_LABELS, ROWS, WORDS, csv_text, grid, nested_record, record


def freeze_inputs(folder):
    folder.mkdir(parents=True)
    for write in (_gzip, _parquet, _hdf5, _pictures, _tokenizer):
        write(folder)
    for path in [*folder.glob("*.h5"), folder / "big.parquet"]:
        pack(path)


def pack(path):
    """Replace a file that is mostly repeats by its `.xz`."""
    path.with_name(f"{path.name}.xz").write_bytes(lzma.compress(path.read_bytes()))
    path.unlink()


def _gzip(folder):
    wide = "".join(f"{row},{f'{row % 10},' * 62}{row % 3}\n" for row in range(101)) * 400
    for name, text in {
        "table.csv.gz": csv_text(range(COUNT)),
        "other.csv.gz": csv_text(range(100, 110)),
        "wide.csv.gz": wide,
    }.items():
        (folder / name).write_bytes(gzip.compress(text.encode(), mtime=0))
    pack(folder / "wide.csv.gz")


def _parquet(folder):
    def write(name, table, group_rows, **options):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, folder / name, row_group_size=group_rows, write_statistics=False, **options)

    flat = pa.Table.from_pylist([record(row) for row in range(COUNT)])
    flat = flat.append_column("date", flat["day"].cast(pa.date32()))
    write("table.parquet", flat.select(["id", "size", "city", "date", "note", "kind"]), 5)
    write("nested.parquet", pa.Table.from_pylist([nested_record(row) for row in range(COUNT)]), 8)
    for name, first, count in [("year=2023/shop=a", 0, 9), ("year=2024/shop=b", 9, 14)]:
        write(f"partitions/{name}/0.parquet", flat.select(["id", "kind"]).slice(first, count), 4)
    paths = [f"pictures/{name}" for name in PICTURES]
    write("pictures.parquet", pa.table({"file": paths, "kind": np.arange(9) % 3}), 9)
    rows = np.arange(60_000)
    big = pa.table({"id": rows % 1009, "size": rows % 8 / 2, "y": rows % 3})
    write("big.parquet", big, 5000, compression="none", use_dictionary=False)


def _hdf5(folder):
    with h5py.File(folder / "arrays.h5", "w") as file:
        file["x"] = grid(COUNT, 2, dtype="<i2")
        chunked = grid(COUNT, 2, 2, dtype="<f4") / 4
        file.create_dataset("group/chunked", data=chunked, chunks=(3, 2, 2), compression="gzip", shuffle=True)
        file["classes"] = ROWS * ROWS % 7 % 3
        file["sparse_integers"] = ROWS % 3 * 5 + 1
        file["flags"] = ROWS % 3 == 0
        file["words"] = np.array([["no", "yes", "maybe"][row % 3] for row in ROWS], h5py.string_dtype())
        file["bytes"] = np.array([b"dog", b"cat"])[ROWS % 2]
        file["nfd"] = np.array([NFD_LABELS[row % 3] for row in ROWS], h5py.string_dtype())
        file["amounts"] = ROWS * 11 % 17 / 2
        file["pairs"] = grid(COUNT, 2, dtype="<f8") / 8
        file["tags"] = np.column_stack([ROWS % 2, ROWS // 2 % 2])
    with h5py.File(folder / "big.h5", "w") as file:
        file["x"] = grid(6000, 100, dtype="<f4")
        file.create_dataset("chunked", data=grid(6000, 100, dtype="<i2"), chunks=(50, 100), compression=1)
        file["y"] = np.arange(6000) % 3


def _pictures(folder):
    (folder / "pictures").mkdir()
    for number, name in enumerate(PICTURES):
        y, x = np.mgrid[: 8 + number % 3, : 10 - number % 4]
        channels = [number * 20 + x * 9, 250 - number * 15 - y * 11, (number * 5 % 9) * 14 + x * 5 + y * 7]
        picture = Image.fromarray(np.dstack(channels).astype(np.uint8))
        picture.convert("L" if number == 4 else "RGB").save(folder / "pictures" / name)


def _tokenizer(folder):
    vocabulary = {token: code for code, token in enumerate(["[UNK]", "[CLS]", "[PAD]", *WORDS[:9]])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 1)])
    tokenizer.enable_padding(pad_id=2)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
