import pickle
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf
from rowfeed.formats.arrow import row_groups
from rowfeed.formats.arrow import table as arrow_table
from rowfeed.formats.parquet import format as parquet_file
from rowfeed.table.queries import read_records
from rowfeed.table.table import HEAD_ROWS
from tests.cells import as_float32, decoded

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


@pytest.fixture
def save(tmp_path):
    def save_table(columns, name="data.parquet", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, **options)
        return path

    return save_table


@pytest.fixture
def decoded_rows(monkeypatch):
    """The size of each slab that is decoded, but for the first rows. Slabs are made small."""
    sizes = []

    def counting(*arguments):
        for slab in slabs(*arguments):
            sizes.extend([len(slab)] * (arguments[-2] != HEAD_ROWS))
            yield slab

    monkeypatch.setattr(row_groups, "MOST_SLAB_ROWS", 500)
    slabs = parquet_file.ParquetFormat.slabs
    monkeypatch.setattr(parquet_file.ParquetFormat, "slabs", counting)
    return sizes


NUMBERS = {
    "int8": (pa.array([-3, None, 7], pa.int8()), [-3, None, 7]),
    "uint32": (pa.array([2**32 - 1, None, 7], pa.uint32()), [2**32 - 1, None, 7]),
    "uint64": (pa.array([2**64 - 1, None, 7], pa.uint64()), [2**64 - 1, None, 7]),
    "float16": (pa.array(np.array([0.5, np.nan, 7], np.float16)), [0.5, None, 7]),
    "double": (pa.array([0.1, None, float("nan")]), [0.1, None, None]),
    "bool": (pa.array([True, None, False]), [1, None, 0]),
    "decimal": (pa.array([Decimal("0.10"), None, Decimal("-1234.57")]), [0.1, None, -1234.57]),
    "tiny decimal": (pa.array([Decimal("1e-20"), None, 0], pa.decimal256(50, 25)), [1e-20, None, 0]),
    "dictionary": (pa.array([5, None, 6]).dictionary_encode(), [5, None, 6]),
    "duration": (pa.array([timedelta(minutes=1), None, timedelta(0)]), [60, None, 0]),
    "time": (pa.array([time(1, 0), None, time(0)], pa.time32("ms")), [3600, None, 0]),
    "date": (pa.array([date(2024, 2, 28), None, date(2024, 3, 1)]), [0, None, 2]),
    "timestamp": (
        pa.array([datetime(2024, 1, 1), None, datetime(2024, 1, 2, 6)], pa.timestamp("ns", "UTC")),
        [0, None, 1.25],
    ),
}


@pytest.mark.parametrize(("array", "expected"), NUMBERS.values(), ids=NUMBERS)
def test_every_kind_of_number(save, array, expected):
    assert decoded(rf.read_parquet(save({"v": array}), missing="nan")) == {"v": as_float32(expected)}


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.binary(), pa.binary(2), pa.dictionary(pa.int8(), pa.string())]
)
def test_stored_text_is_categorical_even_if_it_is_digits(save, kind):
    path = save({"v": pa.array(["07", None, "é", "07"]).cast(kind)}, row_group_size=2)
    assert decoded(rf.read_parquet(path)) == {"v": ["07", None, "é", "07"]}


def test_a_csv_and_a_parquet_file_encode_alike(save, write):
    csv = write("n,flag,day,city,y\n1.5,true,2024-01-03,Oslo,a\n,false,2024-01-01,Rome,b\n4,true,,Oslo,a\n")
    days = [date(2024, 1, 3), date(2024, 1, 1), None]
    columns = {
        "n": [1.5, None, 4],
        "flag": [True, False, True],
        "day": days,
        "city": ["Oslo", "Rome", "Oslo"],
    }
    path = save(columns | {"y": ["a", "b", "a"]})
    expected = rf.read_csv(csv, label="y", standardize=True)
    data = rf.read_parquet(path, label="y", standardize=True)
    assert decoded(data) == decoded(rf.read_parquet(path, like=expected)) == decoded(expected)
    assert data.labels.tolist() == [0, 1, 0]
    assert torch.equal(data.schema.encode(data.records([2]))["numeric"][0], data[2][0]["numeric"])


