"""Tables that give an image's id, and not its whole name."""

import pytest
from PIL import Image

import rowfeed as rf
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.fixture
def read(tmp_path, write):
    """Picture `i` of `files` is all of the grey `10 * i`. Gives the numbers of those that are read."""

    def read_ids(files, ids, **options):
        for number, name in enumerate(files):
            form = "TIFF" if name.endswith("TIF") else "PNG"
            Image.new("L", (4, 4), 10 * number).save(write(b"", f"pictures/{name}"), form)
        table = write("id,kind\n" + "".join(f"{one},a\n" for one in ids))
        options |= {"root": tmp_path / "pictures", "size": 2, "mean": 0, "std": 10 / 255}
        x, _ = rf.read_images(table, features="id", label="kind", **options)[:]
        return x.mean((1, 2, 3)).round().tolist()

    return read_ids


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        (["0.png", "0000.png", "0001.png"], ["0000", "0001"]),
        (["1.5.png", "1.50.TIF", "1e3.png"], ["1.50", "1e3"]),
        (["07.png", "a/07.png", "b/07.png"], ["a/07", "b/07"]),
        (["0000.png", "0000", "0001"], ["0000", "0001"]),
    ],
)
def test_the_text_of_a_cell_is_the_path_and_its_suffix_is_found(read, files, ids):
    assert read(files, ids) == [1, 2]


def test_an_id_that_two_files_have_is_refused(read):
    with pytest.raises(rf.DataError, match=r'"1\.TIF", "1\.png".*Give the suffix'):
        read(["1.TIF", "1.png"], ["1", "1"])
    assert read([], ["1.png", "1.TIF"]) == [1, 0]


def test_an_id_without_a_file_is_named_and_can_be_skipped(read):
    with pytest.raises(FileNotFoundError, match=r'009.*on_error="skip"'):
        read(["000.png", "001.png"], ["009", "001", "000"])
    assert quietly(read, [], ["009", "001", "000"], on_error="skip", max_bad_fraction=0.5) == [1, 0]


def test_the_first_release_finds_no_suffix(read):
    with pytest.raises(FileNotFoundError, match="0000"):
        read(["0000.png"], ["0000"] * 2, compat="0.1")
