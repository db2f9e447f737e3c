import os
import pickle
import shutil
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch
from PIL import Image

import rowfeed as rf
from rowfeed.schema.features.media import image as image_feature
from rowfeed.schema.features.media.image import crop_picture
from rowfeed.storage.path_list import PathList
from tests.schema.features.test_pictures import pillow_recipe

NAMES = ["B/1.png", "a/1.png", "a/deep/2.PNG", "b10/1.png", "b2/1.png"]
RAW = {"size": 4, "mean": 0, "std": 1 / 255}


@pytest.fixture
def folder(tmp_path):
    """Picture `i` of `NAMES` is all of the grey `10 * i`."""
    for index, name in enumerate(NAMES):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 7), (10 * index,) * 3).save(path)
    return tmp_path / "photos"


def numbers(data):
    batch = next(iter(rf.Loader(data, 100)))
    return ((batch[0] if data.schema.target else batch).mean((1, 2, 3)) / 10).round().int().tolist()


def test_subfolders_are_classes_in_sorted_order(folder, write):
    for name in ("a/._1.png", "a/Thumbs.db", ".ipynb_checkpoints/1.png", "__MACOSX/a/1.png", "README.md"):
        write("x", f"photos/{name}")
    data = pickle.loads(pickle.dumps(rf.read_images(folder, **RAW)))
    assert data.schema.classes == ["B", "a", "b10", "b2"]
    assert (numbers(data), data.labels.tolist()) == ([0, 1, 2, 3, 4], [0, 1, 1, 2, 3])
    assert data.records([3]) == [{"path": str(folder / "b10/1.png"), "label": "b10"}]


def test_like_keeps_numbers_and_recipe(folder, tmp_path):
    train = rf.read_images(folder, size=(4, 6))
    shutil.copytree(folder / "b2", tmp_path / "val/b2")
    x, y = rf.read_images(tmp_path / "val", like=train)[0]
    assert (x.shape, y) == ((3, 4, 6), 3)
    assert rf.read_images(tmp_path / "val/b2", like=train)[0].shape == (3, 4, 6)
    with pytest.raises(ValueError, match="come from like="):
        rf.read_images(tmp_path / "val", like=train, size=8)
    shutil.copytree(folder / "b2", tmp_path / "val/new")
    with pytest.raises(rf.DataError, match=r'new.1\.png.*"new" is not one of the known classes'):
        rf.read_images(tmp_path / "val", like=train)


def test_doubtful_folders_get_a_warning(folder, tmp_path):
    (folder / "aa").mkdir()
    shutil.copy(folder / "B/1.png", folder)
    with pytest.warns(rf.DataWarning, match="1 image outside"), pytest.warns(match='no images in "aa"'):
        assert rf.read_images(folder).labels.tolist() == [0, 1, 1, 3, 4]
    for split in ("train", "val"):
        shutil.copytree(folder, tmp_path / "all" / split)
    with pytest.warns(rf.DataWarning, match="splits"):
        rf.read_images(tmp_path / "all")


def test_lists_and_globs(folder):
    paths = [folder / name for name in NAMES[::-1]]
    data = rf.read_images(paths, labels=list("xyxyz"), **RAW)
    assert (numbers(data), data.labels.tolist()) == ([4, 3, 2, 1, 0], [0, 1, 0, 1, 2])
    ages = rf.read_images(NAMES, root=folder, labels=np.arange(5) + 0.5, **RAW)
    assert (ages.schema.task, ages[1][1].item()) == ("regression", 1.5)
    assert numbers(rf.read_images(folder / "b*/*.png", **RAW)) == [3, 4]
    assert numbers(rf.read_images(paths[0], **RAW)) == [4]
    with pytest.raises(rf.DataError, match="5 images and 2 labels"):
        rf.read_images(paths, labels=[0, 1])
    with pytest.raises(rf.DataError, match=r"b10.1\.png: its label is missing"):
        rf.read_images(paths[:2], labels=["x", float("nan")])
    with pytest.raises(rf.DataError, match="is a folder"):
        rf.read_images([folder / "a", folder / "B"])
    with pytest.raises(FileNotFoundError, match=r"gone\.png.*on_error"):
        rf.read_images([*paths, folder / "gone.png"])


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("t.csv", "file,kind\nphotos/b2/1.png,y\nphotos/B/1.png,x\n", {}),
        ("t.csv", "\ufeffid;kind;file\r\n1; y;photos/b2/1.png\r\n2; x;photos/B/1.png", {"label": "kind"}),
        ("t.txt", "photos/b2/1.png 1\nphotos/B/1.png 0\n", {}),
        ("t.tsv", "NA\tphotos/b2/1.png\nA\tphotos/B/1.png\n", {"label": 0, "features": 1}),
        ("t.jsonl", '{"p": "photos/b2/1.png", "y": true}\n{"p": "photos/B/1.png", "y": false}\n', {}),
    ],
)
def test_a_table_lists_paths_from_its_own_folder(folder, write, name, text, options):
    data = rf.read_images(write(text, name), **options, **RAW)
    assert (numbers(data), data.labels.tolist()) == ([4, 0], [1, 0])


