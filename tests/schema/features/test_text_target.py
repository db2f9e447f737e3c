"""`text_target=`. The oracle is the tokenizer's own `encode_batch` of each column."""

import pickle
from pathlib import Path

import pytest
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.schema.listed import FORMATS, same, saved
from tests.schema.tokenized import BATCH, TEXTS, through_json, word_tokenizer

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

COLUMNS = {"id": list(range(8)), "en": TEXTS, "de": [f"z {text}" for text in TEXTS[::-1]]}
NAMES = {"text": "en", "text_target": "de"}


def lists(x):
    return {key: tensor.tolist() for key, tensor in x.items()}


def batches(data, loader=rf.Loader):
    return [lists(x) for x in loader(data, BATCH)]


def configured(side="right", most=100):
    tokenizer = word_tokenizer()
    tokenizer.enable_truncation(most, direction=side)
    tokenizer.enable_padding(pad_id=4, direction=side)
    return tokenizer


def own_batches(side="right", en=100, de=100):
    made = []
    for start in range(0, len(TEXTS), BATCH):
        texts, targets = (
            configured(side, most).encode_batch(COLUMNS[name][start : start + BATCH])
            for name, most in (("en", en), ("de", de))
        )
        labels = [[-100 if code == 4 else code for code in row.ids] for row in targets]
        inputs = {"input_ids": [r.ids for r in texts], "attention_mask": [r.attention_mask for r in texts]}
        made.append(inputs | {"labels": labels})
    return made


def inputs_alone(expected):
    return [{key: x[key] for key in ("input_ids", "attention_mask")} for x in expected]


@pytest.fixture
def path(tmp_path):
    return saved(tmp_path, "jsonl", COLUMNS)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_tokenizers_own_batches(tmp_path, form, streaming):
    data = rf.read(saved(tmp_path, form, COLUMNS), tokenizer=configured(), streaming=streaming, **NAMES)
    assert batches(data) == batches(data, DataLoader) == own_batches()


@pytest.mark.parametrize("side", ["left", "right"])
def test_every_way_to_a_batch(path, side):
    options = {"tokenizer": configured(side), "max_length": {"en": 4, "de": 6}, **NAMES}
    data = rf.read_jsonl(path, **options)
    ways = {
        "indexed": data,
        "frame": rf.from_frame(COLUMNS, **options),
        "cached": data.cache(),
        "pickled": pickle.loads(pickle.dumps(data)),
        "transformed": data.with_transform(same),
        "mixed": rf.mix([rf.read_jsonl(path, streaming=True, **options)]),
        "like": rf.read_jsonl(path, like=through_json(data)),
        "like, streamed": rf.read_jsonl(path, like=through_json(data), streaming=True),
    }
    assert {way: batches(one) for way, one in ways.items()} == dict.fromkeys(ways, own_batches(side, 4, 6))
    assert batches(data + data.subset([]), DataLoader) == batches(data, DataLoader) == batches(data)
    assert data[0]["labels"].tolist() == configured(side, 6).encode(COLUMNS["de"][0]).ids


def test_samples_are_padded_where_only_one_side_has_a_fixed_width(path):
    for name in ("en", "de"):
        data = rf.read_jsonl(path, tokenizer=configured(), pad_to={name: 5}, **NAMES)
        assert batches(data + data.subset([]), DataLoader) == batches(data)


def test_a_mix_has_each_parts_rows(path):
    data = rf.read_jsonl(path, tokenizer=configured(), **NAMES)
    mixed = rf.mix([data.subset(range(4)), rf.read_jsonl(path, like=data).subset(range(4, 8))])
    (x,), whole = rf.Loader(mixed, 8), data[:]
    assert sorted(zip(*lists(x).values(), strict=True)) == sorted(zip(*lists(whole).values(), strict=True))


def test_one_length_holds_for_both_sides(path):
    data = rf.read_jsonl(path, tokenizer=configured(), max_length=4, **NAMES)
    assert batches(data) == own_batches(en=4, de=4)
    assert batches(rf.read_jsonl(path, like=data, max_length={"text_target": 5})) == own_batches(en=4, de=5)
    x = rf.read_jsonl(path, tokenizer=configured(), pad_to={"de": 12}, **NAMES)[:2]
    assert (x["input_ids"].shape, x["labels"].shape) == ((2, 9), (2, 12))


def test_a_native_vocabulary_is_shared_and_ends_each_target(write):
    path = write("en,de\nthe cat,die katze\nthe old cat,die alte katze\n")
    data = rf.read_csv(path, max_length={"de": 3}, **NAMES)
    names = ["", "?", *data.schema.text.tokens, "END"]
    assert data.schema.vocab_size == len(names) == data.schema.texts[-1].end_id + 1
    assert [names[code] for code in data[1]["input_ids"]] == ["the", "old", "cat"]
    assert [names[code] for code in data[1]["labels"]] == ["die", "alte", "END"]
    whole = rf.read_csv(path, like=through_json(data), max_length=None)[:]["labels"].tolist()
    assert whole[0] == [*map(names.index, ["die", "katze", "END"]), -100]
    first, _ = data.split(1, 1, shuffle=False)
    assert [set(text.tokens) for text in first.schema.texts] == [{"the", "cat", "die", "katze"}] * 2
    assert rf.read_csv(path, max_vocab=5, **NAMES)[:]["labels"].max() == 4


