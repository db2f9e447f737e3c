"""Rows that were tokenized ahead, for packing or the cache, make the batches that their texts make."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import rowfeed as rf
from rowfeed.arrays import Ragged
from rowfeed.schema.features.text import Text
from rowfeed.table.source import gathered_rows
from tests.schema.tokenized import LINES, TEXTS, through_json, word_tokenizer

TABLE = "a,b\n" + "".join(f"{a},{b}\n" for a, b in zip([*TEXTS, ""], ["", *TEXTS[::-1]], strict=True))
TEMPLATES = {
    "both ends": ("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1"),
    "two before": ("[CLS] [SEP] $A", "[CLS] [SEP] $A $B:1"),
    "one after": ("$A [SEP]", "$A [SEP] $B [SEP]"),
    "none": ("$A", "$A $B:1"),
}


def templated(name, side):
    tokenizer = word_tokenizer()
    ends = [("[CLS]", 6), ("[SEP]", 5)]
    tokenizer.post_processor = processors.TemplateProcessing(*TEMPLATES[name], special_tokens=ends)
    tokenizer.enable_truncation(100, direction=side)
    tokenizer.enable_padding(pad_id=4, direction=side)
    return tokenizer


def function(side):
    def encode(*columns):
        return [[len(word) for word in " ".join(row).split()] for row in zip(*columns, strict=True)]

    encode.truncation_side = encode.padding_side = side
    return encode


def lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


def decoded(data):
    return gathered_rows(data.source, np.arange(len(data)))


@pytest.mark.parametrize("text", ["a", ["a", "b"]], ids=["one", "pair"])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", [*TEMPLATES, "function", "word", "char"])
def test_ids_collate_as_their_texts_do(write, kind, side, text):
    tokenizer = templated(kind, side) if kind in TEMPLATES else function(side) if kind == "function" else kind
    path = write(TABLE)
    for lengths in ({}, {"pad_to": 4}, {"pad_to": 12}, *({"max_length": most} for most in range(1, 7))):
        data = rf.read_csv(path, text=text, tokenizer=tokenizer, **lengths)
        feature, rows = data.schema.text, decoded(data)
        ahead = feature.with_ids(rows)
        batch = feature.collate(rows)
        assert all(ahead[name].values.dtype == np.int32 for name in feature.field_names)
        assert (
            lists(feature.collate(ahead)) == lists(feature.collate(feature.with_ids(ahead))) == lists(batch)
        )
        assert feature.token_counts(ahead).tolist() == batch["attention_mask"].sum(1).tolist()
        assert not len(feature.token_counts(feature.with_ids({name: rows[name][:0] for name in rows})))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_cut_is_the_tokenizers_own(write, name, side):
    tokenizer, path = templated(name, side), write(LINES, "lines.txt")
    for most in range(2, 9):
        tokenizer.enable_truncation(most, direction=side)
        found = rf.read_text(path, tokenizer=tokenizer)[:]["input_ids"]
        assert found.tolist() == [row.ids for row in tokenizer.encode_batch(TEXTS)]


def test_a_cut_keeps_special_tokens_where_the_vocabulary_has_no_letters(write):
    tokenizer = Tokenizer(models.WordLevel({"<": 0, ">": 1, "七": 2, "八": 3}))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing((">", 1), ("<", 0))
    data = rf.read_text(write("七 八 七\n", "a.txt"), tokenizer=tokenizer, max_length=3)
    assert data[0]["input_ids"].tolist() == [0, 2, 1]


def test_one_text_is_left_whole_and_many_megabytes_keep_their_order(write):
    feature = rf.read_text(write(LINES, "a.txt"), tokenizer=word_tokenizer(), max_length=3).schema.text
    texts = [TEXTS[row % 7] + " " * (3_000_000 if row == 5 else 20_000) for row in range(100)]
    ids = feature.with_ids({"text": Ragged.of_bytes([text.encode() for text in texts])})["text"]
    found = [ids[row : row + 1].compact().values.tolist() for row in range(len(ids))]
    assert found == [word_tokenizer().encode(TEXTS[row % 7]).ids for row in range(100)]


def test_a_limit_is_known_as_the_tokenizers_or_the_users(write):
    path, own = write(LINES, "a.txt"), templated("none", "right")
    limited = function("right")
    limited.model_max_length = 100

    def is_own(**options):
        return rf.read_text(path, **options).schema.text.limit_is_tokenizers

    for tokenizer in (own, write(own.to_str(), "tokenizer.json"), limited):
        data, cut = (rf.read_text(path, tokenizer=tokenizer, max_length=most) for most in (None, 100))
        assert is_own(tokenizer=tokenizer) and is_own(like=data)
        assert is_own(like=through_json(data), tokenizer=tokenizer)
        assert not is_own(like=cut) and not is_own(like=cut, tokenizer=tokenizer)
        assert not is_own(like=data, max_length=100)
    assert not is_own(tokenizer=word_tokenizer())


def test_a_text_that_was_pickled_without_the_later_fields_loads():
    old = Text("text", "word", ("a",))
    del vars(old)["limit_is_tokenizers"]
    assert replace(pickle.loads(pickle.dumps(old)), max_length=2).limit_is_tokenizers is False


@dataclass(frozen=True)
class Shouted(Text, kind="shouted"):
    pass


def test_a_subclass_is_stored_as_its_kind_and_without_defaults():
    schema = rf.Schema(text=Shouted("text", "word", padding_side="left"))
    assert "padding_side" in schema.to_json() and "truncation_side" not in schema.to_json()
    for one in (schema, rf.Schema(text=Shouted("text", "word"))):
        assert rf.Schema.from_json(one.to_json()) == one
