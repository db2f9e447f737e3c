"""A file that is replaced by one of the same size and modification time."""

import gzip
import io
import os
import pickle
import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import rowfeed as rf

ROWS = 100_000  # far more than a fingerprint's samples cover
ODD_ROW = 43_210
FORMATS = ["csv", "csv.gz", "parquet", "npy", "h5"]


def content(kind, odd, rows=ROWS):
    values, stored = np.full(rows, 1.5), io.BytesIO()
    values[[0, 1, ODD_ROW % rows]] = 0.5, 9.5, odd
    if kind == "parquet":
        pq.write_table(pa.table({"x": values}), stored, compression="none", use_dictionary=False)
    elif kind == "npy":
        np.save(stored, values[:, None])
    elif kind == "h5":
        with h5py.File(stored, "w") as file:
            file["x"] = values[:, None]
    else:
        text = "\n".join(["x", *map(str, values.tolist()), ""]).encode()
        return gzip.compress(text, 0, mtime=0) if kind == "csv.gz" else text
    return stored.getvalue()


def replace(path, new, how="in place"):
    old = path.stat()
    target = path if how == "in place" else path.with_name("new")
    target.write_bytes(new)
    os.utime(target, ns=(old.st_atime_ns, old.st_mtime_ns))
    target.replace(path)
    assert path.stat().st_size == old.st_size


def total(batches):
    return sum(batch.double().sum().item() for batch in batches)


@pytest.mark.parametrize("how", ["in place", "by rename"])
@pytest.mark.parametrize("kind", FORMATS)
def test_an_open_data_set_and_the_cache_notice(write, kind, how):
    path = write(content(kind, 2.5), f"data.{kind}")
    data = rf.read(path)
    assert data.cache()[ODD_ROW].item() == 2.5
    replace(path, content(kind, 3.5), how)
    with pytest.raises(rf.DataError, match="since it was opened"):
        data[ODD_ROW]
    assert rf.read(path).cache()[ODD_ROW].item() == 3.5


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "parquet"])
def test_a_stream_notices(write, kind):
    path = write(content(kind, 2.5), f"data.{kind}")
    stream = rf.read(path, streaming=True)
    replace(path, content(kind, 3.5))
    with pytest.raises(rf.DataError, match="since it was opened"):
        total(rf.Loader(stream, 4096))


@pytest.mark.parametrize(("kind", "rows"), [("csv", ROWS), ("parquet", ROWS), ("npy", 1000)])
def test_a_chmod_hides_no_change_in_a_file_that_was_hashed(write, kind, rows):
    path = write(content(kind, 2.5, rows), f"data.{kind}")
    data = rf.read(path)
    replace(path, content(kind, 3.5, rows))
    path.chmod(0o400)
    with pytest.raises(rf.DataError, match="changed since it was opened"):
        data[0]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_chmod_or_a_new_link_stops_no_epoch(write, kind):
    path = write(content(kind, 2.5), f"data.{kind}")
    data = rf.read(path)
    whole, batches = total(rf.Loader(data, 4096)), iter(rf.Loader(data, 4096, window=1 << 15))
    first = next(batches)
    path.chmod(0o400)
    assert data[ODD_ROW].item() == 2.5
    os.link(path, path.with_name("link"))
    assert total([first, *batches]) == whole
    assert pickle.loads(pickle.dumps(data))[ODD_ROW].item() == 2.5


def test_a_file_too_large_to_hash_is_judged_by_its_attributes(write):
    path = write(content("npy", 2.5, 2_200_000), "data.npy")
    data = rf.read(path)
    path.chmod(0o600)
    assert data[ODD_ROW].item() == 2.5
    os.link(path, path.with_name("link"))
    assert data[ODD_ROW].item() == 2.5
    replace(path, content("npy", 3.5, 2_200_000))
    with pytest.raises(rf.DataError, match=r"been replaced.*Open it again"):
        data[ODD_ROW]
    assert rf.read(path)[ODD_ROW].item() == 3.5


@pytest.mark.parametrize("how", ["in place", "by rename"])
@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_the_same_bytes_again_are_no_change(write, kind, how):
    path = write(same := content(kind, 2.5, 600_000), f"data.{kind}")
    data = rf.read(path)
    replace(path, same, how)
    assert data[ODD_ROW].item() == 2.5


@pytest.mark.parametrize(
    ("kind", "rows"), [("csv", ROWS), ("csv.gz", ROWS), ("parquet", 1000), ("npy", 1000)]
)
def test_a_state_resumes_on_a_copy_and_not_on_a_replacement(write, tmp_path, kind, rows):
    path = write(content(kind, 2.5, rows), f"data.{kind}")
    with rf.Loader(rf.read(path), 64) as loader:
        next(iter(loader))
        state = loader.state_dict()
    resumed = rf.Loader(rf.read(shutil.copy(path, tmp_path / f"copy.{kind}")), 4096)
    resumed.load_state_dict(state)
    assert sum(map(len, resumed)) == rows - 64
    replace(path, content(kind, 3.5, rows))
    with pytest.raises(rf.DataError, match="another order of rows"):
        rf.Loader(rf.read(path), 64).load_state_dict(state)


def test_the_cache_of_images_notices(write):
    def picture(grey):
        Image.new("L", (4, 4), grey).save(stored := io.BytesIO(), "BMP")
        return stored.getvalue()

    paths = [write(picture(0), f"{number}.bmp") for number in range(40)]
    for grey in (0, 255):
        replace(paths[1], picture(grey))
        assert rf.read_images(paths, size=4, mean=0, std=1).cache()[1].mean() == grey / 255


def test_the_cache_notices_a_new_start_behind_a_tag_made_of_size_and_time(write, server):
    path = write("x\n1.5\n2.5\n")
    rf.read(server.url("data.csv"))
    replace(path, b"x\n1.5\n6.5\n")
    assert rf.read(server.url("data.csv"), standardize=True)[:].tolist() == [[-1], [1]]
