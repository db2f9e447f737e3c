"""A column has one spelling of dates or of numbers, found from all its cells and kept in the schema."""

import csv
import json
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from tests.advice import advised, warnings_of
from tests.tables import quietly

DAYS = [datetime(2023, 12, 30, 15, 4) + timedelta(days=9 * n, minutes=7 * n) for n in range(30)]
FORMATS = ["csv", "jsonl", "parquet"]


@pytest.fixture
def table(tmp_path):
    """`table(kind, **columns)` writes a new file."""

    def write(kind="csv", sep=",", **columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        rows = list(zip(*columns.values(), strict=True))
        if kind == "parquet":
            pq.write_table(pa.table(columns), path)
        elif kind == "jsonl":
            path.write_text("".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows))
        else:
            with open(path, "w", newline="", encoding="utf-8") as file:
                csv.writer(file, delimiter=sep).writerows([columns, *rows])
        return path

    return write


def beside(cells):
    return {"c": cells, "x": [n % 7 for n in range(len(cells))]}


def first_column(data):
    x = data[:] if isinstance(data, rf.Dataset) else next(iter(rf.Loader(data, 100_000)))
    return x[:, 0].tolist()


def as_float32(values):
    return np.array(values, np.float32).tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%m/%d/%Y",
        "%d-%m-%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%A, %B %d, %Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%m/%d/%y",
        "%Y年%m月%d日",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%B %d, %Y at %I:%M%p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%d/%b/%Y:%H:%M:%S +0000",
    ],
)
def test_dates_as_people_write_them_give_the_days_of_iso_dates(table, pattern):
    cells = [day.strftime(pattern) for day in DAYS]
    iso = [datetime.strptime(cell, pattern).isoformat() for cell in cells]
    expected = first_column(rf.read_csv(table(**beside(iso))))
    unpadded = [re.sub(r"(?<![\d:+])0(\d[/ ,])", r"\1", cell) for cell in cells]
    for written in (cells, unpadded):
        assert first_column(rf.read_csv(table(**beside(written)))) == expected


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("streaming", [False, True])
def test_spellings_hold_in_every_format_and_in_streams(table, kind, streaming):
    path = table(
        kind, day=["12/03/2024", "13/03/2024"] * 6, cost=["$1,200.50", "($3.00)"] * 6, y=["5%", "7.5%"] * 6
    )
    x, y = next(iter(rf.Loader(rf.read(path, label="y", streaming=streaming), 2)))
    assert (x.tolist(), y.tolist()) == ([[0, 1200.5], [1, -3]], as_float32([0.05, 0.075]))


@pytest.mark.parametrize(
    "cells", [["1995-04", "1996-04"], ["Apr 1995", "April 1996"], ["04/1995", "04/1996"]]
)
def test_a_month_is_its_first_day(table, cells):
    assert first_column(rf.read_csv(table(**beside(cells * 6))))[:2] == [0, 366]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.10", "1.3.11"],
        ["10.1.12.1", "10.1.12.2"],
        ["1-2", "3-4"],
        ["May", "March"],
        ["2019-20", "2020-21"],
        ["Mar 10 08:12:00", "Mar 11 09:12:00"],
    ],
)
def test_what_only_resembles_dates_stays_text(table, cells):
    assert quietly(rf.read_csv, table(**beside(cells * 6))).schema.categorical == ["c"]


@pytest.mark.parametrize("order", ["dmy", "mdy"])
def test_one_late_cell_settles_the_order_of_dates(table, order):
    last = {"dmy": "13/02/2024", "mdy": "02/13/2024"}[order]
    data = rf.read_csv(table(**beside(["01/02/2024"] * 20_000 + [last])))
    assert first_column(data)[-1] == {"dmy": 12, "mdy": 42}[order]


@pytest.mark.parametrize(
    ("cells", "gaps"),
    [
        (["01/02/2024", "02/02/2024"], [1, 31]),
        (["1.2.2024 10:00", "2.2.2024 10:00"], [1, 31]),
        (["13/03/24", "14/03/24"], [1, 365]),
    ],
)
def test_dates_that_fit_two_orders_are_named_with_the_option_for_each(table, cells, gaps):
    path = table(**beside(cells * 6))
    data, (message,) = warnings_of(rf.read_csv, path)
    assert data.schema.categorical == ["c"]
    days = [first_column(rf.read_csv(path, **option)) for option in advised(message, 'Column "c"')]
    assert [round(column[1] - column[0]) for column in days] == gaps


