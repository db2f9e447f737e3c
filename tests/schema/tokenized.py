"""A small tokenizer, and every way by which its texts come to be a batch."""

import pickle

from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.utils.data import DataLoader

import rowfeed as rf

VOCABULARY = ["?", "a", "b", "c", "[PAD]", "[SEP]", "[CLS]", "[", "]", "SEP"]
TEXTS = ["a b c a b c c", "b", "c [SEP] a", "a a", "b c a", "c", "a b", "c c b b a a"]
LINES = "".join(f"{text}\n" for text in TEXTS)
BATCH = 4


def word_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({token: code for code, token in enumerate(VOCABULARY)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["[PAD]", "[SEP]", "[CLS]"])
    ends = [("[CLS]", 6), ("[SEP]", 5)]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=ends)
    return tokenizer


def plain(x):
    return {key: x[key].tolist() for key in ("input_ids", "attention_mask")}


def in_batches(encode):
    return [encode(TEXTS[start : start + BATCH]) for start in range(0, len(TEXTS), BATCH)]


def through_json(data):
    return rf.Schema.from_json(data.schema.to_json())


def same(x):
    return x


def check_every_way(path, expected, **options):
    """`path` holds `LINES`, and `expected` is what the tokenizer itself makes of each batch."""
    data, stream = (rf.read_text(path, streaming=streaming, **options) for streaming in (False, True))
    stored = through_json(data)
    again = {"tokenizer": options["tokenizer"]} if stored.text.tokenizer == "callable" else {}
    alike = rf.read_text(path, like=stored, **again)
    ways = {
        "indexed": rf.Loader(data, BATCH),
        "streamed": rf.Loader(stream, BATCH),
        "cached": rf.Loader(data.cache(), BATCH),
        "pickled": rf.Loader(pickle.loads(pickle.dumps(data)), BATCH),
        "in a worker": rf.Loader(data.with_transform(same), BATCH, num_workers=1),
        "mixed": rf.Loader(rf.mix([stream]), BATCH),
        "stock": DataLoader(data, BATCH),
        "stock, row by row": DataLoader(data + data.subset([]), BATCH),
        "stock, streamed": DataLoader(stream, BATCH),
        "like": rf.Loader(alike, BATCH),
        "like, streamed": rf.Loader(rf.read_text(path, like=stored, streaming=True, **again), BATCH),
        "records": in_batches(lambda texts: alike.schema.encode([{"text": text} for text in texts])),
    }
    found = {way: [plain(x) for x in batches] for way, batches in ways.items()}
    assert found == dict.fromkeys(ways, expected)
