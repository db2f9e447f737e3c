"""The public tables give the same batches with other separators, and under titles, comments and notes."""

import csv
import io
from itertools import islice

import pytest

import rowfeed as rf
from tests.tables import plain, quietly

TOPS = {
    ",": "".join(f"# line {n}; of a | long comment\n" for n in range(300)),
    ";": "Results, by year, 2024\nSource: the office for statistics\n\n",
    "\t": "".join(f"Remark {n}: the values were taken by hand, at noon.\n" for n in range(200)),
    "|": "Exported by:|someone\nRows:|1500\n",
}


@pytest.mark.parametrize(
    ("name", "sep", "options"),
    [
        ("wine/winequality-red.csv", ";", {}),
        ("california/housing.csv", ",", {}),
        ("adult/adult-test.csv", ",", {}),
        ("titanic/titanic.csv", ",", {}),
        ("iris/iris.csv", ",", {}),
        ("mammography/mammography.csv", ",", {}),
        ("criteo/train.tiny.csv", ",", {}),
        ("air-quality/AirQualityUCI.csv", ";", {"dates": {"Date": "%d/%m/%Y"}}),
    ],
)
def test_a_respelled_table_gives_the_same_batches(real_data, write, name, sep, options):
    original = "".join(islice(io.StringIO((real_data / name).read_text()), 1500))
    expected = quietly(rf.read, write(original), **options)
    for other, top in TOPS.items():
        rows = csv.reader(io.StringIO(original), delimiter=sep, skipinitialspace=True)
        csv.writer(out := io.StringIO(), delimiter=other).writerows(rows)
        data = quietly(rf.read, write(top + out.getvalue(), "respelled.csv"), **options)
        assert data.schema.columns == expected.schema.columns, other
        assert plain(data[:]) == plain(expected[:]), other