def test_dates_with_an_odd_cell_stay_text_until_it_is_called_a_gap(table):
    path = table(**beside(["10 Mar 2024", "12 Mar 2024"] * 10 + ["unknown"]))
    data, (message,) = warnings_of(rf.read_csv, path)
    assert data.schema.categorical == ["c"]
    (option,) = advised(message, '"unknown"')
    assert first_column(rf.read_csv(path, missing="mean", **option))[-3:] == [0, 2, 1]


def test_the_order_is_stored_and_holds_where_later_rows_could_go_either_way(table):
    train = rf.read_csv(table(**beside(["01/02/2024", "13/02/2024"] * 6)))
    schema = rf.Schema.from_json(train.schema.to_json())
    assert first_column(rf.read_csv(table(**beside(["02/03/2024"])), like=schema)) == [30]
    given = ["02/03/2024", "2024-03-02", "2 March 2024", date(2024, 3, 2), np.datetime64("2024-03-02")]
    assert schema.encode([{"c": day, "x": 0} for day in given])[:, 0].tolist() == [30] * 5
    other = table(**beside(["02/14/2024"]))
    with pytest.raises(rf.DataError, match="day first") as error:
        rf.read_csv(other, like=schema)
    assert first_column(rf.read_csv(other, like=schema, **advised(error.value)[0])) == [13]


def test_like_iso_dates_reads_another_clear_spelling_and_guesses_no_order(table):
    train = rf.read_csv(table(**beside(["2024-02-01", "2024-02-13"] * 6)))
    assert first_column(rf.read_csv(table(**beside(["March 2, 2024"])), like=train)) == [30]
    unclear = table(**beside(["02/03/2024"]))
    with pytest.raises(rf.DataError) as error:
        rf.read_csv(unclear, like=train)
    assert [first_column(rf.read_csv(unclear, like=train, **way)) for way in advised(error.value)[:2]] == [
        [30],
        [2],
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["$1.25", "$1,200", "-$3", "$-4", "($5.50)", "$ (6)", "$ -", "7"],
            [1.25, 1200, -3, -4, -5.5, -6, 0, 7],
        ),
        (["1.234,50 €", "-0,99\xa0€", "12 €"], [1234.5, -0.99, 12]),
        (["1\u202f234,5\u202f€", "2,5 €"], [1234.5, 2.5]),
        (["CHF 1'234.50", "CHF 2"], [1234.5, 2]),
        (["₹1,23,456", "₹5"], [123456, 5]),
        (["R$ 1.234,56", "R$ 7,00"], [1234.56, 7]),
        (["1%", "1.1 %", "-250%", "(3%)", "0"], [0.01, 0.011, -2.5, -0.03, 0]),
        (["12,5%", "3%"], [0.125, 0.03]),
        (["(1.5)", "3.5", "(1,200.25)"], [-1.5, 3.5, -1200.25]),
        (["1.5-", "3.5"], [-1.5, 3.5]),
        (["1.000D+03", "2.5d-1"], [1000, 0.25]),
        ([f"{n}.5 km/h" for n in range(30)], [n + 0.5 for n in range(30)]),
        (["1"] * 20_000 + ["1,234.5"], [1] * 20_000 + [1234.5]),
        (["$1"] * 20_000 + ["(2)"], [1] * 20_000 + [-2]),
    ],
    ids=lambda given: str(given[-1]),
)
def test_amounts_are_numbers(table, cells, values):
    data = rf.read_csv(table(**beside(cells * 2)), header=True)
    assert first_column(data) == as_float32(values * 2)
    assert data.column("c").tolist() == values * 2
    assert rf.Schema.from_json(data.schema.to_json()) == data.schema


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["10.5 km/h", "11.5 km/h"], [10.5, 11.5]),
        (["36 months", "60 months"], [36, 60]),
        (["21.5°C", "-3°C"], [21.5, -3]),
    ],
)
def test_a_few_numbers_with_a_unit_stay_categories_and_are_named(table, kind, cells, values):
    path = table(kind, **beside(cells * 6))
    data, (message,) = warnings_of(rf.read, path)
    as_numbers, as_text = advised(message, 'Column "c"')
    assert first_column(rf.read(path, **as_numbers))[:2] == values
    assert rf.read(path, **as_text).schema == data.schema


