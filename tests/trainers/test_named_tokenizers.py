"""Real tokenizers, by their names and folders. The oracle is `AutoTokenizer`'s own call."""

import json
from functools import cache

import pytest

import rowfeed as rf

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("error::rowfeed.DataWarning")]

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
TEXTS = [
    "It costs  12345 €, or ½ of that.",
    "Grüße aus 東京 😀",
    "a <|endoftext|> [SEP] </s> b",
    "so " * 700 + "long",
]


@cache
def loaded(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def lists(batch):
    return {key: tensor.tolist() for key, tensor in batch.items()}


@pytest.fixture
def path(write):
    return write("".join(f"{text}\n" for text in TEXTS), "lines.txt")


@pytest.mark.parametrize("name", [GPT2, SMOL, BERT, T5])
def test_a_name_gives_the_tokenizers_own_ids_and_settings(path, name):
    data, tokenizer = rf.read_text(path, tokenizer=name), loaded(name)
    text = data.schema.text
    assert [data[row]["input_ids"].tolist() for row in range(4)] == tokenizer(
        TEXTS, truncation=True
    ).input_ids
    assert (text.end_id, text.max_length) == (tokenizer.eos_token_id, tokenizer.model_max_length)
    assert text.limit_is_tokenizers and text.pad_id == (tokenizer.pad_token_id or 0)
    assert text.function.special_tokens_map == tokenizer.special_tokens_map
    assert text.function.chat_template == tokenizer.chat_template


def test_a_folder_has_its_sides_and_its_template(path, tmp_path):
    from tests.trainers.test_tokenizers import fast

    tokenizer = fast(padding_side="left", truncation_side="left", model_max_length=5, chat_template="{{ 1 }}")
    tokenizer.save_pretrained(folder := tmp_path / "saved")
    assert (folder / "chat_template.jinja").exists()
    for given in (folder, str(folder)):
        data = rf.read_text(path, tokenizer=given)
        assert data.schema == rf.read_text(path, tokenizer=tokenizer).schema
        assert data.schema.text.function.chat_template == "{{ 1 }}"


def test_a_folders_own_code_is_never_run(path, tmp_path):
    (folder := tmp_path / "custom").mkdir()
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="code of its own, which rowfeed never runs"):
        rf.read_text(path, tokenizer=folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("model", [None, "gpt2", "bert", "t5"])
def test_a_folder_without_a_vocabulary_is_refused(path, tmp_path, model):
    (folder := tmp_path / "weights").mkdir()
    if model:
        (folder / "config.json").write_text(json.dumps({"model_type": model}))
    with pytest.raises((ValueError, OSError), match=r"(?s)weights.*save_pretrained"):
        rf.read_text(path, tokenizer=folder)


def test_a_name_that_cannot_be_fetched_says_what_to_check(path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(
        OSError, match=r'(?s)"nobody/nothing" cannot be loaded.*Check the name and the network'
    ):
        rf.read_text(path, tokenizer="nobody/nothing")
