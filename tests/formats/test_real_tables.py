"""The public tables agree, cell by cell, with Python's `csv`."""

import csv
import json

import numpy as np
import pytest

import rowfeed as rf
from tests.tables import quietly

AIR = {"on_error": "skip", "na_values": [-200], "dates": {"Date": "%d/%m/%Y"}}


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
