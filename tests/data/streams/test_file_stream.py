import csv
import gzip
import io
import itertools
import json
import os
import sys
import threading
import warnings
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.data.streams.lines import opening as file_stream
from rowfeed.formats.lines import ranges as line_ranges
from rowfeed.storage.local import LocalFile
from tests.sources import rows_of
from tests.storage.http_server import FaultyServer

pytestmark = pytest.mark.filterwarnings("ignore:.*(process group|holds only):rowfeed.DataWarning")
needs_fifo = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="named pipes are POSIX's")

STORED_STATES = Path(__file__).with_name("stream_states.json")
PACKINGS = pytest.mark.parametrize("pack", [bytes, gzip.compress])


def table(count, end="\n", changed=None, label=lambda row: row % 2):
    rows = {row: f"{row},{'x' * 20},{label(row)}" for row in range(count)} | (changed or {})
    return end.join(["x0,note,y", *rows.values(), ""]).encode()


def stream_of(path, **options):
    return rf.read_csv(path, **{"label": "y", "features": ["x0"], "streaming": True, **options})


def shares(stream, count, **options):
    return [rows_of(rf.Loader(stream, 64, rank=rank, world_size=count, **options)) for rank in range(count)]


@pytest.fixture
def as_if_huge(monkeypatch):
    monkeypatch.setattr(file_stream, "EXACT_BYTES", 0)


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read_into = [], LocalFile._read_into

    def counting(file, offsets, lengths, out):
        sizes.append(int(lengths.sum()))
        return read_into(file, offsets, lengths, out)

    monkeypatch.setattr(LocalFile, "_read_into", counting)
    return sizes


notes = st.lists(st.sampled_from(["a", '"', ",", "\n", "\r\n", "\n7,b,1\n", " ", "é"]), max_size=6).map(
    "".join
)


@settings(max_examples=40)
@given(
    st.lists(notes, min_size=4, max_size=25), st.sampled_from(["\n", "\r\n"]), st.integers(1, 60), st.data()
)
def test_any_cut_gives_the_rows_that_python_finds(tmp_path_factory, notes, end, block_size, data):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([["x0", "note", "y"], *([row, note, row % 2] for row, note in enumerate(notes))])
    content = text.getvalue().removesuffix(data.draw(st.sampled_from(["", end]))).encode()
    path = tmp_path_factory.mktemp("cuts") / "rows.csv"
    path.write_bytes(data.draw(st.sampled_from([bytes, gzip.compress]))(content))
    stream = stream_of(path, sep=",", quote='"')
    rows = shares(stream, 3, shuffle=data.draw(st.booleans()), block_size=block_size)
    assert sorted(itertools.chain(*rows)) == list(range(len(notes)))


def with_a_late_quoted_field(lines):
    return table(8000, changed={6000: '6000,"' + "1,looks like a row,1\n" * lines + '",0'})


def test_a_long_quoted_field_that_the_sample_lacks_is_never_cut(write):
    stream = stream_of(write(with_a_late_quoted_field(5000)))
    assert sorted(itertools.chain(*shares(stream, 2, shuffle=True))) == list(range(8000))


def test_a_huge_file_is_cut_rightly_round_a_short_quoted_field(write, as_if_huge):
    stream = stream_of(write(with_a_late_quoted_field(300)))
    assert sorted(itertools.chain(*shares(stream, 2, shuffle=True))) == list(range(8000))


@pytest.mark.parametrize(
    "field",
    [
        "1,looks like a row,1\n" * 1500,
        "1,looks like a row,1\n" * 1500 + "the end",
        "Some prose, at last.\nAnd more of it\n" * 9000,
        "Prose with the line ends of an old Mac\r" * 9000,
        "a line longer than the look back " * 400 + "\n7,a,1",
    ],
    ids=["rows", "rows and text", "prose", "CR", "long line"],
)
def test_a_huge_file_is_cut_rightly_round_a_long_quoted_field(write, as_if_huge, field):
    stream = stream_of(write(table(8000, changed={6000: f'6000,"{field}",0'})))
    rows = shares(stream, 12, shuffle=True, block_size=32 << 10)
    assert sorted(itertools.chain(*rows)) == list(range(8000))


