"""A transformers tokenizer's own settings hold. The oracle is its own call."""

import numpy as np
import pytest
from tokenizers import pre_tokenizers

import rowfeed as rf
from rowfeed.table.source import gathered_rows
from tests.schema.tokenized import LINES, TEXTS, check_every_way, in_batches, through_json, word_tokenizer

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("error::rowfeed.DataWarning")]

SETTINGS = [
    {},
    {"model_max_length": 5},
    {"model_max_length": 5, "truncation_side": "left"},
    {"padding_side": "left"},
    {"split_special_tokens": True},
    {"model_max_length": 6, "truncation_side": "left", "padding_side": "left", "split_special_tokens": True},
]


@pytest.fixture
def path(write):
    return write(LINES, "lines.txt")


def fast(**settings):
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=word_tokenizer(), pad_token="[PAD]", **settings)


def in_python(**settings):
    from transformers import ByT5Tokenizer

    return ByT5Tokenizer(additional_special_tokens=["[SEP]"], extra_ids=0, **settings)


def byte_pairs(**settings):
    from transformers import GPT2Tokenizer

    tokens = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {token: code for code, token in enumerate(tokens)}
    return GPT2Tokenizer(vocab=vocabulary, merges=[], pad_token=tokens[0], **settings)


def own_batches(tokenizer, **options):
    def encode(texts):
        x = tokenizer(texts, **{"padding": True, "truncation": True, **options})
        return {key: x[key] for key in ("input_ids", "attention_mask")}

    return in_batches(encode)


@pytest.mark.parametrize("make", [fast, in_python])
@pytest.mark.parametrize("settings", SETTINGS, ids=",".join)
def test_batches_are_the_tokenizers_own(path, make, settings):
    check_every_way(path, own_batches(make(**settings)), tokenizer=make(**settings))


@pytest.mark.parametrize("make", [fast, in_python])
def test_settings_made_later_hold_with_the_readers_lengths(path, make):
    tokenizer = make()
    tokenizer.padding_side = tokenizer.truncation_side = "left"
    tokenizer.split_special_tokens = True
    schema = rf.read_text(path, tokenizer=tokenizer, pad_to=6).schema
    expected = own_batches(tokenizer, padding="max_length", max_length=6)
    check_every_way(path, expected, tokenizer=tokenizer, pad_to=6)
    assert rf.read_text(path, tokenizer=tokenizer, pad_to=6).schema == schema


@pytest.mark.parametrize("setting", ["add_prefix_space", "add_bos_token", "add_eos_token"])
def test_what_is_added_to_a_text_holds(path, setting):
    expected = own_batches(byte_pairs(**{setting: True}))
    assert expected != own_batches(byte_pairs())
    check_every_way(path, expected, tokenizer=byte_pairs(**{setting: True}))


def test_an_earlier_calls_options_are_no_settings(path):
    tokenizer = fast()
    tokenizer(TEXTS, padding=True, pad_to_multiple_of=16, padding_side="left", split_special_tokens=True)
    schema = rf.read_text(path, tokenizer=tokenizer).schema
    assert schema == rf.read_text(path, tokenizer=fast(), compat="0.1").schema


def test_the_end_token_packs_lines_after_json(path):
    tokenizer = byte_pairs(padding_side="left", model_max_length=4)
    stored = through_json(rf.read_text(path, tokenizer=tokenizer))
    whole = [code for row in tokenizer(TEXTS)["input_ids"] for code in (*row, tokenizer.eos_token_id)]
    ((x, _),) = rf.Loader(rf.read_text(path, like=stored, pack=8), 100)
    assert x["input_ids"].ravel().tolist() == whole[: (len(whole) - 1) // 8 * 8]


def test_a_sampling_sentencepiece_model_is_warned_of(path):
    tokenizer = in_python()
    tokenizer.sp_model_kwargs = {"enable_sampling": True}
    with pytest.warns(rf.DataWarning, match="enable_sampling"):
        rf.read_text(path, tokenizer=tokenizer)


@pytest.mark.parametrize("make", [fast, in_python])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("text", ["a", ["a", "b"]], ids=["one", "pair"])
def test_ids_that_are_made_ahead_collate_as_their_texts_do(make, side, text):
    tokenizer = make(truncation_side=side, padding_side=side)
    for most in (None, 1, 2, 3, 4, 7):
        data = rf.from_frame(
            {"a": TEXTS, "b": TEXTS[::-1]}, text=text, features=[], tokenizer=tokenizer, max_length=most
        )
        feature, rows = data.schema.text, gathered_rows(data.source, np.arange(len(data)))
        np.testing.assert_equal(feature.collate(feature.with_ids(rows)), feature.collate(rows))
