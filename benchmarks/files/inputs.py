"""The files that are read. Each is made once for its scale, from a fixed seed."""

import gzip
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.files.corpora import write_chats, write_documents, write_tokens
from benchmarks.files.logs import write_clicks, write_sales
from benchmarks.files.media import MEDIA_MAKERS
from benchmarks.files.mixed_tables import COLUMNS, FORMATS, write_table

FEATURES = [f"x{column}" for column in range(28)]
CLASSES = 10
GZIP_LEVEL = 6  # the `gzip` command's
SORTED_ROWS = {"2m": 2_000_000, "20m": 20_000_000}
STORED_FORMS = ["csv.gz", "pyarrow.parquet", "polars.parquet"]
CRITEO_NUMBERS = [f"I{column}" for column in range(1, 14)]
CRITEO_CATEGORIES = [f"C{column}" for column in range(1, 27)]


@dataclass(frozen=True)
class Inputs:
    folder: Path
    scale: float

    def rows(self, usual):
        return max(64, int(usual * self.scale))

    def path(self, name):
        """The file or folder of this name, made now if it is not there."""
        path = self.folder / name
        if not path.exists():
            draft = self.folder / f"draft-{name}"
            remove(draft)
            _MAKERS[name](self, draft)
            draft.rename(path)
        return path


def remove(path):
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def clustered(count, seed):
    """Features and labels of ten overlapping classes, sorted by label."""
    centres = np.random.default_rng(0).normal(0, 0.45, (CLASSES, len(FEATURES)))
    labels = np.arange(count) * CLASSES // count
    noise = np.random.default_rng(seed).standard_normal((count, len(FEATURES)), np.float32)
    return noise + centres.astype(np.float32)[labels], labels


def _frame(x, y, names=FEATURES):
    import polars as pl

    return pl.from_numpy(x, names, orient="row").with_columns(label=y)


def _dense_frame(count):
    x = np.random.default_rng(0).standard_normal((count, len(FEATURES)), np.float32)
    return _frame(x, (x[:, 0] + x[:, 1] * x[:, 2] > 0).astype(np.int64))


def _dense(inputs, path):
    _dense_frame(inputs.rows(2_000_000)).write_csv(path, float_precision=6)


def _sorted(inputs, path):
    _frame(*clustered(inputs.rows(1_000_000), seed=1)).write_csv(path, float_precision=6)


def _sorted_as_stored(form, rows, inputs, path):
    """The dense table in ten classes, with each writer's defaults."""
    import pyarrow.parquet as pq

    frame = _frame(*clustered(inputs.rows(rows), seed=1))
    if form == "pyarrow.parquet":
        pq.write_table(frame.to_arrow(), path)
    elif form == "polars.parquet":
        frame.write_parquet(path)
    else:
        with gzip.open(path, "wb", GZIP_LEVEL) as out:
            for number, part in enumerate(frame.iter_slices(100_000)):
                out.write(part.write_csv(float_precision=6, include_header=not number).encode())


def _gzipped(name, inputs, path):
    with inputs.path(name).open("rb") as plain, gzip.open(path, "wb", GZIP_LEVEL) as out:
        shutil.copyfileobj(plain, out)


def _repeat(original, path, times):
    with path.open("wb") as out:
        for copy in range(times):
            with original.open("rb") as lines:
                if copy:
                    lines.readline()
                shutil.copyfileobj(lines, out, 16 << 20)


