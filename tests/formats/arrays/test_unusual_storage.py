import ctypes
import sys

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

import rowfeed as rf

X = np.arange(1000, 1240, dtype="<i4").reshape(20, 12)
DONT_FILTER_PARTIAL_CHUNKS = 2


@pytest.mark.skipif(sys.platform == "win32", reason="h5py lacks the option, so it is set through ctypes")
@pytest.mark.parametrize("chunks", [(8, 12), (8, 5)])
@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize("option", [0, DONT_FILTER_PARTIAL_CHUNKS])
def test_edge_chunks_that_skip_the_filters(tmp_path, chunks, gzip, option):
    x = X * (np.arange(20) >= 8)[:, None].astype("<i4")  # zeros look the same either way
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_chunk(chunks)
    properties.set_shuffle()
    if gzip:
        properties.set_deflate(1)
    assert ctypes.CDLL(h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(properties.id), option) == 0
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        h5d.create(file.id, b"x", h5t.STD_I32LE, h5s.create_simple(x.shape), dcpl=properties)
        file["x"][:] = x
    assert rf.read_hdf5(tmp_path / "a.h5")[:].tolist() == x.tolist()


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("chunks", [(5, 4), (5, 3), (20, 4)])
@pytest.mark.parametrize("maxshape", [(20, None), (40, None), (None, 12), (None, None), (40, 30)])
def test_any_axis_may_be_unlimited(tmp_path, libver, chunks, maxshape):
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file.create_dataset("x", data=X, chunks=chunks, maxshape=maxshape)
    assert rf.read_hdf5(tmp_path / "a.h5")[:].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("append", "message"),
    [(np.save, "another array follows"), (lambda file, x: file.write(x.tobytes()), "960 more bytes follow")],
)
def test_what_follows_an_npy_array_is_named(tmp_path, append, message):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, X)
        append(file, X)
    with pytest.warns(rf.DataWarning, match=rf"a\.npy: .*20 rows.*{message}"):
        assert rf.read_npy(tmp_path / "a.npy")[:].tolist() == X.tolist()
