"""Windows hold what pandas would put in them, and are a Dataset like any other."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.data.windows import record_file
from rowfeed.data.windows.reader import plan_for_rows
from rowfeed.schema.features.windows import Windows
from tests.data.windows.sales import OPTIONS, START, expected, firsts, opened, sales


@pytest.fixture
def windows(tmp_path):
    return opened(sales(), tmp_path / "sales.csv").windows(**OPTIONS)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize("seed", range(24))
def test_windows_agree_with_pandas(tmp_path, seed):
    random = np.random.default_rng(seed)
    past, future, stride = random.integers(1, [8, 5, 5]).tolist()
    frame = sales(1 + seed % 5, 50, seed=seed, missing=0.06 * (seed % 4 > 0), by_time=seed % 2)
    path = tmp_path / f"sales.{('csv', 'parquet', 'jsonl')[seed % 3]}"
    data = opened(frame, path, features=["price", "promo", "weather"])
    data = data.cache() if seed % 7 == 0 else data
    windows = data.windows(**OPTIONS | {"past": past, "future": future, "stride": stride})
    wanted = expected(frame, past, future, stride)
    assert len(windows) == len(wanted)
    codes = ["", *data.schema.categories[0].values]
    for x, y in (windows[:], *rf.Loader(windows, len(windows))):
        for name, columns, rows in [
            ("past", ["price", "promo", "sales"], slice(past)),
            ("known", ["promo"], slice(past, None)),
        ]:
            np.testing.assert_allclose(x[name], [one[columns].to_numpy()[rows] for one in wanted], rtol=1e-6)
        assert [codes[code] for (code,) in x["categorical"]] == [one.weather.iloc[past - 1] for one in wanted]
        assert y.tolist() == [one.sales.tolist()[past:] for one in wanted] == windows.labels.tolist()


@pytest.mark.long
def test_many_rows_in_time_order_give_the_windows_of_series_order(tmp_path):
    frame = sales(300, 1000)
    pair = [(frame, "series.parquet"), (frame.sort_values("day", kind="stable"), "time.parquet")]
    for rows, name in pair:
        rows.to_parquet(tmp_path / name)
        windows = rf.read(tmp_path / name, label="sales").windows(**OPTIONS)
        labels = frame.sales.to_numpy().reshape(300, 1000)[:, 5:-2].ravel()
        np.testing.assert_array_equal(windows.labels[:, 0], labels)
        found = []
        for x, y in rf.Loader(windows, 4096, shuffle=True):
            assert (torch.cat([x["past"][:, :, -1], y], 1).diff() == 1).all()
            found.append(y[:, 0])
        np.testing.assert_array_equal(np.sort(torch.cat(found)), labels)


@pytest.mark.parametrize("count", [1, 96, 1000])
def test_scattered_records_reach_their_places(tmp_path, monkeypatch, count):
    monkeypatch.setattr(record_file, "_BUCKET_BYTES", 512)
    with record_file.writing(tmp_path / "rows", count, 8) as write:
        for places in np.array_split(np.random.default_rng(0).permutation(count), min(count, 7)):
            write(places, 3 * places)
    assert np.fromfile(tmp_path / "rows", np.int64).tolist() == list(range(0, 3 * count, 3))
    assert [path.name for path in tmp_path.iterdir()] == ["rows"]


@pytest.mark.parametrize("options", [{}, {"drop": "day"}])
def test_a_label_alone_is_forecast_from_its_history_and_is_no_sample(tmp_path, options):
    path, frame = tmp_path / "sales.csv", sales(1)[["day", "sales"] if options else ["sales"]]
    data = opened(frame, path, **options)
    windows = data.windows(past=3, future=2)
    assert windows[1][0]["past"].tolist() == [[1.5], [2.5], [3.5]] and len(rf.read(path, like=windows)) == 36
    for use in (
        lambda: data[0],
        lambda: rf.Loader(data, 2),
        lambda: next(iter(DataLoader(data))),
        lambda: rf.fit(torch.nn.Linear(1, 1), data),
        lambda: rf.models.default(data),
        lambda: rf.models.default(data.schema),
    ):
        with pytest.raises(rf.DataError, match=r"no column is left to be a feature.\n.* make windows"):
            use()
    for more in ({}, {"where": "sales > 3"}):
        with pytest.raises(rf.DataError, match="no column is left"):
            opened(frame, path, streaming=True, **options, **more)
    with pytest.raises(rf.DataError, match=r'no column is left.*Left out: "empty"'):
        opened(frame.assign(empty=None), path, **options)


def test_a_series_may_be_several_columns_and_go_on_in_the_next_file(tmp_path):
    frame = sales(6, 20, by_time=True)
    number = frame.store.str[1].astype(int)
    frame = frame.assign(region=number // 3, shelf=np.array(list("abc"))[number % 3])
    frame[:50].to_csv(tmp_path / "a.csv", index=False)
    frame[50:].to_csv(tmp_path / "b.csv", index=False)
    windows = rf.read_csv(tmp_path / "*.csv", label="sales").windows(
        **OPTIONS | {"series": ["region", "shelf"]}
    )
    assert windows.labels.tolist() == [one.sales.tolist()[5:] for one in expected(frame, 5, 3)]
    keys = windows.future_keys([-1])
    assert {name: values[0].as_py() for name, values in keys.items()} == {
        "region": "1",
        "shelf": "c",
        "day": START + pd.Timedelta(days=17),
    }


def test_x_always_has_its_three_keys(tmp_path):
    x, y = opened(sales(1), tmp_path / "one.csv", features=["price"]).windows(past=4, future=2)[:7]
    shapes = {name: tuple(value.shape) for name, value in x.items()}
    assert (shapes, y.shape) == ({"past": (7, 4, 2), "known": (7, 2, 0), "categorical": (7, 0)}, (7, 2))


def test_standardizing_scales_the_history_and_not_y(tmp_path):
    frame = sales()
    windows = opened(frame, tmp_path / "sales.csv", standardize=True).windows(**OPTIONS)
    (x, y), feature = windows[0], windows.schema.feature(Windows)
    assert feature.past_columns == ("day", "price", "promo", "sales")
    scaled = (frame.sales[:5] - frame.sales.mean()) / frame.sales.std(ddof=0)
    np.testing.assert_allclose(x["past"][:, feature.history].ravel(), scaled, rtol=1e-5)
    assert y.tolist() == [5.5, 6.5, 7.5]


@pytest.mark.parametrize("one_hot", [False, True])
def test_known_categories_are_one_hot_and_known_dates_are_days(tmp_path, one_hot):
    frame = sales()
    data = opened(frame, tmp_path / "sales.csv", one_hot=one_hot)
    windows = data.windows(**OPTIONS | {"known": ["weather", "day"]})
    names = windows.schema.feature(Windows).known_columns
    assert names == ("weather=", "weather=rain", "weather=sun", "weather=wind", "day")
    known = windows[2][0]["known"]
    assert [names[at] for at in known[:, :4].argmax(1)] == [f"weather={one}" for one in frame.weather[7:10]]
    assert known[:, 4].tolist() == [7, 8, 9]


def test_several_labels_classes_and_weights(tmp_path):
    frame, path = sales(), tmp_path / "sales.csv"
    x, y, w = opened(frame, path, label=["sales", "price"], sample_weight="promo").windows(
        **OPTIONS | {"known": ()}
    )[1]
    np.testing.assert_allclose(y, frame[["sales", "price"]][6:9], rtol=1e-6)
    np.testing.assert_allclose(x["past"][:, -2:], frame[["sales", "price"]][1:6], rtol=1e-6)
    assert w.item() == pytest.approx(frame.promo[6:9].mean())
    windows = opened(frame, path, label="weather", task="classification").windows(**OPTIONS)
    x, y = windows[1]
    numbers = [*x["past"][:, -1].long(), *y]
    assert [windows.schema.classes[number] for number in numbers] == frame.weather[1:9].tolist()


@pytest.mark.parametrize("options", [{}, {"window": 2000}, {"shuffle": "full"}, {"shuffle": False}])
def test_an_epoch_has_each_window_once_on_any_threads_and_resumes(windows, options):
    def loader(**more):
        return rf.Loader(windows, 16, **{"shuffle": True} | options | more)

    whole = firsts(loader(threads=1))
    assert sorted(whole) == windows.labels[:, 0].tolist()
    assert firsts(loader(threads=3)) == whole
    first, second = loader(), loader()
    begun = firsts(batch for _, batch in zip(range(3), first, strict=False))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert begun + firsts(second) == whole
    shares = [firsts(loader(rank=rank, world_size=3)) for rank in range(3)]
    assert sorted(value for share in shares for value in share) == sorted(whole)


def test_a_state_of_other_windows_is_refused(tmp_path):
    data = opened(sales(), tmp_path / "sales.csv")
    ours, theirs = (rf.Loader(data.windows(**OPTIONS | {"past": n, "future": 8 - n}), 8) for n in (5, 4))
    with pytest.raises(ValueError, match="data"):
        ours.load_state_dict(theirs.state_dict())


def test_a_batch_draws_from_all_over_the_data(tmp_path):
    sales(200, 900).to_parquet(tmp_path / "sales.parquet")
    windows = rf.read(tmp_path / "sales.parquet", label="sales").windows(
        **OPTIONS | {"past": 56, "future": 14}
    )
    # Far less than the data fits this window, as with a large file.
    for _, (_, y) in zip(range(20), rf.Loader(windows, 128, shuffle=True, window=4 << 20), strict=False):
        labels = np.sort(y[:, 0])
        assert len(np.unique(labels // 1000)) > 75
        assert np.histogram(labels % 1000, 4, (56, 887))[0].min() > 12
        assert (np.diff(labels) <= 3).mean() < 0.06


def doubled(x):
    return x | {"past": 2 * x["past"]}


def test_stock_loaders_transforms_subsets_and_mixes(windows):
    x, y = windows[:]
    for workers in (0, 1):
        ((stock_x, stock_y),) = DataLoader(pickle.loads(pickle.dumps(windows)), len(y), num_workers=workers)
        torch.testing.assert_close((stock_x, stock_y), (x, y))
        changed = windows.with_transform(doubled).map(lambda batch: (batch[0], -batch[1]))
        (batch,) = rf.Loader(changed, len(y), num_workers=workers)
        torch.testing.assert_close(batch, (doubled(x), -y))
    chosen = [90, 3, 3, 41]
    assert firsts(rf.Loader(windows.subset(chosen).cache(), 3)) == y[chosen, 0].tolist()
    assert set(firsts(rf.Loader(windows, 8, weights=np.arange(len(y)) == 7))) == {y[7, 0].item()}
    halves = [windows.subset(slice(66)), windows.subset(slice(66, None))]
    assert sorted(firsts(rf.Loader(rf.mix(halves), 8, shuffle=True))) == y[:, 0].tolist()


def test_columns_and_records_say_where_windows_lie(windows):
    assert windows.column("store").tolist() == np.repeat(["s0", "s1", "s2", "s3"], 33).tolist()
    np.testing.assert_array_equal(windows.column("sales"), windows.labels)
    (record,) = windows.records([34])
    assert [row["day"][-2:] for row in record["past"]] == ["02", "03", "04", "05", "06"]
    assert [float(row["sales"]) for row in record["future"]] == windows.labels[34].tolist()
    assert "132 windows of 5 + 3 steps of 1 day over 4 series" in repr(windows)


def test_the_schema_stores_its_windows_and_tells_them_apart(tmp_path, windows):
    schema = rf.Schema.from_json(windows.schema.to_json())
    assert schema == windows.schema
    data = opened(sales(), tmp_path / "sales.csv")
    assert "past=: 5 against 6" in schema.difference(data.windows(**OPTIONS | {"past": 6}).schema)
    assert schema.difference(data.schema)
    assert schema.difference(data.windows(**OPTIONS, stride=3).schema) is None
    with pytest.raises(TypeError, match="single rows cannot fill"):
        schema.encode(data.records([0]))


def with_peak(function):
    """Its result, and the most MiB that it held."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


