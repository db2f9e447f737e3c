"""Blocks under a `Loader`'s options, and what loading them costs."""

import json
import warnings
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from tests.data.tokens.documents import END, blocks_in, by_function, documents_of, read, written

pytestmark = pytest.mark.filterwarnings("ignore:.*(shuffle window|within a buffer)")


@pytest.mark.long
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_packed_mix_has_one_order_under_any_batch_size_and_resume(tmp_path, shuffle, whole):
    documents = documents_of(np.random.default_rng(0).integers(0, 60, 1500))
    part = rf.read_tokens(written(tmp_path / "a.jsonl", documents), column="ids")
    blocks = rf.mix([part, part]).pack(64, whole=whole, eos=END)
    options = {"shuffle": shuffle, "window": 100_000}
    expected = blocks_in(rf.Loader(blocks, 7, **options))
    loader, done = rf.Loader(blocks, 200, **options), []
    for batch in islice(loader, len(expected) // 200):
        done += blocks_in([batch])
        resumed = rf.Loader(blocks, 90, **options)
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert done + blocks_in(resumed) == expected
    assert len(done) > 1000


def test_a_stream_tokenizes_long_documents_a_few_at_a_time(tmp_path):
    calls = []

    def tokenizer(texts):
        calls.append(len(texts))
        return by_function([text[:2] for text in texts])

    path = tmp_path / "a.txt"
    path.write_text(("w3 " * 100_000 + "\n") * 60)
    blocks = rf.read_text(path, tokenizer=tokenizer, streaming=True).pack(4, eos=END)
    calls.clear()
    assert len(blocks_in(rf.Loader(blocks, 4, shuffle=True))) == 30
    assert sum(calls) == 60 and max(calls) <= 8


@pytest.mark.parametrize("streaming", [False, True])
def test_bucketing_changes_nothing_in_blocks(tmp_path, streaming):
    blocks = read(tmp_path / "a.jsonl", documents_of([3, 9, 1, 20] * 9), streaming=streaming).pack(8)
    plain, bucketed = (rf.Loader(blocks, 4, shuffle=True, bucket=bucket) for bucket in (False, True))
    assert blocks_in(bucketed) == blocks_in(plain)


def warnings_of(data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rf.Loader(data, 4, window=100_000, **options)
    return " ".join(str(one.message) for one in caught)


def test_a_shuffle_that_unpacks_row_groups_many_times_is_warned_of(tmp_path):
    table = pa.table({"input_ids": documents_of([100] * 4000)})
    pq.write_table(table, tmp_path / "large.parquet")
    pq.write_table(table, tmp_path / "small.parquet", row_group_size=200)
    large, small = (rf.read_tokens(tmp_path / f"{name}.parquet").pack(64) for name in ("large", "small"))
    assert "4,000 rows stored together" in warnings_of(large, shuffle=True)
    assert "200 rows stored together" in warnings_of(small, weights=np.ones(len(small)))
    assert warnings_of(large) == warnings_of(small, shuffle=True) == ""
    assert warnings_of(large.cache(), shuffle="full") == ""


def test_a_shuffle_that_tokenizes_documents_many_times_is_warned_of(tmp_path):
    blocks = read(tmp_path / "a.jsonl", documents_of([10_000] * 20)).pack(64)
    assert "documents of up to 10,000 tokens" in warnings_of(blocks, shuffle="full")
    assert warnings_of(blocks, shuffle=True) == warnings_of(blocks.cache(), shuffle="full") == ""


def test_a_flat_file_says_to_pack_it_first(tmp_path):
    np.arange(1_100_000).astype(np.uint16).tofile(tmp_path / "a.bin")
    data = rf.read_tokens(tmp_path / "a.bin", dtype="uint16")
    with pytest.raises(ValueError, match="Split its blocks"):
        data.split(0.9, 0.1)
    with pytest.raises(ValueError, match="mix the blocks"):
        rf.mix([data, data]).pack(1000, eos=0)
    assert [len(part) for part in data.pack(1000).split(0.9, 0.1)] == [990, 110]
