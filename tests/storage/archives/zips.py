"""Zips to read, and what comes out of them."""

import io
import struct
import warnings
import zipfile

import numpy as np
from PIL import Image

from rowfeed.storage.file import File
from rowfeed.storage.files import walk
from rowfeed.storage.path_list import FileRoot

STORED, DEFLATED = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
# Where each lies in an entry of the directory.
FIELDS = {"flags": (8, "<H"), "method": (10, "<H"), "stored": (20, "<I"), "size": (24, "<I")}


def zipped(path, members, method=DEFLATED):
    """`members` are contents by name, or pairs of them."""
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "w", method) as file:
        for name, content in members.items() if isinstance(members, dict) else members:
            file.writestr(name, content)
    return path


def restate(path, name, **fields):
    """Change what the directory says of a member."""
    content = bytearray(path.read_bytes())
    entry = content.rindex(name.encode()) - 46
    for field, value in fields.items():
        struct.pack_into(FIELDS[field][1], content, entry + FIELDS[field][0], value)
    path.write_bytes(content)


def flip(path, name, header=False):
    """Change a bit of a member."""
    with zipfile.ZipFile(path) as file:
        info = file.getinfo(name)
    content = bytearray(path.read_bytes())
    content[info.header_offset + (0 if header else 30 + len(name) + info.compress_size // 2)] ^= 1
    path.write_bytes(content)


def everything_in(path, options=None):
    names = list(walk(folder := f"zip://::{path}", options))
    contents = FileRoot(folder, options).contents(names)
    return dict(
        zip(names, (one.head(one.size) if isinstance(one, File) else one for one in contents), strict=True)
    )


def picture(seed, side=8, form="PNG"):
    pixels = np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), form)
    return content.getvalue()


def on_disk(folder, members):
    for name, content in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
