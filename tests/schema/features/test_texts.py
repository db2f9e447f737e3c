"""Several columns of text: apart, or as a pair."""

import pickle

import pytest
from tokenizers import processors
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.schema.listed import FORMATS, same, saved
from tests.schema.tokenized import TEXTS, through_json, word_tokenizer

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

COLUMNS = {"first": TEXTS, "second": [*TEXTS[3:], "", "c c c c c c c c c", "a"]}
RECORDS = [{"first": first, "second": second} for first, second in zip(*COLUMNS.values(), strict=True)]


def plain(x):
    return {key: value if isinstance(value, list) else value.tolist() for key, value in x.items()}


def whole_batch(path, **options):
    """The one batch of all rows, which every way must give."""
    data, stream = (rf.read(path, streaming=streaming, **options) for streaming in (False, True))
    stored = through_json(data)
    again = {"tokenizer": options["tokenizer"]} if stored.text.tokenizer == "callable" else {}
    alike = rf.read(path, like=stored, **again)
    sources = [stream, data.cache(), pickle.loads(pickle.dumps(data)), data.with_transform(same), alike]
    loaders = [rf.Loader(source, 8) for source in (*sources, rf.mix([stream]))]
    loaders += [DataLoader(source, 8) for source in (data, data + data.subset([]), stream)]
    batches = [plain(x) for loader in loaders for x in loader] + [plain(alike.schema.encode(RECORDS))]
    assert batches == [plain(data[:])] * (len(loaders) + 1)
    return batches[0]


def pair_tokenizer():
    tokenizer, ends = word_tokenizer(), [("[CLS]", 6), ("[SEP]", 5)]
    pair = "[CLS] $A [SEP] $B:1 [SEP]:1"
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", pair, ends)
    return tokenizer


@pytest.mark.long
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("tokenizer", ["word", "char", None, word_tokenizer()], ids=lambda one: str(one)[:9])
def test_each_of_several_texts_is_as_it_would_be_alone(tmp_path, form, tokenizer):
    path, expected = saved(tmp_path, form, COLUMNS), {}
    for prefix, name, most in (("a", "first", 4), ("b", "second", None)):
        x = rf.read(path, text=[name], features=[], tokenizer=tokenizer, max_length=most)[:]
        expected |= {f"{prefix}_{key}": value for key, value in (x if tokenizer else {"text": x}).items()}
    options = {"text": {"a": "first", "b": "second"}, "tokenizer": tokenizer}
    for key in ("first", "a"):
        assert whole_batch(path, **options, max_length={key: 4}) == plain(expected)
    schema = rf.read(path, **options).schema
    assert [text.prefix for text in schema.texts] == ["a_", "b_"]
    assert repr(schema) == 'Schema(text={"a": "first", "b": "second"})'


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("most", "side"), [(None, "right"), (8, "right"), (7, "left")])
def test_a_pair_is_as_its_tokenizer_makes_it(tmp_path, form, most, side):
    tokenizer = pair_tokenizer()
    tokenizer.enable_padding(direction=side, pad_id=4)
    x = whole_batch(saved(tmp_path, form, COLUMNS), text=[*COLUMNS], tokenizer=tokenizer, max_length=most)
    if most:
        tokenizer.enable_truncation(most)
    encodings = tokenizer.encode_batch(list(zip(*COLUMNS.values(), strict=True)))
    parts = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    assert x == {key: [getattr(one, part) for one in encodings] for key, part in parts.items()}


