"""The same numbered rows in every format. Both the `x` and the label of row `r` reveal `r`."""

import gzip
import io
import json
import zipfile
from contextlib import contextmanager

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import torch
from PIL import Image
from pyarrow import csv
from pyarrow.feather import write_feather

import rowfeed as rf
from rowfeed.formats.arrow import row_groups
from rowfeed.formats.lines import table as line_tables
from rowfeed.storage.packed import file as packed_files
from rowfeed.storage.packed import frames, spans
from rowfeed.storage.packed import gzip as gzip_frames
from tests.data.tokens.documents import END, FIRST_WORD, numbering_tokenizer
from tests.formats.tar.writing import write_shards
from tests.readers.chats.tiny import ChatTokenizer, text_of, turns, write_chats

COUNT = 203
ROWS = np.arange(COUNT)
LABEL = {"label": "y", "task": "regression"}
CSV = [f"{row}.0,{row}\n" for row in ROWS]
PACKERS = {".gz": gzip.compress, ".zst": lambda content: pa.compress(content, "zstd", asbytes=True)}


@contextmanager
def at_the_scale_of(name):
    """A format with "entered" in its name is read as a large file of it would be."""
    with pytest.MonkeyPatch.context() as patch:
        if "entered" in name:
            patch.setattr(row_groups, "MOST_SLAB_ROWS", 20)
            patch.setattr(line_tables, "KEPT_BYTES", 0)
            patch.setattr(frames, "MOST_FRAME_BYTES", 50)
            for module in (packed_files, gzip_frames, spans):
                patch.setattr(module, "FRAME_BYTES", 50)
        yield


def revealed(x):
    """The row numbers in a batch's `x`."""
    masks = [x[key] for key in x if key.endswith("_mask")] if isinstance(x, dict) else []
    if masks:
        assert all(mask.sum(1).equal(masks[0].sum(1)) for mask in masks)
        return (masks[0].sum(1) - 1).tolist()
    if isinstance(x, dict) and "past" in x:
        return (x["past"][:, -1, -1] + 1).round().long().tolist()
    return (x["numeric"] if isinstance(x, dict) else x).flatten(1)[:, 0].float().round().long().tolist()


def written(path, lines):
    content = "".join(lines).encode()
    path.write_bytes(PACKERS.get(path.suffix, bytes)(content))
    return path


def csv_files(folder):
    for name, lines in {"a": CSV[:2], "b": CSV[2:150], "c": CSV[150:]}.items():
        written(folder / f"{name}.csv", ["x,y\n", *lines])
    return folder


def with_categories():
    return ["x,kind,y\n", *(f'{row}.0,"a,\n{"bcd"[row % 3]}",{row}\n' for row in ROWS)]


def with_bad_rows():
    return ["x,y\n", *CSV[:1], "1.0,\n", *CSV[1:90], "7\n", "8.0,8,8\n", *CSV[90:], "1e99,1\n"]


def as_people_write():
    rows = (f'"${row:,.2f}";{row % 28 + 1} Mar 2024;{row}\n' for row in ROWS)
    return ["# prices, by day\n", "x;day;y\n", *rows]


def partitions(folder):
    for name, lines in {"k=a": CSV[:90], "k=b": CSV[90:], "_backup": CSV[:5]}.items():
        (folder / name).mkdir()
        written(folder / name / "part.csv", ["x,y\n", *lines])
    return folder


def sentences():
    return [f"{'字' * (row + 1)}\t{row}\n" for row in ROWS]


def objects():
    return [json.dumps({"x": float(row), "y": int(row)}) + "\n" for row in ROWS]


def among_others():
    """Twice `half` is the row's number. Other rows lie before, between and after."""
    keys = np.repeat(ROWS, 2)[:, None] * [1, 0] - [0, 1]
    key = np.concatenate([[-1] * 30, keys[::2].ravel(), [-1] * 9])
    return pa.table({"half": key / 2, "key": key, "place": np.cumsum(key >= 0)})


PREPARED = {
    "join": {"key": {"key": ROWS[::-1], "y": ROWS[::-1]}},
    "derive": {"x": "2 * half"},
    "where": f"key >= 0 and place between 1 and {COUNT}",
    "features": "x",
    **LABEL,
}


def saved(table, path, **options):
    (pq.write_table if path.suffix == ".parquet" else csv.write_csv)(table, path, **options)
    return path


def of_growing_length():
    texts = ["字" * (row + 1) for row in ROWS]
    return pa.table({"seen": [[*range(row + 1)] for row in ROWS], "title": texts, "body": texts, "y": ROWS})


def windows(data):
    """Each ends in the row of its number."""
    return data.windows(past=2, future=1, time="step").map(one_label)


def one_label(batch):
    return batch[0], batch[1][:, 0]


def raw_as_pairs(batch):
    return torch.tensor([[float(text[1:])] for text in batch["x"]]), batch["y"]


