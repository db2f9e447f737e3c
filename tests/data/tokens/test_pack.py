import json
import pickle
import threading
from itertools import accumulate, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.data.tokens.documents import (
    END,
    PAD,
    START,
    as_text,
    blocks_in,
    by_function,
    documents_of,
    end_to_end,
    numbering_tokenizer,
    read,
    whole_documents_in,
    written,
)
from tests.readers.chats.tiny import ChatTokenizer, numbered, write_chats

DOCUMENTS = documents_of(np.random.default_rng(0).integers(1, 15, 300))
ENDED = [[*document, END] for document in DOCUMENTS]


def parquet(path, documents, **options):
    pq.write_table(pa.table({"text": [*map(as_text, documents)]}), path, row_group_size=7)
    return rf.read_parquet(path, text="text", tokenizer=numbering_tokenizer(), **options)


def id_lists(path, documents, **options):
    return rf.read_tokens(written(path, documents), column="ids", **options)


def flat(path, documents, **options):
    np.array([token for ids in documents if ids for token in (*ids, END)], np.uint16).tofile(path)
    return rf.read_tokens(path, dtype="uint16", **options)


DATASETS = {
    "text": lambda at, documents: read(at / "a.jsonl", documents),
    "cached text": lambda at, documents: read(at / "a.jsonl", documents, features=["number"]).cache(),
    "parquet": lambda at, documents: parquet(at / "a.parquet", documents),
    "a function": lambda at, documents: read(at / "a.jsonl", documents, tokenizer=by_function),
    "a cached function": lambda at, documents: read(at / "a.jsonl", documents, tokenizer=by_function).cache(),
    "id lists": lambda at, documents: id_lists(at / "a.jsonl", documents),
    "cached id lists": lambda at, documents: id_lists(at / "a.jsonl", documents).cache(),
    "a flat file": lambda at, documents: flat(at / "a.bin", documents).cache(),
    "a flat file of documents": lambda at, documents: flat(at / "a.bin", documents, eos=END),
}
STREAMS = {
    "a stream": lambda at, documents: read(at / "a.jsonl", documents, streaming=True),
    "a stream of parquet": lambda at, documents: parquet(at / "a.parquet", documents, streaming=True),
    "a function's stream": lambda at, documents: read(
        at / "a.jsonl", documents, tokenizer=by_function, streaming=True
    ),
    "a stream of id lists": lambda at, documents: id_lists(at / "a.jsonl", documents, streaming=True),
    "a mix": lambda at, documents: rf.mix([read(at / "a.jsonl", documents).cache()]),
}
SOURCES = DATASETS | STREAMS


@pytest.fixture(params=SOURCES)
def data(request, tmp_path):
    return SOURCES[request.param](tmp_path, DOCUMENTS)


@pytest.fixture(params=DATASETS)
def dataset(request, tmp_path):
    return DATASETS[request.param](tmp_path, DOCUMENTS)


@pytest.mark.filterwarnings("error::rowfeed.errors.DataWarning")
@pytest.mark.parametrize("length", [1, 7, 64, 5000])
def test_blocks_hold_every_token_in_order(data, length):
    blocks = data.pack(length, eos=END)
    x, y = next(iter(rf.Loader(blocks, 3)))
    assert list(x) == ["input_ids", "position_ids"]
    assert {x["input_ids"].dtype, x["position_ids"].dtype, y.dtype} == {torch.int64}
    if length < 5000:
        assert blocks_in(rf.Loader(blocks, 50)) == end_to_end(ENDED, length)
    else:
        assert whole_documents_in(blocks_in([(x, y)])) == ENDED


def test_whole_documents_come_once_and_uncut(data):
    blocks = blocks_in(rf.Loader(data.pack(32, whole=True, eos=END), 5))
    assert sorted(whole_documents_in(blocks)) == ENDED
    assert len(blocks) <= sum(map(len, ENDED)) // 32 + 2


