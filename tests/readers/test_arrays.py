import gzip
import pickle

import h5py
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rowfeed as rf
from rowfeed.formats.arrays import stored as stored_arrays
from rowfeed.formats.arrays import table as array_labels
from rowfeed.storage.local import LocalFile

X = np.random.default_rng(0).integers(0, 100, (203, 5, 7)).astype(np.int16)
Y = np.arange(203) % 3
ROWS = [202, 5, 5, 0, 64, 63, 130, 202]

STORAGE = {
    "contiguous": {},
    "chunked": {"chunks": (16, 5, 7)},
    "gzip": {"chunks": (16, 5, 7), "compression": "gzip"},
    "across rows": {"chunks": (50, 2, 3), "compression": "gzip", "shuffle": True},
    "shuffle alone": {"chunks": (1, 5, 7), "shuffle": True},
    "lzf": {"chunks": (16, 5, 7), "compression": "lzf"},
    "checksum": {"compression": "gzip", "fletcher32": True},
}


@pytest.fixture
def save(tmp_path):
    """`save(name, options, **arrays)` makes an HDF5 file, and `save(name, array)` an NPY file."""

    def save_file(name="a.h5", first=None, **arrays):
        if name.endswith(".npy"):
            np.save(tmp_path / name, first)
        else:
            with h5py.File(tmp_path / name, "w") as file:
                for key, values in arrays.items():
                    file.create_dataset(key, data=values, **((first or {}) if key == "x" else {}))
        return tmp_path / name

    return save_file


def batch_of(data, rows):
    return next(iter(torch.utils.data.DataLoader(data, batch_sampler=[rows])))


def check_values(data, x=X, y=Y):
    data = pickle.loads(pickle.dumps(data))
    for rows in (ROWS, list(range(len(x))), [17]):
        got_x, got_y = batch_of(data, rows)
        np.testing.assert_array_equal(got_x, x[rows].astype(x.dtype.newbyteorder("=")), strict=True)
        np.testing.assert_array_equal(got_y, y[rows])


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<f2", ">f8", "bool"])
@pytest.mark.parametrize("storage", STORAGE)
def test_hdf5_gives_the_stored_values(save, storage, dtype):
    x = X.astype(dtype)
    check_values(
        rf.read_hdf5(save("a.h5", STORAGE[storage], x=x, y=Y.astype(">i4")), features="x", label="y"), x
    )


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "bool"])
@pytest.mark.parametrize("order", "CF")
def test_npy_gives_the_stored_values(save, order, dtype):
    x = X.astype(dtype, order=order)
    check_values(rf.read_npy(save("x.npy", x), label=save("y.npy", Y)), x)


@pytest.mark.long
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    chunks=st.tuples(st.integers(1, 203), st.integers(1, 5), st.integers(1, 7)),
    rows=st.lists(st.integers(0, 202), min_size=1, max_size=300),
    fetch_bytes=st.integers(1, 5000),
)
def test_any_rows_of_any_layout_in_small_fetches(save, monkeypatch, chunks, rows, fetch_bytes):
    monkeypatch.setattr(stored_arrays, "_LOCAL_BYTES", fetch_bytes)
    for data in (
        rf.read_hdf5(save("gzip.h5", {"chunks": chunks, "compression": "gzip"}, x=X)),
        rf.read_hdf5(save("lzf.h5", {"chunks": chunks, "compression": "lzf"}, x=X)),
        rf.read_npy(save("c.npy", X)),
        rf.read_npy(save("f.npy", np.asfortranarray(X))),
    ):
        np.testing.assert_array_equal(batch_of(data, rows), X[rows])


def test_hdf5_files_of_unusual_make(tmp_path, save):
    plain = save("plain.h5", x=X)
    with h5py.File(tmp_path / "odd.h5", "w") as file:
        file["y"], file["linked"] = Y, h5py.ExternalLink("plain.h5", "x")
        file.create_dataset("group/gaps", X.shape, X.dtype, chunks=(8, 5, 4), fillvalue=7, compression=1)[
            :60
        ] = X[:60]
        file.create_dataset("raw", data=X, chunks=(203, 5, 7), compression="gzip")
        file["raw"].id.write_direct_chunk((0, 0, 0), X.tobytes(), filter_mask=1)
        layout = h5py.VirtualLayout(X.shape, X.dtype)
        layout[:] = h5py.VirtualSource(plain, "x", X.shape)
        file.create_virtual_dataset("virtual", layout)
    with h5py.File(tmp_path / "matlab.h5", "w", userblock_size=512) as file:
        file["y"] = Y
        file.create_dataset("x", data=X, compression="gzip")
    gaps = np.concatenate([X[:60], np.full_like(X[60:], 7)])
    for key, x in {"/group/gaps": gaps, "raw": X, "virtual": X, "linked": X}.items():
        check_values(rf.read_hdf5(tmp_path / "odd.h5", features=key, label="y"), x)
    check_values(rf.read_hdf5(tmp_path / "matlab.h5", label="y"))


