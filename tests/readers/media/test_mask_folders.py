"""`mask=` as a folder of masks that are named as the pictures are."""

import pytest

import rowfeed as rf
from tests.readers.media import containers as made
from tests.readers.media.containers import GREY, grey, numbers

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
NAMES = ["a/0", "a/1.5", "b/0", "b/3"]
FILES = {f"images/{name}.bmp": grey(10 * n) for n, name in enumerate(NAMES)}
FILES |= {f"masks/{name}.png": grey(n) for n, name in enumerate(NAMES)}


def pairs(data):
    y = next(iter(rf.Loader(data, 100)))[1]
    return [*zip(numbers(data), y[:, 0, 0].tolist(), strict=True)]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    "container", [made.folder, made.zipped, made.wrapped_zip, made.two_zips, made.tarred]
)
def test_masks_within_the_container(tmp_path, container, streaming):
    data = rf.read_images(container(tmp_path / "a", FILES), mask="masks", streaming=streaming, **GREY)
    assert pairs(data) == [(n, n) for n in range(4)]


def test_masks_beside_the_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(made.folder(tmp_path, FILES))
    archive = made.zipped(tmp_path / "a", FILES)
    for path, mask in [
        ("images/", "masks/"),
        (tmp_path / "images", tmp_path / "masks"),
        ("images/*/*.bmp", "masks"),
        (f"zip://images::{archive}", "masks"),
    ]:
        data = rf.read_images(path, mask=mask, **GREY)
        assert pairs(data) == [(n, n) for n in range(4)]
    assert data.records([0]) == [
        {"path": f"zip://images/a/0.bmp::{archive}", "mask": f"zip://masks/a/0.png::{archive}"}
    ]
    assert pairs(rf.read_images("images", mask="masks", like=data)) == pairs(data)
    assert numbers(rf.read_images("images", like=data)) == [0, 1, 2, 3]


def test_a_picture_without_a_mask_is_a_bad_row(tmp_path):
    top = made.folder(tmp_path, FILES)
    (top / "masks/b/0.png").unlink()
    with pytest.raises(rf.DataError, match=r'b.0\.bmp.*it has no mask: there is no "b/0"'):
        rf.read_images(top, mask="masks")
    with pytest.warns(rf.DataWarning, match="Skipped 1"):
        data = rf.read_images(top, mask="masks", on_error="skip", max_bad_fraction=0.5, **GREY)
    assert pairs(data) == [(0, 0), (1, 1), (3, 3)]


def test_masks_that_cannot_be_paired_are_named(tmp_path):
    top = made.folder(tmp_path, {"images/0.png": grey(0), "masks/0_1.png": grey(0)})
    with pytest.raises(rf.DataError, match=r'no mask is named as a picture is, such as "0".*"0_1.png"'):
        rf.read_images(top, mask="masks")
    with pytest.raises(rf.DataError, match='mask="outlines" is no folder'):
        rf.read_images(top, mask="outlines")


@pytest.mark.parametrize("container", [made.folder, made.zipped])
@pytest.mark.parametrize(
    ("picture", "mask", "given"),
    [
        ("images/{}.bmp", "masks/{}_mask.png", "masks"),
        ("{}_left.bmp", "masks/{}_fine_ids.png", "masks"),
        ("{}.bmp", "{}_mask.png", "*_mask.png"),
    ],
)
def test_endings_that_all_have_do_not_count(tmp_path, container, picture, mask, given):
    files = {picture.format(name): grey(10 * n) for n, name in enumerate(NAMES)}
    files |= {mask.format(name): grey(n) for n, name in enumerate(NAMES)}
    data = rf.read_images(container(tmp_path / "a", files), mask=given, **GREY)
    assert pairs(data) == [(n, n) for n in range(4)]


def test_a_glob_picks_one_kind_of_mask(tmp_path):
    files = {f"images/{name}_left.bmp": grey(10 * n) for n, name in enumerate(NAMES)}
    for kind, step in [("ids", 1), ("things", 2)]:
        files |= {f"masks/{name}_fine_{kind}.png": grey(step * n) for n, name in enumerate(NAMES)}
    top = made.folder(tmp_path, files)
    with pytest.raises(rf.DataError, match="Pick among several kinds with a glob"):
        rf.read_images(top / "images", mask=top / "masks")
    data = rf.read_images(top / "images", mask=top / "masks/*/*_things.png", **GREY)
    assert pairs(data) == [(n, 2 * n) for n in range(4)]


def test_a_list_of_ids_with_a_folder_of_masks(tmp_path, monkeypatch):
    lists = {"sets/train.txt": "b/3\na/1.5\n", "folds.csv": "id,fold\nb/0,1\n"}
    monkeypatch.chdir(made.folder(tmp_path, FILES | lists))
    for path in ("sets/train.txt", f"zip://sets/train.txt::{made.zipped(tmp_path / 'a', FILES | lists)}"):
        data = rf.read_images(path, root="images", mask="masks", **GREY)
        assert pairs(data) == [(3, 3), (1, 1)]
        assert numbers(rf.read_images(path, root="images", like=data)) == [3, 1]
        assert numbers(rf.read_images(path, root="images", features=0, **GREY)) == [3, 1]
    with pytest.raises(rf.DataError, match='"fold" cannot be used'):
        rf.read_images("folds.csv", root="images", mask="masks", features="id", where="fold == 1")


def test_a_root_of_several_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(made.folder(tmp_path, FILES))
    for column in (["3.bmp", "1.5.bmp"], ["3", "1.5"]):
        assert numbers(rf.read_images({"file": column}, root="images/*", **GREY)) == [3, 1]
    assert numbers(rf.read_images({"file": ["0.bmp"]}, root="images/b*", **GREY)) == [2]
    with pytest.raises(rf.DataError, match=r"could mean .*a.0\.bmp.*b.0\.bmp"):
        rf.read_images({"file": ["0"]}, root="images/*")


def test_a_column_goes_before_a_folder_of_its_name(tmp_path):
    rows = "image,masks\n" + "".join(
        f"images/{name}.bmp,masks/{NAMES[-1 - n]}.png\n" for n, name in enumerate(NAMES)
    )
    path = made.zipped(tmp_path / "a", FILES | {"pairs.csv": rows})
    assert pairs(rf.read_images(path, mask="masks", **GREY)) == [(n, 3 - n) for n in range(4)]
