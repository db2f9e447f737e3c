"""The orders that write state format 2. Their states and rows are pinned, as are those of format 1."""

import gzip
import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
PINNED = Path(__file__).with_name("states-1-and-2.json")
COUNT, STEPS = 36_000, 7
# With `one_hot`, a small file has rows of 4 KB, and so several windows.
OPTIONS = {"label": "y", "task": "regression", "one_hot": True}


def columns(rows):
    return {"kind": [f"k{row % 1000}" for row in rows], "y": rows}


def csv_stream(folder):
    (folder / "a.csv").write_text("kind,y\n" + "".join(f"k{row % 1000},{row}\n" for row in range(COUNT)))
    return rf.read_csv(folder / "a.csv", streaming=True, **OPTIONS)


def gzip_file(folder):
    """Not deflated, so that its spans are the same with any zlib."""
    text = "kind,pad,y\n" + "".join(f"k{row % 1000},{'-' * 400},{row}\n" for row in range(COUNT))
    (folder / "a.csv.gz").write_bytes(gzip.compress(text.encode(), 0))
    return rf.read_csv(folder / "a.csv.gz", drop=["pad"], **OPTIONS)


def parquet(folder, rows=range(COUNT), **options):
    pq.write_table(pa.table(columns(list(rows))), folder / "a.parquet", row_group_size=20_000)
    return rf.read_parquet(folder / "a.parquet", **OPTIONS, **options)


def parquet_pages(folder):
    rows = np.arange(300_000)
    pages = {"use_dictionary": False, "data_page_size": 1, "write_batch_size": 1000}
    pq.write_table(pa.table({"x": rows + 0.5, "y": rows}), folder / "a.parquet", **pages)
    return rf.read_parquet(folder / "a.parquet", **OPTIONS)


KINDS = {
    "csv stream": csv_stream,
    "gzip": gzip_file,
    "parquet": parquet,
    "parquet pages": parquet_pages,
    "mixed parquet": lambda folder: parquet(folder, np.random.RandomState(0).permutation(COUNT)),
    "parquet in a mix": lambda folder: rf.mix([parquet(folder)]),
    "parquet stream": lambda folder: parquet(folder, streaming=True),
}


def new_loader(name, data):
    return rf.Loader(data, 1000, shuffle=True, seed=3, window=400_000 if "pages" in name else None)


def digest_of(batches):
    return xxhash.xxh3_64_hexdigest(b"".join(y.numpy().tobytes() for _, y in batches))


def pinned(name, data):
    """By format. Parquet's bytes, and so its fingerprint, change with the version of pyarrow."""
    fingerprint = new_loader(name, data).state_dict()["order"]["data"]
    found = json.loads(PINNED.read_text())[name]
    for facts in found.values() if "parquet" in name else ():
        facts["state"]["order"]["data"] = fingerprint
    return found


@pytest.mark.long
@pytest.mark.parametrize("name", KINDS)
def test_a_state_selects_its_order_for_this_epoch_and_the_next(tmp_path, name):
    data = KINDS[name](tmp_path)
    for version, facts in pinned(name, data).items():
        loader = new_loader(name, data)
        loader.load_state_dict(facts["state"])
        assert [digest_of(loader), digest_of(loader)] == facts["rows"]
        assert loader.state_dict()["format"] == int(version)


@pytest.mark.parametrize("name", KINDS)
def test_a_new_loader_gives_each_row_once_and_the_newest_state(tmp_path, name):
    data = KINDS[name](tmp_path)
    loader = new_loader(name, data)
    batches = iter(loader)
    first = [y for _, y in itertools.islice(batches, STEPS)]
    assert loader.state_dict() == list(pinned(name, data).values())[-1]["state"]
    rows = np.sort(np.concatenate([*first, *(y for _, y in batches)]))
    assert np.array_equal(rows, np.arange(300_000 if "pages" in name else COUNT))