def documents(folder):
    """Each has three tokens, which start from its number."""
    words = [" ".join(f"w{FIRST_WORD + row + place}" for place in range(3)) for row in ROWS]
    ids = [[FIRST_WORD + row + place for place in range(3)] for row in ROWS]
    return saved(pa.table({"text": words, "ids": ids, "y": ROWS}), folder / "a.parquet", row_group_size=7)


def token_file(folder):
    """Each document has three tokens and its end."""
    np.array([[FIRST_WORD + row, 1000 + row, 1000 + row, END] for row in ROWS], np.uint16).tofile(
        folder / "a.bin"
    )
    return rf.read_tokens(folder / "a.bin", dtype="uint16", eos=END)


def chats(folder):
    rows = [{"y": int(row), "messages": turns("Say.", f"{row:03}")} for row in ROWS]
    return rf.read_chat(write_chats(folder / "a.jsonl", rows), tokenizer=ChatTokenizer())


def words(folder, **options):
    return rf.read_parquet(documents(folder), text="text", tokenizer=numbering_tokenizer(), **options)


def by_first_token(batch):
    rows = (batch[0] if isinstance(batch, tuple) else batch)["input_ids"][:, 0] - FIRST_WORD
    return rows[:, None].float(), rows


def by_answer(batch):
    rows = torch.tensor([int(text_of(labels)[:3]) for labels in batch["labels"]])
    return rows[:, None].float(), rows


def parquet_file(folder, **options):
    pq.write_table(pa.table({"x": ROWS.astype(float), "y": ROWS}), folder / "a.parquet", **options)
    return folder / "a.parquet"


