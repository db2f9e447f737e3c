import shutil
import unicodedata

import pytest
import torch

import rowfeed as rf
from rowfeed.storage.path_list import FileRoot
from tests.storage.archives.zips import on_disk, picture

SUFFIXES = (".png", ".jpg")
NAMES = ["a.png", "d/0007.PNG", "d/0007.txt", "d/00070.png", "d/v1.2.jpg", "d/two.png", "d/two.jpg", "d/bare"]
NAMES += ["d/bare.png", unicodedata.normalize("NFD", "é/ü.png")]
FILES = {name: picture(number) for number, name in enumerate(NAMES)}
MEANT = {"./a.png": 0, "a": 0, "d\\0007.PNG": 1, ".\\d\\0007": 1, "d/../a.png": 0, "d/v1.2": 4, "d/bare": 7}
MEANT |= {"é/ü.png": 9, "é\\ü": 9}


@pytest.fixture(params=["disk", "zip", "tar", "web"])
def folder(request, tmp_path, server):
    top = on_disk(tmp_path / "w", FILES)
    if request.param in ("zip", "tar"):
        return f"{request.param}://w::{shutil.make_archive(tmp_path / 'a', request.param, tmp_path, 'w')}"
    return str(top) if request.param == "disk" else server.url("w/")


def test_paths_are_found_as_people_write_them(folder):
    root = FileRoot(folder)
    for _ in range(2):
        assert [*root.contents([*MEANT], SUFFIXES)] == [FILES[NAMES[number]] for number in MEANT.values()]
    assert not any(root.lacks(path, SUFFIXES) for path in MEANT)
    assert [*root.contents(["b.png", "d/000", "x/1", "a.png/1"], SUFFIXES)] == [None] * 4
    assert next(root.contents(["d/two"], SUFFIXES)).problem.startswith('this could mean "two.jpg", "two.png"')


def test_ids_are_completed(folder):
    completed = FileRoot(folder).with_suffixes(["a.png", "d/0007", "d/bare", "gone", "d/two"], SUFFIXES)
    assert [next(completed) for _ in range(4)] == ["a.png", "d/0007.PNG", "d/bare", "gone"]
    with pytest.raises(rf.DataError, match=r"d/two.*could mean"):
        next(completed)


def test_remote_paths_cost_one_request_each(tmp_path, server):
    on_disk(tmp_path / "w", FILES)
    root = FileRoot(server.url("w/"))
    assert all(root.contents(["a.png", "d\\0007.PNG", "d/bare"], SUFFIXES)) and server.requests == 3
    assert all(root.contents(["d/0007"], SUFFIXES))
    server.requests = 0
    assert all(root.contents(["d/0007", "d/00070", "d/v1.2"], SUFFIXES)) and server.requests == 3


def test_the_version_is_that_of_the_file_that_is_meant(tmp_path):
    root = FileRoot(str(on_disk(tmp_path, FILES)))
    before = root.versions(["d\\0007"], SUFFIXES)
    (tmp_path / "d/0007.PNG").write_bytes(b"")
    assert root.versions(["d\\0007"], SUFFIXES) != before


def test_a_table_reader_finds_them(tmp_path, folder):
    for name, paths in [("written", MEANT), ("exact", [NAMES[number] for number in MEANT.values()])]:
        (tmp_path / f"{name}.csv").write_text(
            "photo,y\n" + "".join(f"{path},1.5\n" for path in paths), "utf-8"
        )
    written, exact = (
        rf.read_csv(
            tmp_path / f"{name}.csv", image="photo", label="y", root=folder, size=4, task="regression"
        )
        for name in ("written", "exact")
    )
    assert torch.equal(written[:][0], exact[:][0])
