"""The labels in a list of images mean what they do for `read_csv`."""

import pytest
from PIL import Image

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


@pytest.fixture(autouse=True)
def picture(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")


def outcome(read, path, **options):
    try:
        data = read(path, label="y", **options)
    except rf.DataError as error:
        return error.problem.partition("\n")[0]
    return data.schema.task, data.schema.classes, data.labels.tolist()


@pytest.mark.parametrize("task", [None, "classification"])
@pytest.mark.parametrize(
    "labels",
    [
        "1.1 1.10 007 7",
        "1.1 1.10 2.1",
        "0x10 16 7",
        "1e1 10 7",
        "1 1.0 2",
        "+1 1 -1",
        "0.5 NA 2.25",
        "1 NA 0",
    ],
)
def test_labels_are_those_of_read_csv(write, labels, task):
    path = write("file,n,y\n" + "".join(f"a.png,0.5,{label}\n" for label in labels.split() * 3))
    wanted = outcome(rf.read_csv, path, features=["n"], task=task)
    assert outcome(rf.read_images, path, task=task) == wanted


def test_captions_of_two_lines(write):
    path = write("file,caption,y\n" + "".join(f'a.png,"row {n}\nand more",{n % 2}\n' for n in range(60_000)))
    assert rf.read_images(path, label="y").labels.tolist() == [0, 1] * 30_000


def test_classes_that_are_one_number_are_named_and_can_be_told_apart(write):
    path = write("file,y\n" + "a.png,1.1\na.png,1.10\na.png,2.1\n" * 2)
    with pytest.warns(rf.DataWarning, match='"1.1", "1.10", which are one number'):
        rf.read_images(path, task="classification")
    train = rf.read_images(path, classes=["1.1", "1.10", "2.1"])
    assert train.labels.tolist() == rf.read_images(path, like=train).labels.tolist() == [0, 1, 2] * 2
