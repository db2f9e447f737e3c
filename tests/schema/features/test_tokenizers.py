"""A `tokenizers.Tokenizer`'s own settings hold. The oracle is its own `encode_batch`."""

import json
from pathlib import Path

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.schema.tokenized import (
    BATCH,
    LINES,
    TEXTS,
    check_every_way,
    in_batches,
    plain,
    same,
    through_json,
    word_tokenizer,
)

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning", "ignore:Training spent")

LEFT = {"direction": "left"}
SETTINGS = {
    "none": {},
    "cut on the right": {"truncation": {"max_length": 5}},
    "cut on the left": {"truncation": {"max_length": 5, **LEFT}},
    "padded on the left": {"padding": LEFT},
    "a multiple": {"padding": {"pad_to_multiple_of": 4}},
    "a fixed length": {"padding": {"length": 12}},
    "a length beyond the cut": {"truncation": {"max_length": 4}, "padding": {"length": 7}},
    "all": {
        "truncation": {"max_length": 6, **LEFT},
        "padding": {"length": 7, "pad_to_multiple_of": 5, **LEFT},
    },
}


@pytest.fixture
def path(write):
    return write(LINES, "lines.txt")


def configured(truncation=None, padding=()):
    tokenizer = word_tokenizer()
    tokenizer.enable_padding(pad_id=4, **dict(padding))
    if truncation:
        tokenizer.enable_truncation(**truncation)
    return tokenizer


def own_batches(tokenizer):
    def encode(texts):
        rows = tokenizer.encode_batch(texts)
        return {"input_ids": [r.ids for r in rows], "attention_mask": [r.attention_mask for r in rows]}

    return in_batches(encode)


def batches_of(data):
    return [plain(x) for x in rf.Loader(data, BATCH)]


@pytest.mark.long
@pytest.mark.parametrize("name", SETTINGS)
def test_batches_are_the_tokenizers_own(path, write, name):
    tokenizer = configured(**SETTINGS[name])
    check_every_way(path, own_batches(tokenizer), tokenizer=tokenizer)
    file = write(tokenizer.to_str(), "tokenizer.json")
    assert batches_of(rf.read_text(path, tokenizer=file)) == own_batches(tokenizer)


def test_special_tokens_in_the_text_are_split_on_request(path):
    tokenizer = configured()
    tokenizer.encode_special_tokens = True
    assert own_batches(tokenizer) != own_batches(configured())
    check_every_way(path, own_batches(tokenizer), tokenizer=tokenizer)


def test_the_readers_lengths_go_before_the_tokenizers_and_keep_its_sides(path):
    tokenizer = configured({"max_length": 8, **LEFT}, {"length": 8, **LEFT})
    expected = own_batches(configured({"max_length": 4, **LEFT}, {"length": 4, **LEFT}))
    for option in ("max_length", "pad_to"):
        check_every_way(path, expected, tokenizer=tokenizer, **{option: 4})
        alike = rf.read_text(path, like=rf.read_text(path, tokenizer=tokenizer), **{option: 4})
        assert batches_of(alike) == expected


def test_a_fixed_length_cuts_nothing(path):
    first, _ = batches_of(rf.read_text(path, tokenizer=configured(padding={"length": 5})))
    assert first == own_batches(configured())[0]


def test_transformed_samples_of_a_stream_are_padded_on_the_left(path):
    tokenizer = configured(padding=LEFT)
    stream = rf.read_text(path, tokenizer=tokenizer, streaming=True, transform=same)
    (x,) = DataLoader(stream, len(TEXTS))
    assert x["input_ids"].tolist() == [row.ids for row in tokenizer.encode_batch(TEXTS)]


def test_a_function_that_returns_padded_encodings_is_warned_of(path):
    found = batches_of(rf.read_text(path, tokenizer=word_tokenizer().encode_batch))
    assert [x["attention_mask"] for x in found] == [x["attention_mask"] for x in own_batches(configured())]
    with pytest.warns(rf.DataWarning, match="padding is read as tokens"):
        batches_of(rf.read_text(path, tokenizer=configured().encode_batch))