def _larger_than_memory(inputs, path):
    import psutil

    dense = inputs.path("dense.csv")
    size = 1.2 * psutil.virtual_memory().total * min(1, inputs.scale)
    if (free := shutil.disk_usage(inputs.folder).free) < 1.1 * size + 2e9:
        raise OSError(
            f"This needs {size / 1e9:.0f} GB in {inputs.folder}, which has {free / 1e9:.0f} GB free."
        )
    _repeat(dense, path, int(size // dense.stat().st_size) + 1)


def _long_numbers(inputs, path):
    # Formatting is slow, so a run of rows is repeated. No parser can gain from repeats 15 MB apart.
    table, run = _dense_frame(inputs.rows(20_000)), path.with_suffix(".run")
    np.savetxt(run, table.to_numpy(), "%.18e", ",", header=",".join(table.columns), comments="")
    _repeat(run, path, 25)
    run.unlink()


def _wide(inputs, path):
    random, shape = np.random.default_rng(0), (inputs.rows(120_000), 784)
    pixels = random.integers(1, 256, shape, np.uint8) * (random.integers(0, 5, shape, np.uint8) == 0)
    _frame(pixels, random.integers(0, 10, len(pixels)), [f"p{i}" for i in range(784)]).write_csv(path)


def _criteo(inputs, path, quote_style="necessary"):
    import polars as pl

    random, count = np.random.default_rng(0), inputs.rows(1_000_000)

    def with_gaps(values):
        return pl.Series(values).scatter(np.flatnonzero(random.random(count) < random.uniform(0, 0.3)), None)

    columns = {"label": (random.random(count) < 0.25).astype(np.int64)}
    for name in CRITEO_NUMBERS:
        columns[name] = with_gaps(random.lognormal(random.uniform(0, 5), 1.5, count).astype(np.int64))
    for name, size in zip(CRITEO_CATEGORIES, np.geomspace(3, 500_000, 26).astype(int), strict=True):
        hashes = pl.Series(np.frombuffer(random.bytes(4 * size).hex().encode(), "S8")).cast(pl.String)
        columns[name] = with_gaps(hashes.gather(((size + 1) ** random.random(count)).astype(np.int64) - 1))
    pl.DataFrame(columns).write_csv(path, separator="\t", quote_style=quote_style)


def _parquet(inputs, path, group_rows=None):
    import pyarrow.parquet as pq

    pq.write_table(_dense_frame(inputs.rows(4_000_000)).to_arrow(), path, row_group_size=group_rows)


def _many_files(path, count):
    path.mkdir()
    header, *lines = _dense_frame(100).write_csv(float_precision=6).splitlines(keepends=True)
    for number in range(count):
        (path / f"{number:06}.csv").write_text(header + "".join(lines[number % 50 :][:50]))


def _dense_parts(inputs, path, count, times, suffix=".csv"):
    """The dense table so many `times` over, in `count` files."""
    path.mkdir()
    header, *lines = inputs.path("dense.csv").read_bytes().splitlines(keepends=True)
    for number in range(count):
        text = header + b"".join(lines[number // times :: count // times])
        (path / f"{number:04}{suffix}").write_bytes(text if suffix == ".csv" else gzip.compress(text, 1))


def _text(inputs, path):
    """Chinese titles of skewed length, with a label after a tab."""
    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(3, 0.7, inputs.rows(2_000_000)), 2, 250).astype(np.int64)
    ends = np.cumsum(lengths + 3)
    points = 0x4E00 + (4000 ** random.random(ends[-1], np.float32)).astype("<u2")
    points[ends - 3], points[ends - 1] = ord("\t"), ord("\n")
    points[ends - 2] = ord("0") + random.integers(0, 10, len(ends))
    path.write_bytes(points.tobytes().decode("utf-16-le").encode())


def _photos(inputs, path):
    """JPEGs of about 500 by 375, with detail at several scales so that they compress as photos do."""
    from PIL import Image

    random, originals = np.random.default_rng(0), []
    for number in range(inputs.rows(1200)):
        file = path / f"class{number % 4}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        if number >= 48:
            shutil.copyfile(originals[number % 48], file)
            continue
        size = (500, int(random.integers(333, 400)))[:: -1 if number % 4 == 0 else 1]
        layers = [
            Image.fromarray(random.integers(0, 256, (n, n, 3), np.uint8)).resize(size) for n in (6, 40, 300)
        ]
        Image.blend(Image.blend(layers[0], layers[1], 0.3), layers[2], 0.25).save(file, quality=92)
        originals.append(file)


def _hdf5(inputs, path):
    import zlib

    import h5py

    random, count = np.random.default_rng(0), inputs.rows(100_000) // 64 * 64
    steps = random.integers(-4, 5, (32, 64, 32, 32, 3))
    chunks = [zlib.compress((128 + run.cumsum(axis=2)).astype(np.uint8).tobytes(), 4) for run in steps]
    with h5py.File(path, "w") as file:
        images = file.create_dataset(
            "images", (count, 32, 32, 3), "u1", chunks=(64, 32, 32, 3), compression="gzip"
        )
        for chunk in range(count // 64):
            images.id.write_direct_chunk((chunk * 64, 0, 0, 0), chunks[chunk % len(chunks)])
        file["labels"] = random.integers(0, 10, count)


_CORPORA = {
    "documents.jsonl": (write_documents, 25_000),
    "chats.jsonl": (write_chats, 30_000),
    "tokens.bin": (write_tokens, 200_000_000),
}


def _corpus(write, count, inputs, path):
    write(path, inputs.rows(count))


_MAKERS = {
    **{
        f"{prefix}{name}": partial(_corpus, write, count * share)
        for name, (write, count) in _CORPORA.items()
        for prefix, share in (("", 1), ("small-", 0.4), ("tenfold-", 4))
    },
    **{f"{table}.{suffix}": partial(write_table, table, suffix) for table in COLUMNS for suffix in FORMATS},
    "dense.csv": _dense,
    "tenfold.csv": lambda inputs, path: _repeat(inputs.path("dense.csv"), path, 10),
    "huge.csv": _larger_than_memory,
    "sorted.csv": _sorted,
    **{
        f"sorted-{size}.{form}": partial(_sorted_as_stored, form, rows)
        for size, rows in SORTED_ROWS.items()
        for form in STORED_FORMS
    },
    **{f"{name}.gz": partial(_gzipped, name) for name in ("mixed.csv", "dense.csv")},
    **{f"clicks.{suffix}": write_clicks for suffix in FORMATS},
    "sales.csv": write_sales,
    "sales-by-time.csv": partial(write_sales, by_time=True),
    "tenfold-sales.csv": partial(write_sales, days=20_000),
    "long.csv": _long_numbers,
    "wide.csv": _wide,
    "criteo.tsv": _criteo,
    "quoted.tsv": lambda inputs, path: _criteo(inputs, path, "non_numeric"),
    "dense.parquet": _parquet,
    "small-groups.parquet": lambda inputs, path: _parquet(inputs, path, 4096),
    "some-files": lambda inputs, path: _many_files(path, inputs.rows(1000)),
    "many-files": lambda inputs, path: _many_files(path, 10 * inputs.rows(1000)),
    "large-parts": partial(_dense_parts, count=100, times=10),
    "medium-parts": partial(_dense_parts, count=100, times=2),
    "small-parts": partial(_dense_parts, count=1000, times=2),
    "gzip-parts": partial(_dense_parts, count=20, times=2, suffix=".csv.gz"),
    "titles.txt": _text,
    "photos": _photos,
    **MEDIA_MAKERS,
    "images.h5": _hdf5,
}
