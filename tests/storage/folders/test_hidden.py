import pytest
from PIL import Image

import rowfeed as rf
from rowfeed.compat import rules_of

FILES = ["a.csv", "_b.csv", "_tmp/a.csv", ".old/a.csv", "in/_backup/a.csv", "in/a.csv", "_k=1/a.csv"]


@pytest.fixture(autouse=True)
def folder(write):
    for number, name in enumerate(FILES):
        write(f"x\n{number}.5\n", f"d/{name}")


def names(path, **options):
    batches = rf.Loader(rf.read(path, features="x", **options), 100)
    return {FILES[int(x)] for batch in batches for x in batch[:, 0]}


@pytest.mark.parametrize("streaming", [False, True])
def test_a_folder_that_starts_with_an_underscore_is_not_data(at, streaming):
    assert names(at("d/"), streaming=streaming) == {"a.csv", "_b.csv", "in/a.csv", "_k=1/a.csv"}


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("d/*/a.csv", {"in/a.csv", "_k=1/a.csv"}),
        ("d/in/**/*.csv", {"in/a.csv"}),
        ("d/_tmp/", {"_tmp/a.csv"}),
        ("d/_tmp/*.csv", {"_tmp/a.csv"}),
        ("d/.old/*.csv", {".old/a.csv"}),
        ("d/*/_backup/*.csv", {"in/_backup/a.csv"}),
        ("d/_t*/a.csv", {"_tmp/a.csv"}),
    ],
)
def test_it_is_read_only_where_the_path_names_it(at, path, read):
    assert names(at(path)) == read


def test_the_old_rules_read_it(at):
    with rules_of("0.1"):
        assert names(at("d/")) == {*FILES} - {".old/a.csv"}
        assert names([at("d/in/"), at("d/*/a.csv")]) == {*FILES[4:], "_tmp/a.csv"}


def test_a_folder_of_nothing_else_says_why(write, tmp_path):
    write("x\n1\n", "e/_only/a.csv")
    with pytest.raises(FileNotFoundError, match='starts with "_"'):
        rf.read_csv(tmp_path / "e")


def test_a_class_of_images_is_not_lost_quietly(tmp_path):
    for name in ("cat", "dog", "_other"):
        (tmp_path / "pets" / name).mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(tmp_path / "pets" / name / "0.png")
    with pytest.warns(rf.DataWarning, match='left out "_other".*rename it'):
        assert rf.read_images(tmp_path / "pets").schema.classes == ["cat", "dog"]
    with rules_of("0.1"):
        assert rf.read_images(tmp_path / "pets").schema.classes == ["_other", "cat", "dog"]
    (tmp_path / "pets" / "_other").rename(tmp_path / "pets" / "other")
    assert rf.read_images(tmp_path / "pets").labels.tolist() == [0, 1, 2]
