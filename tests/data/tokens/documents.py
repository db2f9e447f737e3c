"""Documents of numbered words, whose ids are their numbers, and what their blocks should be."""

import json
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import rowfeed as rf

PAD, END, START, FIRST_WORD, WORDS = 0, 1, 2, 3, 3000


def numbering_tokenizer(*, end=END, template=None):
    vocabulary = {"[PAD]": PAD, "[END]": END, "[START]": START} | {
        f"w{number}": number for number in range(FIRST_WORD, WORDS)
    }
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[PAD]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if template:
        specials = [("[START]", START), ("[END]", END)]
        tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=specials)
    if end is not None:
        tokenizer.eos_token_id = end
    return tokenizer


def by_function(texts):
    return [[int(word[1:]) for word in text.split()] for text in texts]


def documents_of(lengths):
    """No word comes twice, while there are enough."""
    words = FIRST_WORD + np.arange(sum(lengths)) % (WORDS - FIRST_WORD)
    return [part.tolist() for part in np.split(words, np.cumsum(lengths)[:-1])]


def as_text(document):
    return " ".join(f"w{number}" for number in document)


def written(path, documents):
    rows = ({"text": as_text(ids), "ids": ids, "number": number} for number, ids in enumerate(documents))
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read(path, documents, **options):
    options = {"tokenizer": numbering_tokenizer(), "text": "text", "features": []} | options
    return rf.read_jsonl(written(path, documents), **options)


def end_to_end(documents, length):
    """Each block as (ids, positions, next tokens), by a plain loop."""
    tokens = [(token, number) for number, document in enumerate(documents) for token in document]
    blocks = []
    for start in range(0, len(tokens) - 1, length):
        block = tokens[start : start + length + 1]
        block += [(PAD, None)] * (length + 1 - len(block))
        positions = [sum(owner == block[at][1] for _, owner in block[:at]) for at in range(length)]
        following = [after[0] if after[1] == own[1] is not None else -100 for own, after in pairwise(block)]
        blocks.append(([token for token, _ in block[:length]], positions, following))
    return blocks


def blocks_in(batches):
    return [
        block
        for x, y in batches
        for block in zip(x["input_ids"].tolist(), x["position_ids"].tolist(), y.tolist(), strict=True)
    ]


def whole_documents_in(blocks):
    """Those of all blocks, once their positions and labels are seen to be right."""
    found = []
    for ids, positions, following in blocks:
        starts = [at for at, position in enumerate(positions) if position == 0]
        for start, stop in zip(starts, [*starts[1:], len(ids)], strict=True):
            own = ids[start:stop]
            assert positions[start:stop] == list(range(len(own)))
            is_padding = set(own) == {PAD}
            assert following[start:stop] == ([-100] * len(own) if is_padding else [*own[1:], -100])
            assert not is_padding or stop == len(ids)
            found += [] if is_padding else [own]
    return found
