"""A draw's records in each format, written by other libraries than rowfeed."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from itertools import pairwise

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.seams import reference
from tests.seams.draws import OWN

SUFFIXES = {"hdf5": "h5", "text": "txt"}


def write(draw, folder):
    folder.mkdir(parents=True)
    prices = "".join(f"{label},{price}\n" for label, price in reference.PRICES.items())
    (folder / "prices.csv").write_text(f"label,price\n{prices}")
    for part in draw.parts:
        if part.format in (*OWN, "frame"):
            continue
        records = reference.records(draw, part)
        (folder / str(part.first_id)).mkdir()
        for path, (start, stop) in zip(paths(folder, part), pairwise(_edges(part)), strict=True):
            table = table_of(draw, part, records)[start:stop]
            path.write_bytes(_compressed(_stored(table, part.format, draw.seed), part.compression, path.stem))
        if part.format == "npy":
            np.save(labels_path(folder, part), [float(record["label"]) for record in records])
        if draw.content == "pictures" and part.format == "csv":
            for record in records:
                (folder / f"{record['label']}.png").write_bytes(_picture(record))


def paths(folder, part):
    suffix = ".".join(filter(None, [SUFFIXES.get(part.format, part.format), part.compression]))
    return [folder / str(part.first_id) / f"part-{at}.{suffix}" for at in range(len(_edges(part)) - 1)]


def labels_path(folder, part):
    return folder / f"labels-{part.first_id}.npy"


def table_of(draw, part, records):
    rows = (
        _row(draw, part, one) | ({"label": None} if reference.is_bad(draw, one) else {}) for one in records
    )
    return pa.Table.from_pylist([*rows])


def _edges(part):
    third = part.rows // 3
    inner = {
        "one": [],
        "several": [third, 2 * third],
        "an empty one": [0, third] if part.rows == 60 else [third, third],
        "a tiny one": [1, third] if part.rows == 60 else [third, part.rows - 1],
    }
    return [0, *inner[part.shards], part.rows]


def _row(draw, part, record):
    label, words = record["label"], [f"t{token}" for token in record["tokens"]]
    match draw.content:
        case "text":
            return {"text": " ".join(words), "label": label}
        case "chats":
            return {"prompt": words[0], "completion": " ".join(words[1:]), "label": label}
        case "tokens":
            return {"input_ids": record["tokens"], "label": label}
        case "pictures":
            return {"image": f"{label}.png" if part.format == "csv" else _picture(record), "label": label}
    return {name: record[name] for name in ("value", "colour", "label")}


def _picture(record):
    Image.new("RGB", (2, 2), reference.colour_of(record)).save(content := io.BytesIO(), "png")
    return content.getvalue()


def _stored(table, kind, seed):
    content, rows, together = io.BytesIO(), table.to_pylist(), (9, 25, 1000)[seed % 3]
    match kind:
        case "csv" | "tsv" | "text":
            writer = csv.writer(text := io.StringIO(), delimiter="," if kind == "csv" else "\t")
            writer.writerows([table.column_names] * (kind != "text") + [row.values() for row in rows])
            return text.getvalue().encode()
        case "jsonl":
            return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
        case "json":
            return json.dumps(rows, indent=(None, 1)[seed % 2]).encode()
        case "bin":
            return np.array(
                [one for row in rows for one in (*row["input_ids"], reference.END)], "<u2"
            ).tobytes()
        case "parquet":
            pq.write_table(table, content, row_group_size=together, compression=("snappy", "zstd")[seed % 2])
        case "arrow":
            with (pa.ipc.new_file, pa.ipc.new_stream)[seed % 2](content, table.schema) as writer:
                writer.write_table(table, together)
        case "npy":
            np.save(content, _array(rows))
        case "hdf5":
            with h5py.File(content, "w") as file:
                file.create_dataset("x", data=_array(rows), compression=(None, "gzip")[seed % 2 * bool(rows)])
                file["label"] = np.array([row["label"] for row in rows], float)
        case "tar":
            with tarfile.open(fileobj=content, mode="w") as tar:
                for row in rows:
                    for suffix, member in (("png", row["image"]), ("json", b'{"label": %d}' % row["label"])):
                        header = tarfile.TarInfo(f"{row['label']:04}.{suffix}")
                        header.size = len(member)
                        tar.addfile(header, io.BytesIO(member))
    return content.getvalue()


def _array(rows):
    return np.array([[row["value"], row["label"] / 2] for row in rows], np.float32).reshape(-1, 2)


def _compressed(content, kind, name):
    if kind == "zip":
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)
        return packed.getvalue()
    if kind in ("zst", "lz4"):
        return pa.compress(content, {"zst": "zstd"}.get(kind, kind), asbytes=True)
    if kind == "xz":
        return lzma.compress(content, preset=0)
    return {None: bytes, "gz": gzip.compress, "bz2": bz2.compress}[kind](content)
