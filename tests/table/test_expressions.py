"""`where=` and `derive=`, from the reader's call to the batches."""

import pickle
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pyarrow import csv

import rowfeed as rf
from rowfeed.formats.lines.table import LineFiles
from tests.schema.ops.expressions import generating
from tests.table.events import QUIET, columns, events, every_kind, items, numbers, opened, saved
from tests.tables import plain

pytestmark = QUIET
QUERY = {"derive": {"rate": "clicks / views", "hour": "hour(at)"}, "where": "country <> 'DE' and hour >= 6"}


def by_pandas(frame):
    frame = frame.assign(rate=(frame.clicks / frame.views).replace(np.inf, np.nan), hour=frame["at"].dt.hour)
    return frame[(frame.country != "DE") & (frame.hour >= 6)]


@every_kind
def test_it_reads_as_a_prepared_copy_would(tmp_path, kind):
    options = {"label": "y", "standardize": True}
    ours = opened(saved(events(), tmp_path, kind), kind, **QUERY, **options)
    copy = rf.from_frame(by_pandas(events()), **options)
    assert ours.schema.numeric == copy.schema.numeric
    assert ours.schema.categories == copy.schema.categories
    np.testing.assert_allclose(numbers(ours), numbers(copy), atol=1e-5)
    np.testing.assert_array_equal(numbers(pickle.loads(pickle.dumps(ours))), numbers(ours))