@pytest.mark.long
def test_memory_does_not_grow_with_the_rows(tmp_path):
    def peaks(stores):
        path = tmp_path / f"{stores}.parquet"
        store, day = np.divmod(np.arange(stores * 1000), 1000)
        pd.DataFrame({"store": store, "day": day, "sales": day / 2}).to_parquet(path, row_group_size=50_000)
        data = rf.read(path, label="sales")
        windows, sorting = with_peak(lambda: data.windows(**OPTIONS | {"known": ()}))
        # How many decoded runs wait to be written depends on the threads.
        assert with_peak(windows.cache)[1] < 80
        loader = rf.Loader(windows, 8192, shuffle=True, window=1 << 20)
        return np.array([sorting, with_peak(lambda: sum(1 for _ in loader))[1]])

    assert (peaks(6000) - peaks(1000) < 8).all()


def test_very_long_windows_are_shuffled_in_the_memory_of_short_ones(tmp_path):
    sales(1, 30_000).to_parquet(tmp_path / "sales.parquet")
    data = rf.read(tmp_path / "sales.parquet", label="sales", one_hot=True)
    for past in (10, 1000, 20_000):
        windows = data.windows(past=past, future=1)
        plan = plan_for_rows(windows.plan(shuffle=True), windows.source)
        # As if each block lay far from all the others, as in a large file.
        blocks = min(plan.window_rows, len(windows)) / plan.even_block_rows(1)
        assert blocks * past * windows.source.record_bytes < 70 << 20