@pytest.mark.long
@settings(max_examples=60)
@given(st.lists(notes, min_size=4, max_size=25), st.sampled_from(["\n", "\r\n"]), st.integers(1, 60))
def test_a_cut_without_a_scan_looks_back_as_far_as_it_must(tmp_path_factory, notes, end, block_size):
    text = io.StringIO()
    csv.writer(text, lineterminator=end).writerows([row, note, row % 2] for row, note in enumerate(notes))
    path = tmp_path_factory.mktemp("cuts") / "rows.csv"
    path.write_bytes(f"x0,note,y{end}{text.getvalue()}".encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_stream, "EXACT_BYTES", 0)
        patch.setattr(file_stream, "_has_quoted_line_break", lambda form, head: False)
        patch.setattr(line_ranges, "_LOOK_BACK_BYTES", 12)
        stream = stream_of(path, sep=",", quote='"', classes=[0, 1])
        rows = shares(stream, 3, shuffle=True, block_size=block_size)
    assert sorted(itertools.chain(*rows)) == list(range(len(notes)))


def test_a_huge_file_is_refused_where_no_cut_can_be_told(write, as_if_huge):
    with pytest.raises(rf.DataError, match="cannot be cut without a scan"):
        shares(
            stream_of(write(with_a_late_quoted_field(10_000))),
            1,
            block_size=1 << 12,
            shuffle=True,
            window=1 << 14,
        )


def test_a_huge_file_that_starts_with_quoted_line_breaks_is_read_in_order(write, as_if_huge):
    stream = stream_of(write(table(500, changed={2: '2,"' + "1,a,1\n" * 5000 + '",0'})))
    assert sorted(itertools.chain(*shares(stream, 3, shuffle=True))) == list(range(500))


def test_a_start_and_a_resume_read_little_and_cache_nothing(write, as_if_huge, bytes_read, cache_folder):
    path = write(table(1000) + table(1000).partition(b"\n")[2] * 800)
    loader, resumed = (rf.Loader(stream_of(path), 1000, shuffle=True, window=1 << 19) for _ in range(2))
    assert sum(bytes_read) < path.stat().st_size / 2
    list(itertools.islice(loader, 600))
    resumed.load_state_dict(loader.state_dict())
    bytes_read.clear()
    next(iter(resumed))
    assert sum(bytes_read) < path.stat().st_size / 5
    assert not list(cache_folder.iterdir())


def test_a_sorted_file_shows_every_class_and_mixes_them(write):
    stream = stream_of(write(table(150_000, label=lambda row: f"class{row // 15_000}")))
    assert len(stream.schema.classes) == 10
    for _, y in itertools.islice(rf.Loader(stream, 500, shuffle=True, window=1 << 19), 0, None, 20):
        assert y.bincount(minlength=10).min() > 10


def test_a_stream_encodes_as_a_data_set_does(write):
    path = write("a;kind;y\r\n" + "".join(f"{row}.5;k{row % 5};{'ny'[row % 2]}\r\n" for row in range(9000)))
    data = rf.read_csv(path, label="y", standardize=True)
    for stream in (
        rf.read_csv(path, like=data, streaming=True),
        rf.read_csv(path, label="y", standardize=True, streaming=True),
    ):
        ((x, y),), (expected, labels) = rf.Loader(stream, 9000), data[:]
        assert torch.allclose(x["numeric"], expected["numeric"], atol=1e-5)
        assert torch.equal(x["categorical"], expected["categorical"])
        assert torch.equal(y, labels)


@PACKINGS
def test_later_files_may_be_empty_or_order_their_columns_differently(write, pack):
    contents = [b"x0,y\n0,0\n1,1\n2,0\n3,1", b"", b"x0,y\n", b"\xef\xbb\xbfy,x0\n0,4\n1,5\n"]
    paths = [write(content and pack(content), f"{number}.csv") for number, content in enumerate(contents)]
    assert rows_of(rf.Loader(stream_of(paths))) == list(range(6))


def test_another_encoding_is_read_in_place(write, cache_folder):
    stream = rf.read_text(
        write("你好\n世界\n".encode("gbk"), "a.txt"), tokenizer=None, encoding="gbk", streaming=True
    )
    assert list(stream) == ["你好", "世界"]
    assert not list(cache_folder.iterdir())


