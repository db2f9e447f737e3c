"""A table that lies in a folder or an archive, beside the files that it lists."""

import re

import pytest

import rowfeed as rf
from tests.readers.media import containers as made
from tests.readers.media.containers import GREY, clips, labels, numbers, pictures, with_list

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
ALL, HALVES = [*range(6)], [0, 0, 0, 1, 1, 1]


def test_a_plain_folder_of_images_uses_its_table_only_if_asked(tmp_path):
    top = made.folder(tmp_path / "a", with_list(pictures()))
    with pytest.warns(rf.DataWarning, match='without the table "metadata.csv". To use it, pass label='):
        assert rf.read_images(top).schema.label is None
    train = rf.read_images(top, label="label", **GREY)
    assert labels(train) == labels(rf.read_images(top, like=train)) == HALVES
    assert labels(rf.read_audio(made.folder(tmp_path / "b", with_list(clips())))) == HALVES


@pytest.mark.parametrize("container", [made.folder, made.zipped, made.tarred])
def test_class_folders_go_first_unless_a_column_is_named(tmp_path, container):
    rows = "".join(f'{{"file_name": "{name}", "age": {name[5]}.5}}\n' for name in pictures())
    path = container(tmp_path / "a", pictures() | {"metadata.jsonl": rows})
    assert labels(rf.read_images(path)) == labels(rf.read_images(path, label="label")) == HALVES
    assert labels(rf.read_images(path, label="age")) == [n + 0.5 for n in ALL]


@pytest.mark.parametrize("container", [made.zipped, made.wrapped_zip])
def test_root_may_lie_in_the_archive(tmp_path, container):
    path = container(tmp_path / "a", with_list(pictures(), "meta/labels.csv", top="train/"))
    table = f"zip://{'top/' * (container is made.wrapped_zip)}meta/labels.csv::{path}"
    for given in (path, table):
        with pytest.raises(rf.DataError, match=r'pass root="(top/)?train"') as caught:
            rf.read_images(given)
        for root in ("train", re.search('root="(.*)"', str(caught.value))[1]):
            assert numbers(rf.read_images(given, root=root, **GREY)) == ALL


def test_a_column_named_label_goes_before_the_subfolders_if_it_is_asked_for(tmp_path):
    rows = "".join(f"{name},{'xy'[n % 2]}\n" for n, name in enumerate(pictures()))
    path = made.zipped(tmp_path / "a", pictures() | {"labels.csv": "file,label\n" + rows})
    train = rf.read_images(path, label="label")
    assert labels(train) == labels(rf.read_images(path, like=train)) == [0, 1] * 3


def test_ids_are_completed(tmp_path):
    rows = "id,breed\n" + "".join(f"{n},{'ab'[n // 3]}\n" for n in ALL)
    path = made.zipped(tmp_path / "a", with_list(pictures(), "labels.csv", "train/") | {"labels.csv": rows})
    with pytest.warns(rf.DataWarning, match="without the table.*features="), pytest.warns(match="splits"):
        rf.read_images(path)
    with pytest.raises(rf.DataError, match='root="train"'):
        rf.read_images(path, features="id")
    data = rf.read_images(path, features="id", root="train", **GREY)
    assert (numbers(data), labels(data)) == (ALL, HALVES)


@pytest.mark.parametrize("options", [{}, {"label": "label"}])
def test_the_call_that_picks_one_of_several_tables_works(tmp_path, options):
    files = (
        with_list(pictures(), "train.csv")
        | with_list(pictures(2), "test.csv")
        | with_list(pictures(), "train.csv")
    )
    with pytest.raises(rf.DataError, match=r'several tables: "test.csv", "train.csv"') as caught:
        rf.read_images(made.zipped(tmp_path / "a", files), **options)
    (url,) = re.findall(r'read_images\("(.*)"\)', str(caught.value))
    assert numbers(rf.read_images(url, **options, **GREY)) == ALL


def test_root_picks_a_folder_of_an_archive_that_has_no_table(tmp_path):
    files = {f"{split}/{name}": one for split in ("train", "val") for name, one in pictures().items()}
    path = made.zipped(tmp_path / "a", files)
    assert labels(rf.read_images(path, root="val")) == HALVES
    with pytest.raises(rf.DataError, match='no folder "test"'):
        rf.read_images(path, root="test")
