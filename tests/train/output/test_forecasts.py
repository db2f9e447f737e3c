from datetime import date

import pytest
import torch
from pyarrow import parquet
from torch import nn

import rowfeed as rf
from rowfeed.train.output import forecasts
from tests.train.series import SIZES, day, sales_windows, write_sales
from tests.training import read_rows


@pytest.fixture
def sales(tmp_path):
    return write_sales(tmp_path / "sales.csv", 30)


def test_each_future_step_is_a_row_beside_its_own_columns(sales, tmp_path, monkeypatch):
    monkeypatch.setattr(forecasts, "ROWS_AT_ONCE", 7)
    windows = sales_windows(sales, derive={"actual": "sales"}).subset([40, 3, 20, 4, 0])
    torch.manual_seed(0)
    rf.fit(model := rf.models.default(windows), windows, verbose=False)
    loader = rf.Loader(windows, 2, shuffle=True)
    rows = read_rows(rf.predict(model, loader, out=tmp_path / "p.csv", keep=["day", "returns", "actual"]))
    assert list(rows[0]) == ["shop", "day", "horizon", "returns", "actual", "sales"]
    given = [row for window in windows.records(slice(None)) for row in window["future"]]
    for name in ("shop", "day", "returns"):
        assert [row[name] for row in rows] == [row[name] for row in given]
    assert [float(row["actual"]) for row in rows] == pytest.approx(windows.labels.ravel())
    assert [row["horizon"] for row in rows] == ["1", "2", "3"] * 5
    assert [float(row["sales"]) for row in rows] == pytest.approx(
        rf.predict(model, windows).flatten().tolist()
    )


def test_a_forecast_goes_past_the_end_of_the_data(sales, tmp_path):
    windows = sales_windows(sales, known=())
    model, out = rf.models.default(windows), tmp_path / "p.parquet"
    rows = parquet.read_table(rf.predict(model, windows.forecast(), out=out, keep="promo")).to_pylist()
    last = {row["shop"]: float(row["sales"]) for row in read_rows(sales)}
    assert rows == [
        {"shop": shop, "day": date.fromisoformat(day(29 + ahead)), "horizon": ahead, "promo": None}
        | {"sales": pytest.approx(last[shop], abs=0.01)}
        for shop in SIZES
        for ahead in (1, 2, 3)
    ]
    with pytest.raises(ValueError, match="is of forecasts"):
        rf.evaluate(model, windows.forecast())


def test_rows_with_blank_labels_give_what_is_known_of_the_future(sales, tmp_path):
    windows = sales_windows(sales, "mood")
    planned = rf.read_csv(write_sales(tmp_path / "planned.csv", 30, blank_days=3), like=windows)
    model, planned = rf.models.default(windows), planned.forecast()
    rows = read_rows(rf.predict(model, planned, out=tmp_path / "p.csv", keep="promo", probabilities=True))
    given = [row for row in read_rows(tmp_path / "planned.csv") if not row["mood"]]
    assert [(row["day"], row["promo"]) for row in rows] == [(row["day"], row["promo"]) for row in given]
    best = rf.predict(model, planned).argmax(2).flatten()
    assert [row["mood"] for row in rows] == [windows.schema.classes[number] for number in best]
    assert all(float(row[f"probability_{row['mood']}"]) > 1 / 3 for row in rows)


def test_without_a_time_the_windows_are_numbered_and_no_name_is_taken_twice(write):
    path = write("a,horizon,y\n" + "".join(f"{n},{n * 1.5},{n + 0.25}\n" for n in range(6)))
    windows = rf.read_csv(path, label=["horizon", "y"]).windows(past=3, future=2)
    rows = read_rows(rf.predict(rf.models.default(windows), windows, out=path.with_name("p.csv")))
    assert list(rows[0]) == ["window", "_horizon", "horizon", "y"]
    assert [row["window"] + row["_horizon"] for row in rows] == ["01", "02", "11", "12"]
    assert [float(row["y"]) for row in rows] == pytest.approx([2.25, 2.25, 3.25, 3.25])


def test_the_label_is_kept_beside_its_forecast(sales, tmp_path):
    windows = sales_windows(sales)
    rows = read_rows(rf.predict(rf.models.default(windows), windows, out=tmp_path / "p.csv", keep="sales"))
    assert list(rows[0]) == ["shop", "day", "horizon", "actual_sales", "sales"]
    assert [float(row["actual_sales"]) for row in rows] == pytest.approx(windows.labels.ravel())


def test_hours_keep_their_time_of_day(write):
    path = write("at,y\n" + "".join(f"2024-01-01 {hour}:00,{hour}.5\n" for hour in range(18, 24)))
    windows = rf.read_csv(path, label="y").windows(past=2, future=2, time="at")
    rows = read_rows(rf.predict(rf.models.default(windows), windows.forecast(), out=path.with_name("p.csv")))
    assert [row["at"] for row in rows] == ["2024-01-02 00:00:00", "2024-01-02 01:00:00"]


def test_outputs_that_are_not_by_step_are_refused(sales, tmp_path):
    class Total(nn.Module):
        def forward(self, past):
            return past.sum((1, 2))

    with pytest.raises(ValueError, match="Each window has 3 future steps"):
        rf.predict(Total(), sales_windows(sales), out=tmp_path / "p.csv")
    assert not (tmp_path / "p.csv").exists()