@pytest.mark.parametrize("cells", [["5 kg", "300 g"], ["1.5K", "2.5M"], ["950", "1.5K"]])
def test_several_units_are_never_read_as_one(table, cells):
    with pytest.warns(rf.DataWarning, match="different units"):
        assert rf.read_csv(table(**beside(cells * 6))).schema.categorical == ["c"]


@pytest.mark.filterwarnings("error::rowfeed.DataWarning")
@pytest.mark.parametrize("form", ["{}. {}", "{}.{}", "{} - {}", "({}) {}"])
def test_numbered_answers_have_no_units(table, form):
    cells = [form.format(*answer) for answer in enumerate(["Yes", "No", "other"], 1)]
    assert rf.read_csv(table(**beside(cells * 6))).schema.categorical == ["c"]


@pytest.mark.parametrize("cells", [["$5", "€3"], ["5%", "0.07"]])
def test_two_currencies_or_scales_are_refused(table, cells):
    with pytest.raises(rf.DataError, match='column "c"'):
        rf.read_csv(table(**beside(cells * 6)))


@pytest.mark.parametrize(
    "cells", [["1st", "2nd"], ["12A", "14C"], ["1 Main St", "2 High St"], ["C85", "C123"]]
)
def test_codes_are_plain_categories(table, cells):
    assert rf.read_csv(table(**beside(cells * 6))).schema.categorical == ["c"]


@pytest.mark.parametrize("cells", [["1,234", "2,500"], ["1,234 €", "2,500 €"], ["(1,234)", "2,500"]])
def test_a_comma_that_could_be_either_mark_is_refused_with_the_option_for_each(table, cells):
    path = table(**beside(cells * 6))
    with pytest.raises(rf.DataError, match='column "c"') as error:
        rf.read_csv(path)
    assert [first_column(rf.read_csv(path, **option))[1] for option in advised(error.value)[:2]] == [
        2500,
        2.5,
    ]


@pytest.mark.parametrize(
    ("sep", "cells"), [(";", ["23.450", "950"]), (",", ["23.450", "950"]), ("\t", ["23.450 €", "1.200 €"])]
)
def test_dots_that_could_mark_thousands_are_named(table, sep, cells):
    path = table(sep=sep, **beside(cells * 6))
    data, (message,) = warnings_of(rf.read_csv, path)
    readings = [data, *(rf.read_csv(path, **option) for option in advised(message, 'column "c"'))]
    assert [first_column(reading)[0] for reading in readings] == as_float32([23.45, 23450, 23.45])


def test_three_decimals_beside_plain_fractions_raise_no_doubt(table):
    assert first_column(rf.read_csv(table(sep=";", c=["1.250", "2"], d=["0.5", "1"]))) == [1.25, 2]


@pytest.mark.parametrize("sep", "\t;|")
def test_columns_may_differ_in_their_decimal_mark(table, sep):
    path = table(sep=sep, zip=["10000.5", "10001.0"] * 6, sales=["0,25", "1,25"] * 6)
    data, (message,) = warnings_of(rf.read_csv, path)
    for read in (data, rf.read_csv(path, **advised(message, '"sales"')[0])):
        assert read[:2].tolist() == [[10000.5, 0.25], [10001, 1.25]]


def test_numbers_that_are_stored_as_text_are_named(table):
    path = table("parquet", **beside(["1.5", "2.25"] * 6))
    _, (message,) = warnings_of(rf.read, path)
    assert first_column(rf.read(path, **advised(message)[0]))[:2] == [1.5, 2.25]
    commas = table("parquet", **beside(["1,5", "2,25"] * 6), zip=["01234", "56789"] * 6)
    data = rf.read(commas, decimal=",")
    assert (data[:2]["numeric"][:, 0].tolist(), data.schema.categorical) == ([1.5, 2.25], ["zip"])