@pytest.mark.long
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_duckdb(tmp_path, suffix, seed):
    rng = random.Random(seed)
    table = generating.random_table(rng, 150)
    # A CSV file cannot say that digits are text, and spells numbers and times in its own way.
    avoided = ("digits", "varchar", "text", "||", "concat") if suffix == "csv" else ()
    table = table.append_column("row", pa.array(range(150)))
    path = tmp_path / f"t.{suffix}"
    (csv.write_csv if suffix == "csv" else pq.write_table)(table, path)
    oracle = generating.oracle(table)

    def drawn(kind=None):
        while any(
            word in (sql := generating.random_expression(rng, kind)).ours.lower()
            for word in avoided or ["\0"]
        ):
            pass
        return sql

    for _ in range(12):
        where, derived = drawn("truth"), {f"d{number}": drawn() for number in range(6)}
        kept = [row for row, holds in enumerate(generating.duckdb_values(oracle, where.duckdb)) if holds]
        options = {"where": where.ours, "derive": {name: sql.ours for name, sql in derived.items()}}
        if not kept:
            with pytest.raises(rf.DataError, match="keeps no row"):
                rf.read(path, raw=True, **options)
            continue
        records = rf.read(path, raw=True, **options).records(slice(None))
        assert [int(record["row"]) for record in records] == kept, where
        for name, sql in derived.items():
            theirs = generating.duckdb_values(oracle, sql.duckdb)
            generating.assert_same([record[name] for record in records], [theirs[row] for row in kept], sql)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "contry = 'US'"}, '"country"'),
        ({"where": "clicks >"}, "where="),
        ({"derive": {"rate": "clicks / veiws"}}, '"views"'),
        ({"derive": {"a": "b + 1", "b": "clicks"}}, '"b"'),
        ({"where": "country > 3"}, "country"),
        ({"derive": {"rate": "clicks"}, "label": "rat"}, '"rate"'),
        ({"join": {"itme": items()}}, '"item"'),
    ],
)
def test_a_mistake_is_refused_before_any_scan(tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(LineFiles, "scan", None)
    with pytest.raises(rf.DataError, match=message):
        rf.read_csv(saved(events(), tmp_path, "csv"), **options)


@every_kind
def test_a_filter_that_keeps_nothing_is_an_error(tmp_path, kind):
    with pytest.raises(rf.DataError, match="keeps no row"):
        opened(saved(events(), tmp_path, kind), kind, where="country = 'us'")


def test_gaps_are_null_and_a_computed_value_is_never_one(write):
    path = write("a,b\n-200,1\nNA,2\n,3\n4,4\n-199,5\n")
    derive = {"lacks": "a is null", "less": "a - 1", "inverse": "1 / (b - 4)"}
    data = rf.read_csv(path, derive=derive, na_values=[-200, 0], missing="nan", features=[*derive])
    expected = [[1, np.nan, -1 / 3], [1, np.nan, -0.5], [1, np.nan, -1], [0, 3, np.nan], [0, -200, 1]]
    np.testing.assert_allclose(data[:], expected, rtol=1e-6)
    records = [{"a": a, "b": b} for b, a in enumerate([-200, "NA", None, 4, -199], 1)]
    np.testing.assert_allclose(data.schema.encode(records), expected, rtol=1e-6)
    assert len(rf.read_csv(path, where="a < 100", na_values=-200)) == 2


@pytest.mark.parametrize("streaming", [False, True])
def test_columns_are_read_as_people_write_them(write, streaming):
    text = "day;zip;price;name;id\n13/03/2024;01234;1.200,50 €; Zoe\u0308 ;9007199254740993\n"
    text += "14/03/2024;99;3,00 €;Al;2\n"
    derive = {"month": "month(day)", "area": "substr(zip, 1, 2)", "twice": "2 * price", "odd": "id % 2"}
    data = rf.read_csv(
        write(text), derive=derive, where="name = 'Zoë'", raw=True, features=[*derive], streaming=streaming
    )
    assert columns(data) == {"month": [3], "area": ["01"], "twice": [2401.0], "odd": [1]}


def test_dates_that_may_be_in_either_order_are_not_compared_in_silence(write):
    path = write("day,a\n01/02/2024,1\n03/01/2024,2\n")
    with pytest.warns(rf.DataWarning, match='takes "day" as text'):
        rf.read_csv(path, where="day < '2024-02-15'", drop="day")
    assert len(rf.read_csv(path, where="day < '2024-02-15'", drop="day", dates={"day": "mdy"})) == 1


def test_a_derived_column_may_replace_one_use_an_earlier_one_and_be_the_label(write):
    path = write("a,b\n1,10\n2,100\n")
    data = rf.read_csv(
        path, derive={"a": "a * 2", "c": "a + 1", "y": "log10(b)"}, label="y", drop="b", task="regression"
    )
    assert plain(data[:]) == [[[2, 3], [4, 5]], [1, 2]]
    assert plain(rf.read_csv(write("a\n5\n", "test.csv"), like=data)[:]) == [[10, 11]]
    assert rf.read_csv(path, derive={"c": "a"}, label=-1).schema.label == "b"


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "a > 0 and row >= 0"}, 'line 32, column "a": expected a number, found "oops"'),
        ({"derive": {"c": "cast(t as int)"}}, 'line 42, column "c": .*"x7"'),
        ({"where": "cast(t as int) >= 0"}, 'line 42: in where=, .*"x7"'),
    ],
)
def test_a_row_in_which_an_expression_fails_is_a_bad_row(write, options, message, streaming):
    rows = [f'{row},{"oops" if row == 30 else 1.5},"{"x7" if row == 40 else row}"\n' for row in range(60)]
    path = write("row,a,t\n" + "".join(rows))
    options = options | {"features": ["row", *options.get("derive", ())], "streaming": streaming}
    options["derive"] = {"t": "t || ''", **options.get("derive", {})}
    with pytest.raises(rf.DataError, match=message):
        numbers(rf.read_csv(path, **options))
    data = rf.read_csv(path, on_error="skip", **options)
    assert len(numbers(data)) == 59
    assert [bad.line for bad in data.bad_rows] == [int(message[5:7])]


