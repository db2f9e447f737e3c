"""Folds, cuts at a value and refit() agree with pandas, and take nothing from a held-out part."""

import pickle
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


def events(seed=0, count=200):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "row": np.arange(count),
            "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(random.integers(0, 10, count), "D"),
            "dwell": np.where(random.random(count) < 0.1, np.nan, random.normal(9, 3, count)),
            "user": [f"u{user:02}" for user in random.integers(0, 60, count)],
            "kind": random.choice(["a", "b", "c"], count, p=[0.7, 0.2, 0.1]),
            "y": random.normal(size=count),
        }
    )


def opened(frame, folder, suffix="csv", **options):
    path = folder / f"events.{suffix}"
    frame.to_csv(path, index=False) if suffix == "csv" else frame.to_parquet(path, row_group_size=31)
    return rf.read(path, **{"label": "y", "standardize": True, "categorical": ["user"], **options})


def check_fitted(part, rows):
    schema, numbers = part.schema, {column.name: column for column in part.schema.numbers}
    assert (numbers["dwell"].mean, numbers["dwell"].std) == pytest.approx(
        (rows.dwell.mean(), rows.dwell.std(ddof=0))
    )
    assert numbers["day"].origin == (rows.day.min() - pd.Timestamp(0)).days
    assert schema.categories[schema.categorical.index("user")].values == tuple(sorted(set(rows.user)))
    assert schema.target.mean == pytest.approx((rows.y.mean(),))
    filled = part[:][0]["numeric"][:, schema.numeric.index("dwell")]
    scaled = np.nan_to_num((part.column("dwell") - rows.dwell.mean()) / rows.dwell.std(ddof=0))
    np.testing.assert_allclose(filled, scaled, atol=1e-5)


def in_some_view(data, frame, seed):
    chosen = np.random.default_rng(seed).permutation(len(frame))[:150]
    views = [(data, frame), (data.subset(chosen), frame.iloc[chosen])]
    views += [(data.subset(slice(20, None)).cache(), frame[20:])]
    return views[seed % 3]


@pytest.mark.parametrize("seed", range(12))
def test_a_cut_agrees_with_pandas(tmp_path, seed):
    frame = events(seed)
    data, frame = in_some_view(opened(frame, tmp_path, ("csv", "parquet")[seed % 2]), frame, seed)
    by, at = [("day", ["2024-03-04", "2024-03-08"]), ("y", [0.25]), ("row", [70, 99.5]), ("user", ["u30"])][
        seed % 4
    ]
    numbers = sum(frame[by] >= value for value in at)
    parts = data.split(by=by, at=at)
    assert [part.column("row").tolist() for part in parts] == [
        rows.row.tolist() for _, rows in frame.groupby(numbers)
    ]
    for part in parts:
        check_fitted(part, frame[numbers == 0])


@pytest.mark.parametrize(
    "at",
    [
        *("2024-03-07", "2024-03-06T23:30", "2024-03-07T01:00+01:00", date(2024, 3, 7), datetime(2024, 3, 7)),
        datetime(2024, 3, 7, tzinfo=UTC).astimezone(timezone(timedelta(hours=9))),
        *(np.datetime64("2024-03-07"), pd.Timestamp("2024-03-07"), np.array(["2024-03-07"], "M8[ns]")),
    ],
    ids=repr,
)
def test_a_time_may_be_given_in_any_form_and_need_not_be_a_feature(tmp_path, at):
    frame = events()
    train, _ = opened(frame, tmp_path, drop=["day"]).split(by="day", at=at)
    assert train.column("row").tolist() == frame.row[frame.day < "2024-03-07"].tolist()


def test_a_partition_can_be_cut(tmp_path):
    frame = events()
    frame.assign(day=frame.day.dt.strftime("%Y-%m-%d")).to_parquet(
        tmp_path / "events", partition_cols=["day"]
    )
    _, val = rf.read_parquet(tmp_path / "events", label="y").split(by="day", at="2024-03-07")
    assert sorted(val.column("row")) == frame.row[frame.day >= "2024-03-07"].tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "day", "at": "2025-01-01"}, "part 2 of 2 empty: its values go from 2024-03-01 to 2024-03-10"),
        ({"by": "row", "at": [0, 5]}, "part 1 of 3 empty: its values go from 0 to 199"),
        ({"by": "row", "at": [9, 5]}, "must ascend"),
        ({"by": "row", "at": []}, "empty list"),
        ({"by": "row", "at": float("nan")}, "is cut at numbers"),
        ({"by": "day", "at": 7}, "is cut at dates"),
        ({"by": "day", "at": "7/3/2024"}, "is cut at dates"),
        ({"by": "day", "at": pd.NaT}, "is cut at dates"),
        ({"by": "user", "at": 7}, "is cut at text"),
        ({"by": "dwell", "at": 9}, r'line \d+, column "dwell": there is no value'),
        ({"by": "dya", "at": 9}, '"day"'),
        ({"by": "day"}, "go together"),
        ({"by": "row", "at": 9, "stratify": True}, "cannot go with"),
    ],
)
def test_a_wrong_cut_is_named(tmp_path, options, words):
    with pytest.raises(ValueError, match=words):
        opened(events(), tmp_path).split(**options)


