"""No part of a split of windows holds a row of a later one, or owes it a statistic."""

import numpy as np
import pandas as pd
import pytest

from tests.data.windows.sales import OPTIONS, START, expected, opened, sales

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


@pytest.fixture
def windows(tmp_path):
    return opened(sales(6, 100), tmp_path / "sales.csv", standardize=True).windows(**OPTIONS)


def days(part):
    return part.labels % 1000 - 0.5


def price_mean(part):
    return part.schema.numbers[part.schema.numeric.index("price")].mean


@pytest.mark.long
@pytest.mark.parametrize("seed", range(10))
def test_a_split_by_time_agrees_with_pandas(tmp_path, seed):
    frame = sales(4, 80, seed=seed, missing=0.04, by_time=seed % 2)
    frame.loc[frame.day > "2024-03-01", "weather"] = "snow"
    cuts, stride = [START + pd.Timedelta(days=day) for day in (30 + seed, 60)], 1 + seed % 3
    data = opened(frame, tmp_path / "sales.csv", standardize=True)
    parts = data.windows(**OPTIONS, stride=stride).split(by="day", at=cuts)
    edges, early = [START, *cuts, pd.Timestamp.max], frame[frame.day < cuts[0]]
    for part, low, high in zip(parts, edges, edges[1:], strict=False):
        wanted = [
            one for one in expected(frame, 5, 3, stride) if one.day[5:].between(low, high, "left").all()
        ]
        x, y = part[:]
        assert y.tolist() == [one.sales.tolist()[5:] for one in wanted]
        for column, name in ((1, "price"), (3, "sales")):
            scaled = [(one[name][:5] - early[name].mean()) / early[name].std(ddof=0) for one in wanted]
            np.testing.assert_allclose(x["past"][:, :, column], scaled, atol=1e-5)
        assert "snow" not in part.schema.categories[1].values


def test_a_training_window_never_looks_back_into_a_later_part(tmp_path):
    frame = sales(1, 30).assign(held=np.arange(30) // 10 % 2)
    train, val = opened(frame, tmp_path / "sales.csv").windows(**OPTIONS).split(by="held", at=1)
    assert days(train)[:, 0].tolist() == [5, 6, 7, 25, 26, 27]
    assert days(val)[:, 0].tolist() == list(range(10, 18))


def test_fractions_go_by_time(windows):
    train, val, test = windows.split(0.6, 0.2, 0.2)
    assert days(train).max() < days(val).min() and days(val).max() < days(test).min()
    assert [len(part) / len(windows) for part in (train, val, test)] == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.04
    )
    frame = sales(6, 100)
    assert price_mean(test) == pytest.approx(frame.price[frame.sales % 1000 < days(train).max() + 1].mean())
    assert all(part.schema == train.schema for part in val.split(0.5, 0.5))


def test_without_a_time_each_series_is_cut_by_its_own_length(tmp_path):
    frame = sales(3, 300)
    frame = frame[(frame.store == "s0") | (frame.sales % 1000 < 60)]
    train, val = opened(frame, tmp_path / "sales.csv").windows(**OPTIONS | {"time": None}).split(0.8, 0.2)
    for store, count in (("s0", 293), ("s1", 53), ("s2", 53)):
        early, late = (days(part)[part.column("store") == store] for part in (train, val))
        assert early.max() + 1 == late.min() and len(late) == pytest.approx(0.2 * count, abs=1.5)


@pytest.mark.parametrize("stride", [1, 7])
def test_a_forecast_keeps_to_the_series_and_the_rows_of_its_part(tmp_path, stride):
    def ends(part):
        return part.forecast()[:]["past"][:, -1, -1].tolist()

    data = opened(sales(3, 40), tmp_path / "sales.csv")
    windows = data.windows(**OPTIONS | {"known": ()}, stride=stride)
    train, val = windows.split(by="day", at="2024-01-23")
    assert ends(train) == [21.5, 1021.5, 2021.5]
    assert ends(val) == ends(windows) == ends(windows.forecast()) == [39.5, 1039.5, 2039.5]
    for part in windows.split(2 / 3, 1 / 3, groups="store"):
        assert ends(part) == sorted({*(part.labels[:, 0] // 1000 * 1000 + 39.5).tolist()})
    assert ends(windows.subset([1, 0])) == [stride + 7.5]


def test_a_forecast_of_an_early_part_never_takes_the_rows_that_no_later_window_has(tmp_path):
    frame = sales(2, 40)
    frame = frame[(frame.store == "s1") | (frame.day < "2024-01-26")]
    windows = opened(frame, tmp_path / "sales.csv").windows(**OPTIONS | {"known": ()}, stride=7)
    train, _ = windows.split(by="day", at="2024-01-23")
    assert train.forecast()[:]["past"][:, -1, -1].tolist() == [21.5, 1021.5]


def test_each_fold_is_validated_on_what_follows_it(windows):
    folds = list(windows.folds(3))
    assert all(days(train).max() + 1 == days(val).min() for train, val in folds)
    assert days(folds[0][1]).max() == days(folds[1][0]).max()
    assert price_mean(folds[0][1]) < price_mean(folds[1][1]) < price_mean(folds[2][1]) < price_mean(windows)


def test_groups_keep_whole_series_apart(windows):
    frame, seen = sales(6, 100), []
    for train, val in [*windows.folds(3, groups="store"), windows.split(0.5, 0.5, groups="store")]:
        stores = set(train.column("store"))
        assert stores.isdisjoint(val.column("store")) and len(train) + len(val) == len(windows)
        assert set(val.schema.categories[0].values) == stores
        assert price_mean(val) == pytest.approx(frame.price[frame.store.isin(stores)].mean())
        seen += val.labels[:, 0].tolist()
    assert sorted(seen[: len(windows)]) == windows.labels[:, 0].tolist()


def test_refit_takes_the_rows_of_its_windows(windows):
    prices = sales(6, 100).price
    assert price_mean(windows.subset([20, 0, 1]).refit()) == pytest.approx(prices[np.r_[0:9, 20:28]].mean())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda windows: windows.split(0.5, 0.5, stratify=True), "near copies"),
        (lambda windows: windows.split(0.5, 0.5, groups="weather"), "changes within a series"),
        (lambda windows: windows.split(by="day", at="2024-04-08"), "Part 2 of 2 would have no window"),
        (lambda windows: windows.folds(60), "would have no window"),
        (lambda windows: windows.forecast(), "no series has what a forecast needs"),
    ],
)
def test_splits_that_would_leak_or_be_empty_are_refused(windows, call, words):
    with pytest.raises(ValueError, match=words):
        call(windows)