def test_text_samples_are_padded_by_a_stock_loader(write):
    stream = rf.read_text(
        write("".join(f"{'ab' * (1 + row % 37)}\t{row % 2}\n" for row in range(100)), "a.txt"),
        label=-1,
        tokenizer="char",
        streaming=True,
    )
    for (x, y), (expected, labels) in zip(DataLoader(stream, 24), rf.Loader(stream, 24), strict=True):
        assert all(torch.equal(x[key], expected[key]) for key in expected)
        assert torch.equal(y, labels)


def test_compressed_files_are_interleaved_and_the_buffer_is_owned_up_to(write):
    paths = [write(gzip.compress(table(2000, label=lambda _, n=n: n)), f"{n}.csv.gz") for n in range(4)]
    with pytest.warns(rf.DataWarning, match="within a buffer.*leave streaming= out"):
        _, y = next(iter(rf.Loader(stream_of(paths), 200, shuffle=True, window=12_000)))
    assert y.bincount().min() > 25


def test_compressed_files_of_like_size_are_dealt_whole(write):
    paths = [write(gzip.compress(table(900, label=lambda _, n=n: n)), f"{n}.csv.gz") for n in range(4)]
    for rank in range(2):
        ((_, y),) = rf.Loader(stream_of(paths), 9000, rank=rank, world_size=2)
        assert y.unique(return_counts=True)[1].tolist() == [900, 900]


@PACKINGS
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.filterwarnings("ignore:.*within a buffer")
def test_a_late_bad_row_is_raised_with_its_line_when_reached(write, pack, end):
    stream = stream_of(write(pack(table(9000, end, {7000: "n.a.,x,0"}))))
    for options in ({}, {"shuffle": True}, {"block_size": 1001, "shuffle": True, "window": 9000}):
        with pytest.raises(rf.DataError, match=r'"n\.a\."[\s\S]*on_error="skip"') as caught:
            list(rf.Loader(stream, 500, **options))
        assert (caught.value.line, caught.value.column) == (7002, "x0")