def test_large_integers_stay_exact_and_far_dates_do_not_wrap(save):
    days = [datetime(9999, 12, 31), datetime(9999, 12, 30)]
    path = save({"big": [2**62 + 1, 2**62 + 2], "day": days}, use_deprecated_int96_timestamps=True)
    data = rf.read_parquet(path, categorical=["big"])
    assert decoded(data) == {"day": [1, 0], "big": [str(2**62 + 1), str(2**62 + 2)]}


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32(), 2), pa.list_(pa.int16()), pa.large_list(pa.float64())]
)
def test_lists_of_one_length_are_columns(save, kind):
    data = rf.read_parquet(save({"e": pa.array([[1, 2], [3, None], [5, 6]], kind)}), missing="nan")
    assert decoded(data) == {"e[0]": [1, 3, 5], "e[1]": [2, None, 6]}
    assert decoded(data.subset([1, 2])) == {"e[0]": [3, 5], "e[1]": [None, 6]}


def test_structs_nested_lists_and_their_gaps(save):
    users = [{"age": 30, "at": {"xy": [[1, 2]]}}, None, {"age": 5, "at": {"xy": []}}]
    data = rf.read_parquet(save({"user": users}), missing="nan")
    assert decoded(data) == {
        "user.age": [30, None, 5],
        "user.at.xy[0][0]": [1, None, None],
        "user.at.xy[0][1]": [2, None, None],
    }
    assert [record["user"] for record in data.records([0, 1, 2])] == users


def test_a_list_of_another_length_is_a_bad_row(save):
    path = save({"e": [[0.1, row] for row in range(2000)] + [[1.0]]}, row_group_size=300)
    with pytest.raises(rf.DataError, match="a list of 1 value, not 2") as caught:
        rf.read_parquet(path)
    assert (caught.value.row, caught.value.column) == (2000, "e[0]")
    data = rf.read_parquet(path, on_error="skip")
    assert decoded(data) == {"e[0]": as_float32([0.1]) * 2000, "e[1]": list(range(2000))}


def test_like_refuses_longer_lists(save):
    train = rf.read_parquet(save({"e": [[1, 2], [3, 4]]}))
    with pytest.raises(rf.DataError, match="a list of 3 values, not 2"):
        rf.read_parquet(save({"e": [[1, 2, 3]]}, "test.parquet"), like=train)


def test_what_cannot_be_a_feature_is_left_out_but_stays_in_records(save):
    pairs = pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8()))
    columns = {
        "n": [1, 5],
        "uneven": [[1], [2, 3]],
        "tags": [["a"], ["b"]],
        "raw": [b"\xff", b""],
        "map": pairs,
    }
    path = save(columns)
    with pytest.warns(rf.DataWarning, match="differ in length, from 1 to 2"):
        data = rf.read_parquet(path)
    assert decoded(data) == {"n": [1, 5]}
    assert data.records([0, 1]) == pq.read_table(path).to_pylist()
    with pytest.raises(rf.DataError, match="not text"):
        rf.read_parquet(path, features=["raw"])
    places = rf.read_parquet(path, features=["uneven[1]"], missing="nan")
    assert decoded(places) == decoded(rf.read_parquet(path, like=places)) == {"uneven[1]": [None, 3]}


def test_only_the_needed_columns_are_read(save):
    path = save({"a": [1.5, 2.5], "b": ["x", "y"], "c": [7, 9]})
    chunk, content = pq.read_metadata(path).row_group(0).column(1), bytearray(path.read_bytes())
    start = chunk.dictionary_page_offset
    content[start : start + chunk.total_compressed_size] = b"\xff" * chunk.total_compressed_size
    path.write_bytes(content)
    data = rf.read_parquet(path, features=["a"])
    assert decoded(data) == {"a": [1.5, 2.5]}
    assert read_records(data.origin.table, np.array([1]), ["c"]) == [{"c": 9}]
    with pytest.raises(rf.DataError, match="row group 0 is damaged"):
        rf.read_parquet(path)


def test_files_may_differ_in_order_and_width_of_type(save, tmp_path):
    save({"a": pa.array([1], pa.int8()), "b": pa.array(["x"]).dictionary_encode()}, "set/0.parquet")
    save({"a": pa.array([], pa.string())}, "set/1.parquet")
    save({"b": pa.array(["y"], pa.large_string()), "a": [2.5]}, "set/2.parquet")
    save({"b": [None], "a": [None]}, "set/3.parquet")
    (tmp_path / "set/_SUCCESS").touch()
    assert decoded(rf.read_parquet(tmp_path / "set", missing="nan")) == {
        "a": [1, 2.5, None],
        "b": ["x", "y", None],
    }