def test_strings_a_function_a_pair_and_named_features(path):
    assert rf.read_jsonl(path, tokenizer=None, **NAMES)[:1] == {
        "text": TEXTS[:1],
        "text_target": ["z " + TEXTS[-1]],
    }
    by_function = rf.read_jsonl(path, tokenizer=lambda texts: [[len(one)] for one in texts], **NAMES)
    assert by_function[1]["labels"].tolist() == [5]
    x = rf.read_jsonl(path, text=["en", "id"], text_target="de", tokenizer=configured())[:BATCH]
    assert "token_type_ids" in x and x["labels"].tolist() == own_batches()[0]["labels"]
    assert rf.read_jsonl(path, features="id", **NAMES)[3]["numeric"].tolist() == [3]


@pytest.mark.parametrize("tokenizer", ["char", "word", word_tokenizer()], ids=["char", "word", "stored"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_row_without_a_target_is_bad(tmp_path, form, tokenizer):
    targets = ["NA", "a", None, " b", "", "c", " \u3000", "あ"]
    path, options = saved(tmp_path, form, COLUMNS | {"de": targets}), {"tokenizer": tokenizer, **NAMES}
    with pytest.raises(rf.DataError, match=r'(line [34]|row 2), column "de": the target text is missing'):
        rf.read(path, **options)
    with pytest.raises(rf.DataError, match="the target text is missing"):
        batches(rf.read(path, streaming=True, **options))
    options |= {"on_error": "skip", "max_bad_fraction": 0.5}
    with pytest.warns(rf.DataWarning, match="Skipped"):
        data = rf.read(path, **options)
        streamed, alike = (rf.read(path, like=data, streaming=on, **options) for on in (True, False))
        assert batches(streamed) == batches(alike) == batches(data)
    assert [bad.column for bad in data.bad_rows] == ["de"] * 3 and len(data) == 5


def test_a_broken_row_keeps_its_own_reason(write):
    with pytest.raises(rf.DataError, match=r"line 22.*expected 2 fields, found 3"):
        rf.read_csv(write("en,de\n" + "a,b\n" * 20 + "a,b,c\n" + "a,b\n" * 20), **NAMES)


@pytest.mark.parametrize("streaming", [False, True])
def test_data_without_targets_gives_inputs_alone(tmp_path, path, streaming):
    train = rf.read_jsonl(path, tokenizer=configured(), **NAMES)
    expected, options = inputs_alone(own_batches()), {"like": train, "streaming": streaming}
    for columns in ({"en": TEXTS}, {"en": TEXTS, "de": [None] * 8}):
        test = rf.read_csv(saved(tmp_path, "csv", columns, f"test{len(columns)}"), **options)
        assert batches(test) == expected and test.schema.difference(train.schema) is None
    assert batches(rf.read_jsonl(path, drop="de", **options)) == expected
    for extra in ({}, {"de": "a"}, {"de": None}):
        assert lists(train.schema.encode([{"en": text, **extra} for text in TEXTS[:BATCH]])) == expected[0]
    renamed = saved(tmp_path, "csv", {"en": TEXTS, "reference": COLUMNS["de"]}, "renamed")
    assert batches(rf.read_csv(renamed, text_target="reference", **options)) == own_batches()


def test_a_file_without_a_header_may_lack_the_target(write):
    train = rf.read_csv(write("a b\tc\nb\ta c\n", "train.tsv"), header=False, text=0, text_target=1)
    test = rf.read_csv(write("a b\nb\n", "test.tsv"), header=False, like=train)
    assert batches(test) == inputs_alone(batches(train))


def test_what_cannot_go_with_a_target_is_refused(path):
    data = rf.read_jsonl(path, **NAMES)
    refused = {
        "cannot go with label=": lambda: rf.read_jsonl(path, label="id", **NAMES),
        "Pass text= too": lambda: rf.read_jsonl(path, text_target="de"),
        '"fr", which text_target=': lambda: rf.read_jsonl(path, text="en", text_target="fr"),
        "label=.* contradicts like=": lambda: rf.read_jsonl(path, like=data, label="id"),
        "text_target=.* contradicts like=": lambda: rf.read_jsonl(
            path, like=rf.read_jsonl(path, text="en", drop=["id", "de"]), text_target="de"
        ),
        "one column of text": lambda: rf.read_jsonl(path, pack=4, **NAMES),
        "one text or chat": lambda: data.pack(4),
        "like=": lambda: rf.mix([data, rf.read_jsonl(path, like=data, drop="de")]),
    }
    for message, call in refused.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("name", "labels"),
    [("text_target", [[6, 3, 0, 5], [6, 2, 5, -100]]), ("native_target", [[4, 1, 6], [3, 6, -100]])],
)
def test_pinned_schemas(write, name, labels):
    """Later releases must read these texts, so never rewrite them."""
    text = (Path(__file__).parents[1] / "format-2" / f"{name}.json").read_text("utf-8").rstrip("\n")
    schema = rf.Schema.from_json(text)
    assert schema.to_json() == text
    assert rf.read_csv(write("en,de\na,c x a\nb c,b\n"), like=schema)[:]["labels"].tolist() == labels
