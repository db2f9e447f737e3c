"""Text, chats and token files for a language model. No clock sees a tokenizer being loaded."""

import json
import math
import os
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.files.corpora import CHAT_TOKENIZER, END_OF_TEXT, TEXT_TOKENIZER, tokenizer
from benchmarks.harness.measuring import anonymous_readings, empty_cache, rate, timed
from rowfeed import Loader, read_chat, read_jsonl, read_tokens

BLOCK, CHAT_BLOCK, BATCH = 1024, 2048, 16


def _blocks(path, own, way):
    data = read_jsonl(path, text="text", tokenizer=own, streaming=way == "stream")
    return (data.cache() if way == "cached" else data).pack(BLOCK)


def _tokens_in(blocks):
    return sum(y.numel() for _, y in Loader(blocks, BATCH, shuffle=True))


def packed(path, way):
    """From the call on a new file to the end of a shuffled epoch."""
    own = tokenizer(TEXT_TOKENIZER)
    with empty_cache():
        seconds, tokens = timed(lambda: _tokens_in(_blocks(path, own, way)))
    return {"tokens/s": tokens / seconds}


def tokenizer_alone(path, batch=256):
    """Its quickest batch call, on texts that are in memory. Larger calls are no quicker."""
    texts = [json.loads(line)["text"] for line in path.open()]
    encode = tokenizer(TEXT_TOKENIZER).backend_tokenizer.encode_batch_fast

    def tokens():
        encodings = (one for at in range(0, len(texts), batch) for one in encode(texts[at : at + batch]))
        return len(texts) + sum(len(one.ids) for one in encodings)

    seconds, count = timed(tokens)
    return {"tokens/s": count / seconds}


def chats(path, **options):
    own = tokenizer(CHAT_TOKENIZER)

    def epoch():
        data = read_chat(path, tokenizer=own, **options)
        return sum(len(batch["labels"]) for batch in Loader(data, BATCH, shuffle=True))

    with empty_cache():
        seconds, rows = timed(epoch)
    return {"rows/s": rows / seconds}


def chats_by_trl(path, processes):
    """`SFTTrainer` prepares the file, and its loader gives one epoch. It makes no mask of the answers."""
    import datasets
    import transformers
    from trl import SFTConfig, SFTTrainer

    datasets.disable_progress_bars()
    own = tokenizer(CHAT_TOKENIZER)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(own), **sizes))
    with TemporaryDirectory(dir=path.parent) as folder:
        arguments = SFTConfig(
            folder,
            per_device_train_batch_size=BATCH,
            max_length=None,
            dataset_num_proc=processes,
            use_cpu=True,
        )

        def epoch():
            data = datasets.Dataset.from_json(str(path), cache_dir=folder)
            trainer = SFTTrainer(model, arguments, train_dataset=data, processing_class=own)
            return sum(len(batch["labels"]) for batch in trainer.get_train_dataloader())

        seconds, rows = timed(epoch)
    return {"rows/s": rows / seconds}


def token_file(path, **options):
    """Opening counts, as it does for the peers."""
    return rate(
        lambda: Loader(read_tokens(path, dtype="uint16").pack(BLOCK, **options), BATCH, shuffle=True),
        math.inf,
    )


def memmap_loop(path):
    """A slice for each block, stacked."""

    def batches():
        tokens = np.asarray(np.memmap(path, np.uint16, "r"))
        for starts in _shuffled_starts(len(tokens)):
            blocks = np.stack([tokens[start : start + BLOCK + 1] for start in starts.tolist()])
            yield _pair(blocks)

    return rate(batches, math.inf)


def memmap_usual(path):
    """As most write it, with a tensor for each block's `x` and `y`."""

    def batches():
        tokens = np.memmap(path, np.uint16, "r")
        for starts in _shuffled_starts(len(tokens)):
            rows = ([tokens[at : at + BLOCK].astype(np.int64) for at in starts + shift] for shift in (0, 1))
            yield [torch.stack([*map(torch.from_numpy, own)]) for own in rows]

    return rate(batches, math.inf)


def memmap_gather(path):
    """One gather for each batch, with no loop over its blocks."""

    def batches():
        tokens = np.asarray(np.memmap(path, np.uint16, "r"))
        windows = np.lib.stride_tricks.sliding_window_view(tokens, BLOCK + 1)
        return (_pair(windows[starts]) for starts in _shuffled_starts(len(tokens)))

    return rate(batches, math.inf)


def _shuffled_starts(tokens):
    starts = np.random.default_rng(0).permutation((tokens - 1) // BLOCK) * BLOCK
    return (starts[at : at + BATCH] for at in range(0, len(starts), BATCH))


def _pair(blocks):
    """The peers make no positions, and do not look for the ends of documents."""
    return torch.from_numpy(blocks[:, :-1].astype(np.int64)), torch.from_numpy(blocks[:, 1:].astype(np.int64))


def padding(path, way):
    own = tokenizer(CHAT_TOKENIZER)
    data = read_chat(path, tokenizer=own)
    real = sum(int(batch["attention_mask"].sum()) for batch in Loader(data, 256))
    loaders = {
        "plain": lambda: Loader(data, BATCH, shuffle=True),
        "whole": lambda: Loader(data.pack(CHAT_BLOCK, whole=True), BATCH, shuffle=True),
        "stream": lambda: Loader(
            read_chat(path, tokenizer=own, streaming=True).pack(CHAT_BLOCK, whole=True),
            BATCH,
            shuffle=True,
        ),
        "max_tokens": lambda: Loader(data, max_tokens=16_384, bucket=True, shuffle=True),
    }
    slots = sum(batch["input_ids"].numel() for batch in loaders[way]())
    return {"padding %": 100 * (1 - real / slots), "tokens a chat": real / len(data)}


def memory(path, way):
    """The peak of anonymous memory, above that of a process with its tokenizer loaded.

    The window is so small that the smaller corpus fills it too.
    """
    own, options = tokenizer(CHAT_TOKENIZER if "chats" in way else TEXT_TOKENIZER), {"batch_size": BATCH}
    with empty_cache(), anonymous_readings() as readings:
        if way == "tokens":
            data = read_tokens(path, dtype="uint16", eos=END_OF_TEXT).pack(BLOCK)
        elif way == "chats, packed":
            data = read_chat(path, tokenizer=own).pack(CHAT_BLOCK, whole=True)
        elif way == "chats, max_tokens":
            data, options = read_chat(path, tokenizer=own), {"max_tokens": 16_384, "bucket": True}
        else:
            data = _blocks(path, own, way)
        for _ in Loader(data, shuffle=True, window=4 << 20, **options):
            pass
    return {"peak MB": max(readings) - readings[0], "data MB": os.path.getsize(path) / 1e6}