@pytest.mark.parametrize("most", [None, 1, 2, 6, 7])
def test_a_pair_of_words_is_cut_longest_first(tmp_path, most):
    path, options = saved(tmp_path, "csv", COLUMNS), {"text": [*COLUMNS], "max_length": most}
    x, schema = whole_batch(path, **options), rf.read(path, **options).schema
    names = ["", "?", *schema.text.tokens, "<sep>"]
    assert schema.vocab_size == len(names) and repr(schema) == 'Schema(text=["first", "second"])'
    for record, ids, mask, types in zip(RECORDS, *x.values(), strict=True):
        first, second = (words_of(text) for text in record.values())
        first, second = first[:most], second[:most]
        keeps_first = len(first) > len(second)
        while most and len(first) + 1 + len(second) > most:
            (first if len(first) - keeps_first >= len(second) else second).pop()
        padding = len(ids) - len(first) - 1 - len(second)
        assert [names[token] for token in ids] == [*first, "<sep>", *second, *[""] * padding]
        assert types == [0] * (len(first) + 1) + [1] * len(second) + [0] * padding
        assert mask == [1] * (len(ids) - padding) + [0] * padding


def words_of(text):
    return text.lower().replace("[", "[ ").replace("]", " ]").split()


def by_lengths(firsts, seconds):
    ids = [[len(first), len(second)] for first, second in zip(firsts, seconds, strict=True)]
    return {"input_ids": ids, "token_type_ids": [[0, 1]] * len(ids)}


def test_a_function_gets_both_texts_of_a_pair(tmp_path):
    path = saved(tmp_path, "parquet", COLUMNS)
    x = whole_batch(path, text=[*COLUMNS], tokenizer=by_lengths)
    assert x == by_lengths(*COLUMNS.values()) | {"attention_mask": [[1, 1]] * 8}
    strings = whole_batch(path, text=[*COLUMNS], tokenizer=None)
    assert strings == {"text": COLUMNS["first"], "text_pair": COLUMNS["second"]}


@pytest.mark.parametrize("text", [["a", "b"], {"a": "a", "b": "b"}])
def test_vocabularies_come_from_the_training_part(tmp_path, text):
    columns = {name: [f"{name}{row}" for row in range(40)] for name in "ab"}
    path = saved(tmp_path, "jsonl", {**columns, "y": range(40)})
    train, _ = rf.read(path, text=text, label="y", task="regression").split(0.5, 0.5)
    tokens = sorted(token for one in train.schema.texts for token in one.tokens)
    assert tokens == sorted(f"{name}{int(row)}" for name in "ab" for row in train[:][1])


def test_what_cannot_be_done_with_several_texts(tmp_path):
    path = saved(tmp_path, "csv", {**COLUMNS, "third": TEXTS})
    with pytest.raises(ValueError, match=r'Pass text=\{"first": "first", "second": "second", "third"'):
        rf.read(path, text=["first", "second", "third"])
    for text in ([*COLUMNS], {"a": "first", "b": "second"}):
        with pytest.raises(ValueError, match="pack= takes one column of text"):
            rf.read(path, text=text, features=[], pack=4)
    alone, keyed = (rf.read(path, text=text, features=[], pack=4) for text in ("first", {"a": "first"}))
    assert [plain(x) for x, _ in rf.Loader(keyed, 9)] == [plain(x) for x, _ in rf.Loader(alone, 9)] != []


@pytest.mark.parametrize("option", ["max_length", "pad_to"])
@pytest.mark.parametrize("tokenizer", ["word", pair_tokenizer()], ids=["word", "huggingface"])
def test_a_pair_has_one_length(tmp_path, option, tokenizer):
    path, options = saved(tmp_path, "csv", COLUMNS), {"text": [*COLUMNS], "tokenizer": tokenizer}
    expected = plain(rf.read(path, **options, **{option: 6})[:])
    for more in (options, {"like": rf.read(path, **options)}):
        for lengths in ({"first": 6, "second": 3}, {"second": 3}):
            with pytest.raises(ValueError, match=rf'{option}= names .*under the key "first\+second"'):
                rf.read(path, **more, **{option: lengths})
        assert plain(rf.read(path, **more, **{option: {"first+second": 6}})[:]) == expected
    with pytest.raises(ValueError, match='several lengths, as "a"'):
        rf.read(path, text={"a": "first"}, **{option: {"a": 6, "first": 3}})
