import shutil

import pytest
import torch

import rowfeed as rf
from rowfeed.storage.archives.folders import archive_kind, as_folder, as_folders, children, walk_together
from tests.storage.archives.zips import on_disk, picture, zipped


def test_an_archive_is_told_by_its_own_suffix(tmp_path):
    (tmp_path / "d.zip").mkdir()
    kinds = {
        "a.ZIP": "zip",
        "*.tar.gz": "tar",
        "https://host/a.zip?sig=1": "zip",
        "zip://a.tar::b.zip": "tar",
    }
    kinds |= dict.fromkeys(["a.csv", "zip://::a.zip", "zip://a::b.zip", f"{tmp_path}/d.zip", "a.tar.csv"])
    assert {path: archive_kind(path) for path in kinds} == kinds


@pytest.mark.parametrize(
    ("names", "classes", "wanted"),
    [
        ("a/1.jpg b/2.jpg", None, ""),
        ("w/a/1.jpg w/b/2.jpg __MACOSX/w/a/._1.jpg .DS_Store README.md LICENSE Thumbs.db", None, "w"),
        ("home/me/w/a/1.jpg home/me/w/b/2.jpg", None, "home/me/w"),
        ("w[1]::/a/1.jpg w[1]::/b/2.jpg", None, "w[1]%3A%3A"),
        ("w/labels.csv w/images/1.jpg", None, "w"),
        ("w/labels.csv w/1.jpg", None, "w"),
        ("labels.csv images/a/1.jpg images/b/2.jpg", None, ""),
        ("photos/1.jpg", None, "photos"),
        ("ants/1.jpg", None, ""),
        ("w/ants/1.jpg", None, "w"),
        ("w/ants/1.jpg w/bees/", None, "w"),
        ("ants/day1/1.jpg ants/day2/2.jpg", ["ants", "bees"], ""),
        ("test/1.jpg", ["ants", "bees"], "test"),
        ("test/1.jpg", [], "test"),
    ],
)
def test_wrapping_folders_are_passed_over(tmp_path, names, classes, wanted):
    path = zipped(tmp_path / "photos.zip", dict.fromkeys(names.split(), b""))
    assert as_folder(str(path), None, classes) == f"zip://{wanted}::{path}"


def test_empty_folders_are_listed(tmp_path):
    path = zipped(tmp_path / "a.zip", dict.fromkeys(["a/b/1", "a/2", "c/", ".d/3", "e", ".f"], b""))
    assert children(f"zip://::{path}") == (["a", "c"], ["e"])


def test_several_archives_are_one_folder(tmp_path):
    parts = {"bees": ["bees/1"], "rest": ["w/ants/2", "w/bees/0", "w/bees/3"]}
    paths = [str(zipped(tmp_path / f"{stem}.zip", dict.fromkeys(own, b""))) for stem, own in parts.items()]
    bees, rest = as_folders(paths)
    wanted = [("ants/2", rest), ("bees/0", rest), ("bees/1", bees), ("bees/3", rest)]
    assert list(walk_together([bees, rest])) == wanted


@pytest.mark.filterwarnings("ignore:A compressed tar")
@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_batches_are_those_of_the_folder(tmp_path, server, form):
    folder = on_disk(tmp_path / "w", {f"{'aB'[n % 2]}/{n} [é].png": picture(n) for n in range(30)})
    path = shutil.make_archive(tmp_path / "a", form, tmp_path, "w")
    places = [folder, as_folder(path), as_folder(server.url(path.rpartition("/")[2]))]
    sets = [rf.read_images(place, size=4, augment=True) for place in places]
    wanted, *others = (list(rf.Loader(data, 8, shuffle=True, seed=1)) for data in sets)
    torch.testing.assert_close(others, [wanted] * 2, rtol=0, atol=0)