@pytest.mark.long
@pytest.mark.parametrize("kind", SOURCES)
@settings(max_examples=15)
@given(lengths=st.lists(st.integers(0, 30), min_size=1, max_size=12).filter(any), length=st.integers(1, 31))
@pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
def test_any_lengths_give_the_plain_loops_blocks(tmp_path_factory, kind, lengths, length):
    documents = documents_of([1, *lengths])
    data = SOURCES[kind](tmp_path_factory.mktemp("any"), documents)
    ended = [[*document, END] for document in documents if document]
    assert blocks_in(rf.Loader(data.pack(length, eos=END), 99)) == end_to_end(ended, length)
    whole = blocks_in(rf.Loader(data.pack(length, whole=True, eos=END), 99))
    assert sorted(whole_documents_in(whole)) == [document[:length] for document in ended]


@pytest.mark.parametrize("whole", [False, True])
def test_a_shuffle_gives_the_same_blocks_and_resumes_on_other_ranks(dataset, whole):
    blocks = dataset.pack(16, whole=whole, eos=END)
    in_order = blocks_in(rf.Loader(blocks, 64))
    options = {"shuffle": True, "window": 4000}
    first = [rf.Loader(blocks, 4, rank=rank, world_size=2, **options) for rank in range(2)]
    seen = [block for loader in first for block in blocks_in(islice(loader, 5))]
    state = json.loads(json.dumps(first[0].state_dict()))
    for rank in range(3):
        loader = rf.Loader(pickle.loads(pickle.dumps(blocks)), 4, rank=rank, world_size=3, **options)
        loader.load_state_dict(state)
        seen += blocks_in(loader)
    assert len(blocks) == len(seen)
    assert sorted(seen) == sorted(in_order) != seen


@pytest.mark.long
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
def test_a_stream_resumes_at_any_step(tmp_path, shuffle, whole):
    documents = documents_of(np.random.default_rng(1).integers(0, 8, 2500))
    blocks = read(tmp_path / "a.jsonl", documents, streaming=True).pack(8, whole=whole)
    options = {"shuffle": shuffle, "window": 9000, "block_size": 2000}
    loader, states, batches = rf.Loader(blocks, 53, **options), [], []
    for batch in loader:
        batches.append(batch)
        states.append(json.loads(json.dumps(loader.state_dict())))
    seen = [token for ids, _, _ in blocks_in(batches) for token in ids if token not in (PAD, END)]
    assert sorted(seen) == sorted(token for document in documents for token in document)
    assert (seen == [token for document in documents for token in document]) == (not (shuffle or whole))
    for done, state in enumerate(states[:-1], 1):
        resumed = rf.Loader(blocks, 53, threads=1, **options)
        resumed.load_state_dict(state)
        assert blocks_in(resumed) == blocks_in(batches[done:])


@pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
def test_ranks_of_a_stream_share_its_documents(tmp_path):
    blocks = read(tmp_path / "a.jsonl", DOCUMENTS, streaming=True).pack(16, whole=True)
    loaders = [rf.Loader(blocks, 4, shuffle=True, block_size=500, rank=n, world_size=3) for n in range(3)]
    shares = [whole_documents_in(blocks_in(loader)) for loader in loaders]
    assert all(shares)
    assert sorted(document for share in shares for document in share) == ENDED


def test_samples_and_stock_loaders_give_the_same_blocks(data):
    blocks, expected = data.pack(16, eos=END), end_to_end(ENDED, 16)
    assert blocks_in(DataLoader(blocks, 9)) == expected
    if isinstance(blocks, rf.Dataset):
        assert blocks_in([blocks[[5, -1, 5, 0]]]) == [expected[at] for at in (5, -1, 5, 0)]
        assert blocks[3][1].tolist() == expected[3][2]
        assert blocks_in(rf.Loader(blocks.cache(), 9)) == expected


def test_blocks_split_and_parts_pack(tmp_path):
    data = read(tmp_path / "a.jsonl", DOCUMENTS)
    train, val = data.pack(16).split(0.8, 0.2)
    assert sorted(blocks_in([train[:], val.cache()[:]])) == sorted(end_to_end(ENDED, 16))
    parts = [part.cache().pack(16, whole=True)[:] for part in data.split(0.8, 0.2)]
    assert sorted(whole_documents_in(blocks_in(parts))) == ENDED
    for ask in (lambda: train.column("number"), lambda: train.split(by="number", at=5), train.read_labels):
        with pytest.raises(ValueError, match=r"is packed.*then call pack"):
            ask()


