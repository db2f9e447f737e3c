"""Tables as other programs export them, and tables that only look like a fault."""

import pytest

import rowfeed as rf
from tests.tables import lines, plain, quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

A = [n * 7 % 11 + 0.5 for n in range(12)]
Y = [n % 2 for n in range(12)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"a" "y"', '"{count}" {a} {y}'),
        ('"a","y"', '"car {count}",{a},{y}'),
        ("a,y", "{count},{a},{y}"),
        ("a\ty", "gene{count}\t{a}\t{y}"),
    ],
)
def test_row_names_under_a_header_one_short_are_left_out(write, header, row):
    rows = [row.format(count=n + 1, a=A[n], y=Y[n]) for n in range(12)]
    with pytest.warns(rf.DataWarning, match='left out "Unnamed: 0"'):
        data = rf.read_csv(write("\n".join([header, *rows])), label="y")
    assert plain(data[:]) == [[[a] for a in A], Y]


@pytest.mark.parametrize(("header", "first"), [("b,a", [3, 1] * 6), ("id,a", range(1, 13))])
def test_another_short_header_needs_names(write, header, first):
    path = write(lines(header, zip(first, A, Y, strict=True)))
    with pytest.raises(rf.DataError, match=r"expected 2 fields, found 3.\n.*names="):
        rf.read_csv(path)
    data = rf.read_csv(path, names=["n", "a", "y"], label="y", drop="n")
    assert plain(data[:]) == [[[a] for a in A], Y]


@pytest.mark.parametrize("name", ["% fat", "# of rooms", '"#tags"'])
def test_a_first_name_may_start_like_a_comment(write, name):
    assert rf.read_csv(write(f"{name},b\n1,2\n3,4\n")).schema.numeric == [name.strip('"'), "b"]


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_tsv_may_have_quoted_line_breaks(write, quote):
    rows = [('"one\ntwo"' if n % 3 else f"{quote}hi, you{quote}", A[n], Y[n]) for n in range(12)]
    data = rf.read_csv(write(lines("text,a,y", rows, "\t")), label="y", text="text")
    assert data.labels.tolist() == Y
    assert [record["text"] for record in data.records([0, 1])] == ["hi, you", "one\ntwo"]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("12 Main\t1.5\n14 High\t2.5\n", ["12 Main", "1.5"]),
        ('1\t"open it\t7.5\n2\t"\t8.5\n', ["1", '"open it', "7.5"]),
        ('18.0  8  307.0\t"a car"\n15.0  8  350.0\t"a van"\n', ["18.0", "8", "307.0", "a car"]),
    ],
)
def test_spaces_in_a_tsv_separate_only_runs_of_numbers(write, text, fields):
    data = quietly(rf.read_csv, write(text))
    assert (len(data), list(data.records([0])[0].values())) == (2, fields)


def test_two_colons_separate(write):
    assert plain(rf.read_csv(write(lines("", zip(A, Y, strict=True), "::")), label=1)[:])[1] == Y


@pytest.mark.parametrize(
    ("header", "row"), [("0,1,2,kind", "{a},0.25,{a},u"), ("kind,0,1,2", "u,{a},0.25,{a}"), (",0", "{n},{a}")]
)
def test_numbered_columns_beside_an_index_or_a_label_are_a_header(write, header, row):
    path = write("\n".join([header, *(row.format(n=n, a=a) for n, a in enumerate(A))]))
    assert quietly(rf.read_csv, path).column("0").tolist() == A


@pytest.mark.parametrize(
    ("text", "rows", "reading"),
    [
        (lines("400,402,404,406", [(a, 1, a, 2) for a in A]), 13, "is read as data"),
        ("0,1\n1,1\n0,0\n1,0\n", 3, "is read as a header"),
    ],
)
def test_a_first_row_that_could_go_either_way_gets_a_warning(write, text, rows, reading):
    with pytest.warns(rf.DataWarning, match=reading):
        assert len(rf.read_csv(write(text))) == rows


def test_a_gap_in_a_table_of_one_column_is_a_row(write):
    assert rf.read_csv(write('a\n""\n1\n\n""\n3\n'), missing="zero")[:].tolist() == [[0], [1], [0], [3]]