def test_a_table_in_another_encoding(folder, write):
    table = write("file,kind\na/1.png,蚂蚁\nB/1.png,蜜蜂\n".encode("gbk"))
    assert rf.read_images(table, root=folder, encoding="gbk").schema.classes == ["蚂蚁", "蜜蜂"]


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_features_picks_the_column_of_paths_and_task_what_labels_are(folder, task):
    table = {"before": NAMES[:2], "after": NAMES[2:4], "y": [1, 0]}
    data = rf.read_images(table, root=folder, features="after", label="y", task=task, **RAW)
    assert (numbers(data), data.schema.task) == ([2, 3], task)


def test_tables_with_several_labels(folder, tmp_path):
    columns = {"file": NAMES[:2], "red": [1, 0], "round": [1, 1]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    for table in (columns, pa.table(columns), tmp_path / "t.parquet"):
        data = rf.read_images(table, root=folder, label=["red", "round"], task="multilabel")
        assert (data.schema.label, data.labels.tolist()) == (["red", "round"], [[1, 1], [0, 1]])
    assert rf.read_images(columns, root=folder, like=data).column("red").tolist() == [1, 0]
    assert rf.read_images({"file": NAMES, "id": range(5)}, root=folder, like=data).schema.label is None


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("file,kind\na/1.png,x\n", {"label": "sort"}, 'no column "sort".*"file", "kind"'),
        ("file,kind\na/1.png,x\nB/1.png,\n", {}, 'row 1, column "kind".*missing'),
        ("id,kind\n17,x\n", {}, "features="),
        ("", {}, "cannot be read"),
    ],
)
def test_bad_tables_are_named(folder, write, text, options, message):
    with pytest.raises(rf.DataError, match=message):
        rf.read_images(write(text), root=folder, **options)


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": (1, 2, 3)}, {"std": 0}, {"mean": "a"}, {"on_error": "x"}]
)
def test_bad_options_are_named(folder, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        rf.read_images(folder, **options)


def test_broken_files_are_named_or_skipped_once(folder, monkeypatch):
    broken = folder / NAMES[1]
    broken.write_bytes(broken.read_bytes()[:45])
    with pytest.raises(rf.DataError, match='on_error="skip"') as caught:
        numbers(rf.read_images(folder))
    assert caught.value.path == str(broken)
    with pytest.raises(rf.DataError, match=r"1 of 5 images.*max_bad_fraction"):
        rf.read_images(folder, on_error="skip")

    def skipping():
        with pytest.warns(rf.DataWarning, match="Skipped"):
            return rf.read_images(folder, on_error="skip", max_bad_fraction=0.5, **RAW)

    def only_the_broken(content, path, *arguments):
        assert path == str(broken)
        return crop_picture(content, path, *arguments)

    skipping()
    with monkeypatch.context() as patch:
        patch.setattr(image_feature, "crop_picture", only_the_broken)
        data = skipping()
    assert (len(data), numbers(data), [bad.path for bad in data.bad_rows]) == (4, [0, 2, 3, 4], [str(broken)])
    (folder / NAMES[4]).write_text("<html>")
    assert numbers(skipping()) == [0, 2, 3]


def test_a_transform_gets_the_whole_picture(folder):
    data = rf.read_images(
        folder, transform=lambda image: torch.tensor([*image.size, *image.getpixel((0, 0))])
    )
    x, y = next(iter(rf.Loader(data, 2)))
    assert (x.tolist(), y.tolist()) == ([[9, 7, 0, 0, 0], [9, 7, 10, 10, 10]], [0, 1])


def test_augmentation_differs_by_row_and_epoch_and_not_by_threads(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)).save(tmp_path / "a.png")
    train, val = rf.read_images([tmp_path / "a.png"] * 8, size=8, augment=True).split(0.5, 0.5)

    def epochs(data, **options):
        loader = rf.Loader(data, 4, **options)
        return torch.cat([*loader, *loader])

    assert len(epochs(train).unique(dim=0)) == 8
    assert torch.equal(epochs(train, threads=1), epochs(train, threads=3))
    assert len(epochs(val).unique(dim=0)) == 1


