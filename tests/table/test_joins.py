"""`join=`."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rowfeed as rf
from rowfeed.formats.lines.table import IndexedLines
from rowfeed.schema.ops import lookup
from tests.table.events import KINDS, QUIET, columns, events, every_kind, items, numbers, opened, saved
from tests.tables import plain

pytestmark = QUIET


def listed(series):
    return [None if pd.isna(value) else value for value in series]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(22))
def test_random_joins_agree_with_pandas(tmp_path, seed):
    random, kind, other_kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)], KINDS[seed // 4]
    pools = {
        "number": pd.array([*range(-3, 5), 2**60, 2**60 + 1, None], "Int64"),
        "word": np.array(["a", "ab", "b", "Ünï", "a b", None], object),
        "day": pd.to_datetime(["2024-03-01", "2024-03-02", "1969-12-31", None]),
    }
    on = random.choice([*pools], random.integers(1, 4), replace=False).tolist()

    def keys(count):
        return pd.DataFrame({name: pools[name][random.integers(0, len(pools[name]), count)] for name in on})

    left, right = keys(300).assign(row=np.arange(300)), keys(60).drop_duplicates()[1:]
    right = right.assign(
        price=random.integers(0, 800, len(right)) / 8, brand=random.choice(["x", "y", None], len(right))
    )
    expected = left.merge(right.dropna(subset=on), on=on, how="left")
    join = rf.Join(saved(right, tmp_path, other_kind, "right"), on=on)
    with pytest.warns(rf.DataWarning, match=f"{expected.price.isna().sum()} of 300 rows found no match"):
        found = columns(
            opened(saved(left, tmp_path, kind), kind, join=join, raw=True, features=["row", "price", "brand"])
        )
    assert found == {name: listed(expected[name]) for name in found}


@every_kind
def test_joined_columns_are_features_and_serve_expressions(tmp_path, kind):
    options = {"label": "y", "standardize": True}
    query = {"derive": {"spent": "price * clicks"}, "where": "brand is distinct from 'a'"}
    ours = opened(
        saved(events(), tmp_path, kind),
        kind,
        join={"item": saved(items(), tmp_path, "csv", "items")},
        **query,
        **options,
    )
    frame = events().merge(items(), how="left").eval("spent = price * clicks")
    copy = rf.from_frame(frame[frame.brand != "a"], **options)
    assert ours.schema.categories == copy.schema.categories
    np.testing.assert_allclose(numbers(ours), numbers(copy), atol=1e-5)
    np.testing.assert_array_equal(numbers(pickle.loads(pickle.dumps(ours))), numbers(ours))


def test_the_long_form_renames_chooses_filters_and_chains(write):
    shops = write("id;city;size;open\n1;Oslo;1,5;0\n1;Oslo;2,5;1\n2;Rome;3,5;1\n", "shops.txt")
    cities = pl.DataFrame({"name": ["Oslo", "Rome"], "size": [7, 28]})
    joins = [
        rf.Join(shops, on="shop", right_on="id", prefix="shop_", drop="open", where="open"),
        rf.Join(cities, on="shop_city", right_on="name"),
    ]
    found = columns(rf.read_csv(write("shop\n2\n1\n"), join=joins, raw=True))
    assert found == {"shop": [2, 1], "shop_city": ["Rome", "Oslo"], "shop_size": [3.5, 2.5], "size": [28, 7]}


def test_a_key_may_be_derived_and_a_label_joined(write):
    weather = write("day,rain\n02.03.2024,0.5\n13.03.2024,1.5\n", "weather.csv")
    path = write("at,a\n2024-03-13 10:00,1\n2024-03-02 23:59,2\n")
    data = rf.read_csv(
        path, derive={"day": "cast(at as date)"}, join={"day": weather}, label="rain", features="a"
    )
    assert data.labels.tolist() == [1.5, 0.5]
    assert plain(rf.read_csv(write("a\n7\n", "test.csv"), like=data)[:]) == [[7]]


@pytest.mark.parametrize(
    ("left", "right", "matched"),
    [
        ("3.0\n4.0\n", pd.DataFrame({"k": [3, 5]}), [1, None]),
        ("007\n7\n", pd.DataFrame({"k": ["007", "x"]}), [1, None]),
        ("7\nx\n", pd.DataFrame({"k": [7.0, 8.0]}), [1, None]),
        (
            "123456789012345678901\n123456789012345678902\n",
            pd.DataFrame({"k": ["123456789012345678901", "1"]}),
            [1, None],
        ),
        (" e\u0301 \nE\n", pd.DataFrame({"k": ["é", "e"]}), [1, None]),
    ],
)
def test_keys_match_by_value_whatever_their_types(write, left, right, matched):
    data = rf.read_csv(write(f"k\n{left}"), join={"k": right.assign(v=[1, 2])}, raw=True)
    assert columns(data)["v"] == matched


def test_a_repeated_key_is_refused_with_both_places(write):
    other = write("k,v\n1,5\n2,6\n,7\n,8\n1,9\n", "other.csv")
    with pytest.raises(rf.DataError, match=r'line 6: the key "k" = 1 is here again, after .*line 2'):
        rf.read_csv(write("k,a\n1,2\n"), join={"k": other})


@pytest.mark.parametrize(
    ("join", "error", "message"),
    [
        ({"item": items().assign(clicks=1)}, rf.DataError, '"clicks" is a column of both.*\n.*prefix='),
        ({"item": items().rename(columns={"item": "items"})}, rf.DataError, 'Did you mean "items"'),
        ("items.csv", ValueError, "join= takes a dict"),
        ({"item": "absent.csv"}, FileNotFoundError, "absent.csv"),
    ],
)
def test_mistakes(join, error, message):
    with pytest.raises(error, match=message):
        rf.from_frame(events(), join=join)


def test_only_the_columns_in_use_are_kept_and_others_can_still_be_asked_for():
    data = rf.from_frame(events(), join={"item": items()}, label="y", drop="brand", where="price >= 0")
    assert data.schema.preparation.added == ["price"]
    train, val = data.split(0.5, 0.5, groups="brand")
    assert {*train.column("brand")}.isdisjoint(val.column("brand"))


def test_a_schema_holds_the_joined_values(tmp_path):
    other = saved(items(), tmp_path, "csv", "items")
    train = rf.read_csv(path := saved(events(), tmp_path, "csv"), join={"item": other}, label="y")
    expected, text = plain(train[:][0]), train.schema.to_json()
    other.unlink()
    schema = rf.Schema.from_json(text)
    assert schema == train.schema == pickle.loads(pickle.dumps(schema))
    assert schema.to_json() == text
    assert plain(rf.read_csv(path, like=schema)[:][0]) == expected
    assert plain(schema.encode(events().to_dict("records"))) == expected


def test_a_join_that_is_given_again_stands_in_for_the_saved_one():
    train = rf.from_frame(events(), join={"item": items()}, label="y", features="price")
    later = rf.from_frame(
        events()[:1].assign(item=99), like=train, join={"item": items()[:1].assign(item=99, price=7.0)}
    )
    assert plain(later[0][0]) == [7]
    assert train.schema.difference(later.schema) is None


def test_a_large_table_is_saved_by_path_and_fingerprint(tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "MOST_SAVED_BYTES", 10)
    monkeypatch.chdir(tmp_path)
    other = saved(items(), Path(), "parquet", "items")
    train = rf.from_frame(
        events(), join=rf.Join(other, on="item", prefix="its_", storage_options={"key": "secret"}), label="y"
    )
    text, records = train.schema.to_json(), events().to_dict("records")
    assert '"values": "' not in text and "secret" not in text
    monkeypatch.chdir(tmp_path.parent)
    assert plain(rf.Schema.from_json(text).encode(records)) == plain(train[:][0])
    saved(items().assign(price=1.5), tmp_path, "parquet", "items")
    with pytest.raises(rf.DataError, match=r"has changed.*join= again"):
        rf.from_frame(events(), like=rf.Schema.from_json(text))
    in_memory = rf.from_frame(events(), join={"item": items()}).schema.to_json()
    with pytest.raises(rf.DataError, match="too large to be saved"):
        rf.Schema.from_json(in_memory).encode(records)
    assert len(rf.from_frame(events(), like=rf.Schema.from_json(in_memory), join={"item": items()})) == 600


def test_an_edit_of_the_joined_table_is_seen_and_a_move_is_not(tmp_path):
    path, other = saved(events(), tmp_path, "csv"), saved(items(), tmp_path, "csv", "items")
    first = rf.read_csv(path, join={"item": other}, features="price").cache()
    assert (
        rf.read_csv(path, join={"item": items()}, features="price").cache().fingerprint == first.fingerprint
    )
    saved(items().assign(price=2.5), tmp_path, "csv", "items")
    second = rf.read_csv(path, join={"item": other}, features="price").cache()
    assert second.fingerprint != first.fingerprint
    assert {*numbers(second)[:, 0]} == {2.5}


def test_damaged_values_are_refused():
    stored = json.loads(rf.from_frame(events(), join={"item": items()}).schema.to_json())
    (join,) = stored["preparation"]["joins"]
    join["values"] = join["values"][:400]
    with pytest.raises(rf.DataError, match="not the JSON of a rowfeed schema"):
        rf.Schema.from_json(json.dumps(stored))


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "frame"])
def test_a_joined_list_is_a_sequence(tmp_path, kind):
    users = saved(pd.DataFrame({"user": ["u", "v"], "seen": [[1, 2, 3], [3]]}), tmp_path, kind, "users")
    frame = pd.DataFrame({"user": ["v", "w", "u"], "a": [0.5, 1.5, 2.5]})
    data = rf.from_frame(frame, join={"user": users}, sequences=["seen"], drop="user")
    assert data[:]["seen"].tolist() == [[3, 0, 0], [0, 0, 0], [1, 2, 3]]
    assert plain(rf.Schema.from_json(data.schema.to_json()).encode(frame.to_dict("records"))) == plain(
        data[:]
    )


def test_codes_keep_their_spelling(write):
    other = write("k,zip,version,ok\n01234,01234,1.1,true\n1234,00501,1.10,false\n", "other.csv")
    path, options = write("k\n1234\n01234\n"), {"derive": {"area": "substr(zip, 1, 2)"}}
    data = rf.read_csv(path, join={"k": other}, label="ok", categorical="version", **options)
    assert data.column("area").tolist() == ["00", "01"]
    assert (data.schema.classes, data.schema.categories[0].values) == (["false", "true"], ("1.1", "1.10"))
    assert plain(rf.Schema.from_json(data.schema.to_json()).encode([{"k": "1234"}])) == plain(data[:1][0])


def test_a_word_among_keys_matches_or_finds_nothing(write):
    keys = [*map(str, range(100)), "A17"]
    other = write("k,v\n" + "".join(f"{key},{row}.5\n" for row, key in enumerate(keys)), "other.csv")
    assert columns(rf.read_csv(write("k\n" + "\n".join(keys)), join={"k": other}, raw=True))["v"][-1] == 100.5
    train = rf.from_frame({"k": [1, 2]}, join={"k": {"k": [1, 2], "v": [1.0, 3.0]}}, features="v")
    assert plain(train.schema.encode([{"k": "new7"}])) == [[2]]


def test_the_main_options_reach_joined_columns(write):
    other = write("k,people,born\n1,1.234,01/02/2024\n2,2.000,03/04/2024\n", "other.csv")
    options = {
        "thousands": {"its_people": "."},
        "dates": {"its_born": "dmy"},
        "derive": {"month": "month(its_born)"},
    }
    data = rf.read_csv(
        write("k\n1\n"), join=rf.Join(other, "k", prefix="its_"), features=["its_people", "month"], **options
    )
    assert plain(data[:]) == [[1234, 2]]


def test_a_bad_joined_cell_is_an_error_or_a_gap(write):
    other = write("k,v\n" + "".join(f"{k},{'oops' if k == 7 else k + 0.5}\n" for k in range(60)), "other.csv")
    with pytest.raises(rf.DataError, match=r'other\.csv, line 9, column "v"'):
        rf.from_frame({"k": [6, 7]}, join={"k": other})
    with pytest.warns(rf.DataWarning, match="bad cells of a joined table"):
        data = rf.from_frame({"k": [6, 7]}, join={"k": other}, on_error="skip", raw=True)
    assert columns(data)["v"] == [6.5, None]


def test_a_list_of_one_length_is_a_column_for_each_place():
    other = {"k": [1], "e": np.array([[0.5, 1.5]]), "uneven": [["a"]], "v": [2.5]}
    assert rf.from_frame({"k": [1]}, join=rf.Join(other, "k", features="e")).schema.numeric == [
        "k",
        "e[0]",
        "e[1]",
    ]
    with pytest.warns(rf.DataWarning, match='left out "uneven"'):
        assert rf.from_frame({"k": [1]}, join=rf.Join(other, "k", drop="e")).schema.numeric == ["k", "v"]


def test_either_of_two_joins_on_one_key_can_be_replaced():
    def join(prefix, value):
        return rf.Join({"k": [1], "v": [value]}, "k", prefix=prefix)

    train = rf.from_frame({"k": [1]}, join=[join("a_", 1.5), join("b_", 2.5)], drop="k")
    assert plain(rf.from_frame({"k": [1]}, like=train, join=join("b_", 3.5))[:]) == [[1.5, 3.5]]


def test_a_wide_table_is_read_in_a_few_passes(write, monkeypatch):
    passes, cells = [], IndexedLines.cells
    monkeypatch.setattr(IndexedLines, "cells", lambda *arguments: passes.append(1) or cells(*arguments))
    other = write(",".join(["k", *(f"e{n}" for n in range(200))]) + "\n1" + ",0.5" * 200 + "\n", "other.csv")
    assert rf.from_frame({"k": [1]}, join={"k": other})[0].shape == (201,)
    assert len(passes) < 10
