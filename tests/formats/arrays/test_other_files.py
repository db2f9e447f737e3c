"""HDF5 arrays that lie under other keys or in other files, against h5py."""

import gzip
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from h5py import h5d, h5p, h5s, h5t

import rowfeed as rf
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be read in place")

X = np.arange(1, 241).reshape(20, 3, 4)
ALL = np.s_[...]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("a.h5", x=X[:10], y=np.arange(10) % 2, one=7, deep=X.reshape(2, 10, 3, 4))
    save("b.h5", x=X[10:], y=np.arange(10) % 2)


def save(name, **items):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with h5py.File(name, "w") as file:
        for key, item in items.items():
            if isinstance(item, h5py.VirtualLayout):
                file.create_virtual_dataset(key, item, fillvalue=-1)
            else:
                file[key] = item
    return name


def layout(shape, *mappings, dtype="i8", maxshape=None):
    """A mapping is a place, and the file, key, shape and part of its source."""
    whole = h5py.VirtualLayout(shape, dtype, maxshape)
    for place, name, key, own_shape, part in mappings:
        source = h5py.VirtualSource(name, key, own_shape, maxshape=maxshape)
        whole[place] = source if part is ALL else source[part]
    return whole


def joined(first="a.h5", second="b.h5", key="x", row=(3, 4), dtype="i8"):
    halves = [(np.s_[:10], first), (np.s_[10:], second)]
    return layout((20, *row), *((place, name, key, (10, *row), ALL) for place, name in halves), dtype=dtype)


def numbered(name, pattern=b"part%b.h5", key=b"x", rows=0):
    space = h5s.create_simple((rows, 3, 4), (h5s.UNLIMITED, 3, 4))
    space.select_hyperslab((0, 0, 0), (h5s.UNLIMITED, 1, 1), (5, 1, 1), (5, 3, 4))
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_virtual(space, pattern, key, h5s.create_simple((5, 3, 4)))
    with h5py.File(name, "w") as file:
        h5d.create(file.id, b"x", h5t.NATIVE_INT64, space, dcpl=properties)
    return [save(f"part{n}.h5", x=X[5 * n : 5 * n + 5]) for n in range(4)]


def raw(name):
    with h5py.File(name, "w") as file:
        segments = [("one.bin", 16, 1000), ("two.bin", 0, h5py.h5f.UNLIMITED)]
        Path("one.bin").touch(), Path("two.bin").touch()
        file.create_dataset("x", data=X, external=segments)
    return name