def test_classes_cannot_be_balanced(tmp_path):
    data = opened(sales(), tmp_path / "sales.csv", label="weather", task="classification")
    with pytest.raises(ValueError, match="a label for each future row"):
        rf.Loader(data.windows(**OPTIONS), 8, balance=True)


@pytest.mark.parametrize(
    ("reading", "options", "words"),
    [
        ({}, {"past": 10**15}, "has 160. Make it shorter"),
        ({}, {"past": 50}, "no window: 4 of 4 series have fewer than the 53 rows"),
        ({}, {"future": 0}, "future= must be 1 or more"),
        ({}, {"stride": -1}, "stride= must be 1 or more"),
        ({}, {"known": ["sales"]}, "give the answer away"),
        ({}, {"known": ["prmo"]}, "promo"),
        ({"drop": ["promo"]}, {}, "not a feature"),
        ({}, {"time": "weather"}, "needs dates or numbers"),
        ({}, {"series": "day"}, "cannot be both"),
        ({}, {"step": 7}, "The times are dates"),
        ({}, {"step": "weekday"}, "there are rows on them"),
        ({}, {"time": None, "step": "1d"}, "Name their column in time="),
        ({"label": None, "task": None}, {}, "without label="),
        ({"text": "weather"}, {}, 'Leave out "weather" with drop='),
    ],
)
def test_mistakes_are_named(tmp_path, reading, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        opened(sales(), tmp_path / "sales.csv", **reading).windows(**OPTIONS | options)
