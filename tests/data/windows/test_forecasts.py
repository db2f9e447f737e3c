"""From a split to a written forecast, with the future's known columns in a table of their own."""

import pickle

import pandas as pd
import pytest
import torch

import rowfeed as rf
from tests.command_line import run
from tests.data.windows.sales import OPTIONS, opened, sales

WITH_WEATHER = OPTIONS | {"known": ["weather", "promo"]}
FRAME = sales(days=43)
HISTORY, FUTURE = FRAME[FRAME.day < "2024-02-10"], FRAME[FRAME.day >= "2024-02-10"]
PLANS = FUTURE[["promo", "day", "store", "weather"]].sample(frac=1, random_state=0)


def windows_of(folder, **options):
    return opened(HISTORY, folder / "sales.parquet", standardize=True, **options).windows(**WITH_WEATHER)


def by_blank_labels(folder, like):
    blank = FRAME.assign(sales=FRAME.sales.where(FRAME.day < "2024-02-10"))
    return opened(blank, folder / "blank.parquet", like=like).forecast()


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("name", ["plans.csv", "plans.parquet", "plans.jsonl", None])
def test_plans_give_what_rows_with_blank_labels_give(tmp_path, name, one_hot):
    windows = windows_of(tmp_path, one_hot=one_hot)
    train, _ = windows.split(0.7, 0.3)
    plans = tmp_path / name if name else PLANS
    if name:
        opened(PLANS, plans, label=None, task=None)
    forecast, expected = windows.forecast(plans, like=train), by_blank_labels(tmp_path, train)
    assert (
        train.schema.difference(forecast.schema) is None and forecast.future_keys() == expected.future_keys()
    )
    torch.testing.assert_close(forecast[:], expected[:])
    torch.testing.assert_close(next(iter(rf.Loader(pickle.loads(pickle.dumps(forecast)), 9))), expected[:])


def test_predict_scales_a_forecast_as_the_training_part_was(tmp_path):
    windows = windows_of(tmp_path)
    train, _ = windows.split(0.7, 0.3)
    rf.fit(model := rf.models.default(train), train, verbose=False)
    assert train.schema.difference(windows.schema)
    expected = rf.predict(model, by_blank_labels(tmp_path, train))
    assert torch.equal(rf.predict(model, windows.forecast(PLANS)), expected)

    rf.save(model, tmp_path / "run")
    PLANS.to_csv(tmp_path / "plans.csv", index=False)
    flags = ("--plans", tmp_path / "plans.csv", "--out", tmp_path / "out.csv")
    assert run("predict", tmp_path / "run", tmp_path / "sales.parquet", *flags).code == 0
    assert pd.read_csv(tmp_path / "out.csv").sales.tolist() == pytest.approx(expected.ravel().tolist())

    other = windows_of(tmp_path, drop="price")
    with pytest.raises(rf.DataError, match="encoded differently"):
        rf.predict(model, other.forecast(PLANS))
    with pytest.raises(rf.DataError, match="differ in"):
        other.forecast(PLANS, like=train)


def test_what_plans_lack_or_repeat_is_named(tmp_path):
    windows = windows_of(tmp_path)
    with pytest.raises(rf.DataError, match="Pass plans="):
        windows.forecast()
    with pytest.warns(rf.DataWarning, match='1 of 4 series. The series store = "s2" has no row in plans='):
        fewer = windows.forecast(PLANS[(PLANS.store != "s2") | (PLANS.day < "2024-02-12")])
    torch.testing.assert_close(fewer[:], windows.forecast(PLANS)[[0, 1, 3]])
    with pytest.raises(rf.DataError, match="row 12: an earlier row has this series and time"):
        windows.forecast(pd.concat([PLANS, PLANS[:1]]))
    with pytest.raises(rf.DataError, match='no column "promo"'):
        windows.forecast(PLANS.drop(columns="promo"))


def test_known_columns_are_derived_from_the_plans_times(tmp_path):
    one, options = HISTORY[HISTORY.store == "s0"], {"derive": {"weekday": "isodow(day)"}}
    data = opened(one, tmp_path / "one.csv", features=["price", "weekday"], **options)
    days = {"day": ["2024-02-10", "2024-02-11", "2024-02-12"]}
    forecast = data.windows(past=5, future=3, time="day", known="weekday").forecast(days)
    assert forecast[0]["known"].ravel().tolist() == [6, 7, 1]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_whose_names_are_not_in_time_order(tmp_path, suffix):
    frame, options = sales(days=90), {"label": "sales", "task": "regression", "where": "store <> 's1'"}
    for part, rows in frame.groupby(8 + frame.day.dt.month):
        (folder := tmp_path / "parts" / f"month={part}").mkdir(parents=True)
        opened(rows, folder / f"0.{suffix}")
    windows = rf.read(tmp_path / "parts", drop="month", **options).windows(**OPTIONS)
    expected = opened(frame, tmp_path / f"whole.{suffix}", **options).windows(**OPTIONS)
    torch.testing.assert_close(windows[:], expected[:])
    torch.testing.assert_close(windows.split(0.8, 0.2)[1][:], expected.split(0.8, 0.2)[1][:])
