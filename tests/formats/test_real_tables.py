"""The public tables agree, cell by cell, with Python's `csv`."""

import csv
import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import pytest

import rowfeed as rf
from tests.tables import plain, quietly

AIR = {"on_error": "skip", "na_values": [-200], "dates": {"Date": "%d/%m/%Y"}}


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "sep", "options", "numeric", "categorical"),
    [
        ("wine/winequality-white.csv", ";", {"label": "quality"}, 11, 0),
        ("california/housing.csv", ",", {"label": "median_house_value"}, 8, 1),
        ("adult/adult-train.csv", ",", {"label": -1}, 6, 8),
        ("titanic/titanic.csv", ",", {"label": "Survived"}, 5, 4),
        ("iris/iris.csv", ",", {"label": -1}, 4, 0),
        ("mammography/mammography.csv", ",", {"label": -1}, 6, 0),
        ("criteo/train.tiny.csv", ",", {"label": "Label"}, 13, 26),
        ("air-quality/AirQualityUCI.csv", ";", {"label": "C6H6(GT)", **AIR}, 13, 1),
    ],
)
def test_every_cell_agrees(real_data, name, sep, options, numeric, categorical):
    data = quietly(rf.read_csv, real_data / name, missing="nan", **options)
    schema, skipped = data.schema, {row.line for row in data.bad_rows}
    with open(real_data / name, newline="") as file:
        rows = enumerate(csv.reader(file, delimiter=sep, skipinitialspace=True), 1)
        rows = [row[: len(schema.columns)] for line, row in rows if any(row) and line not in skipped]
    rows = rows if options["label"] == -1 else rows[1:]
    assert [list(record.values()) for record in data.records(range(len(data)))] == rows
    assert (len(schema.numeric), len(schema.categorical)) == (numeric, categorical)

    x, y = data[:]
    x = x if categorical else {"numeric": x}
    cells = dict(zip(schema.columns, zip(*rows, strict=True), strict=True))

    def numbers(column):
        values = np.array([float(cell.replace(",", ".") or "nan") for cell in cells[column]], np.float32)
        return np.where(np.isin(values, options.get("na_values", [])), np.nan, values)

    for place, column in enumerate(schema.numbers):
        if not column.date_format:
            np.testing.assert_array_equal(x["numeric"][:, place], numbers(column.name))
    for place, column in enumerate(schema.categories):
        assert (
            tuple(("", *column.values)[code] for code in x["categorical"][:, place].tolist())
            == cells[column.name]
        )
    if schema.classes:
        assert tuple(str(schema.classes[number]) for number in y.tolist()) == cells[schema.label]
    else:
        np.testing.assert_array_equal(y, numbers(schema.label))


def test_the_conformance_cases_give_their_records(real_data):
    paths = sorted((real_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert paths
    for path in paths:
        data = quietly(rf.read_csv, path, header=True)
        expected = json.loads((real_data / "csv-spectrum" / "json" / f"{path.stem}.json").read_text("utf-8"))
        assert data.records(range(len(data))) == expected, path.name


def money(cell):
    return cell and (f"(${-float(cell):,})" if cell.startswith("-") else f"${float(cell):,}")


def euros(cell):
    return cell and f"{float(cell):,} €".translate(str.maketrans(".,", ",."))


def per_cent(cell):
    return cell and f"{Decimal(cell).scaleb(2):f}%"


def dated(pattern):
    return lambda cell: cell and datetime.strptime(cell, "%d/%m/%Y").strftime(pattern)


HOUSING = "california/housing.csv", ",", {"label": "median_house_value"}
DATES = ["%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%m/%d/%Y 12:00 AM"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "sep", "options", "spellings"),
    [
        (*HOUSING, dict.fromkeys(["longitude", "total_bedrooms", "median_house_value"], money)),
        (*HOUSING, {"total_rooms": euros, "median_house_value": euros, "median_income": per_cent}),
        (*HOUSING, {"population": lambda cell: f"{float(cell):,.0f}", "latitude": lambda cell: f"{cell}°"}),
        ("titanic/titanic.csv", ",", {"label": "Survived"}, {"Fare": money}),
        ("wine/winequality-white.csv", ";", {"label": "quality"}, {"alcohol": per_cent}),
        *[
            ("air-quality/AirQualityUCI.csv", ";", {"on_error": "skip"}, {"Date": dated(way)})
            for way in DATES
        ],
    ],
)
def test_other_spellings_give_the_same_batches(real_data, tmp_path, name, sep, options, spellings):
    with open(real_data / name, newline="") as file:
        header, *rows = csv.reader(file, delimiter=sep)
    with open(tmp_path / "other.csv", "w", newline="", encoding="utf-8") as file:
        respelled = ([spellings.get(header[at], str)(cell) for at, cell in enumerate(row)] for row in rows)
        csv.writer(file, delimiter=sep).writerows([header, *respelled])
    data, other = (
        quietly(rf.read_csv, path, **options) for path in (real_data / name, tmp_path / "other.csv")
    )
    assert set(spellings) <= {*other.schema.numeric, other.schema.label}
    assert plain(other[:]) == plain(data[:])
    assert plain(quietly(rf.read_csv, tmp_path / "other.csv", like=other, **options)[:]) == plain(data[:])