def test_a_stray_word_among_amounts_is_a_bad_row(table):
    path = table(**beside([f"${n}" for n in range(40)] + ["free"]))
    with pytest.raises(rf.DataError, match="line 42") as error:
        rf.read_csv(path)
    as_gap, skipping, _ = advised(error.value)
    assert first_column(rf.read_csv(path, missing="mean", **as_gap))[-1] == 19.5
    assert len(quietly(rf.read_csv, path, **skipping)) == 40


@pytest.mark.parametrize("kind", FORMATS)
def test_like_amounts_takes_plain_numbers_as_they_are(table, kind):
    train = rf.read_csv(table(**beside(["1.234,5 €", "2,5 €"] * 6)))
    assert first_column(rf.read(table(kind, **beside([1.125, 2.5])), like=train)) == [1.125, 2.5]


def test_json_numbers_among_amounts_are_themselves(table):
    data = rf.read_jsonl(table("jsonl", **beside(["1.234,5 €", "2,5 €"] * 20 + [1.125])))
    assert first_column(data)[-3:] == [1234.5, 2.5, 1.125]


def test_records_may_give_an_amount_as_text_or_as_a_number(table):
    schema = rf.read_csv(table(c=["1.234,5 €", "2,5 €"] * 6, p=["1%", "2%"] * 6)).schema
    records = [
        {"c": "1.125 €", "p": "7%"},
        {"c": 1125, "p": 0.07},
        {"c": Decimal("1125.0"), "p": np.float64(0.07)},
    ]
    assert schema.encode(records).tolist() == [as_float32([1125, 0.07])] * 3


def test_like_never_changes_the_scale(table):
    plain, per_cent = table(**beside(["12", "15"] * 6)), table(**beside(["12%", "15%"] * 6))
    for train, test in [(plain, per_cent), (per_cent, plain)]:
        with pytest.raises(rf.DataError, match='column "c"'):
            rf.read_csv(test, like=rf.read_csv(train))
    assert first_column(rf.read_csv(table(**beside(["$12", "$1,500"])), like=rf.read_csv(plain))) == [
        12,
        1500,
    ]


def test_labels_weights_and_a_split_read_amounts(table):
    path = table(x=["$1", "$3"] * 5 + ["$90"] * 2, y=["$10.50", "$20.50"] * 6, w=["50%", "100%"] * 6)
    train, _ = rf.read_csv(path, label="y", sample_weight="w", standardize=True).split(10, 2, shuffle=False)
    assert [part.tolist() for part in train[:2]] == [[[-1], [1]], [10.5, 20.5], [0.5, 1]]
    assert train.schema.target.mean == (15.5,)


@pytest.mark.parametrize("placeholder", ["0001-01-01 00:00:00", "1899-12-30 00:00:00", "1970-01-01 00:00:00"])
def test_a_placeholder_date_does_not_merge_the_others(table, placeholder):
    path = table(**beside([placeholder, *(f"2024-01-01 10:{minute:02}:00" for minute in range(40))]))
    assert first_column(rf.read_csv(path))[1:] == as_float32([(600 + minute) / 1440 for minute in range(40)])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("placeholder", [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59)])
def test_scaling_by_a_placeholder_date_is_named(table, kind, placeholder):
    path = table(kind, **beside([placeholder, *(datetime(2024, 1, 1, 10, minute) for minute in range(40))]))
    _, (message,) = warnings_of(rf.read, path, standardize=True)
    scaled = first_column(rf.read(path, standardize=True, missing="mean", **advised(message)[-1]))
    assert scaled[1:] == pytest.approx((np.arange(40) - 19.5) / np.arange(40).std(), abs=1e-5)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("first", [10**9, 1234567890123456000, 123456789.25])
def test_numbers_that_float32_merges_are_named(table, kind, first):
    path = table(kind, **beside([first + n % 20 for n in range(200)]))
    _, (message,) = warnings_of(rf.read, path)
    *remedies, accepting = advised(message, "float32")
    for option in remedies:
        x = rf.read(path, **option)[:]
        assert len((x["categorical"] if "categorical" in option else x)[:, 0].unique()) == 20
    assert rf.read(path, **accepting).schema.numeric == ["c", "x"]


def test_large_numbers_that_stay_apart_raise_no_doubt(table):
    seconds = [1_700_000_000 + 3601 * n for n in range(2000)]
    assert len(rf.read_csv(table(at=seconds, near=[16_000_000, 16_000_001] * 1000))) == 2000
