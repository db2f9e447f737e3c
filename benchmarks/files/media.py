"""The same JPEGs in each container, as its own library writes it, and FLAC clips."""

import shutil
import zipfile
from itertools import cycle, islice

import numpy as np

PICTURES = 3600
LARGE_BYTES = 2e9
CLIPS = 1200
_SHARD_PICTURES = 600  # so that each of a peer's two workers has as many


def _distinct(inputs, path):
    """Each is shifted in its own way, since a compressor would find copies."""
    from PIL import Image, ImageChops

    files = sorted(inputs.path("photos").glob("*/*.jpg"))
    for number, file in enumerate(islice(cycle(files), inputs.rows(PICTURES))):
        (path / file.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(file) as image:
            shifted = ImageChops.offset(image, number % 499, number // 499)
        shifted.save(path / file.parent.name / f"{number:06}.jpg", quality=92)


def _pictures(inputs, large):
    """The name, bytes and class of each, sorted by class."""
    files = sorted(inputs.path("pictures").glob("*/*.jpg"))
    mean = np.mean([file.stat().st_size for file in files])
    chosen = islice(cycle(files), inputs.rows(LARGE_BYTES / mean)) if large else files
    for number, file in enumerate(sorted(chosen, key=lambda file: file.parent.name)):
        # Bytes after a JPEG's end make each differ, or Parquet's dictionary would hold the copies once.
        content = file.read_bytes() + (number.to_bytes(4) if large else b"")
        yield f"{file.parent.name}/{number:06}.jpg", content, int(file.parent.name[-1])


def _folder(inputs, path, large):
    for name, content, _ in _pictures(inputs, large):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)


def _shards(inputs, path, large):
    import webdataset

    path.mkdir()
    size = inputs.rows(_SHARD_PICTURES)
    with webdataset.ShardWriter(str(path / "%04d.tar"), maxcount=size, verbose=0) as shards:
        for name, content, label in _pictures(inputs, large):
            shards.write({"__key__": name.removesuffix(".jpg"), "jpg": content, "cls": label})


def _zip(inputs, path, large, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content, _ in _pictures(inputs, large):
            archive.writestr(name, content)


def _stored_zip(inputs, path, large):
    _zip(inputs, path, large, zipfile.ZIP_STORED)


def _hugging_face(inputs, large):
    import datasets

    datasets.disable_progress_bars()
    names, contents, labels = zip(*_pictures(inputs, large), strict=True)
    images = [{"bytes": content, "path": name} for name, content in zip(names, contents, strict=True)]
    classes = datasets.ClassLabel(names=[f"class{number}" for number in range(4)])
    features = datasets.Features({"image": datasets.Image(), "label": classes})
    parts = [slice(start, start + _SHARD_PICTURES) for start in range(0, len(images), _SHARD_PICTURES)]
    columns = ({"image": images[part], "label": labels[part]} for part in parts)
    return datasets.concatenate_datasets([datasets.Dataset.from_dict(one, features) for one in columns])


def _parquet(inputs, path, large):
    _hugging_face(inputs, large).to_parquet(str(path))


def _arrow(inputs, path, large):
    _hugging_face(inputs, large).save_to_disk(path)


def _by_pyarrow(inputs, path, large):
    """With its defaults: one row group, Snappy, and pages of 1,024 pictures."""
    import pyarrow.parquet as pq

    pq.write_table(_hugging_face(inputs, large).data.table, path)


def _by_polars(inputs, path, large):
    """With its defaults, among which is zstd."""
    import polars as pl

    pl.from_arrow(_hugging_face(inputs, large).data.table).write_parquet(path)


def _clips(rate, channels):
    def write(inputs, path):
        """2 to 8 seconds of tones in noise, which FLAC packs to about 0.6, as it does speech."""
        import soundfile

        random, originals = np.random.default_rng(0), []
        for number in range(inputs.rows(CLIPS)):
            file = path / f"class{number % 4}" / f"{number}.flac"
            file.parent.mkdir(parents=True, exist_ok=True)
            if number >= 48:
                shutil.copyfile(originals[number % 48], file)
                continue
            times = np.arange(int(rate * random.uniform(2, 8)))[:, None] / rate
            tones = sum(np.sin(2 * np.pi * pitch * times) for pitch in random.uniform(100, 2000, 4))
            soundfile.write(file, 0.1 * tones + random.normal(0, 0.003, (len(times), channels)), rate)
            originals.append(file)

    return write


_WRITERS = {
    "pictures": _folder,
    "shards": _shards,
    "pictures.zip": _zip,
    "stored.zip": _stored_zip,
    "pictures.parquet": _parquet,
    "pyarrow-pictures.parquet": _by_pyarrow,
    "polars-pictures.parquet": _by_polars,
    "saved-pictures": _arrow,
}
MEDIA_MAKERS = {
    **{name: lambda *at, write=write: write(*at, False) for name, write in _WRITERS.items()},
    **{f"large-{name}": lambda *at, write=write: write(*at, True) for name, write in _WRITERS.items()},
    "pictures": _distinct,
    "clips": _clips(44_100, 1),
    "stereo-clips": _clips(48_000, 2),
}
