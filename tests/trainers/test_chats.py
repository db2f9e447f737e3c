"""Chats against transformers' own `apply_chat_template`."""

import pytest

import rowfeed as rf
from tests.readers.chats.templates import TEMPLATES
from tests.readers.chats.test_labels import CALLING, CHATS, TOOLS
from tests.readers.chats.tiny import reference, write_chats

pytestmark = pytest.mark.trainers
SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"


def loaded(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def learnt_text(tokenizer, sample):
    return tokenizer.decode([code for code in sample["labels"].tolist() if code >= 0])


def test_a_real_template_by_the_tokenizers_name(tmp_path):
    path, tokenizer = (
        write_chats(tmp_path / "chats.jsonl", [{"messages": chat} for chat in CHATS]),
        loaded(SMOL),
    )
    for chat, sample in zip(CHATS, rf.read_chat(path, tokenizer=SMOL), strict=True):
        assert sample["input_ids"].tolist() == tokenizer.apply_chat_template(chat, return_dict=False)
        answers = [one["content"] for one in chat if one["role"] == "assistant"]
        if not any(answer[:1].isspace() for answer in answers):  # whose first token has the header's line end
            assert learnt_text(tokenizer, sample) == "".join(f"{answer}<|im_end|>" for answer in answers)


@pytest.mark.parametrize("name", [SMOL, GPT2, "google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_every_template_with_every_kind_of_tokenizer(tmp_path, name):
    tokenizer = loaded(name)
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    for kind, template in TEMPLATES.items():
        chats, tools = (CALLING, TOOLS) if kind.startswith("tool calls") else (CHATS, None)
        path = write_chats(tmp_path / "chats.jsonl", [{"messages": chat, "tools": tools} for chat in chats])
        data = rf.read_chat(path, tokenizer=tokenizer, chat_template=template)
        for chat, sample in zip(chats, data, strict=True):
            own = tokenizer.apply_chat_template(chat, tools, chat_template=template, return_dict=False)
            assert sample["input_ids"].tolist() == own, kind
            assert (
                sample["labels"].tolist() == reference(template, chat, tools, tokenizer.backend_tokenizer)[1]
            ), kind


def test_a_base_tokenizer_reads_prompts_as_plain_text(tmp_path):
    path = write_chats(tmp_path / "chats.jsonl", [{"prompt": "The sky is", "completion": " blue."}])
    sample, tokenizer = rf.read_chat(path, tokenizer=GPT2)[0], loaded(GPT2)
    assert sample["input_ids"].tolist() == tokenizer("The sky is blue.<|endoftext|>")["input_ids"]
    assert learnt_text(tokenizer, sample) == " blue.<|endoftext|>"
