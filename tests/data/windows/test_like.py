"""New rows become the windows of a saved schema, and give forecasts when they are asked for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import rowfeed as rf
from rowfeed.data.windows import like_windows
from tests.data.windows.sales import OPTIONS, opened, sales


@pytest.fixture
def train(tmp_path):
    data = opened(sales(), tmp_path / "sales.csv", standardize=True)
    return data.windows(**OPTIONS).split(by="day", at="2024-02-01")[0]


def read_like(schema, frame, path):
    return opened(frame, path, like=rf.Schema.from_json(schema.to_json()))


@pytest.mark.parametrize("name", ["new.csv", "new.parquet", "new.jsonl"])
def test_new_rows_give_the_same_windows(tmp_path, train, name):
    frame = sales(by_time=True)
    new = read_like(train.schema, frame[frame.day < "2024-02-01"][frame.columns[::-1]], tmp_path / name)
    assert train.schema.difference(new.schema) is None
    torch.testing.assert_close(new[:], train[:])


def test_a_stored_schema_keeps_its_meaning(tmp_path, train):
    stored = rf.Schema.from_json(Path(__file__).with_name("windows.schema.json").read_text())
    assert stored.difference(train.schema) is None
    torch.testing.assert_close(read_like(stored, sales(), tmp_path / "new.csv")[0], train[0])


@pytest.mark.parametrize("first", ["2024-01-01", "2024-01-24"])
@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_blank_labels_at_the_end_are_forecast(tmp_path, train, first, name):
    frame = sales(by_time=True)
    frame = frame[frame.day.between(first, "2024-01-31")]
    new = read_like(
        train.schema, frame.assign(sales=frame.sales.where(frame.day < "2024-01-29")), tmp_path / name
    )
    assert new.schema.target and len(new) == (4 * 21 if first == "2024-01-01" else 0)
    new = new.forecast()
    last = np.flatnonzero(train.labels[:, 0] % 1000 == 28.5)
    assert new.schema.target is None and train.schema.difference(new.schema) is None
    torch.testing.assert_close(next(iter(rf.Loader(new, 9))), train[last][0])
    assert new.future_keys() == train.future_keys(last)


def test_a_series_without_any_label_gives_no_window(tmp_path, train):
    frame = sales()
    with pytest.warns(rf.DataWarning, match="1 of 4 series have fewer than the 8 labelled rows"):
        new = read_like(
            train.schema, frame.assign(sales=frame.sales[frame.store != "s1"]), tmp_path / "n.csv"
        )
    assert len(new) == 3 * 33 and set(new.column("store")) == {"s0", "s2", "s3"}


@pytest.mark.parametrize(
    "use",
    [
        lambda data: data[0],
        lambda data: data.labels,
        lambda data: data.split(0.5, 0.5),
        lambda data: rf.Loader(data, 2),
    ],
)
def test_rows_that_give_no_window_name_the_forecast_when_they_are_used(tmp_path, train, use):
    new = read_like(train.schema, sales(days=7), tmp_path / "new.csv")
    with pytest.raises(rf.DataError, match=r"there is no window.*call forecast\(\)"):
        use(new)


@pytest.mark.filterwarnings("error::rowfeed.DataWarning")
@pytest.mark.parametrize("missing", [{}, {"missing": "error"}])
@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_only_gaps_that_a_window_reads_count(tmp_path, missing, name):
    frame = sales()
    windows = opened(frame, tmp_path / "sales.csv", **missing).windows(**OPTIONS)
    frame.loc[frame.day > "2024-02-06", ["sales", "price"]] = np.nan
    forecast = opened(frame, tmp_path / name, like=windows).forecast()
    torch.testing.assert_close(forecast[:], windows[32::33][0])
    for row, column in ((39, "promo"), (5, "price")):
        words = f'"{column}"' if missing else f'1 in "{column}"'
        with pytest.raises(rf.DataError if missing else rf.DataWarning, match=words):
            gaps = frame.assign(price=frame.price.mask(frame.index == 39, 1))
            opened(gaps.assign(**{column: gaps[column].drop(row)}), tmp_path / f"{row}{name}", like=windows)


def test_a_blank_label_within_a_series_is_a_gap(tmp_path, train):
    frame = sales()
    with pytest.warns(rf.DataWarning, match="8 windows would cross .* a blank or bad label"):
        new = read_like(train.schema, frame.assign(sales=frame.sales.drop(20)), tmp_path / "new.csv")
    x, y = new[:]
    assert len(new) == 4 * 33 - 8 and (y.diff() == 1).all() and (x["past"][:, :, -1].diff() > 0).all()


def test_a_label_that_is_no_number_is_named(tmp_path, train):
    frame = sales().astype({"sales": object})
    frame.loc[20, "sales"] = "closed"
    with pytest.raises(rf.DataError, match=r'line 22, column "sales".*"closed"'):
        read_like(train.schema, frame, tmp_path / "new.csv")
    rows, windows_of = like_windows(train.schema, skips=True)
    with pytest.warns(rf.DataWarning, match="8 windows would cross .* bad label, first at line 22"):
        assert len(windows_of(rf.read(tmp_path / "new.csv", like=rows))) == 4 * 33 - 8


def test_real_readings_with_a_derived_time(real_data):
    path = real_data / "air-quality" / "AirQualityUCI.csv"
    derive = {"at": "strptime(Date || ' ' || Time, '%d/%m/%Y %H.%M.%S')", "hour": "hour(at)"}
    options = {"na_values": -200, "on_error": "skip", "missing": "mean", "drop": ["Date", "Time", "at"]}
    with pytest.warns(rf.DataWarning, match="bad row|would cross a gap in time .the step is 1 hour"):
        data = rf.read_csv(path, label="C6H6(GT)", derive=derive, **options)
        windows = data.windows(past=48, future=6, time="at", known="hour")
        new = rf.read_csv(path, like=windows, where="at < '2004-06-01'", on_error="skip")
    assert (windows[:][0]["known"].diff(dim=1) % 24 == 1).all()
    last_times = windows.future_keys()["at"].to_numpy()[5::6]
    torch.testing.assert_close(new[:], windows[last_times < np.datetime64("2004-06-01")])


def test_a_forecast_goes_past_the_end_of_the_data(tmp_path):
    data = opened(sales().drop(78), tmp_path / "sales.csv")
    with pytest.warns(rf.DataWarning, match="would cross"):
        windows = data.windows(**OPTIONS | {"known": ()})
    with pytest.warns(
        rf.DataWarning, match=r'no forecast for 1 of 4 series.*"s1" ends in 1 row .* from line 80'
    ):
        forecast = windows.forecast()
    assert forecast[:]["past"][:, -1, -1].tolist() == [39.5, 2039.5, 3039.5]
    keys = forecast.future_keys([1])
    assert keys["store"].to_pylist() == ["s2"] * 3
    assert keys["day"].to_pylist() == list(pd.date_range("2024-02-10", periods=3))
    with pytest.raises(ValueError, match="have no labels"):
        _ = forecast.labels


def test_a_joined_series_that_is_no_feature_is_saved_too():
    rows = {"shop": [1] * 6 + [2] * 6, "day": [*range(6)] * 2, "y": [row + 0.5 for row in range(12)]}
    join = {"shop": {"shop": [1, 2], "name": ["a", "b"]}}
    data = rf.from_frame(rows, label="y", join=join, features="day")
    schema = rf.Schema.from_json(data.windows(past=2, future=1, series="name", time="day").schema.to_json())
    assert rf.from_frame(rows, like=schema).column("name").tolist() == [*"aaaabbbb"]
