"""Rows and fields that could be lost or moved are read right, or named with advice that works."""

import gzip

import pytest

import rowfeed as rf
from rowfeed.compat import rules_of
from rowfeed.formats.lines import scan
from tests.tables import lines, plain, quietly, streamed

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.mark.parametrize(("first", "sep"), [(0, ","), (1, ";"), (0, " ")])
def test_a_header_that_may_lack_its_last_name_is_named(write, first, sep):
    path = write(lines("step,price,volume", [(first + n, n % 3 + 0.5, 100 + n, 0) for n in range(12)], sep))
    with pytest.warns(rf.DataWarning, match="names= for all 4 columns"):
        rf.read(path, label="volume", drop=0)
    data = rf.read(path, label="volume", names=["step", "price", "volume", "flag"], task="regression")
    assert data.labels.tolist() == list(range(100, 112))


@pytest.mark.parametrize(("cell", "gap"), [("{:>7}", 2), ("{:<7}", 1), ("{:^9}", 0)])
def test_a_short_row_of_aligned_text_keeps_its_columns(write, cell, gap):
    rows = [[n + 10.5, n % 3 * 50 + 1, n + 0.25, n % 2 + 5] for n in range(12)]
    rows[3][gap] = rows[7][gap] = ""
    text = "".join("".join(map(cell.format, row)) + "\n" for row in [["a", "b", "c", "d"], *rows])
    with pytest.raises(rf.DataError, match="ragged=True"):
        rf.read(path := write(text, "fixed.dat"), sep=" ")
    options, expected = {"ragged": True, "missing": "zero"}, [[value or 0 for value in row] for row in rows]
    assert rf.read(path, **options)[:].tolist() == streamed(path, **options) == expected
    assert list(rf.read(path, **options).records([3])[0].values()) == list(map(str, rows[3]))
    with rules_of("0.1"):
        assert rf.read(path, **options)[3].tolist() == [*filter(None, rows[3]), 0]


def test_a_short_row_between_single_spaces_lacks_its_end(write):
    path = write("a b c\n" + "1 2 3\n" * 9 + "10 20\n")
    assert rf.read(path, ragged=True, missing="zero")[-1].tolist() == [10, 20, 0]


@pytest.mark.parametrize(
    ("sep", "opens", "closes", "options"),
    [(",", 10, 60, {"drop": "c"}), (";", 97, 98, {"text": "c"}), ("|", 0, 2, {"features": ["x"]})],
)
def test_stray_quotes_that_join_rows_are_named(write, monkeypatch, sep, opens, closes, options):
    monkeypatch.setattr(scan, "CHUNK_BYTES", 300)
    rows = [[n + 0.5, "name", n % 2] for n in range(100)]
    rows[opens][1], rows[closes][1] = '"long one', 'pipe 5"'
    path = write(lines("x,c,y", rows, sep))
    for more in ({}, {}, {"streaming": True}):  # the second time from the cache
        with pytest.warns(rf.DataWarning, match=f"line {opens + 2}: a quote opens here.*quote=None"):
            rf.read(path, label="y", **options, **more)
    assert len(rf.read(path, label="y", quote=None, **options)) == 100
    assert len(rf.read(path, label="y", quote='"', **options)) == 100 - closes + opens


def test_text_whose_lines_hold_a_comma_is_no_stray_quote(write):
    assert len(rf.read(write("x,c\n" + '1.5,"Hello\nthanks, Ann"\n2.5,bye\n' * 9), drop="c")) == 18


@pytest.mark.parametrize("last", ["Total,11.5", "Sum,3", "Mean,46"])
def test_a_last_row_that_looks_like_totals_can_be_kept(write, last):
    path = write(f"brand,litres\nNorth,10.5\nWest,12.5\nEast,9.5\nSouth,13.5\n{last}\n")
    with pytest.raises(rf.DataError, match="check_totals=False"):
        rf.read(path)
    assert len(rf.read(path, check_totals=False, categorical="brand")) == 5


@pytest.mark.parametrize(
    "rows", ["0,0\n1,0\n0,1\n1,0\n0,1\n0,0\n2,2\n", "1,0\n1,2\n0,0\n1,1\n3,3\n", "0,4\n2,0\n0,0\n3,1\n5,5\n"]
)
def test_small_sums_by_chance_are_data(write, rows):
    path = write(f"a,b\n{rows}")
    assert len(rf.read(path)) == rows.count("\n")
    with rules_of("0.1"):
        assert len(quietly(rf.read, path, on_error="skip", max_bad_fraction=1).bad_rows) == 1


