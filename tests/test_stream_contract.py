"""Each kind of stream through each promise that it keeps."""

import gzip
import io
import itertools
import json
import random
import threading
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from pyarrow import csv
from pyarrow.feather import write_feather
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.data.streams import mix as mixing
from tests import streams
from tests.data.tokens.documents import FIRST_WORD, as_text, numbering_tokenizer
from tests.every_format import by_answer
from tests.formats.tar.writing import write_shards
from tests.readers.chats.tiny import ChatTokenizer, turns, write_chats
from tests.sources import numbered, row_numbers, rows_of

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(within a buffer|process group|holds only):rowfeed.DataWarning"
)

ROWS = 300
EVERY_ROW = list(range(ROWS))
SHUFFLED = {"shuffle": True, "window": 1200}  # several windows, for decoded rows


gzipped = partial(gzip.compress, mtime=0)


def csv_text(rows, note="plain"):
    return "note,x0,x1,y\n" + "".join(f"{note},{row},{row + 1},{row % 2}\n" for row in rows)


def csv_stream(paths):
    return rf.read_csv(paths, label="y", features=["x0", "x1"], streaming=True)


def thirds(write, suffix, pack=bytes):
    parts = [EVERY_ROW[:150], EVERY_ROW[150:170], EVERY_ROW[170:]]
    return [write(pack(csv_text(rows).encode()), f"{rows[0]:03}{suffix}") for rows in parts]


def jsonl_stream(write):
    text = "".join(json.dumps({"x0": row, "x1": row + 1, "y": row % 2}) + "\n" for row in EVERY_ROW)
    return rf.read_jsonl(write(text, "rows.jsonl"), label="y", streaming=True)


