"""Documents, chats and token files of skewed lengths, in words that a real tokenizer knows."""

import json

import numpy as np

TEXT_TOKENIZER, CHAT_TOKENIZER = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TEXT = 50256


def tokenizer(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def _prose(lengths, rng):
    """Words by Zipf's law. One in ten is two words run together, and so takes several tokens."""
    ranked = sorted(tokenizer(TEXT_TOKENIZER).get_vocab().items(), key=lambda pair: pair[1])
    words = [
        token[1:] for token, _ in ranked if token[0] == "Ġ" and token[1:].isalpha() and token[1:].isascii()
    ]
    pieces = np.array([f" {word}" for word in words] + words + [",", "."], object)
    for length in lengths:
        drawn = (len(words) ** rng.random(length)).astype(int)
        kinds = rng.random(length)
        drawn = np.where(kinds < 0.1, drawn + len(words), np.where(kinds > 0.9, -1 - (kinds > 0.95), drawn))
        yield "".join(pieces[drawn]).strip()


def write_documents(path, count):
    """They average 600 tokens."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for text in _prose(rng.lognormal(5.9, 1, count).astype(int) + 5, rng):
            file.write(json.dumps({"text": text}) + "\n")


def write_chats(path, count):
    """One or two questions and answers, which average a tenth of 2,048 tokens with their template."""
    rng = np.random.default_rng(0)
    turns = 2 + 2 * (rng.random(count) < 0.3)
    texts = _prose(rng.lognormal(3.6, 1, turns.sum()).astype(int).clip(2, 400), rng)
    with path.open("w") as file:
        for own in turns:
            messages = [
                {"role": ("user", "assistant")[turn % 2], "content": next(texts)} for turn in range(own)
            ]
            file.write(json.dumps({"messages": messages}) + "\n")


def write_tokens(path, count):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, count, 1 << 24):
            tokens = rng.integers(0, END_OF_TEXT, min(1 << 24, count - start), np.uint16)
            tokens[rng.integers(0, len(tokens), len(tokens) // 600)] = END_OF_TEXT
            tokens.tofile(file)
