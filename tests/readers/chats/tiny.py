"""A small tokenizer with a chat template, files of chats for it, and a reference for their labels."""

import json
from functools import cache
from itertools import pairwise

from jinja2 import Environment
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from tests.readers.chats.templates import TEMPLATES

SPECIAL = [
    *("<pad>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|head|>", "<|/head|>", "<|eot|>", "<|end|>"),
    *("<|user|>", "<|assistant|>", "<|system|>", "<|tool|>", "<|call|>", "<think>", "</think>"),
]
# With a space or a line end, so that tokens straddle the edges of answers.
_MERGES = [("Ġ", "a"), ("Ċ", "Ċ"), ("Ġ", "Y"), ("e", "s"), ("Ġ", "Ġ"), (".", "Ċ"), ("Ċ", "Y"), ("t", "h")]
_ON, _OFF = "\x01", "\x02"


class ChatTokenizer:
    """What `read_chat` reads of a transformers tokenizer. Its tokens are bytes, and a few pairs of them."""

    pad_token_id, eos_token_id = 0, 2

    def __init__(self, chat_template=TEMPLATES["chatml"], **attributes):
        self.backend_tokenizer, self.chat_template = _backend(), chat_template
        self.special_tokens_map = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
        vars(self).update(attributes)


@cache
def _backend():
    tokens = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, _MERGES)]
    tokenizer = Tokenizer(models.BPE({token: code for code, token in enumerate(tokens)}, _MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def turns(*texts):
    """The user's and the assistant's, in turn."""
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def numbered(count):
    """Rows of uneven length, whose answers start with their number."""
    return [{"id": n, "messages": turns(f"Say {n}.", f"{n} " + "yes " * (n % 7))} for n in range(count)]


def write_chats(path, rows):
    path.write_text("".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows), "utf-8")
    return path


def text_of(ids):
    return _backend().decode([code for code in ids.tolist() if code >= 0], skip_special_tokens=False)


def learnt(sample, side=""):
    """The text of each run of labels."""
    labels = sample[f"{side}labels"]
    edges = [0, *(((labels[1:] < 0) != (labels[:-1] < 0)).nonzero().ravel() + 1).tolist(), len(labels)]
    return [text_of(labels[a:b]) for a, b in pairwise(edges) if labels[a] >= 0]


def reference(template, messages, tools=None, backend=None):
    """Ids and labels, by the `{{ on }}` and `{{ off }}` that the template has round what is to be learnt."""
    variables = {"bos_token": "<s>", "eos_token": "</s>", "on": _ON, "off": _OFF}
    text, flags, is_on = "", [], False
    for char in _compiled(template).render(messages=messages, tools=tools, **variables):
        if char in (_ON, _OFF):
            is_on = char == _ON
        else:
            text += char
            flags.append(is_on)
    encoding = (backend or _backend()).encode(text, add_special_tokens=False)
    pairs = zip(encoding.ids, encoding.offsets, strict=True)
    return encoding.ids, [code if any(flags[start:end]) else -100 for code, (start, end) in pairs]


@cache
def _compiled(template):
    environment = Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    source = template.replace("{% generation %}", "").replace("{% endgeneration %}", "")
    return environment.from_string(source)
