import numpy as np
import pytest
import torch

import rowfeed as rf
from rowfeed.data.tokens.lengths import token_lengths
from rowfeed.schema.features.text import Text
from tests.data.tokens.documents import by_function, documents_of, numbering_tokenizer, read

LENGTHS = np.random.default_rng(0).integers(1, 15, 300)
DOCUMENTS = documents_of(LENGTHS)
LABELLED = {"label": "number", "task": "regression"}


@pytest.fixture
def without_tokenizer(monkeypatch):
    def forbid():
        monkeypatch.setattr(Text, "stored_tokenizer", None)

    return forbid


@pytest.mark.parametrize("text", ["text", ["text", "number"], {"a": "text", "b": "number"}], ids=str)
@pytest.mark.parametrize("max_length", [None, 7])
def test_the_cache_gives_the_same_batches(tmp_path, text, max_length):
    tokenizer = numbering_tokenizer(template="[START] $A [END]")
    data = read(tmp_path / "a.jsonl", DOCUMENTS, text=text, tokenizer=tokenizer, max_length=max_length)
    torch.testing.assert_close(list(rf.Loader(data.cache(), 64)), list(rf.Loader(data, 64)))
    torch.testing.assert_close(data.cache()[[9, 2, 9]], data[[9, 2, 9]])


def test_cached_text_is_not_tokenized_again(tmp_path, without_tokenizer):
    data = read(tmp_path / "a.jsonl", DOCUMENTS).cache()
    blocks = data.pack(16)
    without_tokenizer()
    assert sum(int(x["attention_mask"].sum()) for x in rf.Loader(data)) == LENGTHS.sum()
    assert sum(int((y >= 0).sum()) for _, y in rf.Loader(blocks)) == LENGTHS.sum()


def test_ids_in_the_cache_leave_the_order_that_its_text_had(tmp_path):
    def order(**options):
        data = read(tmp_path / "a.jsonl", DOCUMENTS, **LABELLED, **options).cache()
        loader = rf.Loader(data, 8, shuffle=True, bucket=True, window=20_000)
        return torch.cat([y for _, y in loader]).tolist()

    assert order() == order(tokenizer=by_function)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize(
    "tokenizer", ["word", by_function, numbering_tokenizer()], ids=["word", "function", "own"]
)
def test_lengths_are_those_of_a_batch_in_the_order_of_the_rows(tmp_path, cached, tokenizer):
    chosen = [250, 3, 3, 120, 0, 7]
    data = read(tmp_path / "a.jsonl", DOCUMENTS, tokenizer=tokenizer, max_length=9)
    data = data.cache() if cached else data
    assert token_lengths(data).tolist() == LENGTHS.clip(max=9).tolist()
    assert token_lengths(data.subset(chosen)).tolist() == LENGTHS[chosen].clip(max=9).tolist()


def test_a_mix_of_tokenized_texts_is_padded_after_a_transform(tmp_path):
    data = read(tmp_path / "a.jsonl", DOCUMENTS)
    both = rf.mix([data.cache(), data])
    torch.testing.assert_close(list(rf.Loader(both.with_transform(dict))), list(rf.Loader(both)))