@pytest.mark.parametrize("streaming", [False, True])
def test_rows_that_are_left_out_need_not_fit(write, streaming):
    rows = "".join(
        f"{'a' if row % 2 else 'b'},{row if row % 2 else 'none yet'},{row % 2 or ''}\n" for row in range(40)
    )
    options = {"where": "kind = 'a'", "derive": {"half": "cast(size as int) / 2"}, "streaming": streaming}
    data = rf.read_csv(write("kind,size,y\n" + rows), label="y", drop="kind", **options)
    assert numbers(data).tolist() == [[row, row / 2] for row in range(1, 40, 2)]


def test_a_row_that_cannot_be_split_is_bad_whatever_the_filter(write):
    path = write("a,b\n" + "".join(f"{row},1\n" for row in range(50)) + "7\n8,2\n")
    with pytest.raises(rf.DataError, match="line 52"):
        rf.read_csv(path, where="b = 2")
    data = rf.read_csv(path, where="b = 2", on_error="skip", max_bad_fraction=0.5)
    assert (plain(data[:]), [bad.line for bad in data.bad_rows]) == ([[8, 2]], [52])


@every_kind
def test_like_repeats_derive_and_not_where(tmp_path, kind):
    train = rf.read_csv(saved(events(), tmp_path, "csv", "train"), label="y", standardize=True, **QUERY)
    schema, source = rf.Schema.from_json(train.schema.to_json()), saved(events(), tmp_path, kind)
    assert schema == train.schema
    everything = numbers(opened(source, kind, like=schema))
    np.testing.assert_allclose(everything[by_pandas(events()).index], numbers(train), atol=1e-6)
    np.testing.assert_allclose(schema.encode(events().to_dict("records"))["numeric"], everything, atol=1e-6)
    again = opened(source, kind, like=schema, **QUERY)
    np.testing.assert_allclose(numbers(again), numbers(train), atol=1e-6)
    assert schema.difference(again.schema) is None


def test_like_refuses_another_expression_and_names_a_missing_input(write):
    path = write("a,b,y\n1,2,0\n3,4,1\n")
    train = rf.read_csv(path, label="y", derive={"c": "a + b"}, features="c")
    with pytest.raises(ValueError, match="contradicts like="):
        rf.read_csv(path, like=train, derive={"c": "a - b"})
    with pytest.raises(rf.DataError, match='"b"'):
        rf.read_csv(write("a,y\n1,0\n", "test.csv"), like=train)
    with pytest.raises(rf.DataError, match='"b"'):
        train.schema.encode([{"a": 1}])
    other = rf.read_csv(path, label="y", derive={"c": "a - b"}, features="c")
    assert "expression" in train.schema.difference(other.schema)


def test_a_difference_in_an_unused_column_that_a_used_one_is_made_from_counts(write):
    path = write("a,y\n1,0\n3,1\n")
    one, other = (
        rf.read_csv(path, label="y", derive={"b": text, "c": "b"}, features="c") for text in ("a", "-a")
    )
    assert '"b"' in one.schema.difference(other.schema)


def test_whole_numbers_in_training_may_be_fractions_later(write):
    train = rf.read_csv(write("a\n1\n2\n"), derive={"b": "a * 2"})
    assert plain(rf.read_csv(write("a\n1.25\n", "test.csv"), like=train)[:]) == [[1.25, 2.5]]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    "change", [{"where": "clicks > 1"}, {"derive": {"rate": "views", "hour": "hour(at)"}}]
)
def test_neither_the_cache_nor_a_state_serves_another_query(tmp_path, change, streaming):
    path = saved(events(), tmp_path, "csv")
    one, other = (rf.read_csv(path, streaming=streaming, **options) for options in (QUERY, QUERY | change))
    assert one.schema.numbers != other.schema.numbers
    next(iter(loader := rf.Loader(one, 8)))
    with pytest.raises(ValueError, match="state"):
        rf.Loader(other, 8).load_state_dict(loader.state_dict())


