"""What holds with either interface of tokenizers. These build nothing with the library, and run with both."""

import json
import pickle
from pathlib import Path

import pytest
import tokenizers

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")

IS_OLD = not hasattr(tokenizers.Tokenizer, "compile")
PINNED = (Path(__file__).parents[1] / "format-2" / "tokenizer.json").read_text("utf-8").rstrip("\n")
# As version 0 wrote it. ?, a, b and c are 0 to 3, and then come [PAD], [SEP], [CLS], [, ] and SEP.
DEFINITION = json.loads(PINNED)["features"][0]["definition"]
COLUMNS = {"a": ["a b c a", "c [SEP]"], "b": ["b", "c c a"]}


def ids(data, key="input_ids"):
    return data[:][key].tolist()


@pytest.fixture
def file(write):
    def saved(**changes):
        return write(json.dumps(json.loads(DEFINITION) | changes, indent=2), "tokenizer.json")

    return saved


def test_a_stored_schema_has_the_same_ids_and_digest():
    schema = pickle.loads(pickle.dumps(rf.Schema.from_json(PINNED)))
    assert (schema.to_json(), schema.digest) == (PINNED, "8dd4c94a4249bb24")
    x = schema.encode([{"text": "c [SEP] a"}, {"text": "b"}])
    assert x["input_ids"].tolist() == [[4, 4, 4, 4, 6, 7, 9, 8, 1, 5], [4, 4, 4, 4, 4, 4, 4, 6, 2, 5]]


def test_a_file_is_stored_as_version_0_stores_it_and_keeps_its_settings(file):
    truncation = {"direction": "Left", "max_length": 5, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": "BatchLongest", "direction": "Left", "pad_to_multiple_of": 3}
    padding |= {"pad_id": 7, "pad_type_id": 0, "pad_token": "["}
    path = file(truncation=truncation, padding=padding)
    own = tokenizers.Tokenizer.from_file(str(path))
    for tokenizer in (path, own, own if IS_OLD else own.compile()):
        data = rf.from_frame(COLUMNS, text="a", features=[], tokenizer=tokenizer)
        assert ids(pickle.loads(pickle.dumps(data))) == [[7, 6, 2, 3, 1, 5], [7, 7, 6, 3, 5, 5]]
        assert data.schema.vocab_size == 10 and data.schema.text.limit_is_tokenizers
    assert rf.from_frame(COLUMNS, text="a", features=[], tokenizer=path).schema.text.definition == DEFINITION


def test_pairs_and_targets(file):
    ends = {"type": "BertProcessing", "sep": ["[SEP]", 5], "cls": ["[CLS]", 6]}
    options = {"tokenizer": file(post_processor=ends), "max_length": 6}
    pairs = rf.from_frame(COLUMNS, text=["a", "b"], **options)
    assert ids(pairs) == [[6, 1, 2, 5, 2, 5], [6, 3, 5, 3, 3, 5]]
    assert ids(pairs, "token_type_ids") == [[0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1]]
    targets = rf.from_frame(COLUMNS, text="a", text_target="b", **options)
    assert ids(targets, "labels") == [[6, 2, 5, -100, -100], [6, 3, 3, 1, 5]]


def test_dropout_is_warned_of_or_refused(file):
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"], "dropout": 0.25}
    told = pytest.warns(rf.DataWarning, match="dropout=0.25")
    with told if IS_OLD else pytest.raises(ValueError, match=r"dropout.*tokenizers<1"):
        rf.from_frame(COLUMNS, text="a", features=[], tokenizer=file(model=model, added_tokens=[]))


def test_what_cannot_be_read_is_told_the_remedy(file, write):
    with pytest.raises(ValueError, match=r"cannot read this JSON.*tokenizer\.save"):
        rf.from_frame(COLUMNS, text="a", tokenizer=write("[1]", "config.json"))
    if IS_OLD:
        with pytest.raises(ValueError, match="upgrade tokenizers"):
            rf.from_frame(COLUMNS, text="a", tokenizer=file(version="2.0"))
