"""Labels, skipped rows, `keep=` and `like=` mean the same, whatever holds the rows."""

import csv

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
SKIP = {"on_error": "skip", "max_bad_fraction": 0.5}


def table(folder, labels, **options):
    (folder / "a.csv").write_text(
        "x,label\n" + "".join(f"{row}.5,{y}\n" for row, y in enumerate(labels)), "utf-8"
    )
    return rf.read_csv(folder / "a.csv", **{"label": "label", **options})


def pictures(folder, count):
    for row in range(count):
        Image.new("L", (2, 2), row).save(folder / f"{row}.png")
    return [folder / f"{row}.png" for row in range(count)]


def image_table(folder, labels, **options):
    lines = (
        f"{path.name},{y},{row}\n"
        for row, (path, y) in enumerate(zip(pictures(folder, len(labels)), labels, strict=True))
    )
    (folder / "list.csv").write_text("file,label,id\n" + "".join(lines), "utf-8")
    return rf.read_images(folder / "list.csv", label="label", size=1, **options)


def image_list(folder, labels, **options):
    return rf.read_images(pictures(folder, len(labels)), labels=labels, size=1, **options)


def npy(folder, labels, **options):
    np.save(folder / "x.npy", np.arange(len(labels), dtype=np.float32)[:, None])
    np.save(folder / "y.npy", labels)
    return rf.read_npy(folder / "x.npy", label=folder / "y.npy", **options)


def hdf5(folder, labels, **options):
    with h5py.File(folder / "a.h5", "w") as file:
        file["x"], file["label"] = np.arange(len(labels), dtype=np.float32)[:, None], labels
    return rf.read_hdf5(folder / "a.h5", features="x", label="label", **options)


@pytest.fixture(params=[table, image_table, image_list, npy, hdf5])
def read(request, tmp_path_factory):
    return lambda labels, **options: request.param(tmp_path_factory.mktemp("data"), labels, **options)


def test_padding_and_unicode_form_make_no_class_of_their_own(read):
    data = read(["cafe\u0301", "caf\xe9", "tea ", "tea"])
    assert (data.schema.classes, data.labels.tolist()) == (["caf\xe9", "tea"], [0, 0, 1, 1])


@pytest.mark.parametrize("options", [{}, {"task": "classification"}])
def test_a_table_of_images_reads_leading_zeros_as_any_table_does(tmp_path, options):
    ours, theirs = (read(tmp_path, ["01", "02", "1", "02"], **options) for read in (image_table, table))
    assert (ours.schema.task, ours.schema.classes) == (theirs.schema.task, theirs.schema.classes)
    assert ours.labels.tolist() == theirs.labels.tolist()
    assert ours.labels[0] == ours.labels[2]


def test_classes_label_map_and_na_values(read):
    data = read(
        ["no", "yes", "maybe", "?"], classes=["yes", "no"], label_map={"maybe": "no"}, na_values="?", **SKIP
    )
    assert (data.schema.classes, data.labels.tolist()) == (["yes", "no"], [1, 0, 1])
    assert read(["maybe", "?", "yes"], like=data, **SKIP).labels.tolist() == [1, 0]


def test_a_missing_label_is_a_bad_row_and_no_part_of_the_statistics(read):
    labels = [0.5, np.nan, 1.5, 2.5]
    with pytest.raises(rf.DataError, match="label is missing"):
        read(labels)
    data = read(labels, **SKIP)
    assert (data.labels.tolist(), data.schema.target.mean) == ([0.5, 1.5, 2.5], (1.5,))
    assert [bad.line - 2 if bad.line else bad.row for bad in data.bad_rows] == [1]
    assert data.fingerprint == read(labels, **SKIP).fingerprint


def test_like_keeps_the_class_numbers_and_refuses_a_new_class(read):
    train = read(["a", "b", "c", "b"])
    assert read(["c", "b"], like=train).labels.tolist() == [2, 1]
    with pytest.raises(rf.DataError, match='"d" is not one of the known classes'):
        read(["c", "d"], like=train)
    assert read(["c", "d", "a"], like=train, **SKIP).labels.tolist() == [2, 0]


class Zero(torch.nn.Module):
    def forward(self, x):
        return torch.zeros(len(x), 1)


def predicted(data, path, keep):
    with open(rf.predict(Zero(), data, out=path, keep=[keep]), encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def test_a_skipped_row_keeps_its_place_among_the_predictions(tmp_path):
    data = image_table(tmp_path, [0.5, "", 1.5], **SKIP)
    assert predicted(data, tmp_path / "out.csv", "id") == [["0", "0"], ["1", ""], ["2", "0"]]


@pytest.mark.parametrize("view", [lambda data: data, lambda data: data.cache()])
def test_keep_follows_rows_that_repeat(tmp_path, view):
    data = view(table(tmp_path, [0.5, 1.5, 2.5]).subset([0, 0, 2]))
    assert [row[0] for row in predicted(data, tmp_path / "out.csv", "x")] == ["0.5", "0.5", "2.5"]


def test_keep_takes_the_parts_of_a_users_samples(tmp_path):
    data = rf.from_dataset([(torch.zeros(1), f"n{row}") for row in range(3)]).subset([2, 0])
    assert [row[0] for row in predicted(data, tmp_path / "out.csv", "y")] == ["n2", "n0"]