def arrow_file(folder, writer, **options):
    kinds = pa.array(["bcd"[row % 3] for row in ROWS]).dictionary_encode()
    table = pa.table({"x": ROWS.astype(float), "kind": kinds, "y": ROWS})
    with writer(folder / "a.arrow", table.schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
        file.write_table(table, max_chunksize=7)
    return folder / "a.arrow"


def hdf5_file(folder, **storage):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("x", data=np.tile(ROWS[:, None], 2500).astype(">i4"), **storage)
        file["y"] = ROWS
    return folder / "a.h5"


def npy_file(path, array):
    np.save(path, array)
    return path


def pictures(folder):
    paths = [folder / f"{row}.png" for row in ROWS]
    for row, path in enumerate(paths):
        Image.new("L", (6, 5), row).save(path)
    return paths


def png(row):
    Image.new("L", (6, 5), int(row)).save(stored := io.BytesIO(), "PNG")
    return stored.getvalue()


def flac(row):
    """Its length is one more than its row."""
    soundfile.write(stored := io.BytesIO(), np.full(row + 1, 0.5), 16_000, format="FLAC")
    return stored.getvalue()


def shards(folder, suffix="png", content=png, packing=".tar"):
    samples = [{"__key__": f"{row:03}", suffix: content(row), "json": {"y": int(row)}} for row in ROWS]
    return write_shards(folder, samples, 3, packing)


def zipped(folder, compression):
    with zipfile.ZipFile(folder / "a.zip", "w", compression) as archive:
        archive.writestr("data/metadata.csv", "file_name,y\n" + "".join(f"{n}.png,{n}\n" for n in ROWS))
        for row in ROWS:
            archive.writestr(f"data/{row}.png", png(row))
    return folder / "a.zip"


def with_bytes(content=png):
    return pa.table({"media": [{"bytes": content(row), "path": f"{row}"} for row in ROWS], "y": ROWS})


def arrow_pictures(folder):
    write_feather(with_bytes(), folder / "a.arrow", compression="uncompressed", chunksize=7)
    return folder / "a.arrow"


def beside_numbers(folder):
    table = pa.table({"photo": [path.name for path in pictures(folder)], "x": ROWS + 0.0, "y": ROWS})
    return saved(table, folder / "a.csv")


PICTURES = {"size": 4, "mean": 0, "std": 1 / 255, **LABEL}

FORMATS = {
    "csv": lambda at: rf.read_csv(written(at / "a.csv", ["x,y\n", *CSV]), **LABEL),
    "csv files": lambda at: rf.read_csv(csv_files(at), **LABEL),
    "csv.gz": lambda at: rf.read_csv(written(at / "a.csv.gz", with_categories()), **LABEL),
    "csv, skips": lambda at: rf.read_csv(written(at / "a.csv", with_bad_rows()), on_error="skip", **LABEL),
    "csv, spelled": lambda at: rf.read_csv(written(at / "a.csv", as_people_write()), **LABEL),
    "csv, partitions": lambda at: rf.read_csv(partitions(at), **LABEL),
    "text": lambda at: rf.read_text(written(at / "a.txt", sentences()), label=-1, task="regression"),
    "jsonl": lambda at: rf.read_jsonl(written(at / "a.jsonl", objects()), **LABEL),
    "json array": lambda at: rf.read_jsonl(written(at / "a.json", ["[", ",".join(objects()), "]"]), **LABEL),
    "json.gz array, entered": lambda at: rf.read_jsonl(
        written(at / "a.json.gz", ["[", ",".join(objects()), "]"]), **LABEL
    ),
    "csv.gz, entered": lambda at: FORMATS["csv.gz"](at),
    "jsonl.zst, entered": lambda at: rf.read_jsonl(written(at / "a.jsonl.zst", objects()), **LABEL),
    "parquet": lambda at: rf.read_parquet(parquet_file(at, row_group_size=7), **LABEL),
    "parquet, entered": lambda at: rf.read_parquet(
        parquet_file(at, data_page_size=1, write_batch_size=5), **LABEL
    ),
    "arrow file": lambda at: rf.read_arrow(arrow_file(at, pa.ipc.new_file, compression="lz4"), **LABEL),
    "arrow stream": lambda at: rf.read_arrow(arrow_file(at, pa.ipc.new_stream), **LABEL),
    "csv, prepared": lambda at: rf.read_csv(saved(among_others(), at / "a.csv"), **PREPARED),
    "parquet, prepared": lambda at: rf.read_parquet(
        saved(among_others(), at / "a.parquet", row_group_size=7), **PREPARED
    ),
    "frame, prepared": lambda _: rf.from_frame(among_others(), **PREPARED),
    "sequences and texts": lambda at: rf.read_parquet(
        saved(of_growing_length(), at / "a.parquet", row_group_size=7),
        sequences="seen",
        text={"title": "title", "body": "body"},
        **LABEL,
    ),
    "split by a value": lambda _: rf.from_frame({"x": np.arange(300.0), "y": np.arange(300)}, **LABEL).split(
        by="x", at=COUNT
    )[0],
    "windows": lambda at: windows(
        rf.read_csv(written(at / "a.csv", ["step,y\n", *(f"{n},{n}\n" for n in range(-2, COUNT))]), **LABEL)
    ),
    "raw": lambda at: rf.read_csv(
        written(at / "a.csv", ["x,y\n", *(f"r{n},{n}\n" for n in ROWS)]), raw=True
    ).map(raw_as_pairs),
    "tokens": lambda at: token_file(at).map(by_first_token),
    "tokens, packed": lambda at: token_file(at).pack(4).map(by_first_token),
    "id lists": lambda at: rf.read_tokens(documents(at), column="ids").map(by_first_token),
    "text and target": lambda at: words(at, text_target="y", features=[]).map(by_first_token),
    "text, packed": lambda at: words(at).pack(4).map(by_first_token),
    "cached text, packed whole": lambda at: words(at).cache().pack(5, whole=True).map(by_first_token),
    "chats": lambda at: chats(at).map(by_answer),
    "chats, packed whole": lambda at: chats(at).pack(40, whole=True).map(by_answer),
    "hdf5": lambda at: rf.read_hdf5(hdf5_file(at), features="x", **LABEL),
    "hdf5, gzip": lambda at: rf.read_hdf5(
        hdf5_file(at, chunks=(6, 1000), compression=4), features="x", **LABEL
    ),
    "npy": lambda at: rf.read_npy(
        npy_file(at / "x.npy", ROWS[:, None]), label=npy_file(at / "y.npy", ROWS + 0.0)
    ),
    "images": lambda at: rf.read_images(pictures(at), labels=ROWS + 0.0, size=4, mean=0, std=1 / 255),
    "tar shards": lambda at: rf.read_images(shards(at), **PICTURES),
    "zip": lambda at: rf.read_images(zipped(at, zipfile.ZIP_DEFLATED), **PICTURES),
    "parquet pictures": lambda at: rf.read_images(
        saved(with_bytes(), at / "a.parquet", row_group_size=50), **PICTURES
    ),
    "parquet pictures, zstd": lambda at: rf.read_images(
        saved(with_bytes(), at / "a.parquet", row_group_size=7, compression="zstd"), **PICTURES
    ),
    "arrow pictures": lambda at: rf.read_images(arrow_pictures(at), **PICTURES),
    "csv with pictures": lambda at: rf.read_csv(beside_numbers(at), image="photo", **PICTURES),
    "clips in tar shards": lambda at: rf.read_audio(shards(at, "flac", flac), **LABEL),
    "clips in parquet": lambda at: rf.read_audio(saved(with_bytes(flac), at / "a.parquet"), **LABEL),
    "own": lambda _: rf.from_dataset([(torch.tensor([row]), float(row)) for row in ROWS]),
    "cached": lambda at: FORMATS["csv, skips"](at).cache(),
    "cached, prepared": lambda at: FORMATS["csv, prepared"](at).cache(),
    "cached text": lambda at: FORMATS["text"](at).cache(),
    "cached images": lambda at: FORMATS["images"](at).cache(),
}
