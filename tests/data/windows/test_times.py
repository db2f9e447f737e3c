"""Steps are found from the times, no window crosses a gap, and rows out of order are named."""

import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import rowfeed as rf
from rowfeed.schema.features.windows import Windows
from tests.data.windows.sales import OPTIONS, expected, opened, sales

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
JITTER = pd.to_timedelta(np.random.default_rng(0).integers(0, 200, 60), "ms")
TIMES = {
    "1 day": pd.date_range("2024-03-01", periods=60, tz="Europe/Oslo"),
    "1 hour": pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Oslo"),
    "15 minutes": pd.date_range("2024-01-01", periods=60, freq="15min"),
    "4 weeks": pd.date_range("2024-01-01", periods=60, freq="28D"),
    "30 days": pd.date_range("2024-01-01", periods=60, freq="30D"),
    "weekday": pd.bdate_range("2024-01-01", periods=60),
    "weekday, in the east": pd.bdate_range("2024-01-01", periods=60, tz="Asia/Tokyo"),
    "1 month": pd.date_range("2020-01-01", periods=60, freq="MS"),
    "1 month, at its end": pd.date_range("2020-01-01", periods=60, freq="ME"),
    "1 quarter": pd.date_range("2000-01-01", periods=60, freq="QS"),
    "1 year": pd.date_range("1950-01-01", periods=60, freq="YS"),
    "5": np.arange(60) * 5,
    "0.1": np.arange(60) / 10,
}


@pytest.fixture
def quietly():
    with warnings.catch_warnings(action="ignore", category=rf.DataWarning):
        yield


def one_series(times, path):
    return opened(
        pd.DataFrame({"at": times, "x": 1.5 * np.arange(len(times)), "sales": np.arange(len(times))}), path
    )


@pytest.mark.parametrize("step", TIMES)
def test_the_step_is_found_and_a_missing_one_is_a_gap(tmp_path, step):
    times = pd.Series(TIMES[step])
    windows = one_series(times[:-9], tmp_path / "whole.parquet").windows(past=3, future=9, time="at")
    assert (str(windows.schema.feature(Windows).step), len(windows)) == (step.split(",")[0], 40)
    later = windows.forecast().future_keys()["at"].to_pandas()
    wanted = times[-9:].dt.tz_convert(None) if getattr(times.dtype, "tz", None) else times[-9:]
    assert later.tolist() == (pytest.approx(wanted.tolist()) if step == "0.1" else wanted.tolist())
    with pytest.warns(rf.DataWarning, match="4 windows would cross a gap.*row 30") as caught:
        windows = one_series(times.drop(30), tmp_path / "gap.parquet").windows(past=3, future=2, time="at")
    assert (len(windows), len(caught)) == (51, 1)


def test_a_logger_may_be_a_little_late(tmp_path):
    times = pd.date_range("2024-01-01", periods=60, freq="10s") + JITTER
    assert len(one_series(times, tmp_path / "log.parquet").windows(past=3, future=2, time="at")) == 56


@pytest.mark.parametrize(
    "step", ["2 days", "2d", "48h", timedelta(2), np.timedelta64(2, "D"), pd.Timedelta("2D")]
)
def test_a_stated_step_is_taken(tmp_path, step):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 1, 2, 3, 4, 6, 8, 10], "D")
    with pytest.warns(rf.DataWarning, match="the step is 2 days"):
        windows = one_series(days, tmp_path / "days.csv").windows(past=2, future=1, time="at", step=step)
    assert windows.labels.tolist() == [[6], [7]]


def test_uneven_times_need_rows_as_steps(tmp_path):
    data = one_series(np.cumsum(1.3 ** np.arange(60)), tmp_path / "uneven.csv")
    with pytest.raises(rf.DataError, match=r'not evenly spaced.*step="row"'):
        data.windows(past=3, future=2, time="at")
    assert len(data.windows(past=3, future=2, time="at", step="row")) == 56


@pytest.mark.parametrize("time", ["day", None])
def test_a_bad_row_makes_a_gap(tmp_path, time):
    frame = sales()
    frame.loc[50, "sales"] = np.nan
    with pytest.warns(rf.DataWarning):
        data = opened(frame, tmp_path / "sales.csv", on_error="skip")
    with pytest.warns(rf.DataWarning, match="7 windows would cross .*line 53"):
        windows = data.windows(**OPTIONS | {"time": time})
    assert windows.labels.tolist() == [one.sales.tolist()[5:] for one in expected(frame.dropna(), 5, 3)]


