import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import rowfeed as rf


@pytest.fixture(params=["http", "s3"])
def served(request, tmp_path):
    """A folder, its URL, and the options that reach it."""
    if request.param == "http":
        return tmp_path, request.getfixturevalue("server").url()[:-1], None
    bucket = request.getfixturevalue("bucket")
    return bucket.folder, bucket.url, bucket.options


def table(folder, rows=20_000):
    (folder / "a.csv").write_text(
        "a,b,y\n" + "".join(f"{row / 4},{row % 7},{row % 2}\n" for row in range(rows))
    )
    return rf.read_csv, "a.csv", {"label": "y"}


def text(folder):
    (folder / "a.txt").write_text("".join(f"title {row}\t{row % 2}\n" for row in range(2000)))
    return rf.read_text, "a.txt", {"label": -1}


def jsonl(folder):
    (folder / "a.jsonl").write_text("".join(json.dumps({"e": [row, 0.5]}) + "\n" for row in range(9000)))
    return rf.read_jsonl, "a.jsonl", {}


def parquet(folder):
    pq.write_table(pa.table({"a": np.arange(2000) / 4}), folder / "a.parquet", row_group_size=300)
    return rf.read_parquet, "a.parquet", {}


def hdf5(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset(
            "x", data=np.arange(200_000).reshape(-1, 100), chunks=(64, 100), compression="gzip"
        )
        file.create_dataset("y", data=np.arange(2000) % 2, compression="lzf")
    return rf.read_hdf5, "a.h5", {"features": "x", "label": "y"}


def npy(folder):
    for index in range(3):
        np.save(folder / f"{index}.npy", np.arange(50_000).reshape(-1, 100) + 50_000 * index)
    return rf.read_npy, "*.npy", {}


def images(folder):
    for index in range(6):
        (folder / f"photos/class{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (9, 9), 40 * index).save(folder / f"photos/class{index % 2}/photo {index}.png")
    return rf.read_images, "photos/", {"size": 4, "on_error": "skip"}


def epoch(data):
    return list(rf.Loader(data, 500, shuffle=True))


@pytest.mark.long
@pytest.mark.parametrize("make", [table, text, jsonl, parquet, hdf5, npy, images])
def test_a_remote_epoch_equals_the_local_one(served, make):
    folder, url, storage_options = served
    read, name, options = make(folder)
    near, far = (
        read(folder / name, **options),
        read(f"{url}/{name}", storage_options=storage_options, **options),
    )
    assert far.fingerprint == near.fingerprint
    torch.testing.assert_close(epoch(far), epoch(near), rtol=0, atol=0)


def test_faults_change_nothing_and_state_holds_no_credential(server, tmp_path, cache_folder):
    table(tmp_path)
    server.faults.extend(["drop", None, "cut", 503, None, "short"] * 3)
    data = rf.read_csv(server.url("a.csv") + "?token=hunter2", label="y")
    server.faults.extend(["cut", "drop", 500])
    torch.testing.assert_close(epoch(data), epoch(rf.read_csv(tmp_path / "a.csv", label="y")), rtol=0, atol=0)
    kept = [path.read_text("latin-1") for path in cache_folder.rglob("*") if path.is_file()]
    assert "hunter2" not in "".join([*kept, repr(data), json.dumps(rf.Loader(data).state_dict())])


def test_a_list_of_image_urls_with_one_missing(server, tmp_path):
    images(tmp_path)
    urls = [server.url(f"photos/class0/photo {index}.png") + "?token=hunter2" for index in (0, 1, 2)]
    with pytest.warns(rf.DataWarning, match="does not exist"):
        data = rf.read_images(urls, size=4, on_error="skip", max_bad_fraction=0.5)
    assert data.column("path").tolist() == [url.partition("?")[0] for url in urls[::2]]
    assert len(epoch(data)[0]) == 2
