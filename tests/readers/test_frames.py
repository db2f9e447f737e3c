"""`from_frame`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rowfeed as rf
from tests.table.events import QUIET, events, numbers, saved
from tests.tables import plain

pytestmark = QUIET


def chunked(frame):
    table = pa.Table.from_pandas(frame)
    return pa.concat_tables([table[:0], table[:7], table[7:7], table[7:]])


MAKERS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"country": "category", "clicks": "Int64"}),
    "polars": pl.from_pandas,
    "arrow": chunked,
    "stream": lambda frame: chunked(frame).to_reader(),
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_schema_and_rows_are_those_of_a_file(tmp_path, make, kind):
    options = {"label": "y", "standardize": True}
    frame, file = (
        rf.from_frame(make(events()), **options),
        rf.read(saved(events(), tmp_path, kind), **options),
    )
    assert frame.schema.difference(file.schema) is None
    assert replace(frame.schema, features=()) == replace(file.schema, features=())
    np.testing.assert_allclose(numbers(frame), numbers(file), atol=1e-6)
    assert plain(frame[[9, 2, 2, 599]][1]) == events().y[[9, 2, 2, 599]].tolist()


def test_only_a_named_index_is_a_column():
    assert rf.from_frame(events()[::2][["clicks"]]).schema.columns == ("clicks",)
    assert rf.from_frame(events().set_index("at")[["clicks"]]).schema.columns == ("at", "clicks")


def test_what_pandas_holds_and_arrow_does_not():
    frame = pd.DataFrame(
        {
            0: [1.5, np.nan],
            "mixed": [1, "a"],
            "bins": pd.cut([1, 5], 2),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
        }
    )
    data = rf.from_frame(frame)
    assert data.schema.numeric[0] == "0"
    assert data.column("mixed").tolist() == ["1", "a"]
    assert data.column("bins").tolist() == frame.bins.astype(str).tolist()
    assert data.records([1])[0]["month"] == "2024-02"


def test_a_later_change_to_a_pandas_frame_does_not_reach_the_data():
    frame = pd.DataFrame({"a": [1.5, 2.5]})
    data = rf.from_frame(frame)
    frame.loc[0, "a"] = 9.0
    assert plain(data[:]) == [[1.5], [2.5]]


def test_any_other_value_is_another_fingerprint_and_another_cache():
    frame = pd.DataFrame({"a": np.arange(100_000) + 0.5})
    first = rf.from_frame(frame).cache()
    assert rf.from_frame(frame.copy()).cache().fingerprint == first.fingerprint
    other = frame.copy()
    other.loc[[1, 2], "a"] = [2.5, 1.5]
    second = rf.from_frame(other).cache()
    assert second.fingerprint != first.fingerprint
    assert plain(second[1]) == [2.5]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ("a.csv", TypeError, "rf.read"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        (pd.DataFrame({"a": []}), rf.DataError, "no rows"),
        ({"a": [1], "b": [1, 2]}, rf.DataError, "cannot be read as a table"),
    ],
)
def test_what_is_no_frame(given, error, message):
    with pytest.raises(error, match=message):
        rf.from_frame(given)


def test_a_number_that_names_a_column_is_no_position():
    frame = pd.DataFrame(np.arange(12.0).reshape(3, 4) + 0.5).drop(columns=0)
    data = rf.from_frame(frame, label=1, features=[3])
    assert plain(data[0]) == [[3.5], 1.5]
