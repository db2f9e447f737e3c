"""Containers with what lies beside them where they are published."""

import pickle
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import rowfeed as rf
from tests.readers.media import containers as made
from tests.readers.media.containers import GREY, labels, numbers, pictures, with_list
from tests.storage.archives.zips import picture, zipped
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
ALL, HALVES = [*range(6)], [0, 0, 0, 1, 1, 1]


def test_a_competition_s_form_for_answers_gives_no_labels(tmp_path):
    files = with_list(pictures(), "train.csv", "train_images/")
    files |= with_list({"ants/8.png": made.grey(80)}, "sample_submission.csv", "test_images/")
    train = rf.read_images(path := made.zipped(tmp_path / "a", files), root="train_images", **GREY)
    assert (numbers(train), labels(train)) == (ALL, HALVES)
    test = rf.read_images(path, root="test_images", like=train)
    assert numbers(test) == [8] and test[:].shape == (1, 3, 4, 4)


@pytest.mark.parametrize("table", ["{}.csv", "{}/_classes.csv"])
@pytest.mark.parametrize("options", [{}, {"features": "file_name"}])
def test_root_picks_the_table_of_its_files(tmp_path, table, options):
    other = {"bees/8.png": made.grey(80), "ants/9.png": made.grey(90)}
    files = with_list(pictures(), table.format("a"), "a/") | with_list(other, table.format("b"), "b/")
    first = rf.read_images(path := made.zipped(tmp_path / "x", files), root="a", **options, **GREY)
    second = rf.read_images(path, root="b", like=first)
    assert (labels(first), numbers(second), labels(second)) == (HALVES, [8, 9], [1, 0])


def test_the_columns_asked_for_pick_the_table(tmp_path):
    files = with_list(pictures(), "labels.csv") | {"sizes.csv": "file_name,width\n0.png,8\n"}
    path = made.zipped(tmp_path / "a", files)
    assert labels(rf.read_images(path, features="file_name", label="label")) == HALVES


def test_read_passes_over_the_notes_beside_shards(tmp_path):
    top = made.folder(made.folder_of_shards(tmp_path / "a", pictures()), {"_info.json": '{"splits": {}}'})
    assert labels(rf.read(top)) == HALVES


@pytest.mark.parametrize("outer", [made.zipped, made.tarred])
def test_read_looks_into_shards_within_an_archive(tmp_path, outer):
    top = made.folder_of_shards(tmp_path / "a", pictures())
    assert (
        labels(rf.read(outer(tmp_path / "b", {one.name: one.read_bytes() for one in top.iterdir()})))
        == HALVES
    )


def test_a_partition_is_the_label(tmp_path):
    pq.write_to_dataset(pa.table(made.frame(None, pictures())), tmp_path / "a", partition_cols=["label"])
    assert labels(rf.read_images(tmp_path / "a")) == HALVES


@pytest.mark.parametrize("codec", ["snappy", "none", "arrow"])
def test_opening_does_not_fetch_plain_bytes_to_tell_what_they_are(tmp_path, codec):
    random = np.random.default_rng(0)
    table = pa.table({"file": [made.grey(0) + random.bytes(1 << 18) for _ in range(100)], "y": [0, 1] * 50})
    if codec == "arrow":
        feather.write_feather(table, path := tmp_path / "a.arrow", "uncompressed")
    else:
        pq.write_table(table, path := tmp_path / "a.parquet", compression=codec)
    with FaultyServer(tmp_path) as server:
        assert rf.read_images(server.url(path.name)).schema.label == "y"
        assert server.bytes_sent < path.stat().st_size / 2


@pytest.mark.parametrize("container", [made.folder_of_shards, made.folder_of_parquet])
@pytest.mark.parametrize("read", [rf.read, rf.read_images])
def test_a_figure_beside_shards_is_not_the_data(tmp_path, container, read):
    top = made.folder(container(tmp_path / "a", pictures()), {"assets/figure.png": made.grey(90)})
    with pytest.warns(rf.DataWarning, match="1 image outside its"):
        assert numbers(read(top, **GREY)) == ALL


def test_root_may_name_a_folder_that_only_wraps_another(tmp_path):
    files = {
        f"{one}/{one}/{name}": file for one in ("seg_train", "seg_test") for name, file in pictures().items()
    }
    assert labels(rf.read_images(made.zipped(tmp_path / "a", files), root="seg_train")) == HALVES


def test_a_zip_needs_no_suffix(tmp_path):
    assert labels(rf.read_images(made.zipped(tmp_path / "a", pictures()).rename(tmp_path / "b"))) == HALVES


@pytest.mark.parametrize("notes", ["boxes/{}.txt", "boxes/{}.xml", "texts/{}.json"])
@pytest.mark.parametrize("count", [20, 600])
def test_a_folder_of_annotations_does_not_make_a_tar_a_shard(tmp_path, notes, count):
    files = {f"photos/{n}.png": made.grey(10) for n in range(count)}
    path = made.tarred(tmp_path / "a", files | {notes.format(n): "1" for n in range(count)})
    assert len(rf.read_images(path, root="photos")) == count


def test_a_member_named_img_is_a_picture(tmp_path):
    files = {
        f"{n}.{end}": one for n in ALL for end, one in [("img", made.grey(10 * n)), ("cls", f"{n // 3}")]
    }
    data = rf.read_images(made.tarred(tmp_path / "a", files), **GREY)
    assert (numbers(data), labels(data)) == (ALL, HALVES)


def test_a_zip_with_names_in_a_code_page(tmp_path):
    names = {"aaaa": "蚂蚁", "bbbb": "蜜蜂"}
    path = zipped(tmp_path / "a.zip", {f"{own}/{n}.png": picture(n) for own in names for n in range(2)})
    for own, name in names.items():
        path.write_bytes(path.read_bytes().replace(f"{own}/".encode(), f"{name}/".encode("gbk")))
    with pytest.warns(rf.DataWarning, match='not UTF-8.*encoding="gbk"'):
        rf.read_images(path)
    with FaultyServer(tmp_path) as server, warnings.catch_warnings(action="error", category=rf.DataWarning):
        for place in (path, server.url("a.zip")):
            data = pickle.loads(pickle.dumps(rf.read_images(place, size=8, encoding="gbk")))
            assert (data.schema.classes, data[:][1].tolist()) == (["蚂蚁", "蜜蜂"], [0, 0, 1, 1])