def test_small_sums_of_many_rows_are_totals(write):
    with pytest.raises(rf.DataError, match="totals row"):
        rf.read(write("a,b\n" + "1,0\n0,1\n" * 6 + "6,6\n"))


@pytest.mark.parametrize(
    ("text", "line", "kept"),
    [
        ("a,b\n1,2\n,\n3,4\n", 3, [[1, 2], [0, 0], [3, 4]]),
        ('a;b\r\n"";""\r\n1;2\r\n\r\n3;4\r\n', 2, [[0, 0], [1, 2], [3, 4]]),
        ("1\t2\n\n\t\n3\t4\n\t\n", 3, [[1, 2], [0, 0], [3, 4], [0, 0]]),
    ],
)
def test_a_row_of_gaps_is_named_and_can_be_kept(write, text, line, kept):
    path = write(text)
    for read in (rf.read, streamed):
        with pytest.warns(rf.DataWarning, match=f'line {line}: .*empty_rows="keep"'):
            read(path, missing="zero")
    assert rf.read(path, empty_rows="skip")[:].tolist() == [[1, 2], [3, 4]]
    options, packed = {"missing": "zero", "empty_rows": "keep"}, write(gzip.compress(text.encode()), "a.gz")
    assert rf.read(path, **options)[:].tolist() == streamed(path, **options) == kept
    assert streamed(packed, **options) == kept


def test_rows_of_gaps_at_the_end_or_without_a_label_are_no_loss(write):
    assert len(rf.read(write("a,b\n1,2\n3,4\n,\n,\n"))) == 2
    assert len(rf.read(write("a,b\n1,2.5\n,\n3,4.5\n"), label="b")) == 2


@pytest.mark.parametrize(
    ("header", "row"), [("", "{},{},{};"), ("k,a,b;\n", "{},{},{},;"), ("", "{} {} {};"), ("", "{}\t{}\t{}|")]
)
def test_a_mark_at_the_end_of_each_line_is_no_part_of_a_number(write, header, row):
    rows = [(["sit", "walk"][n % 2], n + 0.25, n % 4 + 0.75) for n in range(12)]
    path = write(header + "".join(f"{row.format(*cells)}\n" for cells in rows), "a.txt")
    assert plain(rf.read(path, label=0)[:]) == [[list(cells[1:]) for cells in rows], [0, 1] * 6]


def test_a_saved_schema_keeps_its_marked_categories(write):
    path = write("0.5,0.75;\n1.5,1.75;\n" * 6)
    with rules_of("0.1"):
        old = rf.read(path)
    assert old.schema.categorical == ["1"]
    assert plain(rf.read(path, like=old.schema)[:]) == plain(old[:])


@pytest.mark.parametrize(("name", "first"), [("", 0), ("", 1), ("Unnamed: 0", 0)])
def test_an_index_that_starts_anew_in_each_file_is_left_out(write, name, first):
    for count in (12, 24):
        path = write(lines(f"{name},x", [(first + n, n % 5 + 0.5) for n in range(count)]), f"p/{count}.csv")
    with pytest.warns(rf.DataWarning, match='left out "Unnamed: 0"'):
        assert rf.read(path.parent).schema.numeric == ["x"]
    assert rf.read(path.parent, features=["Unnamed: 0"]).schema.numeric == ["Unnamed: 0"]
    with rules_of("0.1"):
        assert rf.read(path.parent).schema.numeric == ["Unnamed: 0", "x"]


@pytest.mark.parametrize(("header", "sep"), [("town,sort", ","), ("Stadt,Art", ";"), ("c0,c1", "\t")])
def test_a_later_header_with_other_names_is_named(write, header, sep):
    rows = [("oslo", "a"), ("rome", "b")] * 9
    paths = [write(lines("city,kind", rows, sep), "1.csv"), write(lines(header, rows, sep), "2.csv")]
    with pytest.warns(rf.DataWarning, match=r"2\.csv.*header=True and names="):
        rf.read(paths, features=["city"])
    data = rf.read(paths, label="kind", header=True, names=["city", "kind"])
    assert (len(data), data.schema.classes) == (36, ["a", "b"])
    assert len(rf.read([paths[0], write(lines("", rows, sep), "3.csv")], label="kind")) == 36
