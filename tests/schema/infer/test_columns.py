"""Which role each column gets, and how it is encoded."""

import pickle
import unicodedata

import numpy as np
import pytest

import rowfeed as rf
from rowfeed.errors import warn
from rowfeed.formats.lines import scan
from tests.tables import lines, plain, quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")


@pytest.fixture
def table(write):
    """`table(name=cells, ...)` writes a file, with a numeric column `x` first."""

    def write_table(file="data.csv", **columns):
        rows = zip(*columns.values(), strict=True)
        return write(
            lines(",".join(["x", *columns]), ((n % 7 + 0.5, *row) for n, row in enumerate(rows))), file
        )

    return write_table


def test_columns_come_in_file_order_or_that_of_features(write):
    path = write("a,y,b,c\n1,0.5,2,3\n")
    assert plain(rf.read_csv(path, label=1)[0]) == [[1, 2, 3], 0.5]
    assert plain(rf.read_csv(path, label="y", features=["c", "a"])[0]) == [[3, 1], 0.5]
    assert plain(rf.read_csv(path, drop=["y", -1])[0]) == [1, 2]


def test_standardizing_keeps_its_precision_and_divides_a_constant_by_one(table, monkeypatch):
    monkeypatch.setattr(scan, "CHUNK_BYTES", 999)
    values = 1e9 + np.random.default_rng(0).normal(size=700)
    x = rf.read_csv(table(far=values.tolist(), same=[0.1] * 700), standardize=True)[:].numpy()
    np.testing.assert_allclose(x[:, 1], (values - values.mean()) / values.std(), atol=1e-5)
    assert not x[:, 2].any()


def test_a_split_takes_its_statistics_from_the_first_part(table):
    data = rf.read_csv(table(v=[1, 3] * 5 + [100] * 10, c=["a"] * 10 + ["b"] * 10), standardize=True)
    first, second = data.split(0.5, 0.5, shuffle=False)
    assert plain(second[0]) == {"numeric": [pytest.approx(0.36, abs=0.4), 98], "categorical": [0]}
    assert first.schema == second.schema != data.schema


@pytest.mark.parametrize(("missing", "filler"), [("mean", 3), ("zero", 0), ("nan", np.nan)])
def test_gaps_are_filled(table, missing, filler):
    gaps = ["", " ", "NA", "n/a", "NaN", "null", "?", "#DIV/0!", "#N/A", "-200.0", "-2e2", "gone"]
    x = rf.read_csv(table(v=[2, 4, *gaps]), missing=missing, na_values=[-200, "gone"])[:].numpy()
    np.testing.assert_array_equal(x[:, 1], [2, 4, *[filler] * len(gaps)])


def test_gaps_get_one_warning_or_an_error(table):
    path = table(v=[1, "", 3, "NA"], w=["", 2, 2, 2])
    with pytest.warns(rf.DataWarning, match='3 missing values.*2 in "v", 1 in "w"') as caught:
        rf.read_csv(path)
    assert len(caught) == 1
    with pytest.raises(rf.DataError, match='line 2, column "w": the value is missing'):
        rf.read_csv(path, missing="error")


@pytest.mark.parametrize(
    "cells",
    [[*range(9000), "n.a."], [1, 2, "n.a."], [*range(40), *["n.a."] * 30], [0, 1] * 40 + ["n.a."]],
    ids=["late", "tiny", "often", "binary"],
)
def test_a_word_among_numbers_is_an_error(table, cells):
    with pytest.raises(rf.DataError, match=r'found "n\.a\."\.\nPass na_values=\["n\.a\."\]') as error:
        rf.read_csv(table(age=cells))
    assert (error.value.line, error.value.column) == (cells.index("n.a.") + 2, "age")


def test_types_come_from_the_whole_file(table):
    path = table(
        late=[""] * 9000 + ["a", "b"] * 50,
        day=[""] * 9099 + ["2020-01-02"],
        mixed=[1] * 8000 + ["a", "b"] * 550,
    )
    schema = quietly(rf.read_csv, path).schema
    assert (schema.numeric, schema.categorical) == (["x", "day"], ["late", "mixed"])


