"""Chats in CSV, and by way of `read`."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from tests.readers.chats.tiny import ChatTokenizer, learnt, numbered, turns, write_chats

TEXTS = ["a, b", 'say "hi"', "two\nlines\n\nmore", " 007 ", "NA", "1,5", "北京", "# x", "null", "Total"]


def write_table(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return path


def labels(path, **options):
    samples = rf.read_chat(path, tokenizer=ChatTokenizer(), **options)
    return [(sample["input_ids"].tolist(), sample["labels"].tolist()) for sample in samples]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("name", "dialect"),
    [("a.csv", {}), ("a.tsv", {"delimiter": "\t"}), ("a.csv", {"delimiter": ";", "encoding": "utf-8-sig"})],
)
@pytest.mark.parametrize(
    "rows",
    [
        [{"prompt": ask, "completion": answer} for ask in TEXTS for answer in TEXTS],
        [{"instruction": text, "input": text * (n % 2), "output": f"0{n}"} for n, text in enumerate(TEXTS)],
        [{"messages": json.dumps(turns(text, text)), "tools": ""} for text in TEXTS],
    ],
)
def test_csv_gives_what_json_gives(tmp_path, rows, name, dialect, streaming):
    expected = labels(write_chats(tmp_path / "a.jsonl", rows))
    assert labels(write_table(tmp_path / name, rows, **dialect), streaming=streaming) == expected


def test_csv_without_a_header(write):
    path = write("a|b\nc|d\n", "chats.txt")
    chats = rf.read_chat(
        path, tokenizer=ChatTokenizer(), sep="|", header=False, names=["prompt", "completion"]
    )
    assert list(map(learnt, chats)) == [["b<|im_end|>"], ["d<|im_end|>"]]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("c,", "the answer is empty"),
        ("c,d,e", "fields"),
        ("c", "field"),
        ("\"[{'role': 'user'}]\",\"[{'role': 'assistant'}]\"", "as Python prints them"),
    ],
)
def test_bad_rows_of_csv(write, row, reason, streaming):
    path = write("prompt,completion\n" + "a,b\n" * 30 + f"{row}\na,b\n", "chats.csv")
    with pytest.raises(rf.DataError, match=f"line 32.*{reason}"):
        labels(path, streaming=streaming)
    with pytest.warns(rf.DataWarning, match="Skipped 1"):
        assert len(labels(path, streaming=streaming, on_error="skip", max_bad_fraction=0.5)) == 31


def test_parquet_shards_whose_messages_differ(tmp_path):
    named = [message | {"name": "n"} for message in turns("c", "d")]
    for number, messages in enumerate([turns("a", "b"), named]):
        pq.write_table(pa.Table.from_pylist([{"messages": messages}]), tmp_path / f"{number}.parquet")
    chats = rf.read_chat(tmp_path / "*.parquet", tokenizer=ChatTokenizer())
    assert list(map(learnt, chats)) == [["b<|im_end|>"], ["d<|im_end|>"]]
    pq.write_table(pa.Table.from_pylist([{"messages": named, "system": "S"}]), tmp_path / "2.parquet")
    with pytest.raises(rf.DataError, match="Read the files apart"):
        labels(tmp_path / "*.parquet")


def test_read_finds_chats(tmp_path):
    path = write_chats(tmp_path / "chats.jsonl", numbered(3))
    chats = rf.read(path, tokenizer=ChatTokenizer())
    assert learnt(chats[0]) == ["0 <|im_end|>"]
    assert learnt(rf.read(path, like=chats)[0]) == learnt(chats[0])
    assert len(rf.read(iter([path, write_chats(tmp_path / "more.jsonl", numbered(2))]), like=chats)) == 5
    pair = {"input": {"messages": turns("a")}, "preferred_output": turns("a", "b")[1:]}
    path = write_chats(tmp_path / "pairs.jsonl", [pair | {"non_preferred_output": turns("a", "c")[1:]}] * 2)
    assert learnt(rf.read(path, tokenizer=ChatTokenizer())[0], "rejected_") == ["c<|im_end|>"]


def test_read_takes_columns_of_text_for_chats_only_on_request(tmp_path):
    rows = [{"prompt": f"what is {n} and one more", "completion": "b"} for n in range(30)]
    path = write_table(tmp_path / "chats.csv", rows)
    assert learnt(rf.read(path, tokenizer=ChatTokenizer(), columns=[*rows[0]])[0]) == ["b<|im_end|>"]
    assert "labels" not in rf.read(path, tokenizer=ChatTokenizer(), text="prompt", features=["prompt"])[0]
    with pytest.warns(rf.DataWarning) as caught:
        assert (
            "labels" not in rf.read(write_chats(tmp_path / "chats.jsonl", rows), tokenizer=ChatTokenizer())[0]
        )
    assert "use read_chat()" in str(caught[0].message)
