"""Tar shards for tests."""

import io
import json
import tarfile

import numpy as np
from PIL import Image


def picture(seed, form="JPEG", size=(24, 20)):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(stored := io.BytesIO(), form)
    return stored.getvalue()


def write_tar(path, members, form=tarfile.PAX_FORMAT):
    """`members` are (name, content) or a dict. Content is bytes, text, JSON, or a link's (type, target).

    The path's suffix chooses any compression.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    packing = {".gz": "gz", ".tgz": "gz", ".xz": "xz", ".bz2": "bz2"}.get(path.suffix, "")
    with tarfile.open(path, f"w:{packing}", format=form) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.mtime = 1.5  # which takes a PAX header, as WebDataset's times do
            if isinstance(content, tuple):
                info.type, info.linkname = content
                content = b""
            content = content if isinstance(content, bytes | str) else json.dumps(content)
            content = content.encode() if isinstance(content, str) else content
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def members_of(samples):
    """Samples are dicts of contents by suffix, with a `__key__`."""
    return [
        (f"{sample['__key__']}.{suffix}", content)
        for sample in samples
        for suffix, content in sample.items()
        if suffix != "__key__"
    ]


def write_shards(folder, samples, count, suffix=".tar"):
    """Returns the brace pattern of `count` shards, which have the samples in order."""
    for number, rows in enumerate(np.array_split(np.arange(len(samples)), count)):
        write_tar(folder / f"train-{number:04}{suffix}", members_of(samples[row] for row in rows))
    return str(folder / f"train-{{0000..{count - 1:04}}}{suffix}")


def numbered_samples(count):
    """A sample's number is its key, and the `n` of its JSON."""
    return [
        {
            "__key__": f"{n:04}",
            "jpg": picture(n),
            "cls": n % 3,
            "txt": f"a photo of {('ants', 'bees', 'wasps')[n % 3]}\n",
            "json": {"n": n, "size": {"width": 2 * n}, "tags": ["red", "small"][: 1 + n % 2]},
        }
        for n in range(count)
    ]