def test_many_files_are_one_array(save, tmp_path):
    for index, (start, stop) in enumerate([(0, 70), (70, 70), (70, 71), (71, 203)]):
        storage = STORAGE["gzip"] if stop - start > 16 else {}
        save(f"{index}.h5", storage, x=X[start:stop], y=Y[start:stop])
        save(f"x{index}.npy", X[start:stop])
        save(f"y{index}.npy", Y[start:stop])
    check_values(rf.read_hdf5(tmp_path, features="x", label="y"))
    check_values(rf.read_npy(tmp_path, label=tmp_path / "y*.npy"))
    check_values(rf.read_npy(tmp_path / "x*.npy", label=save("all.npy", Y)))


def test_a_packed_npy_is_unpacked(save, write):
    with pytest.warns(rf.DataWarning, match="unpacked"):
        data = rf.read_npy(
            write(gzip.compress(save("x.npy", X).read_bytes()), "x.npy.gz"), label=save("y.npy", Y)
        )
    check_values(data)


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_chunk_is_read_about_once_an_epoch(save, monkeypatch, shuffle):
    x = np.random.default_rng(0).integers(0, 256, (64 * 100, 1024), dtype=np.uint8)
    path = save("a.h5", {"chunks": (64, 1024), "compression": 1}, x=x)
    data, offsets, read_into = rf.read_hdf5(path), [], LocalFile._read_into

    def counting(file, starts, lengths, out):
        offsets.extend(starts.tolist() if file.path == str(path) else [])
        return read_into(file, starts, lengths, out)

    monkeypatch.setattr(LocalFile, "_read_into", counting)
    assert sum(map(len, rf.Loader(data, 50, shuffle=shuffle))) == len(x)
    assert len(offsets) == len(set(offsets)) == 100


@pytest.mark.parametrize("dtype", ["S4", h5py.string_dtype()])
def test_text_labels_are_classes(save, dtype):
    names = np.array(["dog", "cat", "猫"])[Y]
    data = rf.read_hdf5(save(x=X, y=np.char.encode(names, "utf-8").astype(dtype)), label="y")
    assert data.schema.classes == ["cat", "dog", "猫"]
    check_values(data, y=np.array([1, 0, 2])[Y])
    (record,) = data.records([2])
    assert record["y"] == "猫"
    np.testing.assert_array_equal(record["x"], X[2])
    assert data.column("y").tolist() == names.tolist()


def test_tasks_and_their_statistics(save, monkeypatch):
    monkeypatch.setattr(array_labels, "RUN_VALUES", 50)
    x, amounts = save("x.npy", X), 1e6 + np.arange(203.0)
    data = rf.read_npy(x, label=save("y.npy", amounts[:, None]))
    check_values(data, y=amounts.astype(np.float32))
    assert (*data.schema.target.mean, *data.schema.target.std) == pytest.approx(
        (amounts.mean(), amounts.std())
    )
    train, val = data.split(0.5, 0.5, shuffle=False)
    assert val.schema.target.mean == pytest.approx((amounts[: len(train)].mean(),), abs=1e-3)
    classes = rf.read_npy(x, label=save("y.npy", amounts[::-1]), task="classification")
    assert classes.labels.tolist() == list(range(203))[::-1]
    hot = rf.read_npy(x, label=save("hot.npy", np.eye(3, dtype=bool)[Y]), task="multilabel")
    check_values(hot, y=np.eye(3, dtype=np.float32)[Y])
    for _ in range(2):
        with pytest.warns(rf.DataWarning, match="task="):
            rf.read_npy(x, label=x.with_name("odd.npy") if _ else save("odd.npy", Y + 5))


