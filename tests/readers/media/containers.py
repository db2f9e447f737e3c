"""The same labelled files in each container."""

import io
import json
import shutil
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from pyarrow import feather

import rowfeed as rf
from tests.formats.tar.writing import write_shards
from tests.schema.features.sound.clips import encoded, tone

CLASSES = ["ants", "bees"]
GREY = {"size": 4, "mean": 0, "std": 10 / 255}  # then each pixel is its picture's number


def grey(level, size=(8, 8)):
    Image.new("L", size, level).save(stored := io.BytesIO(), "PNG")
    return stored.getvalue()


def pictures(count=6):
    """By name. The first half are ants."""
    return {f"{CLASSES[2 * n // count]}/{n}.png": grey(10 * n) for n in range(count)}


def clips(count=6):
    return {f"{CLASSES[2 * n // count]}/{n}.wav": encoded(tone(440, (n + 1) / 100)) for n in range(count)}


def numbers(data):
    """Of the rows of `pictures` or `clips`."""
    batch = next(iter(rf.Loader(data, 100)))
    x = batch[0] if isinstance(batch, tuple) else batch
    if data.schema.audio:
        return (x["attention_mask"].sum(1) // 160 - 1).tolist()
    return (x if torch.is_tensor(x) else x["pixel_values"]).mean((1, 2, 3)).round().int().tolist()


def labels(data):
    return next(iter(rf.Loader(data, 100)))[1].tolist()


def folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def zipped(path, files):
    with zipfile.ZipFile(path := path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def wrapped_zip(path, files):
    return zipped(path, {f"top/{name}": content for name, content in files.items()})


def two_zips(path, files):
    path.mkdir()
    for number in range(2):
        zipped(path / f"part-{number}", dict([*files.items()][number::2]))
    return path / "part-*.zip"


def tarred(path, files):
    with tarfile.open(path.with_suffix(".tar"), "w") as archive:
        archive.add(folder(path, files), "top")
    shutil.rmtree(path)
    return path.with_suffix(".tar")


def class_numbers(files):
    return [CLASSES.index(name.partition("/")[0]) for name in files]


def shards(path, files):
    rows = enumerate(zip(files.items(), class_numbers(files), strict=True))
    samples = [
        {"__key__": f"{n:04}", name.rpartition(".")[2]: content, "cls": y} for n, ((name, content), y) in rows
    ]
    return write_shards(path, samples, 2)


def folder_of_shards(path, files):
    shards(path, files)
    return path


def hugging_face_table(files, classes=CLASSES):
    kind = "Audio" if next(iter(files)).endswith(".wav") else "Image"
    features = {kind.lower(): {"_type": kind}, "label": {"_type": "ClassLabel", "names": classes}}
    columns = {
        kind.lower(): [{"bytes": content, "path": name} for name, content in files.items()],
        "label": [classes.index(name.partition("/")[0]) for name in files],
    }
    return pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def parquet(path, files, classes=CLASSES):
    pq.write_table(hugging_face_table(files, classes), path.with_suffix(".parquet"), row_group_size=16)
    return path.with_suffix(".parquet")


def folder_of_parquet(path, files):
    path.mkdir()
    for number, part in enumerate(([*files.items()][:2], [*files.items()][2:])):
        parquet(path / f"part-{number}", dict(part))
    return path


def arrow(path, files):
    feather.write_feather(hugging_face_table(files), path.with_suffix(".arrow"))
    return path.with_suffix(".arrow")


def frame(path, files):
    return {"content": [*files.values()], "label": [name.partition("/")[0] for name in files]}


def bytes_in_parquet(path, files):
    pq.write_table(pa.table(frame(path, files)), path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def with_list(files, table="metadata.csv", top=""):
    """The files in one folder, and a table that lists them."""
    rows = "".join(f"{name.partition('/')[2]},{name.partition('/')[0]}\n" for name in files)
    flat = {top + name.partition("/")[2]: content for name, content in files.items()}
    return flat | {table: "file_name,label\n" + rows}


def list_file(path, files):
    return folder(path, with_list(files)) / "metadata.csv"


def list_in_zip(path, files):
    return zipped(path, with_list(files))


def list_in_tar(path, files):
    return tarred(path, with_list(files))


WITH_NAMES = [
    *(folder, zipped, wrapped_zip, two_zips, tarred, parquet, folder_of_parquet, arrow, frame),
    *(bytes_in_parquet, list_file, list_in_zip, list_in_tar),
]
CONTAINERS = [*WITH_NAMES, shards, folder_of_shards]