@pytest.mark.long
def test_the_default_model_learns_from_the_left_and_is_saved_with_it(write, tmp_path):
    """Only a row's last word tells its label, and only the left side's cut keeps that."""
    lines = [f"{'c ' * (row % 7)}{'ab'[row % 2]}\t{row % 2}\n" for row in range(280)]
    path = write("".join(lines), "labelled.txt")
    data = rf.read_text(path, label=-1, tokenizer=configured({"max_length": 5, **LEFT}, LEFT))
    model = rf.models.default(data)
    rf.fit(model, data, epochs=12, batch_size=16, checkpoint=tmp_path / "run", verbose=False)
    model, schema = rf.load(tmp_path / "run")
    outputs = rf.predict(model, rf.read_text(path, like=schema))
    assert outputs.argmax(1).tolist() == [row % 2 for row in range(280)]
    alone = model(schema.encode([{"text": "a"}]))
    assert torch.allclose(alone[0], outputs[0], atol=1e-5)
    with pytest.raises(rf.DataError, match='padding side: "left" against "right"'):
        rf.predict(model, rf.read_text(path, label=-1, tokenizer=configured({"max_length": 5, **LEFT})))


def test_settings_that_change_nothing_leave_the_schema_as_release_0_1_wrote_it(path):
    options = {"tokenizer": configured({"max_length": 5}), "streaming": True}
    stream, old = rf.read_text(path, **options), rf.read_text(path, compat="0.1", **options)
    assert stream.schema.to_json() == old.schema.to_json()
    assert stream.schema.to_json().startswith('{"format": 1,')


def test_what_release_0_1_saved_goes_on_without_the_settings(path):
    tokenizer, expected = configured(**SETTINGS["all"]), own_batches(configured({"max_length": 6}))
    old = rf.read_text(path, tokenizer=tokenizer, streaming=True, compat="0.1")
    assert old.schema == rf.read_text(path, tokenizer=configured({"max_length": 6})).schema
    with pytest.warns(rf.DataWarning, match='like= .* side: "right" against "left"'):
        assert batches_of(rf.read_text(path, like=through_json(old), tokenizer=tokenizer)) == expected
    stopped = rf.Loader(old, BATCH)
    next(iter(stopped))
    loader = rf.Loader(rf.read_text(path, tokenizer=tokenizer, streaming=True), BATCH)
    with pytest.warns(rf.DataWarning, match="0.1"):
        loader.load_state_dict(stopped.state_dict())
    assert [plain(x) for x in loader] == expected[1:]


def packed_ids(path, **options):
    return [
        code for x, _ in rf.Loader(rf.read_text(path, pack=4, **options)) for code in x["input_ids"].ravel()
    ]


