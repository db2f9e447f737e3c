"""Real tokenizers, by their names and folders. The oracle is `AutoTokenizer`'s own call."""

import json
from functools import cache

import pytest

import rowfeed as rf
from tests.schema.tokenized import through_json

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


COLUMNS = {"a": TEXTS, "b": [TEXTS[1], "Nein.", TEXTS[3], TEXTS[0]]}


def with_labels(tokenizer, **options):
    x = tokenizer(COLUMNS["a"], text_target=COLUMNS["b"], padding=True, truncation=True, **options)
    labels = [[-100 if code == tokenizer.pad_token_id else code for code in row] for row in x["labels"]]
    return {"input_ids": x["input_ids"], "attention_mask": x["attention_mask"], "labels": labels}


@pytest.mark.parametrize("most", [None, 7])
def test_targets_are_t5s_own(most):
    data = rf.from_frame(COLUMNS, text="a", text_target="b", tokenizer=loaded(T5), max_length=most)
    assert lists(data[:]) == lists(data.cache()[:]) == with_labels(loaded(T5), max_length=most)


@pytest.mark.parametrize("most", [None, 3, 4, 12, 13])
def test_pairs_are_berts_own(most):
    data = rf.from_frame(COLUMNS, text=["a", "b"], tokenizer=loaded(BERT), max_length=most)
    expected = loaded(BERT)(*COLUMNS.values(), padding=True, truncation=True, max_length=most)
    assert lists(data[:]) == lists(data.cache()[:]) == dict(expected)


@pytest.mark.parametrize("kind", ["MBartTokenizer", "MBart50Tokenizer"])
def test_a_target_has_its_own_language_code(kind):
    import transformers

    tokenizer = getattr(transformers, kind)(src_lang="en_XX", tgt_lang="de_DE")
    data = rf.from_frame(COLUMNS, text="a", text_target="b", tokenizer=tokenizer, max_length=6)
    x, german = lists(data[:]), tokenizer.convert_tokens_to_ids("de_DE")
    assert german in x["labels"][0] and german not in tokenizer.backend_tokenizer.encode("a").ids
    assert (
        x == lists(rf.from_frame(COLUMNS, like=through_json(data))[:]) == with_labels(tokenizer, max_length=6)
    )


def test_a_missing_target_language_is_warned_of():
    from transformers import MBartTokenizer

    with pytest.warns(rf.DataWarning, match="no tgt_lang"):
        rf.from_frame(COLUMNS, text="a", text_target="b", tokenizer=MBartTokenizer())


def test_a_target_mode_in_python_is_used():
    """Marian's works so."""
    from transformers import ByT5Tokenizer

    class TwoModes(ByT5Tokenizer):
        shouts = False

        def _switch_to_input_mode(self):
            self.shouts = False

        def _switch_to_target_mode(self):
            self.shouts = True

        def _tokenize(self, text):
            return super()._tokenize(text.upper() if self.shouts else text)

    data = rf.from_frame(COLUMNS, text="a", text_target="b", tokenizer=TwoModes(), max_length=6)
    assert (
        lists(data[:]) == with_labels(TwoModes(), max_length=6) != with_labels(ByT5Tokenizer(), max_length=6)
    )


def test_a_target_mode_that_cannot_be_stored_is_refused():
    from transformers import MBartTokenizer

    class Prefixed(MBartTokenizer):
        def __call__(self, text_target, **options):
            return super().__call__(text_target=[f"</s>{text}" for text in text_target], **options)

    with pytest.raises(ValueError, match="cannot store how Prefixed tokenizes targets"):
        rf.from_frame(COLUMNS, text="a", text_target="b", tokenizer=Prefixed(tgt_lang="de_DE"))
