"""Chats are the same from every format, and by every way to a batch."""

import gzip
import json
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.readers.chats.templates import TEMPLATES
from tests.readers.chats.tiny import ChatTokenizer, learnt, numbered, reference, turns, write_chats

ROWS, BATCH = numbered(24), 4
PAIRS = [
    {"prompt": f"Say {n}.", "chosen": f"{n}" + " yes" * (n % 3), "rejected": "no " * (1 + n % 5)}
    for n in range(24)
]
STORED = Path(__file__).with_name("schema.json")


def padded(chats, side="", width=None):
    ids, labels = zip(*(reference(TEMPLATES["chatml"], chat) for chat in chats), strict=True)
    width = width or max(map(len, ids))
    parts = {
        "input_ids": (ids, 0),
        "attention_mask": ([[1] * len(row) for row in ids], 0),
        "labels": (labels, -100),
    }
    return {
        side + key: [row + [pad] * (width - len(row)) for row in rows] for key, (rows, pad) in parts.items()
    }


def expected(rows, width=None):
    batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
    if "messages" in rows[0]:
        return [padded([row["messages"] for row in batch], width=width) for batch in batches]
    return [
        padded([turns(row["prompt"], row["chosen"]) for row in batch], "chosen_", width)
        | padded([turns(row["prompt"], row["rejected"]) for row in batch], "rejected_", width)
        for batch in batches
    ]


def listed(batches):
    return [{key: value.tolist() for key, value in batch.items()} for batch in batches]


def numbers(data):
    return [int(learnt(sample)[0].split()[0]) for sample in data]


@pytest.fixture
def path(tmp_path):
    return write_chats(tmp_path / "chats.jsonl", ROWS)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    "name", ["a.json", "b.json", "a.jsonl.gz", "a.parquet", "a.arrow", "shards", "no-suffix"]
)
def test_every_format(tmp_path, path, name, streaming):
    table = pa.Table.from_pylist(ROWS)
    (tmp_path / "a.json").write_text(json.dumps(ROWS, indent=2))
    (tmp_path / "b.json").write_text(json.dumps({"version": 1, "data": ROWS}))
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=5)
    pq.write_table(table, tmp_path / "no-suffix")
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow")
    (tmp_path / "shards").mkdir()
    for number in range(3):
        write_chats(tmp_path / "shards" / f"{number}.jsonl", ROWS[8 * number : 8 * number + 8])
    options = {"field": "data"} if name == "b.json" else {}
    data = rf.read_chat(tmp_path / name, tokenizer=ChatTokenizer(), streaming=streaming, **options)
    assert listed(rf.Loader(data, BATCH)) == expected(ROWS)


@pytest.mark.parametrize("pad_to", [None, 64])
@pytest.mark.parametrize("rows", [ROWS, PAIRS], ids=["chats", "pairs"])
def test_every_way_to_a_batch(tmp_path, rows, pad_to):
    path = write_chats(tmp_path / "chats.jsonl", rows)
    data, stream = (rf.read_chat(path, tokenizer=ChatTokenizer(), pad_to=pad_to, streaming=s) for s in (0, 1))
    stored = rf.Schema.from_json(data.schema.to_json())
    assert stored == data.schema
    ways = {
        "indexed": rf.Loader(data, BATCH),
        "streamed": rf.Loader(stream, BATCH),
        "cached": rf.Loader(data.cache(), BATCH),
        "pickled": rf.Loader(pickle.loads(pickle.dumps(data)), BATCH),
        "pickled stream": rf.Loader(pickle.loads(pickle.dumps(stream)), BATCH),
        "mixed": rf.Loader(rf.mix([data]), BATCH),
        "stock": DataLoader(data, BATCH),
        "stock, row by row": DataLoader(data + data.subset([]), BATCH),
        "stock, streamed": DataLoader(stream, BATCH),
        "like": rf.Loader(rf.read_chat(path, like=stored), BATCH),
        "like, streamed": rf.Loader(rf.read_chat(path, like=stored, streaming=True), BATCH),
    }
    for way, batches in ways.items():
        assert listed(batches) == expected(rows, pad_to), way
    assert listed([data[[5, 5, 0, 23]]]) == expected([rows[n] for n in (5, 5, 0, 23)], pad_to)


def test_a_template_runs_only_in_the_first_opening(path, monkeypatch):
    rf.read_chat(path, tokenizer=ChatTokenizer())
    batches = expected(ROWS)
    monkeypatch.setattr("jinja2.Template.new_context", None)
    assert listed(rf.Loader(rf.read_chat(path, tokenizer=ChatTokenizer()), BATCH)) == batches
    with pytest.raises(rf.DataError, match="template refuses"):
        rf.read_chat(write_chats(path, ROWS[1:]), tokenizer=ChatTokenizer())


