"""Saved schemas that only format 2 can hold. Later releases must read these texts, so never rewrite them."""

import pickle
from math import nan
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import rowfeed as rf
from tests.schema.labelled import batch_labels

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


def pinned(name):
    text = (Path(__file__).parent / "format-2" / f"{name}.json").read_text("utf-8").rstrip("\n")
    schema = rf.Schema.from_json(text)
    assert text.startswith('{"format": 2,') and schema.to_json() == text
    assert pickle.loads(pickle.dumps(schema)) == schema
    return schema


@pytest.mark.parametrize(
    ("name", "record", "x"),
    [
        ("amounts", {"price": "$1,200.50", "share": "12%", "cost": "1.200 €"}, [1200.5, 0.12, 1200]),
        ("amounts", {"price": "($3)", "share": "0.5%", "cost": "1,200 €"}, [-3, 0.005, 1.2]),
        # Days since 25 March 2024, and for the last since 10 March.
        ("dates", {"eu": "04.05.2024", "us": "04/05/2024", "word": "12 Mar 2024"}, [40, 11, 2]),
    ],
)
def test_spellings(write, name, record, x):
    schema = pinned(name)
    path = write(",".join(record) + "\n" + ",".join(f'"{cell}"' for cell in record.values()) + "\n")
    (streamed,) = rf.Loader(rf.read_csv(path, like=schema, streaming=True))
    for batch in (schema.encode([record]), rf.read_csv(path, like=schema)[:], streamed):
        assert batch.tolist() == [pytest.approx(x)]


@pytest.mark.parametrize(
    ("name", "cells"), [("values", ["[0, 1, 1]", "[1, 0, 0]"]), ("tags", ["wet|hot", "dry"])]
)
def test_label_lists(write, name, cells):
    data = rf.read_csv(write("x,y\n" + "".join(f'1,"{cell}"\n' for cell in cells)), like=pinned(name))
    assert batch_labels(data) == [[0, 1, 1], [1, 0, 0]]


def test_bits_and_transparency(tmp_path):
    Image.fromarray(np.full((4, 4), 819, np.uint16)).save(tmp_path / "0.png")
    Image.new("RGBA", (4, 4), (0, 0, 0, 102)).save(tmp_path / "1.png")
    images = rf.read_images(tmp_path, like=pinned("image"))[:]
    assert images.shape == (2, 3, 2, 2)
    assert images.mean((1, 2, 3)).tolist() == pytest.approx([0.2, 0.6])


def test_unpacked_arrays(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["t"] = np.array([[3, -9]], np.int16)
        file["t"].attrs.update(scale_factor=0.25, add_offset=10, _FillValue=-9)
    row = rf.read_hdf5(tmp_path / "a.nc", like=pinned("unpacked"))[0]
    assert row.tolist() == pytest.approx([10.75, nan], nan_ok=True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sequences", {"categorical": [2], "seen": [3, 0, 1], "paid": [-(1.5**0.5), 0], "paid_mask": [1, 1]}),
        ("texts", {"t_input_ids": [3, 2], "b_input_ids": [2, 3], "b_attention_mask": [1, 1]}),
        ("pair", {"input_ids": [4, 6, 3, 5], "token_type_ids": [0, 0, 1, 1]}),
    ],
)
def test_sequences_and_several_texts(write, name, expected):
    path = write("item,seen,paid,title,body\n5,5|7|8|3,0.5|NA,hat red,a coat hat\n")
    x = rf.read_csv(path, like=pinned(name), missing="mean")[0]
    assert {key: x[key].tolist() for key in expected} == {k: pytest.approx(v) for k, v in expected.items()}


def test_joined_and_derived_columns():
    text = (Path(__file__).parent / "format-2" / "prepared.json").read_text("utf-8")
    schema = rf.Schema.from_json(text)  # another zstd may pack the values differently
    x = schema.encode([{"day": "02/04/2024", "item": "b", "cost": "$10.00"}])
    assert (x["numeric"].tolist(), x["categorical"].tolist()) == ([[2.5, 4, 7.5]], [[2]])
    assert schema.digest == rf.Schema.from_json(schema.to_json()).digest == "508bbda0be90ce29"


def test_raw_rows(write):
    data = rf.read_csv(write("day,item,cost,y\nnow,a,much,1\n"), like=pinned("raw"))
    assert data[0] == {"item": "a", "cost": "much", "y": 1}