def test_a_label_that_the_sample_lacks_names_the_remedy(write):
    path = write(gzip.compress(table(90_000, label=lambda row: "abc"[row // 40_000]), compresslevel=1))
    with pytest.raises(rf.DataError, match=r'line 80002.*"c".*\nPass classes='):
        list(rf.Loader(stream_of(path), 5000))
    assert len(list(rf.Loader(stream_of(path, classes=["a", "b", "c"]), 5000))) == 18


@PACKINGS
def test_a_url_streams(write, pack, tmp_path):
    write(pack(table(3000)))
    with FaultyServer(tmp_path) as server:
        rows = shares(stream_of(server.url("data.csv")), 2, shuffle=True, block_size=8192)
    assert sorted(itertools.chain(*rows)) == list(range(3000))


def test_a_bad_row_among_the_first_is_raised_at_once(write):
    with pytest.raises(rf.DataError, match="line 5: expected 3 fields"):
        stream_of(write(table(200, changed={3: "3,x"})))


@PACKINGS
def test_skipped_rows_are_counted_and_listed_once(write, pack):
    with warnings.catch_warnings(action="error"):
        stream = stream_of(write(pack(table(9000, changed={9: "9", 7000: "n.a.,x,0"}))), on_error="skip")
    for _ in range(2):
        with pytest.warns(rf.DataWarning, match="Skipped 2 bad rows of 9,000"):
            assert rows_of(rf.Loader(stream, 500)) == [row for row in range(9000) if row not in (9, 7000)]
    assert [(row.line, row.column) for row in stream.bad_rows] == [(11, None), (7002, "x0")]


@pytest.mark.filterwarnings("ignore:Skipped")
def test_too_many_skipped_rows_are_an_error(write):
    stream = stream_of(write(table(1000, changed=dict.fromkeys(range(900, 1000), "short"))), on_error="skip")
    with pytest.raises(rf.DataError, match=r"100 of 1,000 rows are bad.*max_bad_fraction"):
        list(rf.Loader(stream))


@PACKINGS
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"1,caf\xe9,0\n", "encoding="),
        (b"1," + b"x" * 300_000 + b",0\n", "max_row_bytes="),
        (b'1,"open,0\n', "quote"),
    ],
    ids=["encoding", "long", "open quote"],
)
def test_what_cannot_be_skipped_is_raised_with_its_line(write, pack, row, message):
    path = write(pack(table(9000) + row + b"1,x,0\n" * 9))
    with pytest.raises(rf.DataError, match=message) as caught:
        list(rf.Loader(stream_of(path, on_error="skip", max_row_bytes=100_000), 5000))
    assert caught.value.line == 9002


def test_an_empty_file_is_refused(write):
    with pytest.raises(rf.DataError, match="empty"):
        stream_of(write(""))


@pytest.fixture
def pipe(tmp_path):
    """`pipe(*pieces)` gives a named pipe into which they are written. An event among them is waited for."""
    path, writers = tmp_path / "pipe.csv", []

    def write_pieces(pieces):
        with open(path, "wb", buffering=0) as end:
            for piece in pieces:
                if isinstance(piece, bytes):
                    end.write(piece)
                elif not piece.wait(20):
                    return

    def start(*pieces):
        if not writers:
            os.mkfifo(path)
        writers.append(threading.Thread(target=write_pieces, args=[pieces], daemon=True))
        writers[-1].start()
        return path

    return start


@needs_fifo
@PACKINGS
def test_a_pipe_gives_its_rows_once(pipe, pack):
    loader = rf.Loader(stream_of(pipe(pack(table(100_000)))), 1000)
    assert rows_of(loader) == list(range(100_000))
    with pytest.raises(rf.DataError, match="only once"):
        list(loader)


@needs_fifo
def test_a_live_pipe_gives_batches_before_its_writer_ends(pipe):
    go_on = threading.Event()
    batches = iter(rf.Loader(stream_of(pipe(table(100), go_on, b"100,x,0\n")), 50))
    assert rows_of(itertools.islice(batches, 2)) == list(range(100))
    go_on.set()
    assert rows_of(batches) == [100]


@needs_fifo
@pytest.mark.filterwarnings("ignore:.*within a buffer")
@pytest.mark.parametrize("options", [{}, {"shuffle": True, "window": 3000}])
def test_a_pipe_resumes_when_the_same_bytes_come_again(pipe, options):
    loader = rf.Loader(stream_of(pipe(table(2000))), 100, **options)
    batches = iter(loader)
    list(itertools.islice(batches, 7))
    state, rest = loader.state_dict(), rows_of(batches)
    resumed = rf.Loader(stream_of(pipe(table(2000))), 100, **options)
    resumed.load_state_dict(state)
    assert rows_of(resumed) == rest


@pytest.mark.filterwarnings("ignore:.*fork")
def test_standard_input_is_read_by_one_worker_and_once(write, monkeypatch):
    with open(write(table(300))) as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        stream = stream_of("-")
    with pytest.raises(rf.DataError, match="ranks cannot share a pipe"):
        list(rf.Loader(stream, rank=0, world_size=2))
    if sys.platform == "linux":
        assert rows_of(DataLoader(stream, 32, num_workers=2, multiprocessing_context="fork")) == list(
            range(300)
        )
        with pytest.raises(rf.DataError, match="only once"):
            list(stream)


def stored_loaders(write):
    plain = stream_of(write(table(400)))
    packed = stream_of(write(table(400).decode().encode("utf-16-le"), "wide.csv"), encoding="utf-16-le")
    generated = rf.from_generator(lambda: ((torch.tensor([row + 0.0]), 0) for row in range(400)))
    data = rf.read_csv(write(table(400), "scanned.csv"), like=plain)
    kinds = {
        "plain": plain,
        "in order": packed,
        "generator": generated,
        "mix": rf.mix([plain, generated]),
        "mix of data sets": rf.mix([data, data], [3, 1]),
    }
    return {kind: rf.Loader(stream, 8, shuffle=True, seed=5, window=2000) for kind, stream in kinds.items()}


@pytest.mark.filterwarnings("ignore:.*within a buffer")
def test_stored_states_still_resume_at_the_same_rows(write):
    stored = json.loads(STORED_STATES.read_text())
    for kind, loader in stored_loaders(write).items():
        loader.load_state_dict(stored[kind]["state"])
        assert rows_of(itertools.islice(loader, 1)) == stored[kind]["next rows"], kind