def test_ambiguous_dates_are_not_compared_as_text(tmp_path):
    frame = events()
    data = opened(frame.assign(day=frame.day.dt.strftime("%d/%m/%Y")), tmp_path)
    with pytest.raises(rf.DataError, match="dates="):
        data.split(by="day", at="07/03/2024")


@pytest.mark.parametrize("seed", range(12))
def test_folds_agree_with_pandas(tmp_path, seed):
    whole, count = events(seed), 2 + seed % 5
    data, frame = in_some_view(opened(whole, tmp_path, ("csv", "parquet")[seed % 2]), whole, seed)
    options = [{}, {"stratify": "kind"}, {"groups": "user"}, {"shuffle": False}][seed % 4]
    held_out = []
    for train, val in data.folds(count, seed=seed, **options):
        held_out.append(rows := frame[frame.row.isin(val.column("row"))])
        rest = frame.drop(rows.index)
        assert train.column("row").tolist() == rest.row.tolist()
        check_fitted(train, rest)
        check_fitted(val, rest)
        if "groups" in options:
            assert set(rows.user).isdisjoint(rest.user)
        else:
            assert abs(len(rows) - len(frame) / count) < 1
        if "stratify" in options:
            assert (rows.kind.value_counts() - frame.kind.value_counts() / count).abs().max() < 1
    rows = pd.concat(held_out).row.tolist()
    assert (len(held_out), sorted(rows)) == (count, sorted(frame.row))
    assert (rows == frame.row.tolist()) == ("shuffle" in options)


def test_folds_are_a_sequence_that_a_seed_decides(tmp_path):
    data = opened(events(), tmp_path)
    folds = pickle.loads(pickle.dumps(data.folds(4)))
    prints = [val.fingerprint for _, val in folds]
    assert len(folds) == len(set(prints)) == 4
    assert [folds[-1][1].fingerprint, folds[1:3][0][1].fingerprint] == [prints[3], prints[1]]
    assert data.folds(4)[0][1].fingerprint == prints[0] != data.folds(4, seed=1)[0][1].fingerprint


@pytest.mark.parametrize(
    ("count", "options", "words"),
    [(1, {}, "2 or more"), (10**12, {}, "there are 200"), (4, {"groups": "kind"}, "3 distinct values")],
)
def test_wrong_folds_are_refused_at_once(tmp_path, count, options, words):
    with pytest.raises(ValueError, match=words):
        opened(events(), tmp_path).folds(count, **options)


def test_refit_and_folds_fit_any_view_anew(tmp_path):
    frame = events()
    data, late = opened(frame, tmp_path), frame[frame.day >= "2024-03-07"]
    check_fitted(data.subset(late.row.to_numpy()[::-1]).refit(), late)
    _, val = data.split(by="day", at="2024-03-07")
    check_fitted(val.cache().refit(), late)
    check_fitted(val.folds(2, shuffle=False)[1][1], late[: (len(late) + 1) // 2])
    with pytest.raises(ValueError, match="like= has settled"):
        rf.read(tmp_path / "events.csv", like=data).refit()


def test_a_held_out_part_does_not_decide_that_a_column_is_hashed(tmp_path):
    frame = events()
    data = opened(frame, tmp_path, max_categories=40)
    train, _ = data.split(by="user", at="u30")
    assert data.schema.categories[0].buckets == 40
    check_fitted(train, frame[frame.user < "u30"])


@pytest.mark.parametrize(("at", "below"), [(0.7, 7), (0.1, 1), (np.float32(0.1), 1), (0.70000001, 8)])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_float32_is_cut_as_it_is_written(tmp_path, at, below, streaming):
    columns = {"v": (np.arange(10) / 10).astype(np.float32), "y": np.arange(10) + 0.5}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    early, _ = rf.read(tmp_path / "a.parquet", label="y", streaming=streaming).split(by="v", at=at)
    assert sum(len(y) for _, y in rf.Loader(early, 16)) == below
