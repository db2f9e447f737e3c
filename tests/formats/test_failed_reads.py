"""A store's failure comes out as itself, whichever read meets it and whichever library made that read."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from itertools import count

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import rowfeed as rf
from rowfeed.storage.path_list import PathList
from rowfeed.storage.remote.files import RemoteFile
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")

X = np.random.default_rng(0).random((6000, 4))
TABLE = pa.table({"a": X[:, 0], "b": [b"%d" % (n % 3) for n in range(len(X))]})
TEXT = b"a,b\n" + b"".join(b"%r,%r\n" % (a, b) for a, b, *_ in X.tolist())


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", TEXT)


def hdf5(buffer):
    with h5py.File(buffer, "w") as file:
        file.create_dataset("x", data=X, chunks=(3000, 4), compression="lzf")
        file.create_dataset("y", data=X[:, 0], chunks=(3000,), compression="gzip")
        # So many that they lie apart from the array's header.
        file["x"].attrs.update({f"note{n}": np.zeros(3000) for n in range(4)}, scale_factor=2.0)


def arrow(new_writer):
    def write(buffer):
        with new_writer(buffer, TABLE.schema) as writer:
            writer.write(TABLE)

    return written(write)


FILES = {
    "a.csv.gz": (gzip.compress(TEXT), {}),
    "b.csv.gz": (gzip.compress(TEXT), {"streaming": True}),
    "a.csv.bz2": (bz2.compress(TEXT[:2000]), {"streaming": True}),
    "a.csv.xz": (lzma.compress(TEXT[:2000]), {}),
    "a.csv.zst": (pa.compress(TEXT, "zstd", asbytes=True), {}),
    "a.csv.zip": (written(zipped), {}),
    "a.parquet": (written(lambda buffer: pq.write_table(TABLE, buffer)), {}),
    "a.arrow": (arrow(pa.ipc.new_file), {}),
    "a.arrows": (arrow(pa.ipc.new_stream), {}),
    "a.h5": (written(hdf5), {"features": "x", "label": "y"}),
    "a.npy": (written(lambda buffer: np.save(buffer, X)), {}),
    "a.npy.gz": (gzip.compress(written(lambda buffer: np.save(buffer, X))), {}),
}


@pytest.mark.long
@pytest.mark.parametrize("kind", [OSError, PermissionError])
@pytest.mark.parametrize("name", FILES)
def test_each_read_may_fail(tmp_path, write, monkeypatch, name, kind):
    content, options = FILES[name]
    write(content, name)
    read_into = RemoteFile._read_into

    def failing(file, *arguments):
        if next(reads) == nth:
            failures.append(kind("the store failed"))
            raise failures[0]
        return read_into(file, *arguments)

    with FaultyServer(tmp_path) as server:
        monkeypatch.setattr(RemoteFile, "_read_into", failing)
        for nth in count():
            monkeypatch.setenv("ROWFEED_CACHE", str(tmp_path / f"cache{nth}"))
            reads, failures, raised = count(), [], []
            try:
                list(rf.Loader(rf.read(server.url(name), on_error="skip", **options), 6000))
            except Exception as error:
                raised.append(error)
            assert raised == failures, nth
            if not failures:
                break
    assert nth > 1


@pytest.mark.parametrize("kind", [OSError, TimeoutError])
def test_an_image_that_cannot_be_fetched_is_no_bad_row(tmp_path, monkeypatch, kind):
    for number in range(40):
        Image.new("L", (4, 4)).save(tmp_path / f"{number:02}.png")
    contents = PathList.contents

    def failing(paths, rows):
        for row, content in zip(rows, contents(paths, rows), strict=True):
            if row == 1:
                raise kind("the store failed")
            yield content

    monkeypatch.setattr(PathList, "contents", failing)
    with pytest.raises(kind, match="the store failed"):
        rf.read_images(tmp_path, on_error="skip")


HDF5_FAILURES = """
import gc, sys, h5py, fsspec, rowfeed as rf
from itertools import count
from rowfeed.storage.remote.files import RemoteFile

def failing(file, *arguments):
    if next(reads) == nth:
        raise PermissionError
    return read_into(file, *arguments)

fsspec.filesystem("memory").put_file(sys.argv[1], "a.h5")
read_into, RemoteFile._read_into = RemoteFile._read_into, failing
gc.disable()
for nth in range(1, 30):
    reads = count()
    try:
        rf.read_hdf5("memory://a.h5", label="y", unpack=True)[:]
    except PermissionError as error:
        kept = error
print(type(kept).__name__, sum(issubclass(type(item), h5py.HLObject) for item in gc.get_objects()))
"""


@pytest.mark.long
def test_hdf5_leaves_nothing_of_a_failed_read(write):
    """A file that was half opened would crash the exit, and garbage of h5py's can block a store's thread."""
    command = [sys.executable, "-c", HDF5_FAILURES, write(FILES["a.h5"][0], "a.h5")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["PermissionError", "0"]), done.stderr
