import gzip

import pytest

import rowfeed as rf


def written(write, spelling):
    for day in (1, 2, 10):
        text = f"day,x\n{day},0.5\n{day},1.5\n".encode()
        write(gzip.compress(text) if spelling.endswith(".gz") else text, "d/" + spelling.format(day))


def held_out(path):
    return rf.read(path).split(4, 2, shuffle=False)[1].column("day").tolist()


@pytest.mark.parametrize("spelling", ["day{}.csv", "2024-{}-01.csv.gz", "week {}/part-0.csv"])
def test_a_split_in_order_names_an_order_that_is_not_numeric(write, at, spelling):
    written(write, spelling)
    with pytest.warns(rf.DataWarning, match=r"sorted as text.*10.* comes before .*2.*as a list"):
        assert held_out(at("d/")) == [2, 2]
    assert held_out([at("d/" + spelling.format(day)) for day in (1, 2, 10)]) == [10, 10]
    assert held_out([at("d/" + spelling.format(day)) for day in (1, 10, 2)]) == [2, 2]


def test_other_uses_need_no_order(write, tmp_path):
    written(write, "day{}.csv")
    data = rf.read(tmp_path / "d")
    assert data.column("day").tolist() == [1, 1, 10, 10, 2, 2]
    assert [len(part) for part in data.split(4, 2)] == [4, 2]


def test_padded_numbers_are_in_order(write, tmp_path):
    written(write, "day{:02}.csv")
    assert held_out(tmp_path / "d") == [10, 10]


def test_hashes_are_no_numbers(write, tmp_path):
    for day, name in enumerate(["10f3a9c2b7d41e55", "2b7d41e5510f3a9c", "c2b7d41e5510f3a9"]):
        write(f"day,x\n{day},0.5\n{day},1.5\n", f"d/{name}.csv")
    assert held_out(tmp_path / "d") == [2, 2]