@pytest.mark.parametrize(("other", "problem"), [({}, "lacks it"), ({"b": ["x"]}, "string here")])
def test_files_that_disagree_on_a_used_column_are_refused(save, other, problem):
    paths = [save({"a": [1.5], "b": [2]}), save({"a": [2.5], **other}, "other.parquet")]
    with pytest.raises(rf.DataError, match=problem) as caught:
        rf.read_parquet(paths)
    assert (caught.value.path, caught.value.column) == (str(paths[1]), "b")
    assert decoded(rf.read_parquet(paths, drop=["b"])) == {"a": [1.5, 2.5]}


def test_partition_folders_are_columns(tmp_path):
    table, root = pa.table({"v": [1.5, 2.5, 3.5], "year": [2023, 2024, 2024]}), tmp_path / "run=7"
    table = table.append_column("city", [["São Paulo", "a/b", None]])
    pq.write_to_dataset(table, root, partition_cols=["year", "city"])
    data = rf.read_parquet(root)
    assert sorted(data.records(range(3)), key=lambda record: record["v"]) == table.to_pylist()
    assert sorted(zip(*decoded(data).values(), strict=True)) == [tuple(r.values()) for r in table.to_pylist()]
    assert decoded(rf.read_parquet(root / "year=2023")).keys() == {"v", "city"}
    assert decoded(rf.read_parquet(root / "year=2023", like=data))["year"] == [2023]


def test_a_bad_row_is_named_by_file_and_row(save):
    paths = [save({"x": [1.0], "y": [0.5]}), save({"x": [1.0, 2.0], "y": [0.5, None]}, "other.parquet")]
    with pytest.raises(rf.DataError, match="label is missing") as caught:
        rf.read_parquet(paths, label="y")
    assert (caught.value.path, caught.value.row, caught.value.line) == (str(paths[1]), 1, None)


def test_what_is_not_parquet_is_refused(save, write):
    whole = save({"a": [1.5]}).read_bytes()
    for content, problem in [(b"", "empty"), (b"a,b\n1,2\n", "not a Parquet"), (whole[:-9], "cut short")]:
        with pytest.raises(rf.DataError, match=problem):
            rf.read_parquet(write(content, "bad.parquet"))
    with pytest.raises(rf.DataError, match="no rows"):
        rf.read_parquet(save({"a": pa.array([], pa.int8())}))


