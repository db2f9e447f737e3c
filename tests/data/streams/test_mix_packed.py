import json

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils.data import DataLoader

import rowfeed as rf

END = 1


def words(*known):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", "<end>", *known])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def texts(folder, column, word, known="ab", **options):
    path = folder / f"{column}.jsonl"
    path.write_text("".join(json.dumps({column: f"{word} " * (1 + row % 7)}) + "\n" for row in range(64)))
    return rf.read_jsonl(path, text=column, tokenizer=words(*known), **options)


def tokens(folder):
    np.array([9, 9, 9, END] * 80, np.uint16).tofile(folder / "ids.bin")
    return rf.read_tokens(folder / "ids.bin", dtype="uint16", vocab_size=10)


def blocks_of(batches):
    rows = (torch.stack([x["input_ids"], x["position_ids"], y], 1).tolist() for x, y in batches)
    return [str(block) for blocks in rows for block in blocks]


@pytest.mark.parametrize("loader", [rf.Loader, DataLoader])
@pytest.mark.parametrize("streaming", [False, True])
def test_blocks_of_ids_and_of_other_columns_mix_as_they_are(tmp_path, streaming, loader):
    parts = [
        tokens(tmp_path).pack(8, eos=END),
        texts(tmp_path, "text", "a", streaming=streaming).pack(8, eos=END),
        texts(tmp_path, "code", "b").pack(8, eos=END, whole=True),
    ]
    mixed = rf.mix(parts)
    assert (mixed.schema.text.tokenizer, mixed.schema.vocab_size) == ("huggingface", 10)
    expected = [block for part in parts for block in blocks_of(rf.Loader(part, 30))[:30]]
    assert sorted(blocks_of(loader(mixed, 9))[:90]) == sorted(expected)


def test_a_mix_of_blocks_has_a_length_under_max_tokens(tmp_path):
    parts = [texts(tmp_path, column, "a").pack(8, eos=END) for column in ("text", "code")]
    loader = rf.Loader(rf.mix(parts, {0: [1, 0], 20: [1, 1]}), max_tokens=36, drop_last=True)
    assert [y.shape for _, y in loader] == [(4, 8)] * len(loader) != []


def test_blocks_that_differ_are_refused_with_the_cause(tmp_path):
    documents = texts(tmp_path, "text", "a")
    blocks = documents.pack(8, eos=END)
    others = {
        "the length of a block: 8 against 16": documents.pack(16, eos=END),
        r"only the first is\. Call \.pack\(8\) on both": documents,
        "the tokenizer": texts(tmp_path, "code", "a", known="ba").pack(8, eos=END),
    }
    for cause, other in others.items():
        with pytest.raises(rf.DataError, match=cause):
            rf.mix([blocks, other])
    with pytest.raises(rf.DataError, match=r"parts 1 .* and 2 .*the tokenizer"):
        rf.mix([tokens(tmp_path).pack(8), blocks, others["the tokenizer"]])


def test_packed_chats_mix_only_with_chats(tmp_path):
    (path := tmp_path / "chats.jsonl").write_text('{"prompt": "a a ", "completion": "b"}\n' * 20)
    tokenizer = words("a", "b")
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.eos_token_id = END
    chats = rf.read_chat(path, tokenizer=tokenizer)
    batch = next(iter(rf.Loader(rf.mix([chats.pack(8), chats.pack(8, whole=True)]), 2)))
    assert batch["labels"].tolist() == [[-100, -100, 3, END] * 2] * 2
    with pytest.raises(rf.DataError, match="packed chats are a dict"):
        rf.mix([chats.pack(8), tokens(tmp_path).pack(8)])


def test_rows_of_ids_that_are_cut_at_other_lengths_mix_only_when_packed(tmp_path):
    np.save(path := tmp_path / "ids.npy", np.full((20, 4), 5))
    whole, cut = rf.read_tokens(path), rf.read_tokens(path, max_length=4)
    with pytest.raises(rf.DataError, match="max_length=: None against 4"):
        rf.mix([whole, cut])
    assert len(rf.Loader(rf.mix([whole.pack(8), cut.pack(8)]), 1)) == 20