def test_the_fingerprint_survives_a_move_and_not_a_relabelling(folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert rf.read_images(moved).fingerprint == rf.read_images(folder).fingerprint
    (moved / "a/deep").rename(moved / "b10/0")
    assert rf.read_images(moved).fingerprint != rf.read_images(folder).fingerprint


def test_paths_cost_no_object_each():
    tracemalloc.start()
    paths = PathList("photos", (f"{number:08}.jpg" for number in range(20_000)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert paths.name(19_999).endswith("00019999.jpg")
    assert held < 30 * len(paths)


@pytest.mark.parametrize("name", ["ants-bees/train", "exif"])
def test_real_photographs_follow_the_pillow_recipe(real_data, name):
    data = rf.read_images(real_data / name)
    batch = next(iter(rf.Loader(data, 100)))
    pixels = np.stack([pillow_recipe(path) for path in data.column("path")])
    wanted = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    got = (batch[0] if data.schema.target else batch).permute(0, 2, 3, 1).numpy()
    assert np.abs(got - wanted).mean(axis=(1, 2, 3)).max() < 0.02


def test_an_archive_is_not_taken_for_one_image(folder, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", folder)
    with pytest.raises(rf.DataError, match=r"archive.*Extract it"):
        rf.read_images(shutil.copy(archive, tmp_path / "photos.7z"))
    for zipped in (archive, f"zip://::{archive}"):
        assert all(map(torch.equal, rf.read_images(zipped, **RAW)[:], rf.read_images(folder, **RAW)[:]))


@pytest.fixture
def six(folder):
    return [str(folder / NAMES[row % 5]) for row in range(6)]


@pytest.mark.parametrize("form", [np.array, torch.tensor])
def test_labels_are_copied(six, form):
    data = rf.read_images(six, labels=(given := form([0, 1] * 3)), **RAW)
    given += 5
    assert data.labels.tolist() == [0, 1] * 3


@pytest.mark.parametrize("name", ["path", "y[0]"])
def test_a_label_may_have_any_name(six, name):
    data = rf.read_images({"file": six, name: [1, 0] * 3}, **RAW)
    assert (data.schema.label, data[:][1].tolist(), data.column(name).tolist()) == (
        name,
        [1, 0] * 3,
        [1, 0] * 3,
    )


@pytest.mark.parametrize(
    ("line", "labels"), [("{},{},0,0", ["$10", "$20"]), ("{},{},0,0", ["7", "x"]), ("{} {}", ["a", "b,c"])]
)
def test_words_in_a_table_are_classes(six, write, line, labels):
    header = "file,y,unused,unused\n" * ("," in line)
    path = write(header + "".join(line.format(file, labels[row % 2]) + "\n" for row, file in enumerate(six)))
    assert rf.read_images(path, label=1, **RAW).schema.classes == labels


def test_like_matches_classes_of_text_as_they_are_spelled(six, write):
    train = rf.read_images(six, labels=["1,5", "2,50"] * 3, **RAW)
    path = write(f"file;label\n{six[0]};2,50\n{six[1]};1,5\n")
    assert rf.read_images(path, like=train).labels.tolist() == [1, 0]


def test_true_and_false_labels(six):
    both = rf.read_images(six, labels=np.array([True, False] * 3, object), **RAW)
    assert repr(both.schema.classes) == "[False, True]"
    assert rf.read_images(six, labels=[True] * 6, like=both).labels.tolist() == [1] * 6
    only_false = rf.read_images(six, labels=[False] * 6, **RAW)
    with pytest.warns(rf.DataWarning, match="Skipped 3"):
        rest = rf.read_images(
            six, labels=[True, False] * 3, like=only_false, on_error="skip", max_bad_fraction=1
        )
    assert rest.labels.tolist() == [0] * 3


@pytest.mark.parametrize("first", [2**60, 2**63, 10**25])
def test_classes_that_a_double_would_merge_stay_apart(six, first):
    data = rf.read_images(six, labels=[first + 1, first] * 3, task="classification", **RAW)
    assert (data.schema.classes, data.labels.tolist()) == ([first, first + 1], [1, 0] * 3)
    assert rf.read_images(six, labels=[first + 1] * 6, like=data).labels.tolist() == [1] * 6


def test_classes_that_a_double_may_have_merged_are_refused(six):
    with pytest.raises(rf.DataError, match="as text"):
        rf.read_images(six, labels=[2.0**60, 2.0**61] * 3, task="classification", **RAW)


def test_several_labels_are_a_list_in_a_record(six):
    assert rf.read_images(six, labels=[[[0.5], [1]]] * 6, **RAW).records([0]) == [
        {"path": six[0], "label": [0.5, 1]}
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_the_name_of_a_class_folder_need_not_be_unicode(folder):
    (folder / "B").rename(folder / os.fsdecode(b"\xe9t"))
    data = rf.read_images(folder, **RAW)
    assert data.schema.classes[-1] == "\\udce9t"
    assert rf.read_images(folder, like=data).labels.tolist() == data.labels.tolist()


@pytest.mark.parametrize("labels", [[True, False], [1.0, 0.5]])
def test_like_finds_numbers_among_classes_of_text(six, labels):
    train = rf.read_images(six, labels=[str(label) for label in labels] * 3, **RAW)
    assert rf.read_images(six, labels=labels * 3, like=train).labels.tolist() == [1, 0] * 3
