"""Brace patterns, which every reader takes."""

import pytest

import rowfeed as rf
from rowfeed.storage.files import expanded


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("a{08..11}", ["a08", "a09", "a10", "a11"]),
        ("a{9..11}", ["a9", "a10", "a11"]),
        ("{0..010..5}", ["000", "005", "010"]),
        ("{2..0}", ["2", "1", "0"]),
        ("{a..c}", ["a", "b", "c"]),
        ("{b,a}-{0..1}", ["b-0", "b-1", "a-0", "a-1"]),
        ("{a,b{1..2}}", ["a", "b1", "b2"]),
        ("a{,b}", ["a", "ab"]),
        ("{id}{1,2}", ["{id}1", "{id}2"]),
        ("{}{a", ["{}{a"]),
    ],
)
def test_braces_stand_for_what_they_do_in_a_shell(tmp_path, pattern, names):
    assert expanded(f"{tmp_path}/{pattern}.tar", [".tar"]) == [f"{tmp_path}/{name}.tar" for name in names]


def numbers(path):
    return rf.read_csv(path).column("n").tolist()


@pytest.fixture(params=["disk", "http"])
def place(request, tmp_path, write, server):
    for number in range(8, 12):
        write(f"n,m\n{number},1\n", f"part-{number}.csv")
    return f"{tmp_path}/" if request.param == "disk" else server.url()


def test_files_come_in_the_order_of_the_braces_with_no_listing(place, server):
    assert numbers(place + "part-{8..11}.csv") == [8, 9, 10, 11]
    assert not [request for request in server.log if request.endswith("/")]


def test_a_name_that_has_braces_is_itself(place, write):
    write("n,m\n5,1\n", "part-{8,9}.csv")
    assert numbers(place + "part-{8,9}.csv") == [5]


def test_a_folder_may_have_braces_in_its_name(tmp_path, write):
    for number in (1, 2):
        write(f"n,m\n{number},1\n", f"{{a,b}}/{number}.csv")
    for rest in ("", "/*.csv", "/{1..2}.csv"):
        assert numbers(f"{tmp_path}/{{a,b}}{rest}") == [1, 2]


def test_braces_may_give_folders_and_globs(tmp_path, write):
    for number, folder in enumerate("abc"):
        write(f"n,m\n{number},1\n", f"{folder}/x.csv")
    assert numbers(f"{tmp_path}/{{c,a}}") == numbers(f"{tmp_path}/{{c,a}}/*.csv") == [2, 0]


def test_a_missing_file_is_named(place):
    with pytest.raises(FileNotFoundError, match=r"part-12\.csv"):
        numbers(place + "part-{8..12}.csv")


def test_a_query_goes_with_each_file(place, server):
    assert numbers(server.url() + "part-{8,9}.csv?v={1,2}") == [8, 9]


@pytest.mark.parametrize("pattern", ["{0..99999999999999999999999}", "{0..999}" * 3, "{a,b}" * 40])
def test_too_many_names_are_refused(pattern):
    with pytest.raises(ValueError, match="more than 1,000,000 names"):
        numbers(pattern + ".csv")