@pytest.mark.parametrize("cached", [False, True])
def test_a_subset_is_packed_in_its_own_order(tmp_path, cached):
    chosen = [250, 3, 3, 120, 0]
    part = read(tmp_path / "a.jsonl", DOCUMENTS).subset(chosen)
    blocks = (part.cache() if cached else part).pack(5)
    assert blocks_in([blocks[:]]) == end_to_end([ENDED[row] for row in chosen], 5)


def test_rows_left_out_are_in_no_block(tmp_path):
    path = written(tmp_path / "a.jsonl", DOCUMENTS)
    path.write_text(path.read_text().replace('"number": 7}', '"number": 7'))
    with pytest.warns(rf.DataWarning):
        data = rf.read_jsonl(
            path, text="text", tokenizer=numbering_tokenizer(), where="number % 2 = 1", on_error="skip"
        )
    kept = [document for number, document in enumerate(ENDED) if number % 2 and number != 7]
    assert blocks_in([data.pack(9)[:]]) == blocks_in([data.cache().pack(9)[:]]) == end_to_end(kept, 9)


def test_records_are_the_documents_of_a_block(tmp_path):
    blocks = read(tmp_path / "a.jsonl", documents_of([3, 3, 5, 1])).pack(4)
    numbers = [[row["number"] for row in block["documents"]] for block in blocks.records([3, 0, 1, 2])]
    assert numbers == [[2, 3], [0], [1], [2]]
    assert blocks.records([]) == []
    assert "4 blocks of 4 tokens from 4 documents" in repr(blocks)


@pytest.mark.parametrize("streaming", [False, True])
class TestEnds:
    def test_a_tokenizer_with_none_is_refused(self, tmp_path, streaming):
        data = read(
            tmp_path / "a.jsonl", DOCUMENTS, tokenizer=numbering_tokenizer(end=None), streaming=streaming
        )
        with pytest.raises(ValueError, match=r"no end token.*eos="):
            data.pack(16)
        assert blocks_in(rf.Loader(data.pack(16, eos="[END]"))) == end_to_end(ENDED, 16)
        for wrong in ("[SEP]", 3000, -1):
            with pytest.raises(ValueError, match="eos"):
                data.pack(16, eos=wrong)

    def test_one_that_the_tokenizer_adds_is_not_doubled(self, tmp_path, streaming):
        tokenizer = numbering_tokenizer(template="[START] $A [END]")
        data = read(tmp_path / "a.jsonl", DOCUMENTS, tokenizer=tokenizer, streaming=streaming)
        assert blocks_in(rf.Loader(data.pack(16))) == end_to_end([[START, *ids] for ids in ENDED], 16)

    def test_stored_ids_get_one_only_if_asked_and_lacking(self, tmp_path, streaming):
        some = [ENDED[row] if row % 3 else DOCUMENTS[row] for row in range(300)]
        data = id_lists(tmp_path / "a.jsonl", some, streaming=streaming)
        assert blocks_in(rf.Loader(data.pack(16))) == end_to_end(some, 16)
        assert blocks_in(rf.Loader(data.pack(16, eos=END))) == end_to_end(ENDED, 16)

    @pytest.mark.parametrize("tokenizer", ["char", "word"])
    def test_our_vocabularies_gain_one_that_no_text_has(self, write, streaming, tokenizer):
        path = write('{"text": "a\\n<end>"}\n{"text": "a"}\n', "a.jsonl")
        data = rf.read_jsonl(path, text="text", tokenizer=tokenizer, streaming=streaming)
        blocks = data.pack(32, whole=True)
        found = whole_documents_in(blocks_in(rf.Loader(blocks)))
        end = data.schema.vocab_size
        assert blocks.schema.vocab_size == end + 1
        assert [[token == end for token in ids].index(True) + 1 for ids in found] == [*map(len, found)]
        again = rf.read_jsonl(path, like=rf.Schema.from_json(blocks.schema.to_json())).pack(32, whole=True)
        assert again.schema == blocks.schema
        assert blocks_in([again[:]]) == blocks_in(rf.Loader(blocks))


