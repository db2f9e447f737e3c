"""Whatever the writer, any rows have the bytes that were written, and cost little more than those."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from rowfeed import _core
from rowfeed.storage.file import File
from tests.formats.arrow.media.writing import PAGES, WRITERS, arrow, as_files, parquet, picture, read
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
ONE_PAGE = {"row_group_size": None, "use_dictionary": False, "data_page_size": 1 << 30}


def assorted(count, most, seed=0):
    """Noise, repeats that pack well, empty values, nulls, and values that come again."""
    random, values = np.random.default_rng(seed), []
    for kind, size in zip(random.integers(0, 8, count), random.integers(1, most, count), strict=True):
        again = values[len(values) // 2] if values else b""
        values.append([None, b"", again, (random.bytes(7) * size)[:size], *[random.bytes(size)] * 4][kind])
    return values


def cells_of(data, rows):
    parts = data.source.table.cells(np.asarray(rows), [0])
    return [cell for part in parts for cell in part.values(0)]


def check_any_rows(place, values, requests=6):
    data, random = read(place, image="image"), np.random.default_rng(0)
    for rows in [*np.sort(random.integers(0, len(values), (requests, 5))), range(len(values))]:
        assert [cell.read() for cell in cells_of(data, rows)] == [values[row] for row in rows]


@pytest.fixture
def reads(monkeypatch):
    counts, read_ranges = [], File.read_ranges

    def counting(file, offsets, lengths, out=None):
        counts.append(int(np.sum(lengths)))
        return read_ranges(file, offsets, lengths, out)

    monkeypatch.setattr(File, "read_ranges", counting)
    return counts


@pytest.mark.parametrize("writer", WRITERS)
def test_any_rows(writer, tmp_path):
    values = assorted(60, 50_000)
    check_any_rows(WRITERS[writer](pa.table({"image": values}), tmp_path), values)


def test_encodings_that_are_left_to_pyarrow(tmp_path):
    values = assorted(60, 5000)
    write = parquet(use_dictionary=False, column_encoding={"image": "DELTA_LENGTH_BYTE_ARRAY"})
    check_any_rows(write(pa.table({"image": values}), tmp_path), values)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_column_that_cannot_have_nulls(version, tmp_path):
    values = [one or b"" for one in assorted(60, 5000)]
    table = pa.table([values], pa.schema([pa.field("image", pa.binary(), nullable=False)]))
    check_any_rows(parquet(data_page_version=version, **PAGES)(table, tmp_path), values)


@pytest.mark.long
@pytest.mark.parametrize(
    "write",
    [
        *(parquet(compression=codec, **ONE_PAGE) for codec in ("none", "snappy", "zstd", "lz4")),
        parquet(row_group_size=None, dictionary_pagesize_limit=1 << 30),
        arrow(pa.ipc.new_file, "lz4"),
    ],
    ids=["none", "snappy", "zstd", "lz4", "dictionary", "arrow"],
)
def test_long_pages(write, tmp_path):
    values = assorted(24, 4_000_000, seed=1)
    assert sum(map(len, filter(None, values[:17]))) > 16 << 20
    place = write(pa.table({"image": values}), tmp_path)
    check_any_rows(place, values, requests=2)
    check_any_rows(place, values, requests=1)  # with what the cache has


def test_a_long_value_is_handed_on_unread(tmp_path, reads):
    values = [np.random.default_rng(seed).bytes(3 << 20) for seed in range(2)]
    data = read(parquet(compression="none", **ONE_PAGE)(pa.table({"image": values}), tmp_path), image="image")
    reads.clear()
    (cell,) = cells_of(data, [1])
    assert cell.content.read(1000, 10).tobytes() == values[1][1000:1010]
    assert sum(reads) < 20_000


def test_snappy_blocks_that_need_each_other_are_refused():
    literal, copy = b"\x0cabcd", b"\x01\x04"  # four bytes, and four from four before
    stored = np.frombuffer(literal + copy + literal[:3], np.uint8)
    assert _core.snappy_blocks(stored, 8, 12).tolist() == [7]
    with pytest.raises(ValueError, match="not apart"):
        _core.snappy_blocks(stored, 4, 12)


@pytest.fixture(scope="module")
def large():
    contents = [picture(seed, 180) for seed in range(80)]
    return pa.table({"image": as_files(contents), "label": np.arange(80) // 20})


@pytest.mark.long
@pytest.mark.parametrize("writer", ["pyarrow", "plain pages", "polars", "arrow file", "arrow stream"])
def test_opening_fetches_no_pictures_and_a_row_fetches_its_own(writer, large, tmp_path):
    path = WRITERS[writer](large, tmp_path)
    with FaultyServer(tmp_path) as server:
        for options in ({"image": "image", "streaming": True}, {"features": "label"}, {"image": "image"}):
            server.bytes_sent = 0
            data = read(server.url(path.name), **options)
            assert server.bytes_sent < path.stat().st_size / 10
        assert [cell.read() for cell in cells_of(data, range(80))] == large["image"].flatten()[0].to_pylist()
        server.bytes_sent = 0
        cells_of(data, [3, 70])
        assert server.bytes_sent < 600_000


def test_a_stream_fetches_small_pages_once(large, tmp_path):
    path = WRITERS["plain pages"](large, tmp_path)
    with FaultyServer(tmp_path) as server:
        stream = read(server.url(path.name), image="image", label="label", size=8, streaming=True)
        assert sum(len(y) for _, y in rf.Loader(stream, 16)) == 80
        assert server.bytes_sent < 1.3 * path.stat().st_size


@pytest.fixture(scope="module")
def sorted_table():
    values = [picture(0) + seed.to_bytes(4) + bytes(70_000) for seed in range(1000)]
    return pa.table({"image": values, "label": np.arange(1000) // 100})


def test_a_long_page_of_zstd_is_shuffled_in_small_blocks(sorted_table, tmp_path):
    path = parquet(compression="zstd", **ONE_PAGE)(sorted_table, tmp_path)
    with warnings.catch_warnings(action="error", category=rf.DataWarning):
        _, y = next(iter(rf.Loader(read(path, image="image", label="label"), 64, shuffle=True)))
    assert len(y.unique()) == 10
    with FaultyServer(tmp_path) as server, pytest.warns(rf.DataWarning, match="streaming=True"):
        read(server.url(path.name), image="image", label="label")


@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_a_stream_of_one_sorted_group_is_well_mixed(codec, sorted_table, tmp_path):
    path = parquet(compression=codec, **ONE_PAGE)(sorted_table, tmp_path)
    stream = read(path, image="image", label="label", size=8, streaming=True)
    with warnings.catch_warnings(action="error", category=rf.DataWarning):
        _, y = next(iter(rf.Loader(stream, 64, shuffle=True)))
    assert len(y.unique()) >= 9


def test_a_long_page_of_gzip_is_said_to_be_poorly_mixed(sorted_table, tmp_path):
    path = parquet(compression="gzip", compression_level=1, **ONE_PAGE)(sorted_table, tmp_path)
    with pytest.warns(rf.DataWarning, match="poorly mixed"):
        next(iter(rf.Loader(read(path, image="image", label="label", size=256), 4, shuffle=True)))


def test_scattered_rows_decode_no_group_of_the_other_columns(tmp_path, monkeypatch):
    table = pa.table({"image": as_files([picture(1)] * 300), "label": np.arange(300) % 7})
    data = read(parquet(row_group_size=10)(table, tmp_path), image="image", label="label", size=8)
    for row in range(12):
        data[row]
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", None)
    with warnings.catch_warnings(action="error"):
        assert [data[row][1].item() for row in range(0, 300, 13)] == [row % 7 for row in range(0, 300, 13)]


def test_a_wrong_checksum_is_found(tmp_path):
    write = parquet(write_page_checksum=True, write_statistics=False)
    path = write(pa.table({"image": (values := [picture(1)] * 9)}), tmp_path)
    content = bytearray(path.read_bytes())
    content[content.index(values[0][100:130])] ^= 1
    path.write_bytes(content)
    with pytest.raises(rf.DataError, match=r"a\.parquet.*checksum"):
        cells_of(read(path, image="image"), range(9))


@pytest.mark.long
@pytest.mark.parametrize(
    "writer", ["pyarrow", "plain pages", "zstd", "arrow stream", "arrow lz4", "arrow views"]
)
def test_damage_is_an_error_that_names_the_file(writer, tmp_path):
    path = WRITERS[writer](pa.table({"image": as_files(assorted(20, 30))}), tmp_path)
    whole, random, errors = path.read_bytes(), np.random.default_rng(0), 0
    for number in range(20):
        content = bytearray(whole)
        content[random.integers(len(content))] = random.choice([0, 127, 255])
        (damaged := path.with_stem(str(number))).write_bytes(content)
        try:
            cells_of(read(damaged, image=0), range(20))
        except rf.DataError as error:
            errors += 1
            assert damaged.name in str(error)
    assert errors