def test_a_sorted_file_with_large_groups_warns_and_shuffles_once_cached(save):
    data = rf.read_parquet(save({"v": np.arange(40_000) + 0.5}, row_group_size=10_000))
    with pytest.warns(rf.DataWarning, match=r"cache\(\)"):
        next(iter(rf.Loader(data, 256, shuffle=True, window=40_000)))
    batch = next(iter(rf.Loader(data.cache(), 256, shuffle="full")))
    assert (batch // 10_000).unique().tolist() == [0, 1, 2, 3]


def test_a_changed_file_is_noticed(save):
    data = rf.read_parquet(save({"a": [1.5, 2.5]}))
    assert data[0].item() == 1.5
    save({"a": [7.5, 8.5, 9.5]})
    with pytest.raises(rf.DataError, match="changed"):
        data[1]


@pytest.mark.parametrize("group_rows", [70, 1300, 20_000])
def test_any_rows_come_right_whatever_the_size_of_groups(save, decoded_rows, group_rows):
    data = rf.read_parquet(save({"v": np.arange(20_000) + 0.5}, row_group_size=group_rows))
    random = np.random.default_rng(0)
    for count in (1, 50, 3000, 3000, 30_000):
        rows = random.integers(random.integers(10_000), 20_000, count)
        assert decoded(pickle.loads(pickle.dumps(data)).subset(rows))["v"] == (rows + 0.5).tolist()
        assert data.subset(rows).column("v").tolist() == (rows + 0.5).tolist()
    assert max(decoded_rows) <= 500


@pytest.mark.parametrize("options", [{}, {"max_categories": 5}, {"na_values": ["c 1"], "one_hot": True}])
def test_coded_text_in_a_long_group_reads_as_a_csv_does(save, write, decoded_rows, monkeypatch, options):
    monkeypatch.setattr(arrow_table, "SLAB_BYTES", 1000)
    random = np.random.default_rng(0)
    words = random.choice(
        ["c 1", " c 1", "e\u0301", "é", "", "x" * 40, "NA", "7", "a", "b", None], 6000
    ).tolist()
    columns = {
        "c": words,
        "n": random.integers(-2, 1100, 6000).tolist(),
        "y": random.integers(0, 3, 6000).tolist(),
    }
    text = "c,n,y\n" + "".join(f"{c or ''},{n},{y}\n" for c, n, y in zip(*columns.values(), strict=True))
    parts = [
        read(path, label="y", categorical=["c", "n"], **options).split(0.9, 0.1)[0]
        for read, path in ((rf.read_parquet, save(columns)), (rf.read_csv, write(text)))
    ]
    assert parts[0].schema == parts[1].schema
    torch.testing.assert_close(*(next(iter(rf.Loader(part, len(part)))) for part in parts))


def test_one_huge_group_that_is_mixed_is_not_decoded_again_for_each_window(save, decoded_rows):
    data = rf.read_parquet(save({"v": np.random.default_rng(0).permutation(60_000) + 0.5}))
    decoded_rows.clear()
    epoch = torch.cat(list(rf.Loader(data, 1000, shuffle=True, window=4 * 3000, threads=1)))
    assert epoch.flatten().sort().values.tolist() == (np.arange(60_000) + 0.5).tolist()
    assert sum(decoded_rows) == 60_000


def test_opening_again_and_single_rows_reuse_what_was_decoded(save, decoded_rows):
    path = save({"v": np.arange(5000) + 0.5}, row_group_size=2500)
    rf.read_parquet(path)
    decoded_rows.clear()
    data = rf.read_parquet(path)
    assert not decoded_rows
    for _ in range(3):
        decoded_rows.clear()
        for row in np.random.default_rng(0).integers(0, 5000, 50).tolist():
            assert data[row].item() == row + 0.5
    assert not decoded_rows


def test_scattered_reads_beyond_what_is_kept_warn(save, decoded_rows, monkeypatch):
    monkeypatch.setattr(row_groups, "KEPT_BYTES", 10_000)
    values = np.random.default_rng(0).permutation(20_000) + 0.5
    data = rf.read_parquet(save({"v": values}))
    with pytest.warns(rf.DataWarning, match=r"data\.cache\(\)"):
        assert [data[row].item() for row in (19_000, 3) * 8] == [values[19_000], values[3]] * 8


def test_text_and_packing(save):
    path = save({"body": ["ab", "ba", None], "y": [0, 1, 0]})
    data = rf.read_parquet(path, text="body", label="y", tokenizer="char")
    assert data[0][0]["input_ids"].tolist() == data[1][0]["input_ids"].tolist()[::-1]
    x, y = next(iter(rf.read_parquet(path, text="body", drop=["y"], tokenizer="char", pack=3)))
    assert (x["input_ids"] if isinstance(x, dict) else x)[1:].tolist() == y[:-1].tolist()


def plain_value(record, name):
    for step in name.replace("[", ".").replace("]", "").split("."):
        record = record and (record.get(step) if isinstance(record, dict) else record[int(step)])
    return record.decode() if isinstance(record, bytes) else record


def test_real_files_agree_with_pyarrow(real_data):
    features = {"list_columns": ["int64_list[0]"], "nulls.snappy": ["b_struct"]}
    paths = sorted((real_data / "parquet").glob("*.parquet"))
    assert paths
    for path in paths:
        data = rf.read_parquet(path, features=features.get(path.stem), missing="nan")
        records = pq.read_table(path).to_pylist()
        for ours, theirs in zip(data.records(range(len(data))), records, strict=True):
            assert ours == theirs or repr(ours) == repr(theirs)  # NaN differs from itself
        origins = {column.name: column.origin for column in data.schema.numbers if column.date_format}
        for name, cells in decoded(data).items():
            expected = [plain_value(record, name) for record in records]
            if name in origins:
                times = [datetime.strptime(at, "%m/%d/%y") if isinstance(at, str) else at for at in expected]
                expected = [(at - datetime(1970, 1, 1)) / timedelta(days=1) - origins[name] for at in times]
                assert cells == pytest.approx(expected, rel=1e-6, abs=1e-9), (path, name)
            else:
                assert cells == (as_float32(expected) if name in data.schema.numeric else expected), (
                    path,
                    name,
                )
