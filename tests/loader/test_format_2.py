"""The orders that write state format 2. Their states and rows are pinned, as are those of format 1."""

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


def columns():
    rows = np.arange(COUNT)
    return {"kind": [f"k{row % 1000}" for row in rows], "y": rows}


def csv_stream(folder):
    (folder / "a.csv").write_text(
        "kind,y\n" + "".join(f"{k},{y}\n" for k, y in zip(*columns().values(), strict=True))
    )
    return rf.read_csv(folder / "a.csv", streaming=True, **OPTIONS)


def parquet(folder, **options):
    pq.write_table(pa.table(columns()), folder / "a.parquet", row_group_size=20_000)
    return rf.read_parquet(folder / "a.parquet", **OPTIONS, **options)


def parquet_in_a_mix(folder):
    return rf.mix([parquet(folder)])


KINDS = {
    "csv stream": csv_stream,
    "parquet": parquet,
    "parquet in a mix": parquet_in_a_mix,
    "parquet stream": lambda folder: parquet(folder, streaming=True),
}


def new_loader(data):
    return rf.Loader(data, 1000, shuffle=True, seed=3)


def digest_of(batches):
    return xxhash.xxh3_64_hexdigest(b"".join(y.numpy().tobytes() for _, y in batches))


def pinned(name, data):
    """By format. Parquet's bytes, and so its fingerprint, change with the version of pyarrow."""
    fingerprint = new_loader(data).state_dict()["order"]["data"]
    found = json.loads(PINNED.read_text())[name]
    for facts in found.values() if "parquet" in name else ():
        facts["state"]["order"]["data"] = fingerprint
    return found


@pytest.mark.parametrize("name", KINDS)
def test_a_state_selects_its_order_for_this_epoch_and_the_next(tmp_path, name):
    data = KINDS[name](tmp_path)
    for version, facts in pinned(name, data).items():
        loader = new_loader(data)
        loader.load_state_dict(facts["state"])
        assert [digest_of(loader), digest_of(loader)] == facts["rows"]
        assert loader.state_dict()["format"] == int(version)


@pytest.mark.parametrize("name", KINDS)
def test_a_new_loader_gives_each_row_once_and_the_newest_state(tmp_path, name):
    data = KINDS[name](tmp_path)
    loader = new_loader(data)
    batches = iter(loader)
    first = [y for _, y in itertools.islice(batches, STEPS)]
    assert loader.state_dict() == list(pinned(name, data).values())[-1]["state"]
    assert np.array_equal(np.sort(np.concatenate([*first, *(y for _, y in batches)])), np.arange(COUNT))