def test_like_keeps_class_numbers_and_finds_renamed_keys(save):
    train = rf.read_hdf5(save(train_x=X, train_y=Y * 10), label="train_y", task="classification")
    test = rf.read_hdf5(save("b.h5", test_x=X[:2], test_y=[20, 10], ids=[0, 10]), like=train.schema)
    assert test.labels.tolist() == [2, 1]
    assert test.schema == train.schema
    again = rf.read_hdf5(test.source.name, features=["train_x"], label="train_y", like=train)
    assert again.labels.tolist() == [2, 1]
    assert rf.read_hdf5(save("c.h5", train_x=X), like=train)[0].shape == (5, 7)
    with pytest.raises(rf.DataError, match=r"row 1.*15.*known classes: 0, 10, 20"):
        rf.read_hdf5(save("d.h5", train_x=X[:2], train_y=[0, 15]), like=train)
    with pytest.raises(rf.DataError, match=r"float32\[5, 7\].*like=.*int16\[5, 7\]"):
        rf.read_hdf5(save("e.h5", train_x=X.astype("f4")), like=train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "images"}, r'no array "images".*"x" \(203, 5, 7\)'),
        ({"features": "x", "label": "labels"}, r'no array "labels".*"gaps" \(203,\)'),
        ({}, r'features=.*"x"'),
        ({"features": "x", "label": "short"}, "203 rows.*202 labels"),
        ({"features": "x", "label": "gaps"}, "row 150.*missing"),
        ({"features": "words"}, "must be real numbers"),
        ({"features": "scalar"}, "single value"),
        ({"features": "empty"}, "no rows"),
    ],
)
def test_bad_hdf5_arrays_are_named(save, options, message):
    gaps = np.where(np.arange(203) == 150, np.nan, 0.5)
    path = save(x=X, short=Y[1:], gaps=gaps, words=[b"a"], scalar=3, empty=X[:0])
    with pytest.raises(rf.DataError, match=message):
        rf.read_hdf5(path, **options)


def test_bad_files_are_named(save, write):
    npy, hdf5 = save("x.npy", X).read_bytes(), save(x=X).read_bytes()
    for read, path, message in [
        (rf.read_npy, write(npy[:-1], "cut.npy"), "cut short"),
        (rf.read_npy, write("a,b\n1,2\n"), "numpy.save"),
        (rf.read_npy, write("", "empty.npy"), "numpy.save"),
        (rf.read_npy, save("objects.npy", np.array([{}])), "pickled"),
        (rf.read_npy, [save("x.npy", X), save("other.npy", X[:, 0])], r"int16\[7\].*int16\[5, 7\]"),
        (rf.read_hdf5, write(hdf5[:-99], "cut.h5"), "truncated"),
        (rf.read_hdf5, write("a,b\n1,2\n"), "HDF5 cannot read"),
    ]:
        with pytest.raises(rf.DataError, match=message):
            read(path)


def test_a_damaged_chunk_is_named(save):
    path = save("a.h5", STORAGE["gzip"], x=X)
    with h5py.File(path) as file:
        offset = file["x"].id.get_chunk_info(2).byte_offset
    with open(path, "r+b") as file:
        file.seek(offset + 100)
        file.write(b"oops")
    with pytest.raises(rf.DataError, match=r"row 32.*damaged"):
        list(rf.Loader(rf.read_hdf5(path)))


@pytest.mark.parametrize("storage", ["contiguous", "gzip", "lzf"])
def test_a_rewritten_file_is_noticed(save, storage):
    data = rf.read_hdf5(save("a.h5", STORAGE[storage], x=X))
    assert data[0].tolist() == X[0].tolist()
    fresh = rf.read_hdf5(save("a.h5", STORAGE[storage], x=X[1:]))
    with pytest.raises(rf.DataError, match="changed since"):
        data[0]
    assert fresh[0].tolist() == X[1].tolist()


def test_the_cat_files(real_data):
    train = rf.read_hdf5(real_data / "hdf5/train_catvnoncat.h5", features="train_set_x", label="train_set_y")
    test = rf.read_hdf5(real_data / "hdf5/test_catvnoncat.h5", like=train)
    with h5py.File(real_data / "hdf5/test_catvnoncat.h5") as file:
        x, y = batch_of(test, list(range(50)))
        np.testing.assert_array_equal(x, file["test_set_x"])
        np.testing.assert_array_equal(y, file["test_set_y"])


@pytest.mark.filterwarnings("error::rowfeed.DataWarning")
def test_npy_refusals_name_the_cause_alone(tmp_path):
    np.savez(tmp_path / "both.npz", x=np.ones(3), y=np.ones(3))
    with pytest.raises(rf.DataError, match="must hold one file"):
        rf.read_npy(tmp_path / "both.npz")
    with pytest.raises(TypeError, match="label= takes the path"):
        rf.read_npy(tmp_path / "x.npy", label=np.ones(3))


def test_like_data_without_a_label_may_be_given_one_under_other_keys(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["train_x"], file["test_x"], file["test_y"] = np.zeros((3, 2)), np.ones((4, 2)), [0, 1, 0, 1]
    train = rf.read_hdf5(tmp_path / "a.h5", features="train_x")
    x, y = rf.read_hdf5(tmp_path / "a.h5", features="test_x", label="test_y", like=train)[:]
    assert (x.sum(), y.tolist()) == (8, [0, 1, 0, 1])
