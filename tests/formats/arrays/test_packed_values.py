"""Arrays with netCDF's attributes."""

from math import nan

import h5py
import numpy as np
import pytest

import rowfeed as rf
from tests.advice import advised, warnings_of
from tests.schema.labelled import batch_labels, format_of, saved
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.fixture
def packed(tmp_path):
    def write(name, row, dtype="i2", compression=None, **attributes):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("t", data=np.array([row], dtype), compression=compression)
            file["t"].attrs.update(attributes)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("row", "dtype", "attributes", "meant"),
    [
        (
            [100, -32767],
            "i2",
            {"scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32767},
            [274.15, nan],
        ),
        ([1, 1e20], "f4", {"missing_value": 1e20, "compression": "gzip"}, [1, nan]),
        ([-2, -1], ">i2", {"_Unsigned": "true", "_FillValue": -1, "scale_factor": [2.0]}, [131068, nan]),
    ],
)
def test_packed_values_are_named_and_can_be_unpacked(packed, row, dtype, attributes, meant):
    path = packed("a.nc", row, dtype, **attributes)
    data, (message,) = warnings_of(rf.read, path)
    unpack, keep = advised(message, naming='"t"')[-2:]
    assert data[0].tolist() == rf.read(path, **keep)[0].tolist() == pytest.approx(row)
    assert data.schema.to_json() == quietly(rf.read, path, compat="0.1").schema.to_json()
    unpacked = rf.read(path, **unpack)
    assert (format_of(data), format_of(unpacked)) == (1, 2)
    for same in (unpacked, rf.read(path, like=saved(unpacked))):
        assert same[0].tolist() == pytest.approx(meant, nan_ok=True)


def test_attributes_that_change_nothing_get_no_warning(packed):
    path = packed("a.nc", [1, 2], "f4", scale_factor=1, add_offset=0, _FillValue=nan, units="K")
    assert rf.read(path)[0].tolist() == [1, 2]


def test_each_file_has_its_own_scale(packed):
    paths = [packed("a.nc", [1], scale_factor=2), packed("b.nc", [1], add_offset=5), packed("c.nc", [1])]
    data = rf.read_hdf5(paths, unpack=True)
    assert data[:].tolist() == [[2], [6], [1]]
    assert rf.read(paths[2], like=data)[:].tolist() == [[1]]
    with pytest.raises(ValueError, match="comes from like="):
        rf.read(paths[0], like=data, unpack=False)


def test_a_packed_file_like_a_plain_one_is_named(packed):
    train, test = packed("a.nc", [1], "f4"), packed("b.nc", [1], "f4", scale_factor=2)
    data, (message,) = warnings_of(rf.read, test, like=rf.read(train))
    unpack, keep = advised(message, naming="to the training data")[-2:]
    assert data[0].tolist() == rf.read(test, like=rf.read(train), **keep)[0].tolist() == [1]
    assert rf.read(test, like=rf.read(train, **unpack))[0].tolist() == [2]


def test_labels_are_unpacked_and_a_fill_value_is_a_missing_one(tmp_path):
    with h5py.File(path := tmp_path / "a.nc", "w") as file:
        file["x"], file["y"] = np.ones((3, 2), "u1"), np.array([1, -1, 5], "i1")
        file["y"].attrs.update(_FillValue=-1, scale_factor=0.5)
    options = {"features": "x", "label": "y", "task": "regression"}
    assert batch_labels(rf.read(path, unpack=False, **options)) == [1, -1, 5]
    with pytest.raises(rf.DataError, match=r"row 1.*label is missing"):
        rf.read(path, unpack=True, **options)
    data = quietly(rf.read, path, unpack=True, on_error="skip", max_bad_fraction=0.5, **options)
    assert (batch_labels(data), data.schema.array.dtype) == ([0.5, 2.5], "uint8")