def columnar_stream(write, reader, save):
    table = pa.table({"x0": EVERY_ROW, "x1": [row + 1 for row in EVERY_ROW], "y": [0, 1] * (ROWS // 2)})
    save(table, content := pa.BufferOutputStream())
    return reader(write(content.getvalue().to_pybytes(), "rows"), label="y", streaming=True)


def prepared_stream(write, reader, save, split=False):
    """The rows lie between others, and have their `x1` from a join and their `y` from an expression."""
    keys = [key for row in EVERY_ROW for key in (row, -1 - row)]
    save(
        pa.table({"x0": keys, "is_other": [int(key < 0) for key in keys]}), content := pa.BufferOutputStream()
    )
    stream = reader(
        write(content.getvalue().to_pybytes(), "rows"),
        join={"x0": {"x0": keys, "x1": [key + 1 for key in keys]}},
        derive={"y": "abs(x0) % 2"},
        where=None if split else "x0 >= 0",
        label="y",
        drop="is_other",
        streaming=True,
    )
    return stream.split(by="is_other", at=1)[0] if split else stream


def raw_as_pairs(batch):
    return torch.stack([batch["x0"], batch["x1"]], 1).float(), batch["y"]


def numbers_from_text(batch):
    return torch.tensor([[float(text), 0] for text in batch[0]]), batch[1]


def text_stream(write):
    path = write("".join(f"{row}\t{row % 2}\n" for row in EVERY_ROW), "rows.txt")
    return rf.read_text(path, label=-1, tokenizer=None, streaming=True).map(numbers_from_text)


def numbers_from_rows(rows):
    return torch.stack([rows, rows + 1], 1).float(), rows % 2


def packed_stream(write, **options):
    """Each document fills a block."""
    path = write("".join(f"{as_text([FIRST_WORD + row] * 3)}\n" for row in EVERY_ROW), "rows.txt")
    blocks = rf.read_text(path, tokenizer=numbering_tokenizer(), streaming=True).pack(4, **options)
    return blocks.map(lambda batch: numbers_from_rows(batch[0]["input_ids"][:, 0] - FIRST_WORD))


def chat_stream(write):
    path = write_chats(
        write("", "rows.jsonl"), [{"messages": turns("Say.", f"{row:03}")} for row in EVERY_ROW]
    )
    chats = rf.read_chat(path, tokenizer=ChatTokenizer(), streaming=True)
    return chats.map(lambda batch: numbers_from_rows(by_answer(batch)[1]))


def picture(row):
    """Its first two channels are the row's digits, in base 256."""
    Image.new("RGB", (3, 3), (*divmod(row, 256), 0)).save(stored := io.BytesIO(), "PNG")
    return stored.getvalue()


def picture_stream(path):
    stream = rf.read_images(path, label="cls", size=2, mean=0, std=1 / 255, streaming=True)
    return stream.map(numbers_from_pixels)


def numbers_from_pixels(batch):
    return numbers_from_rows((batch[0][:, :2, 0, 0].round() @ torch.tensor([256.0, 1])).long())[0], batch[1]


def shard_stream(write, suffix):
    folder = write("", "beside").parent / "shards"
    if not folder.exists():
        samples = [{"__key__": f"{row:03}", "png": picture(row), "cls": row % 2} for row in EVERY_ROW]
        write_shards(folder, samples, 6, suffix)
    return picture_stream(folder)


def parquet_picture_stream(write):
    table = pa.table({"image": [*map(picture, EVERY_ROW)], "cls": [0, 1] * (ROWS // 2)})
    pq.write_table(table, content := pa.BufferOutputStream(), row_group_size=7)
    return picture_stream(write(content.getvalue().to_pybytes(), "rows.parquet"))


def mixed(*later):
    whole = numbered(ROWS, width=2)
    return rf.mix([whole.subset(range(200)), *(later or [whole.subset(range(200, ROWS))])], weights=[2, 1])


KINDS = {
    "csv": lambda write: csv_stream(write(csv_text(EVERY_ROW))),
    "csv files": lambda write: csv_stream(thirds(write, ".csv")),
    "csv with line breaks": lambda write: csv_stream(write(csv_text(EVERY_ROW, '"a,7,7,1\nb,8,8,0\n"'))),
    "gzip": lambda write: csv_stream(write(gzipped(csv_text(EVERY_ROW).encode()), "rows.csv.gz")),
    "gzip files": lambda write: csv_stream(thirds(write, ".csv.gz", gzipped)),
    "jsonl": jsonl_stream,
    "parquet": lambda write: columnar_stream(
        write, rf.read_parquet, partial(pq.write_table, row_group_size=7)
    ),
    "parquet, one group": lambda write: columnar_stream(write, rf.read_parquet, pq.write_table),
    "arrow": lambda write: columnar_stream(write, rf.read_arrow, partial(write_feather, chunksize=7)),
    "csv, prepared": lambda write: prepared_stream(write, rf.read_csv, csv.write_csv),
    "parquet, prepared": lambda write: prepared_stream(
        write, rf.read_parquet, partial(pq.write_table, row_group_size=7)
    ),
    "part of a split": lambda write: prepared_stream(write, rf.read_csv, csv.write_csv, split=True),
    "raw": lambda write: rf.read_csv(write(csv_text(EVERY_ROW)), raw=True, streaming=True).map(raw_as_pairs),
    "text": text_stream,
    "packed": packed_stream,
    "packed whole": partial(packed_stream, whole=True),
    "chats": chat_stream,
    "tar shards": partial(shard_stream, suffix=".tar"),
    "tar.gz shards": partial(shard_stream, suffix=".tar.gz"),
    "parquet pictures": parquet_picture_stream,
    "generator": lambda _: rf.from_generator(partial(streams.samples, ROWS)),
    "batched generator": lambda _: rf.from_generator(partial(streams.batches, ROWS), batched=True),
    "sharded generator": lambda _: rf.from_generator(partial(streams.shard_of_samples, ROWS)),
    "iterable": lambda _: rf.from_dataset(streams.Counting(ROWS)),
    "stateful iterable": lambda _: rf.from_dataset(streams.Stateful(ROWS)),
    "self-sharding iterable": lambda _: rf.from_dataset(streams.SelfSharding(ROWS), sharded=True),
    "mix of data sets": lambda _: mixed(),
    "mix with a stream": lambda _: mixed(rf.from_generator(partial(streams.samples, ROWS, 200))),
}
SHARD_THEMSELVES = {"sharded generator", "self-sharding iterable"}
PICTURES = {"tar shards", "tar.gz shards", "parquet pictures"}
MIXES = {"mix of data sets", "mix with a stream"}


def kinds(without=()):
    return pytest.mark.parametrize("make", [kind for kind in KINDS if kind not in without], indirect=True)


@pytest.fixture
def make(request, write):
    """Opens the stream anew, as a restarted process would."""
    return partial(KINDS[request.param], write)


def noisy(x):
    if isinstance(x, dict):
        return x | {"x0": noisy(x["x0"])}
    return x + torch.rand(()) / 4 + random.random() / 4


def values(batches):
    return [x[:, 0].tolist() for x, _ in batches]


@kinds(without=MIXES)
def test_unshuffled_rows_come_in_order(make):
    stream = make()
    assert isinstance(stream, rf.Stream)
    assert rows_of(rf.Loader(stream, 32)) == [int(x[0]) for x, _ in stream] == EVERY_ROW


@kinds()
def test_each_epoch_has_every_row_once_in_a_new_order(make):
    loader = rf.Loader(make(), 32, shuffle=True)
    first, second = list(loader), list(loader)
    assert [len(y) for _, y in first] == [32] * 9 + [12]
    assert all(y.tolist() == [row % 2 for row in row_numbers(x)] for x, y in first)
    assert sorted(rows_of(first)) == sorted(rows_of(second)) == EVERY_ROW
    assert rows_of(first) != rows_of(second)
    assert 100 < sum(rows_of(first)[:64]) / 64 < 200


@kinds()
def test_drop_last_drops_only_the_short_batch(make):
    assert [len(y) for _, y in rf.Loader(make(), 32, drop_last=True)] == [32] * 9


@pytest.mark.long
@kinds(without={*SHARD_THEMSELVES, *PICTURES, "text", "raw", "packed", "packed whole", "chats"})
def test_one_seed_gives_one_result_for_any_threads_and_workers(make):
    def epoch(**options):
        return values(rf.Loader(make().with_transform(noisy), 32, **SHUFFLED, **options))

    before = torch.get_rng_state().tolist(), random.getstate()
    assert epoch(threads=1) == epoch(threads=3, num_workers=2) != epoch(seed=1)
    assert (torch.get_rng_state().tolist(), random.getstate()) == before


@kinds(without=KINDS.keys() - SHARD_THEMSELVES)
def test_workers_share_a_stream_that_shards_itself_and_resume_in_turn(make):
    loader, resumed = (rf.Loader(make(), 32, num_workers=2) for _ in range(2))
    whole = rows_of(rf.Loader(make(), 32, num_workers=2))
    assert sorted(whole) == EVERY_ROW
    start = rows_of(itertools.islice(loader, 3))
    resumed.load_state_dict(loader.state_dict())
    assert start + rows_of(resumed) == whole


@pytest.mark.long
@kinds()
def test_persistent_stock_workers_repeat_no_row_and_reshuffle(make):
    loader = DataLoader(make().shuffle(), 32, num_workers=2, persistent_workers=True)
    first, second = rows_of(loader), rows_of(loader)
    assert sorted(first) == sorted(second) == EVERY_ROW
    assert first != second


@kinds(without={"self-sharding iterable", "mix with a stream"})
@pytest.mark.parametrize("options", [{}, SHUFFLED])
def test_ranks_share_the_rows(make, options):
    shares = [rows_of(rf.Loader(make(), 32, rank=rank, world_size=3, **options)) for rank in range(3)]
    assert sorted(itertools.chain(*shares)) == EVERY_ROW
    assert min(map(len, shares)) > 70


@pytest.mark.long
@kinds()
@pytest.mark.parametrize("options", [{}, SHUFFLED])
def test_a_resume_from_any_step_is_exact(make, options):
    def new_loader():
        stream = make()
        is_mapped = stream.schema.text or stream.schema.image
        return rf.Loader(stream if is_mapped else stream.with_transform(noisy), 64, **options)

    loader, batches, states = new_loader(), [], []
    for batch in loader:
        batches += values([batch])
        states.append(json.dumps(loader.state_dict()))
    next_epoch = values(loader)
    assert max(map(len, states)) < 600
    for step, state in enumerate(states, 1):
        resumed = new_loader()
        resumed.load_state_dict(json.loads(state))
        if step < len(states):
            assert values(resumed) == batches[step:]
        if step >= len(states) - 1:
            assert values(resumed) == next_epoch


@pytest.mark.long
@kinds(without=SHARD_THEMSELVES)
def test_batches_that_are_made_together_resume_from_any_step(make, monkeypatch):
    monkeypatch.setattr(mixing, "_EARLY_ROWS", 20)
    stream = make()
    loader, resumed = (rf.Loader(stream, 13, **SHUFFLED) for _ in range(2))
    steps = [(row_numbers(x), loader.state_dict()) for x, _ in loader]
    assert [rows for rows, _ in steps] == [
        row_numbers(x) for x, _ in rf.Loader(stream.map(tuple), 13, **SHUFFLED)
    ]
    for step in range(1, len(steps), 3):
        resumed.load_state_dict(steps[step - 1][1])
        assert rows_of(resumed) == [row for rows, _ in steps[step:] for row in rows]


@pytest.mark.long
@kinds()
def test_the_batch_size_may_change_at_a_resume(make):
    loader = rf.Loader(make(), 25, **SHUFFLED)
    start = rows_of(itertools.islice(loader, 5))
    resumed = rf.Loader(make(), 11, **SHUFFLED)
    resumed.load_state_dict(loader.state_dict())
    assert start + rows_of(resumed) == rows_of(rf.Loader(make(), 25, **SHUFFLED))


@kinds()
def test_a_break_leaves_no_thread(make):
    before = set(threading.enumerate())
    for _ in rf.Loader(make(), 8, **SHUFFLED):
        break
    assert set(threading.enumerate()) <= before


@pytest.mark.long
def test_spawned_workers_get_their_shares(write):
    files = csv_stream(write(csv_text(range(200))))
    stream = rf.mix([files, rf.from_generator(partial(streams.samples, ROWS, 200))], weights=[2, 1])
    rows = rows_of(DataLoader(stream, 32, num_workers=2, multiprocessing_context="spawn"))
    assert len(set(rows)) == len(rows) > 280