def assert_as_h5py(path, key="x", opened_as=None):
    with h5py.File(path) as file:
        wanted = file[key][:]
    data = pickle.loads(pickle.dumps(rf.read_hdf5(opened_as or path, features=key)))
    assert len(data) == len(wanted)
    for rows in ([*range(len(wanted))], [len(wanted) - 1, 0, 0, len(wanted) // 2], [1]):
        found = next(iter(torch.utils.data.DataLoader(data, batch_sampler=[rows])))
        np.testing.assert_array_equal(found, wanted[rows], strict=True)
    return wanted


A, B = ("a.h5", "x", (10, 3, 4)), ("b.h5", "x", (10, 3, 4))
GROWING = {"maxshape": (None, 3, 4)}
EVEN, ODD, ON = np.s_[0 : h5s.UNLIMITED : 2], np.s_[1 : h5s.UNLIMITED : 2], np.s_[: h5s.UNLIMITED]
LAYOUTS = {
    "end to end": joined(),
    "in turn": layout((20, 3, 4), (np.s_[::2], *A, ALL), (np.s_[1::2], *B, ALL)),
    "side by side": layout((10, 3, 9), (np.s_[..., :4], *A, ALL), (np.s_[..., 5:], *B, ALL)),
    "stacked": layout((2, 10, 3, 4), (0, *A, ALL), (1, *B, ALL)),
    "reshaped": layout((15, 8), (ALL, *A, ALL)),
    "listed rows": layout((9, 3, 4), ([1, 2, 7], *A, [0, 5, 6])),
    "listed columns": layout((10, 2, 5), (np.s_[..., [0, 1, 4]], *A, np.s_[:, ::2, [0, 2, 3]])),
    "one column": layout((10,), (ALL, *A, np.s_[:, 1, 2])),
    "one plane": layout((10, 3, 4), (ALL, "a.h5", "deep", (2, 10, 3, 4), 1)),
    "single values": layout((3,), (1, "a.h5", "one", (), ALL), (2, *B, np.s_[4, 1, 1])),
    "overlapping": layout((15, 3, 4), (np.s_[5:], *A, ALL), (np.s_[:10], *B, ALL)),
    "narrower": joined(dtype="i1"),
    "floats": joined(dtype="f4"),
    "growing": layout((2, 3, 4), (EVEN, *A, ON), (ODD, *B, ON), **GROWING),
    "no sources": layout((4, 2)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", LAYOUTS)
def test_virtual_arrays_have_the_values_of_h5py(kind):
    assert_as_h5py(save("v.h5", x=LAYOUTS[kind]))


def virtual(name):
    return save(name, x=joined())


def nested(name):
    save("sub/inner.h5", x=joined("../a.h5", "link.h5"))
    save("sub/link.h5", x=h5py.ExternalLink("../b.h5", "x"))
    return save(name, x=layout(X.shape, (ALL, "sub/inner.h5", "x", X.shape, ALL)))


def within(name):
    return save(name, own=X, x=layout(X.shape, (ALL, ".", "own", X.shape, ALL)))


def linked(name):
    save("c.h5", **{"group/data": X})
    return save(name, data=-X, far=h5py.ExternalLink("c.h5", "group"), x=h5py.SoftLink("far/data"))


MAKERS = {virtual: "b.h5", nested: "b.h5", linked: "c.h5", numbered: "part1.h5", raw: "two.bin"}


@pytest.mark.parametrize("make", [*MAKERS, within])
def test_sources_are_found_from_anywhere(make, tmp_path, write, monkeypatch):
    make("v.h5")
    assert (assert_as_h5py("v.h5") == X).all()
    assert_as_h5py("v.h5", opened_as=write(gzip.compress(Path("v.h5").read_bytes()), "v.h5.gz"))
    with FaultyServer(tmp_path) as server:
        assert_as_h5py("v.h5", opened_as=server.url("v.h5"))
    data = rf.read_hdf5("v.h5", features="x")
    monkeypatch.chdir(tmp_path.parent)
    for one in (data, rf.read_hdf5(tmp_path / "v.h5", features="x")):
        assert one[:].tolist() == X.tolist()


@pytest.mark.parametrize("make", MAKERS)
def test_a_missing_source_is_named(make, tmp_path):
    make("v.h5")
    data = rf.read_hdf5("v.h5", features="x")
    os.remove(MAKERS[make])
    with pytest.raises(rf.DataError, match=f"{MAKERS[make]}.*moved or deleted"):
        data[:]
    with FaultyServer(tmp_path) as server:
        for path in ("v.h5", server.url("v.h5")):
            with pytest.raises(rf.DataError, match=f"{MAKERS[make]}.*not found"):
                rf.read_hdf5(path, features="x")


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (joined(key="z"), r'"z" in "a\.h5".*no such array'),
        (h5py.ExternalLink("a.h5", "z"), r'"z" in "a\.h5".*no such array'),
        (layout((12, 3, 4), (ALL, "a.h5", "x", (12, 3, 4), ALL)), r"a\.h5.*\(10, 3, 4\).*too small"),
        (layout((3, 3, 4), (ALL, "a.h5", "x", (12, 3, 4), np.s_[9:])), r"a\.h5.*too small"),
        (joined("v.h5"), "leads back to itself"),
        (h5py.ExternalLink("v.h5", "x"), "leads back to itself"),
        (h5py.SoftLink("/x"), "leads back to itself"),
    ],
    ids=range(7),
)
def test_a_source_that_lacks_the_values_is_named(item, message):
    with pytest.raises(rf.DataError, match=message):
        rf.read_hdf5(save("v.h5", x=item), features="x")


def test_a_short_raw_file_is_not_made_up_with_zeros():
    raw("v.h5")
    os.truncate("two.bin", 100)
    with pytest.raises(rf.DataError, match=r"two\.bin.*cut short"):
        rf.read_hdf5("v.h5")


def test_numbered_sources_end_only_where_the_array_may():
    os.remove(numbered("v.h5")[-1])
    assert len(assert_as_h5py("v.h5")) == 15
    os.remove(numbered("v.h5", rows=20)[-1])
    with pytest.raises(rf.DataError, match=r"part3\.h5"):
        rf.read_hdf5("v.h5")
    save("100%.h5", x0=X[:5], x1=X[5:10])
    numbered("v.h5", b"100%%.h5", b"x%b")
    assert len(assert_as_h5py("v.h5")) == 10


def test_a_growing_source_that_lags_is_named():
    save("b.h5", x=X[:4])
    with pytest.warns(rf.DataWarning, match=r"b\.h5.*fill value"):
        assert_as_h5py(save("v.h5", x=LAYOUTS["growing"]))


def test_sources_are_looked_for_where_hdf5_looks(tmp_path, monkeypatch):
    save("sub/moved.h5", x=X[10:])
    path = tmp_path / save("sub/v.h5", x=joined("a.h5", "/no/longer/here/moved.h5"))
    assert (assert_as_h5py(path) == X).all()
    monkeypatch.chdir("sub")
    with pytest.raises(rf.DataError, match=r"a\.h5.*not found"):
        rf.read_hdf5(path)
    monkeypatch.setenv("HDF5_VDS_PREFIX", "${ORIGIN}/..")
    assert rf.read_hdf5(path)[:].tolist() == X.tolist()


@pytest.mark.parametrize("name", ["{top}/a.h5", "../../a.h5", "file://{top}/a.h5", "x::file://{top}/a.h5"])
def test_a_remote_file_reaches_nothing_on_this_machine(tmp_path, name):
    save("served/v.h5", x=h5py.ExternalLink(name.format(top=tmp_path), "x"))
    with FaultyServer(tmp_path / "served") as server, pytest.raises(rf.DataError, match="not found"):
        rf.read_hdf5(server.url("v.h5"), features="x")


def test_what_is_cached_goes_stale_with_a_source():
    save("v.h5", x=joined(), y=joined(key="y", row=()), far=h5py.ExternalLink("b.h5", "x"))
    for start, rows in ((0, 10), (1, 20)):
        save("b.h5", x=X[:rows] + start, y=(np.arange(rows) + start) % 2)
        x, y = rf.read_hdf5("v.h5", features="x", label="y").cache()[:]
        assert (x[10].tolist(), y[10]) == ((X[0] + start).tolist(), start)
        assert len(rf.read_hdf5("v.h5", features="far")) == rows


@pytest.mark.parametrize("kind", ["soft", "hard", "external"])
def test_like_finds_keys_that_are_links(kind):
    train = rf.read_hdf5("a.h5", features="x", label="y")
    with h5py.File(save("t.h5", a=X[10:], b=np.arange(10) % 2), "r+") as file:
        for key, own in (("x", "a"), ("y", "b")):
            links = {
                "soft": h5py.SoftLink(own),
                "hard": file[own],
                "external": h5py.ExternalLink("b.h5", key),
            }
            file[key] = links[kind]
    x, y = rf.read_hdf5("t.h5", like=train)[:]
    assert (x.tolist(), y.tolist()) == (X[10:].tolist(), [0, 1] * 5)
    assert rf.read_hdf5("t.h5", like=train, compat="0.1").schema.target is None


def test_like_does_not_pass_over_a_broken_link():
    train = rf.read_hdf5("a.h5", features="x", label="y")
    for link, name in ((h5py.ExternalLink("gone.h5", "y"), "gone.h5"), (h5py.SoftLink("lost"), "lost")):
        with pytest.raises(rf.DataError, match=name):
            rf.read_hdf5(save("t.h5", x=X, y=link), like=train)


def test_features_are_implied_through_links():
    for item in (h5py.ExternalLink("b.h5", "x"), h5py.ExternalLink("b.h5", "/")):
        assert rf.read_hdf5(save("t.h5", far=item, ids=np.arange(10)))[:].tolist() == X[10:].tolist()
    assert len(rf.read_hdf5(save("t.h5", x=X, alias=h5py.SoftLink("x")))) == 20
    with pytest.warns(rf.DataWarning, match='"x" is read.*"far"'):
        assert len(rf.read_hdf5(save("t.h5", x=X, far=h5py.ExternalLink("gone.h5", "x")))) == 20
