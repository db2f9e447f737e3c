"""Spark ML's vectors."""

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import rowfeed as rf
from tests.advice import advised
from tests.schema.labelled import saved
from tests.tables import quietly

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)
ROWS = [[1, 0, 0, 7, 0, 0], [0, 0, 1, 0, 0, 9]]


def sparse(row):
    places = [place for place, value in enumerate(row) if value]
    return {"type": 0, "size": len(row), "indices": places, "values": [row[place] for place in places]}


def dense(row):
    return {"type": 1, "values": row}


@pytest.fixture
def stored(tmp_path):
    def write(vectors, name="data.parquet"):
        table = pa.table(
            {"features": pa.array(vectors, VECTOR), "label": [n % 2 for n in range(len(vectors))]}
        )
        if name.endswith("parquet"):
            pa.parquet.write_table(table, tmp_path / name, row_group_size=7)
        else:
            pa.feather.write_feather(table, tmp_path / name)
        return tmp_path / name

    return write


def features(data):
    return [row for x, _ in rf.Loader(data, 1000, shuffle=False) for row in x.tolist()]


@pytest.mark.parametrize("name", ["data.parquet", "data.arrow"])
@pytest.mark.parametrize(
    ("rows", "forms"),
    [
        (ROWS * 2, [sparse] * 4),
        (ROWS * 50, [dense] * 98 + [sparse] * 2),
        ([[0] * 6, [1, 2, 3, 4, 5, 6], *ROWS], [sparse, dense] * 2),
        (ROWS * 2, [dense] * 4),
    ],
)
def test_a_vector_is_its_values_however_it_is_stored(stored, name, rows, forms):
    path = stored([form(row) for form, row in zip(forms, rows, strict=True)], name)
    data = rf.read(path, label="label")
    assert data.schema.numeric == [f"features[{place}]" for place in range(6)]
    assert features(data) == features(rf.read(path, label="label", streaming=True)) == rows
    assert data[[3, 0]][0].tolist() == [rows[3], rows[0]]
    assert features(rf.read(stored([*map(sparse, ROWS)], "test.parquet"), like=saved(data))) == ROWS


def test_a_null_vector_is_a_gap(stored):
    path = stored([None, *map(sparse, ROWS), None])
    assert features(rf.read(path, label="label", missing="zero")) == [[0] * 6, *ROWS, [0] * 6]


def test_a_vector_of_another_size_is_a_bad_row(stored):
    path = stored([*map(sparse, ROWS * 20), sparse([1, 2])])
    with pytest.raises(rf.DataError, match=r"row 40.*a list of 2 values, not 6") as caught:
        rf.read(path, label="label")
    assert {"on_error": "skip"} in advised(caught.value)
    assert features(quietly(rf.read, path, label="label", on_error="skip")) == ROWS * 20


@pytest.mark.parametrize(("indices", "message"), [([0, 6], "index outside"), ([0], "differ in number")])
def test_a_damaged_vector_is_refused(stored, indices, message):
    with pytest.raises(rf.DataError, match=message):
        rf.read(stored([sparse(ROWS[0]), sparse(ROWS[1]) | {"indices": indices}]), label="label")


def test_the_first_release_and_its_schemas_read_the_parts(stored):
    path = stored([*map(sparse, ROWS * 2)])
    old = rf.read(path, label="label", compat="0.1")
    assert (
        features(old)
        == features(rf.read(path, like=saved(old)))
        == [[0, 6, 0, 3, 1, 7], [0, 6, 2, 5, 1, 9]] * 2
    )