@pytest.mark.parametrize("kind", ["indexed", "cached", "streamed"])
class TestCuts:
    @staticmethod
    def opened(path, kind, **options):
        data = read(path / "a.jsonl", DOCUMENTS, streaming=kind == "streamed", **options)
        return data.cache() if kind == "cached" else data

    def test_the_tokenizers_own_limit_cuts_nothing(self, tmp_path, kind):
        tokenizer = numbering_tokenizer()
        tokenizer.enable_truncation(4)
        data = self.opened(tmp_path, kind, tokenizer=tokenizer)
        assert next(iter(rf.Loader(data)))["input_ids"].shape[1] == 4
        assert blocks_in(rf.Loader(data.pack(16))) == end_to_end(ENDED, 16)

    def test_those_to_max_length_are_counted(self, tmp_path, kind):
        data, long = self.opened(tmp_path, kind, max_length=9), sum(len(ids) > 9 for ids in DOCUMENTS)
        with pytest.warns(rf.DataWarning) as told:
            blocks = blocks_in(rf.Loader(data.pack(16)))
        assert f"{long} of" in str(told[-1].message)
        assert blocks == end_to_end([[*ids[:9], END] for ids in DOCUMENTS], 16)

    def test_those_to_a_block_are_counted(self, tmp_path, kind):
        with pytest.warns(rf.DataWarning) as told:
            blocks = blocks_in(rf.Loader(self.opened(tmp_path, kind).pack(9, whole=True)))
        assert f"{sum(len(ids) > 9 for ids in ENDED)} of" in str(told[-1].message)
        assert sorted(whole_documents_in(blocks)) == [ids[:9] for ids in ENDED]


@pytest.mark.parametrize("streaming", [False, True])
def test_whole_documents_of_skewed_lengths_leave_under_a_hundredth_unused(tmp_path, streaming):
    lengths = np.random.default_rng(2).lognormal(2.7, 1, 9000).astype(int).clip(1, 255)
    blocks = id_lists(tmp_path / "a.jsonl", documents_of(lengths), streaming=streaming).pack(256, whole=True)
    assert 1 - lengths.sum() / sum(y.numel() for _, y in rf.Loader(blocks, 256)) < 0.01


def test_a_mix_of_texts_is_packed_as_its_rows_come(tmp_path):
    first = read(tmp_path / "a.jsonl", DOCUMENTS[:150])
    both = rf.mix([first.cache(), read(tmp_path / "b.jsonl", DOCUMENTS[150:], streaming=True)])
    rows = [[*x["input_ids"][0].tolist(), END] for x in rf.Loader(both, 1)]
    assert blocks_in(rf.Loader(both.pack(16), 1)) == end_to_end(rows, 16)


def test_blocks_of_data_sets_and_streams_mix(tmp_path):
    ours, theirs = (
        read(tmp_path / "a.jsonl", DOCUMENTS[:150]),
        read(tmp_path / "b.jsonl", DOCUMENTS[150:], streaming=True),
    )
    seen = blocks_in(rf.Loader(rf.mix([ours.pack(16), theirs.pack(16)]), 8))
    firsts, seconds = end_to_end(ENDED[:150], 16), end_to_end(ENDED[150:], 16)
    for blocks in (firsts, seconds):
        own = [block for block in seen if block in blocks]
        assert len(own) > 60
        assert own == blocks[: len(own)]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_users_tokenizer_stays_on_their_thread(tmp_path, streaming):
    threads = set()

    def tokenizer(texts):
        threads.add(threading.current_thread())
        return by_function(texts)

    blocks = read(tmp_path / "a.jsonl", DOCUMENTS, tokenizer=tokenizer, streaming=streaming).pack(16, eos=END)
    assert blocks_in(rf.Loader(blocks, 8, shuffle=True))
    assert threads == {threading.current_thread()}


def test_a_tokenizer_that_changes_its_mind_is_an_error(tmp_path):
    extra = []
    data = read(
        tmp_path / "a.jsonl", DOCUMENTS, tokenizer=lambda texts: [r + extra for r in by_function(texts)]
    )
    blocks = data.pack(16, eos=END)
    extra.append(5)
    with pytest.raises(rf.DataError, match="other tokens"):
        blocks[0]


@pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
def test_a_sampling_tokenizer_packs_only_a_stream_and_is_not_cached(write):
    tokenizer = Tokenizer(models.BPE({"a": 0, "aa": 1}, [("a", "a")], dropout=0.5))
    path = write("a" * 400 + "\n", "a.txt")
    data = rf.read_text(path, tokenizer=tokenizer).cache()
    assert data[0]["input_ids"].tolist() != data[0]["input_ids"].tolist()
    with pytest.raises(ValueError, match=r"dropout=0.5.*streaming=True"):
        data.pack(8, eos=0)
    assert len(list(rf.read_text(path, tokenizer=tokenizer, streaming=True).pack(8, eos=0))) > 20


def test_a_state_belongs_to_its_blocks(tmp_path):
    data = read(tmp_path / "a.jsonl", DOCUMENTS)
    state = rf.Loader(data.pack(16)).state_dict()
    rf.Loader(data.pack(16).cache()).load_state_dict(state)
    for other in (data.pack(17), data.pack(16, whole=True), data.pack(16, eos=START)):
        with pytest.raises(rf.DataError):
            rf.Loader(other).load_state_dict(state)


@pytest.mark.parametrize("streaming", [False, True])
def test_what_cannot_be_packed_is_refused_at_the_call(tmp_path, streaming):
    def opened(**options):
        return read(tmp_path / "a.jsonl", DOCUMENTS, streaming=streaming, **options)

    for data, reason in [
        (opened(tokenizer=None), "needs tokens"),
        (opened(text=["text", "number"]), "one text or chat a row"),
        (opened().map(dict), r"Call pack\(\) first"),
        (opened().pack(8), "packed already"),
        (opened(pack=8), "packed already"),
    ]:
        with pytest.raises(ValueError, match=reason):
            data.pack(16)
    for length in (0, 1 << 40):
        with pytest.raises(ValueError, match=r"length of pack|at most"):
            opened().pack(length)


def test_whole_documents_of_a_flat_file_need_an_end_token(tmp_path):
    with pytest.raises(ValueError, match="eos="):
        flat(tmp_path / "a.bin", DOCUMENTS).pack(16, whole=True)
    one = [token for ids in ENDED for token in ids]
    assert blocks_in([flat(tmp_path / "a.bin", DOCUMENTS).pack(16)[:]]) == end_to_end([one], 16)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("max_length", [None, 40])
@pytest.mark.parametrize("whole", [False, True])
def test_blocks_of_chats_keep_their_labels_but_each_documents_first(tmp_path, streaming, max_length, whole):
    path = write_chats(tmp_path / "a.jsonl", numbered(60))
    chats = rf.read_chat(path, tokenizer=ChatTokenizer(), max_length=max_length, streaming=streaming)
    alone = [
        [*zip(one["input_ids"][0].tolist(), one["labels"][0].tolist(), strict=True)]
        for one in rf.Loader(chats, 1)
    ]
    (batch,) = rf.Loader(chats.pack(128, whole=whole), 99)
    assert list(batch) == ["input_ids", "position_ids", "labels"]
    ids, positions, labels = (batch[key].ravel().tolist() for key in batch)
    starts = [at for at, position in enumerate(positions) if position == 0]
    runs = [[*zip(ids[a:b], labels[a:b], strict=True)] for a, b in pairwise([*starts, len(ids)])]
    runs = [run for run in runs if set(run) != {(PAD, -100)}]
    if whole:
        assert sorted(runs) == sorted(alone)
    else:
        tokens = enumerate(token for chat in alone for token in chat)
        expected = [(token, label if at % 128 else -100) for at, (token, label) in tokens]
        assert [token for run in runs for token in run] == expected
        assert {*starts} >= {*accumulate(map(len, alone))}


def test_the_portable_loop_writes_the_same_blocks(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWFEED_PORTABLE", "1")
    assert blocks_in([read(tmp_path / "a.jsonl", DOCUMENTS).pack(37)[:]]) == end_to_end(ENDED, 37)
