import gzip

import pytest

import rowfeed as rf
from rowfeed.readers.any_format import reader_for


@pytest.mark.parametrize(
    ("name", "content", "reader"),
    [
        ("a.CSV", "a\n1\n", "read_csv"),
        ("a.csv.gz", gzip.compress(b"a\n1\n"), "read_csv"),
        ("a.txt", "good, very good\t1\nbad\t0\n", "read_text"),
        ("a.txt", "Once, long ago, there\nwas a king, old.\nThe end\n", "read_text"),
        ("a.txt", "1\t2\t3\n4\t5\t6\n", "read_csv"),
        ("a.data", "1.5 2.5\n3.5 4.5\n", "read_csv"),
        ("a", '{"a": 1}\n', "read_jsonl"),
        ("a", b"PAR1....", "read_parquet"),
        ("a.bin", b"\x93NUMPY..", "read_npy"),
    ],
)
def test_a_reader_is_picked_by_extension_and_content(write, name, content, reader):
    assert reader_for(write(content, name)).__name__ == reader


def test_a_folder_is_judged_by_its_commonest_format(write):
    for name in ("set/a-labels.csv", "set/cat/1.jpg", "set/dog/2.png"):
        folder = write("", name).parents[1]
    assert reader_for(folder) is rf.read_images


@pytest.mark.parametrize("name", ["state.json", "dataset_info.json"])
def test_a_folders_only_file_is_read_whatever_its_name(write, name):
    path = write('{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n', f"folder/{name}")
    assert rf.read(path.parent).column("a").tolist() == [1, 2]


def test_an_option_of_csv_settles_a_doubt(write):
    assert rf.read(write("red\t1.5\nblue\t2.5\n", "a.txt"), features=[1])[:].tolist() == [[1.5], [2.5]]