def test_hex_hashes_are_categories_even_where_most_parse_as_numbers(table):
    data = rf.read_csv(table(hash=["623049e6", "12345678"] * 50 + ["a73ee510"]))
    assert data.schema.categories[0].values == ("12345678", "623049e6", "a73ee510")


def test_categories_are_trimmed_and_normalised_and_na_is_a_word(table):
    data = rf.read_csv(table(c=["é", unicodedata.normalize("NFD", "é"), " é\xa0", "NA", "null", ""]))
    assert data[:]["categorical"][:, 0].tolist() == [3, 3, 3, 1, 2, 0]
    assert data.schema.cardinalities == [4]


def test_categories_that_differ_by_case_get_a_warning(table):
    with pytest.warns(rf.DataWarning, match='"Oslo", "OSLO."'):
        rf.read_csv(table(c=["Oslo", "OSLO.", "Bergen"]))


def test_categories_alone_still_come_beside_no_numbers(table):
    assert plain(rf.read_csv(table(c=["a", "b"]), drop="x")[:]) == {
        "numeric": [[], []],
        "categorical": [[1], [2]],
    }


def test_numbers_can_be_categories(table):
    data = rf.read_csv(table(zip=["3", "3.0", "10", "NA", "010"]), categorical=["zip"])
    assert data[:]["categorical"][:, 0].tolist() == [3, 3, 2, 0, 1]


def test_rare_categories_get_code_zero_and_one_hot_keeps_one_tensor(table):
    data = rf.read_csv(table(c=["a", "b", "a", "c", "c"]), min_count=2, one_hot=True)
    assert data[:3].tolist() == [[0.5, 0, 1, 0], [1.5, 1, 0, 0], [2.5, 0, 1, 0]]
    assert data.schema.num_features == 4


def test_many_categories_are_hashed_the_same_in_every_release(table):
    data = rf.read_csv(table(c=[f"user-number-{n % 300}" for n in range(900)] + [""]), max_categories=100)
    codes = data[:]["categorical"][:, 0].tolist()
    assert data.schema.cardinalities == [101] and codes[:300] == codes[300:600] and len(set(codes)) > 85
    assert [*codes[:4], codes[-1]] == [93, 22, 55, 46, 0]


def test_the_schema_does_not_depend_on_the_threads(table, monkeypatch, tmp_path):
    monkeypatch.setattr(scan, "CHUNK_BYTES", 500)
    random = np.random.default_rng(0)
    path, schemas = (
        table(c=[f"c{n}" for n in random.integers(0, 99, 999)], v=random.normal(size=999).tolist()),
        [],
    )
    for threads in (1, 5):
        monkeypatch.setenv("ROWFEED_CACHE", str(tmp_path / str(threads)))
        monkeypatch.setattr(scan, "usable_cores", lambda threads=threads: threads)
        schemas.append(rf.read_csv(path).schema)
    assert schemas[0] == schemas[1]


def test_true_and_false_are_one_and_zero(table):
    data = quietly(
        rf.read_csv,
        table(b=["true", "FALSE", "True"], y=["False", "True", "True"]),
        label="y",
        features=["b"],
    )
    assert plain(data[:]) == [[[1], [0], [1]], [0, 1, 1]]
    assert data.schema.classes == ["False", "True"]


def test_useless_columns_are_left_out_unless_named(table):
    count = range(1, 31)
    path = table(
        empty=[""] * 30,
        name=[f"n{n}x" for n in count],
        user_id=[n**3 for n in count],
        paid=[n**2 for n in count],
    )
    with pytest.warns(rf.DataWarning, match=r'"empty", as it is empty; "name", as .* distinct; "user_id"'):
        assert rf.read_csv(path).schema.used_columns == ["x", "paid"]
    assert rf.read_csv(path, features=["user_id", "name"]).schema.used_columns == ["user_id", "name"]
    with pytest.raises(rf.DataError, match='text="name"'):
        rf.read_csv(path, drop=["x", "paid"])


