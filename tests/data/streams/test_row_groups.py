"""Parquet and Arrow with `streaming=True`. `test_stream_contract.py` has what all streams share."""

import itertools
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import rowfeed as rf
from rowfeed.formats.arrow import row_groups, sample
from rowfeed.formats.parquet.format import ParquetFormat
from tests.sources import rows_of
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("ignore:.*(process group|holds only):rowfeed.DataWarning")
ROWS = np.arange(60_000)


@pytest.fixture
def save(tmp_path):
    def save_table(name="a.parquet", groups=None, **columns):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns or {"x": ROWS + 0.0, "y": ROWS % 2}), tmp_path / name, groups)
        return tmp_path / name

    return save_table


@pytest.fixture
def decoded_rows(monkeypatch):
    """The size of each slab that is decoded. Slabs and the sample are made small."""
    sizes, slabs = [], ParquetFormat.slabs

    def counting(*arguments):
        for slab in slabs(*arguments):
            sizes.append(len(slab))
            yield slab

    monkeypatch.setattr(row_groups, "MOST_SLAB_ROWS", 500)
    monkeypatch.setattr(sample, "SAMPLE_BYTES", 8000)
    monkeypatch.setattr(ParquetFormat, "slabs", counting)
    return sizes


def stream_of(path, **options):
    return rf.read_parquet(path, label="y", streaming=True, **options)


def test_small_files_give_the_schema_and_batches_of_a_scan(save, tmp_path):
    for year, kind in ((2023, pa.int32()), (2024, pa.float64())):
        save(
            f"year={year}/a.parquet",
            7,
            n=pa.array([None if row % 5 == 0 else row for row in range(40)], kind),
            city=[f"c{row % 3}{year}" for row in range(40)],
            user=[{"xy": [row, 0.5]} for row in range(40)],
            day=np.arange(40).astype("datetime64[D]").astype("datetime64[ms]"),
            y=["no", "yes"] * 20,
        )
    stream, data = (
        stream_of(tmp_path, standardize=True),
        rf.read_parquet(tmp_path, label="y", standardize=True),
    )
    assert stream.schema.difference(data.schema) is None
    torch.testing.assert_close(
        list(rf.Loader(pickle.loads(pickle.dumps(stream)), 9)), list(rf.Loader(data, 9))
    )


@pytest.mark.parametrize("groups", [None, 500])
def test_the_first_batch_needs_no_scan_and_no_cache(save, decoded_rows, cache_folder, groups):
    rows = np.random.default_rng(0).permutation(ROWS)
    stream = stream_of(save(groups=groups, x=rows + 0.0, y=rows + 0.5))
    next(iter(rf.Loader(stream, 100, shuffle=True, window=8 * 3000, threads=1)))
    assert sum(decoded_rows) < len(ROWS) / 2
    assert not [path for path in cache_folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("groups", [None, 20_000])
def test_a_long_group_is_decoded_once_however_many_windows_it_fills(save, decoded_rows, groups):
    stream = stream_of(save(groups=groups))
    decoded_rows.clear()
    assert sorted(rows_of(rf.Loader(stream, 1000, shuffle=True, window=12 * 7500))) == ROWS.tolist()
    assert sum(decoded_rows) <= len(ROWS) + 1000


@pytest.mark.parametrize("groups", [None, 9000, 300])
def test_ranks_get_equal_shares_however_few_the_groups(save, groups):
    stream = stream_of(save(groups=groups))
    shares = [rows_of(rf.Loader(stream, 4096, shuffle=True, rank=rank, world_size=4)) for rank in range(4)]
    assert [len(share) for share in shares] == [15_000] * 4
    assert sorted(itertools.chain(*shares)) == ROWS.tolist()


@pytest.mark.parametrize("groups", [None, 25_000, 1000])
def test_a_sorted_file_shows_all_its_classes(save, decoded_rows, groups):
    stream = stream_of(save(groups=groups, x=ROWS + 0.0, y=np.array([*"abcdefghij"])[ROWS // 6000]))
    assert stream.schema.classes == [*"abcdefghij"]
    assert all((y == x[:, 0] // 6000).all() for x, y in rf.Loader(stream, 5000))


def test_few_groups_in_a_window_are_warned_of_unless_the_rows_are_mixed(save, recwarn):
    mixed = save("mixed.parquet", 5000, x=np.random.default_rng(0).permutation(ROWS) + 0.0, y=ROWS % 2)
    next(iter(rf.Loader(stream_of(mixed), shuffle=True, window=12 * 5000)))
    assert not recwarn
    with pytest.warns(rf.DataWarning, match="holds only 1 row group"):
        next(iter(rf.Loader(stream_of(save(groups=5000)), shuffle=True, window=12 * 5000)))


def test_a_narrow_sample_that_looks_mixed_does_not_silence_the_warning(save, decoded_rows):
    x = np.random.default_rng(0).normal(ROWS // 30_000 * 9)
    with pytest.warns(rf.DataWarning, match="holds only 1 row group"):
        next(iter(rf.Loader(stream_of(save(x=x, y=ROWS % 2)), shuffle=True, window=12 * 5000)))


@pytest.mark.parametrize("like", [False, True])
def test_a_file_that_only_its_label_shows_to_be_sorted_is_mixed(tmp_path, decoded_rows, like):
    table = pa.table({"x": np.random.default_rng(0).random(len(ROWS)), "y": ROWS // 6000})
    pq.write_table(table, path := tmp_path / "a.parquet", data_page_size=1, write_batch_size=20_000)
    stream = rf.read_parquet(path, like=stream_of(path), streaming=True) if like else stream_of(path)
    assert {len(y.unique()) for _, y in rf.Loader(stream, 500, shuffle=True, window=12 * 55_000)} == {10}


def test_a_late_bad_row_is_named_or_skipped(save, decoded_rows):
    paths = [save(), save("b.parquet", x=[0.0] * 50_000 + [np.inf], y=[0] * 50_001)]
    with pytest.raises(rf.DataError, match="infinite") as caught:
        list(rf.Loader(stream_of(paths), 5000))
    assert (caught.value.path, caught.value.row) == (str(paths[1]), 50_000)
    stream = stream_of(paths, on_error="skip")
    with pytest.warns(rf.DataWarning, match="Skipped 1 bad row"):
        assert len(rows_of(rf.Loader(stream, 5000, shuffle=True))) == 110_000
    assert [(bad.path, bad.row) for bad in stream.bad_rows] == [(str(paths[1]), 50_000)]


def test_text_is_packed_as_it_is_without_streaming(save):
    path = save(groups=3, text=["one two three", "four", "five six"] * 5)
    blocks = (rf.read_parquet(path, text="text", pack=4, streaming=streaming) for streaming in (True, False))
    torch.testing.assert_close(*(list(rf.Loader(data, 2)) for data in blocks))


def test_a_url_gives_the_same_order(save, tmp_path):
    near = stream_of(save(groups=7000))
    with FaultyServer(tmp_path) as server:
        far = stream_of(server.url("a.parquet"))
        orders = [rows_of(rf.Loader(data, 5000, shuffle=True, window=12 * 16_000)) for data in (near, far)]
    assert orders[0] == orders[1]


def test_like_and_transform_reach_a_stream(save):
    train = rf.read_parquet(save(x=[1.0, 3.0], y=["a", "b"]), label="y", standardize=True)
    path = save("b.parquet", x=[5.0, 0.0], y=["b", "b"])
    ((x, y),) = rf.Loader(rf.read_parquet(path, like=train, transform=torch.neg, streaming=True))
    assert (x.flatten().tolist(), y.tolist()) == ([-3, 2], [1, 1])
