"""The same few pictures, masks or clips in each container."""

import csv
import io
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import soundfile
from PIL import Image
from pyarrow import feather, parquet

ROWS, RATE = 24, 8000
CLASSES = ("dark", "light")
CONTAINERS = ("folder", "table", "tar", "zip", "parquet", "arrow")
RED, IGNORED = (220, 30, 30), 255


def encoded(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def picture(row):
    """Dark for an even row and light for an odd one, with a red square that `mask` marks."""
    pixels = np.full((24, 28 + row % 3, 3), 20 + 200 * (row % 2), np.uint8)
    pixels[_square(row)] = RED
    return encoded(pixels)


def mask(row):
    classes = np.zeros((24, 28 + row % 3), np.uint8)
    classes[:4] = IGNORED
    classes[_square(row)] = 1
    return encoded(classes)


def clip(row):
    """Low for an even row and high for an odd one."""
    times = np.arange(1600 + 400 * (row % 3)) / RATE
    tone = 0.5 * np.sin(2 * np.pi * (300 + 2000 * (row % 2)) * times)
    soundfile.write(file := io.BytesIO(), tone, RATE, format="WAV")
    return file.getvalue()


def _square(row):
    return slice(6, 18), slice(4 + row % 7, 16 + row % 7)


def write_media(folder, container, kind="image", *, labelled=True, masks=False):
    """The path to read. Row `n` is named for `n` in two digits, and has the class `CLASSES[n % 2]`."""
    folder.mkdir(parents=True, exist_ok=True)
    make, suffix = (picture, "png") if kind == "image" else (clip, "wav")
    rows = [(f"{row:02}.{suffix}", make(row), CLASSES[row % 2], mask(row)) for row in range(ROWS)]
    labelled = labelled and not masks
    if container == "tar":
        return _write_shards(folder, rows, labelled, masks)
    if container in ("parquet", "arrow"):
        columns = {kind: [{"bytes": content, "path": name} for name, content, *_ in rows]}
        columns |= {"label": [row[2] for row in rows]} if labelled else {}
        columns |= {"mask": [{"bytes": row[3], "path": None} for row in rows]} if masks else {}
        write = parquet.write_table if container == "parquet" else feather.write_feather
        write(pa.table(columns), path := folder / f"rows.{container}")
        return path
    files = {f"files/{label + '/' if labelled else ''}{name}": content for name, content, label, _ in rows}
    names = [*files]
    files |= {f"masks/{row[0]}": row[3] for row in rows} if masks else {}
    if container == "zip":
        with zipfile.ZipFile(path := folder / "files.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
            if masks:
                archive.writestr("list.csv", _listing(names, rows, labelled, masks))
        return path
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    if container == "folder":
        return folder / "files"
    (folder / "list.csv").write_text(_listing(names, rows, labelled, masks))
    return folder / "list.csv"


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _listing(names, rows, labelled, masks):
    pairs = zip(names, rows, strict=True)
    lines = [name + f",{row[2]}" * labelled + f",masks/{row[0]}" * masks for name, row in pairs]
    return "\n".join(["file" + ",label" * labelled + ",mask" * masks, *lines, ""])


def _write_shards(folder, rows, labelled, masks):
    for number, part in enumerate((rows[: ROWS // 2], rows[ROWS // 2 :])):
        with tarfile.open(folder / f"part-{number}.tar", "w") as shard:
            for name, content, label, classes in part:
                members = {name: content} | ({f"{name[:2]}.cls": label.encode()} if labelled else {})
                members |= {f"{name[:2]}.mask.png": classes} if masks else {}
                for member, stored in members.items():
                    header = tarfile.TarInfo(member)
                    header.size = len(stored)
                    shard.addfile(header, io.BytesIO(stored))
    return folder / "part-{0..1}.tar"
