"""What the table's model makes of numbers, times and categories."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import rowfeed as rf
from tests.train.recipe.tables import rentals, trained

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.long
@pytest.mark.parametrize(
    "reading", [{}, {"standardize": True}, {"one_hot": True}, {"missing": "nan"}], ids=str
)
def test_the_hour_and_the_weekday_are_learnt(reading):
    report = trained(rentals(2000), "count", reading, epochs=16)[1].report
    assert report.figures["r2"] > 0.95
    assert list(report.importance) == ["time", "town", "noise"]


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("first", "years"), [("2023-06-01", 1), ("1948-01-01", 40)])
def test_the_calendar_is_the_real_one_at_every_hour(random, first, years, standardize):
    time = pd.Timestamp(first) + pd.to_timedelta(random.integers(years * 8760, size=2000), unit="h")
    data = rf.from_frame(pd.DataFrame({"t": time, "y": time.day / 7}), label="y", standardize=standardize)
    model, _ = rf.models.train(data, epochs=1, steps_per_epoch=1, verbose=False)
    _, hour, weekday, day = model.calendar(data[:][0]).T.numpy()
    assert hour.tolist() == list(time.hour)
    assert weekday.tolist() == list(time.day_of_week)
    assert (abs((day - time.day_of_year + 1 + 180) % 365 - 180) <= 2).all()


@pytest.mark.long
def test_single_days_are_learnt_and_a_later_day_is_an_ordinary_one(random):
    day, effect = random.integers(300, size=5000), np.append(random.normal(size=299), 4)
    time = pd.Timestamp("2022-01-01") + pd.to_timedelta(day, unit="D")
    model, history, *_ = trained({"t": time, "y": effect[day]})
    assert history.report.figures["r2"] > 0.9
    last, later = rf.predict(model, [{"t": time.max()}, {"t": time.max() + pd.Timedelta(days=7)}])
    assert later < 2 < 3 < last


def test_a_time_that_says_nothing_gets_no_timeline():
    rows = rentals(1000)
    model = trained(rows.assign(count=rows["noise"].fillna(0)), "count", epochs=1)[0]
    assert model.timeline.knots.isinf().all()


@pytest.mark.long
def test_skew_and_outliers_do_not_hide_a_column(random):
    exponent = random.uniform(-8, 8, 3000)
    x = np.where(random.random(3000) < 0.003, 1e20, 10**exponent)
    assert trained({"x": x, "y": np.sin(exponent)})[1].report.figures["r2"] > 0.9


def test_a_column_of_mostly_zeros_keeps_its_bins_for_the_rest(random):
    x = np.where(random.random(4000) < 0.95, 0, random.uniform(1, 9, 4000))
    model = trained({"x": x, "y": x}, epochs=1)[0]
    assert (model.numbers.slopes > 0).sum() > 40


@pytest.mark.long
@pytest.mark.parametrize("standardize", [False, True])
def test_a_gap_is_told_from_the_mean_that_fills_it(random, standardize):
    is_gap = random.random(1500) < 0.1
    columns = {"x": np.where(is_gap, np.nan, random.normal(5.3, 1, 1500)), "y": is_gap}
    assert trained(columns, reading={"standardize": standardize})[1].report.figures["accuracy"] == 1


@pytest.mark.long
@pytest.mark.parametrize("one_hot", [False, True])
def test_an_unseen_category_gets_what_rare_ones_taught(random, one_hot):
    is_rare = random.random(1200) < 0.2
    shop = np.where(is_rare, [f"r{k}" for k in range(1200)], random.choice(list("abc"), 1200))
    columns = {"shop": shop, "y": 5.0 * is_rare + random.normal(0, 0.1, 1200)}
    model, _, train, _ = trained(columns, reading={"categorical": "shop", "one_hot": one_hot})
    rare = train.schema.categories[0].values[-1]
    unseen, met_once, common = rf.predict(model, [{"shop": name} for name in ("new", rare, "a")])
    assert unseen == met_once
    assert abs(unseen - 5) < 0.5
    assert abs(common) < 0.5


@pytest.mark.long
@pytest.mark.parametrize(("slope", "is_class"), [(0, False), (4, False), (0, True)])
def test_a_category_that_tells_much_is_known_from_five_rows(random, slope, is_class):
    shop, x = random.permutation(2000) % 400, random.normal(size=2000)
    y = random.normal(size=400)[shop] + slope * x + random.normal(0, 0.1, 2000)
    columns = {"shop": [f"s{k}" for k in shop], "x": x, "y": y > 0 if is_class else y}
    figures = trained(columns, reading={"categorical": "shop"}, epochs=15)[1].report.figures
    assert figures["accuracy"] > 0.9 if is_class else figures["rmse"] < 0.5


def test_a_category_that_tells_nothing_is_not_learnt_by_heart(random):
    x = random.normal(size=2000)
    columns = {"shop": [f"s{k % 500}" for k in range(2000)], "x": x, "y": x + random.normal(size=2000)}
    model = trained(columns, reading={"categorical": "shop"}, epochs=1)[0]
    assert model.familiarity.max() < 0.1


@pytest.mark.long
@pytest.mark.parametrize("sizes", [(1e-9,), (1e12,), (1e6, 1e-3)])
def test_amounts_of_any_size_are_learnt(random, sizes):
    x = random.normal(size=(600, 2))
    labels = {f"y{k}": size * x[:, k] for k, size in enumerate(sizes)}
    model, _, _, val = trained({"a": x[:, 0], "b": x[:, 1], **labels}, list(labels))
    errors = (rf.predict(model, val) - val[:][1]).reshape(len(val), -1) / torch.tensor(sizes)
    assert (errors.square().mean(0) < 0.1).all()


@pytest.mark.long
def test_a_text_and_a_sequence_beside_columns_count(random):
    mood, seen, x = (
        random.choice(["good", "bad"], 1200),
        random.choice(["p", "q"], 1200),
        random.normal(size=1200),
    )
    columns = {"x": x, "note": [f"a {word} day" for word in mood], "seen": [["z", item] for item in seen]}
    columns["y"] = 4 * (mood == "good") + 2 * (seen == "p") + x / 3
    report = trained(columns, reading={"text": "note", "sequences": ["seen"]})[1].report
    assert report.figures["r2"] > 0.95
    assert list(report.importance) == ["note", "seen", "x"]


@pytest.mark.parametrize("standardize", [False, True])
def test_a_row_has_one_prediction_from_csv_parquet_and_encode(tmp_path, standardize):
    rentals(600).to_csv(tmp_path / "train.csv", index=False)
    train = rf.read_csv(tmp_path / "train.csv", label="count", standardize=standardize)
    model, _ = rf.models.train(train, epochs=2, checkpoint=tmp_path / "run", verbose=False)
    rows = rentals(200, seed=1).drop(columns="count").replace("Cork", "Derry")
    rows.to_csv(tmp_path / "new.csv", index=False)
    rows.to_parquet(tmp_path / "new.parquet")
    loaded, schema = rf.load(tmp_path / "run")
    expected = rf.predict(model, rf.read_csv(tmp_path / "new.csv", like=train))
    assert expected.std() > 0.1
    for name in ("new.csv", "new.parquet"):
        assert torch.equal(rf.predict(loaded, rf.read(tmp_path / name, like=schema)), expected)
    records = rows.to_dict("records")
    torch.testing.assert_close(loaded(schema.encode(records)), expected)
    torch.testing.assert_close(loaded(schema.encode(records[7:8])), expected[7:8])


def test_a_pinned_model_predicts_as_it_did():
    model, _ = rf.load(FIXTURES / "ensemble-1.safetensors")
    records = [
        {"time": "2022-03-05 08:00:00", "town": "Bath", "noise": 0.5},
        {"time": "2030-07-02 03:00:00", "town": "Derry", "noise": None},
    ]
    assert rf.predict(model, records).tolist() == pytest.approx([4.56974, 0.51842], abs=1e-4)
