"""Comments, titles and notes above a table decide neither its separator nor its header."""

import gzip
import re
import time

import pytest

import rowfeed as rf
from tests.tables import lines, plain, quietly, streamed

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

ROWS = [[1990 + n, n * 7 % 11 + 0.5, n * 3 % 7] for n in range(40)]
NAMES = ["year", "mean", "count"]


def table(sep=",", header=True):
    return lines(",".join(NAMES) * header, ROWS, sep)


def many(line, count=300):
    return "".join(f"{line.format(n)}\n" for n in range(count))


COMMENTS = {
    "hundreds": many("# note number {}"),
    "with other separators": many("// a, b; c | {}"),
    "as wide as the table": "# station 12\n# means of months\n",
    "of growing length": "".join(f"# remark{' word' * n}\n" for n in range(6, 0, -1)),
    "octave": "# Created by Octave 6\n# name: a\n# rows: 40\n# columns: 3\n",
    "with an open quote": '% a 5" nail, "bent\n\n%\n',
    "past the head": many("# {} " + "long " * 50, 600),
}
NOTES = {
    "a pipe": "|the part that was held out\n",
    "sentences": many("Reading {} was taken by hand, in the rain, at noon."),
    "settings": many("Setting {}:,12"),
    "a sentence as wide as the table": "Counts of birds, by year, for Oslo\nSource: the council\n\n",
    "past the head": many("Note {}, " + "which is long " * 20, 600),
}


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("sep", ",; ")
@pytest.mark.parametrize("kind", COMMENTS)
def test_comments_are_passed_over(write, kind, sep, header):
    data = rf.read(write(COMMENTS[kind] + table(sep, header), "a.txt"))
    assert (data[:].tolist(), data.schema.numeric) == (ROWS, NAMES if header else ["0", "1", "2"])


@pytest.mark.long
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("sep", ",\t ")
@pytest.mark.parametrize("kind", NOTES)
def test_notes_are_named_and_the_advice_silences_that(write, kind, sep, header):
    path = write(NOTES[kind] + table(sep, header), "a.txt")
    with pytest.warns(rf.DataWarning, match="above the") as caught:
        assert rf.read(path)[:].tolist() == ROWS
    skip_rows = int(re.search(r"skip_rows=(\d+)", str(caught[0].message))[1])
    assert rf.read(path, skip_rows=skip_rows)[:].tolist() == ROWS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("top", [COMMENTS["past the head"], NOTES["past the head"]], ids=["marked", "plain"])
def test_each_file_of_a_stream_may_have_long_notes(write, top, pack):
    paths = [write(pack((top + table(";")).encode()), name) for name in ("a.csv", "b.csv")]
    like = quietly(rf.read_csv, paths)
    assert like[:].tolist() == quietly(streamed, paths, like=like) == 2 * ROWS


@pytest.mark.parametrize("options", [{}, {"features": NAMES}])
@pytest.mark.parametrize(
    "top",
    ["Logger export,,\nSite:,North,\nHeight (m):,12,\n,,\n", "Site,North,\nHeight,12,\n", many("Title {},,")],
    ids=["colons", "plain", "titles"],
)
def test_settings_that_a_spreadsheet_padded_are_notes(write, top, options):
    with pytest.warns(rf.DataWarning, match="above the header"):
        data = rf.read(write(top + table()), **options)
    assert (data[:].tolist(), data.schema.numeric) == (ROWS, NAMES)


def test_a_setting_that_looks_like_a_row_lies_above_a_named_header(write):
    path = write("Height,12\nWidth,3\ncity,y\n" + "Oslo,1.5\nRome,2.5\n" * 9)
    with pytest.warns(rf.DataWarning, match="2 rows above"):
        assert rf.read(path, label="y").labels.tolist() == [1.5, 2.5] * 9


@pytest.mark.parametrize(
    "top", ['"Data Source","Indicators",\n\n"Updated","2024-01-01",\n\n', "Births\n", "Source,Bank,,\n,,,\n"]
)
def test_years_under_a_title_are_the_header(write, top):
    path = write(top + lines("land,1960,1961,1962", [["NO", *row] for row in ROWS]))
    with pytest.warns(rf.DataWarning, match="and header=True"):
        assert rf.read(path, drop=0)[:].tolist() == ROWS
    assert rf.read(path, drop=0, skip_rows=top.count("\n"), header=True)[:].tolist() == ROWS