@pytest.mark.parametrize("pack", [None, 4])
@pytest.mark.parametrize("end", [0, 8])
def test_the_end_token_is_kept_in_the_schema(path, pack, end):
    tokenizer = configured(**SETTINGS["all"])
    tokenizer.eos_token_id = end
    whole = [code for row in word_tokenizer().encode_batch(TEXTS) for code in (*row.ids, end)]
    stored = through_json(rf.read_text(path, tokenizer=tokenizer, pack=pack))
    assert packed_ids(path, like=stored) == whole[: (len(whole) - 1) // 4 * 4]


def test_the_end_token_changes_no_fingerprint_and_no_encoding(path):
    tokenizer = word_tokenizer()
    tokenizer.eos_token_id = 8
    for options in ({"streaming": True}, {"pack": 4}):
        new, old = (rf.read_text(path, tokenizer=tokenizer, compat=c, **options) for c in (None, "0.1"))
        assert new.source.fingerprint == old.source.fingerprint
        assert new.schema.difference(old.schema) is None


def test_packing_warns_without_an_end_token_and_takes_one_beside_like(path):
    tokenizer = word_tokenizer()
    whole = [code for row in tokenizer.encode_batch(TEXTS) for code in row.ids]
    with pytest.warns(rf.DataWarning, match="lines.txt .* no end token"):
        assert packed_ids(path, tokenizer=tokenizer) == whole[: (len(whole) - 1) // 4 * 4]
    stored = through_json(rf.read_text(path, tokenizer=tokenizer))
    tokenizer.eos_token_id = 8
    stored = through_json(rf.read_text(path, like=stored, tokenizer=tokenizer, pack=4))
    assert packed_ids(path, like=stored) == packed_ids(path, tokenizer=tokenizer)


def bpe(dropout):
    return Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")], dropout=dropout))


def test_dropout_is_kept_with_a_warning(write):
    path = write("ab\n" * 200, "a.txt")
    assert rf.read_text(path, tokenizer=bpe(None))[:]["input_ids"].tolist() == [[2]] * 200
    with pytest.warns(rf.DataWarning, match="dropout=0.5"):
        data = rf.read_text(path, tokenizer=bpe(0.5))
    assert set(data[:]["input_ids"][:, 0].tolist()) == {0, 2}
    with pytest.warns(rf.DataWarning, match="dropout=0.5"):
        rf.read_text(path, like=through_json(data), streaming=True)


@pytest.mark.skipif(not hasattr(models.Unigram, "alpha"), reason="this version of tokenizers cannot sample")
def test_unigram_sampling_is_left_out_with_a_warning(write):
    tokenizer = Tokenizer(models.Unigram([("a", -1.0), ("b", -1.0), ("ab", -1.5)], 0, alpha=0.1))
    with pytest.warns(rf.DataWarning, match="alpha=0.1"):
        data = rf.read_text(write("ab" * 200 + "\n", "a.txt"), tokenizer=tokenizer)
    assert data[0]["input_ids"].tolist() == [2] * 200


@pytest.mark.parametrize("place", ["vocabulary", "template", "padding"])
def test_the_vocabularys_size_covers_the_highest_id(write, place):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 100 if place == "vocabulary" else 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if place == "template":
        tokenizer.post_processor = processors.TemplateProcessing("$A [SEP]", special_tokens=[("[SEP]", 100)])
    tokenizer.enable_padding(pad_id=100 if place == "padding" else 0)
    path = write("a b\na\n", "a.txt")
    data = rf.read_text(path, tokenizer=tokenizer)
    assert data[:]["input_ids"].max() == 100 and data.schema.vocab_size == 101
    assert rf.read_text(path, tokenizer=tokenizer, compat="0.1").schema.vocab_size == 3


def test_a_run_saved_with_the_count_of_tokens_is_told_how_to_go_on(write, tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "unused": 100}, "?"))
    path = write("a\t0\nb\t1\n" * 4, "a.txt")

    def fit(epochs, **options):
        data = rf.read_text(path, label=-1, tokenizer=tokenizer, **options)
        return rf.fit(rf.models.default(data), data, epochs=epochs, checkpoint=tmp_path / "run")

    fit(1, compat="0.1")
    with pytest.raises(rf.DataError, match=r'compat="0\.1"'):
        fit(2)
    assert fit(2, compat="0.1")["epoch"] == [1, 2]


def test_tokens_that_the_stored_tokenizer_loses_are_named(path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "A": 1}, "?"))
    with pytest.warns(rf.DataWarning, match='"[aA]".* loses'):
        rf.read_text(path, tokenizer=tokenizer)


def test_a_pinned_schema_keeps_every_setting(path):
    """Later releases must read this text, so never rewrite it."""
    text = (Path(__file__).parents[1] / "format-2" / "tokenizer.json").read_text("utf-8").rstrip("\n")
    schema = rf.Schema.from_json(text)
    assert schema.to_json() == text and json.loads(text)["format"] == 2
    x = schema.encode([{"text": "c [SEP] a"}, {"text": "b"}])
    assert x["input_ids"].tolist() == [[4, 4, 4, 4, 6, 7, 9, 8, 1, 5], [4, 4, 4, 4, 4, 4, 4, 6, 2, 5]]
    assert packed_ids(path, like=schema)[8:12] == [5, 0, 6, 2]