def test_one_column_of_text_with_numbers_in_it_is_not_cut_at_spaces(write):
    data = rf.read_csv(write("street\n" + "1 Main\n2 High\n" * 3), header=True)
    assert data.records([1]) == [{"street": "2 High"}]


def test_categories_that_are_nearly_all_na_are_categories(write):
    data = rf.read_csv(write(lines("pool", [["NA"]] * 99 + [["Gd"]])), header=True)
    assert data.schema.categories[0].values == ("Gd", "NA")


@pytest.mark.parametrize("sep", ",;")
def test_a_column_of_lists_does_not_turn_a_point_into_a_thousands_mark(write, sep):
    path = write(lines("a,tags", [("1.125", '"1,2"'), ("2.250", '"3,4"')], sep))
    data = quietly(rf.read_csv, path, categorical=["tags"])
    for read in (data, rf.read_csv(path, like=data)):
        assert read[:]["numeric"].tolist() == [[1.125], [2.25]]


def test_points_beside_quoted_commas_are_not_guessed_at(write):
    with pytest.warns(rf.DataWarning, match=r'decimal=.*categorical=\["tags"\]'):
        rf.read_csv(write('a,tags\n1.125,"1,2"\n2.250,"3,4"\n'))


def test_sparse_rows_that_agree_are_not_a_totals_row(write):
    assert len(rf.read_csv(write("a,b,c\n1,1,1\n" + "0,0,0\n" * 6 + "1,1,1\n"))) == 8


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["Total", *(f"town {n}" for n in range(11))], 'holds "Total"'),
        (["-", "-", "1", "2"] * 2 + ["-"] * 4, "mixes numbers with text"),
        (['"u', 'v"', *"uv" * 5], "spans lines"),
    ],
)
def test_a_doubtful_column_gets_a_warning(write, cells, message):
    with pytest.warns(rf.DataWarning) as caught:
        rf.read_csv(write(lines("c,a", zip(cells, A, strict=True))))
    assert any(message in str(warning.message) for warning in caught)


def test_true_and_false_among_other_words_are_plain_categories(write):
    data = rf.read_csv(write("c\n" + "true\nfalse\nmaybe\n" * 4), header=True)
    assert data.schema.categorical == ["c"]


def test_classes_that_are_one_number_get_a_warning(write):
    path = write(lines("a,y", zip(A, ["3.1", "3.10"] * 6, strict=True)))
    with pytest.warns(rf.DataWarning, match="one number"):
        rf.read_csv(path, label="y", task="classification")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,y\nm,kg\n" + "1.5,2.5\n" * 9, "row of units"),
        ("a,y\n" + "1.5,2.5\n" * 9 + "(9 rows)\n", "footers"),
        ("a,y,\n" + "1,2.5,\n" * 300 + "1,2.5,3\n", "names= for all 3 columns"),
    ],
)
def test_errors_name_the_likely_cause(write, text, message):
    with pytest.raises(rf.DataError, match=message):
        rf.read_csv(write(text), label="y")


def test_names_keep_a_last_column_that_starts_empty(write):
    path = write("a,y,\n" + "1,2.5,\n" * 300 + "1,2.5,3\n")
    assert rf.read_csv(path, names=["a", "y", "b"], missing="zero")[-1].tolist() == [1, 2.5, 3]


def test_a_word_under_like_is_not_told_to_change_the_type(write):
    train = rf.read_csv(write("a\n1\n2\n", "train.csv"))
    with pytest.raises(rf.DataError, match="expected a number") as error:
        rf.read_csv(write("a\n1\nx\n"), like=train)
    assert "categorical=" not in str(error.value)


def test_a_header_above_lines_of_text_is_named(write):
    path = write("sentence\tlabel\n" + "good\t1\nbad\t0\n" * 9, "sst.txt")
    with pytest.raises(rf.DataError, match="looks like a header"):
        rf.read_text(path, label=-1)
    assert rf.read(path, label="label").labels.tolist() == [1, 0] * 9