def test_a_row_counter_that_gives_a_sorted_label_away_is_named(table):
    with pytest.warns(rf.DataWarning, match='"n" counts the rows'):
        rf.read_csv(table(n=range(200), y=["a"] * 100 + ["b"] * 100), label="y")


def test_iso_dates_are_days_since_the_first_and_others_are_never_guessed(table):
    path = table(
        iso=["2024-02-28", "2024-03-01T12:00:00", "2024-03-01 06:00+06:00"],
        own=["01/02/2024", "03/02/2024", "1/2/2024"],
    )
    with pytest.warns(rf.DataWarning, match='dates={"own"'):
        assert rf.read_csv(path).schema.categorical == ["own"]
    data = rf.read_csv(path, dates={"own": "%d/%m/%Y"}, drop="x")
    assert data[:].tolist() == [[0, 0], [2.5, 2], [2, 0]]
    with pytest.raises(rf.DataError, match=r'line 2.*expected a date like "%Y/%m/%d"'):
        rf.read_csv(path, dates={"own": "%Y/%m/%d"})


def test_a_column_comes_unfilled_and_exact(table):
    big = [2**62 + 1, 5, 7]
    data = rf.read_csv(
        table(big=big, gap=[1.1, "", 3], word=["a", " b", ""]), features=["x"], standardize=True
    )
    assert data.column("big").tolist() == big
    assert data.subset([2, 0, 0]).column("word").tolist() == ["", "a", "a"]
    np.testing.assert_array_equal(data.column("gap"), [1.1, np.nan, 3])


def test_a_schema_encodes_records_as_the_file_is_read(table):
    path = table(v=[1, "", 3], c=["a", "b", "a"], day=["2020-01-01", "2020-01-05", ""])
    data = rf.read_csv(path, standardize=True, missing="mean")
    for schema in (rf.Schema.from_json(data.schema.to_json()), pickle.loads(pickle.dumps(data.schema))):
        assert plain(schema.encode(data.records(range(3)))) == plain(data[:])
        typed = {"X ": np.float32(1.5), "v": None, "c": "b", "day": np.datetime64("2020-01-05"), "extra": 1}
        assert plain(schema.encode([typed])) == plain(data[1:2])
    with pytest.raises(rf.DataError, match='no record has the key "v"'):
        data.schema.encode([{"x": 1}])
    with pytest.raises(rf.DataError, match='row 0, column "v": expected a number'):
        data.schema.encode([{"x": 1, "v": "many", "c": "a", "day": None}])


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"label": "prise"}, rf.DataError, 'Did you mean "price"'),
        ({"label": 5}, rf.DataError, "out of range"),
        ({"label": "price", "features": ["price"]}, ValueError, "both label= and features="),
        ({"missing": "median"}, ValueError, "missing= must be one of"),
        ({"delimiter": ";"}, TypeError, "Did you mean sep="),
        ({"header": 0}, ValueError, "header="),
        ({"task": "regression"}, ValueError, "needs a label"),
        ({"dates": {"price": "dd/mm"}}, ValueError, "dates= takes formats"),
    ],
)
def test_wrong_options_are_explained(table, options, kind, message):
    with pytest.raises(kind, match=message):
        rf.read_csv(table(price=[1.5, 2.5]), **options)


@pytest.mark.parametrize("digits", [400, 5000])
def test_a_huge_number_among_ids_is_a_bad_row(table, digits):
    with pytest.raises(rf.DataError, match=r"line 52.*too large for float32"):
        rf.read_csv(table(v=[*range(10**12, 10**12 + 50), "9" * digits]))


@pytest.mark.parametrize("cell", ["\x1b[2J", "1 in place of a list\x1b[2J"])
def test_a_files_text_cannot_drive_a_terminal(table, cell):
    with pytest.raises(rf.DataError) as error:
        rf.read_csv(table(v=[*range(50), cell]), numeric="v")
    assert "\x1b" not in str(error.value)


def test_every_warning_is_escaped():
    with pytest.warns(rf.DataWarning) as caught:
        warn("a\x1b[2J\nb")
    assert str(caught[0].message) == "a\\x1b[2J\nb"