def test_the_cache_tells_templates_and_columns_apart(tmp_path):
    path = write_chats(tmp_path / "chats.jsonl", [{"prompt": "q", "completion": "b", "other": "c"}])
    ways = [{}, {"columns": {"completion": "other"}}, {"chat_template": TEMPLATES["generation tags"]}]
    ways += [{"derive": {"completion": text}} for text in ("upper(other)", "other || other")]
    found = [learnt(rf.read_chat(path, tokenizer=ChatTokenizer(), **way)[0]) for way in ways]
    assert found == [["b<|im_end|>"], ["c<|im_end|>"], ["b<|end|>"], ["C<|im_end|>"], ["cc<|im_end|>"]]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_where_and_join(tmp_path, write, suffix, streaming):
    rows = [*ROWS, {"id": 99, "messages": turns("never looked at")}]
    write_chats(tmp_path / "chats.jsonl", rows)
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "chats.parquet", row_group_size=7)
    other = write("id,score,system\n" + "".join(f"{n},{n % 3},Be {n}\n" for n in range(100)))
    options = {"join": {"id": other}, "where": "score = 1 and id > 4", "streaming": streaming}
    data = rf.read_chat(tmp_path / f"chats.{suffix}", tokenizer=ChatTokenizer(), **options)
    kept = [
        {"messages": [{"role": "system", "content": f"Be {n}"}, *ROWS[n]["messages"]]}
        for n in range(7, 24, 3)
    ]
    assert listed(rf.Loader(data, BATCH)) == expected(kept)
    again = rf.read_chat(tmp_path / f"chats.{suffix}", like=data.schema, where="id = 7")
    assert listed(rf.Loader(again, BATCH)) == expected(kept[:1])


def test_splits_and_other_columns(tmp_path):
    rows = [row | {"topic": f"t{row['id'] % 6}"} for row in ROWS]
    data = rf.read_chat(write_chats(tmp_path / "chats.jsonl", rows), tokenizer=ChatTokenizer())
    train, val = data.split(0.5, 0.5, groups="topic")
    assert sorted(numbers(train) + numbers(val)) == list(range(24))
    assert {n % 6 for n in numbers(train)}.isdisjoint(n % 6 for n in numbers(val))
    assert numbers(val.cache()) == val.column("id").tolist()
    assert numbers(data.split(by="id", at=20)[1]) == [20, 21, 22, 23]
    assert data.records([3]) == [rows[3]]


def test_other_shapes_can_be_alike_and_mixed(tmp_path, path):
    chats = rf.read_chat(path, tokenizer=ChatTokenizer())
    other = write_chats(tmp_path / "alpaca.jsonl", [{"instruction": "q", "output": "100 "}] * 24)
    for options in ({"like": chats}, {"tokenizer": ChatTokenizer()}):
        assert sorted(numbers(rf.mix([chats, rf.read_chat(other, **options)]))) == [*range(24), *[100] * 24]
    unlike = rf.read_chat(other, tokenizer=ChatTokenizer(TEMPLATES["generation tags"]))
    with pytest.raises(rf.DataError, match="differ in the chat template"):
        rf.mix([chats, unlike])


def test_like_reads_optional_columns_that_training_lacked(tmp_path, path):
    chats = rf.read_chat(path, tokenizer=ChatTokenizer())
    pq.write_table(pa.Table.from_pylist([ROWS[0] | {"system": "S"}]), tmp_path / "new.parquet")
    rows = [{"messages": [{"role": "system", "content": "S"}, *ROWS[0]["messages"]]}]
    assert listed(rf.Loader(rf.read_chat(tmp_path / "new.parquet", like=chats), BATCH)) == expected(rows)


def test_a_stream_reads_a_key_that_its_sample_lacked(tmp_path):
    rows = [{"messages": turns("a", "b"), "note": "x" * 4000}] * 30 + [
        {"messages": turns("a", "b"), "system": "S"}
    ]
    (tmp_path / "chats.jsonl.gz").write_bytes(gzip.compress(write_chats(tmp_path / "c", rows).read_bytes()))
    *_, last = rf.read_chat(tmp_path / "chats.jsonl.gz", tokenizer=ChatTokenizer(), streaming=True)
    chat = [{"role": "system", "content": "S"}, *turns("a", "b")]
    assert last["labels"].tolist() == reference(TEMPLATES["chatml"], chat)[1]


def test_a_stored_schema_gives_the_same_ids(path):
    data = rf.read_chat(path, like=rf.Schema.from_json(STORED.read_text("utf-8")))
    assert listed(rf.Loader(data, BATCH)) == expected(ROWS)
    assert json.loads(data.schema.to_json()) == json.loads(STORED.read_text("utf-8"))


def test_options_that_are_refused(tmp_path, path):
    chats = rf.read_chat(path, tokenizer=ChatTokenizer())
    pairs = write_chats(tmp_path / "pairs.jsonl", PAIRS)
    for file, options, words in [
        (path, {}, "needs tokenizer="),
        (path, {"tokenizer": "word"}, "fast Hugging Face tokenizer"),
        (
            path,
            {"like": chats, "chat_template": TEMPLATES["generation tags"]},
            "chat_template= contradicts like=",
        ),
        (path, {"like": chats, "today": "2001-01-01"}, "today= contradicts like="),
        (path, {"like": rf.read_jsonl(path, raw=True)}, "like= must be a data set of read_chat"),
        (pairs, {"like": chats}, "both be preference pairs"),
        (path, {"like": chats, "roles": {"bot": "robot"}}, "roles= must be one of"),
        (path, {"like": chats, "max_length": 0}, "max_length= must be 1 or more"),
        (path, {"like": chats, "max_len": 9}, "Did you mean max_length="),
        (path, {"like": chats, "sep": ";"}, "sep= is for CSV, and this is JSON"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            rf.read_chat(file, **options)