def test_columns_records_splits_and_the_cache_have_the_kept_rows(tmp_path):
    data, frame = (
        rf.read_csv(saved(events(), tmp_path, "csv"), label="y", drop="hour", **QUERY),
        by_pandas(events()),
    )
    assert data.column("hour").tolist() == frame.hour.tolist()
    assert data.records([3])[0]["rate"] == frame.rate.iloc[3]
    assert data.labels.tolist() == frame.y.tolist()
    assert torch.equal(data.cache()[:][0]["numeric"], data[:][0]["numeric"])
    train, _ = data.split(by="hour", at=12)
    assert train.schema.numbers[0].mean == pytest.approx(frame.row[frame.hour < 12].mean())


def test_lines_of_text_can_be_filtered(write):
    data = rf.read_text(
        write("a b\t0\nlong enough\t1\nanother one\t0\n", "a.txt"), label=-1, where="length(text) > 3"
    )
    assert data.labels.tolist() == [1, 0]


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "parquet"])
def test_ranks_share_the_kept_rows_of_a_stream_though_they_lie_together(tmp_path, kind):
    paths = [saved(events(4000)[start : start + 2000], tmp_path, kind, f"part{start}") for start in (0, 2000)]
    stream = rf.read(paths, features="row", derive={"n": "floor(row)"}, where="n < 1500", streaming=True)
    shares = [numbers(stream, rank=rank, world_size=2, block_size=2000)[:, 0] for rank in range(2)]
    assert sorted(np.concatenate(shares)) == [row + 0.5 for row in range(1500)]
    assert min(map(len, shares)) > 500


def test_a_stream_warns_where_its_sample_keeps_few_rows(write):
    path = write("a,b\n" + "".join(f"{row},{row % 7}\n" for row in range(400_000)))
    with pytest.warns(rf.DataWarning, match="where= keeps .* that this stream sampled"):
        stream = rf.read_csv(path, where="a = 399999", streaming=True)
    assert numbers(stream).tolist() == [[399_999, 399_999 % 7]]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("zip = '01234'", [0]),
        ("zip in ('1234', 'A17')", [1, 2]),
        ("zip <> '1234' and row < 3", [0, 2]),
        ("row < 2 and zip = 1234", [0, 1]),
        ("try_cast(zip as double) < 2000", [0, 1]),
        ("zip is not null and row < 3", [0, 1, 2]),
        ("hash = '00000000'", [0]),
        ("(note is null or note <> 'timeout') and row < 1", [0]),
        ("coalesce(hour(note), 0) = 0 and row < 1", [0]),
    ],
)
def test_codes_words_and_empty_columns(write, where, kept, streaming):
    rows = ["01234,00000000", "1234,0e123456", "A17,1e5", *(f"{90000 + row},{row}.5" for row in range(60))]
    path = write("row,zip,hash,note\n" + "".join(f"{row},{cells},\n" for row, cells in enumerate(rows)))
    assert numbers(rf.read_csv(path, where=where, features="row", streaming=streaming))[:, 0].tolist() == kept


def test_each_bad_cell_of_a_row_counts_where_it_is_needed(write):
    path = write("a,b\n" + "".join(f"{row}.5,{row}.5\n" for row in range(60)) + "x,y\n")
    with pytest.raises(rf.DataError, match='line 62, column "b"'):
        rf.read_csv(path, derive={"c": "coalesce(try_cast(a as double), b)"}, features="c")


def test_stored_numbers_are_compared_in_their_own_type():
    frame = {
        "row": [0.5, 1.5],
        "id": pa.array([2**64 - 1, 2**64 - 2], pa.uint64()),
        "f": np.float32([0.1, 0.2]),
    }
    for where in (f"id = '{2**64 - 1}'", "f = 0.1", "not f > 0.1", "f between 0 and 0.1", "f in (0.1, 7)"):
        assert plain(rf.from_frame(frame, where=where, features="row")[:]) == [[0.5]], where
    with pytest.raises(rf.DataError, match="id is text"):
        rf.from_frame(frame, where="id % 2 = 1")
