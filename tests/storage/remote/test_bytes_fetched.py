"""An epoch fetches about what the file holds, from a store whose files would read ahead."""

import gzip
import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")

NAMES = [f"c{number}" for number in range(8)]


def write_files(folder, rows):
    values = np.random.default_rng(0).random((rows, len(NAMES))).round(6)
    table, lists = pa.table(dict(zip(NAMES, values.T, strict=True))), values.tolist()
    text = "\n".join([",".join(NAMES), *(",".join(map(str, row)) for row in lists), ""])
    (folder / "a.csv").write_text(text)
    (folder / "a.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    (folder / "a.jsonl").write_text("".join(json.dumps({"e": row}) + "\n" for row in lists))
    pq.write_table(table, folder / "a.parquet", row_group_size=rows // 6)
    with pa.ipc.new_file(folder / "a.arrow", table.schema) as file:
        file.write_table(table, 1000)
    np.save(folder / "a.npy", values)
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(1000, len(NAMES)), compression="gzip")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_files(made := tmp_path_factory.mktemp("fetched"), 60_000)
    return made


def share_fetched(store, url, path, shuffle, **options):
    data = rf.read(url, **options)
    loader, store.fetched = rf.Loader(data, 1000, shuffle=shuffle), 0
    assert sum(map(len, loader)) == 60_000
    return store.fetched / path.stat().st_size


@pytest.mark.long
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("name", "streaming"),
    [(name, False) for name in ("a.npy", "a.h5")]
    + [
        (name, on)
        for name in ("a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.arrow")
        for on in (False, True)
    ],
)
def test_an_epoch_fetches_little_more_than_the_file(plain, folder, name, streaming, shuffle):
    options = {"streaming": True} if streaming else {}
    share = share_fetched(plain.server, f"plain://{folder}/{name}", folder / name, shuffle, **options)
    assert share < 1.2
    assert share > 0.9 or name == "a.csv.gz"  # a short text is kept in memory


@pytest.mark.long
def test_small_record_batches_do_not_each_cost_the_footer(plain):
    table = pa.table(dict(zip(NAMES, np.random.default_rng(0).random((len(NAMES), 60_000)), strict=True)))
    with pa.ipc.new_file(path := plain.folder / "a.arrow", table.schema) as file:
        file.write_table(table, 100)
    assert 0.9 < share_fetched(plain.server, f"{plain.url}/a.arrow", path, True) < 1.2


@pytest.mark.parametrize("url", ["deaf://{}/a.npy", "strict://{}/a.npy", "dir://a.npy::plain://{}"])
def test_so_it_does_where_a_store_takes_no_advice(plain, folder, url):
    assert 0.9 < share_fetched(plain.server, url.format(folder), folder / "a.npy", True) < 1.2


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_blocks_of_other_windows_are_not_read_through(plain, folder, name):
    data = rf.read(f"plain://{folder}/{name}")
    loader, plain.server.fetched = rf.Loader(data, 1000, shuffle=True, window=700_000), 0
    assert sum(map(len, loader)) == 60_000
    assert plain.server.fetched < 1.05 * (folder / name).stat().st_size