@pytest.mark.parametrize("time", ["day", None])
def test_the_rows_of_another_part_make_gaps(tmp_path, time):
    frame = sales()
    train, _ = opened(frame, tmp_path / "sales.csv").split(0.9, 0.1)
    with pytest.warns(rf.DataWarning, match="would cross"):
        windows = train.windows(**OPTIONS | {"time": time})
    wanted = expected(frame[frame.sales.isin(train.labels)], 5, 3)
    assert windows.labels.tolist() == [one.sales.tolist()[5:] for one in wanted]


@pytest.mark.parametrize(
    ("day", "words"),
    [
        ("2024-01-10", 'time 2024-01-10 is repeated in the series store = "s2", after line 40'),
        ("2024-01-03", 'time 2024-01-03 is out of order in the series store = "s2": line 40 has 2024-01-10'),
        (None, 'no value.*where="day is not null"'),
    ],
)
def test_rows_out_of_order_are_named(tmp_path, day, words):
    frame = sales(by_time=True)
    frame.loc[42, "day"] = pd.Timestamp(day)
    data = opened(frame, tmp_path / "sales.csv", drop=["day"])
    with pytest.raises(rf.DataError, match=rf'sales\.csv, line 44, column "day": .*{words}'):
        data.windows(**OPTIONS)


def test_a_subset_sorts_rows_without_a_copy(tmp_path):
    frame = sales()
    data = opened(frame.sample(frac=1, random_state=0), tmp_path / "sales.csv")
    windows = data.subset(np.argsort(data.column("day"))).windows(**OPTIONS)
    assert sorted(windows.labels.tolist()) == [one.sales.tolist()[5:] for one in expected(frame, 5, 3)]
    train, val = windows.split(by="day", at="2024-01-31")
    assert (len(train), len(val)) == (4 * 23, 4 * 8)
    assert train.schema.numbers[1].mean == pytest.approx(frame.price[frame.day < "2024-01-31"].mean())


@pytest.mark.parametrize("time", ["day", None])
def test_a_filter_makes_gaps(tmp_path, time):
    frame = sales(by_time=True)
    data = opened(frame, tmp_path / "sales.csv", where="store <> 's1' and day <> '2024-01-20'")
    with pytest.warns(rf.DataWarning, match='21 windows would cross.*step="row"'):
        windows = data.windows(**OPTIONS | {"time": time})
    wanted = expected(frame[(frame.store != "s1") & (frame.day != "2024-01-20")], 5, 3)
    assert windows.labels.tolist() == [one.sales.tolist()[5:] for one in wanted]
    assert len(data.windows(**OPTIONS, step="row")) == 3 * 32


@pytest.mark.usefixtures("quietly")
@pytest.mark.parametrize("seed", range(12))
def test_a_row_that_is_left_out_breaks_its_own_series_alone(tmp_path, seed):
    frame, random = sales(5, 60, by_time=seed % 4 > 0), np.random.default_rng(seed)
    frame = frame.assign(kept=random.random(300) > 0.03, sales=frame.sales.mask(random.random(300) < 0.03))
    path = tmp_path / f"sales.{('csv', 'parquet', 'jsonl')[seed % 3]}"
    data = opened(frame.astype({"kept": int}), path, where="kept = 1", on_error="skip", max_bad_fraction=1)
    data = data.split(0.8, 0.2, groups="store")[0]
    data = data.subset(np.argsort(data.labels)) if seed % 2 else data
    windows = data.windows(**OPTIONS | {"time": None})
    wanted = expected(frame[frame.sales.isin(data.labels)], 5, 3)
    assert sorted(windows.labels.tolist()) == sorted(one.sales.tolist()[5:] for one in wanted)


@pytest.mark.usefixtures("quietly")
@pytest.mark.parametrize("line", ["s0,1,2,3,4,5,6,7,8", ",2024-01-20,1,1,sun,"])
def test_a_bad_row_whose_series_is_unknown_breaks_all_that_it_lies_in(tmp_path, line):
    lines = sales(by_time=True).to_csv(index=False).splitlines()
    (path := tmp_path / "sales.csv").write_text("\n".join([*lines[:81], line, *lines[81:]]))
    data = rf.read_csv(path, label="sales", on_error="skip")
    assert len(data.windows(**OPTIONS | {"time": None})) == 4 * (33 - 7)


@pytest.mark.usefixtures("quietly")
def test_the_remedy_for_an_unreadable_time_works(tmp_path):
    frame, path = sales().astype({"day": str}), tmp_path / "sales.csv"
    frame.loc[20, "day"] = "soon"
    with pytest.raises(rf.DataError, match=r'line 22.*\n.*na_values=\["soon"\].*where="day is not null"'):
        opened(frame, path, drop="day", on_error="skip").windows(**OPTIONS)
    data = opened(frame, path, drop="day", na_values=["soon"], where="day is not null")
    assert len(data.windows(**OPTIONS)) == 4 * 33 - 8