@pytest.mark.parametrize(
    "levels", ["Ticker,ABC,ABC\nDate,,\n", "TS,degC,n\n,Avg,Tot\n", "a,b,c\nd,e,f\nindex,,\n"]
)
def test_further_levels_of_a_header_are_not_rows(write, levels):
    path = write(table().replace("\n", f"\n{levels}", 1))
    skip_rows = 1 + levels.count("\n")
    with pytest.warns(rf.DataWarning, match=f"names= and skip_rows={skip_rows}"):
        assert rf.read(path)[:].tolist() == ROWS
    assert rf.read(path, names=NAMES, skip_rows=skip_rows)[:].tolist() == ROWS


@pytest.mark.parametrize(
    "cell", ['"$1,200.50"', "12%", "(3.5)", "10 Mar 2024", '"March 10, 2024"', "10.03.2024", "EUR 5"]
)
def test_amounts_and_dates_are_data_and_not_names(write, cell):
    rows = f"{cell},a\n{cell},b\n" * 5
    assert len(rf.read_csv(write(rows), categorical=[0, 1])) == 10
    assert rf.read_csv(write(f"x1,kind\n{rows}"), categorical=[0, 1]).schema.categorical == ["x1", "kind"]


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("place,1/22/20,1/23/20\n" + "Oslo,1,2\n" * 9, {}, 9),
        ("date of birth, weight\n" + "1990,2.5\n" * 9, {}, 9),
        (",name,city\n" + "r,Ann,Oslo\n" * 9, {"header": True}, 9),
        ("q, a\n" + "the first of them, yes\nnone, no\n" * 9, {"header": True}, 18),
        ("a,b\n" + many("V{0},E{0}", 30) + many("{0},{0}", 30), {}, 60),
        ("name,a,b\nAnn,,\nBo,1,\n" + "Cy,1,2\n" * 9, {}, 11),
    ],
)
def test_a_header_and_odd_first_rows_are_no_notes(write, text, options, rows):
    data = quietly(rf.read_csv, write(text), categorical=[0, 1], **options)
    assert (len(data), data.source.report.description["skip_rows"]) == (rows, 0)


def test_a_table_is_not_left_out_for_its_footer(write):
    path = write(table() + "\nkind,total\n" + "a,1\nb,2\n")
    assert quietly(rf.read, path, on_error="skip", max_bad_fraction=0.1)[:].tolist() == ROWS


def test_prose_that_ends_in_a_list_is_text(write):
    path = write(
        "# Recipe\n" + many("Stir it {} times, then wait.", 20) + "eggs,2\nmilk,1\nsalt,1\n", "a.txt"
    )
    assert len(rf.read(path)) == 24


def test_the_first_release_reads_what_it_read(write):
    octave = write(COMMENTS["octave"] + lines("", [(n, n * n) for n in range(9)], " "), "a.txt")
    assert len(rf.read(octave, compat="0.1")) == 13


@pytest.mark.long
def test_a_wide_table_and_long_cells_are_judged_quickly(write):
    wide = write("# note\nTitle\n" + lines("", [[f"c{n}" for n in range(100_000)]] + [[1] * 100_000] * 4))
    long = write("Title\ntext,y\n" + f"{'word, ' * 300_000!r},1\n".replace("'", '"') * 4, "long.csv")
    begun = time.process_time()
    assert plain(quietly(rf.read, wide, features=["c7"])[:]) == [[1]] * 4
    assert plain(quietly(rf.read, long, features=["y"])[:]) == [[1]] * 4
    assert time.process_time() - begun < 20


def test_comments_past_the_limit_name_it_and_the_option(write):
    path = write(many("# {} " + "note " * 8, 30_000) + table())
    with pytest.raises(rf.DataError, match="over 1 MiB, pass skip_rows="):
        rf.read(path)
    assert rf.read(path, skip_rows=30_000)[:].tolist() == ROWS
